"""What the judge and a worker say to each other. Whatever a worker says is only a claim."""

from msgspec import Struct

from autograder.program import Program
from autograder.wire.values import Box, Handle

Line = tuple[str, int]  # a key of Program.sources, and a line of it


class Message(Struct, tag=True, omit_defaults=True):
    pass


class Ready(Message):
    """A worker's first words, before any student code is in it."""

    means: tuple[str, ...]
    has_gpu: bool


class Probe(Message):
    """Asks a worker to try what student code must not be able to do."""

    secrets: list[str]
    folders: list[str]
    judge: int


class Probed(Message):
    read: list[str]
    wrote: list[str]
    opened_socket: bool
    signalled: bool


class Load(Message):
    """`starter` and `kit` are marshalled code. `bans` has a key for each graded definition."""

    name: str
    starter: bytes
    kit: bytes
    program: Program
    dropped: list[Line]
    bans: dict[str, tuple[str, ...]]
    banned_everywhere: tuple[str, ...]


class Loading(Message):
    """Sent before each statement, so that one which never ends can be dropped."""

    line: Line


class Raised(Message):
    """`builtin` is the nearest built-in class. `stack` holds student lines, innermost last."""

    builtin: str
    text: str
    stack: list[Line]
    banned_call: str | None = None
    cannot_delegate: bool = False


class Loaded(Message):
    failures: list[tuple[Line, Raised]]


class Call(Message):
    """Calls `target` with `arguments`, a pair (args, kwargs), or reads it if they are None.

    Objects live until `check` changes. A `scenario` is one run of `compare`'s function: in it,
    new modules get seeded weights and changed arguments are noticed. Calls of the definitions
    in `delegated` go to the other worker.
    """

    target: Handle
    arguments: Box
    seed: int
    check: int = 0
    scenario: int | None = None
    track_gradients: bool = False
    enforce_bans: bool = False
    delegated: tuple[str, ...] = ()


class Backward(Message):
    """`upstream` has a tensor or None for each float tensor that the last call returned."""

    upstream: Box


class LoadWeights(Message):
    target: Handle
    content: bytes


class Delegate(Message):
    """One worker's call of a definition that the other runs. See worker/stand_ins.py."""

    definition: str
    call: Box
    delegated: tuple[str, ...] = ()


class Returned(Message):
    """`changed` are the arguments that the call altered; `parameters` those of a new module."""

    value: Box
    changed: tuple[str, ...] = ()
    parameters: dict[str, tuple[int, ...]] = {}


Request = Probe | Load | Call | Backward | LoadWeights | Delegate | Returned
Reply = Ready | Probed | Loading | Loaded | Returned | Raised | Delegate
