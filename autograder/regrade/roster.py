"""Reads the submission_metadata.yml of Gradescope's export."""

import re
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from autograder.errors import CourseError
from autograder.grading.metadata import Score, StoredResults

ROSTER = "submission_metadata.yml"


class Student(Struct, frozen=True, rename=":{}".format):
    name: str | None = None
    sid: str | None = None
    email: str | None = None


class Exported(Struct, frozen=True):
    """What Gradescope holds on one submission. `training_score` is what its training earned."""

    students: tuple[Student, ...] = ()
    score: float | None = None
    slip_days: int | None = None
    training_score: float = 0.0
    rate_limited: bool = False
    submitted: str | None = None


class _Record(Struct, rename=":{}".format):
    submitters: tuple[Student, ...] | None = None
    created_at: str | dict[str, Any] | None = None
    score: Score | None = None
    results: StoredResults | None = None


def read_roster(lines: Iterable[bytes], label: str) -> dict[str, Exported]:
    """By folder name. Records are read one by one: each holds every attempt's whole results."""
    # Exports have been seen with a stray document end between two records.
    kept = (b"\n" if line.rstrip() == b"..." else line for line in lines)
    events = yaml.parse(SimpleNamespace(read=lambda size: next(kept, b"")), yaml.CBaseLoader)
    roster = {}
    try:
        opening = (yaml.StreamStartEvent, yaml.DocumentStartEvent)
        first = next(event for event in events if not isinstance(event, opening))
        if not isinstance(first, yaml.MappingStartEvent):
            raise CourseError(f"{label} lists no submissions")
        values = _values(events, {})
        for name, record in zip(values, values, strict=True):
            roster[str(name)] = _exported(record, f"{label}: {name}")
    except yaml.YAMLError as error:
        raise CourseError(f"{label} is damaged: {' '.join(str(error).split())}") from error
    return roster


def _values(events: Iterator[Any], anchors: dict[str, Any]) -> Iterator[Any]:
    """The items of the open collection. Scalars stay strings, so that an id keeps its zeros."""
    for event in events:
        value: Any
        if isinstance(event, yaml.CollectionEndEvent):
            return
        if isinstance(event, yaml.AliasEvent):
            value = anchors.get(str(event.anchor))
        elif isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in ("", "~", "null") else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = list(_values(events, anchors))
        else:
            items = _values(events, anchors)
            value = {str(key): item for key, item in zip(items, items, strict=True)}
        if event.anchor:
            anchors[event.anchor] = value
        yield value


def _exported(fields: Any, label: str) -> Exported:
    try:
        record = msgspec.convert(fields, _Record, strict=False)
        results = record.results or StoredResults()
        slip_days = msgspec.convert(results.extra("slip_days"), int | None, strict=False)
    except msgspec.ValidationError as error:
        raise CourseError(f"{label}: {str(error).replace('`$.', '`')}") from error
    # Rails may write a time as an object.
    created = record.created_at
    time = created.get("utc") if isinstance(created, dict) else created
    return Exported(
        record.submitters or (),
        record.score,
        slip_days,
        sum(test.score or 0 for test in results.checks if "training" in (test.tags or ())),
        results.extra("status") == "rate_limited",
        re.sub(r"\.\d+", "", str(time)) if time else None,
    )
