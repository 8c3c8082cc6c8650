"""The worker's terminal: prints are cheap however long, and nothing waits for a key."""

import builtins
import io
import os
import sys
from typing import Any, NoReturn


class CappedOutput(io.RawIOBase):
    """Passes on a call's first bytes at once, and its last when it ends.

    The judge caps output too. This cap is for the student, whose time and memory would
    otherwise go into sending text that nobody will see.
    """

    name = "<stdout>"

    def __init__(self, characters: int) -> None:
        self._room = self._limit = 4 * characters
        self._tail = bytearray()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def write(self, data: Any) -> int:
        head = data[: self._room]
        if head:
            self._room -= os.write(1, head)
        self._tail += data[max(len(head), len(data) - self._limit) :]
        del self._tail[: -self._limit]
        return len(data)

    def end_call(self) -> None:
        if self._tail:
            os.write(1, self._tail)
        self._tail.clear()
        self._room = self._limit


class _Text(io.TextIOWrapper):
    LONGEST = 200_000

    def write(self, text: str) -> int:
        # Encoding one huge string would need as much memory again.
        cut = text[: self.LONGEST] + text[-self.LONGEST :] if len(text) > 2 * self.LONGEST else text
        super().write(cut)
        return len(text)


def take_over_console(characters: int) -> CappedOutput:
    output = CappedOutput(characters)
    sys.stdout = sys.stderr = _Text(
        output,
        encoding="utf-8",
        errors="replace",
        write_through=True,
    )
    builtins.input = _refuse_input
    sys.breakpointhook = _refuse_breakpoint
    return output


def _refuse_input(*_: object) -> NoReturn:
    raise EOFError("input() was called")


def _refuse_breakpoint(*_: object, **__: object) -> NoReturn:
    raise RuntimeError("breakpoint() was called")
