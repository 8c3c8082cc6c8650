"""A model-written right answer that leans on torch's own functions."""

import heapq
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PAD, BOS, EOS = 0, 1, 2

State = tuple[Tensor, ...]
Score = Callable[[Tensor, Tensor], Tensor]


def padding_of(batch, lengths):
    return F.one_hot(lengths.to(batch.device), batch.size(1) + 1).cumsum(1)[:, :-1].bool()


class Encoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.gru = nn.GRU(embedding_size, hidden_size, batch_first=True)

    def forward(self, source: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        packed = nn.utils.rnn.pack_padded_sequence(
            self.embedding(source), lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        outputs, h_n = self.gru(packed)
        states, _ = nn.utils.rnn.pad_packed_sequence(
            outputs, batch_first=True, total_length=source.size(1)
        )
        return states, h_n[-1]


class PlainDecoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return (final.unsqueeze(1),)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        h = self.cell(F.embedding(token, self.embedding.weight), state[0].squeeze(1))
        return F.linear(h, self.V.weight), (h.unsqueeze(1),), None


class ContextDecoder(nn.Module):
    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.cell = nn.GRUCell(embedding_size + hidden_size, hidden_size)
        self.V = nn.Linear(hidden_size, vocab_size, bias=False)

    def start(self, states: Tensor, final: Tensor, lengths: Tensor) -> State:
        return (final.repeat(1, 2),)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, None]:
        h, context = state[0].chunk(2, dim=1)
        h = self.cell(torch.concat([F.embedding(token, self.embedding.weight), context], 1), h)
        return F.linear(h, self.V.weight), (torch.concat([h, context], 1),), None


class Seq2Seq(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, source: Tensor, source_lengths: Tensor, target: Tensor) -> Tensor:
        inputs = F.pad(target, (1, -1), value=BOS)
        states, final = self.encoder(source=source, lengths=source_lengths)
        state = self.decoder.start(states=states, final=final, lengths=source_lengths)
        outputs = []
        for i in range(inputs.size(1)):
            logits, state, _ = self.decoder.step(token=inputs[:, i], state=state)
            outputs.append(logits)
        return torch.stack(outputs).permute(1, 0, 2)


def sequence_loss(logits: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    labels = target.masked_fill(padding_of(target, lengths), -100)
    return nn.CrossEntropyLoss()(F.log_softmax(logits, -1).flatten(0, 1), labels.flatten())


def dot_score(query: Tensor, keys: Tensor) -> Tensor:
    return torch.bmm(keys, query.unsqueeze(2)).squeeze(2)


def cosine_score(query: Tensor, keys: Tensor) -> Tensor:
    return F.cosine_similarity(query.unsqueeze(1), keys, dim=2)


def general_score(query: Tensor, keys: Tensor, W_s: Tensor) -> Tensor:
    queries = query.unsqueeze(1).expand(-1, keys.size(1), -1)
    return F.bilinear(queries, keys, W_s.unsqueeze(0)).squeeze(2)


def additive_score(query: Tensor, keys: Tensor, W_1: Tensor, W_2: Tensor, v: Tensor) -> Tensor:
    hidden = F.linear(keys, W_2) + F.linear(query, W_1).unsqueeze(1)
    return F.linear(hidden.tanh(), v.unsqueeze(0)).squeeze(2)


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
    masked = torch.where(padding_of(scores, lengths), torch.finfo(scores.dtype).min, scores)
    weights = F.softmax(masked, dim=1)
    return torch.bmm(weights.unsqueeze(1), values).squeeze(1), weights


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
        return final, states.transpose(1, 2), lengths.to(final.device)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        states = state[1].transpose(1, 2)
        context, weights = attend(
            scores=self.score(state[0], states), values=states, lengths=state[2]
        )
        h = self.cell(
            torch.concat([F.embedding(token, self.embedding.weight), context], 1), state[0]
        )
        return F.linear(h, self.V.weight), (h, state[1], state[2]), weights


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
        return F.pad(final, (0, final.size(1))), states, lengths.to(final.device)

    def step(self, token: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        (h, t), states, lengths = state[0].chunk(2, dim=1), state[1], state[2]
        h = self.cell(torch.concat([F.embedding(token, self.embedding.weight), t], 1), h)
        context, weights = attend(self.score(h, states), states, lengths)
        t = F.tanh(F.linear(torch.concat([context, h], 1), self.W_c.weight))
        return F.linear(t, self.V.weight), (torch.concat([h, t], 1), states, lengths), weights


def greedy_decode(decoder: nn.Module, state: State, max_length: int) -> list[list[int]]:
    decoder.eval()
    outputs = [[] for _ in range(state[0].size(0))]
    rows = torch.arange(len(outputs), device=state[0].device)
    token = torch.full_like(rows, BOS)
    with torch.no_grad():
        for _ in range(max_length):
            logits, state, _ = decoder.step(token, state)
            token = F.softmax(logits, dim=1).topk(1).indices.squeeze(1)
            going = token.ne(EOS)
            rows, token, state = rows[going], token[going], tuple(part[going] for part in state)
            if rows.numel() == 0:
                break
            for row, word in zip(rows.tolist(), token.tolist(), strict=True):
                outputs[row].append(word)
    return outputs


def beam_search(
    decoder: nn.Module, state: State, beam_size: int, max_length: int, alpha: float = 0.0
) -> tuple[list[int], float]:
    live, scored = [([], 0.0)], []
    while live and len(live[0][0]) < max_length:
        token = torch.tensor([(words or [BOS])[-1] for words, _ in live], device=state[0].device)
        logits, state, _ = decoder.step(token, state)
        top = F.log_softmax(logits, dim=1).topk(min(beam_size, decoder.V.out_features))
        options = [
            (live[row][1] + chance.item(), row, word.item())
            for row in range(len(live))
            for chance, word in zip(top.values[row], top.indices[row], strict=True)
        ]
        parents, survivors = [], []
        for total, row, word in heapq.nlargest(beam_size, options):
            words = live[row][0]
            if word == EOS:
                scored.append((total / (len(words) + 1) ** alpha, words))
            else:
                parents.append(row)
                survivors.append(([*words, word], total))
        live, state = survivors, tuple(part[parents] for part in state)
    score, words = max(scored + [(total / len(words) ** alpha, words) for words, total in live])
    return words, torch.tensor(score)
