"""Walks values that are nested in lists, tuples and dicts."""

from collections.abc import Callable, Iterator
from typing import Any

import torch


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with new containers, in which `change` has replaced everything else."""
    if isinstance(value, list):
        return [map_leaves(item, change) for item in value]
    if isinstance(value, tuple):
        return tuple(map_leaves(item, change) for item in value)
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    return set(value) if isinstance(value, set) else change(value)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with the subscripts that lead to it, such as "[0]['U']"."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]")
    else:
        yield path, value


def is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def float_tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value) if is_float_tensor(leaf)]
