"""The Transformer block, and a language model made of such blocks."""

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
        tmp = self.norm_1(x)
        tmp, _ = self.attention(tmp, mask, cache)
        x = x + self.dropout(tmp)
        # print("after attn", x.std())

        tmp = self.norm_2(x)
        tmp = F.gelu(self.up(tmp))
        tmp = self.down(tmp)
        tmp = self.dropout(tmp)
        return x + tmp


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
        n_new = tokens.shape[1]
        n_old = 0
        if caches is not None:
            n_old = caches[0].length
        tri = causal_mask(n_new, n_old + n_new, tokens.device)

        E = self.embedding.weight
        h = E[tokens]
        for j in range(len(self.blocks)):
            cj = None if caches is None else caches[j]
            h = self.blocks[j](h, tri, cj)
            # print(j, h.shape)
        h = self.norm(h)
        return h @ E.T


def build_model(
    vocab_size: int, width: int, num_heads: int, num_blocks: int, hidden_size: int, p: float
) -> LanguageModel:
    """Given: the whole model, put together from your parts."""
    blocks: list[nn.Module] = [
        Block(MultiHeadAttention(width, num_heads), width, hidden_size, p)
        for _ in range(num_blocks)
    ]
    return LanguageModel(vocab_size, width, blocks)
