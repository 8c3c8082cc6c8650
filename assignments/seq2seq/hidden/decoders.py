"""Scenarios for the four decoders. What a state holds is the student's choice, so none is read."""

import torch

from autograder.checks import compare, draw, draw_ids

SIZES = (11, 6, 7)
WITH_WEIGHTS = "logits[B, T, N], weights[B, T, S]"


def last_real(lengths, width):
    return torch.arange(1, width + 1) == lengths[:, None]


def encoded(lengths, width, hidden):
    """As from an encoder: an answer may take c from `final`, or find it among `states`."""
    states, lengths = draw(len(lengths), width, hidden), torch.tensor(lengths)
    return states, states[last_real(lengths, width)], lengths


def step(decoder, token, state):
    result = decoder.step(token, state)
    assert isinstance(result, tuple | list) and len(result) == 3, (
        "step must return three things: the logits, the next state, and the weights or None."
    )
    return result


def check_first_step(build, lengths, width, attends):
    states, final, lengths = encoded(lengths, width, SIZES[2])
    token = draw_ids(SIZES[0], len(lengths))

    def scenario(m):
        decoder = build(m, *SIZES)
        logits, _, weights = step(decoder, token, decoder.start(states, final, lengths))
        return (logits, weights) if attends else logits

    returns = "logits[B, N], weights[B, S]" if attends else "logits[B, N]"
    compare(scenario, returns=returns, lengths=lengths if attends else None)


def check_three_steps(build, lengths, width, attends, sizes=SIZES, gradients=False):
    states, _, lengths = encoded(lengths, width, sizes[2])
    is_final, tokens = last_real(lengths, width), draw_ids(sizes[0], len(lengths), 3)
    compare(
        lambda m: m.kit.three_steps(build(m, *sizes), states, is_final, lengths, tokens),
        returns=WITH_WEIGHTS if attends else "logits[B, T, N]",
        lengths=lengths if attends else None,
        gradients=gradients,
    )


def check_order(build, token_moves_weights):
    states, final, lengths = encoded([5, 5, 5], 5, SIZES[2])
    token = draw_ids(SIZES[0] - 1, 3)

    def scenario(m):
        decoder = build(m, *SIZES)
        weights = step(decoder, token, decoder.start(states, final, lengths))[2]
        other = step(decoder, token + 1, decoder.start(states, final, lengths))[2]
        assert isinstance(weights, torch.Tensor), "step must return its weights as a tensor."
        moved = bool(((weights - other).abs() > 1e-5).any())
        assert moved == token_moves_weights, (
            "Changing only the token fed at a step changed that step's weights."
            if moved
            else "Changing only the token fed at a step left that step's weights as they were."
        )
        return weights

    compare(scenario, returns="weights[B, S]")


def check_chosen_rows(build):
    """Goes on from some rows of a state, as beam search does, after the decoder did other work."""
    first, other = encoded([5, 5, 5], 5, SIZES[2]), encoded([2, 5, 3], 5, SIZES[2])
    tokens, rows = draw_ids(SIZES[0], 2, 4), torch.tensor([2, 0, 0, 1])

    def scenario(m):
        decoder = build(m, *SIZES)
        state = require_state(decoder.start(*first), "start")
        state = require_state(step(decoder, tokens[0, :3], state)[1], "step")
        before = step(decoder, tokens[1, :3], state)[0]
        decoder.start(*other)
        after = step(decoder, tokens[1, :3], state)[0]
        assert torch.allclose(before, after, atol=1e-4, equal_nan=True), (
            "The same token and state gave other logits after the decoder had started on another"
            " batch."
        )
        return step(decoder, tokens[1], tuple(part[rows] for part in state))[0]

    compare(scenario, returns="logits[B, N]")


def require_state(state, method):
    assert isinstance(state, tuple | list) and state, (
        f"The state from {method} must be a tuple of tensors, even when it holds only one."
    )
    assert all(isinstance(part, torch.Tensor) and part.shape[:1] == (3,) for part in state), (
        f"Everything in the state from {method} must be a tensor whose axis 0 is the batch."
    )
    return state
