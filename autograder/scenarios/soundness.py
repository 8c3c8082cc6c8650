"""Runs a scenario on the reference, and refuses one whose result would not show what it seems to.

A scenario that is not live holds copies and proxies. Plain Python that leans on shared objects
would give the same empty answer for every subject, and so pass them all. Each such case is the
author's error, found here before any student's code is run.
"""

import contextlib
import dataclasses
import dis
import itertools
import math
import os
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import Any, NoReturn

import torch
from torch.overrides import TorchFunctionMode

from autograder.errors import GraderError
from autograder.sandbox.arguments import by_name, contents, copied
from autograder.sandbox.failure import Failure
from autograder.sandbox.host import KIT, unpickle
from autograder.sandbox.protocol import Call, Message, Returned
from autograder.sandbox.trees import leaves, objects
from autograder.sandbox.values import Box, Handle, is_array, kind_of
from autograder.scenarios.differences import Comparison, is_comparable
from autograder.scenarios.pickling import Pickled, codes, names_used, pickled, variables
from autograder.scenarios.subjects import (
    TOO_LARGE,
    Argument,
    Arguments,
    Caller,
    LocalSubject,
    Proxy,
    handle_of,
)
from autograder.scenarios.traces import Scenario, Trace

# What a copy of a tensor says about itself, and not about the subject's.
OF_THE_COPY = {"grad_fn", "requires_grad", "is_leaf", "is_contiguous", "stride", "_base"}
OF_THE_COPY |= {"data_ptr", "storage", "untyped_storage", "is_set_to", "_version"}
VARIABLE_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")
IS = dis.opmap["IS_OP"]
MOST_JUNK_CALLS = 1000


@dataclasses.dataclass(frozen=True)
class Expected:
    """The reference's trace, and what it says about how to run the scenario on other subjects."""

    trace: Trace
    as_given: bool
    updates: frozenset[Argument]
    most_items: int

    def applied_to(self, scenario: Scenario) -> Scenario:
        return dataclasses.replace(
            scenario, as_given=self.as_given, updates=self.updates, most_items=self.most_items
        )


def run_reference(scenario: Scenario, reference: LocalSubject) -> Expected:
    """In float64, unless dtypes matter to the scenario or the solution. Raises GraderError."""
    function = scenario.function
    names_dtype = isinstance(function, FunctionType) and "dtype" in names_used(function)
    is_narrow = scenario.as_given or scenario.live or names_dtype or not scenario.tolerance
    for as_given in (True,) if is_narrow else (False, True):
        scenario = dataclasses.replace(scenario, as_given=as_given, updates=None)
        inspector = _Inspector(scenario, reference)
        trace = scenario.trace(inspector)
        if not inspector.saw_dtype and not (trace.failure and trace.failure.__cause__):
            break
    trace.argument_names = [reference.argument_names(each.target) for each in trace.exchanges]
    if not scenario.live:
        for use in itertools.chain(inspector.lost, inspector.afterwards(trace)):
            raise GraderError(
                f"the scenario {use}, but it has only copies and proxies of the code's objects:"
                " pass live=True to compare"
            )
    if trace.failure:
        _refuse_failure(scenario, trace.failure)
    _refuse_uncomparable(scenario, trace)
    if scenario.gradients and all(gradient is None for gradient in trace.gradients.values()):
        raise GraderError("gradients=True, but the scenario returns nothing that has a gradient")
    if not inspector.calls or _passes_junk(scenario, trace):
        raise GraderError(
            "the scenario gives the same result whatever the code does, so it cannot fail: return"
            " what the code computes, and pass live=True if it works on shared objects or `.grad`"
        )
    # An answer's own design may be wordier than the solution's, and a list may stand for ids.
    most_items = 10_000 + 20 * (inspector.items + inspector.elements)
    return Expected(trace, as_given, frozenset(inspector.updated), most_items)


def _refuse_failure(scenario: Scenario, failure: Failure) -> NoReturn:
    if failure.symptom == TOO_LARGE:
        cause = "it returns too many values, or a generator without an end"
        advice = "" if scenario.live else "; to take a few from one, pass live=True to compare"
    else:
        cause = str(failure)
        advice = "" if scenario.live else "; if it needs the code's real objects, pass live=True"
    raise GraderError(f"the scenario fails on the reference: {cause}{advice}") from failure


def _refuse_uncomparable(scenario: Scenario, trace: Trace) -> None:
    for name, _, value in scenario.named(trace.value):
        for leaf in itertools.filterfalse(is_comparable, objects(value)):
            handle = handle_of(leaf) if type(leaf) is Proxy else leaf
            kind = handle.kind if isinstance(handle, Handle) else type(leaf).__name__
            raise GraderError(
                f"the scenario returns an object of type `{kind}` in {name}, which cannot be"
                " compared: return tensors, arrays or plain values that are made from it"
            )


class _Junk:
    """A subject whose every answer is an object of no use."""

    on_gpu = False

    def __init__(self) -> None:
        self._asked = itertools.count()

    def ask(self, request: Message) -> Returned:
        if next(self._asked) > MOST_JUNK_CALLS:
            raise Failure("timed_out", "The scenario waits for the code to do something.")
        return Returned(Box(Handle(KIT.number + 1)))

    def keep_secret(self) -> None:
        """It prints nothing."""


def _passes_junk(scenario: Scenario, expected: Trace) -> bool:
    """A truth value or a word may agree with junk's by chance, so those results are not tried."""
    if scenario.gradients or any(each.changed for each in expected.exchanges):
        return False
    if any(isinstance(leaf, bool | str) for _, leaf in leaves(expected.value)):
        return False
    if scenario.live:  # a copy, since a live scenario is free to change what it holds
        content, parts, *_ = pickled(scenario.function, scenario.assignment, Proxy)
        function = unpickle(content, list(map(copied, parts)))
        scenario = dataclasses.replace(scenario, function=function, live=False)
    try:
        with torch.random.fork_rng(devices=[]):
            junk = scenario.run(_Junk())
    except GraderError:
        return False
    junk.exchanges = []
    return Comparison.of(scenario, expected, junk).worst <= 1


class _Inspector(Caller):
    """Calls the reference, and lists in `lost` what the scenario does that copies cannot show."""

    def __init__(self, scenario: Scenario, reference: LocalSubject) -> None:
        super().__init__(reference, scenario.assignment, scenario.settings())
        self._scenario, self._host = scenario, reference.host
        self._hidden = f"{scenario.assignment.hidden_folder}{os.sep}"
        self._watch = _Watch(self._see_operator)
        self._is_running = self._broke_a_graph = False
        self._sent: dict[int, Any] = {}  # by id, and kept so that the ids stay theirs
        self._returned: dict[int, Any] = {}
        self._given: list[dict[str, Any]] = []
        self._unused: set[tuple[int, tuple[str, ...]]] = set()
        self._result: Any = None
        self.lost: list[str] = []
        self.saw_dtype = False
        self.elements = 0  # of the largest reply's arrays

    def run(self, scenario: Callable[[Any], Any]) -> Any:
        self._is_running = True
        try:
            with self._watch:
                self._result = super().run(scenario)
                return self._result
        finally:
            self._is_running = False

    def read(self, target: Handle, final: bool = False) -> Any:
        self._use(target)
        return self._received(super().read(target, final))

    def call(self, target: Handle, arguments: Arguments, live: Pickled | None = None) -> Any:
        with self._watch.paused(self._is_running):
            given = [
                each
                for leaf in objects(arguments)
                for each in (leaf, *objects(contents(leaf) if not is_array(leaf) else ()))
            ]
            tensors = [each for each in given if torch.is_tensor(each)]
            self._sent |= {id(each): each for each in tensors}
            self._given.append(by_name(*arguments))
            self.saw_dtype |= any(kind_of(each).tag == "dtype" for each in given)
            for handle in (target, *(handle_of(each) for each in given if type(each) is Proxy)):
                self._use(handle)
            value = super().call(target, arguments, live)
            self._broke_a_graph |= any(each.requires_grad for each in tensors)
            return self._received(value)

    def _ask(self, request: Call) -> tuple[Any, Returned]:
        sent = self._sent.values() if request.arguments.value and not request.live else ()
        if not any(each.is_leaf and each.grad is not None for each in sent):
            return super()._ask(request)

        def see(name: str, *_: Any) -> None:
            if name == "grad":
                self.lost.append("passes a tensor whose `.grad` the code reads")

        with _Watch(see):
            return super()._ask(request)

    def notice(self, use: str, handle: Handle, frame: FrameType) -> None:
        code = frame.f_code
        if not code.co_filename.startswith(self._hidden):
            return
        if use == "look-up":
            self._unused.discard((handle.number, handle.path[:-1]))
            if handle.number > KIT.number or "hasattr" in code.co_names:
                self._unused.add((handle.number, handle.path))
        elif use == "isinstance":
            classes = {each.__name__ for each in type(self._host.find(handle)).__mro__}
            if not classes.isdisjoint(code.co_names):
                self.lost.append("asks for an object's class")
        else:
            self.lost.append("sets an attribute" if use == "assignment" else "uses == on an object")

    def afterwards(self, trace: Trace) -> Iterator[str]:
        """What can be told only when the run is over."""
        if trace.failure:
            return
        for _, path in self._unused:
            yield f"looks at `{'.'.join(path)}` without calling or returning it"
        result = {id(each) for each in (self._result, *objects(self._result))}
        if isinstance(self._result, list | tuple):
            result |= set(map(id, self._result))
        for call, name in self._host.changed_later():
            argument = self._given[call][name]
            if not result.isdisjoint(map(id, (argument, *objects(argument)))):
                yield "returns an argument that the code keeps and changes in a later call"
        function = self._scenario.function
        names = names_used(function) if isinstance(function, FunctionType) else ()
        passed = (each for each in objects(self._given) if type(each) is not Proxy)
        if "training" in names and any(isinstance(each, torch.nn.Module) for each in passed):
            yield "reads `training` of a module that it has passed"
        if _tests_identity(function):
            yield "uses `is` or `id` on what it passes or gets back"

    def _use(self, handle: Handle) -> None:
        self._unused.discard((handle.number, handle.path))

    def _received(self, value: Any) -> Any:
        arrays = list(filter(is_array, objects(value)))
        self._returned |= {id(each): each for each in arrays}
        self.elements = max(self.elements, sum(math.prod(each.shape) for each in arrays))
        return value

    def _see_operator(self, name: str, first: Any, result: Any) -> None:
        has_crossed = id(first) in self._sent or id(first) in self._returned
        if name == "backward" and self._broke_a_graph:
            self.lost.append("back-propagates through a call")
        elif name == "grad" and has_crossed and result is None:
            self.lost.append("reads a `.grad` that only the code could have set")
        elif name in OF_THE_COPY and id(first) in self._returned:
            self.lost.append(f"reads `{name}` of a result")
        elif name == "requires_grad" and id(first) in self._sent:
            self.lost.append("reads `requires_grad` of what it has passed")
        elif name == "dtype" and has_crossed:
            self.saw_dtype = True


class _Watch(TorchFunctionMode):
    """Tells `see` of each operator or tensor attribute: its name, first argument and result."""

    def __init__(self, see: Callable[[str, Any, Any], None]) -> None:
        super().__init__()
        self._see = see

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        name = getattr(func.__self__, "__name__", "") if name == "__get__" else name
        result = None
        try:
            result = func(*args, **(kwargs or {}))
            return result
        finally:
            self._see(name, args[0] if args else None, result)

    @contextlib.contextmanager
    def paused(self, is_on: bool) -> Iterator[None]:
        """For speed: the reference's own operators are many, and mostly of no interest."""
        if is_on:
            self.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        try:
            yield
        finally:
            if is_on:
                self.__enter__()  # type: ignore[no-untyped-call]


def _tests_identity(function: Any) -> bool:
    """Whether it asks if something `is` a variable that holds data, or takes an `id`."""
    if not isinstance(function, FunctionType):
        return False
    names = names_used(function)
    if "id" not in names and not any(IS in code.co_code[::2] for code in codes(function.__code__)):
        return False
    held = variables(function)
    for code in codes(function.__code__):
        for load, test in itertools.pairwise(dis.get_instructions(code)):
            if (load.opname, load.argval) == ("LOAD_GLOBAL", "id") and "id" not in held:
                return True
            if test.opname != "IS_OP" or not load.opname.startswith(VARIABLE_LOADS):
                continue
            if load.argval in held:
                if is_array(held[load.argval]) or isinstance(held[load.argval], list | dict | set):
                    return True
            elif load.opname != "LOAD_GLOBAL" and names.isdisjoint({"type", "dtype"}):
                return True
    return False
