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
        # attention branch
        n1 = self.norm_1(x)
        att_out, _ = self.attention(n1, mask, cache)
        mid = x + self.dropout(att_out)

        # mlp branch
        n2 = self.norm_2(mid)
        wide = F.gelu(self.up(n2))
        ff = self.down(wide)
        y = mid + self.dropout(ff)
        return y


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
        n_past = 0
        if caches is not None:
            n_past = caches[0].length
        look = causal_mask(n_new, n_past + n_new, tokens.device)

        hs = self.embedding(tokens)
        for idx, blk in enumerate(self.blocks):
            my_cache = None
            if caches is not None:
                my_cache = caches[idx]
            hs = blk(hs, look, my_cache)

        final = self.norm(hs)
        E = self.embedding.weight  # V x D, tied
        word_scores = final @ E.T
        return word_scores


def build_model(
    vocab_size: int, width: int, num_heads: int, num_blocks: int, hidden_size: int, p: float
) -> LanguageModel:
    """Given: the whole model, put together from your parts."""
    blocks: list[nn.Module] = [
        Block(MultiHeadAttention(width, num_heads), width, hidden_size, p)
        for _ in range(num_blocks)
    ]
    return LanguageModel(vocab_size, width, blocks)
