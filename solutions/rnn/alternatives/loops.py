"""A model-written right answer that loops over the rows, and leaves zeros in the padding."""

import math

import torch
from torch import nn


def rnn_step(x_t, h_prev, U, W, b):
    return torch.stack([(U.mv(h) + W.mv(x) + b).tanh() for x, h in zip(x_t, h_prev, strict=True)])


def read(inputs, h, U, W, b):
    """One sentence's states, [n, H]."""
    states = []
    for driven in inputs @ W.T + b:
        h = torch.addmv(driven, U, h).tanh()
        states.append(h)
    return torch.stack(states)


def padded(rows, T):
    return torch.stack(
        [torch.cat([row, row.new_zeros(T - len(row), row.shape[1])]) for row in rows]
    )


def rnn_forward(x, lengths, U, W, b, h0=None):
    if h0 is None:
        h0 = torch.zeros(x.size(0), U.size(0), device=x.device)
    rows = [read(row[:n], h, U, W, b) for row, n, h in zip(x, lengths.tolist(), h0, strict=True)]
    return padded(rows, x.size(1)), torch.stack([row[-1] for row in rows])


def birnn_forward(x, lengths, forward, backward):
    rows, finals = [], []
    for row, n in zip(x, lengths.tolist(), strict=True):
        left = read(row[:n], torch.zeros_like(forward[2]), *forward)
        right = read(row[:n].flip(0), torch.zeros_like(backward[2]), *backward).flip(0)
        rows.append(torch.hstack([left, right]))
        finals.append(torch.cat([left[-1], right[0]]))
    return padded(rows, x.size(1)), torch.stack(finals)


def stacked_rnn_forward(x, lengths, layers):
    rows, finals = [], []
    for i in range(len(x)):
        below, ends = x[i, : lengths[i]], []
        for U, W, b in layers:
            below = read(below, torch.zeros_like(b), U, W, b)
            ends.append(below[-1])
        rows.append(below)
        finals.append(torch.stack(ends))
    return padded(rows, x.size(1)), torch.stack(finals)


class RecurrentLayer(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.U = nn.Parameter(torch.randn(hidden_size, hidden_size) * hidden_size**-0.5)
        self.W = nn.Parameter(torch.randn(hidden_size, input_size) * input_size**-0.5)
        self.b = nn.Parameter(torch.zeros(hidden_size))

    def weights(self):
        return self.U, self.W, self.b


class Tagger(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size, tags):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(2 * hidden_size, tags)

    def forward(self, tokens, lengths):
        rnns = self.forward_rnn.weights(), self.backward_rnn.weights()
        states = birnn_forward(self.embedding(tokens), lengths, *rnns)[0]
        rows = [self.output(row[:n]) for row, n in zip(states, lengths, strict=True)]
        return padded(rows, tokens.size(1))


def token_loss(logits, targets, lengths):
    total = 0
    for scores, gold, n in zip(logits, targets, lengths.tolist(), strict=True):
        total = total - scores[:n].log_softmax(1)[range(n), gold[:n]].sum()
    return total / lengths.sum().item()


class SentenceClassifier(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size, ffnn_size, classes):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.hidden = nn.Linear(2 * hidden_size, ffnn_size)
        self.output = nn.Linear(ffnn_size, classes)

    def forward(self, tokens, lengths):
        rows = []
        for row, n in zip(tokens, lengths, strict=True):
            x = self.embedding(row[:n])[None]
            left = rnn_forward(x, n[None], *self.forward_rnn.weights())[1]
            right = rnn_forward(x.flip(1), n[None], *self.backward_rnn.weights())[1]
            rows.append(self.output(self.hidden(torch.cat([left, right], 1)).clamp(min=0)))
        return torch.cat(rows)


def rnn_step_backward(grad_h, x_t, h_prev, h_t, U, W):
    deltas = [g * (1 - h) * (1 + h) for g, h in zip(grad_h, h_t, strict=True)]
    return (
        torch.stack([W.T @ delta for delta in deltas]),
        torch.stack([U.T @ delta for delta in deltas]),
        sum(map(torch.outer, deltas, h_prev)),
        sum(map(torch.outer, deltas, x_t)),
        sum(deltas),
    )


def rnn_backward(grad_states, x, lengths, states, U, W):
    dx, dU, dW, db = torch.zeros_like(x), torch.zeros_like(U), 0, 0
    for i, n in enumerate(lengths.tolist()):
        carried = 0
        for t in range(n - 1, -1, -1):
            delta = (grad_states[i, t] + carried) * (1 - states[i, t] * states[i, t])
            dx[i, t] = W.T @ delta
            if t:
                dU += torch.outer(delta, states[i, t - 1])
            dW = dW + torch.outer(delta, x[i, t])
            db = db + delta
            carried = U.T @ delta
    return dx, dU, dW, db


class RNNLanguageModel(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(self, tokens, lengths, h0=None):
        rnn = self.rnn
        states, final = rnn_forward(self.embedding(tokens), lengths, rnn.U, rnn.W, rnn.b, h0=h0)
        return self.output(states), final


def lm_loss(model, sentences, lengths):
    logits = model(sentences, lengths)[0]
    scores = [row[: n - 1] for row, n in zip(logits, lengths.tolist(), strict=True)]
    gold = [row[1:n] for row, n in zip(sentences, lengths.tolist(), strict=True)]
    return nn.CrossEntropyLoss()(torch.cat(scores), torch.cat(gold))


def perplexity(model, batches):
    bits = []
    for sentences, lengths in batches:
        for row, n in zip(sentences, lengths, strict=True):
            scores = model(row[None, :n], n[None])[0][0].log_softmax(1)
            bits += [-scores[t - 1, row[t]].item() / math.log(2) for t in range(1, n)]
    return 2 ** (sum(bits) / len(bits))


def sample_tokens(logits, temperature=1.0):
    tokens = []
    for row in logits:
        if temperature > 0:
            tokens.append(torch.multinomial(((row - row.max()) / temperature).exp(), 1).item())
        else:
            tokens.append(row.argmax().item())
    return torch.tensor(tokens, device=logits.device)


def generate(model, prompts, lengths, eos, max_tokens, temperature=1.0):
    results = []
    for prompt, n in zip(prompts.tolist(), lengths.tolist(), strict=True):
        text = prompt[:n]
        while len(text) < n + max_tokens:
            logits, _ = model(prompts.new_tensor([text]), lengths.new_tensor([len(text)]))
            token = sample_tokens(logits[:, -1], temperature).item()
            if token == eos:
                break
            text.append(token)
        results.append(text[n:])
    return results


def gradient_norms(grad_final, x, U, W, b):
    norms = torch.zeros(x.shape[:2])
    for i, gradient in enumerate(grad_final):
        for k, h in enumerate(read(x[i], torch.zeros_like(b), U, W, b).flip(0)):
            norms[i, k] = math.sqrt(gradient.dot(gradient).item())
            gradient = U.T @ torch.diag(1 - h * h) @ gradient
    return norms
