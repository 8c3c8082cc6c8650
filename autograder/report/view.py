"""What a reader is shown of a report. Every renderer starts from a `View`, whose text is inert.

`view_of` is the one filter on what students see.
"""

import itertools
from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct

from autograder.course.manifest import Feedback, Part
from autograder.report.model import (
    Check,
    Evidence,
    Figure,
    Outcome,
    Report,
    Result,
    SourceLine,
    Visibility,
    WrittenAnswer,
)
from autograder.report.text import counted, inert, inert_line, listed, number, out_of

GRADER_FAULT = (
    "The grader itself failed, which is no fault of this submission. "
    "Tell the course staff: the score is not final."
)
VERDICTS: dict[Outcome, str] = {
    "passed": "passed",
    "wrong": "wrong",
    "raised": "raised an error",
    "timed_out": "timed out",
    "out_of_memory": "out of memory",
    "crashed": "crashed",
    "forbidden": "banned call",
    "not_attempted": "not attempted",
    "blocked": "not checked",
    "grader_error": "grader fault",
}
# In the order in which students get to see them.
RELEASES: dict[Visibility, str] = {
    "visible": "at once",
    "after_due_date": "after the due date",
    "after_published": "when grades are published",
    "hidden": "to staff only",
}


# For one line, and for several. The symptom itself quotes a line that is banned.
EVIDENCE: dict[Evidence, tuple[str, str]] = {
    "mends": (
        "One small change to this line makes these checks pass:",
        "One small change to any one of these lines makes these checks pass:",
    ),
    "helps": (
        "A small change to this line puts some of it right, but not all:",
        "A small change to each of these lines puts some of it right:",
    ),
    "given": (
        "This line was given to you, and has been changed:",
        "These lines were given to you, and have been changed:",
    ),
    "random": ("The result is random, and should not be. Chance comes in here:",) * 2,
    "overwrites": (
        "An argument is overwritten here:",
        "An argument gets another name, and is then overwritten:",
    ),
    "cuts": ("The gradient stops here:",) * 2,
    "departs": (
        "Your values agree with a right answer's until this line:",
        "Your values agree with a right answer's until these lines. Look at each:",
    ),
    "makes": ("The wrong result is made in this line:", "The wrong result is made in these lines:"),
}
BEHAVES_LIKE, HANDOUT = "Your answer behaves like one that", "Handout, section"
# In the order of a check's feedback: what to mend comes before the evidence.
Kind = Literal[
    "diagnosis", "lines", "symptom", "note", "checks", "section", "stand_in", "example", "printed"
]
LABELS: dict[Kind, str] = {
    "example": "To see it fail, run this in the starter's folder or paste it into your notebook:",
    "printed": "Your code printed:",
}


class Paragraph(Struct, frozen=True):
    """Prose, and any `code` or output that it introduces."""

    kind: Kind
    text: str
    code: str = ""

    def made_inert(self) -> "Paragraph":
        return Paragraph(self.kind, inert(self.text).strip("\n"), inert(self.code).strip("\n"))


class Row(Struct, frozen=True):
    """One check, with the feedback that this reader may see."""

    check: Check
    title: str
    outcome: Outcome
    verdict: str
    score: float
    paragraphs: tuple[Paragraph, ...]
    figures: tuple[Figure, ...]
    mistakes: tuple[str, ...] = ()
    lines: tuple[SourceLine, ...] = ()

    def said(self, kind: Kind) -> Paragraph | None:
        return next((paragraph for paragraph in self.paragraphs if paragraph.kind == kind), None)

    @property
    def held_back(self) -> bool:
        return self.check.visibility != "visible"


class Section(Struct, frozen=True):
    """A part. `withheld` counts its checks that this reader may not see.

    `untouched` says that the upload's lines list all of its definitions as missing.
    """

    id: str
    title: str
    rows: list[Row]
    withheld: int
    untouched: bool

    @property
    def marks(self) -> str:
        return _marks(self.rows)


class View(Struct, frozen=True):
    """A whole report, for one reader.

    `total` reveals the held-back checks, so it is empty in a student's view until
    `total_visibility`. `warnings` are for staff.
    """

    title: str
    upload: list[str]
    notices: list[str]
    sections: list[Section]
    visible_marks: str
    caveats: list[str]
    total: str
    total_visibility: Visibility
    warnings: list[str]
    written: list[WrittenAnswer]

    @property
    def blank_answers(self) -> str:
        blank = [answer.section for answer in self.written if not answer.file]
        return f"Written questions with no answer: {', '.join(blank)}." if blank else ""


def view_of(report: Report, student_view: bool) -> View:
    shown_at_once = (result for result in report.results if result.check.visibility == "visible")
    failing = {r.check.part for r in shown_at_once if r.outcome not in ("passed", "grader_error")}
    sections = [_section(report, part, failing, student_view) for part in report.parts]
    visible = [row for section in sections for row in section.rows if not row.held_back]
    notices = [inert(notice) for notice in report.notices]
    if report.fault is not None or any(row.outcome == "grader_error" for row in visible):
        notices.insert(0, GRADER_FAULT)
    visibilities: list[Visibility] = ["visible", *(r.check.visibility for r in report.results)]
    last_release = max(visibilities, key=release_order)
    return View(
        title=inert_line(f"{report.title} ({report.stage})"),
        upload=[] if report.rate_limited else _upload_lines(report),
        notices=notices,
        sections=[section for section in sections if section.rows or section.withheld],
        visible_marks=_marks(visible),
        caveats=_caveats(report),
        total="" if student_view and last_release != "visible" else _total(report),
        total_visibility=last_release,
        warnings=[] if student_view else _warnings(report),
        written=_written(report),
    )


def _section(report: Report, part: Part, failing: set[str], student_view: bool) -> Section:
    """`failing` are the parts that visibly fail."""
    results = [result for result in report.results if result.check.part == part.id]
    shown = [r for r in results if r.check.visibility == "visible" or not student_view]
    unmended = [name for name in part.needs if name in failing]
    rows = [_row(result, part, report.feedback, unmended) for result in shown]
    untouched = bool(part.definitions) and set(part.definitions) <= set(report.upload.missing)
    untouched |= report.upload.refusal is not None
    return Section(part.id, inert_line(part.title), rows, len(results) - len(shown), untouched)


def release_order(visibility: Visibility) -> int:
    """0 for a check that is shown at once, and more the later it is shown."""
    return list(RELEASES).index(visibility)


def shown_levels(check: Check, feedback: Feedback) -> tuple[Feedback, ...]:
    """Those that the check's row holds. Once grades are published, nothing is left to protect."""
    levels = get_args(Feedback)
    is_late = check.visibility in ("after_published", "hidden")
    return levels if is_late else levels[: levels.index(feedback) + 1]


def _row(result: Result, part: Part, feedback: Feedback, unmended: list[str]) -> Row:
    """`unmended` are the parts that this one needs, and that visibly fail."""
    check, verdict = result.check, VERDICTS[result.outcome]
    allowed = shown_levels(check, feedback)
    paragraphs = []
    if result.outcome == "grader_error":
        allowed, paragraphs = (), [Paragraph("symptom", GRADER_FAULT)]
    elif check.hide_errors is not None:
        allowed = ()
        if result.outcome != "passed":
            paragraphs, verdict = [Paragraph("symptom", check.hide_errors)], "failed"
    paragraphs += [p for level in allowed for p in _paragraphs(result, part, level)]
    if allowed and check.training and result.outcome in ("wrong", "raised") and unmended:
        fails = "fail their" if unmended[1:] else "fails its"
        text = f"This trains with your {listed(unmended)}, which {fails} own checks. Start there."
        paragraphs.append(Paragraph("diagnosis", text))
    paragraphs.sort(key=lambda paragraph: get_args(Kind).index(paragraph.kind))
    figures = result.figures if "symptom" in allowed else []
    return Row(
        check,
        inert_line(check.title),
        result.outcome,
        verdict,
        round(result.score, 4),
        tuple(p.made_inert() for p in paragraphs if (p.text + p.code).strip()),
        tuple(Figure(inert_line(figure.title), figure.png) for figure in figures),
        tuple(result.mistakes if "mistake" in allowed else ()),
        tuple(result.lines if "mistake" in allowed else ()),
    )


def _paragraphs(result: Result, part: Part, level: Feedback) -> Iterator[Paragraph]:
    """What this level of feedback adds to the one below it."""
    if level == "score" and result.stand_ins:
        names = ", ".join(result.stand_ins)
        text = f"Checked with a working stand-in for your {names}, so one mistake costs only once."
        yield Paragraph("stand_in", text)
    if level == "symptom":
        yield Paragraph("symptom", result.symptom)
        yield from (Paragraph("note", note) for note in result.notes)
    if level == "symptom" and result.printed.strip():
        yield Paragraph("printed", LABELS["printed"], result.printed)
    if level == "mistake" and result.behaviour:
        behaviours = [each.rstrip(". ") for each in result.mistakes.values()]
        yield Paragraph("diagnosis", f"{BEHAVES_LIKE} {', and that also '.join(behaviours)}.")
    elif level == "mistake" and result.lookalikes:
        behaviours = [each.rstrip(". ") for each in result.lookalikes]
        yield Paragraph("diagnosis", f"{BEHAVES_LIKE} {', or like one that '.join(behaviours)}.")
    if level == "mistake":
        yield from _pointers(result.lines)
    if level == "mistake" and result.outcome in ("wrong", "raised") and result.symptom:
        yield Paragraph("section", f"{HANDOUT} {result.section or part.section}.")
    if level == "example" and result.example:
        yield Paragraph("example", LABELS["example"], result.example)


def _pointers(lines: list[SourceLine]) -> Iterator[Paragraph]:
    for evidence, group in itertools.groupby(lines, key=lambda line: line.evidence):
        quoted = []
        for line in group:
            cell = "" if line.cell is None else f", cell {line.cell}"
            quoted.append(inert_line(f"{line.file}{cell}, line {line.line}: {line.text}"))
        if evidence in EVIDENCE:
            yield Paragraph("lines", EVIDENCE[evidence][len(quoted) > 1], "\n".join(quoted))


def _upload_lines(report: Report) -> list[str]:
    upload = report.upload
    lines = [f"Graded: {upload.graded}"] if upload.graded else []
    if upload.refusal is not None:
        lines.append(f"Nothing could be graded. {upload.refusal}")
    if report.missing:
        lines.append(f"Missing: {', '.join(report.missing)}")
    return [inert_line(line) for line in [*lines, *upload.notes]]


def _written(report: Report) -> list[WrittenAnswer]:
    if report.stage != "final" or report.rate_limited:
        return []
    return [
        WrittenAnswer(
            each.section, inert_line(each.heading), inert_line(each.file), inert(each.text)
        )
        for each in report.upload.written
    ]


def _marks(rows: list[Row]) -> str:
    return out_of(sum(row.score for row in rows), sum(row.check.points for row in rows))


def _caveats(report: Report) -> list[str]:
    """Why the visible marks are not the score. They depend on no result."""
    caveats = []
    for visibility, release in RELEASES.items():
        checks = [r.check for r in report.results if r.check.visibility == visibility]
        if checks and visibility != "visible":
            points = counted(sum(check.points for check in checks), "point")
            caveats.append(
                f"Held back: {counted(len(checks), 'check')} worth {points}, shown {release}."
            )
    if caveats:
        caveats.append("Passing the visible checks does not mean full marks.")
    if report.left_out:
        caveats.append(f"Left out of this run: checks worth {counted(report.left_out, 'point')}.")
    return caveats


def _total(report: Report) -> str:
    marks = out_of(report.score, report.max_score)
    if report.adjusted_score is None or report.rate_limited:
        return marks
    return f"{marks} ({number(report.earned)} earned before the late policy)"


def _warnings(report: Report) -> list[str]:
    warnings = [inert(f"Trained on the CPU, not the GPU: {why}") for why in report.gpu_fallbacks]
    if report.isolation and report.isolation.gaps:
        warnings.append(
            f"Not confined: on this machine student code can {', '.join(report.isolation.gaps)}. "
            "Grade only files that you trust here."
        )
    return warnings
