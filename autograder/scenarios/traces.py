"""A scenario, and the trace that one run of it on a subject leaves."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np
import pytest
import torch
from numpy.typing import NDArray
from torch import nn

from autograder.course.assignment import Assignment
from autograder.errors import GraderError
from autograder.sandbox.failure import Failure
from autograder.sandbox.host import MODULE, normal
from autograder.sandbox.protocol import Backward, Call
from autograder.sandbox.trees import leaves
from autograder.sandbox.values import Box, Exporter, TooLarge, is_array
from autograder.scenarios.pickling import Pickled, pickled, variables
from autograder.scenarios.subjects import (
    TOO_LARGE,
    Argument,
    Arguments,
    Caller,
    Exchange,
    Proxy,
    Subject,
    handle_of,
    serial_numbers,
)

Axes = tuple[str, ...]
UNUSABLE = (
    "What your code returned does not have the form that its docstring states, so the check"
    " could not go on. Look at the number of values, their types and their shapes."
)


@dataclass
class Trace:
    """What a scenario returned, or why it could not, and the calls that it made on the way."""

    value: Any = None
    gradients: dict[str, Any] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)
    parameters: dict[str, tuple[int, ...]] = field(default_factory=dict)
    failure: Failure | None = None
    argument_names: list[list[str]] = field(default_factory=list)  # the reference's, by call


@dataclass(frozen=True)
class Scenario:
    """The function given to `compare`, with all that decides how it is run and compared.

    The last three fields come from its run on the reference, and hold for every other subject.
    """

    function: Callable[[Any], Any]
    assignment: Assignment
    outputs: dict[str, Axes] = field(default_factory=lambda: {"the result": ()})
    lengths: torch.Tensor | None = None
    gradients: bool = False
    tolerance: float = 1e-4
    seed: int = 0
    scope: int = 0
    live: bool = False
    compares_arguments: bool = True
    compares_parameters: bool = True
    as_given: bool = False  # the reference works in the student's precision
    updates: frozenset[Argument] | None = None  # the arguments that a right answer changes
    most_items: float = math.inf  # in a reply

    def run(self, subject: Subject, alter: Callable[[Any], Any] | None = None) -> Trace:
        """`alter` replaces each tensor or other leaf among the arguments."""
        settings = self.settings()
        return self.trace(
            Caller(subject, self.assignment, settings, self.updates, self.most_items, alter)
        )

    def settings(self) -> Call:
        """What all calls of one more run have in common."""
        return Call(
            MODULE,
            Box(None),
            self.seed,
            self.scope,
            next(serial_numbers),
            as_given=self.as_given or self.live,
            report_changes=self.compares_arguments,
            track_gradients=self.gradients,
        )

    def trace(self, caller: Caller) -> Trace:
        """Leaves the scenario's inputs as they were, whatever the subject did to them."""
        trace = Trace(exchanges=caller.exchanges)
        try:
            with caller.undo:
                self._record(caller, trace)
        except Failure as failure:
            trace.failure = failure
        except GraderError:
            raise
        except TooLarge:
            trace.failure = Failure("wrong", TOO_LARGE)
        except (Exception, pytest.fail.Exception) as error:
            # The scenario's own code, such as unpacking a pair, could not use what came back.
            trace.failure = Failure("wrong", UNUSABLE, f"{type(error).__name__}: {error}")
            trace.failure.__cause__ = error
        return trace

    def _record(self, caller: Caller, trace: Trace) -> None:
        def read(leaf: Any) -> Any:
            """An attribute that was only named, such as `model.E.weight`, is fetched now."""
            return caller.read(handle_of(leaf), final=True) if type(leaf) is Proxy else leaf

        value = caller.call(MODULE, *self._live_call) if self.live else caller.run(self.function)
        upstream = self._upstream(value, caller.last_outputs) if self.gradients else None
        trace.value = value if self.live else Exporter(read, final=True).export(value)
        trace.parameters = caller.parameters if self.compares_parameters else {}
        if upstream is not None:
            found = caller.subject.ask(Backward(Box(upstream))).value.value
            trace.gradients = found if isinstance(found, dict) else {}
            for name in () if self.compares_parameters else caller.parameters:
                trace.gradients.pop(name, None)

    @cached_property  # Pickling takes longer than most scenarios, and diagnosis runs one often.
    def _live_call(self) -> tuple[Arguments, Pickled]:
        """A live scenario's arguments are the data that it takes from the test."""
        held = variables(self.function) if isinstance(self.function, FunctionType) else {}
        inputs = {
            name: value
            for name, value in held.items()
            if is_array(value) or isinstance(value, list | tuple | dict | set | nn.Module)
        }
        arguments = (self.function,), inputs
        return arguments, pickled(arguments, self.assignment, Proxy, live=True)

    def named(self, value: Any) -> Iterator[tuple[str, Axes, Any]]:
        """The outputs that `returns` names, or the whole value if it has another form."""
        is_several = isinstance(value, list | tuple) and len(value) == len(self.outputs) > 1
        if is_several or len(self.outputs) == 1:
            values = value if is_several else [value]
            yield from zip(self.outputs, self.outputs.values(), values, strict=True)
        else:
            yield "the result", (), value

    def real_positions(self, axes: Axes, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        """A mask that broadcasts to `shape`, and is False past each row's length."""
        starred = [index for index, axis in enumerate(axes) if axis.endswith("*")]
        if not starred or self.lengths is None or len(axes) != len(shape):
            return None

        def along(values: NDArray[Any], axis: int) -> NDArray[Any]:
            return values.reshape([-1 if index == axis else 1 for index in range(len(shape))])

        if shape[axes.index("B")] != len(self.lengths):
            return None
        steps = np.arange(shape[starred[0]])
        return along(steps, starred[0]) < along(self.lengths.numpy(), axes.index("B"))

    def _upstream(self, value: Any, outputs: list[torch.Tensor]) -> list[torch.Tensor | None]:
        """Random, since the gradient of a plain sum is zero for a softmax, right or wrong."""
        returned = [(axes, leaf) for _, axes, part in self.named(value) for _, leaf in leaves(part)]
        upstream: dict[int, torch.Tensor] = {}
        for index, (axes, leaf) in enumerate(returned):
            if isinstance(leaf, torch.Tensor) and any(leaf is output for output in outputs):
                weights = normal(tuple(leaf.shape), self.seed + index, leaf.is_complex())
                if leaf.numel() == 1:  # one draw could be close to 0, and hide the gradient
                    weights = (
                        weights + 0.5 * weights.sgn() if leaf.is_complex() else 0.5 + abs(weights)
                    )
                real = self.real_positions(axes, leaf.shape)
                upstream[id(leaf)] = weights if real is None else weights * torch.from_numpy(real)
        return [upstream.get(id(output)) for output in outputs]


def parse_returns(returns: str) -> dict[str, Axes]:
    """Each output's axes: "states[B, T*], loss" gives {"states": ("B", "T*"), "loss": ()}."""
    found = re.findall(r"([^,\[\]]+)(?:\[([^\]]*)\])?", returns)
    outputs = {name.strip(): tuple(axes.replace(",", " ").split()) for name, axes in found}
    if any("*" in "".join(axes) and "B" not in axes for axes in outputs.values()):
        raise GraderError(f"a starred axis needs a B axis beside it: {returns}")
    return outputs
