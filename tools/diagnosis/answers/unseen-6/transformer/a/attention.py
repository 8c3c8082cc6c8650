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
    already = num_keys - num_queries  # how many keys come before my first query
    q_pos = torch.arange(num_queries, device=device) + already
    k_pos = torch.arange(num_keys, device=device)
    # (tried tril first, kept getting the diagonal wrong)
    return k_pos[None, :] <= q_pos[:, None]


def padding_mask(lengths: Tensor, num_keys: int) -> Tensor:
    """lengths int64 [B], each from 1 to S -> bool [B, 1, 1, S], True at each row's real keys."""
    cols = torch.arange(num_keys, device=lengths.device)
    real = cols[None, :] < lengths[:, None]  # B x S
    return real[:, None, None, :]


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """[B, N, T, K], [B, N, S, K], [B, N, S, C] -> (context [B, N, T, C], weights [B, N, T, S]).

    The weights are the softmax of query . key / sqrt(K) over the keys that the mask allows, and 0
    at the others. The mask broadcasts to [B, N, T, S], and leaves each query at least one key.
    None allows all.
    """
    dk = queries.shape[-1]
    sc = queries @ keys.transpose(-2, -1)
    sc = sc / math.sqrt(dk)
    # print(sc.shape)
    if mask is not None:
        sc = sc.masked_fill(~mask, float("-inf"))
    att = torch.softmax(sc, dim=-1)
    ctx = att @ values
    return ctx, att


class MultiHeadAttention(nn.Module):
    """Self-attention in N heads, with rotary positions. The layers and their names are yours."""

    def __init__(self, width: int, num_heads: int) -> None:
        """Makes parameters for four [D, D] matrices, and no biases. K = D / N is even."""
        super().__init__()
        self.nh = num_heads
        self.hd = width // num_heads
        self.wq = nn.Linear(width, width, bias=False)
        self.wk = nn.Linear(width, width, bias=False)
        self.wv = nn.Linear(width, width, bias=False)
        self.wo = nn.Linear(width, width, bias=False)

    def _chop(self, t):
        # B,T,D -> B,N,T,K
        bs, n_pos, _ = t.shape
        return t.view(bs, n_pos, self.nh, self.hd).transpose(1, 2)

    @torch.no_grad()
    def load(self, W_q: Tensor, W_k: Tensor, W_v: Tensor, W_o: Tensor) -> None:
        """Copies four [D, D] matrices into your parameters.

        Each acts on a column vector, as in q = W_q x, so it is laid out as nn.Linear's weight is.
        """
        for lin, mat in zip([self.wq, self.wk, self.wv, self.wo], [W_q, W_k, W_v, W_o]):
            lin.weight.copy_(mat)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """x [B, T, D], a mask as for `attend` -> (output [B, T, D], weights [B, N, T, S]).

        Head n has the features nK to (n + 1)K - 1. Queries and keys are rotated; values are not.
        Without a cache, x starts at position 0 and S = T. With one, x starts at cache.length, its
        rotated keys and its values join the cache, and its queries look at all S in there.
        """
        B, T, D = x.shape
        q = self._chop(self.wq(x))
        k = self._chop(self.wk(x))
        v = self._chop(self.wv(x))

        pos0 = 0 if cache is None else cache.length
        q = rotate(q, pos0)
        k = rotate(k, pos0)
        if cache is not None:
            k, v = cache.extend(k, v)

        heads, w = attend(q, k, v, mask)
        glued = heads.transpose(1, 2).reshape(B, T, D)  # view() crashed here
        return self.wo(glued), w
