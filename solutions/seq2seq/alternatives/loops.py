"""A model-written right answer that loops over sentences, lengths and positions."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

PAD, BOS, EOS = 0, 1, 2

State = tuple[Tensor, ...]
Score = Callable[[Tensor, Tensor], Tensor]


def last_states(states, lengths):
    index = (lengths.to(states.device) - 1).view(-1, 1, 1).expand(-1, 1, states.shape[2])
    return states.gather(1, index)[:, 0]


class Encoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.gru = nn.GRU(embedding_size, hidden_size, batch_first=True)

    def forward(self, source: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        states = torch.zeros(*source.shape, self.gru.hidden_size, device=source.device)
        for length in set(lengths.tolist()):
            rows = (lengths == length).to(source.device)
            states[rows, :length] = self.gru(self.embedding(source[rows, :length]))[0]
        return states, last_states(states, lengths)


class PlainDecoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return (last_states(states, lengths),)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        new = [self.cell(self.embedding(word), h) for word, h in zip(token, state[0], strict=True)]
        return torch.stack([self.V(h) for h in new]), (torch.stack(new),), None


class ContextDecoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return (torch.stack([last_states(states, lengths)] * 2, dim=1),)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        (both,) = state
        h = self.cell(torch.hstack([self.embedding(token), both[:, 1]]), both[:, 0])
        return self.V(h), (torch.stack([h, both[:, 1]], dim=1),), None


class Seq2Seq(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, source: Tensor, source_lengths: Tensor, target: Tensor) -> Tensor:
        batch, width = target.shape
        state = self.decoder.start(*self.encoder(source, source_lengths), source_lengths)
        outputs = []
        for i in range(width):
            fed = target[:, i - 1] if i > 0 else torch.tensor([BOS] * batch, device=target.device)
            logits, state, _ = self.decoder.step(fed, state)
            outputs += [logits]
        return torch.hstack(outputs).view(batch, width, -1)


def sequence_loss(logits: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    total = 0
    for scores, gold, length in zip(logits, target, lengths.tolist(), strict=True):
        total = total - scores.log_softmax(1)[range(length), gold[:length]].sum()
    return total / int(lengths.sum())


def dot_score(query: Tensor, keys: Tensor) -> Tensor:
    return torch.stack([torch.mv(row, q) for q, row in zip(query, keys, strict=True)])


def cosine_score(query: Tensor, keys: Tensor) -> Tensor:
    scores = torch.zeros(keys.shape[:2], device=keys.device)
    for b in range(keys.shape[0]):
        for j in range(keys.shape[1]):
            size = query[b].norm() * keys[b, j].norm()
            if size > 0:
                scores[b, j] = query[b].dot(keys[b, j]) / size
    return scores


def general_score(query: Tensor, keys: Tensor, W_s: Tensor) -> Tensor:
    return torch.stack(
        [torch.stack([query[b] @ W_s @ key for key in keys[b]]) for b in range(len(keys))]
    )


def additive_score(query: Tensor, keys: Tensor, W_1: Tensor, W_2: Tensor, v: Tensor) -> Tensor:
    asked = query @ W_1.t()
    return torch.stack([(asked + key @ W_2.t()).tanh().mv(v) for key in keys.unbind(1)], dim=1)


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
    penalty = torch.zeros_like(scores)
    for length in set(lengths.tolist()):
        penalty[(lengths == length).to(scores.device), length:] = -1e6
    weights = torch.softmax(scores + penalty, dim=1)
    return (values.mT @ weights[:, :, None])[:, :, 0], weights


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
        return lengths.to(states.device), states, last_states(states, lengths)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        lengths, memory, before = state
        context, weights = attend(self.score(before, memory), memory, lengths)
        after = self.cell(torch.hstack((self.embedding(token), context)), before)
        return self.V(after), (*state[:2], after), weights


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
        feed = torch.zeros(final.shape, device=final.device)
        return lengths.to(states.device), states, last_states(states, lengths), feed

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        lengths, memory, h, feed = state
        h = self.cell(torch.hstack((self.embedding(token), feed)), h)
        context, weights = attend(self.score(h, memory), memory, lengths)
        feed = torch.stack([self.W_c(row) for row in torch.hstack((context, h))]).tanh()
        return self.V(feed), (lengths, memory, h, feed), weights


def greedy_decode(decoder: nn.Module, state: State, max_length: int) -> list[list[int]]:
    translations = []
    for row in range(state[0].shape[0]):
        own, words = tuple(part[row : row + 1] for part in state), [BOS]
        while len(words) <= max_length:
            logits, own, _ = decoder.step(torch.tensor(words[-1:], device=own[0].device), own)
            word = int(logits[0].argmax())
            if word == EOS:
                break
            words.append(word)
        translations.append(words[1:])
    return translations


def beam_search(
    decoder: nn.Module, state: State, beam_size: int, max_length: int, alpha: float = 0.0
) -> tuple[list[int], float]:
    live, done = [(0.0, [BOS], state)], []
    for _ in range(max_length):
        extended = []
        for total, words, own in live:
            logits, after, _ = decoder.step(torch.tensor(words[-1:], device=own[0].device), own)
            for word, chance in enumerate(torch.log_softmax(logits[0], 0).tolist()):
                extended.append((total + chance, [*words, word], after))
        extended.sort(key=lambda each: -each[0])
        live = [each for each in extended[:beam_size] if each[1][-1] != EOS]
        done += [each for each in extended[:beam_size] if each[1][-1] == EOS]
    score, words = max(
        (total / (len(words) - 1) ** alpha, words) for total, words, _ in done + live
    )
    return [word for word in words[1:] if word != EOS], score
