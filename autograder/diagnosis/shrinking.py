"""Smaller and simpler versions of a script's inputs, which keep the relations between them.

All axes and arguments of one size are cut together, as they are likely the same dimension. A
padded row always keeps its first and its last real position, so that an end token, a mask or a
final state still fits its length.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from autograder.diagnosis.calls import Path, Step, at, with_part
from autograder.diagnosis.scripts import LONGEST_ARRAY, WAVES, Script, references, wave
from autograder.sandbox.trees import leaves, map_leaves
from autograder.sandbox.values import is_array

LONGEST_CUT = 4
CUTS_OF_ONE_LENGTH = 4
# Below this many ids, a cut vocabulary would lose its special tokens.
FEWEST_IDS = 4


def rounded(script: Script) -> Iterator[Script]:
    """With short numbers, the shortest first. Floats in tables are moved, to make a new input."""
    for decimals, bend in ((1, 1.3), (1, 1.0), (3, 1.0)):
        yield _changed(script, lambda given: _rounded(given, decimals, bend))  # noqa: B023


def with_waves(script: Script) -> Script:
    """With a formula in place of each long array of floats."""
    numbers = itertools.cycle(WAVES)

    def replaced(leaf: Any) -> Any:
        if is_array(leaf) and _is_real(leaf) and math.prod(leaf.shape) > LONGEST_ARRAY:
            return _like(leaf, wave(leaf.shape, next(numbers)))
        return leaf

    return _changed(script, lambda given: map_leaves(given, replaced))


def jittered(script: Script) -> Script:
    """With floats that are too close to change a result, unless that rests on a tie."""
    factors = itertools.cycle([1 + 3e-6, 1 - 3e-6, 1.0, 1 - 6e-6, 1 + 6e-6])

    def jitter(leaf: Any) -> Any:
        if is_array(leaf) and _is_real(leaf):
            return _like(
                leaf, _numpy(leaf) * np.resize([next(factors) for _ in range(7)], leaf.shape)
            )
        return leaf

    return _changed(script, lambda given: map_leaves(given, jitter))


def nudged(script: Script) -> Iterator[Script]:
    """With one number among the arguments a little larger."""
    for index, path, value in _values(script):
        if type(value) in (int, float):
            yield _with(script, index, path, value + 1 if type(value) is int else value / 2)


def sizes(script: Script) -> list[int]:
    """The batch first, since it decides which positions are needed. Then the largest.

    A size that stands in a quoted scenario's code could not be cut there.
    """
    found = {size for array in _arrays(script) for size in array.shape}
    found |= {value for _, path, value in _values(script) if type(value) is int and len(path) == 1}
    found -= {int(word) for step in script.steps for word in re.findall(r"\b\d+\b", step.code)}
    batches = _batches(script)
    return sorted((n for n in found if n > 1), key=lambda size: (size not in batches, -size))


def cuts(script: Script, size: int) -> Iterator[Script]:
    """With fewer than `size` of everything that has that size, the fewest first."""
    rows = [each for step in script.steps for each in _lengths(step).values()]
    rows += [(script.lengths, script.width)] if script.lengths is not None else []
    ends = {int(n) - 1 for lengths, width in rows if width == size for n in lengths}
    is_axis = any(size in array.shape for array in _arrays(script))
    choices = sorted({*range(min(size, LONGEST_CUT + 1)), *ends, *[size - 1] * bool(ends)})[:12]
    for count in range(1 if is_axis else 2, min(size, LONGEST_CUT + 1)):
        subsets = (k for k in itertools.combinations(choices, count) if _keeps_ends(k, size, rows))
        tries = CUTS_OF_ONE_LENGTH if ends or size in _batches(script) else 1
        for kept in itertools.islice(subsets, tries):
            yield _cut(script, size, kept, clamp=False)
            if count >= FEWEST_IDS:
                yield _cut(script, size, kept, clamp=True)


def containers(script: Script) -> Iterator[tuple[int, Path]]:
    """The lists, and the tables that are whole arguments, each before those inside it."""
    for index, path, value in _values(script):
        if isinstance(value, list) or (isinstance(value, dict) and len(path) == 1):
            yield index, path


def items_of(script: Script, index: int, path: Path) -> Any:
    return at(script.steps[index].arguments, path)


def without_items(script: Script, index: int, path: Path, gone: range) -> Script:
    """Lists of one length among the arguments lose the same items, as they may run in step."""
    value = items_of(script, index, path)
    if isinstance(value, dict):
        kept = {key: value[key] for place, key in enumerate(value) if place not in gone}
        return _with(script, index, path, kept)
    given = script.steps[index].arguments or {}
    twins = [
        (k,) for k, each in given.items() if isinstance(each, list) and len(each) == len(value)
    ]
    for twin in twins if len(path) == 1 else [path]:
        items = items_of(script, index, twin)
        script = _with(script, index, twin, [x for i, x in enumerate(items) if i not in gone])
    return script


def without(script: Script, number: int) -> Iterator[Script]:
    """Without a step that no other needs, and else without its weights."""
    others = [step for step in script.steps if step.number != number]
    step = next(step for step in script.steps if step.number == number)
    is_needed = any(each.step == number for other in others for each in references(other))
    if step is not script.steps[-1] and script.key not in step.weights:
        if not is_needed:
            yield replace(script, steps=others)
        if step.weights:
            bare = replace(step, weights=())
            yield replace(script, steps=[bare if each is step else each for each in script.steps])


def _cut(script: Script, size: int, kept: Sequence[int], clamp: bool) -> Script:
    def cut_array(array: Any, width: int | None) -> Any:
        numbers = _numpy(array)
        for axis in (axis for axis, length in enumerate(numbers.shape) if length == size):
            numbers = numbers.take(kept, axis)
        if width == size:
            numbers = np.searchsorted(kept, numbers)
        elif clamp and width is None and numbers.dtype.kind == "i" and (numbers < size).all():
            numbers = numbers.clip(max=len(kept) - 1)
        return _like(array, numbers)

    def cut_step(step: Step) -> Step:
        widths = {key: width for key, (_, width) in _lengths(step).items()}

        def cut(value: Any) -> Any:
            if type(value) is int:
                return len(kept) if value == size else value
            return map_leaves(
                value, lambda x: cut_array(x, widths.get(id(x))) if is_array(x) else x
            )

        return replace(
            step, arguments=step.arguments and {k: cut(v) for k, v in step.arguments.items()}
        )

    return replace(
        script,
        steps=list(map(cut_step, script.steps)),
        lengths=None if script.lengths is None else cut_array(script.lengths, script.width),
        width=len(kept) if script.width == size else script.width,
    )


def _keeps_ends(kept: Sequence[int], size: int, rows: Sequence[tuple[Any, int]]) -> bool:
    for lengths, width in rows:
        left = [lengths[row] for row in kept] if len(lengths) == size else lengths
        if width == size and not {0, *(int(length) - 1 for length in left)} <= set(kept):
            return False
    return True


def _lengths(step: Step) -> dict[int, tuple[Any, int]]:
    """The arguments that could be the lengths of an earlier one's rows, and its width, by id."""
    arrays = [leaf for _, leaf in leaves(step.arguments) if is_array(leaf)]
    found = {}
    for place, array in enumerate(arrays):
        if array.ndim == 1 and len(array) and "int" in str(array.dtype) and array.min() > 0:
            nearest = [*arrays[:place][::-1], *arrays[place:]]
            widths = [
                each.shape[1] for each in nearest if each.ndim > 1 and len(each) == len(array)
            ]
            if width := next((width for width in widths if width >= array.max()), None):
                found[id(array)] = array, width
    return found


def _batches(script: Script) -> set[int]:
    return {len(array) for array in _arrays(script)[:1] if array.ndim}


def _rounded(value: Any, decimals: int, bend: float, depth: int = 0) -> Any:
    if is_array(value) and _is_real(value):
        numbers = [_short(number, decimals) for number in _numpy(value).ravel().tolist()]
        return _like(value, np.reshape(numbers, value.shape))
    if not isinstance(value, list | tuple | dict):
        return value
    items = list(value.values() if isinstance(value, dict) else value)
    if depth and items and all(type(item) is float for item in items):
        new = [item**bend if 0 < item < 1 else item for item in items]
        is_distribution = abs(sum(items) - 1) < 1e-9
        new = [_short(item / sum(new) if is_distribution else item, decimals + 1) for item in new]
        if is_distribution:
            new[new.index(max(new))] = round(1 - sum(new) + max(new), 6)
    else:
        new = [_rounded(item, decimals, bend, depth + 1) for item in items]
    return dict(zip(value, new, strict=True)) if isinstance(value, dict) else type(value)(new)


def _short(number: float, decimals: int) -> float:
    """It makes no zero, which may be a special case."""
    return (round(number, decimals) or float(f"{number:.1g}")) if math.isfinite(number) else number


def _values(script: Script) -> Iterator[tuple[int, Path, Any]]:
    """Each argument and each item inside one, with the index of its step."""

    def inside(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
        if isinstance(value, list | tuple | dict):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield (*path, key), item
                yield from inside(item, (*path, key))

    for index, step in enumerate(script.steps):
        yield from ((index, *each) for each in inside(step.arguments, ()))


def _with(script: Script, index: int, path: Path, part: Any) -> Script:
    steps = list(script.steps)
    steps[index] = replace(steps[index], arguments=with_part(steps[index].arguments, path, part))
    return replace(script, steps=steps)


def _changed(script: Script, change: Callable[[Any], Any]) -> Script:
    return replace(script, steps=[replace(s, arguments=change(s.arguments)) for s in script.steps])


def _arrays(script: Script) -> list[Any]:
    """The last step's first."""
    steps = script.steps[::-1]
    return [leaf for step in steps for _, leaf in leaves(step.arguments) if is_array(leaf)]


def _is_real(array: Any) -> bool:
    return str(array.dtype).endswith(("float32", "float64"))


def _numpy(array: Any) -> Any:
    return array.numpy(force=True) if isinstance(array, torch.Tensor) else array


def _like(array: Any, numbers: Any) -> Any:
    copy = np.array(numbers, dtype=_numpy(array).dtype)
    return torch.from_numpy(copy) if isinstance(array, torch.Tensor) else copy
