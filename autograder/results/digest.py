"""Shortens a part: passes are quiet, and each cause is told once, however many checks it fails."""

import re

from msgspec import Struct

from autograder.results.model import Figure
from autograder.results.view import Paragraph, Row, Section


class Group(Struct):
    """Checks that fail for one cause. Without `rows`, the feedback is the whole part's."""

    rows: list[Row]
    paragraphs: list[Paragraph]
    figures: list[Figure]
    failed: bool = True


class Digest(Struct):
    section: Section
    verdict: str
    groups: list[Group]


def digest(section: Section) -> Digest:
    passed = [row for row in section.rows if row.outcome == "passed"]
    failed = [row for row in section.rows if row.outcome != "passed"]
    alike: dict[object, list[Row]] = {}
    for row in failed:
        alike.setdefault(_cause(row), []).append(row)
    groups = [_group(rows) for rows in alike.values()]
    verdicts = {row.verdict for row in section.rows}
    stopped_alike = len(verdicts) == len(groups) == 1 and failed[0].outcome != "wrong"
    if stopped_alike and not all(row.held_back for row in failed):
        # A stub or an error stops every check alike, so their titles would add nothing.
        groups[0].rows = []
        if section.untouched and failed[0].outcome == "not_attempted":
            groups = []
    remarks = [p for row in passed for p in row.paragraphs if p.kind != "printed"]
    groups.append(Group([], remarks, [f for row in passed for f in row.figures], failed=False))
    _say_once(groups)
    return Digest(
        section,
        verdicts.pop() if len(verdicts) == 1 else f"{len(passed)} of {len(section.rows)} passed",
        [group for group in groups if group.rows or group.paragraphs or group.figures],
    )


def _cause(row: Row) -> object:
    """A named mistake is one cause, and so is an error on one line, whatever sizes it names."""
    texts = {paragraph.kind: paragraph.text for paragraph in row.paragraphs}
    symptom = texts.get("symptom", "")
    if row.outcome == "raised":
        symptom = re.sub(r"\d+", "", symptom.partition("\n")[0]) + symptom.partition("\n")[2]
    return texts.get("diagnosis") or (row.outcome, symptom)


def _group(rows: list[Row]) -> Group:
    """The first check speaks for the others, but for what each one measured."""
    told = [paragraph for row in rows for paragraph in row.paragraphs]
    first = {paragraph.kind: paragraph for paragraph in reversed(told)}
    paragraphs = [p for p in told if p is first[p.kind] or p.kind == "note"]
    if len({p for p in told if p.kind == "symptom"}) > 1:
        example = Paragraph("symptom", f"For example: {first['symptom'].text}")
        paragraphs[paragraphs.index(first["symptom"])] = example
    return Group(rows, paragraphs, [figure for row in rows for figure in row.figures])


def _say_once(groups: list[Group]) -> None:
    said: set[Paragraph] = set()
    for group in groups:
        group.paragraphs = [p for p in dict.fromkeys(group.paragraphs) if p not in said]
        said.update(group.paragraphs)
