"""Reads a module or a notebook as cells of text. A module is one cell."""

import codecs
import itertools
import re
from typing import NamedTuple

import msgspec

from autograder.intake import limits
from autograder.intake.limits import MB, Unreadable
from autograder.intake.listing import File

# Colab's export to .py keeps the pictures of text cells, which can be megabytes long.
PICTURE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{1000,}")
# How the files begin that students hand in by mistake, and what to tell them.
NOT_CODE = {
    rb"\s*\Z": "is empty.",
    rb"%PDF": "is a PDF, not code.",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text, which Python cannot run. Save it as UTF-8.",
    rb"\s*(\{\\rtf|<!doctype|<html)": "is a web page or a document, not code.",
    rb"PK\x03\x04": "is a document, or a zip whose name does not end in .zip.",
}


class Cell(NamedTuple):
    label: str
    text: str


def read_cells(file: File) -> list[Cell]:
    named_notebook = ".ipynb" in file.name.lower()
    could_be_notebook = named_notebook or file.name.lower().endswith(".json")
    content = file.read(limits.MAX_NOTEBOOK if could_be_notebook else limits.MAX_SOURCE)
    content = content.removeprefix(codecs.BOM_UTF8)
    for start, problem in NOT_CODE.items():
        if re.match(start, content, re.IGNORECASE):
            raise Unreadable(f"{file.path} {problem}")
    if re.match(rb'\s*\{\s*("|\Z)', content):
        return _notebook_cells(file, content)
    if len(content) > limits.MAX_SOURCE:
        raise Unreadable(f"{file.path} is not a notebook.")
    # An accent that an old editor saved in a comment must not cost the file.
    return [Cell(file.path, tidy(content.decode(errors="replace")))]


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
        stored = msgspec.json.decode(content, type=Notebook).cells
        code = {n: cell.source for n, cell in enumerate(stored, 1) if cell.cell_type == "code"}
        if sum(map(len, code.values())) > limits.MAX_SOURCE:
            raise Unreadable(f"{file.path} has more than {limits.MAX_SOURCE // MB} MB of code.")
        return [Cell(f"{file.path}, cell {n}", _cell_text(source)) for n, source in code.items()]
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(
            f"{file.path} is truncated, damaged or not a notebook ({error}). "
            "Clear its outputs and download it again."
        ) from error


def _cell_text(source: msgspec.Raw) -> str:
    text = bytes(source).decode(errors="replace")
    return tidy("".join(msgspec.json.decode(text, type=str | list[str] | None) or ""))
