"""Makes a small script that fails with the student's answer, and passes with any right one.

A failed check runs on the solution with inputs that are never scored. Its calls become a script,
which is shrunk for as long as the answer still fails it in the same way. The worker gets only the
calls: the right value is added here, after every right answer at hand has agreed on it.
"""

import contextlib
import dataclasses
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autograder.diagnosis import shrinking
from autograder.diagnosis.calls import (
    Demands,
    Path,
    Reference,
    Step,
    Transcript,
    at,
    is_close,
    outputs,
)
from autograder.diagnosis.quoting import quoted
from autograder.diagnosis.scripts import Output, Script, Text, Unwritable, assertion, literal
from autograder.diagnosis.trials import Trials, on_workbench
from autograder.errors import GraderError
from autograder.program import module_name
from autograder.report.model import Check
from autograder.report.text import inert_line
from autograder.sandbox.failure import Failure
from autograder.sandbox.trees import leaves
from autograder.sandbox.values import describe, is_array, is_float_tensor
from autograder.scenarios.differences import AFTER_THE_CALL, Comparison
from autograder.scenarios.subjects import Subject
from autograder.scenarios.traces import Scenario

# Another check is tried for a shorter script, unless there is a short one.
SHORT_SCRIPT, LONGEST_SCRIPT = 1200, 2500
# A larger input is there for the sake of statistics, so it is never shrunk, and needs more draws.
LARGEST_TO_SHRINK, LARGEST_INPUT = 5000, 100_000
MOST_NUMBERS_WRITTEN = 120
MOST_STEPS = 30
MOST_SHRINKS, MOST_NUDGES = 120, 8
MOST_CHECKS = 5
DRAWS, DRAWS_IF_LARGE = 12, 100
LONGEST_REMARK = 300


@dataclass(frozen=True)
class Example:
    check: Check
    script: str


def make_example(trials: Trials) -> Example | None:
    writer, found = _Writer(trials), list[Example]()
    for check in trials.failed[:MOST_CHECKS]:
        is_enough = len(found) > 1 or any(len(each.script) <= SHORT_SCRIPT for each in found)
        if is_enough or trials.is_out_of_time:
            break
        script = next(writer.failing_scripts(check), None)
        if script and (text := writer.finished(script)):
            found.append(Example(check, text))
    return min(found, key=lambda each: len(each.script), default=None)


class _Writer:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._assignment = trials, trials.assignment
        self._solution = trials.right_answers[0].subject
        self._tolerance = max(10 * trials.assignment.manifest.tolerance, 1e-3)
        paths = trials.assignment.solution_sources
        self._modules = [tuple(module_name(path).split(".")[1:]) for path in paths]

    def failing_scripts(self, check: Check) -> Iterator[Script]:
        """Those that the answer fails, made of the check's calls on other inputs."""
        _, comparisons = self._trials.run(check, self._trials.student(), seed=1)
        if not comparisons:
            yield from self._scripts(lambda subject: self._trials.run(check, subject, 1)[0], None)
        for comparison in (each for each in comparisons if each.worst > 1):
            # A live scenario's calls can be seen only if it also runs on proxies.
            scenario = dataclasses.replace(comparison.scenario, live=False)
            yield from self._scripts(_passing(scenario, comparison), comparison)
            if comparison.scenario.live:
                with contextlib.suppress(Unwritable):
                    yield from filter(self._fails, _quoted_scripts(comparison))

    def _scripts(
        self, passes: Callable[[Subject], bool], comparison: Comparison | None
    ) -> Iterator[Script]:
        transcript = Transcript(self._solution)
        if not passes(transcript):
            return
        demands = Demands(transcript, passes)
        for script in _candidates(transcript, comparison, demands):
            last = script.steps[-1].number
            if self._trials.is_out_of_time or not demands.is_usable(last):
                continue
            fixed = (
                demands.is_fixed(last, each.path, bool(each.padded)) for each in script.outputs
            )
            if not _is_large(script) and self._fails(script) and all(fixed):
                yield script

    def _fails(self, script: Script) -> bool:
        """Whether it does not rest on chance, and shows a fault of the answer."""
        right = self._run(script, self._solution)
        if not self._fault(script, right):
            return False
        seeds = range(1, DRAWS_IF_LARGE if _is_large(script) else 2)
        again = (self._run(script, self._solution, seed) for seed in seeds)
        return all(is_close(each, right, self._tolerance) for each in again)

    def finished(self, script: Script) -> str:
        """The text of the smallest version that keeps every promise, if one does."""
        smallest = [script] if _is_large(script) else self._shrunk(script)[::-1][:6]
        for version in itertools.chain.from_iterable(map(self._unscored, smallest)):
            right = self._run(version, self._solution)
            if not (self._all_agree(version, right) and self._always_fails(version, right)):
                continue
            with contextlib.suppress(Unwritable):
                if len(text := self._text(version, right)) <= LONGEST_SCRIPT:
                    return text
        return ""

    def _shrunk(self, script: Script) -> list[Script]:
        """The script, and each smaller version of the one before that fails as it does."""
        versions, right = [script], self._run(script, self._solution)
        fault, tries = self._fault(script, right), 0

        def take(candidates: Iterable[Script], same_result: bool = False) -> bool:
            nonlocal right, tries
            for candidate in candidates:
                if (tries := tries + 1) > MOST_SHRINKS or self._trials.is_out_of_time:
                    break
                new = self._run(candidate, self._solution)
                if same_result and not is_close(new, right, 1e-6):
                    continue
                if self._fault(candidate, new) == fault:
                    versions.append(candidate)
                    right = new
                    return True
            return False

        for step in script.steps[::-1]:
            take(shrinking.without(versions[-1], step.number), same_result=True)
        take(shrinking.rounded(versions[-1]))
        # A size may only go once another has, as a vocabulary does after its start token.
        for _ in range(2):
            for size in shrinking.sizes(versions[-1]):
                if size in shrinking.sizes(versions[-1]) and (not _ or size > 3):
                    take(shrinking.cuts(versions[-1], size))
        done = 0
        while place := next(iter(list(shrinking.containers(versions[-1]))[done:]), None):
            done += 1
            items = shrinking.items_of(versions[-1], *place)
            # What a table lacks may be made up by a default, so only idle entries go.
            is_table, length = isinstance(items, dict), len(items)
            for count in sorted(
                {max(length >> shift, 1) for shift in (1, 2, 4, 6, 9)}, reverse=True
            ):
                for end in range(length, 0, -count):
                    gone = range(max(end - count, 0), end)
                    if len(gone) < length:
                        take([shrinking.without_items(versions[-1], *place, gone)], is_table)
                        length = len(shrinking.items_of(versions[-1], *place))
        tries = 0
        if _input_size(versions[-1]) > MOST_NUMBERS_WRITTEN:
            take([shrinking.with_waves(versions[-1])])
        return versions

    def _unscored(self, script: Script) -> Iterator[Script]:
        """The script, or if its input is a scored one, those nearby that the answer fails too."""
        if not self._is_scored(script):
            yield script
            return
        for other in itertools.islice(shrinking.nudged(script), MOST_NUDGES):
            if not self._is_scored(other) and self._fault(other, self._run(other, self._solution)):
                yield other

    def _always_fails(self, script: Script, right: Any) -> bool:
        """An answer that draws where it should not can be right by luck."""
        return all(self._fault(script, right, seed) for seed in range(1, DRAWS))

    def _fault(self, script: Script, right: Any, seed: int = 0) -> object:
        """How the answer fails the script, as something to compare. None if it does not."""
        if isinstance(right, Failure) or not is_close(right, right, 0):
            return None
        yours = self._run(script, self._trials.student(), seed)
        if isinstance(yours, Failure):
            return yours.error.partition(":")[0] if yours.outcome == "raised" else None
        if is_close(yours, right, 3 * self._tolerance):
            return None
        return "shape" if is_array(right) and np.shape(yours) != right.shape else "value"

    def _all_agree(self, script: Script, right: Any) -> bool:
        others = [each.subject for each in self._trials.right_answers[1:]]
        results = [self._run(script, other, seed=2) for other in others]
        results.append(self._run(shrinking.jittered(script), self._solution, seed=3))
        return all(is_close(result, right, self._tolerance / 4) for result in results)

    def _is_scored(self, script: Script) -> bool:
        return all(step.signature() in self._scored_calls for step in script.steps)

    @cached_property
    def _scored_calls(self) -> list[object]:
        steps: list[Step] = []
        for check in self._trials.scored:
            transcripts = [Transcript(self._solution)]
            comparisons = self._trials.run(check, transcripts[0])[1]
            for scenario in (each.scenario for each in comparisons if not transcripts[0].is_whole):
                transcripts.append(Transcript(self._solution))
                with contextlib.suppress(GraderError):
                    dataclasses.replace(scenario, live=False).run(transcripts[-1])
                with contextlib.suppress(Unwritable):
                    steps += [quoted(scenario)] if scenario.live else []
            steps += [step for each in transcripts for step in each.steps]
        return [step.signature() for step in steps]

    def _run(self, script: Script, subject: Subject, seed: int = 0, whole: bool = False) -> Any:
        """The value that the script looks at, or the `whole` last result, or the Failure."""
        try:
            text = Text(script, self._modules)
            lines = [*text.calls, f"yours = {text.result}"] if whole else text.lines
            return on_workbench(subject, "run", "\n".join(lines), text.names, seed=seed)
        except Unwritable as error:
            return Failure("blocked", str(error))
        except Failure as failure:
            return failure

    def _text(self, script: Script, right: Any) -> str:
        text, name = Text(script, self._modules), self._assignment.name
        body = [
            *text.lines,
            *(f"# {line}" for line in textwrap.wrap(self._what_it_gave(script, right), 82)),
            *f"right = {literal(right, margin=12, digits=5)}".split("\n"),
            *assertion(right, self._tolerance).split("\n"),
        ]
        used = re.findall(r"\b(np|torch|kit)\b", "\n".join(x for x in body if x[:1] != "#"))
        imports = {"np": "numpy as np", "torch": "torch", "kit": f"{name}_kit as kit"}
        head = [f"import {imports[each]}" for each in imports if each in used]
        for own, path in text.names.items():
            head.append(f'if "{own}" not in globals():  # in the notebook, it is')
            head.append(f"    from {'.'.join([name, *path[:-1]])} import {own}")
        return "\n".join([*head, "def example():", *(f"    {x}" for x in body), "example()"])

    def _what_it_gave(self, script: Script, right: Any) -> str:
        """Without stand-ins, as at home. With them, the value could be the solution's."""
        student = self._trials.student(stand_ins=False)
        yours = self._run(script, student)
        if not isinstance(yours, Failure):
            if is_close(yours, right, 2 * self._tolerance):
                raise Unwritable("it fails only with stand-ins")
            return f"Your code gave {_shown(yours)}"
        whole = self._run(script, self._trials.student(stand_ins=False), whole=True)
        if isinstance(whole, Failure):
            if whole.outcome not in ("raised", "not_attempted"):
                raise Unwritable(whole.outcome)
            return _remark(whole.symptom.partition("\n")[0])
        if script.looks_at == "gradient":
            return "With your code, no gradient gets there."
        return f"Your code returned {_shown(whole)}"


def _passing(scenario: Scenario, comparison: Comparison) -> Callable[[Subject], bool]:
    def passes(subject: Subject) -> bool:
        with contextlib.suppress(GraderError):  # a live scenario has an argument that cannot cross
            return Comparison.of(scenario, comparison.expected, scenario.run(subject)).worst <= 1
        return False

    return passes


def _candidates(
    transcript: Transcript, comparison: Comparison | None, demands: Demands
) -> Iterator[Script]:
    """A script for each value that could be wrong: outputs first, then arguments and gradients."""
    steps = transcript.steps[:MOST_STEPS]
    wrong = [gap for gap in comparison.gaps if gap.is_wrong] if comparison else []

    def script(last: int, looks_at: Any, sample: Any, paths: list[Path], key: str = "") -> Script:
        made = Script([step for step in steps if step.number <= last], looks_at, sample, key=key)
        return _with_outputs(made, transcript.result(last), paths, comparison)

    ends = [(s.number, path) for s in steps for path in outputs(transcript.result(s.number))]
    scripts = [script(last, "output", transcript.result(last, path), [path]) for last, path in ends]
    yield from sorted(scripts, key=lambda each: (len(each.steps), bool(each.outputs[0].padded)))
    if any(gap.kind == "changed" or AFTER_THE_CALL in gap.name for gap in wrong):
        for step in steps:
            for key, value in (step.arguments or {}).items():
                inside = list(leaves(value, key))
                if not any(isinstance(leaf, Reference) for _, leaf in inside):
                    arrays = [each for each in inside if is_array(each[1])]
                    whole = [(key, value)] if isinstance(value, list | dict | set) else []
                    yield from (
                        script(step.number, "argument", v, [], k) for k, v in arrays or whole
                    )
    if any(gap.kind == "gradient" for gap in wrong) and 0 < len(transcript.steps) <= MOST_STEPS:
        last = steps[-1].number
        paths = [
            path
            for path in outputs(transcript.result(last))
            if is_float_tensor(transcript.result(last, path)) and demands.is_fixed(last, path, True)
        ]
        for key, gradient in transcript.gradients.items() if paths else ():
            if gradient is not None:
                yield script(last, "gradient", gradient, paths, key)


def _quoted_scripts(comparison: Comparison) -> Iterator[Script]:
    """One for each value that a live scenario returns, and for each array that it should keep."""
    step, result = quoted(comparison.scenario), comparison.expected.value
    blank = Script([step], "output", None)
    if _input_size(blank) > LARGEST_INPUT:
        return
    if _is_large(blank):
        blank = shrinking.with_waves(blank)
    for path in outputs(result):
        value = at(result, path)
        is_arrays = isinstance(value, list) and any(map(is_array, value))
        for inner in [(*path, index) for index in range(len(value))] if is_arrays else [path]:
            script = dataclasses.replace(blank, sample=at(result, inner))
            yield _with_outputs(script, result, [inner], comparison)
    for gap in (each for each in comparison.gaps if each.kind == "changed"):
        for key, leaf in leaves((step.arguments or {}).get(gap.name), gap.name):
            if is_array(leaf):
                yield dataclasses.replace(blank, looks_at="argument", sample=leaf, key=key)


def _with_outputs(
    script: Script, result: Any, paths: list[Path], comparison: Comparison | None
) -> Script:
    found = [_output(at(result, path), path, comparison) for path in paths]
    script = dataclasses.replace(script, outputs=found)
    for output in found:
        if comparison and output.padded:
            width = at(result, output.path).shape[output.padded[1]]
            script = dataclasses.replace(script, lengths=comparison.scenario.lengths, width=width)
    return script


def _output(value: Any, path: Path, comparison: Comparison | None) -> Output:
    """With its name and its padding, if the scenario returns it as it is."""
    for name, axes, named in (
        comparison.scenario.named(comparison.expected.value) if comparison else ()
    ):
        if is_close(value, named, 1e-3):
            starred = [place for place, axis in enumerate(axes) if axis.endswith("*")]
            padded = (axes.index("B"), starred[0]) if starred and is_array(value) else None
            return Output(path, "" if name == "the result" else name, padded)
    return Output(path)


def _is_large(script: Script) -> bool:
    return _input_size(script) > LARGEST_TO_SHRINK


def _input_size(script: Script) -> int:
    return _size([step.arguments for step in script.steps])


def _size(value: Any) -> int:
    return sum(math.prod(leaf.shape) if is_array(leaf) else 1 for _, leaf in leaves(value))


def _shown(value: Any) -> str:
    is_long = _size(value) > 100
    with contextlib.suppress(Unwritable):
        if not is_long:
            plain = value.tolist() if is_array(value) else value
            return _remark(
                re.sub(r",?\n *(?=[\])}])|(?<=[\[({])\n *", "", literal(plain, digits=5))
            )
    return _remark(describe(value))


def _remark(text: str) -> str:
    """The student's text, fit to stand in a comment."""
    return textwrap.shorten(inert_line(text), LONGEST_REMARK, placeholder=" ...")
