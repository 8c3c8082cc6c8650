import pytest
from gradescope_utils.autograder_utils.decorators import visibility, weight
from masks import causal, padding

from autograder.checks import compare, draw

pytestmark = pytest.mark.part("multi_head")

RETURNS = "output[B, T, D], weights[B, N, T, S]"


def matrices(width):
    return [draw(width, width, scale=width**-0.5) for _ in range(4)]


def loaded(m, heads, weights):
    layer = m.MultiHeadAttention(len(weights[0]), heads)
    layer.load(*weights)
    return layer


def check(heads, x, *mask, gradients=False):
    weights = matrices(x.size(-1))
    compare(
        lambda m: loaded(m, heads, weights)(x, *mask),
        returns=RETURNS,
        gradients=gradients,
        parameters="ignored",
    )


@weight(2)
def test_one_head():
    """One head."""
    check(1, draw(2, 3, 4))


@weight(3)
def test_heads():
    """Three heads and a causal mask, with the input's gradient."""
    check(3, draw(2, 5, 12), causal(5, 5), gradients=True)


@weight(2)
def test_parameters():
    """parameters() yields the four matrices, and a step along their gradients changes the layer."""
    weights, x = matrices(8), draw(2, 3, 8)

    def scenario(m):
        layer = loaded(m, 2, weights)
        parameters = list(layer.parameters())
        layer(x)[0].sin().mean().backward()
        for parameter in parameters:
            assert parameter.grad is not None, "One of the parameters gets no gradient."
            parameter.detach().sub_(parameter.grad)
        return sum(parameter.numel() for parameter in parameters), layer(x)[0]

    compare(scenario, returns="the count of numbers, the output after the step[B, T, D]", live=True)


@weight(2)
def test_fills_the_cache():
    """What an empty cache holds after a call."""
    weights, x = matrices(8), draw(3, 5, 8)

    def scenario(m):
        cache = m.Cache()
        output, _ = loaded(m, 2, weights)(x, causal(5, 5), cache)
        return output, cache.keys, cache.values

    returns = "output[B, T, D], cache.keys[B, N, S, K], cache.values[B, N, S, K]"
    compare(scenario, returns=returns, parameters="ignored")


@weight(2)
def test_reads_the_cache():
    """Two new positions, after four whose keys and values are in the cache."""
    weights, x, past = matrices(12), draw(1, 2, 12), (draw(1, 2, 4, 6), draw(1, 2, 4, 6))

    def scenario(m):
        cache = m.Cache()
        cache.extend(*past)
        return loaded(m, 2, weights)(x, causal(2, 6), cache)

    compare(scenario, returns=RETURNS, gradients=True, parameters="ignored")


@weight(2)
@visibility("after_published")
def test_other_sizes():
    """A padding mask with sizes that are all alike, and sizes of 1."""
    check(4, draw(4, 4, 16), padding([2, 4, 1, 3], 4), gradients=True)
    check(3, draw(1, 1, 6))


@weight(2)
@visibility("after_published")
def test_used_again():
    """One layer is loaded twice, fed a text piece by piece, and then fed it whole."""
    first, second, x = matrices(8), matrices(8), draw(2, 6, 8)

    def scenario(m):
        layer, cache = loaded(m, 2, first), m.Cache()
        layer.load(*second)
        pieces = [
            layer(x[:, start:end], causal(end - start, end), cache)[0]
            for start, end in ((0, 3), (3, 4), (4, 6))
        ]
        return pieces, layer(x, causal(6, 6))[0]

    compare(scenario, returns="the pieces' outputs, the whole's output", parameters="ignored")
