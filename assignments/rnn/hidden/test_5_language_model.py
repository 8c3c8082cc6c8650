"""The language model, its loss and its perplexity."""

import pytest
from cases import token_ids, toy_model
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw


def check_model(tokens, lengths, sizes, gradients=False, **h0):
    compare(
        lambda m: m.RNNLanguageModel(*sizes)(tokens, lengths, **h0),
        returns="logits[B, T*, V], final[B, H]",
        lengths=lengths,
        gradients=gradients,
    )


def check_loss(lengths, T, V, gradients=False):
    table, (sentences, lengths) = draw(V, V, scale=2), token_ids(lengths, T, V)
    compare(
        lambda m: m.lm_loss(toy_model(m, table), sentences, lengths),
        returns="loss",
        lengths=lengths,
        gradients=gradients,
    )


def check_perplexity(V, *shapes):
    """Each shape is one batch's (lengths, T)."""
    table, batches = draw(V, V, scale=1.5), [token_ids(lengths, T, V) for lengths, T in shapes]
    compare(lambda m: m.perplexity(toy_model(m, table), batches), returns="perplexity")


@pytest.mark.part("language_model")
class TestModel:
    @weight(0.5)
    def test_no_padding(self):
        """No padding, and all sizes equal."""
        check_model(*token_ids([4, 4, 4, 4], T=4, count=4), (4, 4, 4))

    @weight(1)
    def test_padding(self):
        """Rows of different lengths and a given h0, with gradients."""
        tokens, lengths = token_ids([2, 5, 3], T=5, count=11)
        check_model(tokens, lengths, (11, 6, 7), gradients=True, h0=draw(3, 7).tanh())

    @weight(0.5)
    @visibility("after_published")
    def test_single_token(self):
        """One token in a batch of one, from a given h0."""
        check_model(*token_ids([1], T=1, count=9), (9, 4, 5), h0=draw(1, 5).tanh())

    @weight(1)
    @visibility("after_published")
    def test_every_row_padded(self):
        """Every row is padded, with gradients."""
        check_model(*token_ids([4, 1, 5, 2], T=7, count=13), (13, 3, 6), gradients=True)


@pytest.mark.part("lm_loss")
class TestLoss:
    @weight(1)
    def test_no_padding(self):
        """No padding."""
        check_loss([5, 5, 5, 5], T=5, V=13)

    @weight(1)
    def test_padding(self):
        """Sentences of different lengths, with gradients."""
        check_loss([3, 6, 4], T=6, V=11, gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_smallest(self):
        """A batch of one, and a sentence without words."""
        check_loss([4], T=4, V=7, gradients=True)
        check_loss([2, 2, 2], T=2, V=7)

    @weight(1)
    @visibility("after_published")
    def test_every_row_padded(self):
        """Every row is padded."""
        check_loss([7, 2, 3, 5], T=9, V=17)


@pytest.mark.part("perplexity")
class TestPerplexity:
    @weight(1)
    def test_one_batch(self):
        """One batch without padding."""
        check_perplexity(11, ([5, 5, 5], 5))

    @weight(1)
    def test_batches(self):
        """Padded batches of different sizes."""
        check_perplexity(11, ([2, 3, 2], 4), ([9], 9), ([4, 7], 7))

    @weight(1)
    @visibility("after_published")
    def test_uneven_batches(self):
        """Batches with very different numbers of tokens."""
        check_perplexity(7, ([12, 3], 12), ([2], 6), ([3, 2, 4, 2, 3], 5), ([2, 2], 2))

    @weight(1)
    @visibility("after_published")
    def test_long(self):
        """Hundreds of tokens."""
        check_perplexity(17, ([150, 150, 150], 150))
