import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw


def far_apart(*centres):
    """A row of five scores about each centre, in eighths, which float32 holds exactly."""
    return torch.tensor(centres).unsqueeze(1) + (8 * draw(len(centres), 5)).round() / 8


@pytest.mark.part("softmax")
class TestSoftmax:
    @weight(1.5)
    def test_batch(self):
        """Each row of a batch becomes a distribution."""
        z = draw(3, 5)
        compare(lambda m: m.softmax(z), returns="y[B, C]")

    @weight(1.5)
    def test_large_scores(self):
        """Very large and very small scores in one batch."""
        z = far_apart(1000.0, -1000.0, 0.0)
        compare(lambda m: m.softmax(z), returns="y[B, C]")

    @weight(1)
    def test_gradient(self):
        """The gradient, on a square batch."""
        z = draw(4, 4)
        compare(lambda m: m.softmax(z), returns="y[B, C]", gradients=True)

    @weight(1.5)
    @visibility("after_published")
    def test_each_axis(self):
        """Each axis of a tensor with three, and the default axis."""
        z = draw(4, 4, 4)
        compare(
            lambda m: (m.softmax(z, 0), m.softmax(z, 1), m.softmax(z, dim=-1), m.softmax(z)),
            returns="y_along_0, y_along_1, y_along_last, y_by_default",
        )
        unequal = draw(2, 3, 5)
        compare(lambda m: m.softmax(unequal, -2), returns="y_along_next_to_last")

    @weight(1)
    @visibility("after_published")
    def test_large_scores_along_the_first_axis(self):
        """Scores that lie far apart, along the first axis."""
        z = far_apart(1000.0, -1000.0, 0.0).T.contiguous()
        z[0] -= 900
        compare(lambda m: m.softmax(z, dim=0), returns="y[C, B]", gradients=True)

    @weight(0.5)
    @visibility("after_published")
    def test_small_shapes(self):
        """A single vector, a batch of one, and rows of one score."""
        vector, row, column = draw(6), draw(1, 6), draw(3, 1)
        compare(
            lambda m: (m.softmax(vector), m.softmax(row), m.softmax(column)),
            returns="y_of_vector, y_of_row, y_of_column",
        )


@pytest.mark.part("cross_entropy")
class TestCrossEntropy:
    @weight(2)
    def test_batch(self):
        """The loss of a batch."""
        logits, targets = draw(3, 5), torch.tensor([4, 0, 2])
        compare(lambda m: m.cross_entropy(logits, targets), returns="loss")

    @weight(1.5)
    def test_gradient(self):
        """The gradient, on a square batch."""
        logits, targets = draw(4, 4), torch.tensor([2, 0, 3, 2])
        compare(lambda m: m.cross_entropy(logits, targets), returns="loss", gradients=True)

    @weight(1.5)
    def test_confidently_wrong(self):
        """A model that is sure of the wrong class."""
        logits, targets = draw(3, 5), torch.tensor([1, 3, 0])
        bad, worse = logits.clone(), logits.clone()
        bad[1, 3], worse[1, 3] = -200.0, -1000.0
        # Any floor under the probabilities gives the same rise and gradient, and so one name.
        compare(
            lambda m: (
                m.cross_entropy(worse, targets) - m.cross_entropy(bad, targets),
                m.kit.gradient(m.cross_entropy, worse, targets),
            ),
            returns="the loss's rise as a gold logit falls from -200 to -1000, its gradient[B, C]",
        )

    @weight(1.5)
    @visibility("after_published")
    def test_large_scores(self):
        """Very large and very small scores in one batch."""
        logits, targets = far_apart(120.0, -120.0, 0.0, 100.0), torch.tensor([3, 0, 4, 1])
        compare(lambda m: m.cross_entropy(logits, targets), returns="loss", gradients=True)

    @weight(0.5)
    @visibility("after_published")
    def test_huge_scores(self):
        """Scores near 1000 and -1000, and a model that is sure of the right class."""
        logits, targets = far_apart(1000.0, -1000.0, 0.0), torch.tensor([0, 2, 4])
        logits[2, 4] = 300.0
        compare(lambda m: m.cross_entropy(logits, targets), returns="loss")

    @weight(1)
    @visibility("after_published")
    def test_batch_of_one(self):
        """A batch of one."""
        logits, targets = draw(1, 6), torch.tensor([4])
        compare(lambda m: m.cross_entropy(logits, targets), returns="loss", gradients=True)
