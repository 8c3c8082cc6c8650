"""Reading staff's text files, and writing files whole or not at all."""

import os
import uuid
from pathlib import Path

from autograder.errors import CourseError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CourseError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CourseError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def write_atomically(path: Path, content: bytes) -> None:
    """A reader, or a run that is killed, sees the old file or the new one and nothing between."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CourseError(f"cannot write {path}: {error.strerror}") from error
