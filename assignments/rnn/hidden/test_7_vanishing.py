"""The gradient's norm against distance."""

from itertools import pairwise

import pytest
import torch
from cases import rnn_weights
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw, plot, student


def check_norms(B, T, D, H):
    grad_final, x, weights = draw(B, H), draw(B, T, D), rnn_weights(D, H)
    compare(lambda m: m.gradient_norms(grad_final, x, *weights), returns="norms[B, distance]")


@pytest.mark.part("gradient_norms")
class TestNorms:
    @weight(1)
    def test_equal_sizes(self):
        """All sizes equal."""
        check_norms(4, 4, 4, 4)

    @weight(1)
    def test_different_sizes(self):
        """All sizes different."""
        check_norms(3, 5, 6, 7)

    @weight(1)
    @visibility("after_published")
    def test_smallest(self):
        """A batch of one, and a single token."""
        check_norms(1, 3, 4, 5)
        check_norms(2, 1, 4, 5)

    @weight(1)
    @visibility("after_published")
    def test_far_back(self):
        """Far back, where the norms are tiny and their logarithms are compared."""
        grad_final, x, (_, W, b) = draw(2, 8), draw(2, 24, 3, scale=0.5), rnn_weights(3, 8)
        U = 0.5 * torch.linalg.qr(draw(8, 8)).Q
        compare(
            lambda m: m.gradient_norms(grad_final, x, U, W, b).log(),
            returns="log_norms[B, distance]",
        )


@pytest.mark.part("gradient_decay")
@pytest.mark.training
@weight(1)
def test_decay():
    """The gradient vanishes when U shrinks vectors, and explodes when U stretches them enough."""
    curves = student.kit.gradient_decay(student.gradient_norms)
    plot("Your gradient's norm", curves, x_label="steps back", y_label="norm", log=True)
    shrinking, stretching = curves["scale 0.5"], curves["scale 3"]
    assert abs(shrinking[0] - 1) < 1e-3, "At distance 0 the norm is grad_final's, which is 1 here."
    assert all(0 < after <= 0.501 * before for before, after in pairwise(shrinking)), (
        "At scale 0.5, each step back leaves a norm that is positive and at most half as large."
    )
    assert stretching[-1] > 10, "At scale 3 the gradient grows with distance."
