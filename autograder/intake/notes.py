"""Tells the student what was made of their code, in a few short lines."""

import ast
from collections import defaultdict

from autograder.intake.modules import Linked, Module
from autograder.intake.names import Definition, Import
from autograder.intake.needs import Effect
from autograder.intake.steps import Step

MAX_LISTED = 5
MAX_NOTES = 20
MAX_CHARACTERS = 400


def few(items: list[str]) -> str:
    shown = ", ".join(item if len(item) < 70 else f"...{item[-66:]}" for item in items[:MAX_LISTED])
    return shown + (f" and {len(items) - MAX_LISTED:,} more" if items[MAX_LISTED:] else "")


def bounded(notes: list[str], count: int = MAX_NOTES) -> list[str]:
    notes = list(dict.fromkeys(notes))
    half = MAX_CHARACTERS // 2
    shown = [
        n if len(n) <= MAX_CHARACTERS else f"{n[:half]}...{n[3 - half :]}" for n in notes[:count]
    ]
    return shown + ([f"And {len(notes) - count:,} more like these."] if notes[count:] else [])


def code_notes(linked: Linked, graded: set[str]) -> list[str]:
    modules = linked.modules
    notes = bounded([note for module in modules for note in _syntax_notes(module)], MAX_LISTED)
    notes += bounded(_repeated(linked.main, graded), MAX_LISTED)
    if linked.helpers:
        notes.append(f"Used your modules {few(sorted({each.path for each in modules[1:]}))}.")
    if skipped := [place for module in modules for place in _skipped(module)]:
        notes.append(f"Skipped top-level code that your answers do not need: {few(skipped)}.")
    sources = [source for module in modules for source in module.sources]
    if any(source.had_magics for source in sources):
        notes.append("Skipped notebook commands, such as !pip and %matplotlib.")
    return notes


def _syntax_notes(module: Module) -> list[str]:
    faults = [(source, fault) for source in module.sources for fault in source.faults]
    return [
        f"Syntax error in {source.cell.label}, line {fault.line}: {fault.message}. "
        + (f"Only {fault.owner} is lost." if fault.owner else "That statement was skipped.")
        for source, fault in sorted(faults, key=lambda pair: pair[1].owner is None)
    ]


def _repeated(module: Module, graded: set[str]) -> list[str]:
    notes = []
    for name in sorted(graded):
        events = module.needs.history.get(name, [])
        steps = [module.needs.steps[index] for index, effect in events if effect is Effect.REPLACES]
        if len(steps) > 1:
            place = f"{steps[-1].source.cell.label}, line {steps[-1].line}"
            notes.append(f"{name} is defined {len(steps)} times. The last counts: {place}.")
    return notes


def _skipped(module: Module) -> list[str]:
    """One place for each run of skipped lines, or for each cell of a notebook."""
    runs: dict[str, list[list[Step]]] = defaultdict(list)
    running = False
    for step in module.needs.top_level:
        label = step.source.cell.label
        if step in module.needs.kept:
            running = False
        elif not _is_inert(step.node):
            if not (running and runs[label]):
                runs[label].append([])
            runs[label][-1].append(step)
            running = True
    places = []
    for label, found in runs.items():
        if label != module.path:
            places.append(label.removeprefix(f"{module.path}, "))
            continue
        for run in found:
            first = run[0].line
            last = (run[-1].node.end_lineno or 0) + run[-1].source.first_line - 1
            places.append(
                f"{label} lines {first}-{last}" if last > first else f"{label} line {first}"
            )
    return places


def _is_inert(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, Definition | Import | ast.Pass)
