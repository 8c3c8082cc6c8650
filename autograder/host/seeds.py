"""Seeded values that are the same in the judge and in a worker."""

import hashlib
import random

import numpy.random
import torch


def derive_seed(*ingredients: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(ingredients).encode()).digest()[:4], "little")


def seed_everything(seed: int) -> None:
    # torch.manual_seed would queue a call for CUDA's start each time, and the queue only grows.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed_all(seed)
    random.seed(seed)
    numpy.random.seed(seed)


def normal(shape: tuple[int, ...], seed: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float32)


def randomise(parameter: torch.Tensor, seed: int) -> None:
    """Matrices are scaled by their width: unscaled, an RNN is chaotic and right answers part."""
    scale = max(parameter.shape[-1], 1) ** -0.5 if parameter.dim() > 1 else 0.5
    parameter.detach().copy_(normal(tuple(parameter.shape), seed) * scale)
