"""Layer normalisation, dropout and rotary positions."""

import torch
from torch import Tensor, nn


def avg_last(t):
    return t.mean(dim=-1, keepdim=True)


class LayerNorm(nn.Module):
    """gain * (x - mean) / sqrt(variance + eps) + bias, for each vector along the last axis."""

    def __init__(self, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        self.gain = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        """[..., D] -> [..., D]. The variance divides by D."""
        mu = avg_last(x)
        diff = x - mu
        # var = x.var(-1)  <- didnt match the example
        sig2 = avg_last(diff**2)
        denom = torch.sqrt(sig2 + self.eps)
        xhat = diff / denom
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
        keep_prob = 1 - self.p
        coins = torch.rand_like(x)
        survive = coins >= self.p
        dropped = x * survive
        return dropped / keep_prob


def angle_table(first, count, kdim, base, dev):
    speeds = []
    for i in range(kdim // 2):
        expo = 2 * i / kdim
        speeds.append(1.0 / base**expo)
    speeds = torch.tensor(speeds, device=dev)
    ts = torch.arange(first, first + count, device=dev)
    return ts[:, None] * speeds[None, :]


def rotate(x: Tensor, start: int = 0, base: float = 10000.0) -> Tensor:
    """[..., T, K] -> [..., T, K], for an even K. The T vectors stand at start, start + 1, ...

    At position t, the pair (x[2i], x[2i + 1]) turns anticlockwise by t / base ** (2i / K).
    """
    seq_len = x.shape[-2]
    kdim = x.shape[-1]
    ang = angle_table(start, seq_len, kdim, base, x.device)  # T x K/2
    c = torch.cos(ang)
    s = torch.sin(ang)

    a = x[..., 0::2]
    b = x[..., 1::2]
    new_a = a * c - b * s
    new_b = a * s + b * c

    # put them back
    turned = torch.stack([new_a, new_b], dim=-1)
    return turned.flatten(-2)
