"""Tells the student what was made of their code, in a few short lines."""

import ast
import sys

from autograder.intake.modules import Linked, Module
from autograder.intake.names import Definition, Function, Import, parameters
from autograder.intake.needs import Effect
from autograder.intake.steps import Step

MAX_LISTED = 5
MAX_NOTES = 20
MAX_CHARACTERS = 400
NEWER_PYTHON = (
    "The grader's Python is older than 3.12, so inside an f-string's braces there can be no "
    "backslash, line break or quote like the f-string's own. "
)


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


def code_notes(linked: Linked, graded: set[str], missing: tuple[str, ...]) -> list[str]:
    modules = linked.modules
    notes = bounded([note for module in modules for note in _syntax_notes(module)], MAX_LISTED)
    notes += bounded(_stray_methods(linked.main, missing), MAX_LISTED)
    notes += bounded(_repeated(linked.main, graded), MAX_LISTED)
    if linked.helpers:
        notes.append(f"Used your modules {few(sorted({each.path for each in modules[1:]}))}.")
    if skipped := [f"{each.path}, {places}" for each in modules if (places := _skipped(each))]:
        notes.append(f"Skipped top-level code that your answers do not need: {'; '.join(skipped)}.")
    if garbled := [each.path for each in modules if _has_undecoded_text(each)]:
        notes.append(f"Some characters in the code of {few(garbled)} were lost. Save it as UTF-8.")
    sources = [source for module in modules for source in module.sources]
    if any(source.had_magics for source in sources):
        notes.append("Skipped notebook commands, such as !pip and %matplotlib.")
    return notes


def _syntax_notes(module: Module) -> list[str]:
    faults = [(source, fault) for source in module.sources for fault in source.faults]
    return [
        f"Syntax error in {source.cell.label}, line {fault.line}: {fault.message}. "
        + (NEWER_PYTHON if "f-string" in fault.message and sys.version_info < (3, 12) else "")
        + (f"Only {fault.owner} is lost." if fault.owner else "That statement was skipped.")
        for source, fault in sorted(faults, key=lambda pair: pair[1].owner is None)
    ]


def _stray_methods(module: Module, missing: tuple[str, ...]) -> list[str]:
    methods = {name.partition(".")[2] for name in missing}
    return [
        f"The method {step.node.name} in {step.source.cell.label}, line {step.line} is outside its "
        "class, so it was not used. Keep it indented under the class, in the same cell."
        for step in module.needs.top_level
        if isinstance(step.node, Function) and step not in module.needs.kept
        if step.node.name in methods and "self" in parameters(step.node)
    ]


def _has_undecoded_text(module: Module) -> bool:
    """In comments and docstrings it does no harm."""
    nodes = [node for step in module.needs.kept for own in step.own_nodes for node in ast.walk(own)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return any(isinstance(text, str) and "\N{REPLACEMENT CHARACTER}" in text for text in texts)


def _repeated(module: Module, graded: set[str]) -> list[str]:
    notes = []
    for name in sorted(graded):
        events = module.needs.history.get(name, [])
        steps = [module.needs.steps[index] for index, effect in events if effect is Effect.REPLACES]
        if len(steps) > 1:
            place = f"{steps[-1].source.cell.label}, line {steps[-1].line}"
            notes.append(f"{name} is defined {len(steps)} times. The last counts: {place}.")
    return notes


def _skipped(module: Module) -> str:
    """As in "cells 2, 9" or "lines 3-5, 40". Empty if nothing was skipped."""
    runs: list[list[Step]] = [[]]
    for step in module.needs.top_level:
        if step in module.needs.kept:
            runs.append([])
        elif not _is_inert(step):
            runs[-1].append(step)
    labels = dict.fromkeys(step.source.cell.label for run in runs for step in run)
    if module.path in labels:
        unit, places = "line", [_lines_of(run) for run in runs if run]
    else:
        unit, places = "cell", [label.rpartition(" ")[2] for label in labels]
    return f"{unit}{'' if few(places).isdigit() else 's'} {few(places)}" if places else ""


def _lines_of(run: list[Step]) -> str:
    first = run[0].line
    last = (run[-1].node.end_lineno or 0) + run[-1].source.first_line - 1
    return f"{first}-{last}" if last > first else str(first)


def _is_inert(step: Step) -> bool:
    """Nobody need be told of these, nor of the starter notebook's own check cells."""
    match step.node:
        case ast.Expr(ast.Constant() | ast.Call(ast.Attribute(ast.Name("homework")))):
            return True
    return isinstance(step.node, Definition | Import | ast.Pass)
