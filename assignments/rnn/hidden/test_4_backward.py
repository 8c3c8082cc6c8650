"""Backpropagation by hand."""

import pytest
import torch
from cases import embedded, rnn_weights
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw


def check_step(B, D, H, first=False):
    grad_h, x_t, (U, W, b) = draw(B, H), draw(B, D), rnn_weights(D, H)
    h_prev = torch.zeros(B, H) if first else draw(B, H).tanh()
    h_t = torch.tanh(h_prev @ U.T + x_t @ W.T + b)
    compare(
        lambda m: m.rnn_step_backward(grad_h, x_t, h_prev, h_t, U, W),
        returns="grad_x[B, D], grad_h_prev[B, H], grad_U[H, H], grad_W[H, D], grad_b[H]",
    )


def check_backward(grad_states, x, lengths):
    (B, T, H), D = grad_states.shape, x.shape[2]
    U, W, b = rnn_weights(D, H)
    h, states = torch.zeros(B, H), draw(B, T, H, scale=2)
    for t in range(T):
        h = torch.tanh(h @ U.T + x[:, t] @ W.T + b)
        states[t < lengths, t] = h[t < lengths]
    compare(
        lambda m: m.rnn_backward(grad_states, x, lengths, states, U, W),
        returns="grad_x[B, T, D], grad_U[H, H], grad_W[H, D], grad_b[H]",
        lengths=lengths,
    )


@pytest.mark.part("rnn_step_backward")
class TestStep:
    @weight(1)
    def test_equal_sizes(self):
        """B, D and H are all equal."""
        check_step(4, 4, 4)

    @weight(1.5)
    def test_different_sizes(self):
        """B, D and H all differ."""
        check_step(3, 6, 7)

    @weight(1.5)
    @visibility("after_published")
    def test_smallest(self):
        """A batch of one, and a state of size one."""
        check_step(1, 3, 5)
        check_step(4, 2, 1)

    @weight(1)
    @visibility("after_published")
    def test_first_step(self):
        """The first step, from a state of zeros."""
        check_step(5, 8, 6, first=True)


@pytest.mark.part("rnn_backward")
class TestThroughTime:
    @weight(1)
    def test_last_state(self):
        """A loss on the last state only, without padding."""
        grad_states = draw(4, 4, 4)
        grad_states[:, :-1] = 0
        check_backward(grad_states, *embedded([4, 4, 4, 4], T=4, D=4))

    @weight(1.5)
    def test_every_state(self):
        """A loss on every state, without padding."""
        check_backward(draw(3, 5, 7), *embedded([5, 5, 5], T=5, D=6))

    @weight(1.5)
    def test_padding(self):
        """Rows of different lengths."""
        check_backward(draw(3, 5, 7), *embedded([2, 5, 3], T=5, D=6))

    @weight(0.5)
    @visibility("after_published")
    def test_single_token(self):
        """A single token."""
        check_backward(draw(2, 1, 5), *embedded([1, 1], T=1, D=3))

    @weight(1.5)
    @visibility("after_published")
    def test_longer(self):
        """A longer sequence, in a batch of one."""
        check_backward(draw(1, 12, 5), *embedded([12], T=12, D=3))

    @weight(1)
    @visibility("after_published")
    def test_every_row_padded(self):
        """Every row is padded."""
        check_backward(draw(5, 8, 6), *embedded([4, 1, 5, 2, 4], T=8, D=3))

    @weight(1)
    @visibility("after_published")
    def test_padding_equal_sizes(self):
        """Rows of different lengths, with all sizes equal."""
        check_backward(draw(4, 4, 4), *embedded([3, 1, 4, 2], T=4, D=4))
