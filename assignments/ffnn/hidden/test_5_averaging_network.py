import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw, draw_ids


def compare_mean(lengths, padded_length, width=6, gradients=False, zero_vector=False):
    vectors, lengths = draw(len(lengths), padded_length, width), torch.tensor(lengths)
    if zero_vector:
        vectors[0, 1] = 0.0
    compare(
        lambda m: m.masked_mean(vectors, lengths),
        returns="mean[B, D]",
        lengths=lengths,
        gradients=gradients,
    )


@pytest.mark.part("masked_mean")
class TestMaskedMean:
    @weight(1)
    def test_no_padding(self):
        """A batch without padding."""
        compare_mean([4, 4, 4], 4)

    @weight(2)
    def test_padding(self):
        """Means and gradients for sentences of different lengths."""
        compare_mean([2, 5, 3], 5, gradients=True)

    @weight(1.5)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal, with a sentence of one token."""
        compare_mean([3, 1, 4, 2], 4, width=4, gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_extra_padding(self):
        """Padding on every row, and a real vector of zeros."""
        compare_mean([4, 1, 2], 7, zero_vector=True)

    @weight(0.5)
    @visibility("after_published")
    def test_batch_of_one(self):
        """A batch of one."""
        compare_mean([3], 3, gradients=True)


def compare_network(lengths, padded_length, sizes=(11, 6, 7, 2), gradients=False):
    tokens, lengths = draw_ids(sizes[0], len(lengths), padded_length), torch.tensor(lengths)
    # The id that is most often taken for padding is a real word here, and it is not the only one.
    tokens[0, 0], tokens[0, 1] = 0, 3
    compare(
        lambda m: m.DeepAveragingNetwork(*sizes)(tokens, lengths),
        returns="logits[B, C]",
        lengths=lengths,
        gradients=gradients,
    )


@pytest.mark.part("averaging_network")
class TestAveragingNetwork:
    @weight(1)
    def test_no_padding(self):
        """A batch without padding."""
        compare_network([4, 4, 4], 4)

    @weight(1.5)
    def test_padding(self):
        """Logits and gradients for sentences of different lengths."""
        compare_network([2, 5, 3], 5, gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal, with padding on every row."""
        compare_network([3, 1, 4, 2, 4], 5, sizes=(5, 5, 5, 5), gradients=True)

    @weight(0.5)
    @visibility("after_published")
    def test_batch_of_one(self):
        """A batch of one."""
        compare_network([3], 3)
