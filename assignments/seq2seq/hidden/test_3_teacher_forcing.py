import pytest
import torch
from gradescope_utils.autograder_utils.decorators import visibility, weight
from seq2seq_kit import EOS, PAD

from autograder.checks import compare, draw_ids

pytestmark = pytest.mark.part("teacher_forcing")


def check(
    source_lengths,
    target_lengths,
    widths,
    sizes=(13, 11, 7),
    gradients=False,
    haste=0,
    junk=True,
    real_pad_at=None,
):
    source_words, target_words, hidden = sizes
    source_lengths, target_lengths = torch.tensor(source_lengths), torch.tensor(target_lengths)
    rows = torch.arange(len(source_lengths))
    source = draw_ids(source_words, len(rows), widths[0])
    # Neighbouring words always differ, so no shift goes unseen.
    strides = 1 + draw_ids(target_words - EOS - 2, len(rows), widths[1])
    target = EOS + 1 + strides.cumsum(dim=1) % (target_words - EOS - 1)
    target[rows, target_lengths - 1] = EOS
    if real_pad_at is not None:
        target[:, real_pad_at] = PAD
    if not junk:
        target[torch.arange(widths[1]) >= target_lengths[:, None]] = PAD

    def scenario(m):
        encoder = m.kit.ToyEncoder(source_words, hidden)
        decoder = m.kit.ToyDecoder(target_words, hidden, haste)
        return m.Seq2Seq(encoder, decoder)(source, source_lengths, target)

    compare(scenario, returns="logits[B, T*, N]", lengths=target_lengths, gradients=gradients)


@weight(2)
def test_full_rows():
    """Sentences without padding."""
    check([5, 5, 5], [4, 4, 4], widths=(5, 4))


@weight(2)
def test_padding():
    """Sentences of different lengths, with gradients."""
    check([2, 5, 3], [4, 2, 6], widths=(5, 6), gradients=True)


@weight(1)
@visibility("after_published")
def test_equal_sizes():
    """All sizes equal, and id 0 as a real token of every row."""
    check([6] * 6, [6] * 6, widths=(6, 6), sizes=(6, 6, 6), real_pad_at=2)


@weight(1)
@visibility("after_published")
def test_one():
    """A batch of one, a decoder that predicts EOS too soon, and targets of one token."""
    check([3], [5], widths=(3, 5), haste=10)
    check([1, 1], [1, 1], widths=(1, 1))


@weight(2)
@visibility("after_published")
def test_extra_padding():
    """Long targets, and padding on every row, with gradients."""
    check([4, 1, 2, 3], [12, 1, 9, 5], widths=(6, 14), gradients=True)
    check([2, 3], [3, 2], widths=(4, 5), junk=False)
