"""Undoes IPython's magics, as typed and as exported, and keeps every line where it was."""

import ast
import re
import textwrap
from typing import NamedTuple

RUNS_PYTHON = ("time", "timeit", "capture", "prun", "python", "python3", "writefile", "file")
CELL_MAGIC = re.compile(r"^[ \t]*%%(\w+)(.*)", re.MULTILINE)
LINE_MAGIC = re.compile(r"^[ \t]*(?:[!%?]|[\w, ]+=[ \t]*[!%]|[\w.]+\?+$)", re.MULTILINE)
IPYTHON_CALL = re.compile(
    r"^([ \t]*)(?:[\w, ]+=[ \t]*)?(get_ipython\(\)\.\w+\(.*\))$", re.MULTILINE
)
COLAB_CELL_MAGIC = re.compile(r"(?<=ensure Python compatibility\.\n)# (?:%%|%time ).*(?:\n#.*)*")


class Body(NamedTuple):
    """A cell's Python. `writes` is the file that %%writefile sends it to."""

    text: str
    writes: str | None = None


def cell_body(text: str) -> Body:
    magic = CELL_MAGIC.search(text)
    if not magic or re.search(r"^[ \t]*[^#\s]", text[: magic.start()], re.MULTILINE):
        return Body(textwrap.dedent(text) if re.match(r"\n*[ \t]", text) else text)
    if magic[1] not in RUNS_PYTHON:
        return Body("")
    words = magic[2].split() if magic[1] in ("writefile", "file") else []
    writes = words[-1].strip("'\"") if words else None
    if writes and not writes.endswith(".py"):
        return Body("")
    return Body(textwrap.dedent(text[: magic.start()] + text[magic.end() :]), writes)


def exported_cells(text: str) -> list[tuple[int, str]]:
    """Cuts a module at the cells that an export hid for their magics: (first line, text).

    Colab comments such a cell out, and nbconvert makes a string of it.
    """
    pattern = rf"{COLAB_CELL_MAGIC.pattern}|^get_ipython\(\)\.run_cell_magic\(.*\)$"
    cells, position, line = [], 0, 1
    for match in re.finditer(pattern, text, re.MULTILINE):
        cells.append((line, text[position : match.start()]))
        line += text.count("\n", position, match.start())
        if match[0].startswith("#"):
            cells.append((line, re.sub(r"^# ?", "", match[0], flags=re.MULTILINE)))
        elif len(arguments := _arguments(match[0])) == 3:
            cells.append((line, "%%{} {}\n{}".format(*arguments)))
        line += match[0].count("\n")
        position = match.end()
    return [*cells, (line, text[position:])]


def without_line_magics(block: str) -> str:
    """`%time` leaves its statement, and any other magic or shell command leaves `pass`."""
    if re.fullmatch(r"[!%](?!time\b)(?:.*\\\n)*.*(?:\n[ \t]*(?:#.*)?)*", block):
        return "pass" + "\n" * block.count("\n")  # Spares most notebooks IPython's slow import.
    from IPython.core.inputtransformer2 import TransformerManager

    manager = TransformerManager()  # type: ignore[no-untyped-call]
    try:
        lines = manager.do_token_transforms(block.splitlines(keepends=True))  # type: ignore[no-untyped-call]
    except Exception:  # It has no one error for text that it cannot follow.
        return block
    python = IPYTHON_CALL.sub(_plain_statement, "".join(lines)).rstrip("\n")
    return python + "\n" * (block.count("\n") - python.count("\n"))


def _plain_statement(call: re.Match[str]) -> str:
    match _arguments(call[2]):
        case ["time", statement]:
            return call[1] + statement
    return call[1] + "pass"


def _arguments(call: str) -> list[str]:
    strings = re.findall(r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\"""", call)
    try:
        return [ast.literal_eval(each).encode(errors="replace").decode() for each in strings[:4]]
    except (SyntaxError, ValueError):
        return []
