"""A student's code as data: what intake makes of an upload, and what the worker loads."""

import ast

from msgspec import Struct


class Statement(Struct, frozen=True):
    """One top-level statement. Each runs alone, so one that fails takes no other with it.

    `code` starts at `line` of `file`, a key of `Program.sources`, and keeps the source's line
    breaks, so that a traceback shows the student's own line numbers. `names` are those it binds.
    """

    code: str
    file: str
    line: int
    names: tuple[str, ...] = ()


class Program(Struct, frozen=True):
    """`main` is the graded module; `helpers` are the student's other modules, by import name.

    `sources` maps a label that a student recognises ("rnn.py", "rnn.ipynb, cell 7") to its text.
    """

    main: list[Statement]
    helpers: dict[str, list[Statement]] = {}
    sources: dict[str, str] = {}


def program_from_source(source: str, label: str) -> Program:
    """Every statement of a module that staff wrote. An upload goes through intake instead."""
    lines = source.split("\n")
    statements: list[Statement] = []
    last = 0
    for node in ast.parse(source).body:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        if first <= last:  # after a semicolon
            first = statements.pop().line
        last = node.end_lineno or first
        names = (node.name,) if isinstance(node, ast.FunctionDef | ast.ClassDef) else ()
        statements.append(Statement("\n".join(lines[first - 1 : last]), label, first, names))
    return Program(statements, sources={label: source})
