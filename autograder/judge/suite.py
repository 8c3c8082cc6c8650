"""The hidden suite under pytest: collected once, then run check by check for each submission."""

import contextlib
import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, get_args

import pytest
from gradescope_utils.autograder_utils.decorators import hide_errors
from msgspec.structs import replace

from autograder.course.assignment import Assignment
from autograder.course.manifest import Manifest, Part
from autograder.errors import CourseError, GraderError
from autograder.report.model import Check, LeaderboardEntry, Visibility

# gradescope-utils' decorators leave these on a test when it runs.
_SET_BY_A_RUN = ("__score__", "__leaderboard_value__")
# Each of these costs time on every check, or writes beside the suite.
UNUSED_PLUGINS = (
    *("cacheprovider", "doctest", "faulthandler", "junitxml", "logging", "pastebin", "stepwise"),
    *("threadexception", "unraisableexception", "warnings", "setuponly", "setupplan"),
)


class Suite:
    """The checks of one assignment, and the pytest plugin that collects and runs them.

    `checks` are in the order of the parts, and each part's add up to its points. `problems` has a
    line for each file or test that could not be collected.
    """

    def __init__(self, assignment: Assignment, serve: Callable[["Suite"], None]) -> None:
        self._assignment = assignment
        self._serve = serve
        self._errors: list[BaseException] = []
        self._test_ran = False
        self._escaped: BaseException | None = GraderError("pytest stopped before it ran a test")
        self._plain: set[str] = set()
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
        if check.id in self._plain:
            return _error_of(item)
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
        found = []
        for item in session.items:
            assert isinstance(item, pytest.Function)
            try:
                found.append(describe_check(item, manifest))
                self.items[item.nodeid] = item
            except CourseError as error:
                self.problems.append(f"{self._assignment.hidden_folder / item.nodeid}: {error}")
        self._plain = {name for name, item in self.items.items() if _is_plain(item)}
        for part in manifest.parts:
            self.checks += _scaled([check for check in found if check.part == part.id], part)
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


def _is_plain(item: pytest.Function) -> bool:
    """Whether pytest has nothing to set up or skip, so that its slow protocol can be left out."""
    modules = filter(inspect.ismodule, item.config.pluginmanager.get_plugins())
    return (
        type(item) is pytest.Function
        and not item.fixturenames
        and {mark.name for mark in item.iter_markers()} <= {"part", "training"}
        and not item.getparent(pytest.Package)
        and all(module.__name__.startswith("_pytest.") for module in modules)
    )


def _error_of(item: pytest.Function) -> BaseException | None:
    try:
        item.runtest()
    except (KeyboardInterrupt, pytest.exit.Exception):
        raise
    except BaseException as error:
        return error
    return None


def describe_check(item: pytest.Function, manifest: Manifest) -> Check:
    """The check that a test's marks and decorators describe, with its weight as its points."""
    mark = item.get_closest_marker("part")
    ids = [part.id for part in manifest.parts + manifest.given_parts]
    if mark is None or len(mark.args) != 1 or mark.args[0] not in ids:
        raise CourseError(f"give it pytest.mark.part with one of {', '.join(ids)}")
    # pytest itself would look for a fixture only when the test runs.
    for name in set(item.fixturenames) - {"request", *item._fixtureinfo.name2fixturedefs}:
        advice = ": only public tests have it; use `compare(lambda m: ...)` or `student`"
        raise CourseError(f"there is no fixture `{name}`{advice if name == 'm' else ''}")
    points = weight_of(item)
    if not isinstance(points, int | float) or not 0 <= points < math.inf:
        raise CourseError(f"the weight {points!r} is not a number from 0 up")
    visibility = _decorated(item, "__visibility__", "visible")
    if visibility not in get_args(Visibility):
        known = ", ".join(get_args(Visibility))
        raise CourseError(f"the visibility {visibility!r} is not one of {known}")
    plain_name = item.originalname.removeprefix("test").replace("_", " ").strip().capitalize()
    title = (inspect.getdoc(item.function) or plain_name).splitlines()[0]
    case = getattr(item, "callspec", None)
    return Check(
        id=item.nodeid,
        part=mark.args[0],
        title=f"{title} [{case.id}]" if case else title,
        points=float(points),
        visibility=visibility,
        training=item.get_closest_marker("training") is not None,
        number=_decorated(item, "__number__", None),
        tags=tuple(map(str, _decorated(item, "__tags__", ()))),
        hide_errors=_decorated(item, "__hide_errors__", None),
    )


def _scaled(checks: list[Check], part: Part) -> list[Check]:
    """The part's checks, with its points shared out by weight, or evenly if none has a weight."""
    weights = [check.points for check in checks]
    if math.isclose(sum(weights), part.points, abs_tol=1e-6):
        return checks
    weights = weights if any(weights) else [1.0] * len(checks)
    # Rounding the running total, and not each share, keeps the sum exact.
    totals = [round(part.points * each / sum(weights), 4) for each in itertools.accumulate(weights)]
    shares = [round(high - low, 4) for low, high in itertools.pairwise([0, *totals])]
    return [replace(check, points=share) for check, share in zip(checks, shares, strict=True)]


def weight_of(item: pytest.Function) -> Any:
    return _decorated(item, "__weight__", 0)


def clear_last_run(item: pytest.Function) -> None:
    """Removes what the decorators left on the test, which would leak into its next run."""
    for layer in _layers(item):
        for name in _SET_BY_A_RUN:
            with contextlib.suppress(AttributeError):
                delattr(layer, name)


def gives_partial_credit(item: pytest.Function) -> bool:
    # partial_credit sets the same attribute as weight does. Only its wrapper tells them apart.
    codes = (getattr(layer, "__code__", None) for layer in _layers(item))
    return any(code and "set_score" in code.co_freevars for code in codes)


def partial_score(item: pytest.Function) -> Any:
    return _decorated(item, "__score__", None)


def leaderboard_entry(item: pytest.Function) -> LeaderboardEntry | None:
    value = _decorated(item, "__leaderboard_value__", None)
    if value is None or not (isinstance(value, str) or math.isfinite(value)):
        return None
    return LeaderboardEntry(
        str(_decorated(item, "__leaderboard_column__", "")),
        value if isinstance(value, str) else float(value),
        "asc" if _decorated(item, "__leaderboard_sort_order__", "desc") == "asc" else "desc",
    )


def _decorated(item: pytest.Function, name: str, default: Any) -> Any:
    owners = (*_layers(item), item.cls)
    return next((getattr(owner, name) for owner in owners if hasattr(owner, name)), default)


def _layers(item: pytest.Function) -> Iterator[Any]:
    layer = item.function
    while layer is not None:
        yield layer
        layer = getattr(layer, "__wrapped__", None)
