"""Turns whatever a call returned into values that can cross."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from autograder.wire.frames import MAX_REPLY_VALUES
from autograder.wire.values import DTYPES, INTEGERS, MAX_DEPTH, Handle, is_too_large


class Exporter:
    """`keep` takes an object that cannot cross and gives its handle."""

    def __init__(self, keep: Callable[[Any], Handle]) -> None:
        self._keep = keep
        self.float_tensors: list[torch.Tensor] = []  # in order, and still in their graph

    def export(self, value: Any, depth: int = 0) -> Any:
        if value is None or (type(value) is int and value in INTEGERS):
            return value
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if type(value) is list and depth < MAX_DEPTH - 1:  # spares it the slow tests below
            return self._items(value, depth)
        if isinstance(value, bool | np.bool_):
            return bool(value)
        if isinstance(value, int | numbers.Integral):
            return int(value) if int(value) in INTEGERS else self._keep(value)
        if isinstance(value, float | numbers.Real):
            return float(value)
        if isinstance(value, str):
            return clean_text(value)
        if isinstance(value, bytes):
            return bytes(value)
        if depth >= MAX_DEPTH - 1:
            return self._keep(value)
        if isinstance(value, Mapping):
            return {self._key(k, depth): self.export(v, depth + 1) for k, v in value.items()}
        if isinstance(value, set | frozenset):
            return {self._key(item, depth) for item in value}
        if isinstance(value, list | tuple | range | Iterator):
            items = self._items(value, depth)
            return tuple(items) if isinstance(value, tuple) else items
        return self._keep(value)

    def _items(self, items: Iterable[Any], depth: int) -> list[Any]:
        return [self.export(item, depth + 1) for item in itertools.islice(items, MAX_REPLY_VALUES)]

    def _key(self, key: Any, depth: int) -> Any:
        if isinstance(key, tuple) and depth < MAX_DEPTH - 2:
            return tuple(self._key(item, depth + 1) for item in key)
        plain = key is None or isinstance(key, numbers.Real | str | bytes)
        return self.export(key) if plain else self._keep(key)

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor | Handle:
        crosses = tensor.dtype in DTYPES.values() and not (tensor.is_meta or tensor.is_nested)
        if not crosses or is_too_large(tensor.shape):
            return self._keep(tensor)
        tensor = tensor.to_dense()
        if tensor.is_floating_point():
            self.float_tensors.append(tensor)
        return tensor.detach().as_subclass(torch.Tensor).to("cpu", copy=True)


def clean_text(text: str) -> str:
    """Without lone surrogates, which UTF-8 cannot carry."""
    return str.encode(text, errors="replace").decode()
