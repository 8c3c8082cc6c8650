"""The hidden suite under pytest: collected once, then run check by check for each submission."""

import os
from collections.abc import Callable
from typing import Any

import pytest
from gradescope_utils.autograder_utils.decorators import hide_errors

from autograder.course.assignment import Assignment
from autograder.errors import CourseError, GraderError
from autograder.judge.marks import clear_last_run, describe_check
from autograder.results.model import Check

# Each of these costs time on every check, or writes beside the suite.
UNUSED_PLUGINS = (
    *("cacheprovider", "doctest", "faulthandler", "junitxml", "logging", "pastebin", "stepwise"),
    *("threadexception", "unraisableexception", "warnings", "setuponly", "setupplan"),
)


class Suite:
    """A pytest plugin. `problems` are the files and tests that could not be collected."""

    def __init__(self, assignment: Assignment, serve: Callable[["Suite"], None]) -> None:
        self._assignment = assignment
        self._serve = serve
        self._errors: list[BaseException] = []
        self._test_ran = False
        self._escaped: BaseException | None = GraderError("pytest stopped before it ran a test")
        self.items: dict[str, pytest.Function] = {}
        self.checks: list[Check] = []
        self.problems: list[str] = []

    def open(self) -> None:
        """Collects the suite, and calls `serve` inside pytest's session."""
        folder = str(self._assignment.hidden_folder)
        if not self._assignment.hidden_folder.is_dir():
            raise CourseError(f"{folder} does not exist: it holds the hidden test_*.py files")
        options = ["-c", os.devnull, "--rootdir", folder, "--confcutdir", folder, "-s", "-qq"]
        # Rewritten asserts would quote the expected values in their messages.
        options += ["--assert=plain", "--disable-plugin-autoload", "--strict-markers"]
        options += [f"-pno:{plugin}" for plugin in UNUSED_PLUGINS]
        pytest.main([*options, folder], plugins=[self])
        if self._escaped:
            raise self._escaped

    def run(self, check: Check) -> BaseException | None:
        """The first error of the test's set-up, call, subtests or tear-down. A skip is one."""
        item = self.items[check.id]
        clear_last_run(item)
        self._errors, self._test_ran = [], False
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        expects_failure = getattr(item.function, "__unittest_expecting_failure__", False)
        if expects_failure or item.get_closest_marker("xfail"):
            return GraderError("the test is marked as an expected failure")
        if not self._errors and not self._test_ran:
            return GraderError("the test did not run")
        return self._errors[0] if self._errors else None

    @pytest.fixture
    def set_score(self) -> None:
        """A placeholder: partial_credit passes the real one."""

    @pytest.fixture
    def set_leaderboard_value(self) -> None:
        """A placeholder: leaderboard passes the real one."""

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "part(id): the part of the assignment that this checks")
        config.addinivalue_line("markers", "training: trains a model, under the training limits")

    def pytest_pycollect_makeitem(self, name: str, obj: object) -> None:
        if name.startswith("test") and isinstance(obj, hide_errors):
            self.problems.append(f"{name}: write @hide_errors(), with its parentheses")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()
            self.problems.append(f"{self._assignment.hidden_folder / report.nodeid}: {cause}")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        manifest = self._assignment.manifest
        for item in session.items:
            assert isinstance(item, pytest.Function)
            try:
                self.checks.append(describe_check(item, manifest))
                self.items[item.nodeid] = item
            except CourseError as error:
                self.problems.append(str(error))
        order = [part.id for part in manifest.parts]
        self.checks.sort(key=lambda check: order.index(check.part))
        if not self.checks:
            self.problems.append(f"{self._assignment.hidden_folder} holds no test")
        # The terminal would keep every report, and so grow with the class.
        session.config.pluginmanager.unregister(name="terminalreporter")
        self._escaped = None
        try:
            self._serve(self)
        except Exception as error:
            self._escaped = error
        return True

    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[Any]
    ) -> pytest.TestReport:
        """Keeps the exception itself, and spares pytest the slow work of formatting it."""
        if call.excinfo:
            self._errors.append(call.excinfo.value)
        self._test_ran |= call.when == "call"
        stops_the_test = call.excinfo and call.when == "setup"
        outcome: Any = "failed" if stops_the_test else "passed"
        assert call.when != "collect"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)
