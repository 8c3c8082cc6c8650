"""Experiments on a loaded module, for diagnosis: other code for its functions, and scripts.

The judge calls these methods like any of the module's own, in a worker or on a right answer.
"""

import contextlib
import functools
import marshal
import random
import signal
import zlib
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# A function's file and first line, and the marshalled code that takes the place of its own.
Rewrite = tuple[str, int, bytes]
# The global through which rewritten code reaches the Recorder.
RECORDER = "__recorder__"
LARGEST_VALUE = 2000
MOST_ITEMS = 200
Numbers = NDArray[np.float32]


class Overtime(BaseException):
    """Not an Exception, so that a student's `except Exception` lets it through."""


class Workbench:
    def __init__(self, module: ModuleType, kit: ModuleType) -> None:
        self._module, self._kit = module, kit
        self._originals: list[tuple[FunctionType, Any]] = []
        self._recorder = Recorder(0, False, False)

    def rewrite(
        self,
        rewrites: Sequence[Rewrite],
        cpu_seconds: float = 0.0,
        recorder: "Recorder | None" = None,
    ) -> None:
        """Undoes the last rewrites, and makes these. Their code may run for `cpu_seconds`."""
        while self._originals:
            function, original = self._originals.pop()
            function.__code__ = original
        for file, line, code in rewrites:
            for function in self._functions.get((file, line), ()):
                self._originals.append((function, function.__code__))
                function.__globals__[RECORDER] = recorder
                with contextlib.suppress(ValueError):  # it needs other cells than the old code
                    function.__code__ = marshal.loads(code)
        if cpu_seconds:
            signal.signal(signal.SIGVTALRM, self._interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds, cpu_seconds)

    def record(self, rewrites: Sequence[Rewrite], events: int, stir: bool, guard: bool) -> None:
        """Puts in code that reports to a new Recorder, which takes the other arguments."""
        self._recorder = Recorder(events, stir, guard)
        self.rewrite(rewrites, recorder=self._recorder)

    def recorded(self) -> tuple[Any, ...]:
        self.rewrite(())
        recorder, self._recorder = self._recorder, Recorder(0, False, False)
        return recorder.report()

    def run(self, script: str, names: Mapping[str, Sequence[str]]) -> Any:
        """What the script leaves in `yours`. It gets `kit`, and these paths into the module."""
        scope: dict[str, Any] = {
            name: functools.reduce(getattr, path, self._module) for name, path in names.items()
        }
        scope |= {"torch": torch, "np": np, "kit": self._kit, "__name__": "example"}
        exec(compile(script, "example", "exec", dont_inherit=True), scope)
        return scope["yours"]

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        codes = [function.__code__ for function, _ in self._originals]
        while frame:
            if frame.f_code in codes:
                raise Overtime
            frame = frame.f_back

    @functools.cached_property
    def _functions(self) -> dict[tuple[str, int], list[FunctionType]]:
        found: dict[tuple[str, int], list[FunctionType]] = {}
        waiting: list[Any] = [self._module]
        seen = {id(self._module): self._module}
        while waiting:
            if isinstance(thing := waiting.pop(), FunctionType):
                place = thing.__code__.co_filename, thing.__code__.co_firstlineno
                found.setdefault(place, []).append(thing)
            new = {id(each): each for each in _held_by(thing, self._module) if id(each) not in seen}
            seen |= new
            waiting += new.values()
        return found


def _held_by(thing: Any, module: ModuleType) -> Iterator[Any]:
    """What may lead to more functions of the module, of its package or of the student's helpers."""

    def is_own(name: object) -> bool:
        return str(name).partition(".")[0] == module.__name__

    if isinstance(thing, ModuleType):
        yield from vars(thing).values() if is_own(thing.__name__) else ()
    elif isinstance(thing, type):
        if is_own(thing.__module__):
            yield from (*vars(thing).values(), *thing.__bases__)
    elif isinstance(thing, FunctionType):
        yield from thing.__globals__.values() if is_own(thing.__module__) else ()
        yield vars(thing).get("__wrapped__")
        for cell in thing.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                yield cell.cell_contents
    elif isinstance(thing, property):
        yield thing.fget
    elif isinstance(thing, staticmethod | classmethod):
        yield thing.__func__


class Recorder:
    """Notes the values that instrumented code computes, each as a flat row of numbers.

    With `stir`, every function draws a random number as it starts, so that code which depends on
    chance goes another way. With `guard`, it notes the first node after which an argument differs.
    """

    def __init__(self, most_events: int, stir: bool, guard: bool) -> None:
        self._most_events, self._stir, self._guard = most_events, stir, guard
        self._room = 25 * most_events
        self._events: list[tuple[int, int]] = []
        self._indices: dict[tuple[Any, ...], int] = {}
        self._rows: list[Numbers] = []
        self._arguments: list[tuple[Any, object]] = []
        self._overwrites = -1

    def see(self, node: int, value: Any = None) -> Any:
        if not self._is_full:
            self._events.append((node, self._index(value)))
            if any(self._mark(argument) != mark for argument, mark in self._arguments):
                self._overwrites, self._arguments, self._guard = len(self._events) - 1, [], False
        return value

    def enter(self, node: int, argument: Any) -> None:
        if self._stir:
            torch.rand(()), random.random(), np.random.rand()
        known = len(self._rows)
        self.see(node, argument)
        if self._guard and len(self._rows) > known:  # so the code itself did not compute it
            self._arguments.append((argument, self._mark(argument)))

    def report(self) -> tuple[Any, ...]:
        """(node and value of each event, each value's form, their rows joined, two findings)."""
        forms = [(*key[:3], len(row)) for key, row in zip(self._indices, self._rows, strict=True)]
        numbers = torch.from_numpy(np.concatenate([np.zeros(0, np.float32), *self._rows]))
        events = torch.tensor(self._events, dtype=torch.int32).view(-1, 2)
        return events, forms, numbers, self._overwrites, not self._is_full

    @property
    def _is_full(self) -> bool:
        return len(self._events) >= self._most_events or self._room < 0

    def _mark(self, argument: Any) -> object:
        """Changes when the argument does. A tensor too large to record counts its writes."""
        is_large = isinstance(argument, torch.Tensor) and argument.numel() > LARGEST_VALUE
        return argument._version if is_large else self._index(argument)

    def _index(self, value: Any) -> int:
        kind, shape = _form(value)
        row = _row(value, depth=0)
        has_gradient = isinstance(value, torch.Tensor) and value.requires_grad
        key = kind, shape, has_gradient, row.tobytes()
        if key not in self._indices:
            self._indices[key] = len(self._rows)
            self._rows.append(row)
            self._room -= len(row) + 10
        return self._indices[key]


def _form(value: Any) -> tuple[str, tuple[int, ...]]:
    if isinstance(value, torch.Tensor):
        numbers = "bool" if value.dtype is torch.bool else "int"
        return f"{'float' if value.is_floating_point() else numbers} tensor", tuple(value.shape)
    if isinstance(value, np.ndarray):
        return f"{ {'f': 'float', 'b': 'bool'}.get(value.dtype.kind, 'int') } array", value.shape
    kinds = {
        "bool": (bool, np.bool_),
        "int": (int, np.integer),
        "float": (float, np.floating),
        "str": str,
        "sequence": (list, tuple),
        "collection": (dict, set),
        "none": type(None),
    }
    return next((kind for kind in kinds if isinstance(value, kinds[kind])), "object"), ()  # type: ignore[arg-type]


_EMPTY = np.zeros(0, np.float32)


@np.errstate(all="ignore")
def _row(value: Any, depth: int) -> Numbers:
    """Empty for what is too large, or holds no numbers. Text stands as a checksum."""
    if isinstance(value, torch.Tensor | np.ndarray):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # sparse, say
            array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
            return array.real.astype(np.float32).ravel() if array.size <= LARGEST_VALUE else _EMPTY
    elif isinstance(value, int | float | np.integer | np.floating | np.bool_):
        with contextlib.suppress(OverflowError):
            return np.array([value], np.float32)
    elif isinstance(value, str):
        return np.array([zlib.crc32(value[:100].encode(errors="replace")) % 2**20], np.float32)
    elif isinstance(value, list | tuple | dict | set) and len(value) <= MOST_ITEMS and depth < 4:
        items = value.items() if isinstance(value, dict) else value
        rows = [_row(item, depth + 1) for item in items]
        if isinstance(value, dict | set):
            rows.sort(key=lambda row: row.tobytes())
        if sum(map(len, rows)) <= LARGEST_VALUE:
            return np.concatenate([_EMPTY, *rows])
    return _EMPTY
