"""Follows a wrong result back through a recorded run, to the lines that may have caused it.

The walk stops at values that a right answer also computes. Those are matched here, in the judge,
so that none of them enters a worker.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from autograder.diagnosis.functions import Function, Line
from autograder.diagnosis.recording import Recording, Site, Value, written_by

# A value is the `same` as one of a right answer's, or holds only its numbers `moved` about, or
# holds `new` ones. Of whole numbers it can only be said that they are `other`.
Match = Literal["same", "moved", "new", "other"]
# Two float32 runs of one formula differ by less than this, relative to 0.1 + the value.
CLOSE = 1e-5
MOST_STARTS = 200


class RightValues:
    """All that some right answers computed on one input."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        values = {value: None for recording in recordings for _, value in recording.events}
        self._exact = {value.numbers.tobytes() for value in values}
        rows = [value.numbers for value in values if len(value.fractions)]
        self._numbers = np.concatenate([np.zeros(1, np.float32), *rows])
        self._order = np.argsort(self._numbers)
        self._sorted = self._numbers[self._order]
        self._singles = np.concatenate([np.zeros(0), *(row for row in rows if len(row) == 1)])
        self._matches: dict[Value, Match] = {}

    def match(self, value: Value) -> Match:
        if value not in self._matches:
            self._matches[value] = self._match(value)
        return self._matches[value]

    def has_single(self, value: Value) -> bool:
        """Whether one number is a whole value there, and not just a piece of one."""
        return bool(np.isclose(self._singles, value.numbers, CLOSE, CLOSE / 10).any())

    @np.errstate(all="ignore")
    def _match(self, value: Value) -> Match:
        numbers, fractions = value.numbers, value.fractions
        if numbers.tobytes() in self._exact or not len(numbers):
            return "same"
        if np.isnan(numbers).any() or np.isposinf(numbers).any():
            return "new"
        if not len(fractions):
            return "other"
        margin = CLOSE * (0.1 + abs(fractions))
        lows = np.searchsorted(self._sorted, fractions - margin)
        highs = np.searchsorted(self._sorted, fractions + margin, side="right")
        if (lows == highs).any():
            return "new"
        # A run of a longer value counts too: an answer may take the rows one by one.
        starts = self._order[lows[0] : highs[0]][:MOST_STARTS] - np.argmax(numbers == fractions[0])
        starts = starts[(starts >= 0) & (starts + len(numbers) <= len(self._numbers))]
        runs = self._numbers[starts[:, None] + np.arange(len(numbers))]
        alike = (runs == numbers) | (abs(runs - numbers) <= CLOSE * (0.1 + abs(numbers)))
        return "same" if alike.all(axis=1).any() else "moved"


@dataclass(eq=False)
class Event:
    """A value, with the events that it was made of, and those that decided whether it was made.

    If it is the call of an attribute, `layer` has the event that set that.
    """

    time: int
    site: Site
    value: Value
    inputs: list["Event"] = field(default_factory=list)
    conditions: list["Event"] = field(default_factory=list)
    layer: list["Event"] = field(default_factory=list)

    @property
    def line(self) -> Line:
        return self.site.line

    @property
    def computes(self) -> bool:
        """Whether it makes a value, and does not just hand one on."""
        return self.site.role != "argument" and all(
            each.value is not self.value for each in self.inputs
        )


class Flow:
    """The events of one run, linked. Variables are followed by name, and arguments by value."""

    def __init__(self, recording: Recording) -> None:
        self.events: list[Event] = []
        self.unfinished: Event | None = None  # the innermost statement that began and never ended
        self._open: dict[Function, Event] = {}
        self._pending: dict[Function, list[Event]] = defaultdict(list)
        self._writers: dict[tuple[Function | None, str], Event] = {}
        self._latest: dict[Value | ast.AST, Event] = {}
        self._exits: dict[Function, dict[ast.AST, Event]] = defaultdict(dict)
        self._returned: list[Event] = []
        for time, (site, value) in enumerate(recording.events):
            self.events.append(event := Event(time, site, value))
            getattr(self, f"_link_{site.role}")(event, site.function, site.node)
            if site.role != "begins":
                self._latest[value] = event
        if self._open:
            self.unfinished = max(self._open.values(), key=lambda event: event.time)
            self.unfinished.inputs = self._pending[self.unfinished.site.function] + self._returned

    def results(self) -> list[Event]:
        """The statements whose work no other one takes up: they return it, or leave it behind."""
        used = {each for event in self.events for each in event.inputs}
        return [
            e for e in self.events if e not in used and (_returns(e) or _changes(e.site.node, e))
        ]

    def _link_argument(self, event: Event, function: Function, node: ast.arg) -> None:
        if len(event.value.numbers) and (source := self._latest.get(event.value)):
            passed = [e for each in self._pending.values() for e in each if e.value is event.value]
            if passed or _returns(source) or len(event.value.fractions):
                event.inputs = passed[-1:] or [source]
        self._writers[function, node.arg] = event

    def _link_begins(self, event: Event, function: Function, node: ast.stmt) -> None:
        self._open[function] = event
        self._pending[function] = []

    def _link_value(self, event: Event, function: Function, node: ast.expr) -> None:
        pending = self._pending[function]
        while pending and node in function.code.ancestors(pending[-1].site.node):
            event.inputs.append(pending.pop())
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            event.layer += filter(None, [self._writers.get((None, node.func.attr))])
        if isinstance(node, ast.Name):
            event.inputs += filter(None, [self._writers.get((function, node.id))])
        elif isinstance(node, ast.Attribute):
            event.inputs += filter(None, [self._writers.get((None, node.attr))])
        elif isinstance(node, ast.Call) and self._returned:
            inner = [each for each in self._returned if not pending or each.time > pending[-1].time]
            whole = [each for each in inner if each.value is event.value]
            event.inputs = whole[-1:] or event.inputs + inner
            self._returned = []
        pending.append(event)

    def _link_done(self, event: Event, function: Function, node: ast.stmt) -> None:
        self._open.pop(function, None)
        event.inputs, self._pending[function] = self._pending[function], []
        if isinstance(node, ast.For) and not event.inputs and node in self._latest:
            event.inputs = self._latest[node].inputs
        event.conditions = [
            self._latest[n] for n in function.code.ancestors(node) if n in self._latest
        ]
        for name, keeps in written_by(node):
            before = self._writers.get((function, name.id))
            if keeps and before:
                event.inputs = [*event.inputs, before]
            if before or not keeps:
                self._writers[function, name.id] = event
        for target in getattr(node, "targets", ()):
            if isinstance(target, ast.Attribute):
                self._writers[None, target.attr] = event
        self._latest[node] = event
        if isinstance(node, ast.If) and any(isinstance(each, _JUMPS) for each in node.body):
            self._exits[function][node] = event
        if isinstance(node, ast.Return):
            event.conditions += self._exits.pop(function, {}).values()
            self._returned.append(event)

    def _link_end(self, event: Event, function: Function, node: ast.stmt) -> None:
        self._open.pop(function, None)
        self._returned.append(event)


_JUMPS = (ast.Break, ast.Continue, ast.Return)


def _returns(event: Event) -> bool:
    return event.site.role == "done" and isinstance(event.site.node, ast.Return)


def _changes(node: ast.AST, event: Event) -> bool:
    return event.site.role == "done" and any(keeps for _, keeps in written_by(node))


def behind(
    roots: Iterable[Event], is_cleared: Callable[[Event], bool] = lambda _: False
) -> list[Event]:
    """The events that lead to the roots, in order, short of those that are cleared."""
    found: set[Event] = set()
    waiting = list(roots)
    while waiting:
        event = waiting.pop()
        if event not in found and not is_cleared(event):
            found.add(event)
            waiting += event.inputs + event.conditions
    return sorted(found, key=lambda event: event.time)


def is_right(event: Event, right: RightValues) -> bool:
    """A piece picked out of a right value proves nothing, since it may be the wrong piece."""
    value, node = event.value, event.site.node
    if event.site.role != "value" or not event.computes or right.match(value) != "same":
        return False
    if isinstance(node, ast.Subscript | ast.Attribute | ast.Name | ast.Tuple):
        return False
    if len(value.numbers) == 1:
        return len(value.fractions) > 0 and right.has_single(value)
    return len(value.fractions) > 0 or (len(value.numbers) > 5 and bool(np.ptp(value.numbers)))


def lines_of(events: Iterable[Event]) -> list[Line]:
    return list(dict.fromkeys(event.line for event in events if event.site.role != "argument"))


def deciding(site: Site) -> list[Line]:
    """Each `if` around a site, innermost first, and then each that could have left before it."""
    function = site.function
    above = [site.node, *function.code.ancestors(site.node)]
    exits = [
        node
        for node in ast.walk(function.node)
        if isinstance(node, ast.If)
        and isinstance(node.body[-1], _JUMPS)
        and function.code.parent(node) in above
        and function.place(node) < site.line
    ]
    tests = [*(node for node in above if isinstance(node, ast.If)), *exits[::-1]]
    return list(dict.fromkeys(map(function.place, tests)))


def right_lines(recording: Recording, right: RightValues) -> set[Line]:
    """Those that bind, change or return numbers, and only such as a right answer computes too."""
    results = [(s.line, v) for s, v in recording.events if s.role == "done" and len(v.numbers)]
    return {line for line, _ in results} - {n for n, v in results if right.match(v) != "same"}


def cuts_of_the_graph(events: Sequence[Event]) -> Iterator[Event]:
    """Where numbers that had a gradient go on without one."""
    for event in events:
        is_numbers = event.value.kind.startswith("float") or event.value.kind == "sequence"
        if event.site.role == "value" and is_numbers and len(event.value.fractions):
            had = any(each.value.has_gradient for each in event.inputs)
            is_packed = event.value.kind == "sequence" and not _unpacks(event.site.node)
            if had and not event.value.has_gradient and not is_packed:
                yield event


def _unpacks(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "tolist"


def first_difference(one: Recording, other: Recording) -> int | None:
    """The first event at which two runs of the same code part."""
    for time, ((site, value), (other_site, other_value)) in enumerate(
        zip(one.events, other.events, strict=False)
    ):
        if site is not other_site:
            return time - 1
        if value.numbers.tobytes() != other_value.numbers.tobytes():
            return time
    return None


def end_alike(one: Recording, other: Recording) -> bool:
    """Whether two runs of the same code go the same way, and have the same results."""

    def ending(recording: Recording) -> tuple[list[Site], list[bytes]]:
        flow = Flow(recording)
        results = [*filter(_returns, flow.events), *flow.results()]
        return [site for site, _ in recording.events], [e.value.numbers.tobytes() for e in results]

    return ending(one) == ending(other)


def overwriting(recording: Recording) -> list[Line]:
    """The line that overwrites an argument, after the one that gave it another name, if any."""
    event = Flow(recording).events[recording.overwrites]
    arguments = {value for site, value in recording.events if site.role == "argument"}
    statement = event.site.node
    written = {name.id for name, keeps in written_by(statement) if keeps}
    aliases = [
        each
        for each in event.inputs
        if each.site.role == "done"
        and each.value in arguments
        and written & {name.id for name, _ in written_by(each.site.node)}
    ]
    return lines_of([*aliases[-1:], event])
