"""A model-written right answer made of einsum, masks and index arithmetic."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

START, END, UNKNOWN = "<s>", "</s>", "<unk>"

NGram = tuple[str, ...]
Counts = dict[tuple[str, ...], dict[str, int]]


def softmax(z: Tensor, dim: int = -1) -> Tensor:
    e = torch.exp(z - z.max(dim=dim, keepdim=True).values.detach())
    return e * e.sum(dim).reciprocal().unsqueeze(dim)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    top = logits.max(-1, keepdim=True)[0].detach()
    gold = torch.arange(logits.size(1), device=logits.device) == targets[:, None]
    gold_logit = torch.einsum("bc,bc->b", logits - top, gold.to(logits.dtype))
    return ((logits - top).exp().sum(-1).log() - gold_logit).sum() / logits.size(0)


class FFNN(nn.Module):
    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.randn(hidden_size, input_size) / math.sqrt(input_size))
        self.b = nn.Parameter(torch.zeros(hidden_size))
        self.U = nn.Parameter(torch.randn(output_size, hidden_size) / math.sqrt(hidden_size))
        self.c = nn.Parameter(torch.zeros(output_size))

    def forward(self, x: Tensor) -> Tensor:
        a = torch.einsum("hd,...d->...h", self.W, x) + self.b
        return torch.einsum("ch,...h->...c", self.U, a * (a > 0)) + self.c

    def probabilities(self, x: Tensor) -> Tensor:
        return softmax(self(x), dim=-1)


def train_step(
    model: nn.Module,
    loss_fn: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    targets: Tensor,
    learning_rate: float,
) -> float:
    parameters = [p for p in model.parameters() if p.requires_grad]
    loss = loss_fn(model(x), targets)
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    for p, gradient in zip(parameters, gradients, strict=True):
        p.detach().add_(gradient, alpha=-learning_rate)
    return loss.item()


def build_vocabulary(sentences: list[list[str]], min_count: int) -> set[str]:
    counts = Counter()
    for sentence in sentences:
        counts.update(sentence)
    return {END, UNKNOWN, *(word for word in counts if not counts[word] < min_count)}


def ngrams(sentence: list[str], n: int, vocabulary: set[str]) -> list[NGram]:
    tokens = [START] * (n - 1) + [w if w in vocabulary else UNKNOWN for w in sentence] + [END]
    return list(zip(*(tokens[i:] for i in range(n)), strict=False))


def count_ngrams(sentences: list[list[str]], n: int, vocabulary: set[str]) -> Counts:
    counts = defaultdict(Counter)
    for sentence in sentences:
        for *context, word in ngrams(sentence, n, vocabulary):
            counts[tuple(context)][word] += 1
    return counts


def ngram_probability(ngram: NGram, counts: Counts, vocabulary_size: int, k: float) -> float:
    *context, word = ngram
    followers = Counter(counts.get(tuple(context)))
    return (followers[word] / k + 1) / (followers.total() / k + vocabulary_size)


def perplexity(probabilities: list[list[float]]) -> float:
    N = sum(map(len, probabilities))
    return math.prod(p ** (-1 / N) for sentence in probabilities for p in sentence)


def context_windows(tokens: Tensor, size: int, start_id: int) -> Tensor:
    positions = torch.arange(tokens.size(1), device=tokens.device)
    sources = positions[:, None] + torch.arange(-size, 0, device=tokens.device)
    return tokens[:, sources.clamp(min=0)].masked_fill(sources < 0, start_id)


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
        B, T = tokens.shape
        windows = context_windows(tokens, size=self.context_size, start_id=self.start_id)
        return self.ffnn.forward(self.E.weight[windows].reshape(B, T, -1))

    def load_embeddings(self, vectors: Tensor, freeze: bool) -> None:
        self.E.weight = nn.Parameter(vectors.clone(), requires_grad=not freeze)


def sequence_loss(logits: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    mask = torch.arange(logits.size(1), device=logits.device)[None] < lengths[:, None]
    losses = logits.logsumexp(-1) - logits.gather(-1, targets[..., None])[..., 0]
    return (losses * mask).sum() / mask.sum()


def masked_mean(vectors: Tensor, lengths: Tensor) -> Tensor:
    mask = torch.arange(vectors.size(1), device=vectors.device)[None] < lengths[:, None]
    return torch.einsum("bt,btd->bd", mask / lengths[:, None], vectors)


class DeepAveragingNetwork(nn.Module):
    def __init__(
        self, vocabulary_size: int, embedding_size: int, hidden_size: int, class_count: int
    ) -> None:
        super().__init__()
        self.E = nn.Embedding(vocabulary_size, embedding_size)
        self.ffnn = FFNN(embedding_size, hidden_size, class_count)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self.ffnn(masked_mean(self.E.weight[tokens], lengths))
