"""Support code for the rnn assignment: data, training loops, a toy model and plots.

The grader trains your models with its own copy of this file. Do not change it or hand it in.
"""

import json
from pathlib import Path

import torch
from torch import nn

BOS, EOS = 0, 1  # the ids of <s> and </s> in the language model's vocabulary

BATCH_SIZE = 32
TAGGER_SIZES = (32, 48)  # embedding, hidden
TAGGER_STEPS, TAGGER_RATE = 200, 0.02
LM_SIZES = (64, 96)
LM_STEPS, LM_RATE = 600, 0.01


def load(name):
    """The dataset "lm" or "tagging", from the folder `data` beside this file."""
    return json.loads((Path(__file__).parent / "data" / f"{name}.json").read_bytes())


def pad(rows):
    """Lists of ids -> (ids [N, T] padded with 0, lengths [N])."""
    longest = max(map(len, rows))
    padded = [row + [0] * (longest - len(row)) for row in rows]
    return torch.tensor(padded), torch.tensor([len(row) for row in rows])


def encode(rows, vocabulary):
    """Lists of words -> (ids [N, T], lengths [N])."""
    ids = {word: index for index, word in enumerate(vocabulary)}
    return pad([[ids[word] for word in row] for row in rows])


def encode_sentences(sentences, vocabulary):
    """Strings such as "i ran ." -> (sentences [N, T], lengths [N]), with <s> and </s> added."""
    return encode([["<s>", *sentence.split(), "</s>"] for sentence in sentences], vocabulary)


def encode_tagged(examples, data):
    """Examples of the dataset "tagging" -> (tokens [N, T], tags [N, T], lengths [N])."""
    tokens, lengths = encode([example["tokens"] for example in examples], data["vocabulary"])
    tags, _ = encode([example["tags"] for example in examples], data["tags"])
    return tokens, tags, lengths


def batch(rows, tensors, device):
    """The given rows of each [N, T] tensor and of the last, lengths [N], cut to the longest row."""
    *padded, lengths = (tensor[rows].to(device) for tensor in tensors)
    longest = int(lengths.max())
    return (*(tensor[:, :longest].contiguous() for tensor in padded), lengths)


def batches(*tensors, device="cpu", size=128):
    """All rows in their order, as a list of batches."""
    return [batch(rows, tensors, device) for rows in torch.arange(len(tensors[0])).split(size)]


def train_tagger(model, token_loss, tokens, tags, lengths, device="cpu", steps=TAGGER_STEPS):
    """Trains a Tagger from fresh weights, and returns the loss of each step."""

    def loss(tokens, tags, lengths):
        return token_loss(model(tokens, lengths), tags, lengths)

    return _train(model, loss, (tokens, tags, lengths), device, steps, TAGGER_RATE)


def train_language_model(model, lm_loss, sentences, lengths, device="cpu", steps=LM_STEPS):
    """Trains an RNNLanguageModel from fresh weights, and returns the loss of each step."""

    def loss(sentences, lengths):
        return lm_loss(model, sentences, lengths)

    return _train(model, loss, (sentences, lengths), device, steps, LM_RATE)


def _train(model, loss_of, tensors, device, steps, rate):
    """Adam, with the gradient clipped to norm 1 and a learning rate that falls to 0."""
    # Weights and batches are drawn first and on the CPU, so that only torch's seed decides them.
    _initialise(model)
    count = len(tensors[0])
    order = torch.cat([torch.randperm(count) for _ in range(steps * BATCH_SIZE // count + 1)])
    parameters = list(model.to(device).train().parameters())
    moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
    losses = []
    for step, rows in enumerate(order.split(BATCH_SIZE)[:steps], start=1):
        model.zero_grad()
        loss = loss_of(*batch(rows, tensors, device))
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        _adam(parameters, moments, step, rate * (1 - (step - 1) / steps))
        losses.append(loss.item())
    model.eval()
    return losses


@torch.no_grad()
def _initialise(model):
    for name, parameter in sorted(model.named_parameters()):
        if parameter.dim() == 1:
            parameter.zero_()
        else:
            scale = 0.3 if name.startswith("embedding") else 0.5 * parameter.shape[1] ** -0.5
            parameter.copy_(torch.randn(parameter.shape) * scale)


@torch.no_grad()
def _adam(parameters, moments, step, rate):
    """torch.optim does the same, but takes seconds and 100 MB to load."""
    for parameter, (mean, square) in zip(parameters, moments, strict=True):
        if parameter.grad is not None:
            mean.lerp_(parameter.grad, 0.1)
            square.lerp_(parameter.grad.square(), 0.01)
            spread = (square / (1 - 0.99**step)).add_(1e-16).sqrt_()
            parameter.addcdiv_(mean, spread, value=-rate / (1 - 0.9**step))


@torch.no_grad()
def predict_tags(model, tokens, lengths):
    """The id of the best tag of each real token, as one list for each row."""
    predicted = []
    for rows, row_lengths in batches(tokens, lengths, device=next(model.parameters()).device):
        best = model(rows, row_lengths).argmax(dim=-1).tolist()
        predicted += [row[:n] for row, n in zip(best, row_lengths.tolist(), strict=True)]
    return predicted


@torch.no_grad()
def next_logits(model, prefixes):
    """prefixes [N, T], none of them padded -> the logits [N, V] of each one's next token."""
    lengths = torch.full((len(prefixes),), prefixes.shape[1])
    chunks = batches(prefixes, lengths, device=next(model.parameters()).device)
    return torch.cat([model(*chunk)[0][:, -1].to("cpu", copy=True) for chunk in chunks])


def spans(tags):
    """The (first, last, kind) of each thing that a list of tags marks.

    "O" marks nothing. "I-X" continues a span of kind X, and any other tag starts one.
    """
    found = []
    for position, tag in enumerate(tags):
        kind = tag[2:] if tag.startswith(("B-", "I-")) else tag
        if tag.startswith("I-") and found and found[-1][1:] == (position - 1, kind):
            found[-1] = (found[-1][0], position, kind)
        elif tag != "O":
            found.append((position, position, kind))
    return found


def f1(examples, predicted, tag_names):
    """The F1 of predict_tags' result. A span is right if both its ends and its kind are."""
    right = total = 0
    for example, ids in zip(examples, predicted, strict=True):
        gold, guessed = spans(example["tags"]), spans([tag_names[index] for index in ids])
        right += len(set(gold) & set(guessed))
        total += len(gold) + len(guessed)
    return 2 * right / max(total, 1)


def show_tags(example, ids, tag_names):
    """An example's words with the predicted tags, as in "is it/QUESTION yes/PERIOD"."""
    pairs = zip(example["tokens"], (tag_names[index] for index in ids), strict=True)
    return " ".join(word if tag == "O" else f"{word}/{tag}" for word, tag in pairs)


class ToyModel(nn.Module):
    """A language model that you can run in your head, called like an RNNLanguageModel.

    Its state [B, 1] is the sum of the real tokens that it has read. Its logits are row
    (sum mod V) of `table` [V, V], in which the token (sum mod V) is at first all but certain.
    At padded positions its logits are junk.
    """

    def __init__(self, vocab_size):
        super().__init__()
        self.table = nn.Parameter(50 * torch.eye(vocab_size))

    def forward(self, tokens, lengths, h0=None):
        assert tokens.dim() == 2, f"the model takes tokens [B, T], not {list(tokens.shape)}"
        assert lengths.shape == (len(tokens),), "the model takes one length for each row of tokens"
        assert not tokens.is_floating_point(), "the model takes token ids, not floats"
        T = tokens.shape[1]
        assert (lengths <= T).all(), f"the model got a length above T = {T}, its tokens' width"
        start = self.table.new_zeros(len(tokens), 1) if h0 is None else h0
        is_padding = torch.arange(T, device=tokens.device) >= lengths.to(tokens.device)[:, None]
        sums = start + tokens.cumsum(dim=1) + is_padding
        final = start + tokens.masked_fill(is_padding, 0).sum(dim=1, keepdim=True)
        return self.table[sums.long() % len(self.table)], final


def gradient_decay(gradient_norms, scales=(0.5, 1.0, 3.0), steps=40, size=32):
    """The mean norm at each distance, by label, for random RNNs whose U stretches by each scale."""
    rotation, _ = torch.linalg.qr(torch.randn(size, size))
    W, b = torch.randn(size, size) * size**-0.5, torch.zeros(size)
    x = 0.3 * torch.randn(16, steps, size)
    grad_final = nn.functional.normalize(torch.randn(16, size), dim=1)
    return {
        f"scale {scale:g}": gradient_norms(grad_final, x, scale * rotation, W, b).mean(0).tolist()
        for scale in scales
    }


def smooth(losses, window=10):
    """The mean of each run of `window` steps."""
    return [float(chunk.mean()) for chunk in torch.tensor(losses).split(window)]


def plot_losses(losses):
    _plot({"training": smooth(losses)}, "steps (tens)", "loss", "linear")


def plot_decay(curves):
    _plot(curves, "steps back", "gradient norm", "log")


def _plot(series, x_label, y_label, y_scale):
    from matplotlib import pyplot

    _, axes = pyplot.subplots(figsize=(6, 3))
    for label, values in series.items():
        axes.plot(values, label=label)
    axes.set(xlabel=x_label, ylabel=y_label, yscale=y_scale)
    axes.legend()
    pyplot.show()
