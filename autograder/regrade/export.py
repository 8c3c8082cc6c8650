"""The submissions in Gradescope's export or in a plain collection, either zipped or not."""

import io
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from autograder.errors import CourseError
from autograder.intake.limits import MAX_FILES, MAX_UNPACKED, MB, Unreadable
from autograder.intake.listing import CLUTTER
from autograder.regrade.roster import ROSTER, Exported, read_roster

UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)

Files = dict[str, bytes | None]
"""By path, which starts with the submission's name. None stands for a symbolic link."""


class Member(NamedTuple):
    path: str
    size: int
    open: Callable[[], IO[bytes]] | None


@dataclass(frozen=True)
class Entry:
    name: str
    exported: Exported
    members: Callable[[], Iterable[Member]]

    def read(self) -> Files:
        try:
            members, size = [], 0
            for member in self.members():
                members.append(member)
                size += member.size
                if size > MAX_UNPACKED or len(members) > MAX_FILES:
                    limits = f"{MAX_UNPACKED // MB} MB or {MAX_FILES:,} files"
                    raise Unreadable(f"It is past the limit of {limits}.")
            if not members:
                raise Unreadable("There are no files in it.")
            return {member.path: _content(member) for member in members}
        except UNREADABLE as error:
            raise Unreadable(f"Its files cannot be read: {error}.") from error


def _content(member: Member) -> bytes | None:
    if member.open is None:
        return None
    with member.open() as file:
        return file.read(member.size)


@contextmanager
def open_export(path: Path, out: Path) -> Iterator[list[Entry]]:
    """`out` is no submission, even where it lies among them."""
    with ExitStack() as stack:
        try:
            if path.is_dir():
                entries = _folder_entries(path.resolve(), out.resolve())
            else:
                entries = _zip_entries(path, stack.enter_context(zipfile.ZipFile(path)))
        except zipfile.BadZipFile as error:
            raise CourseError(f"{path} is neither a folder nor a whole zip: {error}") from error
        except UNREADABLE as error:
            raise CourseError(f"cannot read {path}: {error}") from error
        if not entries:
            raise CourseError(f"{path} holds no submissions")
        yield entries


def _folder_entries(path: Path, out: Path) -> list[Entry]:
    def listed(folder: Path) -> dict[str, Path]:
        children = folder.iterdir() if folder.is_dir() else ()
        return {c.name: c for c in children if not (_is_litter(c.name) or c == out)}

    children = listed(path)
    home = _roster_home(path, children, lambda top: ROSTER in listed(path / top))
    roster = None
    if home is not None:
        root = path / home
        with (root / ROSTER).open("rb") as lines:
            roster = read_roster(lines, str(root / ROSTER))
        children = {name: child for name, child in listed(root).items() if child.is_dir()}
    return _entries({name: partial(_walk, c, name) for name, c in children.items()}, roster)


def _walk(path: Path, name: str) -> Iterator[Member]:
    """Staff may link a submission into their folder, but a link inside one is never followed."""
    status = path.lstat() if "/" in name else path.stat()
    if _is_litter(path.name):
        # Intake ignores it by its name, so a virtual environment need not travel.
        yield Member(name, 0, io.BytesIO)
    elif stat.S_ISDIR(status.st_mode):
        for child in path.iterdir():
            yield from _walk(child, f"{name}/{child.name}")
    elif stat.S_ISLNK(status.st_mode):
        yield Member(name, 0, None)
    elif stat.S_ISREG(status.st_mode):
        yield Member(name, status.st_size, lambda: path.open("rb"))


def _zip_entries(path: Path, archive: zipfile.ZipFile) -> list[Entry]:
    files = {PurePosixPath(info.filename): info for info in archive.infolist() if not info.is_dir()}
    tops = {name.parts[0] for name in files if name.parts and not _is_litter(name.parts[0])}
    home = _roster_home(path, tops, lambda top: PurePosixPath(top, ROSTER) in files)
    root, roster = PurePosixPath(home or ""), None
    if home is not None:
        with archive.open(files[root / ROSTER]) as lines:
            roster = read_roster(lines, f"{path}: {ROSTER}")
    elif len(tops) == 1 and PurePosixPath(*tops) not in files:
        root = PurePosixPath(*tops)  # Zipping a folder puts everything under its name.
    members: dict[str, list[Member]] = {}
    for name, info in files.items():
        parts = name.relative_to(root).parts if name.is_relative_to(root) else ()
        if len(parts) > (0 if roster is None else 1) and not _is_litter(parts[0]):
            member = Member("/".join(parts), info.file_size, partial(archive.open, info))
            members.setdefault(parts[0], []).append(member)
    return _entries({name: partial(_contained, some) for name, some in members.items()}, roster)


def _contained(members: list[Member]) -> list[Member]:
    for member in members:
        if ".." in member.path.split("/"):
            raise Unreadable(f"The path {member.path} leads out of its folder.")
    return members


def _roster_home(path: Path, tops: Collection[str], holds: Callable[[str], bool]) -> str | None:
    """The folder that holds the roster. One student's file of that name must not pass for it."""
    if ROSTER in tops:
        return ""
    homes = [t for t in tops if (len(tops) == 1 or fnmatch(t, "assignment_*_export*")) and holds(t)]
    if len(homes) > 1:
        raise CourseError(f"{path} holds several exports: name one of them")
    return homes[0] if homes else None


def _entries(
    members: Mapping[str, Callable[[], Iterable[Member]]], roster: dict[str, Exported] | None
) -> list[Entry]:
    """A record without a folder gets a row, and so does a folder without a record."""
    records = roster or {}
    for name in {*members, *records}:
        if not name or "/" in name or "\0" in name or _is_litter(name):
            raise CourseError(f"{name!r} cannot be the name of a submission's folder")
    return [
        Entry(name, records.get(name, Exported()), members.get(name, list))
        for name in sorted({*members, *records})
    ]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in CLUTTER or name in ("Thumbs.db", "desktop.ini")
