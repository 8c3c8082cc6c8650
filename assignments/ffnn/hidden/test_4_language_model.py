import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw, draw_ids

V = 11
START_ID = 9


def distinct_ids(*shape):
    """Ids that all differ, so that a token in the wrong place always shows."""
    return 20 + draw(*shape).flatten().argsort().view(shape)


@pytest.mark.part("context_windows")
class TestContextWindows:
    @weight(2)
    def test_batch(self):
        """Windows of three over a batch."""
        tokens = distinct_ids(2, 5)
        compare(lambda m: m.context_windows(tokens, 3, 0), returns="windows[B, T, size]")
        compare(
            lambda m: m.context_windows(tokens, 3, 0).dtype == torch.int64,
            returns="whether the windows are int64",
        )

    @weight(1.5)
    def test_other_settings(self):
        """Another size and another start id."""
        tokens = distinct_ids(4, 4)
        compare(lambda m: m.context_windows(tokens, 2, START_ID), returns="windows[B, T, size]")

    @weight(1.5)
    @visibility("after_published")
    def test_short_sentences(self):
        """Sentences shorter than the window."""
        tokens = distinct_ids(3, 2)
        compare(lambda m: m.context_windows(tokens, 4, START_ID), returns="windows[B, T, size]")

    @weight(1)
    @visibility("after_published")
    def test_sizes_of_one(self):
        """A batch of one with windows of one, and sentences of one token."""
        row, column = distinct_ids(1, 4), distinct_ids(2, 1)
        compare(
            lambda m: (m.context_windows(row, 1, 5), m.context_windows(column, 3, 5)),
            returns="windows_of_row, windows_of_column",
        )


@pytest.mark.part("language_model")
class TestLanguageModel:
    @weight(2)
    def test_batch(self):
        """The logits of a 4-gram model."""
        tokens = draw_ids(V, 2, 5)
        compare(lambda m: m.FFNNLanguageModel(V, 6, 7, 0)(tokens), returns="logits[B, T, V]")

    @weight(1)
    def test_gradients(self):
        """Gradients, with a repeated token and another start id."""
        tokens = torch.tensor([[4, 0, 4, 7], [2, 4, 1, 1], [8, 3, 10, 5]])
        compare(
            lambda m: m.FFNNLanguageModel(V, 3, 7, START_ID)(tokens),
            returns="logits[B, T, V]",
            gradients=True,
        )

    @weight(1)
    @visibility("after_published")
    def test_other_context_size(self):
        """A trigram model."""
        tokens = draw_ids(V, 4, 4)
        compare(
            lambda m: m.FFNNLanguageModel(V, 4, 8, START_ID, context_size=2)(tokens),
            returns="logits[B, T, V]",
            gradients=True,
        )

    @weight(1)
    @visibility("after_published")
    def test_small_shapes(self):
        """One model on a batch of one, then on sentences of one token."""
        row, column = draw_ids(V, 1, 4), draw_ids(V, 2, 1)

        def scenario(m):
            model = m.FFNNLanguageModel(V, 6, 7, START_ID)
            return model(row), model(column)

        compare(scenario, returns="logits_of_row, logits_of_column")


def compare_after_loading(*freezes):
    """Loads new vectors once for each of `freezes`, and looks at the model after the last."""
    tables = [draw(V, 4) for _ in freezes]

    def scenario(m):
        model = m.FFNNLanguageModel(V, 4, 7, START_ID)
        for vectors, freeze in zip(tables, freezes, strict=True):
            model.load_embeddings(vectors, freeze)
        return model.state_dict().get("E.weight"), m.kit.trainable(model)

    compare(scenario, returns="E[V, D], trainable")


@pytest.mark.part("load_embeddings")
class TestLoadEmbeddings:
    @weight(1)
    def test_trained(self):
        """Embeddings that go on training."""
        compare_after_loading(False)

    @weight(1.5)
    def test_frozen(self):
        """Frozen embeddings."""
        compare_after_loading(True)

    @weight(1)
    @visibility("after_published")
    def test_thawed(self):
        """Frozen embeddings, then others that are not."""
        compare_after_loading(True, False)

    @weight(0.5)
    @visibility("after_published")
    def test_copy(self):
        """Training would leave the caller's vectors alone."""
        vectors = draw(V, 4)

        def scenario(m):
            model = m.FFNNLanguageModel(V, 4, 7, START_ID)
            shared = m.kit.shares_memory_after_loading(model, vectors)
            return model.state_dict().get("E.weight"), shared

        compare(scenario, returns="E[V, D], shares_memory_with_vectors")


def compare_loss(lengths, padded_length, vocabulary_size=V, gradients=False):
    lengths = torch.tensor(lengths)
    logits = draw(len(lengths), padded_length, vocabulary_size, scale=2.0)
    targets = draw_ids(vocabulary_size, len(lengths), padded_length)
    # The ids that are most often taken for padding are real words here.
    targets[0, 0], targets[-1, 1] = 0, 1
    compare(
        lambda m: m.sequence_loss(logits, targets, lengths),
        returns="loss",
        lengths=lengths,
        gradients=gradients,
    )


@pytest.mark.part("sequence_loss")
class TestSequenceLoss:
    @weight(1.5)
    def test_no_padding(self):
        """A batch without padding."""
        compare_loss([4, 4, 4], 4)

    @weight(1.5)
    def test_padding(self):
        """The loss and its gradient for sentences of different lengths."""
        compare_loss([2, 5, 3], 5, gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal, with a sentence of one token."""
        compare_loss([3, 1, 4, 2], 4, vocabulary_size=4, gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_extra_padding(self):
        """Padding on every row."""
        compare_loss([4, 1, 2], 7, gradients=True)

    @weight(0.5)
    @visibility("after_published")
    def test_batch_of_one(self):
        """A batch of one."""
        compare_loss([5], 5, gradients=True)

    @weight(0.5)
    @visibility("after_published")
    def test_large_scores(self):
        """A model that is sure of the wrong word."""
        logits, targets = draw(2, 3, V), torch.tensor([[5, 2, 7], [3, 8, 4]])
        bad, worse, lengths = logits.clone(), logits.clone(), torch.tensor([3, 3])
        bad[1, 0, 6], worse[1, 0, 6] = 200.0, 1000.0
        compare(
            lambda m: (
                m.sequence_loss(worse, targets, lengths) - m.sequence_loss(bad, targets, lengths)
            ),
            returns="the loss's rise as a wrong word's logit goes from 200 to 1000",
        )
