"""Narrows a wrong run down to the few lines between its last right values and its first wrong."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from autograder.diagnosis.flow import (
    Event,
    Flow,
    RightValues,
    behind,
    cuts_of_the_graph,
    is_right,
    lines_of,
)
from autograder.diagnosis.functions import Line
from autograder.diagnosis.grafts import Grafts, RightRun, Series, series_of
from autograder.diagnosis.mutations import last_name
from autograder.diagnosis.recording import Recording, Value, written_by
from autograder.report.model import Evidence
from autograder.scenarios.differences import Comparison

MOST_LINES = 3
MOST_MISPLACED = 6


class Suspects(NamedTuple):
    """The likeliest line comes first. Only with `evidence` are they few and sure enough to show."""

    lines: list[Line]
    evidence: Evidence | None = None


def gradient_suspects(recording: Recording) -> Suspects:
    events = behind(Flow(recording).results())
    cuts = lines_of(cuts_of_the_graph(events))
    return Suspects(cuts, "cuts") if 0 < len(cuts) <= MOST_LINES else _all_of(events)


def value_suspects(
    recording: Recording, runs: Sequence[RightRun], seen: Comparison | None
) -> Suspects:
    """`seen` is the comparison that was recorded, if its values can be matched."""
    return _Narrowing(recording, runs, seen).suspects()


class _Narrowing:
    def __init__(
        self, recording: Recording, runs: Sequence[RightRun], seen: Comparison | None
    ) -> None:
        flow = Flow(recording)
        self._raising = flow.unfinished
        self._ends = self._roots = [flow.unfinished] if flow.unfinished else flow.results()
        self._right = RightValues(run.recording for run in runs)
        self._grafts = Grafts(seen, recording, runs) if seen else None
        self._series = series_of(recording)
        self._harmless: set[Value] = set()

    def suspects(self) -> Suspects:
        is_explained = bool(self._grafts) and self._cut_off_what_follows()
        if self._grafts and (holders := self._misplaced()):
            return Suspects(lines_of([*_telling(holders), *behind(self._ends)[::-1]]))
        events = self._behind(self._roots)
        odd = self._odd(events)
        new = [event for event in odd if self._right.match(event.value) == "new"]
        first, whole = self._raising or next(iter(new + odd), None), _all_of(behind(self._ends))
        is_sure = is_explained or self._raising
        # Whole numbers match, and differ, by chance.
        if first is None or (whole.evidence and not (is_sure or new)):
            return whole
        before = self._behind([first])
        lines = lines_of(_telling([first, *self._odd(before), *odd]))
        if is_sure and len(lines) <= MOST_LINES and (self._raising or not _reads_state(first)):
            nearby = [*lines_of(first.layer), *_unproved(first, before)]
            # An error is often about shapes, which come from whole numbers further back.
            nearby += lines_of(filter(_makes_numbers, before[::-1])) if self._raising else []
            lines = list(dict.fromkeys([*lines, *nearby, *_feeders(first)]))
            return Suspects(lines[:MOST_LINES], "departs")
        return Suspects(list(dict.fromkeys([*lines, *lines_of([*before[::-1], *events])])))

    def _cut_off_what_follows(self) -> bool:
        """Moves the roots back to the first value that explains the wrong result, if one does."""
        assert self._grafts
        events = self._behind(self._roots)
        tried: set[Series] = set()
        for event in self._odd(events):
            if (series := self._series.get(event.site)) and series not in tried:
                tried.add(series)
                effect = self._grafts.effect(series)
                if effect == "explains":
                    self._roots = [event]
                    return True
                self._harmless.update(series if effect == "harmless" else ())
        return False

    def _misplaced(self) -> list[Event]:
        """Where a right value is picked and handed on, if it is the wrong one for its use."""
        assert self._grafts
        events = self._behind(self._roots)[::-1]
        last_uses: dict[Series, Event] = {}
        for event in events:
            if event.site in self._series and self._right.match(event.value) == "same":
                last_uses.setdefault(self._series[event.site], event)
        for series, event in list(last_uses.items())[:MOST_MISPLACED]:
            if self._grafts.effect(series, is_misplaced=True) == "explains":
                holders = [each for each in events if each.value is event.value]
                makers = [each for each in behind([event]) if _makes_numbers(each)]
                return holders if any(map(_makes_numbers, holders)) else holders + makers[-1:]
        return []

    def _behind(self, roots: Sequence[Event]) -> list[Event]:
        return behind(roots, lambda e: is_right(e, self._right) or e.value in self._harmless)

    def _odd(self, events: Sequence[Event]) -> list[Event]:
        """Those that make a value which no right answer has. First weights come last."""
        odd = [e for e in events if _makes_numbers(e) and self._right.match(e.value) != "same"]
        return sorted(odd, key=lambda event: event.site.function.is_constructor)


def _all_of(events: Sequence[Event]) -> Suspects:
    lines = lines_of(_telling(events[::-1]))
    return Suspects(lines, "makes" if 0 < len(lines) <= MOST_LINES else None)


def _makes_numbers(event: Event) -> bool:
    is_junk = "empty" in last_name(getattr(event.site.node, "func", event.site.node)).split("_")
    is_value = event.site.role == "value" and len(event.value.numbers) > 0
    return is_value and event.computes and not is_junk


def _reads_state(event: Event) -> bool:
    """Whether it draws on a table that is changed along the way, as an optimizer's state is.

    What is in there may be right for another call than this one, and so look right.
    """
    changes = (e for e in behind([event]) if e.site.role == "done" and e.value.kind == "collection")
    return any(keeps for each in changes for _, keeps in written_by(each.site.node))


def _unproved(first: Event, before: Sequence[Event]) -> list[Line]:
    """The nearest line that feeds the event with what only looks right, and the `if` around it."""
    function = first.site.function
    feeding = [e for e in before if _makes_numbers(e) and e.value.kind not in ("int", "sequence")]
    tests = [node for node in function.code.ancestors(first.site.node) if isinstance(node, ast.If)]
    nearest = [line for line in lines_of(feeding[::-1]) if line != first.line]
    return [*nearest[:1], *map(function.place, tests[:1])]


def _feeders(first: Event) -> list[Line]:
    """The nearest lines that hand the event its inputs. A right value may be the wrong one here."""
    found, layer = list[Event](), [first]
    while layer and len(lines_of(found)) <= MOST_LINES:
        layer = sorted({each for event in layer for each in event.inputs}, key=lambda e: -e.time)
        found += layer
    return lines_of(_telling(found))


def _telling(events: Sequence[Event]) -> Sequence[Event]:
    """Without the lines that only return variables, unless there are no others."""

    def only_returns(event: Event) -> bool:
        nodes = [event.site.node, *event.site.function.code.ancestors(event.site.node)]
        statement = next(node for node in nodes if isinstance(node, ast.stmt))
        plain = ast.Return | ast.Tuple | ast.Name | ast.Load
        return all(isinstance(node, plain) for node in ast.walk(statement))

    events = [event for event in events if event.site.role != "argument"]
    return [event for event in events if not only_returns(event)] or events
