"""Reads a module or a notebook as cells of text. A module is one cell."""

import codecs
import io
import itertools
import json
import re
import tokenize
from typing import NamedTuple

import msgspec

from autograder.intake import limits
from autograder.intake.limits import MB, Unreadable
from autograder.intake.listing import File

# Colab's export to .py keeps the pictures of text cells, which can be megabytes long.
PICTURE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{1000,}")


class Cell(NamedTuple):
    label: str
    text: str


def read_cells(file: File) -> list[Cell]:
    named_notebook = ".ipynb" in file.name.lower()
    could_be_notebook = named_notebook or file.name.lower().endswith(".json")
    content = file.read(limits.MAX_NOTEBOOK if could_be_notebook else limits.MAX_SOURCE)
    if re.fullmatch(rb"(\xef\xbb\xbf)?\s*", content):
        raise Unreadable(f"{file.path} is empty.")
    if content.startswith(b"%PDF"):
        raise Unreadable(f"{file.path} is a PDF, not code.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Unreadable(f"{file.path} is UTF-16 text, which Python cannot run. Save it as UTF-8.")
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*("|\Z)', content):
        return _notebook_cells(file, content)
    if re.match(rb"\s*(\{\\rtf|<!doctype|<html|PK\x03\x04)", content, re.IGNORECASE):
        raise Unreadable(f"{file.path} is a web page, a document or an archive, not code.")
    if len(content) > limits.MAX_SOURCE:
        raise Unreadable(f"{file.path} is not a notebook.")
    return [Cell(file.path, tidy(_decode(file, content)))]


def _decode(file: File, content: bytes) -> str:
    """As Python decodes a module, but a stray byte, such as an accent in a comment, is let by."""
    lines = (line.decode(errors="replace").encode() for line in io.BytesIO(content))
    try:
        return content.decode(tokenize.detect_encoding(lines.__next__)[0], errors="replace")
    except (SyntaxError, LookupError, ValueError) as error:
        raise Unreadable(f"{file.path} has a wrong coding line: {error}.") from error


def tidy(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    return PICTURE.sub("", text.removeprefix("\ufeff")).encode(errors="replace").decode()


def _notebook_cells(file: File, content: bytes) -> list[Cell]:
    """Outputs and metadata are passed over unread, so neither their size nor their faults count."""
    counter = itertools.count(1)

    class StoredCell(msgspec.Struct):
        cell_type: str = "code"
        source: msgspec.Raw = msgspec.Raw(b'""')

        def __post_init__(self) -> None:
            if next(counter) > limits.MAX_CELLS:
                raise Unreadable(f"{file.path} has more than {limits.MAX_CELLS:,} cells.")

    class Notebook(msgspec.Struct):
        cells: list[StoredCell]

    try:
        stored = msgspec.json.decode(_strict_json(content), type=Notebook).cells
        code = {n: cell.source for n, cell in enumerate(stored, 1) if cell.cell_type == "code"}
        if sum(map(len, code.values())) > limits.MAX_SOURCE:
            raise Unreadable(f"{file.path} has more than {limits.MAX_SOURCE // MB} MB of code.")
        return [Cell(f"{file.path}, cell {n}", _cell_text(source)) for n, source in code.items()]
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(
            f"{file.path} is truncated, damaged or not a notebook ({error}). Download it again."
        ) from error


def _strict_json(content: bytes) -> bytes | memoryview:
    """Jupyter lets NaN and half a surrogate pair by. So does `json`, if there is memory for it."""
    if len(content) > 2 * MB:
        return memoryview(content)[3 * content.startswith(codecs.BOM_UTF8) :]
    notebook = json.loads(content.decode("utf-8-sig", "replace"), parse_constant=str, strict=False)
    return json.dumps(notebook, ensure_ascii=False).encode(errors="replace")


def _cell_text(source: msgspec.Raw) -> str:
    text = bytes(source).decode(errors="replace")
    return tidy("".join(msgspec.json.decode(text, type=str | list[str] | None) or ""))
