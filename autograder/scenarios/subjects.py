"""What a check runs on, and how it calls that.

A subject is the student's code behind a worker, or staff's own code in the judge. A check holds
the subject's objects as proxies, and a caller turns each use of one into a request.
"""

import contextlib
import inspect
import itertools
import math
import random
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import FrameType, ModuleType
from typing import Any, NoReturn, Protocol

import numpy as np
import torch
from msgspec.structs import replace

from autograder.course.assignment import Assignment
from autograder.errors import GraderError
from autograder.report.text import UNEXPECTED
from autograder.sandbox.arguments import by_name, state, write_back
from autograder.sandbox.failure import Failure, catchable_as
from autograder.sandbox.host import KIT, MODULE, Host, derive_seed
from autograder.sandbox.protocol import Backward, Call, Message, Returned
from autograder.sandbox.trees import count_items, map_leaves
from autograder.sandbox.values import Box, Handle, float_tensors, is_array
from autograder.scenarios.pickling import Pickled, is_plain, pickled

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Argument = tuple[tuple[str, ...], str]  # a function's path, and a position or a keyword
# A check that loops over a tensor, or unpacks it, makes some 600 bytes of objects for each row.
LONGEST_AXIS = 100_000
TOO_LARGE = "Your code returned far more values than this check needs. Does a generator never end?"
serial_numbers = itertools.count(1)


class Subject(Protocol):
    on_gpu: bool

    def ask(self, request: Message) -> Returned: ...

    def keep_secret(self) -> None: ...


class LocalSubject:
    """The reference, or a known mistake. One of those may loop for ever, so calls are timed."""

    on_gpu = False

    def __init__(
        self, module: ModuleType, kit: ModuleType, dtype: torch.dtype, cpu_seconds: float
    ) -> None:
        self.host = Host(module, kit, dtype)
        self._cpu_seconds = cpu_seconds

    def ask(self, request: Message) -> Returned:
        assert isinstance(request, Call | Backward), "uploaded weights are opened only in a worker"
        try:
            with self._borrowing_the_judge():
                if isinstance(request, Call):
                    return self.host.call(request)
                return self.host.backward(request)
        except Failure:
            raise
        except Exception as error:
            text = f"{type(error).__name__}: {error}"
            raise catchable_as(type(error).__name__)("raised", text, text) from error

    def keep_secret(self) -> None:
        """Nothing that staff's code prints is shown."""

    def argument_names(self, target: Handle) -> list[str]:
        function = self.host.find(target)
        if not isinstance(function, type):
            function = getattr(function, "forward", function)
        with contextlib.suppress(ValueError, TypeError):  # a built-in has no signature
            return list(inspect.signature(function).parameters)
        return []

    @contextlib.contextmanager
    def _borrowing_the_judge(self) -> Iterator[None]:
        """Leaves the check's own random numbers and settings as a call to a worker would."""
        of_torch, of_numpy, of_python = (
            torch.get_rng_state(),
            np.random.get_state(),
            random.getstate(),
        )
        has_gradients = torch.is_grad_enabled()
        signal.signal(signal.SIGVTALRM, _time_out)
        signal.setitimer(signal.ITIMER_VIRTUAL, self._cpu_seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            torch.set_default_dtype(torch.float32)
            torch.set_grad_enabled(has_gradients)
            torch.set_rng_state(of_torch)
            np.random.set_state(of_numpy)
            random.setstate(of_python)


def _time_out(*_: Any) -> NoReturn:
    raise Failure("timed_out", "It ran out of time.")


@dataclass(frozen=True)
class Exchange:
    """One call of a scenario, with the state of each argument that it left changed."""

    target: Handle
    before: dict[str, Any]
    changed: dict[str, Any]


class Caller:
    """Makes the calls of one check's plain asserts, or of one run of a scenario.

    - Each request is `settings` with a target, arguments and a seed of its own.
    - A subject only ever has copies. What it does to one is repeated on the original if the
      argument is among `updates`, or if that is None. Closing `undo` takes all that back.
    - No Handle leaves here and no Proxy is sent.
    """

    def __init__(
        self,
        subject: Subject,
        assignment: Assignment,
        settings: Call,
        updates: Collection[Argument] | None = None,
        most_items: float = math.inf,
        alter: Callable[[Any], Any] | None = None,
    ) -> None:
        self.subject, self.settings, self.updates = subject, settings, updates
        self._assignment, self._most_items = assignment, most_items
        self._alter = alter or (lambda leaf: leaf)
        self.calls = 0
        self.items = 0  # of the largest reply
        self.updated: set[Argument] = set()
        self.undo = contextlib.ExitStack()
        self.exchanges: list[Exchange] = []
        self.parameters: dict[str, tuple[int, ...]] = {}
        self.last_outputs: list[torch.Tensor] = []

    @property
    def module(self) -> "Proxy":
        return Proxy(self, MODULE)

    def run(self, scenario: Callable[[Any], Any]) -> Any:
        return scenario(self.module)

    def read(self, target: Handle, final: bool = False) -> Any:
        return self._ask(replace(self.settings, target=target, final=final))[0]

    def call(self, target: Handle, arguments: Arguments, live: Pickled | None = None) -> Any:
        """With `live`, which is their pickle, the arguments are a scenario and its variables."""
        request = replace(self.settings, target=target, final=bool(live))
        if not live and is_plain(arguments, Proxy):
            request.arguments = Box(map_leaves(arguments, self._outgoing))
        else:
            request.pickled, parts, *_ = live or pickled(arguments, self._assignment, Proxy)
            request.arguments = Box((list(map(self._outgoing, parts)), {}))
            request.live = live.files if live else ()
        given = by_name(*arguments)
        value, reply = self._ask(request)
        if reply.assertion is not None:
            # The worker could have written anything there, so only the author's own words count.
            words = reply.assertion if live and reply.assertion in live.texts else UNEXPECTED
            if reply.assertion.startswith("Your code should raise"):
                words = "Your code should raise an error here, but does not."
            raise Failure("wrong", words, f"AssertionError: {reply.assertion}")
        changed = self._incoming(reply.changed.value) if reply.changed else {}
        changed = {n: changed[n] for n in given if n in changed} if type(changed) is dict else {}
        if self.settings.scenario:
            before = state(given) if self.settings.report_changes else {}
            self.exchanges.append(Exchange(target, before, changed))
            self.parameters |= reply.parameters
            self.last_outputs = float_tensors(value) if self.settings.track_gradients else []
        for name in () if live else changed:
            if self.updates is None or (target.path, name) in self.updates:
                self.updated.add((target.path, name))
                write_back(given[name], changed[name], self.undo.callback)
        return value

    def notice(self, use: str, handle: Handle, frame: FrameType) -> None:
        """Hears of each use of a proxy that no request follows: a look-up, `==` and the like."""

    def _ask(self, request: Call) -> tuple[Any, Returned]:
        self.calls += 1
        request.seed = derive_seed(self.settings.seed, self.calls)
        reply = self.subject.ask(request)
        if self.settings.scenario:
            whole = [reply.value.value, reply.changed and reply.changed.value]
            self.items = max(self.items, count_items(whole, self._most_items))
        if reply.too_large or self.items > self._most_items:
            raise Failure("wrong", TOO_LARGE)
        return self._incoming(reply.value.value), reply

    def _outgoing(self, leaf: Any) -> Any:
        if type(leaf) is not Proxy:
            return self._alter(leaf)
        if leaf._caller.subject is not self.subject and leaf._handle.number > KIT.number:
            raise GraderError(
                "an object made by `student` cannot go into a scenario: make it by `m`"
            )
        return leaf._handle

    def _incoming(self, value: Any) -> Any:
        def received(leaf: Any) -> Any:
            if is_array(leaf) and max(leaf.shape, default=0) > LONGEST_AXIS:
                size = f"shape {list(leaf.shape)}; no axis may be longer than {LONGEST_AXIS:,}"
                raise Failure("wrong", f"Your code returned a tensor of {size}.")
            return Proxy(self, replace(leaf, path=())) if isinstance(leaf, Handle) else leaf

        return map_leaves(value, received, objects_only=True)


class Proxy:
    """An object in the subject. It has no public attribute of its own, to shadow none there."""

    _caller: Caller
    _handle: Handle

    def __init__(self, caller: Caller, handle: Handle) -> None:
        vars(self).update(_caller=caller, _handle=handle)

    def __getattr__(self, name: str) -> "Proxy":
        if name.startswith("_"):
            raise AttributeError(name)
        if self._handle == MODULE and name == "kit":
            return Proxy(self._caller, KIT)
        handle = Handle(self._handle.number, path=(*self._handle.path, name))
        self._caller.notice("look-up", handle, sys._getframe(1))
        return Proxy(self._caller, handle)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._caller.call(self._handle, (args, kwargs))

    def __bool__(self) -> bool:
        # Otherwise `assert student.f(x)` would pass for any object at all.
        raise Failure("wrong", "Your code returned an object where a plain value was expected.")

    def __setattr__(self, name: str, value: Any) -> None:
        self._caller.notice("assignment", self._handle, sys._getframe(1))

    def __eq__(self, other: object) -> bool:
        self._caller.notice("==", self._handle, sys._getframe(1))
        return self is other

    __hash__ = object.__hash__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        self._caller.notice("isinstance", self._handle, sys._getframe(1))
        return Proxy


def handle_of(proxy: Proxy) -> Handle:
    return proxy._handle
