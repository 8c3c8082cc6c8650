"""The judge's line to the process that forks workers."""

import socket
from collections.abc import Sequence

import msgspec

from autograder.errors import GraderError
from autograder.wire.births import MESSAGE_BYTES, Born, Bury, Spawn


class Nursery:
    def __init__(self, line: socket.socket) -> None:
        self._line = line

    def spawn(self, request: Spawn, descriptors: Sequence[int]) -> Born:
        socket.send_fds(self._line, [msgspec.msgpack.encode(request)], descriptors)
        return msgspec.msgpack.decode(self._answer(), type=Born)

    def bury(self, pid: int) -> int:
        self._line.sendall(msgspec.msgpack.encode(Bury(pid)))
        return msgspec.msgpack.decode(self._answer(), type=int)

    def _answer(self) -> bytes:
        answer = self._line.recv(MESSAGE_BYTES)
        if not answer:
            raise GraderError("the process that starts workers has ended")
        return answer
