"""Reads pytest's marks and gradescope-utils' decorators off a test."""

import contextlib
import inspect
import math
from collections.abc import Iterator
from typing import Any, get_args

import pytest

from autograder.course.manifest import Manifest
from autograder.errors import CourseError
from autograder.results.model import Check, LeaderboardEntry, Visibility

_SET_BY_A_RUN = ("__score__", "__leaderboard_value__")


def describe_check(item: pytest.Function, manifest: Manifest) -> Check:
    mark = item.get_closest_marker("part")
    ids = [part.id for part in manifest.parts]
    if mark is None or len(mark.args) != 1 or mark.args[0] not in ids:
        raise CourseError(f"{item.nodeid}: give it pytest.mark.part with one of {', '.join(ids)}")
    points = _decorated(item, "__weight__", 0)
    if not isinstance(points, int | float) or not 0 <= points < math.inf:
        raise CourseError(f"{item.nodeid}: the weight {points!r} is not a number from 0 up")
    visibility = _decorated(item, "__visibility__", "visible")
    if visibility not in get_args(Visibility):
        known = ", ".join(get_args(Visibility))
        raise CourseError(f"{item.nodeid}: the visibility {visibility!r} is not one of {known}")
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


def clear_last_run(item: pytest.Function) -> None:
    """The decorators keep these on the function, where they would leak into its next run."""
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
