"""Masks, scaled dot-product attention and multi-head attention.

A mask is a tensor of booleans, and True means that the query may look at the key.
"""

import math

import torch
from torch import Tensor, nn

from .cache import Cache
from .layers import rotate


def causal_mask(num_queries: int, num_keys: int, device: torch.device | None = None) -> Tensor:
    """T <= S -> bool [T, S], on the device: no query may look at a later position.

    The keys are the positions 0 to S - 1, and the queries are the LAST T of those.
    """
    mask = torch.ones(num_queries, num_keys, dtype=torch.bool, device=device)
    mask.tril_(num_keys - num_queries)  # shift the diagonal!!
    # print(mask.int())
    return mask


def padding_mask(lengths: Tensor, num_keys: int) -> Tensor:
    """lengths int64 [B], each from 1 to S -> bool [B, 1, 1, S], True at each row's real keys."""
    cols = torch.arange(num_keys, device=lengths.device)
    real = cols[None] < lengths[:, None]  # B,S
    return real[:, None, None, :]


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """[B, N, T, K], [B, N, S, K], [B, N, S, C] -> (context [B, N, T, C], weights [B, N, T, S]).

    The weights are the softmax of query . key / sqrt(K) over the keys that the mask allows, and 0
    at the others. The mask broadcasts to [B, N, T, S], and leaves each query at least one key.
    None allows all.
    """
    scores = torch.einsum("bntk,bnsk->bnts", queries, keys)
    scores /= math.sqrt(keys.size(-1))
    # print("scores", scores.shape, scores.max())
    if mask is not None:
        scores.masked_fill_(~mask, float("-inf"))
    w = scores.softmax(-1)
    # assert not w.isnan().any()
    ctx = torch.einsum("bnts,bnsc->bntc", w, values)
    return ctx, w


class MultiHeadAttention(nn.Module):
    """Self-attention in N heads, with rotary positions. The layers and their names are yours."""

    def __init__(self, width: int, num_heads: int) -> None:
        """Makes parameters for four [D, D] matrices, and no biases. K = D / N is even."""
        super().__init__()
        self.nh = num_heads
        self.hd = width // num_heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)  # fused, one matmul
        self.proj = nn.Linear(width, width, bias=False)

    @torch.no_grad()
    def load(self, W_q: Tensor, W_k: Tensor, W_v: Tensor, W_o: Tensor) -> None:
        """Copies four [D, D] matrices into your parameters.

        Each acts on a column vector, as in q = W_q x, so it is laid out as nn.Linear's weight is.
        """
        self.qkv.weight.copy_(torch.cat([W_q, W_k, W_v]))
        self.proj.weight.copy_(W_o)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """x [B, T, D], a mask as for `attend` -> (output [B, T, D], weights [B, N, T, S]).

        Head n has the features nK to (n + 1)K - 1. Queries and keys are rotated; values are not.
        Without a cache, x starts at position 0 and S = T. With one, x starts at cache.length, its
        rotated keys and its values join the cache, and its queries look at all S in there.
        """
        B, T, D = x.shape
        qkv = self.qkv(x).view(B, T, 3, self.nh, self.hd)
        q, k, v = torch.einsum("btcnk->cbntk", qkv)
        # print(q.shape, k.shape, v.shape)
        pos = 0 if cache is None else cache.length
        q, k = rotate(q, pos), rotate(k, pos)
        if cache is not None:
            k, v = cache.extend(k, v)
        heads, att = attend(q, k, v, mask)
        # import pdb; pdb.set_trace()
        joined = torch.einsum("bntk->btnk", heads).reshape(B, T, D)
        return self.proj(joined), att
