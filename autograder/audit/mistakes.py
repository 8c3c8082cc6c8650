"""Each known mistake must lose points by a wide margin, in its own part, under its own name."""

from collections.abc import Iterator, Mapping

from autograder.audit.answers import SEEDS
from autograder.audit.pool import Pool
from autograder.audit.summary import Summary
from autograder.course.selection import Selection
from autograder.course.variants import Mistake
from autograder.grading.client import Grader
from autograder.grading.gates import Finding, fails, grader_findings, shortfalls
from autograder.results.model import Report, Result

WRONG_BEYOND = 10  # tolerances


def audit_mistakes(sources: Mapping[Mistake, str], pool: Pool, summary: Summary) -> None:
    def grade(grader: Grader, mistake: Mistake) -> list[Report]:
        """First just as a student's answer would be, then on the other seeds for the margin."""
        selections = [Selection(skip_training=True)] + [
            Selection(parts=(mistake.part,), skip_training=True, seed=seed, diagnose=False)
            for seed in SEEDS[1:]
        ]
        return [grader.grade_source(sources[mistake], selection) for selection in selections]

    mistakes = [mistake for mistake in sources if mistake.part in summary.parts]
    all_reports = pool.map(grade, mistakes, "Grading known mistakes")
    for mistake, reports in zip(mistakes, all_reports, strict=True):
        figures = summary.figures[mistake.part]
        figures.mistakes += 1
        errors = (grader_findings(report, f"the mistake `{mistake.id}`") for report in reports)
        if faults := next(filter(None, errors), []):
            summary.findings += faults[:1]
            continue
        problems = list(_problems(mistake, reports[0]))
        figures.named += not problems
        for problem in problems:
            summary.findings.append(Finding("mistake", mistake.part, f"`{mistake.id}` {problem}"))
        margin = min(_largest_error(mistake, report) for report in reports)
        if figures.closest_mistake is None or margin < figures.closest_mistake:
            figures.closest_mistake = margin
        if margin <= WRONG_BEYOND and _losses(mistake, reports[0]):
            text = f"on one seed `{mistake.id}` is off by only {margin:.2g} tolerances;"
            text += f" mistakes must be beyond {WRONG_BEYOND}"
            summary.findings.append(Finding("margin", mistake.part, text))


def _losses(mistake: Mistake, report: Report) -> list[Result]:
    own = (result for result in shortfalls(report) if result.check.part == mistake.part)
    return [result for result in own if result.check.points > 0]


def _problems(mistake: Mistake, report: Report) -> Iterator[str]:
    losses = _losses(mistake, report)
    elsewhere = {r.check.part: r for r in shortfalls(report) if r.check.part != mistake.part}
    names = {result.mistake: result for result in report.results if result.mistake}
    if not losses:
        yield f"loses no points in `{mistake.part}`"
    elif mistake.id not in names:
        yield f"does not get its name back: it {fails(losses[0])}"
    for part, result in elsewhere.items():
        yield f"also costs points in `{part}`: it {fails(result)}"
    for name, result in names.items():
        if name != mistake.id:
            yield f"is named `{name}` in {result.check.id}"


def _largest_error(mistake: Mistake, report: Report) -> float:
    return max(r.worst_error for r in report.results if r.check.part == mistake.part)
