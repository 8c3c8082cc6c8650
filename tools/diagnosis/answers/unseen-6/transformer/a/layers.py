"""Layer normalisation, dropout and rotary positions."""

import torch
from torch import Tensor, nn


class LayerNorm(nn.Module):
    """gain * (x - mean) / sqrt(variance + eps) + bias, for each vector along the last axis."""

    def __init__(self, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        self.gain = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        """[..., D] -> [..., D]. The variance divides by D."""
        mu = x.mean(dim=-1, keepdim=True)
        diff = x - mu
        var = (diff**2).mean(dim=-1, keepdim=True)
        xhat = diff / torch.sqrt(var + self.eps)
        return self.gain * xhat + self.bias


class Dropout(nn.Module):
    """In training, zeroes each number with the probability p, and divides the others by 1 - p."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p  # 0 <= p < 1

    def forward(self, x: Tensor) -> Tensor:
        """Any shape -> the same shape. When self.training is False, the result equals x."""
        if not self.training:
            return x
        coin = torch.rand_like(x)
        alive = coin >= self.p
        return x * alive / (1 - self.p)


def _angles(n, dim, first, base, dev):
    # table of thetas, n x dim/2
    ts = torch.arange(first, first + n, device=dev).float()
    two_i = torch.arange(0, dim, 2, device=dev).float()
    slow = base ** (two_i / dim)
    return ts[:, None] / slow[None, :]


def rotate(x: Tensor, start: int = 0, base: float = 10000.0) -> Tensor:
    """[..., T, K] -> [..., T, K], for an even K. The T vectors stand at start, start + 1, ...

    At position t, the pair (x[2i], x[2i + 1]) turns anticlockwise by t / base ** (2i / K).
    """
    T, K = x.shape[-2], x.shape[-1]
    ang = _angles(T, K, start, base, x.device)
    c, s = ang.cos(), ang.sin()
    a, b = x[..., 0::2], x[..., 1::2]
    a2 = a * c - b * s
    b2 = a * s + b * c
    # TODO faster way?
    return torch.stack([a2, b2], dim=-1).flatten(-2)
