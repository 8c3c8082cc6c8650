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
        mu = x.mean(axis=-1, keepdims=True)
        x = x - mu
        var = (x**2).mean(axis=-1, keepdims=True)
        # print(mu, var)
        x = x / torch.sqrt(var + self.eps)
        return self.gain * x + self.bias


class Dropout(nn.Module):
    """In training, zeroes each number with the probability p, and divides the others by 1 - p."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p  # 0 <= p < 1

    def forward(self, x: Tensor) -> Tensor:
        """Any shape -> the same shape. When self.training is False, the result equals x."""
        if not self.training:
            return x
        u = torch.rand(x.shape, device=x.device)
        keep = u >= self.p
        # print(keep.float().mean())
        x = x * keep
        return x / (1 - self.p)


def rotate(x: Tensor, start: int = 0, base: float = 10000.0) -> Tensor:
    """[..., T, K] -> [..., T, K], for an even K. The T vectors stand at start, start + 1, ...

    At position t, the pair (x[2i], x[2i + 1]) turns anticlockwise by t / base ** (2i / K).
    """
    n, dim = x.shape[-2], x.shape[-1]
    pos = torch.arange(start, start + n, device=x.device, dtype=torch.float64)
    i = torch.arange(dim // 2, device=x.device, dtype=torch.float64)
    ang = pos[:, None] / base ** (2 * i / dim)  # (T, K/2)
    c, s = torch.cos(ang).float(), torch.sin(ang).float()
    # print(ang)
    ev = x[..., 0::2]
    od = x[..., 1::2]
    out = torch.zeros_like(x)
    out[..., 0::2] = ev * c - od * s
    out[..., 1::2] = ev * s + od * c
    return out
