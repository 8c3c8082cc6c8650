"""What the judge asks of the nursery, the process that forks workers. Both are trusted."""

from msgspec import Struct

from autograder.course.manifest import Limits

MESSAGE_BYTES = 4096


class Spawn(Struct, tag=True):
    """Comes with three descriptors: the worker's channel, its output and its stack dumps."""

    limits: Limits
    on_gpu: bool


class Born(Struct, tag=True):
    pid: int
    scratch: str


class Bury(Struct, tag=True):
    """Kills a worker's whole process group and removes its files. The answer is its exit code."""

    pid: int
