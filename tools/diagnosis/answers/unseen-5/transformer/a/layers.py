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
        xc = x - x.mean(-1, keepdim=True)
        var = torch.einsum("...d,...d->...", xc, xc)[..., None] / x.size(-1)
        # print(var.min(), var.max())
        y = xc * torch.rsqrt(var + self.eps) * self.gain
        y += self.bias
        return y


class Dropout(nn.Module):
    """In training, zeroes each number with the probability p, and divides the others by 1 - p."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p  # 0 <= p < 1

    def forward(self, x: Tensor) -> Tensor:
        """Any shape -> the same shape. When self.training is False, the result equals x."""
        if not self.training:
            return x
        keep = torch.empty_like(x).bernoulli_(1 - self.p)
        # print("kept", keep.mean())
        keep /= 1 - self.p
        return x * keep


def rotate(x: Tensor, start: int = 0, base: float = 10000.0) -> Tensor:
    """[..., T, K] -> [..., T, K], for an even K. The T vectors stand at start, start + 1, ...

    At position t, the pair (x[2i], x[2i + 1]) turns anticlockwise by t / base ** (2i / K).
    """
    T, K = x.shape[-2:]
    t = torch.arange(start, start + T, device=x.device).float()
    freq = base ** (-torch.arange(0, K, 2, device=x.device) / K)
    ang = torch.einsum("t,i->ti", t, freq)
    cos, sin = ang.cos(), ang.sin()
    # print(ang)  # want 2, 0.2
    a, b = x[..., 0::2], x[..., 1::2]
    out = torch.empty_like(x)
    out[..., 0::2] = a * cos - b * sin
    out[..., 1::2] = a * sin + b * cos
    return out
