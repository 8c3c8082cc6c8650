"""The tagger, its loss, and the sentence classifier."""

import pytest
import torch
from cases import token_ids
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw


def check_tagger(tokens, lengths, sizes, gradients=False):
    compare(
        lambda m: m.Tagger(*sizes)(tokens, lengths),
        returns="logits[B, T*, K]",
        lengths=lengths,
        gradients=gradients,
    )


def check_loss(logits, targets, lengths, gradients=False):
    compare(
        lambda m: m.token_loss(logits, targets, lengths),
        returns="loss",
        lengths=lengths,
        gradients=gradients,
    )


def check_classifier(tokens, lengths, sizes, gradients=False):
    compare(
        lambda m: m.SentenceClassifier(*sizes)(tokens, lengths),
        returns="logits[B, K]",
        lengths=lengths,
        gradients=gradients,
    )


@pytest.mark.part("tagger")
class TestTagger:
    @weight(1)
    def test_no_padding(self):
        """No padding, and all sizes equal."""
        check_tagger(*token_ids([4, 4, 4, 4], T=4, count=4), (4, 4, 4, 4))

    @weight(1)
    def test_padding(self):
        """Rows of different lengths, with gradients."""
        check_tagger(*token_ids([2, 5, 3], T=5, count=11), (11, 6, 7, 4), gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_smallest(self):
        """A batch of one, and a single token."""
        check_tagger(*token_ids([3], T=3, count=9), (9, 4, 5, 2), gradients=True)
        check_tagger(*token_ids([1, 1], T=1, count=9), (9, 4, 5, 3))

    @weight(1)
    @visibility("after_published")
    def test_every_row_padded(self):
        """Every row is padded."""
        check_tagger(*token_ids([4, 1, 5, 2], T=7, count=13), (13, 3, 6, 5))


@pytest.mark.part("token_loss")
class TestLoss:
    @weight(1)
    def test_no_padding(self):
        """No padding, and all sizes equal."""
        check_loss(draw(4, 4, 4, scale=2), *token_ids([4, 4, 4, 4], T=4, count=4))

    @weight(1.5)
    def test_padding(self):
        """Rows of different lengths, with gradients."""
        check_loss(draw(3, 5, 7, scale=2), *token_ids([2, 5, 3], T=5, count=7), gradients=True)

    @weight(0.5)
    @visibility("after_published")
    def test_smallest(self):
        """A batch of one, and a single token."""
        check_loss(draw(1, 3, 5), *token_ids([3], T=3, count=5), gradients=True)
        check_loss(draw(1, 1, 5), *token_ids([1], T=1, count=5))

    @weight(1)
    @visibility("after_published")
    def test_every_row_padded(self):
        """Every row is padded."""
        check_loss(draw(4, 9, 3, scale=2), *token_ids([7, 1, 2, 4], T=9, count=3))

    @weight(1)
    @visibility("after_published")
    def test_large_logits(self):
        """Logits far from zero, with gradients."""
        logits = draw(2, 3, 4).round() + torch.tensor([200.0, -200.0])[:, None, None]
        targets, lengths = token_ids([3, 3], T=3, count=4)
        logits[0, 2, 0] = -200
        check_loss(logits, targets, lengths, gradients=True)


@pytest.mark.part("classifier")
class TestClassifier:
    @weight(1)
    def test_no_padding(self):
        """No padding, and all sizes equal."""
        check_classifier(*token_ids([5, 5, 5, 5, 5], T=5, count=5), (5, 5, 5, 5, 5))

    @weight(1)
    def test_padding(self):
        """Rows of different lengths, with gradients."""
        check_classifier(*token_ids([2, 5, 3], T=5, count=11), (11, 6, 7, 9, 4), gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_smallest(self):
        """A batch of one, and a single token."""
        check_classifier(*token_ids([3], T=3, count=9), (9, 4, 5, 16, 2), gradients=True)
        check_classifier(*token_ids([1, 1], T=1, count=9), (9, 4, 5, 16, 3))

    @weight(1)
    @visibility("after_published")
    def test_every_row_padded(self):
        """Every row is padded."""
        check_classifier(*token_ids([4, 1, 5, 2], T=7, count=13), (13, 3, 6, 12, 5))
