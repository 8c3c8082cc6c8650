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
    n_old = num_keys - num_queries  # keys that come before the first query
    allowed = torch.zeros(num_queries, num_keys, dtype=torch.bool, device=device)
    for row in range(num_queries):
        me = n_old + row
        allowed[row, : me + 1] = True
    # print(allowed.int())
    return allowed


def padding_mask(lengths: Tensor, num_keys: int) -> Tensor:
    """lengths int64 [B], each from 1 to S -> bool [B, 1, 1, S], True at each row's real keys."""
    cols = torch.arange(num_keys, device=lengths.device)
    lens = lengths.unsqueeze(1)  # B x 1
    is_real = cols < lens
    # need 2 extra dims for heads + queries
    return is_real[:, None, None, :]


def my_softmax(z):
    # got nans without subtracting the max
    biggest = z.max(dim=-1, keepdim=True).values
    ez = torch.exp(z - biggest)
    return ez / ez.sum(dim=-1, keepdim=True)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """[B, N, T, K], [B, N, S, K], [B, N, S, C] -> (context [B, N, T, C], weights [B, N, T, S]).

    The weights are the softmax of query . key / sqrt(K) over the keys that the mask allows, and 0
    at the others. The mask broadcasts to [B, N, T, S], and leaves each query at least one key.
    None allows all.
    """
    dk = queries.shape[-1]
    kT = keys.transpose(-2, -1)
    sims = queries @ kT  # B N T S
    sims = sims / math.sqrt(dk)
    if mask is not None:
        hidden = ~mask  # True = may look!!
        sims = sims.masked_fill(hidden, float("-inf"))
    probs = my_softmax(sims)
    ctx = probs @ values
    return ctx, probs


def chop(t, heads):
    # B T D -> B N T K
    bs, n_tok, dim = t.shape
    t = t.reshape(bs, n_tok, heads, dim // heads)
    return t.transpose(1, 2)


def glue(t):
    # and back again
    bs, heads, n_tok, per = t.shape
    t = t.permute(0, 2, 1, 3)
    return t.reshape(bs, n_tok, heads * per)


class MultiHeadAttention(nn.Module):
    """Self-attention in N heads, with rotary positions. The layers and their names are yours."""

    def __init__(self, width: int, num_heads: int) -> None:
        """Makes parameters for four [D, D] matrices, and no biases. K = D / N is even."""
        super().__init__()
        self.nh = num_heads
        self.hd = width // num_heads
        self.to_q = nn.Linear(width, width, bias=False)
        self.to_k = nn.Linear(width, width, bias=False)
        self.to_v = nn.Linear(width, width, bias=False)
        self.to_out = nn.Linear(width, width, bias=False)

    @torch.no_grad()
    def load(self, W_q: Tensor, W_k: Tensor, W_v: Tensor, W_o: Tensor) -> None:
        """Copies four [D, D] matrices into your parameters.

        Each acts on a column vector, as in q = W_q x, so it is laid out as nn.Linear's weight is.
        """
        lins = [self.to_q, self.to_k, self.to_v, self.to_out]
        mats = [W_q, W_k, W_v, W_o]
        for lin, mat in zip(lins, mats):
            lin.weight.copy_(mat)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """x [B, T, D], a mask as for `attend` -> (output [B, T, D], weights [B, N, T, S]).

        Head n has the features nK to (n + 1)K - 1. Queries and keys are rotated; values are not.
        Without a cache, x starts at position 0 and S = T. With one, x starts at cache.length, its
        rotated keys and its values join the cache, and its queries look at all S in there.
        """
        Q = chop(self.to_q(x), self.nh)
        Kk = chop(self.to_k(x), self.nh)
        Vv = chop(self.to_v(x), self.nh)

        pos0 = 0
        if cache is not None:
            pos0 = cache.length

        # step 2 (rope)
        Q = rotate(Q, pos0)
        Kk = rotate(Kk, pos0)
        if cache is not None:
            Kk, Vv = cache.extend(Kk, Vv)

        per_head, att = attend(Q, Kk, Vv, mask)
        # print(per_head.shape, att.shape)
        joined = glue(per_head)
        result = self.to_out(joined)
        return result, att
