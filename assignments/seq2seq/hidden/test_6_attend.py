import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw

pytestmark = pytest.mark.part("attend")


def check(scores, lengths, features=7, gradients=True):
    values, lengths = draw(*scores.shape, features), torch.tensor(lengths)
    compare(
        lambda m: m.attend(scores, values, lengths),
        returns="context[B, K], weights[B, S]",
        lengths=lengths,
        gradients=gradients,
    )


@weight(1.5)
def test_full_rows():
    """Rows without padding."""
    check(draw(3, 5), [5, 5, 5], gradients=False)


@weight(2)
def test_padding():
    """Rows of different lengths, with gradients."""
    check(draw(3, 5), [2, 5, 3])


@weight(1)
@visibility("after_published")
def test_equal_sizes():
    """All sizes equal, without padding, and a score of exactly 0."""
    scores = draw(4, 4)
    scores[1, 2] = 0
    check(scores, [4, 4, 4, 4], features=4)


@weight(0.5)
@visibility("after_published")
def test_equal_sizes_with_padding():
    """All sizes equal, with padding."""
    check(draw(4, 4), [3, 4, 1, 2], features=4)


@weight(1)
@visibility("after_published")
def test_one():
    """A batch of one, a single position, and a single feature."""
    check(draw(1, 5), [5])
    check(draw(3, 1), [1, 1, 1])
    check(draw(3, 5), [5, 5, 5], features=1)


@weight(1)
@visibility("after_published")
def test_extra_padding():
    """Padding on every row."""
    check(draw(4, 9) - 2, [3, 1, 6, 3])


@weight(1)
@visibility("after_published")
def test_large_scores():
    """Scores near 200 and -200."""
    offsets = torch.tensor([[200.0], [-200.0], [-200.0]])
    check((draw(3, 5) * 4).round() / 4 + offsets, [4, 5, 3])
