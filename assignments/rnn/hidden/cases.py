"""Inputs that several suites share. Padding is drawn like everything else, so it holds junk."""

import torch

from autograder.checks import draw, draw_ids


def rnn_weights(D, H):
    """(U, W, b), scaled so that tanh neither saturates nor looks linear."""
    return draw(H, H, scale=H**-0.5), draw(H, D, scale=0.8 * D**-0.5), draw(H, scale=0.4)


def embedded(lengths, T, D):
    """(x [B, T, D], lengths [B])."""
    return draw(len(lengths), T, D), torch.tensor(lengths)


def token_ids(lengths, T, count):
    """(ids [B, T], lengths [B]). Id 0 is real in the first row, and is never padding."""
    ids = 1 + draw_ids(count - 1, len(lengths), T)
    ids[0, lengths[0] - 1] = 0
    return ids, torch.tensor(lengths)


def toy_model(m, table):
    """The kit's toy language model with these logits, which `compare` would otherwise draw."""
    model = m.kit.ToyModel(len(table))
    model.load_state_dict({"table": table})
    return model
