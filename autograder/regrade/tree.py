"""A folder or a zip as the same tree of names, so that an export reads alike in both forms."""

import stat
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

UTF8_FLAG = 0x800


class Node(NamedTuple):
    """A folder has `children` and a file has `open`. A link or a special file has neither."""

    children: "Callable[[], dict[str, Node]] | None" = None
    open: Callable[[], IO[bytes]] | None = None
    size: int = 0
    path: Path | None = None

    def followed(self) -> "Node":
        """What a link on the disk leads to."""
        with suppress(OSError, RuntimeError):
            if self.path:
                return folder_tree(self.path.resolve())
        return self


def folder_tree(path: Path) -> Node:
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        return Node(lambda: {child.name: folder_tree(child) for child in path.iterdir()}, path=path)
    if stat.S_ISREG(status.st_mode):
        return Node(open=lambda: path.open("rb"), size=status.st_size, path=path)
    return Node(path=path)


def zip_tree(archive: zipfile.ZipFile) -> Node:
    folders: dict[tuple[str, ...], dict[str, Node]] = {(): {}}
    for info in archive.infolist():
        name = _name(info)
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        depth = len(parts) - (not name.endswith("/"))
        for end in range(1, depth + 1):
            if parts[:end] not in folders:
                children = folders[parts[:end]] = {}
                folders[parts[: end - 1]][parts[end - 1]] = Node(children.copy)
        if parts and parts not in folders:
            file = Node(open=partial(archive.open, info), size=info.file_size)
            folders[parts[:-1]][parts[-1]] = Node() if _is_link(info) else file
    return Node(folders[()].copy)


def _is_link(info: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(info.external_attr >> 16)


def _name(info: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and PowerShell parts folders with backslashes."""
    name = info.filename
    if not info.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
