"""A worker's life: answer the judge's requests until it hangs up."""

import contextlib
import os
import socket
import traceback
from collections.abc import Collection
from typing import Any

import torch

from autograder.host.calls import UNWATCHED, Host
from autograder.host.export import clean_text
from autograder.wire import messages
from autograder.wire.frames import PREFIX, pack, unpack_request
from autograder.wire.messages import Delegate, Message, Raised, Request, Returned
from autograder.wire.values import Box
from autograder.worker.bans import BannedCall, Bans
from autograder.worker.confine import use_memory_reserve
from autograder.worker.console import CappedOutput
from autograder.worker.graded import GradedDefinitions
from autograder.worker.loader import Loader
from autograder.worker.probe import probe
from autograder.worker.stand_ins import CannotDelegate, StandIns
from autograder.worker.weights import load_weights

LONGEST_MESSAGE = 2000
DEEPEST_STACK = 40


class Server:
    def __init__(self, channel: socket.socket, output: CappedOutput, doors: dict[str, int]) -> None:
        self._channel = channel
        self._incoming = channel.makefile("rb")
        self._output = output
        self._doors = doors
        self._pid = os.getpid()
        self._student_files: Collection[str] = ()

    def send(self, message: Message) -> None:
        self._write(pack(message))

    def serve(self) -> Any:
        """Answers requests, and returns the answer to one of this worker's own when it comes."""
        while not isinstance(request := self._receive(), Returned):
            try:
                frame = pack(self._answer(request))
            except BaseException as error:
                use_memory_reserve()
                frame = pack(self._describe(error))
            with contextlib.suppress(OSError):  # the student closed it
                self._output.end_call()
            self._write(frame)
        return request.value.value

    def _receive(self) -> Request:
        prefix = self._incoming.read(PREFIX.size)
        if not prefix:
            os._exit(0)
        return unpack_request(prefix + self._incoming.read(sum(PREFIX.unpack(prefix))))

    def _write(self, frame: bytes) -> None:
        if os.getpid() != self._pid:  # a process that student code forked, and let return
            os._exit(0)
        self._channel.sendall(frame)

    def _answer(self, request: Request) -> Message:
        match request:
            case messages.Probe():
                return probe(request, self._doors)
            case messages.Load():
                return self._load(request)
            case messages.Call():
                return self._call(request)
            case messages.Backward():
                return self._host.backward(request)
            case messages.LoadWeights():
                load_weights(self._host.find(request.target), request.content)
                return Returned(Box(None))
        assert isinstance(request, Delegate)
        self._graded.delegated = request.delegated
        function = self._graded.wrappers[request.definition]
        return Returned(Box(self._stand_ins.serve(function, request.call.value)))

    def _load(self, request: messages.Load) -> messages.Loaded:
        self._student_files = set(request.program.sources)
        loader = Loader(request, lambda line: self.send(messages.Loading(line)))
        self._host = Host(loader.module, loader.kit, torch.float32)
        self._bans = Bans(request.banned_everywhere, loader.kit.__name__)
        self._stand_ins = StandIns(loader.module, loader.kit, self._ask)
        self._graded = GradedDefinitions(
            loader.module, request.bans, self._bans, self._stand_ins.delegate
        )
        loader.load(bound=self._graded.wrap)
        self._graded.wrap()
        return messages.Loaded([(line, self._describe(error)) for line, error in loader.failures])

    def _call(self, request: messages.Call) -> Returned:
        self._graded.delegated = request.delegated
        self._bans.caught = None
        try:
            return self._host.call(request, self._bans if request.enforce_bans else UNWATCHED)
        finally:
            if self._bans.caught:  # even if a bare `except` swallowed it
                raise self._bans.caught

    def _ask(self, definition: str, call: Any) -> Any:
        self.send(Delegate(definition, Box(call)))
        return self.serve()

    def _describe(self, error: BaseException) -> Raised:
        stack = [
            (frame.f_code.co_filename, line or 0)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename in self._student_files
        ]
        if isinstance(error, SyntaxError) and error.filename in self._student_files:
            stack.append((str(error.filename), error.lineno or 0))
        builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        try:
            text = f"{type(error).__name__}: {str(error)[:LONGEST_MESSAGE]}".removesuffix(": ")
        except Exception:
            text = builtin.__name__
        return Raised(
            builtin.__name__,
            clean_text(text),
            stack[-DEEPEST_STACK:],
            banned_call=str(error) if isinstance(error, BannedCall) else None,
            cannot_delegate=isinstance(error, CannotDelegate),
        )
