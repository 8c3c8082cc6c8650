"""Pickles what a check sends to a subject: any argument, or a whole live scenario.

Pickle is safe in this one direction, since the judge is trusted. But student code can read all
that is sent, so the hidden suite goes only as far as it is used, and the solution never does.
"""

import contextlib
import dis
import functools
import inspect
import io
import operator
import pickle
import re
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import cloudpickle  # type: ignore[import-untyped]
import torch
from torch import nn

from autograder.course.assignment import Assignment
from autograder.errors import GraderError
from autograder.sandbox.host import leaf_tensor, local_file, part
from autograder.sandbox.trees import is_flat
from autograder.sandbox.values import Record, is_array

ORACLE_VALUE = re.compile(r"(^|_)(expected|oracle|solution)(_|$)", re.IGNORECASE)
ORACLE_FUNCTION = re.compile(rf"{ORACLE_VALUE.pattern}|(^|_)(ref|reference|naive)(_|$)", re.I)
LIBRARIES = ("torch", "numpy", "scipy")


def is_plain(value: Any, proxy: type) -> bool:
    """Whether the wire carries it as it is, with no pickle."""
    if type(value) is dict:
        return is_plain(list(value), type(None)) and is_plain(list(value.values()), proxy)
    if type(value) in (list, tuple, set, Record):
        within = type(None) if type(value) is set else proxy
        return is_flat(value) or all(is_plain(item, within) for item in value)
    if type(value) in (proxy, bytes, complex) or is_flat([value]):
        return True
    return is_array(value) and getattr(value, "layout", torch.strided) == torch.strided


def codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of each function within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def names_used(function: FunctionType) -> set[str]:
    """The globals and the attributes that it names."""
    return {name for code in codes(function.__code__) for name in code.co_names}


def variables(function: FunctionType) -> dict[str, Any]:
    """What it takes from outside: globals, its closure and its default arguments."""
    scope = function.__globals__
    found = {name: scope[name] for name, *_ in _chains(function) if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not bound yet
            found[name] = cell.cell_contents
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    return found | {
        each.name: each.default for each in parameters if each.default is not each.empty
    }


def _chains(function: FunctionType) -> Iterator[list[str]]:
    """Each dotted name that it reads, such as ["torch", "optim", "SGD"]. A local's starts empty."""
    for code in codes(function.__code__):
        chain: list[str] = []
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chain = [*(chain or [""]), step.argval]
            elif step.opname != "EXTENDED_ARG":
                yield from [chain] if chain else []
                is_free = (
                    step.opname == "LOAD_DEREF" and step.argval in function.__code__.co_freevars
                )
                chain = [step.argval] if is_free or step.opname == "LOAD_GLOBAL" else []


class Pickled(NamedTuple):
    """Arguments as they are sent, and of the hidden suite's code in them its files and strings."""

    content: bytes
    parts: list[Any]
    files: tuple[str, ...]
    texts: set[str]


def pickled(value: Any, assignment: Assignment, proxy: type, live: bool = False) -> Pickled:
    """Raises GraderError for what cannot be sent, or may not."""
    return _Pickler(assignment, proxy, live).pickled(value)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Tensors, arrays and proxies go beside the pickle, as its `parts`.

    So a slice takes none of its base along, and the subject can give each its own precision.
    """

    def __init__(self, assignment: Assignment, proxy: type, live: bool) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._assignment, self._proxy = assignment, proxy
        self._what = "the live scenario" if live else "an argument"
        self._live = live
        self._functions: list[FunctionType] = []  # of the hidden suite
        self._parts: list[Any] = []

    def pickled(self, value: Any) -> Pickled:
        try:
            self.dump(value)
        except (TypeError, pickle.PicklingError, RecursionError) as error:
            advice = "make it inside a scenario that has live=True"
            raise GraderError(f"{self._what} cannot be sent ({error}): {advice}") from error
        if self._live:
            self._refuse_oracles()
        sent = (code for function in self._functions for code in codes(function.__code__))
        texts = {each for code in sent for each in code.co_consts if isinstance(each, str)}
        files = "<scenario>", *{str(_file_of(function)) for function in self._functions}
        return Pickled(self._file.getvalue(), self._parts, files, texts)

    def reducer_override(self, thing: Any) -> Any:
        if in_subject := getattr(type(thing), "_in_subject", None):  # see checks/mirrors.py
            return operator.getitem, ([in_subject(thing)], 0)
        if type(thing) is self._proxy or (is_array(thing) and is_plain(thing, self._proxy)):
            if isinstance(thing, torch.Tensor) and _has_more_than_values(thing):
                gradient = thing.grad if thing.is_leaf else None
                is_parameter = isinstance(thing, nn.Parameter)
                return leaf_tensor, (thing.detach(), is_parameter, thing.requires_grad, gradient)
            self._parts.append(thing)
            return part, (len(self._parts) - 1,)
        if isinstance(thing, Path) and thing.is_absolute():
            return local_file, (str(thing), self._content(thing))
        if isinstance(thing, FunctionType | type | ModuleType):
            if self._is_hidden(thing):
                if isinstance(thing, ModuleType):
                    return SimpleNamespace, (), self._used_members(thing)
                if isinstance(thing, FunctionType):
                    self._functions.append(thing)
        elif _is_test(thing) and self._is_hidden(type(thing)):
            blank = unittest.TestCase if isinstance(thing, unittest.TestCase) else SimpleNamespace
            return blank, (), self._used_members(thing, besides=blank)
        elif inspect.ismethod(thing) and _is_test(thing.__self__):
            return functools.partial, (thing.__func__, thing.__self__)
        return super().reducer_override(thing)

    def _content(self, path: Path) -> bytes:
        if not path.is_file():
            raise GraderError(
                f"{self._what} holds the path {path}, and the code can be sent only a file that"
                " exists: have it write to a relative path, inside a scenario that has live=True"
            )
        if path.resolve().is_relative_to(self._assignment.solution_folder):
            self._refuse(f"the solution's {path.name}", "pass a file from hidden/ or tmp_path")
        return path.read_bytes()

    def _is_hidden(self, thing: Any) -> bool:
        """Whether it is the hidden suite's, and so goes by value. Refuses what may not go."""
        if isinstance(thing, ModuleType):
            name, module = thing.__name__, None
        else:
            name = getattr(thing, "__module__", None) or ""
            module = sys.modules.get(name)
        home = _file_of(module or thing)
        file = _file_of(thing) if isinstance(thing, FunctionType) else home
        is_solution = file.is_relative_to(self._assignment.solution_folder)
        if is_solution or name.partition(".")[0] == self._assignment.name:
            self._refuse(f"the solution's `{thing.__name__}`", "reach the code under test as `m`")
        if name.startswith("autograder.checks"):
            used = "student" if isinstance(thing, type) else thing.__name__
            raise GraderError(
                f"{self._what} uses `{used}`, which works only in the judge: use it outside,"
                " and reach the code under test as `m`"
            )
        if module and home.is_relative_to(self._assignment.hidden_folder):
            cloudpickle.register_pickle_by_value(module)
        return file.is_relative_to(self._assignment.hidden_folder)

    def _used_members(self, owner: Any, besides: type = object) -> dict[str, Any]:
        """Of a test's `self` or a helper module, only what the code being sent names."""
        waiting = {name for function in self._functions for name in names_used(function)}
        members: dict[str, Any] = {}
        while waiting:
            name = waiting.pop()
            if name not in members and hasattr(owner, name) and not hasattr(besides, name):
                members[name] = getattr(owner, name)
                function = getattr(members[name], "__func__", members[name])
                waiting |= names_used(function) if isinstance(function, FunctionType) else set()
        return members

    def _refuse_oracles(self) -> None:
        """Refuses what is visibly a right answer: by its name, or as a library's own version."""
        parts = self._assignment.manifest.parts
        graded = {name.partition(".")[0] for each in parts for name in each.definitions}
        advice = "return what the code computes, and `compare` holds that against the solution's"
        asked, from_libraries = set(), {}
        for helper in self._functions[1:]:
            if ORACLE_FUNCTION.search(helper.__name__):
                self._refuse(f"`{helper.__name__}`, by its name an oracle", advice)
        for function in self._functions:
            held = variables(function)
            for name in filter(ORACLE_VALUE.search, held):
                self._refuse(f"`{name}`, by its name an oracle", advice)
            for root, *attributes in _chains(function):
                value = held.get(root)
                home = (
                    value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
                )
                if str(home).partition(".")[0] in LIBRARIES and not is_array(value):
                    from_libraries[[root, *attributes][-1]] = ".".join([root, *attributes])
                elif root not in held:
                    asked |= graded.intersection(attributes)
        for name in asked:
            if name in from_libraries:
                self._refuse(f"`{from_libraries[name]}`, an oracle for `{name}`", advice)
            if any(function.__qualname__ == name for function in self._functions):
                self._refuse(f"the suite's own `{name}`, an oracle", advice)

    def _refuse(self, secret: str, advice: str) -> NoReturn:
        raise GraderError(f"{self._what} holds {secret}, and student code could read it: {advice}")


def _file_of(thing: Any) -> Path:
    """Where a function or a module was written. A copy's code object no longer says."""
    scope = thing.__globals__ if isinstance(thing, FunctionType) else vars(thing)
    return Path(scope.get("__file__") or "")


def _is_test(thing: Any) -> bool:
    return isinstance(thing, unittest.TestCase) or type(thing).__name__.startswith("Test")


def _has_more_than_values(tensor: torch.Tensor) -> bool:
    is_parameter = isinstance(tensor, nn.Parameter)
    return is_parameter or tensor.requires_grad or tensor.grad is not None
