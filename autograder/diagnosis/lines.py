"""Finds the student's lines that make a part wrong. A wrong line is worse than none.

The answer runs once with every value recorded. That may show the line outright: where chance comes
in, or where an argument is overwritten. Else it gives the suspects, at which small edits are tried
first. One that mends the answer proves its line. Failing that, the suspects are shown if they are
few.
"""

import ast
import contextlib
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from autograder.diagnosis.flow import (
    RightValues,
    deciding,
    end_alike,
    first_difference,
    overwriting,
    right_lines,
)
from autograder.diagnosis.functions import Function, Line, reached
from autograder.diagnosis.grafts import RightRun, cost_of
from autograder.diagnosis.recording import Instrumented, Recording
from autograder.diagnosis.repairs import Repair, repairs
from autograder.diagnosis.suspects import MOST_LINES, Suspects, gradient_suspects, value_suspects
from autograder.diagnosis.trials import RightAnswer, Trials, on_workbench
from autograder.report.model import Check, Evidence
from autograder.sandbox.failure import Failure
from autograder.sandbox.workbench import Rewrite
from autograder.scenarios.differences import Comparison, Gap
from autograder.scenarios.subjects import Subject

MOST_RIGHT_ANSWERS = 5
MOST_EVENTS, MOST_RIGHT_EVENTS = 8000, 20_000
# For edits, in the units of `cost_of`. A student who is told the mistake's name needs a line less.
MOST_WORK, MOST_WORK_IF_NAMED = 8000, 200
# Of that, for finding other lines once an edit has mended the answer.
SHARE_OF_RIVALS = 0.15
EDIT_CPU_SECONDS = 0.25


@dataclass(frozen=True)
class Finding:
    """`explains_all` says that one edit of one of the `lines` mends every check."""

    lines: dict[Line, Evidence]
    explains_all: bool = False


def find_lines(
    trials: Trials, functions: Sequence[Function], given: Sequence[Function], is_named: bool
) -> Finding:
    """`functions` are the student's, and `given` the starter's."""
    return _Search(trials, functions, given).finding(MOST_WORK_IF_NAMED if is_named else MOST_WORK)


class _Search:
    def __init__(
        self, trials: Trials, functions: Sequence[Function], given: Sequence[Function]
    ) -> None:
        self._trials, self._check, self._functions = trials, trials.failed[0], functions
        parts = trials.assignment.manifest.parts
        graded = {name for part in parts for name in part.definitions}
        self._given = {each.name: each for each in given if each.name not in graded}
        own = trials.part.definitions
        self._changed = [each for each in functions if self._is_changed(each)]
        found = [*reached(functions, own, barred=graded - set(own)), *self._changed]
        self._code = Instrumented(
            [f for f in dict.fromkeys(found) if f.name not in self._given or f in self._changed]
        )
        passes, comparisons = trials.run(self._check, self._student())
        self._fails_again = not passes
        self._comparison = next((each for each in comparisons if each.worst > 1), None)
        self._wrong = _wrong_gaps(self._comparison) if self._comparison else None

    def finding(self, work: float) -> Finding:
        if not self._fails_again:
            return Finding({})
        kinds = {kind for kind, _ in self._wrong or ()}
        recording = self._record(self._student(), self._code, MOST_EVENTS, guard="changed" in kinds)
        shown = self._changed_given_code(recording) | self._chance(recording)
        if kinds == {"changed"} and recording.overwrites >= 0:
            shown |= dict.fromkeys(overwriting(recording), "overwrites")
        if shown:
            return Finding(_first(shown))
        lines, evidence = suspects = self._suspects(recording, kinds)
        mending, helping = self._try_edits(recording, suspects, work)
        if mending:
            cuts = lines if evidence == "cuts" else []
            shown = dict.fromkeys(self._departure(recording, suspects, mending), "departs")
            shown |= {line: "cuts" if line in cuts else "mends" for line in mending}
            return Finding(_first(shown), True)
        shown = dict.fromkeys(helping, "helps")
        if evidence:
            shown |= {line: evidence for line in sorted(lines) if line not in helping}
        return Finding(_first(shown))

    def _suspects(self, recording: Recording, kinds: Collection[str]) -> Suspects:
        if not recording.is_whole:
            return Suspects([])
        if kinds == {"gradient"}:
            return gradient_suspects(recording)
        seen = self._comparison if self._has_wrong_values else None
        return value_suspects(recording, self._right_runs, seen)

    def _try_edits(
        self, recording: Recording, suspects: Suspects, work: float
    ) -> tuple[list[Line], list[Line]]:
        """The lines at which an edit mends every check, and those at which one mends something."""
        overwrites = any(kind == "changed" for kind, _ in self._wrong or ())
        ranks = {line: rank for rank, line in enumerate(suspects.lines)}

        def lateness(repair: Repair) -> tuple[float, int]:
            rank = ranks.get(repair.line, len(ranks))
            if overwrites and repair.is_a_copy:
                return -1, rank
            return repair.rarity + (min(rank // 3, 2) / 2 if repair.line in ranks else 1.5), rank

        allowed = int(work / (1 + cost_of(recording, self._comparison)))
        edits = sorted(repairs(recording, self._functions), key=lateness)
        helping: dict[Line, None] = {}
        for index, repair in enumerate(edits[:allowed]):
            if (failed := self._fails_with(repair)) == []:
                # The same edit elsewhere, as where a variable is set, may mend it as well.
                others = [each for each in edits[index:] if each.line != repair.line]
                twins = list(filter(repair.is_twin_of, others))
                mending = [repair.line]
                rivals = [*twins, *(each for each in others if not each.rarity)]
                for rival in rivals[: int(allowed * SHARE_OF_RIVALS)]:
                    if rival.line not in mending and self._fails_with(rival) == []:
                        mending.append(rival.line)
                return mending, []
            if failed:
                helping[repair.line] = None
        return [], list(helping)

    def _departure(
        self, recording: Recording, suspects: Suspects, mending: Sequence[Line]
    ) -> list[Line]:
        """The first suspect, if all the lines at which an edit mends were right as they stood.

        Such an edit may only cancel the mistake, as a negated angle does a turn the wrong way.
        """
        if not (self._has_wrong_values and suspects.lines):
            return []
        right = right_lines(recording, RightValues(run.recording for run in self._right_runs))
        first = suspects.lines[0]
        return [first] if right >= set(mending) and first not in right else []

    @property
    def _has_wrong_values(self) -> bool:
        kinds = {kind for kind, _ in self._wrong or ()}
        return "value" in kinds and "form" not in kinds

    def _fails_with(self, repair: Repair) -> list[Check] | None:
        """The checks that still fail after an edit, or None if it is no step forward."""
        if self._trials.is_out_of_time:
            return None
        try:
            rewrite = repair.function.rewritten(repair.source)
        except SyntaxError:
            return None
        student = self._student([rewrite])
        if self._comparison:
            now = self._compare_again(student)
            if not _is_better(now, self._wrong):
                return None
        elif not self._trials.run(self._check, student)[0]:
            return None
        failed = []
        for check in self._trials.checks:
            if not self._trials.run(check, self._student([rewrite]))[0]:
                if check not in self._trials.failed:
                    return None
                failed.append(check)
        return failed

    def _changed_given_code(self, recording: Recording) -> dict[Line, Evidence]:
        """The changed lines of given functions, where the starter's version does otherwise."""
        found: dict[Line, Evidence] = {}
        ran = {site.function for site, _ in recording.events}
        for function in (each for each in self._changed if each in ran):
            given = self._given[function.name]
            student = self._student([function.rewritten(given.source)])
            if self._comparison:
                then, now = self._comparison.actual, self._compare_again(student)
                differs = Comparison.of(now.scenario, then, now.actual).worst > 1
                matters = not now.actual.failure and (bool(then.failure) or differs)
            else:
                matters = self._trials.run(self._check, student)[0]
            if matters:
                lines = [function.place(node) for node in _added(function, given)]
                found |= dict.fromkeys(lines or [function.place(function.node)], "given")
        return found

    def _chance(self, recording: Recording) -> dict[Line, Evidence]:
        """Where random numbers come in, if the result depends on them and the solution's not."""
        stirred = self._record(self._student(), self._code, MOST_EVENTS, stir=True)
        runs = [_without_constructors(each) for each in (recording, stirred)]
        time = first_difference(*runs)
        # What `torch.empty` holds differs from run to run too, but is mostly overwritten.
        if time is None or not self._comparison or end_alike(*runs):
            return {}
        solution = self._trials.right_answers[0]
        code = _instrumented(solution, self._trials.part.definitions)
        right = [self._record(solution.subject, code, MOST_EVENTS, stir=s) for s in (False, True)]
        if not end_alike(*map(_without_constructors, right)):
            return {}
        site = runs[0].events[time][0]
        return dict.fromkeys([*deciding(site)[:1], site.line], "random")

    @cached_property
    def _right_runs(self) -> list[RightRun]:
        runs = []
        for answer in self._trials.right_answers[:MOST_RIGHT_ANSWERS]:
            code = _instrumented(answer, self._trials.part.definitions)
            runs.append(
                RightRun(answer, code, self._record(answer.subject, code, MOST_RIGHT_EVENTS))
            )
        return runs

    def _record(
        self,
        subject: Subject,
        code: Instrumented,
        events: int,
        stir: bool = False,
        guard: bool = False,
    ) -> Recording:
        on_workbench(subject, "record", code.rewrites, events, stir, guard)
        try:
            if self._comparison:
                self._comparison.scenario.run(subject)
            else:
                self._trials.run(self._check, subject)
        finally:
            report = on_workbench(subject, "recorded")
        return code.read(report)

    def _compare_again(self, student: Subject) -> Comparison:
        assert self._comparison
        scenario, expected = self._comparison.scenario, self._comparison.expected
        return Comparison.of(scenario, expected, scenario.run(student))

    def _student(self, rewrites: Sequence[Rewrite] = ()) -> Subject:
        """With these edits and no others. The last edit may have ended the worker."""
        seconds = EDIT_CPU_SECONDS if rewrites else 0.0
        with contextlib.suppress(Failure):
            on_workbench(student := self._trials.student(), "rewrite", rewrites, seconds)
            return student
        on_workbench(student := self._trials.student(), "rewrite", rewrites, seconds)
        return student

    def _is_changed(self, function: Function) -> bool:
        given = self._given.get(function.name)
        if given is None or given.source == function.source:
            return False
        return bool(_added(function, given) or _added(given, function))


@lru_cache(maxsize=64)
def _instrumented(answer: RightAnswer, definitions: tuple[str, ...]) -> Instrumented:
    return Instrumented(reached(answer.functions, definitions))


def _added(function: Function, other: Function) -> list[ast.stmt]:
    """The statements that the other version lacks, but for docstrings."""
    known = set(map(ast.dump, other.node.body))
    body = function.node.body[bool(ast.get_docstring(function.node)) :]
    return [statement for statement in body if ast.dump(statement) not in known]


def _without_constructors(recording: Recording) -> Recording:
    """A module's first weights are random, and are then replaced."""
    events = [each for each in recording.events if not each[0].function.is_constructor]
    return Recording(events, -1, recording.is_whole)


Wrong = dict[tuple[str, str], Gap]


def _wrong_gaps(comparison: Comparison) -> Wrong | None:
    """None if the answer raised."""
    if comparison.actual.failure:
        return None
    return {(gap.kind, gap.name): gap for gap in comparison.gaps if gap.is_wrong}


def _is_better(now: Comparison, before: Wrong | None) -> bool:
    """Whether all is right now, or an output is that could not be so by chance."""
    wrong = _wrong_gaps(now)
    if wrong is None or not wrong:
        return wrong is not None
    if before is None or not wrong.keys() < before.keys():
        return False
    mended = [gap for key, gap in before.items() if key not in wrong and gap.kind == "value"]
    return any(gap.errors is not None and gap.expected.is_floating_point() for gap in mended)


def _first(lines: dict[Line, Evidence]) -> dict[Line, Evidence]:
    return dict(itertools.islice(lines.items(), MOST_LINES))
