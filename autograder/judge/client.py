"""`Grader`: a report for every submission, in time, whatever becomes of the judge."""

import contextlib
import os
import selectors
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

import autograder
from autograder.course.assignment import Assignment, Sources
from autograder.data.datasets import cache_folder, prepared_folder
from autograder.errors import CourseError, GraderError
from autograder.intake.listing import Node
from autograder.intake.submission import Submission, read_submission
from autograder.judge import jobs
from autograder.judge.jobs import Plan, Selection
from autograder.program import program_from_sources
from autograder.progress import Progress, quiet
from autograder.report.model import Check, Isolation, Outcome, Report, Result, Upload
from autograder.sandbox.budget import MB, Clock, judge_memory

# The judge must be this very package, which in a Gradescope zip is not an installed one. Nothing
# else beside it, or in the working folder, may be importable. Collecting garbage during torch's
# import finds none, and costs a fifth of the time.
BOOTSTRAP = """
import gc, importlib.util, sys
gc.disable()
sys.path[:] = filter(None, sys.path)
spec = importlib.util.spec_from_file_location("autograder", sys.argv[1])
sys.modules["autograder"] = importlib.util.module_from_spec(spec)
from autograder.judge.process import main
main(int(sys.argv[2]), int(sys.argv[3]))
"""
# Workers inherit the environment, so it holds nothing that could be a token or a secret.
PASSED_ON = (
    *("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"),
    *("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONPYCACHEPREFIX", "MPLCONFIGDIR"),
)
FIXED = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "MPLBACKEND": "agg",
    "MALLOC_ARENA_MAX": "2",
    # Scripted and compiled functions run as the plain Python that they were written in.
    "PYTORCH_JIT": "0",
    "TORCHDYNAMO_DISABLE": "1",
    # Otherwise torch sends some CUDA operators to Triton, which starts a compiler.
    "TORCH_DISABLE_NATIVE_JIT": "1",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
}
ENDING_SECONDS = 5
LOOK_EVERY_SECONDS = 0.25
OPENING_SECONDS = 300
# The judge stops student code this long before the deadline, to finish its report.
REPORTING_SECONDS = 5
PYTHON_AND_TORCH_BYTES = 1024 * MB


class JudgeProcess:
    """Starts the judge in a clean interpreter, and ends it with all that it started."""

    def __init__(self, memory: int) -> None:
        if not hasattr(os, "fork"):
            raise CourseError("grading needs Linux or macOS; on Windows, run it inside WSL")
        self._memory = memory
        near_end, far_end = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        search_path = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        descriptors = [far_end.fileno(), far_lifeline.fileno()]
        with far_end, far_lifeline:
            self._process = subprocess.Popen(
                [sys.executable, "-c", BOOTSTRAP, autograder.__file__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=descriptors,
                cwd="/",
                env=environment | FIXED | {"PYTHONPATH": os.pathsep.join(search_path)},
                start_new_session=True,
            )
        self._connection = Connection(near_end.detach())
        # The connection's own `poll` would make a new one for each note.
        self._selector = selectors.PollSelector()
        self._selector.register(self._connection, selectors.EVENT_READ)

    def send(self, note: jobs.Note) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say why it has ended
            jobs.send(self._connection, note)

    def receive(self, kinds: Any, clock: Clock, deadline: float) -> Any:
        """Raises CourseError or GraderError if the judge stops, dies or passes a limit."""
        while not self._selector.select(LOOK_EVERY_SECONDS):
            if clock.now() > deadline:
                raise GraderError("the judge did not answer in time")
            with contextlib.suppress(psutil.Error):  # it ended just now
                used = psutil.Process(self._process.pid).memory_info().rss
                if used > PYTHON_AND_TORCH_BYTES + self._memory:
                    raise GraderError(f"the judge was stopped at {used // MB} MB of memory")
        try:
            note = jobs.receive(self._connection, kinds | jobs.Stopped)
        except (EOFError, OSError) as error:
            status = self._process.wait()
            self._log.seek(0)
            log = self._log.read()[-2000:].decode(errors="replace")
            raise GraderError(f"the judge ended with status {status}. {log}".strip()) from error
        if isinstance(note, jobs.Stopped):
            raise (CourseError if note.by_the_course else GraderError)(note.reason)
        return note

    def close(self, idle: bool) -> None:
        """An idle judge ends by itself. The fork server cleans up when either end goes."""
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(ENDING_SECONDS if idle else 0)
        self._process.kill()
        self._process.wait()
        self._lifeline.settimeout(ENDING_SECONDS)
        with self._lifeline, self._log, contextlib.suppress(OSError):
            self._lifeline.recv(1)


class Grader:
    """Keeps one judge running, so that only the first submission pays for importing torch.

    `expected` are the checks frozen when a zip was built: one that can no longer be collected is
    a grader error, and does not shrink the maximum. `secrets` are further paths that student code
    must not read. One Grader serves one thread.
    """

    def __init__(
        self,
        assignment: Assignment,
        *,
        device: jobs.Device = "auto",
        require_isolation: bool = False,
        secrets: Sequence[Path] = (),
        expected: list[Check] | None = None,
    ) -> None:
        self._assignment, self._device, self._expected = assignment, device, expected
        self._requires_isolation = require_isolation and not assignment.manifest.allow_unconfined
        own = [assignment.hidden_folder, assignment.solution_folder, assignment.folder / "prepared"]
        elsewhere = [cache_folder(), Path(autograder.__file__).with_name("bundled_course")]
        self._secrets = [os.fsencode(path.resolve()) for path in (*own, *elsewhere, *secrets)]
        self._data_folder: Path | None = None
        self._opened: jobs.Opened | None = None
        self._idle = False
        self._judge: JudgeProcess | None = self._start()

    def __enter__(self) -> "Grader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._judge:
            self._judge.close(self._idle)
        self._judge = self._opened = None

    @property
    def checks(self) -> list[Check]:
        if self._expected is None and (problems := self.collect()):
            self._expected = None
            raise CourseError("\n".join(problems))
        assert self._expected is not None
        return self._expected

    def collect(self) -> list[str]:
        """Settles for the checks that can be collected, and gives a line on each of the rest."""
        opened = self._open(Clock(), OPENING_SECONDS)
        self._expected = opened.checks
        return opened.problems

    def plan(self, selection: Selection) -> Plan:
        """How a student's upload is graded."""
        parts = {part.id for part in selection.parts_of(self._assignment.manifest)}
        wanted = [c for c in self.checks if not (c.training and selection.skip_training)]
        chosen = [check for check in wanted if check.part in parts]
        before = wanted[: wanted.index(chosen[-1])] if chosen else []
        earlier = [c for c in before if c.part not in parts and not c.training]
        return Plan(chosen, earlier, locate=True)

    def grade(
        self,
        submission: Path | Node,
        selection: Selection = Selection(),  # noqa: B008 (frozen)
        progress: Progress = quiet,
        seconds: float | None = None,
    ) -> Report:
        """Raises CourseError. The grader's own failure is in the report instead.

        `seconds` replaces the manifest's wall time, and includes starting the judge.
        """
        progress("Reading the submission")
        return self._grade(
            lambda: read_submission(submission, self._assignment), selection, progress, seconds
        )

    def grade_source(
        self,
        source: str | Sources,
        what: Selection | Plan = Selection(),  # noqa: B008 (frozen)
        progress: Progress = quiet,
    ) -> Report:
        """Grades code that staff wrote, every statement of it."""
        name = self._assignment.name
        sources = {f"{name}.py": source} if isinstance(source, str) else source
        upload = Upload(self._assignment.solution_path.name)
        submission = Submission(upload, program_from_sources(name, sources))
        return self._grade(lambda: submission, what, progress, None)

    def _grade(
        self,
        read: Callable[[], Submission],
        what: Selection | Plan,
        progress: Progress,
        seconds: float | None,
    ) -> Report:
        manifest = self._assignment.manifest
        if isinstance(what, Plan):
            selection = Selection(parts=tuple(check.part for check in what.checks))
        else:
            selection = what

        def plan() -> Plan:  # asked for late, so that the judge starts while the upload is read
            return what if isinstance(what, Plan) else self.plan(what)

        parts = selection.parts_of(manifest)
        report = Report(manifest.title, selection.stage, manifest.feedback, parts, [], Upload())
        clock = Clock()
        results: dict[str, Result] = {}
        try:
            submission = read()
            report.upload = submission.upload
            progress("Starting the judge")
            if submission.program:
                # Neither a first download of the corpora nor importing torch is the student's time.
                self._prepare_data(plan(), progress)
                if seconds is None:
                    self._open(Clock(), OPENING_SECONDS)
                    clock, seconds = Clock(), manifest.limits.submission_wall_seconds
                report.isolation = self._isolation(clock, seconds)
                for result in self._results(submission, plan(), progress, clock, seconds):
                    results[result.check.id] = result
        except CourseError:
            raise
        except Exception as error:
            report.fault = str(error) if isinstance(error, GraderError) else traceback.format_exc()
            self.close()
            if self._expected is None and isinstance(error, GraderError):
                raise  # there is no list of checks to report on
        unjudged: Outcome = "grader_error" if report.fault else "not_attempted"
        selected = plan().checks
        report.results = [results.get(c.id) or Result(c, unjudged) for c in selected]
        whole_stage = self.plan(Selection(selection.stage)).checks
        report.left_out = sum(check.points for check in whole_stage if check not in selected)
        report.seconds = clock.now()
        return report

    def _isolation(self, clock: Clock, deadline: float) -> Isolation:
        isolation = self._open(clock, deadline).isolation
        if self._requires_isolation and (gaps := isolation.gaps):
            raise CourseError(
                f"on this machine student code can {' and '.join(gaps)}: grade on Linux, or accept"
                " that with `allow_unconfined = true` in assignment.toml"
            )
        return isolation

    def _results(
        self,
        submission: Submission,
        plan: Plan,
        progress: Progress,
        clock: Clock,
        deadline: float,
    ) -> Iterator[Result]:
        assert self._judge and submission.program
        left = deadline - clock.now()
        job = jobs.Job(
            plan,
            submission.program,
            submission.weights,
            str(self._data_folder) if self._data_folder else None,
            left - min(REPORTING_SECONDS, left / 2),
        )
        kinds = jobs.Status | jobs.Graded | jobs.Finished
        self._idle, unscored = False, set(plan.checks)
        try:
            self._judge.send(job)
            while not self._idle:
                match self._judge.receive(kinds, clock, deadline):
                    case jobs.Status(text):
                        progress(text)
                    case jobs.Graded(result):
                        unscored.discard(result.check)
                        yield result
                    case _:
                        self._idle = True
        except GraderError:
            if unscored:  # else the judge was lost in diagnosis, which costs only its words
                raise
        finally:
            if not self._idle:
                self.close()

    def _prepare_data(self, plan: Plan, progress: Progress) -> None:
        if not self._data_folder and any(check.training for check in plan.checks):
            self._data_folder = prepared_folder(self._assignment, progress).resolve()

    def _start(self) -> JudgeProcess:
        assignment = self._assignment
        judge = JudgeProcess(judge_memory(assignment.manifest.limits))
        judge.send(jobs.Start(os.fsencode(assignment.course.resolve()), self._secrets))
        judge.send(jobs.Open(assignment.name, assignment.manifest, self._device))
        self._idle = False
        return judge

    def _open(self, clock: Clock, deadline: float) -> jobs.Opened:
        if self._opened is None:
            self._judge = self._judge or self._start()
            try:
                self._opened = self._judge.receive(jobs.Opened, clock, deadline)
            except (CourseError, GraderError):
                self.close()
                raise
            self._idle = True
        assert self._opened is not None
        return self._opened
