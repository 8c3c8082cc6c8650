"""A model-written right answer that uses torch's own functional forms where they are allowed."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, groupby
from statistics import geometric_mean

import torch
import torch.nn.functional as F
from torch import Tensor, nn

START, END, UNKNOWN = "<s>", "</s>", "<unk>"

NGram = tuple[str, ...]
Counts = dict[tuple[str, ...], dict[str, int]]


def softmax(z: Tensor, dim: int = -1) -> Tensor:
    return F.normalize((z - torch.amax(z, dim, True)).exp(), p=1, dim=dim)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.nll_loss(logits - torch.logsumexp(logits, 1, keepdim=True), targets)


class FFNN(nn.Module):
    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(hidden_size, input_size) / math.sqrt(input_size))
        self.b = nn.Parameter(torch.zeros(hidden_size))
        self.U = nn.Parameter(torch.randn(output_size, hidden_size) / math.sqrt(hidden_size))
        self.c = nn.Parameter(torch.zeros(output_size))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(F.relu(F.linear(x, self.W, self.b)), self.U, self.c)

    def probabilities(self, x: Tensor) -> Tensor:
        return F.softmax(self(x), dim=-1)


def train_step(
    model: nn.Module,
    loss_fn: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    targets: Tensor,
    learning_rate: float,
) -> float:
    model.train()
    loss = loss_fn(model(x), targets)
    model.zero_grad(set_to_none=False)
    loss.backward()
    with torch.no_grad():
        for parameter in filter(lambda p: p.grad is not None, model.parameters()):
            parameter.copy_(parameter - learning_rate * parameter.grad)
    model.zero_grad()
    return loss.item()


def build_vocabulary(sentences: list[list[str]], min_count: int) -> set[str]:
    runs = groupby(sorted(chain.from_iterable(sentences)))
    return {word for word, run in runs if len(list(run)) >= min_count}.union([END, UNKNOWN])


def ngrams(sentence: list[str], n: int, vocabulary: set[str]) -> list[NGram]:
    def token(i):
        if i < 0:
            return START
        if i == len(sentence):
            return END
        return sentence[i] if sentence[i] in vocabulary else UNKNOWN

    return [tuple(map(token, range(t - n + 1, t + 1))) for t in range(len(sentence) + 1)]


def count_ngrams(sentences: list[list[str]], n: int, vocabulary: set[str]) -> Counts:
    counts = defaultdict(lambda: defaultdict(int))
    for gram in chain.from_iterable(ngrams(each, n, vocabulary) for each in sentences):
        counts[gram[:-1]][gram[-1]] += 1
    return counts


def ngram_probability(ngram: NGram, counts: Counts, vocabulary_size: int, k: float) -> float:
    seen = counts.get(ngram[:-1], {})
    total = sum(seen.values())
    trust = total / (total + k * vocabulary_size)
    return trust * seen.get(ngram[-1], 0) / max(total, 1) + (1 - trust) / vocabulary_size


def perplexity(probabilities: list[list[float]]) -> float:
    return 1 / geometric_mean(chain.from_iterable(probabilities))


def context_windows(tokens: Tensor, size: int, start_id: int) -> Tensor:
    return F.pad(tokens, (size, 0), value=start_id).unfold(1, size, 1)[:, :-1]


class FFNNLanguageModel(nn.Module):
    def __init__(
        self,
        vocabulary_size: int,
        embedding_size: int,
        hidden_size: int,
        start_id: int,
        context_size: int = 3,
    ) -> None:
        super().__init__()
        self.start_id = start_id
        self.context_size = context_size
        self.E = nn.Embedding(vocabulary_size, embedding_size)
        self.ffnn = FFNN(context_size * embedding_size, hidden_size, vocabulary_size)

    def forward(self, tokens: Tensor) -> Tensor:
        windows = context_windows(tokens, self.context_size, self.start_id)
        return self.ffnn(torch.cat(F.embedding(windows, self.E.weight).unbind(2), dim=2))

    def load_embeddings(self, vectors: Tensor, freeze: bool) -> None:
        self.E = nn.Embedding.from_pretrained(vectors.clone(), freeze=freeze)


def sequence_loss(logits: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    padding = torch.arange(targets.shape[1], device=targets.device) >= lengths.view(-1, 1)
    gold = targets.masked_fill(padding, -100).flatten()
    return F.cross_entropy(logits.flatten(0, 1), gold, ignore_index=-100)


def masked_mean(vectors: Tensor, lengths: Tensor) -> Tensor:
    totals = vectors.cumsum(1)[torch.arange(len(vectors), device=vectors.device), lengths - 1]
    return totals / lengths.view(-1, 1)


class DeepAveragingNetwork(nn.Module):
    def __init__(
        self, vocabulary_size: int, embedding_size: int, hidden_size: int, class_count: int
    ) -> None:
        super().__init__()
        self.E = nn.Embedding(vocabulary_size, embedding_size)
        self.ffnn = FFNN(embedding_size, hidden_size, class_count)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        real = torch.arange(tokens.shape[1], device=tokens.device) < lengths.view(-1, 1)
        offsets = lengths.cumsum(0) - lengths
        return self.ffnn(F.embedding_bag(tokens[real], self.E.weight, offsets, mode="mean"))
