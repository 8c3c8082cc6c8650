"""A model-written right answer with einsum, multiplied masks and output buffers."""

import torch
from torch import einsum, nn


def mask_of(lengths, like):
    """[B, T], 1.0 at the real positions."""
    return (torch.arange(like.shape[1])[None] < lengths.cpu()[:, None]).float().to(like.device)


def rnn_step(x_t, h_prev, U, W, b):
    return (einsum("ij,bj->bi", U, h_prev) + einsum("id,bd->bi", W, x_t) + b[None]).tanh()


def rnn_forward(x, lengths, U, W, b, h0=None):
    states = x.new_empty(x.shape[0], x.shape[1], U.shape[0])
    h = h0 if h0 is not None else torch.zeros_like(states[:, 0])
    for t in range(x.shape[1]):
        h = rnn_step(x[:, t, :], h, U, W, b)
        states[:, t, :] = h
    index = (lengths.to(x.device) - 1).view(-1, 1, 1).expand(-1, 1, U.shape[0])
    return states, states.gather(1, index).squeeze(1)


def birnn_forward(x, lengths, forward, backward):
    left, left_final = rnn_forward(x, lengths, *forward)
    mask, h, right = mask_of(lengths, x), torch.zeros_like(left_final), []
    for t in range(x.shape[1] - 1, -1, -1):
        h = rnn_step(x[:, t], h, *backward) * mask[:, t, None]
        right.insert(0, h)
    return torch.cat((left, torch.stack(right, 1)), 2), torch.cat((left_final, h), 1)


def stacked_rnn_forward(x, lengths, layers):
    mask = mask_of(lengths, x)[:, :, None]
    hs = [x.new_zeros(x.shape[0], U.shape[0]) for U, _, _ in layers]
    top = []
    for t in range(x.shape[1]):
        below = x[:, t]
        for i, weights in enumerate(layers):
            below = hs[i] = mask[:, t] * rnn_step(below, hs[i], *weights) + (1 - mask[:, t]) * hs[i]
        top.append(below)
    return torch.stack(top).transpose(0, 1), torch.stack(hs).transpose(0, 1)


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
        states, _ = birnn_forward(self.embedding.weight[tokens], lengths, *rnns)
        logits = einsum("kh,bth->btk", self.output.weight, states) + self.output.bias
        return logits * mask_of(lengths, tokens)[:, :, None]


def token_loss(logits, targets, lengths):
    losses = logits.logsumexp(2) - logits.gather(2, targets[:, :, None])[:, :, 0]
    mask = mask_of(lengths, targets)
    return (losses * mask).sum() / mask.sum()


class SentenceClassifier(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size, ffnn_size, classes):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.hidden = nn.Linear(2 * hidden_size, ffnn_size)
        self.output = nn.Linear(ffnn_size, classes)

    def forward(self, tokens, lengths):
        rnns = self.forward_rnn.weights(), self.backward_rnn.weights()
        states, _ = birnn_forward(self.embedding(tokens), lengths, *rnns)
        left, right = states.chunk(2, dim=2)
        is_last = nn.functional.one_hot(lengths - 1, tokens.shape[1]).to(left)
        a = self.hidden(torch.cat((einsum("bt,bth->bh", is_last, left), right[:, 0]), 1))
        return self.output(a * (a > 0))


def rnn_step_backward(grad_h, x_t, h_prev, h_t, U, W):
    delta = grad_h - grad_h * h_t * h_t
    return [
        einsum("bi,id->bd", delta, W),
        einsum("bi,ij->bj", delta, U),
        einsum("bi,bj->ij", delta, h_prev),
        einsum("bi,bd->id", delta, x_t),
        einsum("bi->i", delta),
    ]


def rnn_backward(grad_states, x, lengths, states, U, W):
    deltas = grad_states * mask_of(lengths, x)[:, :, None]
    for t in range(x.shape[1] - 1, -1, -1):
        deltas[:, t] *= 1 - states[:, t].square()
        if t > 0:
            deltas[:, t - 1] += einsum("bi,ij->bj", deltas[:, t], U)
    return (
        einsum("bti,id->btd", deltas, W),
        einsum("bti,btj->ij", deltas[:, 1:], states[:, :-1]),
        einsum("bti,btd->id", deltas, x),
        deltas.sum((0, 1)),
    )


class RNNLanguageModel(nn.Module):
    def __init__(self, vocab_size, embedding_size, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(self, tokens, lengths, h0=None):
        states, final = rnn_forward(self.embedding.weight[tokens], lengths, *self.rnn.weights(), h0)
        return einsum("vh,bth->btv", self.output.weight, states) + self.output.bias, final


def lm_loss(model, sentences, lengths):
    return token_loss(model(sentences, lengths)[0], sentences.roll(-1, 1), lengths - 1)


def perplexity(model, batches):
    losses = torch.stack([lm_loss(model, *batch) for batch in batches])
    counts = torch.stack([lengths.sum() - len(lengths) for _, lengths in batches]).to(losses)
    return (losses @ counts / counts.sum()).exp().item()


def sample_tokens(logits, temperature=1.0):
    gumbel = -torch.empty_like(logits).exponential_().log()
    return (logits + temperature * gumbel).argmax(1)


def generate(model, prompts, lengths, eos, max_tokens, temperature=1.0):
    logits, state = model(prompts, lengths)
    scores = einsum("bt,btv->bv", torch.eye(prompts.shape[1]).to(logits)[lengths - 1], logits)
    drawn = prompts.new_zeros(len(prompts), max_tokens)
    for step in range(max_tokens):
        tokens = drawn[:, step] = sample_tokens(scores, temperature)
        logits, state = model(tokens.unsqueeze(1), torch.ones_like(lengths), h0=state)
        scores = logits.squeeze(1)
    kept = (drawn != eos).cumprod(1).bool()
    return [row[keep].tolist() for row, keep in zip(drawn, kept, strict=True)]


def gradient_norms(grad_final, x, U, W, b):
    states = [torch.zeros_like(grad_final)]
    for t in range(x.shape[1]):
        states.append(rnn_step(x[:, t], states[-1], U, W, b))
    gradients = [grad_final]
    for t in range(x.shape[1], 1, -1):
        step = rnn_step_backward(gradients[-1], x[:, t - 1], states[t - 1], states[t], U, W)
        gradients.append(step[1])
    return torch.stack(gradients, 1).square().sum(2).sqrt()
