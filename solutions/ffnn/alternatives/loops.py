"""A model-written right answer that loops over examples and positions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

START, END, UNKNOWN = "<s>", "</s>", "<unk>"

NGram = tuple[str, ...]
Counts = dict[tuple[str, ...], dict[str, int]]


def softmax(z: Tensor, dim: int = -1) -> Tensor:
    rows = z.movedim(dim, -1)
    results = []
    for row in rows.reshape(-1, rows.shape[-1]):
        e = torch.exp(row - row.max().item())
        results.append(e / e.sum())
    return torch.stack(results).reshape(rows.shape).movedim(-1, dim)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    total = 0
    for row, gold in zip(logits, targets.tolist(), strict=True):
        top = row.max()
        total = total + (top - row[gold]) + torch.log(torch.exp(row - top).sum())
    return total / len(logits)


class FFNN(nn.Module):
    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(hidden_size, input_size) / math.sqrt(input_size))
        self.b = nn.Parameter(torch.zeros(hidden_size))
        self.U = nn.Parameter(torch.randn(output_size, hidden_size) / math.sqrt(hidden_size))
        self.c = nn.Parameter(torch.zeros(output_size))

    def forward(self, x: Tensor) -> Tensor:
        columns = x.reshape(-1, x.shape[-1]).T
        h = (self.W @ columns + self.b[:, None]).clamp(min=0)
        z = self.U @ h + self.c[:, None]
        return z.T.reshape(*x.shape[:-1], -1)

    def probabilities(self, x: Tensor) -> Tensor:
        z = self.forward(x)
        return softmax(z, z.dim() - 1)


def train_step(
    model: nn.Module,
    loss_fn: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    targets: Tensor,
    learning_rate: float,
) -> float:
    for p in model.parameters():
        if p.grad is not None:
            p.grad.zero_()
    loss = loss_fn(model(x), targets)
    loss.backward()
    for p in model.parameters():
        if p.requires_grad and p.grad is not None:
            p.data = p.data - learning_rate * p.grad.data
    return float(loss.detach())


def build_vocabulary(sentences: list[list[str]], min_count: int) -> set[str]:
    vocabulary = {UNKNOWN, END}
    seen = {}
    for sentence in sentences:
        for word in sentence:
            seen[word] = seen.get(word, 0) + 1
            if seen[word] >= min_count:
                vocabulary.add(word)
    return vocabulary


def ngrams(sentence: list[str], n: int, vocabulary: set[str]) -> list[NGram]:
    result = []
    history = (START,) * n
    for word in sentence:
        history = (*history[1:], word if word in vocabulary else UNKNOWN)
        result.append(history)
    result.append((*history[1:], END))
    return result


def count_ngrams(sentences: list[list[str]], n: int, vocabulary: set[str]) -> Counts:
    counts = {}
    for sentence in sentences:
        for gram in ngrams(sentence, n, vocabulary):
            context = gram[: n - 1]
            if context not in counts:
                counts[context] = {}
            if gram[n - 1] not in counts[context]:
                counts[context][gram[n - 1]] = 0
            counts[context][gram[n - 1]] += 1
    return counts


def ngram_probability(ngram: NGram, counts: Counts, vocabulary_size: int, k: float) -> float:
    if ngram[:-1] not in counts:
        return 1 / vocabulary_size
    numerator, denominator = k, k * vocabulary_size
    for word, count in counts[ngram[:-1]].items():
        denominator += count
        if word == ngram[-1]:
            numerator += count
    return numerator / denominator


def perplexity(probabilities: list[list[float]]) -> float:
    bits, count = 0.0, 0
    for sentence in probabilities:
        for p in sentence:
            bits -= math.log2(p)
            count += 1
    return 2 ** (bits / count)


def context_windows(tokens: Tensor, size: int, start_id: int) -> Tensor:
    rows = [
        [[row[i] if i >= 0 else start_id for i in range(t - size, t)] for t in range(len(row))]
        for row in tokens.tolist()
    ]
    return torch.tensor(rows, device=tokens.device)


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
        pieces = [self.E(windows[:, :, i]) for i in range(self.context_size)]
        x = torch.cat(pieces, dim=-1)
        return self.ffnn(x.view(-1, x.shape[-1])).view(*tokens.shape, -1)

    def load_embeddings(self, vectors: Tensor, freeze: bool) -> None:
        self.E.weight.data = vectors.detach().clone()
        for parameter in self.E.parameters():
            parameter.requires_grad = not freeze


def sequence_loss(logits: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    real_logits, real_targets = [], []
    for row, gold, length in zip(logits, targets, lengths.tolist(), strict=True):
        real_logits.append(row[:length])
        real_targets.append(gold[:length])
    return cross_entropy(torch.cat(real_logits), torch.cat(real_targets))


def masked_mean(vectors: Tensor, lengths: Tensor) -> Tensor:
    means = torch.zeros(vectors.shape[0], vectors.shape[2], device=vectors.device)
    for b, row in enumerate(vectors):
        means[b] = row[: lengths[b]].mean(0)
    return means


class DeepAveragingNetwork(nn.Module):
    def __init__(
        self, vocabulary_size: int, embedding_size: int, hidden_size: int, class_count: int
    ) -> None:
        super().__init__()
        self.E = nn.Embedding(vocabulary_size, embedding_size)
        self.ffnn = FFNN(embedding_size, hidden_size, class_count)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        embedded = self.E(tokens)
        means = [row[:length].mean(0) for row, length in zip(embedded, lengths, strict=True)]
        return torch.stack([self.ffnn(mean) for mean in means])
