"""The Transformer block, and a language model made of such blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import MultiHeadAttention, causal_mask
from .cache import Cache
from .layers import Dropout, LayerNorm


class Block(nn.Module):
    """A pre-norm block: attention and then a feed-forward network, each added to its input."""

    def __init__(self, attention: nn.Module, width: int, hidden_size: int, p: float) -> None:
        super().__init__()
        self.norm_1 = LayerNorm(width)
        self.attention = attention
        self.norm_2 = LayerNorm(width)
        self.up = nn.Linear(width, hidden_size)
        self.down = nn.Linear(hidden_size, width)
        self.dropout = Dropout(p)

    def forward(self, x: Tensor, mask: Tensor | None = None, cache: Cache | None = None) -> Tensor:
        """[B, T, D] -> [B, T, D]. The mask and the cache are for the attention.

        h = x + dropout(attention(norm_1(x))),  y = h + dropout(down(gelu(up(norm_2(h))))).
        """
        att_out, _ = self.attention(self.norm_1(x), mask, cache)
        h = x + self.dropout(att_out)
        # print("h", h.std().item())
        ff = self.up(self.norm_2(h))
        ff = self.down(F.gelu(ff))
        return h + self.dropout(ff)


class LanguageModel(nn.Module):
    """Embeddings, the blocks in order, a last norm, and the same embeddings as the output layer."""

    def __init__(self, vocab_size: int, width: int, blocks: list[nn.Module]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width)
        self.blocks = nn.ModuleList(blocks)
        self.norm = LayerNorm(width)

    def new_caches(self) -> list[Cache]:
        """Given: an empty cache for each block."""
        return [Cache() for _ in self.blocks]

    def forward(self, tokens: Tensor, caches: list[Cache] | None = None) -> Tensor:
        """tokens int64 [B, T] -> logits [B, T, V], where logits[:, t] scores the NEXT token.

        Each block gets the causal mask, and its own cache or None. With caches, the tokens go on
        from the positions that those hold.
        """
        n_new = tokens.size(1)
        past = caches[0].length if caches else 0
        mask = causal_mask(n_new, past + n_new, tokens.device)
        z = self.embedding(tokens)
        for i, blk in enumerate(self.blocks):
            z = blk(z, mask, caches[i] if caches else None)
            # print(i, z.norm())
        z = self.norm(z)
        return torch.einsum("btd,vd->btv", z, self.embedding.weight)


def build_model(
    vocab_size: int, width: int, num_heads: int, num_blocks: int, hidden_size: int, p: float
) -> LanguageModel:
    """Given: the whole model, put together from your parts."""
    blocks: list[nn.Module] = [
        Block(MultiHeadAttention(width, num_heads), width, hidden_size, p)
        for _ in range(num_blocks)
    ]
    return LanguageModel(vocab_size, width, blocks)
