"""Support code for the ffnn assignment: data, training loops and toy models. Do not edit it.

The autograder trains your models with its own copy of this file.
"""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# Both word lists in data/ begin with these three tokens.
START_ID, END_ID, UNKNOWN_ID = 0, 1, 2

LM_EMBEDDING_SIZE, LM_HIDDEN_SIZE, LM_STEPS = 48, 96, 500
SENTIMENT_EMBEDDING_SIZE, SENTIMENT_HIDDEN_SIZE, SENTIMENT_STEPS = 32, 32, 250
BATCH_SIZE = 64
POINTS_ON_A_CURVE = 25


def load(name: str) -> Any:
    """The dataset data/<name>.json. A sentence is a string of tokens with spaces between them."""
    return json.loads((Path(__file__).parent / "data" / f"{name}.json").read_text("utf-8"))


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def encode(sentences: list[str], words: list[str]) -> tuple[Tensor, Tensor]:
    """B sentences -> (tokens [B, T], lengths [B]). Each sentence gains the end token."""
    ids = {word: index for index, word in enumerate(words)}
    rows = [[ids.get(word, UNKNOWN_ID) for word in each.split()] + [END_ID] for each in sentences]
    longest = max(len(row) for row in rows)
    tokens = torch.tensor([row + [END_ID] * (longest - len(row)) for row in rows])
    return tokens, torch.tensor([len(row) for row in rows])


def initialise(model: nn.Module) -> None:
    """Gives the model the starting weights that the thresholds were measured with."""
    with torch.no_grad():
        for _, parameter in sorted(model.named_parameters()):
            scale = parameter.shape[-1] ** -0.5 if parameter.dim() > 1 else 0.0
            parameter.copy_(scale * torch.randn(parameter.shape))


def train_language_model(
    model: nn.Module,
    sequence_loss: Callable[[Tensor, Tensor, Tensor], Tensor],
    tokens: Tensor,
    lengths: Tensor,
    device: str = "cpu",
    steps: int = LM_STEPS,
) -> list[float]:
    """Trains on tokens [N, T] and lengths [N], and returns the loss curve."""

    def batch_loss(rows: Tensor) -> Tensor:
        batch, batch_lengths = _batch(tokens, lengths, rows, device)
        return sequence_loss(model(batch), batch, batch_lengths)

    return _train(model, batch_loss, len(tokens), steps, 0.02, device)


def train_classifier(
    model: nn.Module,
    cross_entropy: Callable[[Tensor, Tensor], Tensor],
    tokens: Tensor,
    lengths: Tensor,
    labels: Tensor,
    device: str = "cpu",
    steps: int = SENTIMENT_STEPS,
) -> list[float]:
    """Trains on tokens [N, T], lengths [N] and labels [N], and returns the loss curve."""

    def batch_loss(rows: Tensor) -> Tensor:
        logits = model(*_batch(tokens, lengths, rows, device))
        return cross_entropy(logits, labels[rows].to(device))

    return _train(model, batch_loss, len(tokens), steps, 0.01, device)


def _batch(tokens: Tensor, lengths: Tensor, rows: Tensor, device: str) -> tuple[Tensor, Tensor]:
    longest = int(lengths[rows].max())
    return tokens[rows, :longest].to(device), lengths[rows].to(device)


def _shuffled_batches(count: int) -> Iterator[Tensor]:
    # A generator of its own keeps the order the same whatever random numbers the model draws.
    generator = torch.Generator().manual_seed(int(torch.randint(2**31, ())))
    while True:
        yield from torch.randperm(count, generator=generator).split(BATCH_SIZE)


def _train(
    model: nn.Module,
    batch_loss: Callable[[Tensor], Tensor],
    count: int,
    steps: int,
    learning_rate: float,
    device: str,
) -> list[float]:
    """Adam, with a learning rate that falls to 0. Leaves the model on the CPU."""
    model.to(device).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    moments = [(torch.zeros_like(each), torch.zeros_like(each)) for each in parameters]
    losses = []
    for step, rows in zip(range(1, steps + 1), _shuffled_batches(count), strict=False):
        loss = batch_loss(rows)
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        rate = learning_rate * (1 - (step - 1) / steps)
        rate *= math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        for parameter, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square(), 0.01)
            parameter.data.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)
        losses.append(loss.item())
    model.cpu().eval()
    return [float(span.mean()) for span in torch.tensor(losses).chunk(POINTS_ON_A_CURVE)]


@torch.no_grad()
def next_token_logits(model: nn.Module, prefixes: Tensor) -> Tensor:
    """prefixes [B, t] -> [B, V]. A placeholder stands where the token to be predicted would."""
    placeholder = prefixes.new_full((len(prefixes), 1), START_ID)
    tokens = torch.cat([prefixes, placeholder], dim=1)
    return torch.cat([model(rows)[:, -1].clone() for rows in tokens.split(BATCH_SIZE)])


def token_probabilities(model: nn.Module, tokens: Tensor, lengths: Tensor) -> list[list[float]]:
    """What a language model gives to each real token, in the form that `perplexity` takes."""
    columns = []
    for t in range(tokens.shape[1]):
        y = next_token_logits(model, tokens[:, :t]).double().softmax(dim=1)
        columns.append(y[torch.arange(len(y)), tokens[:, t]])
    rows = torch.stack(columns, dim=1).tolist()
    return [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]


def sample(model: nn.Module, words: list[str], count: int = 5, longest: int = 15) -> list[str]:
    """Sentences drawn from a language model, without unknown words."""
    tokens = torch.zeros(count, 0, dtype=torch.int64)
    for _ in range(longest):
        logits = next_token_logits(model, tokens)
        logits[:, [START_ID, UNKNOWN_ID]] = -math.inf
        tokens = torch.cat([tokens, torch.multinomial(logits.softmax(dim=1), 1)], dim=1)
    rows = [[*row, END_ID] for row in tokens.tolist()]
    return [" ".join(words[token] for token in row[: row.index(END_ID)]) for row in rows]


@torch.no_grad()
def classify(model: nn.Module, tokens: Tensor, lengths: Tensor) -> Tensor:
    """tokens [B, T], lengths [B] -> each sentence's most likely class, [B]."""
    return model(tokens, lengths).argmax(dim=1)


def plot_losses(curves: dict[str, list[float]]) -> None:
    import matplotlib.pyplot as plt

    for label, losses in curves.items():
        plt.plot([100 * (i + 1) / len(losses) for i in range(len(losses))], losses, label=label)
    plt.xlabel("training done (%)")
    plt.ylabel("loss")
    plt.legend()
    plt.show()


class ToyModel(nn.Module):
    """x [B, D] -> [B, C], for trying out `train_step`."""

    def __init__(
        self, input_size: int, output_size: int, freeze_first: bool = False, spare: bool = False
    ) -> None:
        super().__init__()
        self.first = nn.Linear(input_size, input_size).requires_grad_(not freeze_first)
        self.second = nn.Linear(input_size, output_size)
        if spare:
            self.spare = nn.Linear(input_size, output_size, bias=False)  # never used

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).sin())


def toy_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """outputs [B, C], targets int64 [B] -> the mean squared distance from one-hot targets."""
    one_hot = nn.functional.one_hot(targets, outputs.shape[1])
    return (outputs - one_hot).square().sum(dim=1).mean()


def leave_gradients(model: nn.Module) -> None:
    """Leaves a gradient on each parameter, as a backward pass before any freezing would."""
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)


def gradient(function: Callable[..., Tensor], x: Tensor, *others: Any) -> Tensor:
    """The gradient of the sum of `function(x, *others)` with respect to x: zeros if it has none."""
    x = x.clone().requires_grad_()
    total = torch.as_tensor(function(x.clone(), *others)).sum()
    if total.requires_grad:
        total.backward()
    return torch.zeros_like(x) if x.grad is None else x.grad


def trainable(model: nn.Module) -> dict[str, bool]:
    """Whether training would change each parameter."""
    return {name: parameter.requires_grad for name, parameter in model.named_parameters()}


def shares_memory_after_loading(model: nn.Module, vectors: Tensor) -> bool:
    """Whether training would change `vectors` too, after `model.load_embeddings`."""
    model.load_embeddings(vectors, False)
    return model.E.weight.data_ptr() == vectors.data_ptr()


def assert_close(actual: object, expected: Any, what: str) -> None:
    """For the public tests: `actual` is a tensor that agrees with `expected` to three decimals."""
    __tracebackhide__ = True
    wanted = torch.as_tensor(expected).detach()
    assert isinstance(actual, Tensor), f"{what} should be a tensor, but is {actual!r}."
    assert actual.shape == wanted.shape, (
        f"{what} should have the shape {list(wanted.shape)}, but has {list(actual.shape)}."
    )
    assert torch.allclose(actual.double(), wanted.double(), atol=1e-3), (
        f"{what} should be\n{wanted}\nbut is\n{actual.detach()}"
    )
