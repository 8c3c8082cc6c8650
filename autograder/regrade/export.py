"""The submissions in Gradescope's export or in a plain collection, either zipped or not."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from autograder.errors import CourseError
from autograder.intake.limits import MAX_FILES, MAX_UNPACKED, MB, Unreadable
from autograder.intake.listing import CLUTTER
from autograder.regrade.roster import ROSTER, Exported, read_roster
from autograder.regrade.tree import Node, folder_tree, zip_tree

UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
MOST_WRAPPERS = 5

Files = dict[str, bytes | None]
"""By path, which starts with the submission's name. None stands for a symbolic link."""


@dataclass(frozen=True)
class Entry:
    name: str
    exported: Exported
    upload: Node

    def read(self) -> Files:
        try:
            files, size = {}, 0
            for path, node in _walk(self.upload, self.name):
                files[path] = node
                size += node.size
                if size > MAX_UNPACKED or len(files) > MAX_FILES:
                    limits = f"{MAX_UNPACKED // MB} MB or {MAX_FILES:,} files"
                    raise Unreadable(f"It is past the limit of {limits}.")
            if not files:
                raise Unreadable("There are no files in it.")
            return {path: _content(node) for path, node in files.items()}
        except UNREADABLE as error:
            raise Unreadable(f"Its files cannot be read: {error}.") from error


def _walk(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    """A link inside a submission is never followed."""
    if node.children is None:
        yield path, node
        return
    for name, child in node.children().items():
        if name == "..":
            raise Unreadable(f"A path in {path} leads out of its folder.")
        # Intake ignores litter by its name, so a virtual environment need not travel.
        yield from _walk(Node(open=io.BytesIO) if _is_litter(name) else child, f"{path}/{name}")


def _content(node: Node) -> bytes | None:
    if node.open is None:
        return None
    with node.open() as file:
        return file.read(node.size)


@contextmanager
def open_export(path: Path, out: Path) -> Iterator[list[Entry]]:
    """`out` is no submission, even where it lies among them."""
    with ExitStack() as stack:
        try:
            if path.is_dir():
                root = folder_tree(path.resolve())
            else:
                root = zip_tree(stack.enter_context(zipfile.ZipFile(path)))
            entries = _entries(root, path, out.resolve())
        except zipfile.BadZipFile as error:
            raise CourseError(f"{path} is neither a folder nor a whole zip: {error}") from error
        except UNREADABLE as error:
            reason = getattr(error, "strerror", None) or error
            raise CourseError(f"cannot read {path}: {reason}") from error
        if not entries:
            raise CourseError(f"{path} holds no submissions")
        yield entries


def _entries(root: Node, path: Path, out: Path) -> list[Entry]:
    """A record without a folder gets a row, and so does a folder without a record."""
    uploads, records = _listed(root, out), {}
    if export := _find_export(uploads, path, out):
        with (export[ROSTER].open or io.BytesIO)() as lines:
            records = read_roster(lines, f"{path}: {ROSTER}")
        uploads = {name: node for name, node in export.items() if node.children}
    elif len(uploads) == 1:
        [(name, only)] = uploads.items()
        if fnmatch(name, "submissions*.zip"):
            raise CourseError(f"{path} holds only {name}: name that zip itself")
        if only.children and not path.is_dir():
            uploads = _listed(only, out)  # Zipping a folder puts everything under its name.
    for name in records:
        if not name or "/" in name or "\0" in name or _is_litter(name):
            raise CourseError(f"{name!r} cannot be the name of a submission's folder")
    return [
        Entry(name, records.get(name, Exported()), uploads.get(name, Node(dict)))
        for name in sorted({*uploads, *records})
    ]


def _listed(folder: Node, out: Path) -> dict[str, Node]:
    """Staff may link a submission into their folder."""
    children = folder.children() if folder.children else {}
    kept = {name: node.followed() for name, node in children.items() if not _is_litter(name)}
    return {name: node for name, node in kept.items() if node.path != out}


def _find_export(names: dict[str, Node], path: Path, out: Path) -> dict[str, Node] | None:
    """What lies beside the roster. One student's file of that name must not pass for it."""
    for _ in range(MOST_WRAPPERS):
        if ROSTER in names:
            return names
        homes = [node for name, node in names.items() if fnmatch(name, "assignment_*_export*")]
        exports = [inside for home in homes if ROSTER in (inside := _listed(home, out))]
        if len(exports) > 1:
            raise CourseError(f"{path} holds several exports: name one of them")
        if exports or len(names) != 1:
            return exports[0] if exports else None
        names = _listed(next(iter(names.values())), out)
    return None


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in CLUTTER or name in ("Thumbs.db", "desktop.ini")
