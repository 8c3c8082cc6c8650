import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight
from masks import causal, padding

from autograder.checks import compare, draw, draw_ids


def check_causal(*arguments):
    compare(lambda m: m.causal_mask(*arguments), returns="mask[T, S]")


@pytest.mark.part("causal_mask")
class TestCausalMask:
    @weight(1)
    def test_square(self):
        """As many queries as keys, on the CPU and on another device."""
        check_causal(5, 5, torch.device("cpu"))

        def is_on_the_device(m):
            # "meta" stands for a GPU on any machine. It has no values, which a right loop may read.
            try:
                return m.causal_mask(2, 2, torch.device("meta")).is_meta
            except RuntimeError:
                return True

        compare(is_on_the_device, returns="mask.device == device", live=True)

    @weight(1)
    def test_fewer_queries(self):
        """Fewer queries than keys."""
        check_causal(3, 7)

    @weight(1)
    @visibility("after_published")
    def test_other_sizes(self):
        """One query, one key, and a long text."""
        for sizes in ((1, 6), (1, 1), (37, 70)):
            check_causal(*sizes)


def check_padding(lengths, keys):
    compare(lambda m: m.padding_mask(torch.tensor(lengths), keys), returns="mask[B, 1, 1, S]")


@pytest.mark.part("padding_mask")
class TestPaddingMask:
    @weight(1)
    def test_lengths(self):
        """Rows of different lengths."""
        check_padding([2, 5, 3], 5)

    @weight(1)
    def test_all_short(self):
        """Every row is shorter than the batch is wide."""
        check_padding([3, 1, 2, 3], 4)

    @weight(1)
    @visibility("after_published")
    def test_other_sizes(self):
        """One row, one key, and a wide batch."""
        for lengths, keys in (([4], 6), ([1, 1], 1), ([40, 7, 23, 1, 39], 40)):
            check_padding(lengths, keys)


def inputs(B, N, T, S, K, C):
    return draw(B, N, T, K), draw(B, N, S, K), draw(B, N, S, C)


def check_attend(*arguments, gradients=False):
    compare(
        lambda m: m.attend(*arguments),
        returns="context[B, N, T, C], weights[B, N, T, S]",
        gradients=gradients,
    )


@pytest.mark.part("attend")
class TestAttend:
    @weight(2)
    def test_no_mask(self):
        """No mask, and sizes that all differ."""
        check_attend(*inputs(2, 3, 4, 5, 6, 7))

    @weight(2)
    def test_causal(self):
        """A causal mask, and sizes that are all alike."""
        check_attend(*inputs(4, 4, 4, 4, 4, 4), causal(4, 4))

    @weight(1.5)
    def test_padding(self):
        """A padding mask, with gradients."""
        check_attend(*inputs(3, 2, 4, 5, 6, 7), padding([2, 5, 3], 5), gradients=True)

    @weight(1)
    def test_large_scores(self):
        """Scores in the hundreds, with the highest at a masked key."""
        queries, _, values = inputs(2, 1, 3, 4, 4, 3)
        # Whole numbers keep such scores exact in float32.
        keys = draw_ids(2, 2, 1, 4, 4) + torch.tensor([100.0, -100.0]).view(2, 1, 1, 1)
        keys[:, :, 3] += 150
        check_attend(torch.ones_like(queries), keys, values, padding([3, 3], 4))

    @weight(1.5)
    @visibility("after_published")
    def test_any_mask(self):
        """Both masks at once, and a mask that differs between the heads."""
        both = padding([6, 1, 4], 6) & causal(3, 6)
        check_attend(*inputs(3, 2, 3, 6, 5, 4), both, gradients=True)
        scattered = draw_ids(2, 2, 3, 4, 5).bool() | (torch.arange(5) == draw_ids(5, 2, 3, 4, 1))
        check_attend(*inputs(2, 3, 4, 5, 8, 2), scattered, gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_sizes_of_one(self):
        """Sizes of 1."""
        check_attend(*inputs(1, 1, 1, 5, 3, 1), gradients=True)
        check_attend(*inputs(2, 1, 3, 1, 1, 4), padding([1, 1], 1))
