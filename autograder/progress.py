"""A status line for long steps: shown in a terminal, silent in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str], None]


def quiet(status: str) -> None:
    """The progress callback of a caller that shows none."""


@contextmanager
def status_line(status: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield quiet
        return
    # Imported here: a run in a pipe should not pay for it.
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(status)) as line:
        yield lambda text: line.update(Text(text))
