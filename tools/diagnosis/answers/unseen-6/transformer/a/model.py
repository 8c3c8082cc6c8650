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
        looked, _ = self.attention(self.norm_1(x), mask, cache)
        h = x + self.dropout(looked)
        # mlp part
        z = self.norm_2(h)
        z = F.gelu(self.up(z))
        z = self.down(z)
        return h + self.dropout(z)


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
        n_old = caches[0].length if caches is not None else 0
        msk = causal_mask(n_new, n_old + n_new, tokens.device)

        hid = self.embedding(tokens)
        for i, blk in enumerate(self.blocks):
            mine = None if caches is None else caches[i]
            hid = blk(hid, msk, mine)
        hid = self.norm(hid)
        logits = hid @ self.embedding.weight.T  # B,T,V
        return logits


def build_model(
    vocab_size: int, width: int, num_heads: int, num_blocks: int, hidden_size: int, p: float
) -> LanguageModel:
    """Given: the whole model, put together from your parts."""
    blocks: list[nn.Module] = [
        Block(MultiHeadAttention(width, num_heads), width, hidden_size, p)
        for _ in range(num_blocks)
    ]
    return LanguageModel(vocab_size, width, blocks)
