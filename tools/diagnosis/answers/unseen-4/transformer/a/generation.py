"""Writing text with a language model and its key-value caches."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def as_batch(one_id, dev):
    return torch.tensor([[one_id]], dtype=torch.long, device=dev)


@torch.no_grad()
def generate(
    model: nn.Module, prompt: Tensor, max_tokens: int, end_id: int, choose: Callable[[Tensor], int]
) -> list[int]:
    """A model in eval mode and ONE prompt, int64 [P] with P >= 1 -> the ids that follow it.

    `choose` turns the next token's logits, [V], into its id. Writing stops after max_tokens >= 0
    tokens, or when end_id is chosen. The list holds neither the prompt nor that end_id.
    Use model.new_caches(), so that the model is fed no position twice.
    """
    kv = model.new_caches()
    written = []
    feed = prompt.unsqueeze(0)  # batch of 1
    while len(written) < max_tokens:
        out = model(feed, kv)
        last = out[0, -1]
        tok = choose(last)
        # print(tok)
        if tok == end_id:
            break
        written.append(tok)
        feed = as_batch(tok, prompt.device)
    return written
