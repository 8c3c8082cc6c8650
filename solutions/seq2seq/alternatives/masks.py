"""A model-written right answer that multiplies by masks and writes the equations out."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

PAD, BOS, EOS = 0, 1, 2

State = tuple[Tensor, ...]
Score = Callable[[Tensor, Tensor], Tensor]


def real_mask(lengths, batch):
    return torch.arange(batch.shape[1], device=batch.device) < lengths.to(batch.device).unsqueeze(1)


def gru(cell, x, h):
    x_r, x_z, x_n = (x @ cell.weight_ih.T + cell.bias_ih).chunk(3, dim=1)
    h_r, h_z, h_n = (h @ cell.weight_hh.T + cell.bias_hh).chunk(3, dim=1)
    reset, keep = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
    return (1 - keep) * torch.tanh(x_n + reset * h_n) + keep * h


class Encoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.gru = nn.GRU(embedding_size, hidden_size, batch_first=True)

    def forward(self, source: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        real = real_mask(lengths, source)
        h = self.embedding.weight.new_zeros(1, source.shape[0], self.gru.hidden_size)
        embedded, outputs = self.embedding.weight[source], []
        for j in range(source.shape[1]):
            new = self.gru(embedded[:, j : j + 1], h)[1]
            h = torch.where(real[None, :, j, None], new, h)
            outputs.append(h[0])
        return torch.stack(outputs).transpose(0, 1), h.squeeze(0)


class PlainDecoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return final.clone(), lengths.to(final.device)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        h = gru(self.cell, self.embedding.weight[token], state[0])
        return h @ self.V.weight.T, (h, state[1]), None


class ContextDecoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return final.clone(), final.clone()

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        context, h = state
        h = gru(self.cell, torch.cat((self.embedding.weight[token], context), 1), h)
        return h @ self.V.weight.T, (context, h), None


class Seq2Seq(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, source: Tensor, source_lengths: Tensor, target: Tensor) -> Tensor:
        fed = target.roll(1, dims=1)
        fed[:, 0] = BOS
        encoded = self.encoder(source, source_lengths)
        state, outputs = self.decoder.start(encoded[0], encoded[1], source_lengths), []
        for column in fed.T:
            result = self.decoder.step(column, state)
            outputs, state = [*outputs, result[0].unsqueeze(1)], result[1]
        return torch.cat(outputs, 1)


def sequence_loss(logits: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    real = real_mask(lengths, target).float()
    shifted = logits - logits.max(dim=2, keepdim=True).values
    losses = shifted.exp().sum(2).log() - shifted.gather(2, target.unsqueeze(2)).squeeze(2)
    return (losses * real).sum() / real.sum()


def dot_score(query: Tensor, keys: Tensor) -> Tensor:
    return (query.unsqueeze(1) * keys).sum(2)


def cosine_score(query: Tensor, keys: Tensor) -> Tensor:
    return dot_score(query, keys) / (query.norm(dim=1, keepdim=True) * keys.norm(dim=2) + 1e-8)


def general_score(query: Tensor, keys: Tensor, W_s: Tensor) -> Tensor:
    return dot_score(query, keys @ W_s.T)


def additive_score(query: Tensor, keys: Tensor, W_1: Tensor, W_2: Tensor, v: Tensor) -> Tensor:
    joined = torch.cat([query.unsqueeze(1).expand(-1, keys.shape[1], -1), keys], dim=2)
    return (torch.einsum("an,bsn->bsa", torch.cat([W_1, W_2], dim=1), joined).tanh() * v).sum(2)


class GeneralScore(nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.W_s = nn.Parameter(torch.randn(hidden_size, hidden_size) / hidden_size**0.5)

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return general_score(query, keys, self.W_s)


class AdditiveScore(nn.Module):
    def __init__(self, hidden_size: int, attention_size: int) -> None:
        super().__init__()
        self.W_1 = nn.Parameter(torch.randn(attention_size, hidden_size) / hidden_size**0.5)
        self.W_2 = nn.Parameter(torch.randn(attention_size, hidden_size) / hidden_size**0.5)
        self.v = nn.Parameter(torch.randn(attention_size) / attention_size**0.5)

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return additive_score(query, keys, self.W_1, self.W_2, self.v)


def attend(scores: Tensor, values: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    weights = torch.softmax(scores, dim=1) * real_mask(lengths, scores)
    weights = weights / weights.sum(dim=1, keepdim=True)
    return (weights.unsqueeze(2) * values).sum(1), weights


class AttentionDecoder(nn.Module):
    def __init__(
        self, vocab_size: int, embedding_size: int, hidden_size: int, score: Score
    ) -> None:
        super().__init__()
        self.score = score
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return states, real_mask(lengths, states), final

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        states, real, h = state
        weights = torch.softmax(self.score(h, states) - 1e9 * (~real).float(), dim=1)
        context = (weights.unsqueeze(2) * states).sum(1)
        h = gru(self.cell, torch.cat((self.embedding.weight[token], context), 1), h)
        return h @ self.V.weight.T, (states, real, h), weights


class LuongDecoder(nn.Module):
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
        return states, real_mask(lengths, states), final, final * 0

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        states, real, h, t = state
        h = gru(self.cell, torch.cat((self.embedding.weight[token], t), 1), h)
        context, weights = attend(self.score(h, states), states, real.sum(1))
        for_context, for_state = self.W_c.weight.chunk(2, dim=1)
        t = (context @ for_context.T + h @ for_state.T).tanh()
        return t @ self.V.weight.T, (states, real, h, t), weights


def greedy_decode(decoder: nn.Module, state: State, max_length: int) -> list[list[int]]:
    batch, device = state[0].size(0), next(decoder.parameters()).device
    output = torch.full((batch, max_length + 1), BOS, dtype=torch.long, device=device)
    going = torch.ones(batch, dtype=torch.bool, device=device)
    counts = torch.zeros(batch, dtype=torch.long, device=device)
    for i in range(max_length):
        logits, state, _ = decoder.step(output[:, i], state)
        output[:, i + 1] = torch.where(going, logits.max(dim=1).indices, PAD)
        going = going & (output[:, i + 1] != EOS)
        counts += going
        if not going.any():
            break
    return [output[b, 1 : counts[b] + 1].tolist() for b in range(batch)]


def beam_search(
    decoder: nn.Module, state: State, beam_size: int, max_length: int, alpha: float = 0.0
) -> tuple[list[int], float]:
    device = state[0].device
    state = tuple(part.repeat_interleave(beam_size, dim=0) for part in state)
    words = torch.full((beam_size, 1), BOS, device=device)
    totals = torch.full((beam_size,), -math.inf, device=device)
    totals[0] = 0
    winner, winning = [], -math.inf
    for n in range(1, max_length + 1):
        logits, state, _ = decoder.step(words[:, -1], state)
        table = totals.unsqueeze(1) + logits - logits.logsumexp(1, keepdim=True)
        totals, flat = torch.topk(table.reshape(-1), beam_size)
        origin = torch.div(flat, table.shape[1], rounding_mode="floor")
        words = torch.cat([words[origin], (flat - origin * table.shape[1]).unsqueeze(1)], 1)
        state = tuple(part.index_select(0, origin) for part in state)
        closed = (words[:, -1] == EOS) | (n == max_length)
        score, row = (totals / n**alpha).masked_fill(~closed, -math.inf).max(0)
        if score > winning:
            winner, winning = words[row][words[row] != EOS][1:].tolist(), score
        totals = totals.masked_fill(closed, -math.inf)
    return winner, float(winning)
