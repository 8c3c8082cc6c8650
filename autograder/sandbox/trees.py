"""Walks over nested lists, tuples, sets and dicts. All that they hold is a leaf."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

PLAIN = {type(None), bool, int, float, str}
# Named, since each `list | tuple` in a function would be built again for every item.
_SEQUENCES, _COLLECTIONS, _CONTAINERS = (list, tuple), (list, tuple, set), (list, tuple, set, dict)


def is_flat(items: Iterable[Any]) -> bool:
    """Whether all are numbers, strings or None. A long list is spared a walk in Python that way."""
    return PLAIN.issuperset(map(type, items))


def map_leaves(value: Any, change: Callable[[Any], Any], objects_only: bool = False) -> Any:
    """A copy with new lists, tuples, sets and dicts, in which `change` has replaced all else.

    With `objects_only`, `change` is not asked about a list of numbers or strings.
    """
    if not isinstance(value, _CONTAINERS):
        return change(value)
    if isinstance(value, _SEQUENCES):
        skips = objects_only and is_flat(value)
        items = value if skips else [map_leaves(item, change, objects_only) for item in value]
        return list(items) if isinstance(value, list) else getattr(value, "_make", tuple)(items)
    if isinstance(value, set):
        return set(value)
    changed = copy.copy(value)
    for key, item in value.items():
        changed[key] = map_leaves(item, change, objects_only)
    return changed


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with the subscripts that lead to it, such as "[0]['U']"."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]")
    else:
        yield path, value


def objects(value: Any) -> Iterator[Any]:
    """The leaves that are no numbers, strings or None, with those in sets and among keys."""
    if isinstance(value, dict):
        value = [list(value), list(value.values())]
    if not isinstance(value, _COLLECTIONS):
        if type(value) not in PLAIN:
            yield value
    elif not is_flat(value):
        for item in value:
            yield from objects(item)


def count_items(value: Any, enough: float = math.inf) -> int:
    """How many items all its containers hold. The count stops once it is past `enough`.

    Ten numbers of an array count as one, since a scenario may loop over them.
    """
    count, waiting = 0, [value]
    while waiting and count <= enough:
        items = waiting.pop()
        if isinstance(items, _CONTAINERS):
            count += len(items)
            inner = items.values() if isinstance(items, dict) else items
            if not is_flat(inner):
                waiting += inner
        elif isinstance(shape := getattr(items, "shape", None), tuple):
            count += math.prod(shape) // 10
    return count
