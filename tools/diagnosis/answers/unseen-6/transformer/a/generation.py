"""Writing text with a language model and its key-value caches."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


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
    out = []
    feed = prompt[None, :]  # batch of 1
    while len(out) < max_tokens:
        scores = model(feed, kv)[0, -1]
        tok = choose(scores)
        # print(tok)
        if tok == end_id:
            break
        out.append(tok)
        feed = torch.tensor([[tok]], device=prompt.device)
    return out
