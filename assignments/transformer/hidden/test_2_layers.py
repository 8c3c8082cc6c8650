import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw


def check_norm(x, *eps, gradients=False):
    compare(lambda m: m.LayerNorm(x.size(-1), *eps)(x), returns="y", gradients=gradients)


@pytest.mark.part("layer_norm")
class TestLayerNorm:
    @weight(2)
    def test_values(self):
        """A batch of vectors."""
        check_norm(draw(3, 5) + 1)

    @weight(2)
    def test_gradients(self):
        """A batch of sentences, with gradients."""
        check_norm(draw(4, 4, 4), gradients=True)

    @weight(1.5)
    def test_eps(self):
        """A large eps."""
        check_norm(draw(2, 3, 6), 0.5)

    @weight(1.5)
    @visibility("after_published")
    def test_other_inputs(self):
        """One axis and four, very small values, and vectors that do not vary."""
        check_norm(draw(7, scale=0.003))
        check_norm(draw(2, 1, 3, 6), gradients=True)
        check_norm(torch.full((2, 4), 2.0))
        check_norm(draw(3, 1))


def share(happened):
    """To the nearest twentieth. Over 30,000 draws, chance moves a share by about 0.003."""
    return round(20 * happened.float().mean().item()) / 20


def nonzero(*shape):
    values = draw(*shape)
    return values + values.sign()


def dropped(m, p, x):
    y = m.Dropout(p)(x)
    assert isinstance(y, torch.Tensor) and y.shape == x.shape, "Return a tensor of x's shape."
    return y


def check_dropout(p, *shape):
    x = nonzero(*shape)

    def scenario(m):
        y = dropped(m, p, x)
        factors = (y / x)[y != 0]
        assert len(factors), "Every number was dropped."
        return share(y == 0), factors.min(), factors.max()

    compare(scenario, returns="the share of zeros, the least factor, the greatest factor")


@pytest.mark.part("dropout")
class TestDropout:
    @weight(2)
    def test_training(self):
        """How many numbers are dropped at p = 0.25, and by what factor the others grow."""
        check_dropout(0.25, 200, 150)

    @weight(1)
    def test_modes(self):
        """Eval mode, and then training mode again."""
        x, many = draw(3, 4, 5), nonzero(200, 150)

        def scenario(m):
            layer = m.Dropout(0.4).eval()
            return layer(x), share(layer.train()(many) == 0)

        compare(scenario, returns="y in eval mode, the share of zeros in training", live=True)

    @weight(1)
    def test_independent(self):
        """How often two numbers are both dropped: neighbours on each axis, and in two calls."""
        x = nonzero(30, 32, 34)

        def scenario(m):
            layer = m.Dropout(0.5)
            first, second = layer(x) == 0, layer(x) == 0
            neighbours = [share(first & first.roll(1, axis)) for axis in range(3)]
            return neighbours, share(first & second)

        compare(scenario, returns="the shares for neighbours, the share for two calls", live=True)

    @weight(1)
    def test_gradients(self):
        """Gradients pass through the numbers that were kept, and through no others."""
        values = nonzero(200, 150)

        def scenario(m):
            x = values.clone().requires_grad_()
            y = m.Dropout(0.2)(x.clone())
            assert y.requires_grad, "No gradient reaches x."
            y.sum().backward()
            return x.grad[y != 0].mean(), x.grad[y == 0].abs().sum()

        compare(scenario, returns="the gradient where kept, the gradient where dropped", live=True)

    @weight(1)
    @visibility("after_published")
    def test_extremes(self):
        """p = 0, p = 0.9, and gradients in eval mode."""
        x = draw(3, 4)
        compare(lambda m: m.Dropout(0.3).eval()(x), returns="y in eval mode", gradients=True)
        check_dropout(0.0, 7)
        check_dropout(0.9, 10, 10, 15, 20)


def check_rotate(*arguments, gradients=False):
    compare(lambda m: m.rotate(*arguments), returns="y", gradients=gradients)


@pytest.mark.part("rotate")
class TestRotate:
    @weight(1)
    def test_one_pair(self):
        """Vectors of one pair."""
        check_rotate(draw(5, 2))

    @weight(2)
    def test_heads(self):
        """A batch with several heads, with gradients."""
        check_rotate(draw(2, 3, 5, 8), gradients=True)

    @weight(2)
    def test_start_and_base(self):
        """A later start and a small base, and then the same sizes with others."""
        x = draw(4, 4, 4)
        compare(
            lambda m: (m.rotate(x, 3, 10.0), m.rotate(x, 3, 50.0), m.rotate(x, 1, 50.0)),
            returns="y, y with another base, y with another start",
        )

    @weight(2)
    @visibility("after_published")
    def test_other_sizes(self):
        """A single late position, and a long text."""
        check_rotate(draw(1, 2, 1, 6), 17, gradients=True)
        check_rotate(draw(1, 1, 40, 4))
