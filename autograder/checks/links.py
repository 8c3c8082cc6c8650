"""A conversation with one subject, and the handles through which a check holds its objects."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from autograder.checks.subjects import Subject
from autograder.host.calls import KIT, MODULE
from autograder.host.seeds import derive_seed
from autograder.remote.failure import Failure
from autograder.wire.messages import Call
from autograder.wire.trees import float_tensors, map_leaves
from autograder.wire.values import Box, Handle

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# A check that loops over a tensor, or unpacks it, makes some 600 bytes of objects for each row.
LONGEST_AXIS = 100_000
_serial_numbers = itertools.count(1)


@dataclass(frozen=True)
class Exchange:
    target: Handle
    arguments: Arguments
    changed: tuple[str, ...]


class Link:
    """Given `within`, this is one run of a scenario inside that link's check."""

    def __init__(
        self,
        subject: Subject,
        seed: int,
        within: "Link | None" = None,
        track_gradients: bool = False,
        alter: Callable[[Any], Any] | None = None,
    ) -> None:
        self.subject = subject
        self._seed = seed
        self._track_gradients = track_gradients
        self._alter = alter or (lambda leaf: leaf)
        self._check: int = within._check if within else next(_serial_numbers)
        self._scenario = next(_serial_numbers) if within else None
        self._calls = 0
        self.exchanges: list[Exchange] = []
        self.parameters: dict[str, tuple[int, ...]] = {}
        self.last_outputs: list[torch.Tensor] = []

    @property
    def module(self) -> "Remote":
        return Remote(self, MODULE)

    @property
    def was_used(self) -> bool:
        return self._calls > 0

    def call(self, target: Handle, arguments: Arguments | None) -> Any:
        """Without arguments, reads the attribute instead."""
        sent = map_leaves(arguments, self._outgoing) if arguments else None
        self._calls += 1
        seed = derive_seed(self._seed, self._calls)
        reply = self.subject.ask(
            Call(target, Box(sent), seed, self._check, self._scenario, self._track_gradients)
        )
        value = map_leaves(reply.value.value, self._incoming)
        if self._scenario and arguments:
            self.exchanges.append(Exchange(target, arguments, reply.changed))
            self.parameters |= reply.parameters
            self.last_outputs = float_tensors(value)
        return value

    def _outgoing(self, leaf: Any) -> Any:
        return handle_of(leaf) if isinstance(leaf, Remote) else self._alter(leaf)

    def _incoming(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and max(leaf.shape, default=0) > LONGEST_AXIS:
            size = f"shape {list(leaf.shape)}; no axis may be longer than {LONGEST_AXIS:,}"
            raise Failure("wrong", f"Your code returned a tensor of {size}.")
        return Remote(self, leaf) if isinstance(leaf, Handle) else leaf


class Remote:
    """An object in the subject. It has no public attribute of its own, to shadow none there."""

    def __init__(self, link: Link, handle: Handle) -> None:
        self._link = link
        self._handle = handle

    def __getattr__(self, name: str) -> "Remote":
        if name.startswith("_"):
            raise AttributeError(name)
        if self._handle == MODULE and name == "kit":
            return Remote(self._link, KIT)
        return Remote(self._link, Handle(self._handle.number, path=(*self._handle.path, name)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._link.call(self._handle, (args, kwargs))

    def __bool__(self) -> bool:
        # Otherwise `assert student.f(x)` would pass for any object at all.
        raise Failure("wrong", "Your code returned an object where a plain value was expected.")


def handle_of(remote: Remote) -> Handle:
    return remote._handle
