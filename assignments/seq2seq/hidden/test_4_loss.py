import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw, draw_ids

pytestmark = pytest.mark.part("sequence_loss")


def check(logits, target, lengths, gradients=False):
    lengths = torch.tensor(lengths)
    compare(lambda m: m.sequence_loss(logits, target, lengths), returns="loss", gradients=gradients)


def words(*shape):
    """Ids that no special token has."""
    return 3 + draw_ids(8, *shape)


@weight(1)
def test_full_rows():
    """Targets without padding."""
    check(draw(3, 4, 11, scale=2), words(3, 4), [4, 4, 4])


@weight(2)
def test_padding():
    """Targets of different lengths, with gradients."""
    target = words(3, 5)
    target[0, 1] = target[1, 4] = target[2, 2] = 2
    check(draw(3, 5, 11, scale=2), target, [2, 5, 3], gradients=True)


@weight(1)
@visibility("after_published")
def test_equal_sizes():
    """All sizes equal, and every id as a real token."""
    target = (draw_ids(4, 4, 1) + torch.arange(4)) % 4
    check(draw(4, 4, 4, scale=2), target, [4, 4, 4, 4], gradients=True)


@weight(1)
@visibility("after_published")
def test_extra_padding():
    """Padding on every row, and a batch of one token."""
    check(draw(4, 9, 11, scale=2), words(4, 9), [1, 7, 2, 4], gradients=True)
    check(draw(1, 1, 11), words(1, 1), [1])


@weight(1)
@visibility("after_published")
def test_large_logits():
    """Logits near 200 and -200."""

    def ever_less_likely(m):
        target, lengths = torch.tensor([[3, 3]]), torch.tensor([2])
        rows = (torch.tensor([0.0, 0, 0, -gap]).repeat(1, 2, 1) for gap in (50, 70))
        near, far = (float(m.sequence_loss(row, target, lengths)) for row in rows)
        assert near != far, "The loss stopped growing as the gold token became very unlikely."
        return near, far

    compare(ever_less_likely, returns="the first loss, the second loss")
    logits, target = (draw(2, 3, 11) * 4).round() / 4, words(2, 3)
    logits += torch.tensor([200.0, -200.0])[:, None, None]
    logits[0, 1, target[0, 1]] = -200
    check(logits, target, [3, 3], gradients=True)
