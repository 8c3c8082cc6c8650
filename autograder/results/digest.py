"""Shortens a part for the terminal and the page: passes are quiet, and nothing is said twice."""

from msgspec import Struct

from autograder.results.model import Figure
from autograder.results.view import Paragraph, Row, Section

SAME_MISTAKE = Paragraph("note", "The same mistake as above.")


class Group(Struct):
    """Checks with the same feedback. Without `rows`, the feedback is the whole part's."""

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
    remarks = [p for row in passed for p in row.paragraphs if p.kind != "printed"]
    figures = [figure for row in passed for figure in row.figures]
    alike: dict[tuple[Paragraph, ...], list[Row]] = {}
    for row in failed:
        alike.setdefault(row.paragraphs, []).append(row)
    groups = [Group([], remarks, figures, failed=False)] + [
        Group(rows, list(paragraphs), [figure for row in rows for figure in row.figures])
        for paragraphs, rows in alike.items()
    ]
    verdicts = {row.verdict for row in section.rows}
    all_alike = len(verdicts) == len(alike) == 1 and failed[0].outcome != "wrong"
    if all_alike and not all(row.held_back for row in failed):
        # A stub or an error stops every check alike, so their titles would add nothing.
        groups[1].rows = []
    _say_once(groups)
    return Digest(
        section,
        verdicts.pop() if len(verdicts) == 1 else f"{len(passed)} of {len(section.rows)} passed",
        [group for group in groups if group.rows or group.paragraphs or group.figures],
    )


def _say_once(groups: list[Group]) -> None:
    said: set[Paragraph] = set()
    for group in groups:
        kept = []
        for paragraph in group.paragraphs:
            if paragraph not in said or paragraph.kind == "symptom":
                kept.append(paragraph)
            elif paragraph.kind == "diagnosis":
                kept.append(SAME_MISTAKE)
            said.add(paragraph)
        group.paragraphs = kept
