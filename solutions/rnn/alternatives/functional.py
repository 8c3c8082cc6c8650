"""A model-written right answer with torch's functional forms, packed sequences and autograd."""

import math

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


def rnn_step(x_t, h_prev, U, W, b):
    return F.tanh(F.linear(torch.cat([x_t, h_prev], dim=1), torch.cat([W, U], dim=1), b))


def pack(x, lengths):
    return pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)


def rnn_forward(x, lengths, U, W, b, h0=None):
    packed = pack(x, lengths)
    h = x.new_zeros(len(x), len(U)) if h0 is None else h0[packed.sorted_indices]
    steps = []
    for x_t in packed.data.split(packed.batch_sizes.tolist()):
        h = rnn_step(x_t, h[: len(x_t)], U, W, b)
        steps.append(h)
    packed = packed._replace(data=torch.cat(steps))
    states, _ = pad_packed_sequence(packed, True, padding_value=-7.0, total_length=x.shape[1])
    return states, states[torch.arange(len(x)), lengths - 1]


def reverse(x, lengths):
    rows = pad_sequence([row[:n].flip(0) for row, n in zip(x, lengths, strict=True)], True)
    return F.pad(rows, (0, 0, 0, x.shape[1] - rows.shape[1]))


def birnn_forward(x, lengths, forward, backward):
    left = rnn_forward(x, lengths, *forward)
    right = rnn_forward(reverse(x, lengths), lengths, *backward)
    return torch.dstack([left[0], reverse(right[0], lengths)]), torch.hstack([left[1], right[1]])


def stacked_rnn_forward(x, lengths, layers):
    states, final = rnn_forward(x, lengths, *layers[0])
    if len(layers) == 1:
        return states, final.unsqueeze(1)
    states, finals = stacked_rnn_forward(states, lengths, layers[1:])
    return states, torch.cat([final.unsqueeze(1), finals], dim=1)


class RecurrentLayer(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.U = nn.Parameter(torch.randn(hidden_size, hidden_size) * hidden_size**-0.5)
        self.W = nn.Parameter(torch.randn(hidden_size, input_size) * input_size**-0.5)
        self.b = nn.Parameter(torch.zeros(hidden_size))

    def weights(self):
        return self.U, self.W, self.b


def encode(model, tokens, lengths):
    x = F.embedding(tokens, model.embedding.weight)
    return birnn_forward(
        x, lengths, backward=model.backward_rnn.weights(), forward=model.forward_rnn.weights()
    )


class Tagger(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size, tags):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(2 * hidden_size, tags)

    def forward(self, tokens, lengths):
        return F.linear(encode(self, tokens, lengths)[0], self.output.weight, self.output.bias)


def token_loss(logits, targets, lengths):
    padding = torch.ones_like(targets).cumsum(dim=1) > lengths.to(targets.device).unsqueeze(1)
    return F.cross_entropy(logits.transpose(1, 2), targets.masked_fill(padding, -100))


class SentenceClassifier(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size, ffnn_size, classes):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.hidden = nn.Linear(2 * hidden_size, ffnn_size)
        self.output = nn.Linear(ffnn_size, classes)

    def forward(self, tokens, lengths):
        return nn.Sequential(self.hidden, nn.ReLU(), self.output)(encode(self, tokens, lengths)[1])


@torch.no_grad()
def rnn_step_backward(grad_h, x_t, h_prev, h_t, U, W):
    delta = torch.addcmul(grad_h, grad_h, h_t.pow(2), value=-1)
    sizes = [x_t.shape[1], h_prev.shape[1]]
    grad_x, grad_h_prev = F.linear(delta, torch.cat([W, U], dim=1).t()).split(sizes, dim=1)
    outer = torch.bmm(delta.unsqueeze(2), torch.cat([x_t, h_prev], dim=1).unsqueeze(1))
    grad_W, grad_U = outer.sum(dim=0).split(sizes, dim=1)
    return grad_x, grad_h_prev, grad_U, grad_W, delta.sum(dim=0)


def rnn_backward(grad_states, x, lengths, states, U, W):
    previous = F.pad(states, (0, 0, 1, 0))
    carried, grad_x, weights = torch.zeros_like(states[:, 0]), torch.zeros_like(x), []
    for t in reversed(range(int(lengths.max()))):
        rows = (lengths > t).nonzero().flatten()
        grad_h = grad_states[rows, t] + carried[rows]
        grad_x[rows, t], carried[rows], *step = rnn_step_backward(
            grad_h, x[rows, t], previous[rows, t], states[rows, t], U, W
        )
        weights.append(step)
    return grad_x, *(torch.stack(steps).sum(dim=0) for steps in zip(*weights, strict=True))


class RNNLanguageModel(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(self, tokens, lengths, h0=None):
        x = F.embedding(tokens, self.embedding.weight)
        states, final = rnn_forward(x, lengths, *self.rnn.weights(), h0=h0)
        return self.output(states.flatten(0, 1)).unflatten(0, tokens.shape), final


def lm_loss(model, sentences, lengths):
    logits, _ = model(tokens=sentences[:, :-1], lengths=lengths - 1)
    scores = F.log_softmax(pack(logits, lengths - 1).data, dim=1)
    return F.nll_loss(scores, pack(sentences[:, 1:], lengths - 1).data)


@torch.inference_mode()
def perplexity(model, batches):
    model.eval()
    device = next(model.parameters()).device
    rows = [row[:n] for sentences, ns in batches for row, n in zip(sentences, ns, strict=True)]
    lengths = torch.tensor([len(row) for row in rows], device=device)
    return math.exp(lm_loss(model, pad_sequence(rows, batch_first=True).to(device), lengths))


def sample_tokens(logits, temperature=1.0):
    if not temperature:
        return logits.topk(1).indices.squeeze(1)
    return torch.distributions.Categorical(logits=logits.log_softmax(1) / temperature).sample()


@torch.inference_mode()
def generate(model, prompts, lengths, eos, max_tokens, temperature=1.0):
    results = [[] for _ in range(len(prompts))]
    rows = torch.arange(len(prompts), device=prompts.device)
    logits, state = model(prompts, lengths)
    logits = logits[rows, lengths - 1]
    for _ in range(max_tokens):
        tokens = sample_tokens(logits, temperature=temperature)
        rows, state, tokens = (tensor[tokens != eos] for tensor in (rows, state, tokens))
        if len(rows) == 0:
            break
        for row, token in zip(rows.tolist(), tokens.tolist(), strict=True):
            results[row].append(token)
        logits, state = model(tokens.view(-1, 1), torch.ones_like(tokens), state)
        logits = logits[:, 0]
    return results


def gradient_norms(grad_final, x, U, W, b):
    h, states = torch.zeros_like(grad_final, requires_grad=True), []
    for x_t in x.unbind(dim=1):
        h = rnn_step(x_t, h, U, W, b)
        states.append(h)
    gradients = torch.autograd.grad((h * grad_final).sum(), states[::-1])
    return torch.linalg.vector_norm(torch.stack(gradients, dim=1), dim=2)
