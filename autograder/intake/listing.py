"""Lists the files of a folder, a zip or a single file, and reads them on demand."""

import io
import os
import re
import shutil
import stat
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from autograder.intake import limits
from autograder.intake.limits import MB, Unreadable

CLUTTER = {"__MACOSX", "__pycache__", "site-packages", "dist-packages", "node_modules"}
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
MARK_IN_ZIP = re.compile(r"(?:\./)?((?:.*/)?)(?:pyvenv\.cfg$|conda-meta/)")
ENVIRONMENT_PARTS = re.compile(
    r"s?bin|lib(64|exec|rary)?|include|share|etc|man|ssl|scripts|dlls|.*conda.*|compiler_compat",
    re.IGNORECASE,
)
NAMED_AS_ZIP = re.compile(r"\.zip( ?\(\d+\))?$", re.IGNORECASE)
TOO_MANY = f"The upload holds more than {limits.MAX_FILES:,} files. Hand in your code alone."


@dataclass(frozen=True, eq=False, slots=True)
class File:
    """`path` is as the student would say it, such as "work.zip/src/rnn.py"."""

    path: str
    size: int
    open: Callable[[], IO[bytes]]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> str:
        """Empty, or ends with a slash."""
        return self.path.removesuffix(self.name)

    def read(self, limit: int) -> bytes:
        if self.size > limit:
            raise Unreadable(f"{self.path} is larger than the limit of {limit // MB} MB.")
        content = io.BytesIO()
        try:
            with self.open() as stream:
                shutil.copyfileobj(stream, content)
        except Exception as error:  # A damaged zip raises errors of a dozen types.
            raise Unreadable(f"{self.path} is damaged or locked, and cannot be read.") from error
        return content.getvalue()


@dataclass
class Listing:
    """`ignored` is clutter. `problems` say why other things could not be used."""

    open_files: ExitStack
    files: list[File] = field(default_factory=list)
    ignored: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    entries: int = 0
    unpacked: int = 0
    zips_in_memory: int = 0

    def add_upload(self, path: Path) -> None:
        if path.is_dir():
            self._add_folder(path, "")
        elif path.is_file():
            file = File(_printable(path.name), path.stat().st_size, partial(io.FileIO, path))
            self._add_file(file, zip_depth=0)
        else:
            raise Unreadable(f"{_printable(path.name)} is neither a file nor a folder.")
        self.files.sort(key=lambda file: (file.path.count("/"), file.path))

    def _add_folder(self, folder: Path, prefix: str) -> None:
        _check_depth(prefix)
        try:
            is_environment = any(os.path.lexists(folder / mark) for mark in ENVIRONMENT_MARKS)
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._add_entry(entry, prefix, is_environment)
        except OSError as error:
            self.problems.append(f"{prefix or 'The folder'} cannot be read: {error.strerror}.")

    def _add_entry(self, entry: os.DirEntry[str], prefix: str, in_environment: bool) -> None:
        self._count(1)
        path = prefix + _printable(entry.name)
        if _is_clutter(entry.name, in_environment):
            self.ignored.add(path)
        elif entry.is_dir(follow_symlinks=False):
            self._add_folder(Path(entry), path + "/")
        elif entry.is_file(follow_symlinks=False):
            self._add_file(File(path, entry.stat().st_size, partial(io.FileIO, entry.path)), 0)
        else:
            self.problems.append(f"{path} is a link or a special file, which is never opened.")

    def _add_file(self, file: File, zip_depth: int) -> None:
        self.unpacked += file.size
        if self.unpacked > limits.MAX_UNPACKED:
            raise Unreadable(
                f"The upload unpacks to more than {limits.MAX_UNPACKED // MB} MB. "
                "Hand in your code alone."
            )
        if not NAMED_AS_ZIP.search(file.name):
            self.files.append(file)
            return
        try:
            members = self._members(file, zip_depth)
        except Unreadable as problem:  # A bad zip of data must not cost the answer beside it.
            self.problems.append(str(problem))
            return
        for member in members:
            self._add_file(member, zip_depth + 1)

    def _members(self, file: File, zip_depth: int) -> list[File]:
        archive = self._open_zip(file, zip_depth)
        self._count(len(archive.infolist()))
        named = [
            (_printable(each.filename).replace("\\", "/"), each) for each in archive.infolist()
        ]
        environments = {mark[1] for name, _ in named if (mark := MARK_IN_ZIP.match(name))}
        members = {}
        for name, member in named:
            parts = [part for part in name.split("/") if part not in ("", ".")]
            if name.startswith("/") or name[1:3] == ":/" or ".." in parts:
                if parts:
                    raise Unreadable(f"{file.path} holds a path that leads out of it: {name}.")
            elif clutter := _clutter_around(parts, environments):
                self.ignored.add(f"{file.path}/{clutter}")
            elif parts and not name.endswith("/"):
                path = "/".join([file.path, *parts])
                _check_depth(path)
                if stat.S_ISLNK(member.external_attr >> 16):
                    raise Unreadable(f"{file.path} holds a link, {name}. Zip the file itself.")
                # The other methods cannot be unpacked a bounded piece at a time.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Unreadable(f"{file.path} uses an unusual compression. Zip it as usual.")
                members[path] = File(path, member.file_size, partial(archive.open, member))
        return list(members.values())

    def _open_zip(self, file: File, zip_depth: int) -> zipfile.ZipFile:
        if zip_depth >= limits.MAX_ZIP_DEPTH:
            raise Unreadable(
                f"{file.path} is past the limit of {zip_depth} zips inside each other."
            )
        if zip_depth and self.zips_in_memory + file.size > limits.MAX_INNER_ZIPS:
            limit = limits.MAX_INNER_ZIPS // MB
            raise Unreadable(f"{file.path} is past the limit of {limit} MB for zips inside zips.")
        self.zips_in_memory += file.size if zip_depth else 0
        try:
            stream: Any = io.BytesIO(file.read(limits.MAX_INNER_ZIPS)) if zip_depth else file.open()
            return zipfile.ZipFile(self.open_files.enter_context(_ZipStream(stream)))
        except Unreadable:
            raise
        except Exception as error:
            raise Unreadable(f"{file.path} is truncated, damaged or not a zip.") from error

    def _count(self, entries: int) -> None:
        self.entries += entries
        if self.entries > limits.MAX_FILES:
            raise Unreadable(TOO_MANY)


class _ZipStream(io.BufferedReader):
    """zipfile reads a zip's whole index in one call, and then makes an object of each entry."""

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > limits.MAX_ZIP_INDEX:
            raise Unreadable(TOO_MANY)
        content = super().read(size)
        if content.count(b"PK\x01\x02") > limits.MAX_FILES:
            raise Unreadable(TOO_MANY)
        return content


def _is_clutter(name: str, in_environment: bool) -> bool:
    """`python -m venv .` mixes an environment with the student's own files."""
    if in_environment and ENVIRONMENT_PARTS.fullmatch(name):
        return True
    return name in CLUTTER or name.startswith(".")


def _clutter_around(parts: list[str], environments: set[str]) -> str | None:
    prefix = ""
    for part in parts[: limits.MAX_FOLDER_DEPTH]:
        if _is_clutter(part, prefix in environments):
            return prefix + part
        prefix += part + "/"
    return None


def _check_depth(path: str) -> None:
    if path.count("/") > limits.MAX_FOLDER_DEPTH:
        raise Unreadable(f"The upload has folders more than {limits.MAX_FOLDER_DEPTH} deep.")


def _printable(name: str) -> str:
    """A file's name may hold line breaks, or bytes that are not text."""
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)
