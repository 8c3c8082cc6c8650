import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw_ids

pytestmark = pytest.mark.part("encoder")


def check(lengths, width, sizes=(11, 6, 7), gradients=False):
    source, lengths = draw_ids(sizes[0], len(lengths), width), torch.tensor(lengths)
    source[0, 0] = 0
    compare(
        lambda m: m.Encoder(*sizes)(source, lengths),
        returns="states[B, S*, H], final[B, H]",
        lengths=lengths,
        gradients=gradients,
    )


@weight(1)
def test_full_rows():
    """Sentences without padding."""
    check([5, 5, 5], 5)


@weight(2)
def test_padding():
    """Sentences of different lengths, with gradients."""
    check([2, 5, 3], 5, gradients=True)


@weight(1)
@visibility("after_published")
def test_equal_sizes():
    """All sizes equal, without padding, with gradients."""
    check([4, 4, 4, 4], 4, sizes=(4, 4, 4), gradients=True)


@weight(1)
@visibility("after_published")
def test_one():
    """A batch of one, and sentences of one token."""
    check([4], 4)
    check([1, 1], 1)


@weight(1)
@visibility("after_published")
def test_extra_padding():
    """Padding on every row."""
    check([3, 1, 6, 3], 9, gradients=True)
