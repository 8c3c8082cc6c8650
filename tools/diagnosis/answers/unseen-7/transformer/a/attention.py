"""Masks, scaled dot-product attention and multi-head attention.

A mask is a tensor of booleans, and True means that the query may look at the key.
"""

import numpy as np
import torch
from torch import Tensor, nn

from .cache import Cache
from .layers import rotate


def causal_mask(num_queries: int, num_keys: int, device: torch.device | None = None) -> Tensor:
    """T <= S -> bool [T, S], on the device: no query may look at a later position.

    The keys are the positions 0 to S - 1, and the queries are the LAST T of those.
    """
    offset = num_keys - num_queries
    qpos = torch.arange(num_queries, device=device) + offset
    kpos = torch.arange(num_keys, device=device)
    ok = kpos[None, :] <= qpos[:, None]
    # print(ok.int())
    return ok


def padding_mask(lengths: Tensor, num_keys: int) -> Tensor:
    """lengths int64 [B], each from 1 to S -> bool [B, 1, 1, S], True at each row's real keys."""
    idx = torch.arange(num_keys, device=lengths.device)
    real = idx[np.newaxis, :] < lengths[:, np.newaxis]  # (B, S)
    real = real[:, np.newaxis, np.newaxis, :]
    return real


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """[B, N, T, K], [B, N, S, K], [B, N, S, C] -> (context [B, N, T, C], weights [B, N, T, S]).

    The weights are the softmax of query . key / sqrt(K) over the keys that the mask allows, and 0
    at the others. The mask broadcasts to [B, N, T, S], and leaves each query at least one key.
    None allows all.
    """
    dk = queries.shape[-1]
    A = queries @ keys.swapaxes(-1, -2)  # .T does not work on 4d
    A = A / np.sqrt(dk)
    # print("scores", A.shape)
    if mask is not None:
        A = torch.where(mask, A, -np.inf)
    A = A - A.max(axis=-1, keepdims=True).values  # so exp does not blow up
    A = torch.exp(A)
    A = A / A.sum(axis=-1, keepdims=True)
    # print(A.sum(-1))
    ctx = A @ values
    return ctx, A


class MultiHeadAttention(nn.Module):
    """Self-attention in N heads, with rotary positions. The layers and their names are yours."""

    def __init__(self, width: int, num_heads: int) -> None:
        """Makes parameters for four [D, D] matrices, and no biases. K = D / N is even."""
        super().__init__()
        self.nh = num_heads
        self.hd = width // num_heads
        self.Wq = nn.Parameter(torch.randn(width, width) * 0.02)
        self.Wk = nn.Parameter(torch.randn(width, width) * 0.02)
        self.Wv = nn.Parameter(torch.randn(width, width) * 0.02)
        self.Wo = nn.Parameter(torch.randn(width, width) * 0.02)

    @torch.no_grad()
    def load(self, W_q: Tensor, W_k: Tensor, W_v: Tensor, W_o: Tensor) -> None:
        """Copies four [D, D] matrices into your parameters.

        Each acts on a column vector, as in q = W_q x, so it is laid out as nn.Linear's weight is.
        """
        self.Wq[:] = W_q
        self.Wk[:] = W_k
        self.Wv[:] = W_v
        self.Wo[:] = W_o

    def forward(
        self, x: Tensor, mask: Tensor | None = None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """x [B, T, D], a mask as for `attend` -> (output [B, T, D], weights [B, N, T, S]).

        Head n has the features nK to (n + 1)K - 1. Queries and keys are rotated; values are not.
        Without a cache, x starts at position 0 and S = T. With one, x starts at cache.length, its
        rotated keys and its values join the cache, and its queries look at all S in there.
        """
        B, T, D = x.shape
        Q = self.to_heads(x @ self.Wq.T)
        K = self.to_heads(x @ self.Wk.T)
        V = self.to_heads(x @ self.Wv.T)
        # print(Q.shape, K.shape, V.shape)

        t0 = 0
        if cache is not None:
            t0 = cache.length
        Q = rotate(Q, t0)
        K = rotate(K, t0)
        if cache is not None:
            K, V = cache.extend(K, V)

        res, att = attend(Q, K, V, mask)
        res = res.swapaxes(1, 2).reshape(B, T, D)
        res = res @ self.Wo.T
        return res, att

    def to_heads(self, arr):
        # (B, T, D) -> (B, N, T, K)
        arr = arr.reshape(arr.shape[0], arr.shape[1], self.nh, self.hd)
        return arr.swapaxes(1, 2)
