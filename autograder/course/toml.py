"""Versioned TOML files of a course, read into typed records."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from autograder.errors import CourseError
from autograder.files import read_text

FORMAT = 1
Record = TypeVar("Record")


def read_toml(path: Path, record: type[Record]) -> Record:
    try:
        table: dict[str, Any] = msgspec.toml.decode(read_text(path))
        version = table.pop("format", None)
        if version is None:
            raise CourseError(f"{path}: start the file with the line `format = {FORMAT}`")
        if version != FORMAT:
            raise CourseError(
                f"{path} has format {version!r}, and this release reads format {FORMAT}"
            )
        return msgspec.convert(table, record)
    except msgspec.MsgspecError as error:
        raise CourseError(f"{path}: {str(error).replace('`$.', '`')}") from error
