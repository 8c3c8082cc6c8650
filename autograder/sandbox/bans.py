"""Banned calls: what each name in a manifest stands for, and noticing it as it runs.

A ban is feedback, not a security boundary: code in the worker can switch it off.
"""

import difflib
import dis
import functools
import inspect
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from autograder.errors import CourseError

# Where a name without dots is looked for. A function is also replaced in each of these.
HOMES = (
    *("torch", "torch.autograd", "torch.distributions", "torch.fft", "torch.linalg", "torch.nn"),
    *("torch.nn.functional", "torch.nn.init", "torch.nn.utils", "torch.nn.utils.rnn"),
    *("torch.optim", "torch.optim.lr_scheduler", "torch.special", "torch.func", "torch.Tensor"),
    *("numpy", "numpy.fft", "numpy.linalg", "numpy.random", "numpy.lib.stride_tricks"),
    "numpy.ndarray",
)
USUAL_ALIASES = {
    "np": "numpy",
    "F": "torch.nn.functional",
    **{name: f"torch.{name}" for name in ("nn", "optim", "autograd", "Tensor")},
    "lr_scheduler": "torch.optim.lr_scheduler",
}
# A call from one of these counts as a call by whoever called them.
GO_BETWEENS = ("torch", "einops", "contextlib")
# A copy of what `torch._VF` looks operators up in, since torch's own cannot be changed.
_OPERATOR_TABLE = SimpleNamespace(
    **dict(inspect.getmembers(vars(torch._VF)["vf"], inspect.isbuiltin))
)


@dataclass(frozen=True)
class Target:
    """A function or class, and where it was found."""

    home: Any
    name: str
    library: str

    @property
    def value(self) -> Any:
        return getattr(self.home, self.name)


def check_bans(names: Iterable[str]) -> None:
    """Raises CourseError for all names that could not be enforced."""
    problems = []
    for name in dict.fromkeys(names):
        if not targets(name):
            known = {target.name for found in _index().values() for target in found}
            close = difflib.get_close_matches(name.rpartition(".")[2], known, n=1, cutoff=0.8)
            hint = f" (is it `{close[0]}`?)" if close and not name.endswith(close[0]) else ""
            problems.append(f"`{name}`{hint}")
    if problems:
        raise CourseError(
            f"assignment.toml bans {', '.join(problems)}, but no call of such a function, layer or"
            " optimizer can be noticed. Write a name of torch's or NumPy's, or the dotted path of"
            " a function in a package that is installed"
        )


@functools.cache
def targets(name: str) -> list[Target]:
    """All that a ban covers. In torch, a layer goes with its functions and operators."""
    first, dot, rest = name.partition(".")
    path, _, last = f"{USUAL_ALIASES.get(first, first)}.{rest}".rpartition(".")
    if not dot:
        found = [t for t in _index()[_canonical(name)] if t.library == "torch" or t.name == name]
        is_operator = not found and callable(getattr(torch.ops.aten, name, None))
        return [Target(torch.ops.aten, name, "torch")] if is_operator else found
    try:
        named = Target(pkgutil.resolve_name(path), last, path.partition(".")[0])
        if not _can_be_noticed(named):
            return []
    except (ImportError, AttributeError):
        return []
    sisters = [t for t in targets(last) if t.library == named.library and t != named]
    # numpy.linalg.outer is numpy.outer's sister, but numpy.random.power is not numpy.power's.
    is_apart = named.library == "numpy" and path.endswith("random")
    return [named, *(t for t in sisters if not is_apart and t.home is not np.random)]


@functools.cache
def _index() -> dict[str, list[Target]]:
    index = defaultdict(list)
    for path in HOMES:
        home = pkgutil.resolve_name(path)
        owners = home.__mro__ if isinstance(home, type) else [home]
        for name in {name for owner in owners for name in vars(owner) if name[0] != "_"}:
            if _can_be_noticed(target := Target(home, name, path.partition(".")[0])):
                index[_canonical(name)].append(target)
    for optimizer in [t for found in index.values() for t in found if t.home is torch.optim]:
        # Its update is also a function, which `torch.optim` itself does not show.
        name = optimizer.name.lower()
        for path in ("torch.optim._functional", optimizer.value.__module__):
            if inspect.isfunction(getattr(home := pkgutil.resolve_name(path), name, None)):
                index[_canonical(name)].append(Target(home, name, "torch"))
    return index


@functools.cache
def back_doors() -> dict[str, list[Target]]:
    """Every function and tensor method through which an operator is called, private or not."""
    built_in = (getattr(torch._C, name) for name in ("_nn", "_fft", "_linalg", "_special"))
    index = defaultdict(list)
    for home in (torch, torch.Tensor, _OPERATOR_TABLE, *built_in):
        for owner in home.__mro__[:-1] if isinstance(home, type) else [home]:
            for name, value in vars(owner).items():
                if callable(value) and not isinstance(value, type):
                    index[_canonical(name)].append(Target(home, name, "torch"))
    return index


def _can_be_noticed(target: Target) -> bool:
    value = target.value
    if isinstance(value, type):
        return bool(_telling_methods(value))
    is_patchable = isinstance(target.home, ModuleType) or inspect.isfunction(value)
    is_watched = target.home is torch.Tensor or target.home is np.ndarray
    return callable(value) and (is_patchable or is_watched or target.library == "torch")


def _telling_methods(cls: type) -> list[str]:
    """Those whose call is a use of the class. Only to make a layer is none."""
    is_layer = issubclass(cls, torch.nn.Module) and cls.forward is not torch.nn.Module.forward
    names = ["forward"] if is_layer else ["__init__", "step"]
    return [name for name in names if inspect.isfunction(getattr(cls, name, None))]


@functools.cache
def _canonical(name: str) -> str:
    """One spelling for a layer and its operators: RNNCell and rnn_tanh_cell, say."""
    letters = name.split(".")[0].replace("_", "").lower()
    prefixes = "special|native|mkldnn|fused|safe|linalg"
    return re.sub(rf"^({prefixes})|(?<=^rnn)(tanh|relu)|loss$", "", letters)


class BannedCall(BaseException):
    """Not an Exception, so that a student's `except Exception` lets it through."""

    def __init__(self, ban: str, library: str, called: str) -> None:
        super().__init__(f"{library}.{called}")
        self.ban = ban


class Bans:
    """Notices a worker's banned calls, under whatever name they were imported.

    Make it before the student's code is loaded: it replaces the banned functions, and the methods
    of banned classes. A tensor's built-in methods and operators are seen by a function mode, and an
    array's by a profiler. Each of those slows all code, and so runs only if a ban needs it.
    """

    def __init__(
        self, everywhere: Collection[str], in_parts: Iterable[str], student_files: Collection[str]
    ) -> None:
        self._everywhere, self._student_files = tuple(everywhere), student_files
        self._in_force: tuple[str, ...] = ()
        self._is_watching = False
        self._caught: BannedCall | None = None
        self._operators: dict[str, list[str]] = defaultdict(list)  # bans, by canonical name
        self._array_methods: dict[str, list[str]] = defaultdict(list)
        banned_by: dict[Target, list[str]] = defaultdict(list)
        for ban in dict.fromkeys([*everywhere, *in_parts]):
            for target in targets(ban):
                banned_by[target].append(ban)
        for target, bans in banned_by.items():
            self._guard(target, bans)
        doors = [door for name in self._operators for door in back_doors().get(name, ())]
        self._needs_mode = any(inspect.ismethoddescriptor(door.value) for door in doors)
        if self._operators and not self._needs_mode:
            self._guard_back_doors(doors)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises a BannedCall at the end, even if a bare `except` swallowed it."""
        if self._is_watching:  # a stand-in has called back
            yield
            return
        self._is_watching, self._in_force, self._caught = True, self._everywhere, None
        if self._array_methods:
            sys.setprofile(self._profile)
        try:
            with _Operators(self._notice_operator) if self._needs_mode else nullcontext():
                yield
        finally:
            if self._array_methods:
                sys.setprofile(None)
            self._is_watching, self._in_force = False, ()
            if self._caught:
                raise self._caught

    def call(self, function: Callable[..., Any], bans: Collection[str], *call: Any) -> Any:
        """Calls a graded definition under its part's further bans. `call` is (args, kwargs)."""
        before = self._in_force
        if self._is_watching:
            self._in_force = (*before, *bans)
        try:
            return function(*call[0], **call[1])
        finally:
            self._in_force = before

    def _guard(self, target: Target, bans: list[str]) -> None:
        value = target.value

        def guarded(original: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(original)
            def guard(*args: Any, **kwargs: Any) -> Any:
                self._notice(bans, target.library, target.name, sys._getframe(1))
                return original(*args, **kwargs)

            if isinstance(original, np.ufunc):  # np.add.at, np.maximum.accumulate
                methods = ("reduce", "accumulate", "reduceat", "outer", "at")
                vars(guard).update({name: guarded(getattr(original, name)) for name in methods})
            return guard

        if target.library == "torch":
            self._operators[_canonical(target.name)] += bans
        if target.home is np.ndarray or (target.library, target.name) == ("numpy", "matmul"):
            self._array_methods[target.name] += bans
        if isinstance(value, type):
            for method in _telling_methods(value):
                setattr(value, method, guarded(getattr(value, method)))
        elif isinstance(target.home, ModuleType) and target.home is not torch.ops.aten:
            guard, written_in = guarded(value), sys.modules.get(getattr(value, "__module__", ""))
            for home in (target.home, written_in if inspect.isfunction(value) else None):
                if getattr(home, target.name, None) is value:
                    setattr(home, target.name, guard)
        elif target.library != "torch" and inspect.isfunction(value):
            setattr(target.home, target.name, guarded(value))

    def _guard_back_doors(self, doors: Iterable[Target]) -> None:
        """Replaces the banned operators under torch's private names too, and in `torch.ops`."""

        def guarded(original: Callable[..., Any], name: str = "") -> Callable[..., Any]:
            @functools.wraps(original)
            def guard(*args: Any, **kwargs: Any) -> Any:
                self._notice_operator(name or args[0].__name__, sys._getframe(1))
                return original(*args, **kwargs)

            return guard

        for door in doors:
            setattr(door.home, door.name, guarded(door.value, door.name))
        vars(torch._C)["_VariableFunctions"] = vars(torch._VF)["vf"] = _OPERATOR_TABLE
        for cls in (torch._ops.OpOverloadPacket, torch._ops.OpOverload):
            cls.__call__ = guarded(cls.__call__)  # type: ignore[method-assign]

    def _notice_operator(self, name: str, frame: FrameType) -> None:
        if bans := self._operators.get(_canonical(name)):
            self._notice(bans, "torch", name.split(".")[0].strip("_"), frame)

    def _profile(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function.__name__ in self._array_methods:
            if isinstance(function.__self__, np.ndarray):
                name = function.__name__
                self._notice(self._array_methods[name], "numpy", name, frame)
        elif event == "call" and "matmul" in self._array_methods:
            is_students = frame.f_code.co_filename in self._student_files
            if is_students and _multiplies_matrices(frame.f_code):
                self._notice(self._array_methods["matmul"], "numpy", "matmul", frame)

    def _notice(self, bans: list[str], library: str, called: str, frame: FrameType) -> None:
        """Raises if one of the bans is in force, and the call from `frame` is the student's."""
        broken = [ban for ban in bans if ban in self._in_force]
        if not broken:
            return
        while frame.f_back and frame.f_code is not Bans.call.__code__ and _goes_between(frame):
            if library != "torch" and frame.f_globals is not globals():
                return
            frame = frame.f_back
        # The kit, a live scenario and the harness may use what the student may not.
        file = frame.f_code.co_filename
        if file in self._student_files or file == "<string>" or frame.f_code is Bans.call.__code__:
            ban = max(broken, key=lambda ban: ban.rpartition(".")[2] == called)
            self._caught = self._caught or BannedCall(ban, library, called)
            raise self._caught


class _Operators(TorchFunctionMode):
    def __init__(self, notice: Callable[[str, FrameType], None]) -> None:
        super().__init__()
        self._notice = notice

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self._notice(getattr(func, "__name__", ""), sys._getframe(1))
        return func(*args, **kwargs) if kwargs else func(*args)


def _goes_between(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__", "")
    return module == __name__ or module.partition(".")[0] in GO_BETWEENS


@functools.cache
def _multiplies_matrices(code: CodeType) -> bool:
    steps = dis.get_instructions(code)
    return any("MATRIX_MULTIPLY" in step.opname or step.argrepr in ("@", "@=") for step in steps)
