"""What the client and its judge say to each other. Both are trusted."""

from multiprocessing.connection import Connection
from typing import Any, Literal

import msgspec
from msgspec import Struct

from autograder.course.manifest import Manifest
from autograder.course.selection import Selection
from autograder.program import Program
from autograder.results.model import Check, Isolation, Result

Device = Literal["auto", "cpu", "cuda"]


class Note(Struct, tag=True):
    pass


class Start(Note):
    """All that the judge knows when it forks the workers' parent: the paths to keep them from."""

    course: str
    secrets: list[str]


class Open(Note):
    name: str
    manifest: Manifest
    device: Device


class Opened(Note):
    checks: list[Check]
    problems: list[str]
    isolation: Isolation


class Job(Note):
    checks: list[Check]
    selected: list[Check]
    selection: Selection
    program: Program
    weights: bytes | None
    data_folder: str | None
    seconds: float


class Status(Note):
    text: str


class Graded(Note):
    result: Result


class Finished(Note):
    pass


class Stopped(Note):
    """The judge gives up. `by_the_course` tells a wrong course from a fault of its own."""

    reason: str
    by_the_course: bool


def send(connection: Connection, note: Note) -> None:
    connection.send_bytes(msgspec.msgpack.encode(note))


def receive(connection: Connection, kinds: Any) -> Any:
    return msgspec.msgpack.decode(connection.recv_bytes(), type=kinds)
