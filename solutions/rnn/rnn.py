"""Recurrent neural networks: tagging, classification, backpropagation and language modelling.

Batches come first and are padded on the right. `lengths` is int64 [B], each at least 1, in any
order. Padding may hold any finite values (for ids: any valid id), so only `lengths` tells where a
row ends. No function changes its arguments.

Sizes: B batch, T time, D input, H hidden, L layers, K tags or classes, V vocabulary.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Weights = tuple[Tensor, Tensor, Tensor]  # (U, W, b) of one RNN


def rnn_step(x_t: Tensor, h_prev: Tensor, U: Tensor, W: Tensor, b: Tensor) -> Tensor:
    """One step for each row:  h_t = tanh(U h_prev + W x_t + b).

    x_t [B, D], h_prev [B, H], U [H, H], W [H, D], b [H] -> h_t [B, H]
    """
    # BEGIN SOLUTION
    return torch.tanh(h_prev @ U.T + x_t @ W.T + b)
    # END SOLUTION


def rnn_forward(
    x: Tensor, lengths: Tensor, U: Tensor, W: Tensor, b: Tensor, h0: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Runs the RNN from left to right, starting from h0, or from zeros if there is none.

    x [B, T, D], lengths [B], h0 [B, H] -> (states [B, T, H], final [B, H])

    states[:, t] is the state after reading x[:, t]; at padded positions it may be any finite value.
    final is the state after each row's last real token.
    """
    # BEGIN SOLUTION
    B, T, _ = x.shape
    lengths = lengths.to(x.device)
    h = x.new_zeros(B, len(b)) if h0 is None else h0
    states = []
    for t in range(T):
        # A row that has ended keeps its state, so the last h is every row's final state.
        is_real = (t < lengths)[:, None]
        h = torch.where(is_real, rnn_step(x[:, t], h, U, W, b), h)
        states.append(h)
    return torch.stack(states, dim=1), h
    # END SOLUTION


def birnn_forward(
    x: Tensor, lengths: Tensor, forward: Weights, backward: Weights
) -> tuple[Tensor, Tensor]:
    """Runs one RNN in each direction, both from zeros. forward and backward are (U, W, b).

    x [B, T, D], lengths [B] -> (states [B, T, 2H], final [B, 2H]), the forward half first

    states[:, t] joins both directions' states at token t; at padded positions it may be any finite
    value. The backward RNN starts at each row's last real token. final joins the forward state at
    the last real token and the backward state at the first.
    """
    # BEGIN SOLUTION
    B, T, _ = x.shape
    rows = torch.arange(B, device=x.device)[:, None]
    positions = torch.arange(T, device=x.device)
    last = lengths.to(x.device)[:, None] - 1
    # Reverses each row's real tokens and leaves its padding on the right. Twice is the identity.
    mirrored = torch.where(positions <= last, last - positions, positions)

    forward_states, forward_final = rnn_forward(x, lengths, *forward)
    reversed_states, backward_final = rnn_forward(x[rows, mirrored], lengths, *backward)
    backward_states = reversed_states[rows, mirrored]

    states = torch.cat([forward_states, backward_states], dim=-1)
    final = torch.cat([forward_final, backward_final], dim=-1)
    return states, final
    # END SOLUTION


def stacked_rnn_forward(x: Tensor, lengths: Tensor, layers: list[Weights]) -> tuple[Tensor, Tensor]:
    """Runs L >= 1 left-to-right RNNs, each from zeros and each on the states of the one below.

    x [B, T, D], lengths [B] -> (states [B, T, H], finals [B, L, H])

    layers holds one (U, W, b) for each layer, the lowest first. states are the top layer's; at
    padded positions they may be any finite values. finals[:, i] is the final state of layers[i].
    """
    # BEGIN SOLUTION
    states = x
    finals = []
    for weights in layers:
        states, final = rnn_forward(states, lengths, *weights)
        finals.append(final)
    return states, torch.stack(finals, dim=1)
    # END SOLUTION


class RecurrentLayer(nn.Module):
    """Holds the parameters of one RNN. It has no forward: pass its weights() to your functions."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.U = nn.Parameter(torch.randn(hidden_size, hidden_size) * hidden_size**-0.5)
        self.W = nn.Parameter(torch.randn(hidden_size, input_size) * input_size**-0.5)
        self.b = nn.Parameter(torch.zeros(hidden_size))

    def weights(self) -> Weights:
        return self.U, self.W, self.b


class Tagger(nn.Module):
    """Embeddings, a BiRNN, and one linear layer that scores the tags of each token."""

    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int, tags: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(2 * hidden_size, tags)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """tokens int64 [B, T], lengths [B] -> logits [B, T, K], before any softmax.

        At padded positions the logits may be any finite values.
        """
        # BEGIN SOLUTION
        x = self.embedding(tokens)
        forward, backward = self.forward_rnn.weights(), self.backward_rnn.weights()
        states, _ = birnn_forward(x, lengths, forward, backward)
        return self.output(states)
        # END SOLUTION


def token_loss(logits: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    """The mean of -log softmax(logits)[target] over all real tokens of the batch.

    logits [B, T, K], targets int64 [B, T], lengths [B] -> a tensor without axes
    """
    # BEGIN SOLUTION
    positions = torch.arange(targets.shape[1], device=targets.device)
    is_real = positions < lengths.to(targets.device)[:, None]
    return F.cross_entropy(logits[is_real], targets[is_real])
    # END SOLUTION


class SentenceClassifier(nn.Module):
    """Embeddings, a BiRNN, and an FFNN with one ReLU layer on the BiRNN's final vector."""

    def __init__(
        self, vocab_size: int, embedding_size: int, hidden_size: int, ffnn_size: int, classes: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.forward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.backward_rnn = RecurrentLayer(embedding_size, hidden_size)
        self.hidden = nn.Linear(2 * hidden_size, ffnn_size)
        self.output = nn.Linear(ffnn_size, classes)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """tokens int64 [B, T], lengths [B] -> logits [B, K], before any softmax."""
        # BEGIN SOLUTION
        x = self.embedding(tokens)
        forward, backward = self.forward_rnn.weights(), self.backward_rnn.weights()
        _, sentence = birnn_forward(x, lengths, forward, backward)
        return self.output(torch.relu(self.hidden(sentence)))
        # END SOLUTION


def rnn_step_backward(
    grad_h: Tensor, x_t: Tensor, h_prev: Tensor, h_t: Tensor, U: Tensor, W: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Back-propagates through one rnn_step, which gave h_t, without autograd.

    grad_h [B, H] is the gradient of a loss with respect to h_t. Returns that loss's gradients in
    the order of rnn_step's arguments, those of the weights summed over the batch:
    (grad_x [B, D], grad_h_prev [B, H], grad_U [H, H], grad_W [H, D], grad_b [H])
    """
    # BEGIN SOLUTION
    grad_a = grad_h * (1 - h_t**2)  # a is the argument of tanh
    grad_x = grad_a @ W
    grad_h_prev = grad_a @ U
    grad_U = grad_a.T @ h_prev
    grad_W = grad_a.T @ x_t
    grad_b = grad_a.sum(dim=0)
    return grad_x, grad_h_prev, grad_U, grad_W, grad_b
    # END SOLUTION


def rnn_backward(
    grad_states: Tensor, x: Tensor, lengths: Tensor, states: Tensor, U: Tensor, W: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Back-propagates through an rnn_forward that started from zeros, without autograd.

    states [B, T, H] is what rnn_forward gave for x [B, T, D]. grad_states [B, T, H] is the gradient
    that each state gets directly from the loss, not through later states. The padding of all three
    may hold any finite values, and counts for nothing.

    Returns (grad_x [B, T, D], grad_U [H, H], grad_W [H, D], grad_b [H]). grad_x is 0 at padded
    positions.
    """
    # BEGIN SOLUTION
    B, T, H = states.shape
    lengths = lengths.to(x.device)
    grad_x = torch.zeros_like(x)
    grad_U, grad_W, grad_b = torch.zeros_like(U), torch.zeros_like(W), U.new_zeros(H)
    from_later = states.new_zeros(B, H)  # what step t + 1 hands back to state t
    for t in reversed(range(T)):
        is_real = (t < lengths)[:, None]
        # Every gradient of the step is linear in grad_h, so this one mask silences the padding.
        grad_h = (grad_states[:, t] + from_later) * is_real
        h_prev = states[:, t - 1] if t > 0 else states.new_zeros(B, H)
        step = rnn_step_backward(grad_h, x[:, t], h_prev, states[:, t], U, W)
        grad_x[:, t], from_later, step_U, step_W, step_b = step
        grad_U += step_U
        grad_W += step_W
        grad_b += step_b
    return grad_x, grad_U, grad_W, grad_b
    # END SOLUTION


class RNNLanguageModel(nn.Module):
    """Embeddings, a left-to-right RNN, and one linear layer that scores the next token."""

    def __init__(self, vocab_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, embedding_size)
        self.rnn = RecurrentLayer(embedding_size, hidden_size)
        self.output = nn.Linear(hidden_size, vocab_size)

    def forward(
        self, tokens: Tensor, lengths: Tensor, h0: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """tokens int64 [B, T], lengths [B], h0 [B, H] or zeros -> (logits [B, T, V], final [B, H]).

        logits[:, t] scores the token that follows tokens[:, t], before any softmax; at padded
        positions it may be any finite value. final is the state after each row's last real token.
        """
        # BEGIN SOLUTION
        x = self.embedding(tokens)
        states, final = rnn_forward(x, lengths, *self.rnn.weights(), h0)
        return self.output(states), final
        # END SOLUTION


def lm_loss(model: nn.Module, sentences: Tensor, lengths: Tensor) -> Tensor:
    """The mean cross-entropy over all predicted tokens of the batch, with teacher forcing.

    sentences int64 [B, T], lengths [B] -> a tensor without axes

    Each row already holds its start and end tokens, and lengths counts both, so it is at least 2.
    Every real token but the first is predicted. model is anything that can be called like an
    RNNLanguageModel: call it, and do not reach for its layers.
    """
    # BEGIN SOLUTION
    inputs, targets = sentences[:, :-1], sentences[:, 1:]
    logits, _ = model(inputs, lengths - 1)
    return token_loss(logits, targets, lengths - 1)
    # END SOLUTION


def perplexity(model: nn.Module, batches: list[tuple[Tensor, Tensor]]) -> float:
    """The model's perplexity per predicted token on all the batches together.

    Each batch is (sentences [B, T], lengths [B]) as for lm_loss, with a B and a T of its own.
    """
    # BEGIN SOLUTION
    total_loss, total_tokens = 0.0, 0
    with torch.no_grad():
        for sentences, lengths in batches:
            # lm_loss is a mean, so each batch counts as often as it has predictions.
            predicted = int((lengths - 1).sum())
            total_loss += lm_loss(model, sentences, lengths) * predicted
            total_tokens += predicted
    return float(torch.exp(total_loss / total_tokens))
    # END SOLUTION


def sample_tokens(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """Draws one token for each row, independently, from softmax(logits / temperature).

    logits [B, V] -> int64 [B]. A temperature of 0 takes each row's most likely token.
    """
    # BEGIN SOLUTION
    if temperature == 0:
        return logits.argmax(dim=-1)
    probabilities = torch.softmax(logits / temperature, dim=-1)
    return torch.multinomial(probabilities, 1)[:, 0]
    # END SOLUTION


def generate(
    model: nn.Module,
    prompts: Tensor,
    lengths: Tensor,
    eos: int,
    max_tokens: int,
    temperature: float = 1.0,
) -> list[list[int]]:
    """Continues each prompt, one sampled token at a time. model is as for lm_loss.

    prompts int64 [B, T], lengths [B] -> B lists of new token ids, without the prompt

    A row ends when it draws the token eos, which is left out of its list, or when it has
    max_tokens >= 1 new tokens. The other rows go on. temperature is as for sample_tokens.
    """
    # BEGIN SOLUTION
    rows = torch.arange(len(prompts), device=prompts.device)
    continuations: list[list[int]] = [[] for _ in prompts]
    running = set(range(len(prompts)))
    inputs, state = prompts, None
    with torch.no_grad():
        for _ in range(max_tokens):
            logits, state = model(inputs, lengths, state)
            tokens = sample_tokens(logits[rows, lengths - 1], temperature)
            for row, token in enumerate(tokens.tolist()):
                if token == eos:
                    running.discard(row)
                elif row in running:
                    continuations[row].append(token)
            if not running:
                break
            # The state sums up all earlier tokens, so the model need only read the new one.
            inputs, lengths = tokens[:, None], torch.ones_like(lengths)
    return continuations
    # END SOLUTION


def gradient_norms(grad_final: Tensor, x: Tensor, U: Tensor, W: Tensor, b: Tensor) -> Tensor:
    """How large the gradient of a loss on the last state still is, k steps earlier.

    grad_final [B, H], x [B, T, D] -> norms [B, T]

    The RNN starts from zeros and no row is padded. grad_final is the loss's gradient with respect
    to the last state, h_T. norms[i, k] is the Euclidean norm of row i's gradient with respect to
    h_(T-k), for k from 0 to T - 1. You may use autograd. norms need not be differentiable.
    """
    # BEGIN SOLUTION
    B, T, _ = x.shape
    states, _ = rnn_forward(x, torch.full((B,), T, device=x.device), U, W, b)
    grad_h = grad_final
    norms = []
    for t in reversed(range(T)):
        norms.append(grad_h.norm(dim=-1))
        grad_h = (grad_h * (1 - states[:, t] ** 2)) @ U
    return torch.stack(norms, dim=1)
    # END SOLUTION
