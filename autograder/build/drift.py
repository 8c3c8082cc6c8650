"""Compares a generated folder with what it should hold, and brings it up to date."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from autograder.errors import CourseError
from autograder.files import write_atomically

# What running or browsing a starter leaves in it.
LITTER = {"__pycache__", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints", ".DS_Store"}


class Drift(NamedTuple):
    kind: Literal["missing", "changed", "stale"]
    path: Path


def find_drift(folder: Path, files: dict[Path, bytes]) -> list[Drift]:
    """`files` are all that belongs in `folder`. Stale ones, which may be in the way, lead."""
    try:
        present = set(_files_in(folder))
        drift = [Drift("stale", path) for path in sorted(present - set(files))]
        for path, content in sorted(files.items()):
            if path not in present:
                drift.append(Drift("missing", path))
            elif path.is_symlink() or path.read_bytes() != content:
                drift.append(Drift("changed", path))
    except OSError as error:
        raise CourseError(f"cannot read {error.filename}: {error.strerror}") from error
    return drift


def mend_drift(drift: list[Drift], files: dict[Path, bytes]) -> None:
    for kind, path in drift:
        if kind != "stale":
            write_atomically(path, files[path])
            continue
        try:
            path.unlink()
            if not any(path.parent.iterdir()):
                os.removedirs(path.parent)
        except OSError as error:
            raise CourseError(f"cannot remove {path}: {error.strerror}") from error


def _files_in(folder: Path) -> Iterator[Path]:
    """A link counts as a file, so nothing outside the folder is read or removed."""
    if not folder.exists():
        return
    for path in folder.iterdir():
        if path.name in LITTER:
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _files_in(path)
        else:
            yield path
