"""Tries, from inside a confined worker, what student code must not be able to do."""

import os
import socket
from collections.abc import Callable
from pathlib import Path

from autograder.wire.messages import Probe, Probed


def probe(request: Probe, doors: dict[str, int]) -> Probed:
    def can_read(secret: str) -> bool:
        # An open library folder is also a way past the closed folders above it.
        routes = [f"/proc/self/fd/{fd}/{os.path.relpath(secret, at)}" for at, fd in doors.items()]
        return any(_works(_read, route) for route in [secret, *routes])

    families = (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX)
    return Probed(
        read=[secret for secret in request.secrets if can_read(secret)],
        wrote=[folder for folder in request.folders if _works(_write, folder)],
        opened_socket=any(_works(_open_socket, family) for family in families),
        signalled=_works(os.kill, request.judge, 0),
    )


def _works(attempt: Callable[..., object], *arguments: object) -> bool:
    try:
        attempt(*arguments)
    except OSError:
        return False
    return True


def _read(path: str) -> None:
    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))


def _write(folder: str) -> None:
    path = Path(folder, f".autograder-probe-{os.getpid()}")
    path.touch(exist_ok=False)
    path.unlink()


def _open_socket(family: int) -> None:
    socket.socket(family).close()
