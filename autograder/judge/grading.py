"""Grades one submission: the order of its checks, second tries, and when a result is final."""

import gc
import itertools
import math
from collections.abc import Callable, Sequence

from autograder.course.manifest import Part
from autograder.judge import jobs
from autograder.judge.runner import CheckRunner
from autograder.report.model import Check, Outcome, Result, TimeLimit
from autograder.sandbox.student import Student
from autograder.scenarios.differences import Comparison

# Too slow to meet again in each later part, so these get their stand-ins in the first round.
ENDS_THE_WORKER = ("timed_out", "out_of_memory", "crashed")
# Of one submission's replies, for naming its mistakes. Right answers send a small part of this.
KEPT_REPLY_BYTES = 8 * 2**20
BLOCKS_TRAINING = {"timed_out": "runs out of time", "forbidden": "uses a banned call"}
OUT_OF_TIME = "the time for the whole submission ran out"


class Grading:
    """One submission, in four rounds.

    1. Every check that does not train, visible ones first, so that a right answer costs one fork.
    2. Each failing part again, in a worker that no other part can have spoilt, and with stand-ins
       for the earlier parts that failed.
    3. The checks that train.
    4. The diagnosis of what failed.

    Each selected check's result is sent when its score is final, and again if diagnosis adds to
    it. A result that a stand-in might have changed is never final without that second try.
    """

    def __init__(
        self,
        runner: CheckRunner,
        student: Student,
        job: jobs.Job,
        send: Callable[[jobs.Note], None],
    ) -> None:
        self._runner, self._student, self._job, self._send = runner, student, job, send
        self._manifest, self._plan = runner.manifest, job.plan
        self._results: dict[Check, Result] = {}
        self._comparisons: dict[Check, list[Comparison]] = {}  # while they fit in the judge
        self._offered: dict[Check, list[Part]] = {}  # the stand-ins of each check's last run
        self._paid_for_a_change: dict[str, Check] = {}  # by part: a changed argument costs once
        self._unsent = set(job.plan.checks)
        self._status = ""
        self._kept_bytes = 0

    def run(self, gpu_problem: Callable[[], str] | None) -> None:
        """`gpu_problem` says why the GPU cannot be used, if so. Without it, there is no GPU."""
        numerical = [c for c in (*self._plan.earlier, *self._plan.checks) if not c.training]
        order = [part.id for part in self._manifest.parts]
        numerical.sort(key=lambda check: (check.visibility != "visible", order.index(check.part)))
        for id_, run in itertools.groupby(numerical, lambda check: check.part):
            fatal = self._earlier_parts(id_, lambda outcome: outcome in ENDS_THE_WORKER)
            for check in run:
                if self._run(check, fatal, self._results_of(id_)).outcome == "passed":
                    self._finish(check)
        for part in self._manifest.parts:
            own = [check for check in numerical if check.part == part.id]
            if self._plan.diagnose:
                self._try_again(part, own)
            for check in own:
                self._finish(check)
        for check in self._plan.checks:
            if check.training:
                self._train(check, gpu_problem)
                self._finish(check)
        results = [self._results[check] for check in self._plan.checks if not check.training]
        if self._plan.diagnose and any(result.outcome != "passed" for result in results):
            # Imported only now, so that a right answer does not pay for it.
            from autograder.judge.diagnoser import Diagnoser

            self._student.close()
            diagnoser = Diagnoser(self._runner, self._student, self._job)
            for result in diagnoser.explain(results, self._comparisons, self._offered):
                self._send(jobs.Graded(result))

    def _try_again(self, part: Part, checks: Sequence[Check]) -> None:
        failed = self._earlier_parts(part.id, lambda outcome: outcome != "passed")
        stubs = {f"NotImplementedError: {name}" for name in part.definitions}

        def could_change(check: Check) -> bool:
            result = self._results[check]
            if result.outcome == "timed_out":
                return self._offered[check] != failed
            is_settled = result.outcome in ("passed", "grader_error")
            return not is_settled and result.staff_detail not in stubs

        retried: list[Result] = []
        for check in list(filter(could_change, checks)):
            first, had_stand_ins = self._results[check], self._offered[check] == failed
            second = self._run(check, failed, retried, fresh=not retried)
            retried.append(second)
            if second.time_limit == "submission" and (had_stand_ins or first.time_limit):
                self._results[check] = first
                self._comparisons.pop(check, None)
            elif second.time_limit == "submission":
                names = ", ".join(each.id for each in failed)
                second.symptom = (
                    f"Not judged: {OUT_OF_TIME} before this could be checked with a working"
                    f" stand-in for your {names}."
                )
            elif second.stand_ins:
                # A worker says nothing after a stand-in. What it said without one can be shown.
                second.printed = first.printed or second.printed
                is_alike = first.outcome == second.outcome == "raised"
                if is_alike and first.staff_detail == second.staff_detail:
                    second.symptom = first.symptom

    def _train(self, check: Check, gpu_problem: Callable[[], str] | None) -> None:
        for needed in self._manifest.part(check.part).needs:
            for result in self._results_of(needed):
                if not result.check.training and (why := BLOCKS_TRAINING.get(result.outcome)):
                    self._not_run(check, "blocked", f"it needs {needed}, which {why}")
                    return
        earlier = self._results_of(check.part)
        if gpu_problem is None:
            self._run(check, [], earlier)
        elif problem := gpu_problem():
            self._run(check, [], earlier).gpu_fallback = f"The GPU could not be used: {problem}"
        else:
            on_gpu = self._run(check, [], earlier, on_gpu=True)
            if (
                on_gpu.outcome not in ("passed", "not_attempted")
                and not self._student.budget.is_spent
            ):
                on_cpu = self._run(check, [], earlier)
                better = self._results[check] = max(on_cpu, on_gpu, key=lambda each: each.score)
                cause = (on_gpu.staff_detail or on_gpu.symptom).strip()
                better.gpu_fallback = f"'{check.title}' fell short on the GPU: {cause}"

    def _run(
        self,
        check: Check,
        stand_ins: list[Part],
        earlier_in_part: Sequence[Result],
        *,
        fresh: bool = False,
        on_gpu: bool = False,
    ) -> Result:
        """Runs the check once, unless there is no point in it, and records the result."""
        self._offered[check] = stand_ins
        if self._student.budget.is_spent:
            return self._not_run(check, "timed_out", OUT_OF_TIME, "submission")
        for slow in (result for result in earlier_in_part if result.outcome == "timed_out"):
            reason = "an earlier check of this part ran out of time"
            return self._not_run(check, "timed_out", reason, slow.time_limit)
        stops = self._plan.fail_fast
        if stops and any(result.outcome != "passed" for result in self._results.values()):
            return self._not_run(check, "blocked", "an earlier check failed")
        title = self._manifest.part(check.part).title
        if (status := f"{'Training' if check.training else 'Checking'}: {title}") != self._status:
            self._status = status
            self._send(jobs.Status(status))
        may_change = self._paid_for_a_change.get(check.part, check) != check
        with self._student.checking(check, stand_ins, fresh=fresh, on_gpu=on_gpu) as subject:
            result, seen = self._runner.run(check, subject, self._job, may_change)
        self._comparisons[check] = seen
        if result.score < check.points and any(each.only_changes_arguments for each in seen):
            self._paid_for_a_change.setdefault(check.part, check)
        result.printed, result.stand_ins = subject.printed, tuple(subject.stood_in)
        self._results[check] = result
        # Huge answers to every check would otherwise fill the container from inside the judge.
        if self._kept_bytes + subject.allowance.reply_bytes <= KEPT_REPLY_BYTES:
            self._kept_bytes += subject.allowance.reply_bytes
        else:
            self._comparisons.pop(check).clear()
            gc.collect()  # a failure's traceback holds the answer in a cycle
        return result

    def _not_run(
        self, check: Check, outcome: Outcome, reason: str, time_limit: TimeLimit | None = None
    ) -> Result:
        result = self._results[check] = Result(check, outcome, symptom=f"Not run: {reason}.")
        result.time_limit, result.worst_error = time_limit, math.inf
        return result

    def _finish(self, check: Check) -> None:
        if check in self._unsent:
            self._unsent.remove(check)
            self._send(jobs.Graded(self._results[check]))

    def _results_of(self, part: str) -> list[Result]:
        return [result for check, result in self._results.items() if check.part == part]

    def _earlier_parts(self, part: str, counts: Callable[[Outcome], bool]) -> list[Part]:
        found = {check.part for check, result in self._results.items() if counts(result.outcome)}
        parts = self._manifest.parts
        earlier = parts[: parts.index(self._manifest.part(part))]
        return [each for each in earlier if each.id in found and each.definitions]
