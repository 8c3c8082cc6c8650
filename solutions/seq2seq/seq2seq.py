"""Encoder-decoders, attention and decoding.

Batches come first and are padded on the right. `lengths` is int64 [B], each at least 1, in any
order. Padding holds any finite values, or any valid token ids. Nothing here changes its arguments.

Sizes: B rows, S source positions, T target positions, D embedding, H hidden, N target vocabulary.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PAD, BOS, EOS = 0, 1, 2

# All that a decoder needs for its next step. Axis 0 of each tensor is the batch.
State = tuple[Tensor, ...]
# (query [B, H], keys [B, S, H]) -> scores [B, S]
Score = Callable[[Tensor, Tensor], Tensor]


class Encoder(nn.Module):
    """A GRU that reads the source from left to right, starting from zeros."""

    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.gru = nn.GRU(embedding_size, hidden_size, batch_first=True)

    def forward(self, source: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """source int64 [B, S], lengths [B] -> (states [B, S, H], final [B, H]).

        final is the state after each row's last real token. States at padded positions may be
        any finite values. states has S positions even when every row is shorter than S.
        """
        # BEGIN SOLUTION
        # Padding comes last, so it cannot reach a real state. It does reach the GRU's last state.
        states, _ = self.gru(self.embedding(source))
        rows = torch.arange(len(source), device=source.device)
        final = states[rows, lengths - 1]
        return states, final
        # END SOLUTION


class PlainDecoder(nn.Module):
    """h_0 = c,  h_i = g(E y_{i-1}, h_{i-1}),  logits = V h_i."""

    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        """The encoder's states [B, S, H] and final [B, H], source lengths [B] -> the first state.

        A state is a tuple, even when it holds one tensor. Use only the arguments that you need.
        """
        # BEGIN SOLUTION
        return (final,)
        # END SOLUTION

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        """token int64 [B], state -> (logits [B, N], the next state, None).

        The None stands where a decoder with attention returns its weights.
        """
        # BEGIN SOLUTION
        (h_prev,) = state
        h = self.cell(self.embedding(token), h_prev)
        return self.V(h), (h,), None
        # END SOLUTION


class ContextDecoder(nn.Module):
    """h_0 = c,  h_i = g([E y_{i-1}; c], h_{i-1}),  logits = V h_i."""

    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        """states [B, S, H], final [B, H], source lengths [B] -> the first state."""
        # BEGIN SOLUTION
        return final, final
        # END SOLUTION

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        """token int64 [B], state -> (logits [B, N], the next state, None)."""
        # BEGIN SOLUTION
        h_prev, context = state
        h = self.cell(torch.cat([self.embedding(token), context], dim=-1), h_prev)
        return self.V(h), (h, context), None
        # END SOLUTION


class Seq2Seq(nn.Module):
    """Any encoder, joined to any decoder that has `start` and `step`."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, source: Tensor, source_lengths: Tensor, target: Tensor) -> Tensor:
        """source [B, S], source_lengths [B], target [B, T] -> logits [B, T, N], teacher-forced.

        Each row of target holds a sentence's words, then EOS, then padding. It holds no BOS.
        logits[:, i] is the prediction of target[:, i]. Logits at padded positions may be any
        finite values.
        """
        # BEGIN SOLUTION
        states, final = self.encoder(source, source_lengths)
        state = self.decoder.start(states, final, source_lengths)
        token = torch.full_like(target[:, 0], BOS)
        steps = []
        for gold in target.unbind(dim=1):
            logits, state, _ = self.decoder.step(token, state)
            steps.append(logits)
            token = gold
        return torch.stack(steps, dim=1)
        # END SOLUTION


def sequence_loss(logits: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    """logits [B, T, N], target int64 [B, T], lengths [B] -> the loss, a tensor without axes.

    The mean of -ln softmax(logits[b, i])[target[b, i]] over all real tokens of the batch.
    lengths count the EOS, and they alone say which tokens are real.
    """
    # BEGIN SOLUTION
    positions = torch.arange(target.size(1), device=target.device)
    real = positions < lengths[:, None]
    return F.cross_entropy(logits[real], target[real])
    # END SOLUTION


def dot_score(query: Tensor, keys: Tensor) -> Tensor:
    """[B, H], [B, S, H] -> [B, S]:  query . key, unscaled."""
    # BEGIN SOLUTION
    return torch.einsum("bh,bsh->bs", query, keys)
    # END SOLUTION


def cosine_score(query: Tensor, keys: Tensor) -> Tensor:
    """[B, H], [B, S, H] -> [B, S]:  query . key / (|query| |key|), or 0 if either is all zeros."""
    # BEGIN SOLUTION
    unit_query = F.normalize(query, dim=-1)
    unit_keys = F.normalize(keys, dim=-1)
    return torch.einsum("bh,bsh->bs", unit_query, unit_keys)
    # END SOLUTION


def general_score(query: Tensor, keys: Tensor, W_s: Tensor) -> Tensor:
    """[B, Q], [B, S, K], W_s [Q, K] -> [B, S]:  query^T W_s key."""
    # BEGIN SOLUTION
    return torch.einsum("bk,bsk->bs", query @ W_s, keys)
    # END SOLUTION


def additive_score(query: Tensor, keys: Tensor, W_1: Tensor, W_2: Tensor, v: Tensor) -> Tensor:
    """[B, Q], [B, S, K], W_1 [A, Q], W_2 [A, K], v [A] -> [B, S]:

    v^T tanh(W_1 query + W_2 key).
    """
    # BEGIN SOLUTION
    hidden = (query @ W_1.T)[:, None, :] + keys @ W_2.T
    return torch.tanh(hidden) @ v
    # END SOLUTION


class GeneralScore(nn.Module):
    """Given: `general_score` with a matrix of its own to learn, for use as a decoder's score."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.W_s = nn.Parameter(torch.randn(hidden_size, hidden_size) / hidden_size**0.5)

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return general_score(query, keys, self.W_s)


class AdditiveScore(nn.Module):
    """Given: `additive_score` with weights of its own to learn, for use as a decoder's score."""

    def __init__(self, hidden_size: int, attention_size: int) -> None:
        super().__init__()
        self.W_1 = nn.Parameter(torch.randn(attention_size, hidden_size) / hidden_size**0.5)
        self.W_2 = nn.Parameter(torch.randn(attention_size, hidden_size) / hidden_size**0.5)
        self.v = nn.Parameter(torch.randn(attention_size) / attention_size**0.5)

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return additive_score(query, keys, self.W_1, self.W_2, self.v)


def attend(scores: Tensor, values: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """[B, S], [B, S, K], [B] -> (context [B, K], weights [B, S]):

    softmax over the real positions, and the weight 0 on padding.
    """
    # BEGIN SOLUTION
    positions = torch.arange(scores.size(1), device=scores.device)
    padding = positions >= lengths[:, None]
    # exp(-inf) is 0: the padding gets no weight, and adds nothing to the denominator.
    weights = scores.masked_fill(padding, -torch.inf).softmax(dim=-1)
    context = torch.einsum("bs,bsk->bk", weights, values)
    return context, weights
    # END SOLUTION


class AttentionDecoder(nn.Module):
    """The lecture's order: attend with h_{i-1}, then h_i = g([E y_{i-1}; c_i], h_{i-1})."""

    def __init__(
        self, vocab_size: int, embedding_size: int, hidden_size: int, score: Score
    ) -> None:
        super().__init__()
        self.score = score
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        """states [B, S, H], final [B, H], source lengths [B] -> the first state, with h_0 = c."""
        # BEGIN SOLUTION
        return final, states, lengths
        # END SOLUTION

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        """token int64 [B], state -> (logits = V h_i [B, N], the next state, weights [B, S])."""
        # BEGIN SOLUTION
        h_prev, states, lengths = state
        context, weights = attend(self.score(h_prev, states), states, lengths)
        h = self.cell(torch.cat([self.embedding(token), context], dim=-1), h_prev)
        return self.V(h), (h, states, lengths), weights
        # END SOLUTION


class LuongDecoder(nn.Module):
    """The order of Luong et al. 2015: h_i = g([E y_{i-1}; t_{i-1}], h_{i-1}), then attend with h_i.

    t_i = tanh(W_c [c_i; h_i]),  logits = V t_i,  h_0 = c,  t_0 = 0.
    """

    def __init__(
        self, vocab_size: int, embedding_size: int, hidden_size: int, score: Score
    ) -> None:
        super().__init__()
        self.score = score
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.W_c = nn.Linear(2 * hidden_size, hidden_size, bias=False)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        """states [B, S, H], final [B, H], source lengths [B] -> the first state."""
        # BEGIN SOLUTION
        return final, torch.zeros_like(final), states, lengths
        # END SOLUTION

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        """token int64 [B], state -> (logits [B, N], the next state, weights [B, S])."""
        # BEGIN SOLUTION
        h_prev, t_prev, states, lengths = state
        h = self.cell(torch.cat([self.embedding(token), t_prev], dim=-1), h_prev)
        context, weights = attend(self.score(h, states), states, lengths)
        t = torch.tanh(self.W_c(torch.cat([context, h], dim=-1)))
        return self.V(t), (h, t, states, lengths), weights
        # END SOLUTION


def greedy_decode(decoder: nn.Module, state: State, max_length: int) -> list[list[int]]:
    """A decoder and its first state, for B sentences -> B lists of token ids.

    Each row takes its likeliest token at each step, until its EOS or for max_length >= 1 steps.
    The lists hold neither the opening BOS nor the closing EOS.
    """
    # BEGIN SOLUTION
    token = torch.full((len(state[0]),), BOS, device=state[0].device)
    chosen = []
    for _ in range(max_length):
        logits, state, _ = decoder.step(token, state)
        token = logits.argmax(dim=-1)
        chosen.append(token)
    # Rows do not affect one another, so a finished row may run on, and be cut afterwards.
    rows = torch.stack(chosen, dim=1).tolist()
    return [row[: row.index(EOS)] if EOS in row else row for row in rows]
    # END SOLUTION


def beam_search(
    decoder: nn.Module, state: State, beam_size: int, max_length: int, alpha: float = 0.0
) -> tuple[list[int], float]:
    """A decoder and its first state, for ONE sentence -> (token ids without BOS or EOS, score).

    Each step keeps the beam_size likeliest extensions of the live hypotheses, and sets aside those
    that end in EOS. The search stops when none is live, or after max_length >= 1 steps. The best
    of all that were set aside or are still live wins, by score = ln P / m ** alpha, where m counts
    a hypothesis's tokens, with its EOS if it has one and without BOS.
    """
    # BEGIN SOLUTION
    beam = torch.tensor([[BOS]], device=state[0].device)  # a row of tokens for each live one
    totals = torch.zeros(1, device=beam.device)  # and its ln P
    results = []
    for length in range(1, max_length + 1):
        # Extend each hypothesis by each token, and keep the best cells of that table.
        logits, state, _ = decoder.step(beam[:, -1], state)
        candidates = totals[:, None] + logits.log_softmax(dim=-1)
        totals, best = candidates.flatten().topk(min(beam_size, candidates.numel()))
        parents, tokens = best // logits.size(-1), best % logits.size(-1)

        # Set aside those that end.
        ended = tokens == EOS
        for parent, total in zip(parents[ended], totals[ended], strict=True):
            results.append((beam[parent, 1:].tolist(), total.item() / length**alpha))

        # The rest live on, each with its parent's tokens and decoder state.
        parents, tokens, totals = parents[~ended], tokens[~ended], totals[~ended]
        beam = torch.cat([beam[parents], tokens[:, None]], dim=1)
        state = tuple(part[parents] for part in state)
        if ended.all():
            break

    for hypothesis, total in zip(beam, totals, strict=True):
        results.append((hypothesis[1:].tolist(), total.item() / max_length**alpha))
    return max(results, key=lambda result: result[1])
    # END SOLUTION
