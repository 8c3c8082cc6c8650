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
    inp = prompt[None, :]
    words = []
    while len(words) < max_tokens:
        scores = model(inp, kv)
        scores = scores[0, -1]
        nxt = choose(scores)
        # print(len(words), nxt)
        if nxt == end_id:
            break
        words.append(nxt)
        inp = torch.tensor([[nxt]], device=prompt.device)
    return words
