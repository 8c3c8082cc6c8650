"""A student's code as data: what intake makes of an upload, and what the worker loads."""

from msgspec import Struct


class Statement(Struct, frozen=True):
    """One top-level statement. Each runs alone, so one that fails takes no other with it.

    `code` starts at `line` of `file`, a key of `Program.sources`, and keeps the source's line
    breaks, so that a traceback shows the student's own line numbers. `names` are those it binds.
    """

    code: str
    file: str
    line: int
    names: tuple[str, ...] = ()


class Program(Struct, frozen=True):
    """`main` is the graded module; `helpers` are the student's other modules, by import name.

    `sources` maps a label that a student recognises ("rnn.py", "rnn.ipynb, cell 7") to its text.
    """

    main: list[Statement]
    helpers: dict[str, list[Statement]] = {}
    sources: dict[str, str] = {}
