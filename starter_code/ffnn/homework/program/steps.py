"""Top-level statements, each with its code and the names that it binds and reads."""

import ast
import copy
import re
import symtable
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from . import Statement
from .syntax import Source

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom


@dataclass(eq=False)
class Step:
    """A top-level statement of `module`, or one of a block that only groups such statements.

    It reads the globals `reads` as it runs. Its functions read `reads_later`, and assign
    `binds_later`, when they are called. `left_out` are statements inside it that do not run.
    """

    node: ast.stmt
    source: Source
    module: str
    in_main_block: bool = False
    left_out: list[ast.stmt] = field(default_factory=list)
    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    binds_later: set[str] = field(default_factory=set)
    reads_later: set[str] = field(default_factory=set)

    @property
    def line(self) -> int:
        return _start(self.node)[0] + self.source.first_line - 1

    @property
    def place(self) -> str:
        return f"{self.source.cell.label}, line {self.line}"

    def statement(self) -> Statement:
        return Statement(self.code(), self.source.cell.label, self.line, tuple(sorted(self.binds)))

    def code(self) -> str:
        """Text that parses alone, and has each line where it was."""
        node = self.node
        if isinstance(node, Import):
            return ast.unparse(node)
        (first, column), (last, end) = _start(node), _end(node)
        lines = self.source.lines[first - 1 : last]
        if not re.match(rb"\s*#", lines[-1][end:]):
            lines[-1] = lines[-1][:end]
        for inner in sorted(self.left_out, key=_start, reverse=True):
            (top, left), (bottom, right) = _start(inner), _end(inner)
            blank = b"(%b)" % (b"\n" * (bottom - top))
            blanked = lines[top - first][:left] + blank + lines[bottom - first][right:]
            lines[top - first : bottom - first + 1] = blanked.split(b"\n")
        indent, lines[0] = lines[0][:column], lines[0][column:]
        if indent.isspace():
            strings = [n for n in ast.walk(node) if isinstance(n, ast.Constant | ast.JoinedStr)]
            in_strings = {n for each in strings for n in range(each.lineno, _end(each)[0])}
            for number in set(range(first, last)) - in_strings:
                lines[number - first + 1] = lines[number - first + 1].removeprefix(indent)
        return b"\n".join(lines).decode()

    def find_names(self) -> None:
        """Asks the compiler, which knows a local from a global of the same name."""
        top = symtable.symtable(self.code(), self.source.cell.label, "exec")
        self.binds = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
        self.reads, self.reads_later, self.binds_later = set(), set(), set()
        tables = [(top, False)]
        for table, is_later in tables:
            is_function = isinstance(table, symtable.Function)
            is_later = is_later or is_function
            for symbol in table.get_symbols():
                if symbol.is_referenced() and (symbol.is_global() or not is_function):
                    (self.reads_later if is_later else self.reads).add(symbol.get_name())
                if table is not top and symbol.is_declared_global() and symbol.is_assigned():
                    self.binds_later.add(symbol.get_name())
            tables += [(child, is_later) for child in table.get_children()]
        # From Python 3.12 on, a comprehension's variables are listed with the module's.
        nodes = list(walk_now(self.node))
        private = {n for c in nodes if isinstance(c, ast.comprehension) for n in ast.walk(c.target)}
        stored = names_in((node for node in nodes if node not in private), ast.Store)
        self.binds -= names_in(private) - stored
        self.binds |= self.binds_later & stored  # as `:=` in a comprehension does
        augmented = (node.target for node in nodes if isinstance(node, ast.AugAssign))
        self.reads |= names_in(augmented)


def steps_of(source: Source, module: str, package: str) -> Iterator[Step]:
    """Relative imports are resolved against `package`."""
    waiting = [(node, False) for node in reversed(source.nodes)]
    while waiting:
        node, in_main = waiting.pop()
        inner: list[tuple[ast.stmt, bool]] = []
        if isinstance(node, ast.If) and _is_main_test(node.test):
            is_module = source.cell.is_module
            inner = [(each, is_module) for each in node.body]
            inner += [(each, in_main) for each in node.orelse if is_module]
        elif isinstance(node, ast.With | ast.Try) and _only_groups(node):
            inner = [(each, in_main) for each in node.body]
        elif isinstance(node, Import):
            yield from (Step(each, source, module, in_main) for each in _singly(node, package))
        else:
            yield Step(node, source, module, in_main)
        waiting += reversed(inner)


def imported_module(node: Import, package: str) -> str:
    """The `a.b` of `from a.b import c`, and nothing for a plain import."""
    if isinstance(node, ast.Import):
        return ""
    parents = package.split(".") if node.level else []
    parents = parents[: max(len(parents) + 1 - node.level, 0)]
    return ".".join(filter(None, [*parents, node.module]))


def is_import_of(node: ast.AST, modules: Collection[str]) -> bool:
    if not isinstance(node, Import):
        return False
    is_relative = getattr(node, "level", 0) > 0
    return is_relative or (getattr(node, "module", None) or node.names[0].name) in modules


def walk(node: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, but without generators, which are slow, or the `ctx` of each name.

    A definition keeps its list, which is asked for a dozen times.
    """
    nodes: list[ast.AST] = vars(node).get("walked", [])
    if nodes:
        return nodes
    nodes.append(node)
    for each in nodes:
        for name in each._fields:
            child = getattr(each, name, None)
            if type(child) is list:
                nodes += [item for item in child if isinstance(item, ast.AST)]
            elif name != "ctx" and isinstance(child, ast.AST):
                nodes.append(child)
    if isinstance(node, Definition):
        vars(node)["walked"] = nodes
    return nodes


def walk_now(*nodes: ast.AST, without: Iterable[ast.AST] = ()) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it passes over the bodies of functions, which run only when called."""
    waiting, passed_over = list(nodes), set(without)
    for node in waiting:
        if node in passed_over:
            continue
        yield node
        if isinstance(node, Function):
            waiting += [*node.decorator_list, *node.args.defaults]
            waiting += filter(None, node.args.kw_defaults)
        else:
            waiting += ast.iter_child_nodes(node)


def names_in(nodes: Iterable[ast.AST], context: type[ast.AST] = ast.AST) -> set[str]:
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def root_name(node: ast.AST) -> str:
    """The `a` of `a.b[0].c()`, or nothing."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def last_word(node: ast.AST) -> str:
    """The `c` of `a.b.c` and of `c`, or nothing."""
    return str(getattr(node, "attr", getattr(node, "id", "")))


def fingerprint(node: ast.AST) -> str:
    """Tells code apart as `ast.dump` does, without its recursion, which a long sum exhausts."""
    words = []
    for each in ast.walk(node):
        words.append(type(each).__name__)
        for _, value in ast.iter_fields(each):
            if isinstance(value, list):
                words.append(str(len(value)))
            elif not isinstance(value, ast.AST):
                words.append(hex(value) if isinstance(value, int) else repr(value))
    return " ".join(words)


def _singly(node: Import, package: str) -> Iterator[ast.stmt]:
    """One name that cannot be imported must not take its neighbours with it."""
    for alias in node.names if getattr(node, "module", None) != "__future__" else []:
        single = copy.copy(node)
        single.names = [alias]
        if isinstance(single, ast.ImportFrom):
            single.module, single.level = imported_module(single, package), 0
            if not single.module:
                single = ast.copy_location(ast.Import([alias]), node)
        if not (isinstance(single, ast.Import) and alias.name == "*"):
            yield single


def _is_main_test(test: ast.expr) -> bool:
    words = {getattr(node, "id", getattr(node, "value", None)) for node in ast.walk(test)}
    negated = any(isinstance(node, ast.NotEq | ast.Not) for node in ast.walk(test))
    return {"__name__", "__main__"} <= words and not negated


def _only_groups(node: ast.With | ast.Try) -> bool:
    """A notebook's experiment, or a `try` that lets imports such as Colab's fail quietly."""
    if isinstance(node, ast.With):
        opened = node.items[0].context_expr
        return isinstance(opened, ast.Call) and root_name(opened) == "homework"
    handling = [each for handler in node.handlers for each in handler.body]
    return (
        not (node.orelse or node.finalbody)
        and isinstance(node.body[0], Import)
        and all(isinstance(each, Import | ast.Expr) for each in node.body)
        and all(isinstance(each, ast.Pass | ast.Expr) for each in handling)
    )


def _start(node: ast.stmt | ast.expr) -> tuple[int, int]:
    decorators = node.decorator_list if isinstance(node, Definition) else []
    return decorators[0].lineno if decorators else node.lineno, node.col_offset


def _end(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0
