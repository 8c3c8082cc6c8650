"""The files that a worker may read: Python, its packages and the system's libraries."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy
import torch

SYSTEM = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/localtime", "/sys/devices/system")


class Libraries:
    """Made once, in the nursery. `folders` may be listed, and what is under `files` read."""

    def __init__(self, secrets: Sequence[Path]) -> None:
        prefixes = {Path(prefix).resolve() / "lib" for prefix in (sys.prefix, sys.base_prefix)}
        homes = {Path(package.__path__[0]).resolve().parent for package in (torch, numpy)}

        def is_library(folder: Path) -> bool:
            installed = folder.name in ("site-packages", "dist-packages", "lib-dynload")
            return installed or folder in homes or not prefixes.isdisjoint(folder.parents)

        # An editable install puts a checkout on the path, and with it solutions and their history.
        self.import_path = [entry for entry in sys.path if is_library(Path(entry).resolve())]
        roots = prefixes | {Path(path).resolve() for path in (*SYSTEM, *self.import_path)}
        self.folders = [root for root in roots if root.is_dir()]
        self.files = [path for root in roots if root.exists() for path in _without(root, secrets)]
        self.doors: dict[str, int] = {}
        if os.geteuid() == 0 and Path("/proc/self/fd").is_dir():
            self._open_doors()
        sys.path[:] = map(self._through_door, self.import_path)

    def _open_doors(self) -> None:
        """Keeps late imports working for another user where Python lies under root's home.

        A folder that is already open is reached through /proc/self/fd without passing its
        parents, so no permission outside the grader's own folders has to change.
        """
        for entry in self.import_path:
            folder = Path(entry).resolve()
            if folder.is_dir() and not all(p.stat().st_mode & stat.S_IXOTH for p in folder.parents):
                self.doors[entry] = os.open(folder, os.O_RDONLY)
        for module in list(sys.modules.values()) if self.doors else []:
            package_path = getattr(module, "__dict__", {}).get("__path__")
            if isinstance(package_path, list):
                package_path[:] = map(self._through_door, package_path)

    def _through_door(self, path: str) -> str:
        for folder in sorted(self.doors, key=len, reverse=True):
            if f"{path}/".startswith(f"{folder}/"):
                return f"/proc/self/fd/{self.doors[folder]}{path.removeprefix(folder)}"
        return path


def _without(root: Path, secrets: Sequence[Path]) -> Iterator[Path]:
    """Paths that cover `root` but for the secrets in it, since Landlock can only allow."""
    if root in secrets:
        return
    if not any(root in secret.parents for secret in secrets):
        yield root
        return
    for child in root.iterdir():
        if not child.is_symlink():
            yield from _without(child, secrets)
