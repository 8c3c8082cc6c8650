"""Seeded inputs. Each check has its own stream, so adding a check changes no other."""

import torch

from autograder.checks.attempt import current


def draw(*shape: int, scale: float = 1.0) -> torch.Tensor:
    """Normal float32 values."""
    return torch.randn(shape, generator=current().generator, dtype=torch.float32) * scale


def draw_ids(count: int, *shape: int) -> torch.Tensor:
    """int64 values from 0 to `count` - 1."""
    return torch.randint(count, shape, generator=current().generator)
