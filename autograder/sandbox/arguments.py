"""What a call does to its arguments: their state before and after, and how to repeat the change."""

import collections
import contextlib
import inspect
from collections.abc import Callable, Container
from typing import Any

import numpy as np
import torch
from torch import nn

from autograder.sandbox.trees import map_leaves, objects
from autograder.sandbox.values import is_array, kind_of

DEEPEST_OBJECT = 3
_PLAIN_FAMILIES = ("number", "exact")


def by_name(args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Arguments by position or keyword. Positions, since a student may rename a parameter."""
    return {**{str(position): value for position, value in enumerate(args)}, **kwargs}


def copied(leaf: Any) -> Any:
    """A tensor's or an array's copy, outside any graph. Anything else as it is."""
    return _copy_of_array(leaf) if is_array(leaf) else leaf


def _copy_of_array(array: Any) -> Any:
    if not isinstance(array, torch.Tensor):
        return array.copy()
    return (array.detach() if array.requires_grad else array).clone()


def contents(thing: Any) -> dict[Any, Any]:
    """What an object holds: a module's weights, a function's closure, or public attributes."""
    if isinstance(thing, nn.Module):
        return dict(thing.named_parameters()) | dict(thing.named_buffers())
    if inspect.isfunction(thing):
        cells = zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True)
        with contextlib.suppress(ValueError):  # a variable that is not bound yet
            return {name: cell.cell_contents for name, cell in cells}
    if isinstance(thing, collections.deque):
        return dict(enumerate(thing))
    if inspect.isclass(thing) or inspect.ismodule(thing):
        return {}
    attributes = getattr(thing, "__dict__", {})
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def state(value: Any, skipped: Container[int] = (), depth: int = 0, copy: bool = True) -> Any:
    """A copy of a value as it is now, with each object as its `contents`, or None if it has none.

    Objects whose ids are `skipped` have none either. Without `copy`, arrays are shared.
    """

    def of_leaf(leaf: Any) -> Any:
        if is_array(leaf):
            return _copy_of_array(leaf) if copy else leaf
        if kind_of(leaf).family in _PLAIN_FAMILIES:
            return leaf
        if id(leaf) in skipped or depth == DEEPEST_OBJECT:
            return None
        return state(contents(leaf), skipped, depth + 1, copy) or None

    return map_leaves(value, of_leaf, objects_only=True)


def changes(given: dict[str, Any], before: dict[str, Any], skipped: Container[int]) -> Any:
    """The new state of each argument that is not as it was `before`, by name."""
    now = state(given, skipped, copy=False) if before else {}
    return state({n: given[n] for n in before if not same(before[n], now[n])}, skipped)


def same(before: Any, after: Any) -> bool:
    """Whether two states are exactly the same."""
    if kind_of(before) is not kind_of(after):
        return False
    if isinstance(before, (torch.Tensor, np.ndarray)):
        if before.shape != after.shape or before.dtype != after.dtype:
            return False
        if isinstance(before, torch.Tensor):
            before, after = before.to_dense().cpu(), after.to_dense().cpu()
            if torch.equal(before, after):
                return True
        return bool(((before == after) | ((before != before) & (after != after))).all())
    if isinstance(before, dict):
        return before.keys() == after.keys() and all(same(before[k], after[k]) for k in before)
    if isinstance(before, list | tuple):
        return len(before) == len(after) and all(map(same, before, after))
    return before is after or bool(before == after)


def write_back(original: Any, new: Any, on_undo: Callable[..., Any]) -> Any:
    """Brings `original` to the state `new`, in place where it can, and gives what takes its place.

    `on_undo(function, *args)` is told how to take each step back.
    """
    if same(state(original), new):
        return original
    if not isinstance(original, list | tuple | dict | set) and not _is_value(original):
        return _write_object(original, new, on_undo)
    if kind_of(original) is not kind_of(new):
        return new

    def item(old: Any, now: Any) -> Any:
        # A plain item may only have moved here, as in a sort, and must not be overwritten.
        return write_back(old, now, on_undo) if any(True for _ in objects(old)) else now

    if is_array(original) and original.shape == new.shape:
        target = original.data if isinstance(original, torch.Tensor) else original
        on_undo(target.__setitem__, ..., copied(target))
        target[...] = new
    elif isinstance(original, tuple) and len(original) == len(new):
        items = (write_back(old, now, on_undo) for old, now in zip(original, new, strict=True))
        return getattr(original, "_make", tuple)(items)
    elif isinstance(original, list | dict | set):
        if isinstance(original, list):
            new = [*map(item, original, new), *new[len(original) :]]
        elif isinstance(original, dict):
            new = {key: item(original.get(key), now) for key, now in new.items()}
        on_undo(_refill, original, original.copy())
        _refill(original, new)
    else:
        return new
    return original


def _is_value(leaf: Any) -> bool:
    return is_array(leaf) or kind_of(leaf).family in _PLAIN_FAMILIES


def _write_object(thing: Any, new: Any, on_undo: Callable[..., Any]) -> Any:
    held = contents(thing)
    if isinstance(thing, collections.deque):
        on_undo(_refill, thing, list(thing))
        _refill(thing, (new or {}).values())
    elif isinstance(new, dict):
        for name in new.keys() & held.keys():
            value = write_back(held[name], new[name], on_undo)
            if value is not held[name] and not isinstance(thing, nn.Module):
                on_undo(_assign, thing, name, held[name])
                _assign(thing, name, value)
    return thing


def _assign(thing: Any, name: str, value: Any) -> None:
    if inspect.isfunction(thing) and thing.__closure__:
        thing.__closure__[thing.__code__.co_freevars.index(name)].cell_contents = value
    else:
        vars(thing)[name] = value


def _refill(container: Any, items: Any) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, item in items.items():  # a Counter's `update` would add
            container[key] = item
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)
