"""Makes text parse, line for line, so that a syntax error costs only the definition it is in."""

import ast
import re
import symtable
from dataclasses import dataclass
from typing import NamedTuple

from . import Unreadable
from .magics import LINE_MAGIC, cell_body, exported_cells, without_line_magics

DEFINITION = re.compile(r"[ \t]*(?:async +)?(def|class) +([^\W\d]\w*)")
OPENS_STATEMENT = re.compile(r"[ \t]*(?!(?:else|elif|except|finally)\b)[^\s#)\]}]")
BELONGS_IN_CLASS = re.compile(r"\s+def |\s*return\b|\s+self\.")
CONFLICT = re.compile(r"^(<{7} |={7}$|>{7} )", re.MULTILINE)
LEXEME = re.compile(r"""\\.|\\$|\"\"\"|'''|["'#()\[\]{}]""")


class Cell(NamedTuple):
    """A notebook's cell, or the whole of a module. `label` is a key of `Program.sources`."""

    label: str
    text: str
    is_code: bool = True
    is_module: bool = False


class Fault(NamedTuple):
    """`owner` is the function, method or class that is lost, if the error lies in one."""

    line: int
    message: str
    owner: str | None = None


@dataclass(frozen=True, eq=False)
class Source:
    """Python that parses, and starts at `first_line` of `cell`.

    `lines` are bytes, in which Python counts columns. `writes` is the file of a %%writefile.
    """

    cell: Cell
    first_line: int
    lines: list[bytes]
    nodes: list[ast.stmt]
    faults: list[Fault]
    had_magics: bool
    writes: str | None


def parse_cell(cell: Cell) -> list[Source]:
    """There is more than one source only in a notebook that was exported as a module."""
    sources = []
    for first_line, text in exported_cells(cell.text) if cell.is_code else []:
        body = cell_body(text)
        repair = Repair(cell.label, body.text, first_line)
        mended, faults = "\n".join(repair.lines), repair.faults
        try:
            nodes = (repair.tree or ast.parse(mended)).body
        except SyntaxError as error:  # Statements that parse alone all but always parse together.
            nodes, faults = [], [*faults, Fault(error.lineno or 1, error.msg)]
        lines = mended.encode().split(b"\n")
        sources.append(
            Source(cell, first_line, lines, nodes, faults, repair.had_magics, body.writes)
        )
    return sources


def syntax_fault(text: str) -> Fault | None:
    return found if isinstance(found := _parsed(text), Fault) else None


def _parsed(text: str) -> ast.Module | Fault:
    """The compiler finds errors that `ast.parse` lets by, and refuses deep nesting safely."""
    try:
        if "finally" in text:  # Compiling these can take exponential time.
            symtable.symtable(text, "<upload>", "exec")
        else:
            compile(text, "<upload>", "exec", dont_inherit=True)
        return ast.parse(text)
    except SyntaxError as error:
        return Fault(error.lineno or 1, error.msg)
    except (RecursionError, MemoryError, ValueError):
        return Fault(1, "the code is nested too deeply")


class Repair:
    """`lines` parse. A broken definition has become one that raises its SyntaxError when called.

    `tree` is that of a text that needed no mending.
    """

    def __init__(self, label: str, text: str, first_line: int) -> None:
        self.label = label
        self.offset = first_line - 1
        self.lines = text.split("\n")
        self.faults: list[Fault] = []
        self.had_magics = False
        # Each error makes some text be read again. A bound on that keeps the time linear.
        self.effort = 12 * len(text) + 200_000
        self.tree = None if isinstance(found := _parsed(text), Fault) else found
        if not self.tree:
            self._mend_suite(0, len(self.lines), indent="", owner="")

    def _mend_suite(self, start: int, stop: int, indent: str, owner: str) -> None:
        """Mends the statements of the module, or of the class `owner`."""
        unfinished = None
        while start < stop:
            if not self.lines[start].strip() or self.lines[start].lstrip().startswith("#"):
                start += 1
                continue
            end = self._end_by_tokens(start, stop, indent)
            if (fault := self._fault(start, end, indent)) and self._is_text_cell(start, fault):
                self.lines[start:end] = [""] * (end - start)
            elif fault:
                end = self._end_by_indentation(start, stop, indent)
                self._undo_magics(start, end, indent)
            if fault := self._fault(start, end, indent):
                if unfinished is not None and self._is_rest_of(unfinished, start, end, fault):
                    start = unfinished
                elif self._ends_before(start, fault, indent):
                    end, fault = fault.line - 1, None
            if fault:
                self._mend(start, end, fault, indent, owner)
            if not fault or self._header(start, end):
                unfinished = start if self._may_go_on(start, end) else None
            start = end

    def _is_text_cell(self, start: int, fault: Fault) -> bool:
        r"""Colab exports a text cell as a plain string, in which LaTeX's \xi is a bad escape."""
        return self.lines[start].startswith('"""') and "unicode error" in fault.message

    def _mend(self, start: int, end: int, fault: Fault, indent: str, owner: str) -> None:
        header = self._header(start, end)
        if header and header[1] == "class" and not owner and self._mend_class(header, start, end):
            return
        self.lines[start:end] = [""] * (end - start)
        if header:
            line, _, name = header
            at = max(fault.line - 1, line)
            self.lines[line] = f"{indent}def {name}(*args, **kwargs):"
            self.lines[at] += f"{indent}    raise SyntaxError({fault.message!r})"
        else:
            self.lines[start] = f"{indent}pass"
        lost = header and (f"{owner}.{header[2]}" if owner else header[2])
        self.faults.append(Fault(fault.line + self.offset, fault.message, lost))

    def _mend_class(self, header: tuple[int, str, str], start: int, end: int) -> bool:
        body = self._end_of_logical_line(header[0], end)
        first = next((n for n in range(body, end) if OPENS_STATEMENT.match(self.lines[n])), None)
        if first is None or syntax_fault("\n".join([*self.lines[start:body], " pass"])):
            return False
        self._mend_suite(first, end, _indentation(self.lines[first]), header[2])
        return not self._fault(start, end, "")

    def _undo_magics(self, start: int, end: int, indent: str) -> None:
        block = "\n".join(self.lines[start:end])
        if (magics := len(LINE_MAGIC.findall(block))) and self._fault(start, end, indent):
            self._spend(magics * len(block))
            lines = without_line_magics(block).split("\n")
            if len(lines) == end - start and lines != self.lines[start:end]:
                self.lines[start:end] = lines
                self.had_magics = True

    def _fault(self, start: int, end: int, indent: str) -> Fault | None:
        context = ["class _:", f"{indent}pass"] if indent else []
        text = "\n".join(context + self.lines[start:end])
        self._spend(len(text))
        if not (fault := syntax_fault(text)):
            is_outside = self.lines[start][:1].strip() and indent
            return Fault(start + 1, "this line is not indented") if is_outside else None
        shift = start - len(context)
        message = re.sub(
            r"(?<=\bline )\d{1,9}", lambda n: str(int(n[0]) + shift + self.offset), fault.message
        )
        line = min(max(fault.line + shift, start + 1), end)
        if CONFLICT.match(self.lines[line - 1]):
            message = "git left the marks of a merge conflict here"
        return Fault(line, message)

    def _spend(self, characters: int) -> None:
        self.effort -= characters
        if self.effort < 0:
            raise Unreadable(f"{self.label} has too many syntax errors to be read as Python.")

    def _header(self, start: int, end: int) -> tuple[int, str, str] | None:
        """The line, keyword and name of the definition that a block is, past any decorators."""
        decorated = self.lines[start].lstrip().startswith("@")
        for line in range(start, end if decorated else start + 1):
            if (match := DEFINITION.match(self.lines[line])) and not syntax_fault(f"{match[2]}=0"):
                return line, match[1], match[2]
        return None

    def _ends_before(self, start: int, fault: Fault, indent: str) -> bool:
        """A stray `else`, or a `def` indented wrongly, looks like a part of the function above."""
        at = fault.line - 1
        if at == start or not self._header(start, at):
            return False
        text = self.lines[at]
        is_method = not indent and self.lines[start].startswith("class") and "self" in text
        misplaced = "indent" in fault.message and DEFINITION.match(text) and not is_method
        return (misplaced or _width(text) <= _width(indent)) and not self._fault(start, at, indent)

    def _may_go_on(self, start: int, end: int) -> bool:
        if not (header := self._header(start, end)):
            return False
        last = next(line for line in reversed(self.lines[start:end]) if OPENS_STATEMENT.match(line))
        return header[1] == "class" or not re.search(r"\b(return|raise)\b", last)

    def _is_rest_of(self, above: int, start: int, end: int, fault: Fault) -> bool:
        """A line that has lost its indentation looks like the end of the definition above it."""
        if self.lines[above].startswith("class"):
            is_own = (header := self._header(start, end)) and "(self" not in self.lines[header[0]]
            return not is_own and any(map(BELONGS_IN_CLASS.match, self.lines[start:end]))
        if re.match(r"\s*(@|def|class)", self.lines[start]):
            return False
        if self.lines[start - 1].strip() and fault.message == "unexpected indent":
            return True
        return any(re.match(r"\s*return\b", line) for line in self.lines[start:end])

    def _end_by_tokens(self, start: int, stop: int, indent: str) -> int:
        """Where the statement ends if its brackets and strings are closed."""
        line = self._end_of_logical_line(start, stop)
        decorating = self.lines[start].lstrip().startswith("@")
        while line < stop:
            if self._is_sibling(line, start, indent):
                if not decorating:
                    break
                decorating = self.lines[line].lstrip().startswith("@")
            line = self._end_of_logical_line(line, stop)
        return line

    def _end_by_indentation(self, start: int, stop: int, indent: str) -> int:
        """Where the statement ends if they are not."""
        decorating = self.lines[start].lstrip().startswith("@")
        for line in range(start + 1, stop):
            if self._is_sibling(line, start, indent) and not self.lines[line - 1].endswith("\\"):
                if not decorating:
                    return line
                decorating = self.lines[line].lstrip().startswith("@")
        return stop

    def _is_sibling(self, line: int, start: int, indent: str) -> bool:
        text = self.lines[line]
        widest = max(_width(indent), _width(self.lines[start]) if DEFINITION.match(text) else 0)
        return _width(text) <= widest and bool(OPENS_STATEMENT.match(text))

    def _end_of_logical_line(self, start: int, stop: int) -> int:
        quote, depth = "", 0
        for line in range(start, stop):
            if line > start and not quote and DEFINITION.match(self.lines[line]):
                return line
            lexeme = ""
            for lexeme in LEXEME.findall(self.lines[line]):
                if quote:
                    quote = "" if lexeme.startswith(quote) else quote
                elif lexeme == "#":
                    break
                elif lexeme[0] in "\"'":
                    quote = lexeme
                else:
                    depth += (lexeme in "([{") - (lexeme in ")]}")
            if lexeme != "\\":
                quote = quote if len(quote) == 3 else ""
                if not quote and depth <= 0:
                    return line + 1
        return stop


def _width(line: str) -> int:
    return len(_indentation(line).expandtabs())


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
