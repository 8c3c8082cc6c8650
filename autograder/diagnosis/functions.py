"""A program's functions, each as a text that can be edited or instrumented and compiled alone."""

import __future__

import ast
import marshal
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

from autograder.diagnosis.mutations import Code, last_name
from autograder.program import Program
from autograder.sandbox.workbench import Rewrite

LONGEST_FUNCTION = 20_000
Line = tuple[str, int]


@dataclass(frozen=True, eq=False)
class Function:
    """A function or a method: "attend", "Encoder.forward".

    `source` is one line of heading, such as the method's class, and then the text from `def` on.
    `first_line` is that of its first decorator in `file`, and `line` that of its `def`.
    """

    name: str
    file: str
    first_line: int
    line: int
    source: str

    @cached_property
    def code(self) -> Code:
        return Code(self.source)

    @cached_property
    def node(self) -> ast.FunctionDef:
        return definition_in(self.code.tree)

    @cached_property
    def mentions(self) -> set[str]:
        return {last_name(node) for node in ast.walk(self.node)}

    @property
    def is_constructor(self) -> bool:
        return self.name.endswith("__init__")

    def place(self, node: ast.AST) -> Line:
        return self.file, self.line + getattr(node, "lineno", 2) - 2

    def rewritten(self, source: str | ast.Module) -> Rewrite:
        """Other code for this function. Raises SyntaxError."""
        flags = __future__.annotations.compiler_flag
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(source, self.file, "exec", flags, dont_inherit=True)
        for name in self.name.split("."):
            code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
        return self.file, self.first_line, marshal.dumps(code.replace(co_firstlineno=self.line))


def definition_in(tree: ast.Module) -> ast.FunctionDef:
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def functions_of(program: Program) -> list[Function]:
    found = []
    for statement in program.statements():
        if "def " not in statement.code:
            continue
        lines, above = statement.code.split("\n"), statement.line - 1
        for owner, node in _definitions(ast.parse(statement.code), ""):
            heading = f"class {owner}:" if owner else "if True:" if node.col_offset else ""
            source = "\n".join([heading, *lines[node.lineno - 1 : node.end_lineno]])
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            name = f"{owner}.{node.name}".lstrip(".")
            if len(source) <= LONGEST_FUNCTION:
                found.append(
                    Function(name, statement.file, above + first, above + node.lineno, source)
                )
    return found


def _definitions(node: ast.AST, owner: str) -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield owner, child
        elif isinstance(child, ast.stmt):
            yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


def reached(
    functions: Sequence[Function], start: Collection[str], barred: Collection[str] = ()
) -> list[Function]:
    """The functions named in `start`, and those that they may call without passing a barred one."""
    found = [function for function in functions if function.name in start]
    names = {name for each in start for name in each.split(".")[:-1]}
    for function in found:  # it grows
        names |= function.mentions
        found += [
            other
            for other in functions
            if other not in found
            and other.name not in barred
            and not names.isdisjoint(other.name.split("."))
            and other.name.partition(".")[0] in names | {other.name}
        ]
    return found
