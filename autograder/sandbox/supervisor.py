"""The judge's side of one worker: moves its bytes, and stops it from outside at its limits."""

import contextlib
import enum
import io
import itertools
import os
import re
import select
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

import msgspec
import psutil

from autograder.course.manifest import Limits
from autograder.errors import GraderError
from autograder.sandbox.budget import GPU_MEMORY_MB, GPU_THREADS, MB, Allowance
from autograder.sandbox.failure import Failure, out_of_memory
from autograder.sandbox.protocol import (
    MAX_REPLY_BYTES,
    MESSAGE_BYTES,
    PREFIX,
    Fork,
    Forked,
    Importing,
    Line,
    Message,
    Ready,
    Reap,
    Reply,
    pack,
    reply_size,
    unpack_reply,
)
from autograder.sandbox.values import WireError

CHUNK = 2**16
LOOK_EVERY_SECONDS = 0.02
START_SECONDS = 60
# What one worker may spend on importing libraries, such as torch.optim's, at no charge.
IMPORT_SECONDS = 30
# A first optimizer loads this, which takes as long as torch. If the solution has, workers will too.
SLOW_IMPORTS = ("torch._dynamo",)
MAX_FILES = 1000
# Outside training. Comparing and explaining an answer can take a hundred times its size.
NUMERICAL_REPLY_BYTES = MB
# All replies to such a check, which may keep them, as `list` does with an endless iterator's.
NUMERICAL_CHECK_BYTES = 50 * MB
OWN_STATUS = re.compile(
    rb"\nState:\s*(\w).*?\nRssAnon:\s*(\d+).*?\nRssShmem:\s*(\d+).*?\nThreads:\s*(\d+)", re.DOTALL
)
DUMPED_FRAME = re.compile(rb'File "(.*)", line (\d{1,9})')


class Secret(enum.Flag):
    """What a worker may have been told, and a student must not be."""

    NONE = 0
    STAND_IN = enum.auto()  # the reference's answer to a call of the student's
    INPUTS = enum.auto()  # a held-back check's inputs, or held-out data


class ForkServer:
    """The judge's line to the process that forks workers."""

    def __init__(self, line: socket.socket) -> None:
        self._line = line

    def fork(self, request: Fork, descriptors: Sequence[int]) -> Forked:
        socket.send_fds(self._line, [msgspec.msgpack.encode(request)], descriptors)
        return msgspec.msgpack.decode(self._answer(), type=Forked)

    def reap(self, pid: int) -> int:
        self._line.sendall(msgspec.msgpack.encode(Reap(pid)))
        return msgspec.msgpack.decode(self._answer(), type=int)

    def _answer(self) -> bytes:
        answer = self._line.recv(MESSAGE_BYTES)
        if not answer:
            raise GraderError("the process that starts workers has ended")
        return answer


class Worker:
    """One confined process.

    - The judge never blocks on it: each wait ends after a moment, for a look at the limits.
    - `seen` only grows, and from the first secret on, output is dropped as it is read. So
      `take_output` cannot give what was printed after one, whenever it is called.
    - After a Failure the process is gone, and `last_stack` says where it was, innermost last.
    """

    def __init__(self, fork_server: ForkServer, limits: Limits, on_gpu: bool = False) -> None:
        self._fork_server, self._limits = fork_server, limits
        self._channel, far_end = socket.socketpair()
        (self._printed, printing), (self._dumps, dumping) = os.pipe(), os.pipe()
        request = Fork(limits, on_gpu, tuple(filter(sys.modules.__contains__, SLOW_IMPORTS)))
        forked = fork_server.fork(request, [far_end.fileno(), printing, dumping])
        far_end.close()
        for descriptor in (printing, dumping):
            os.close(descriptor)
        for descriptor in (self._printed, self._dumps):
            os.set_blocking(descriptor, False)
        self._pid, self._scratch = forked.pid, forked.scratch
        self._received = bytearray()
        self._output = _Excerpt(limits.output_characters)
        self._sources = [self._channel.fileno(), self._printed]
        self._seen = Secret.NONE
        self.alive = True
        self.last_stack: list[Line] = []
        self.ready = self._greeting()
        self._may_fork = limits.processes > 1 or "seccomp" not in self.ready.means
        self._leader = psutil.Process(self._pid)  # it stays, dead or alive, until it is reaped
        self._at_start = self._usage = _measure(self._leader, whole_group=False)
        self._looked_at, self._waited = time.monotonic(), 0.0
        self._importing, self._import_seconds, self._import_memory = False, 0.0, 0

    @property
    def seen(self) -> Secret:
        return self._seen

    def seal(self, secret: Secret) -> None:
        """Call this before the worker is sent a secret."""
        if self.alive and not self._seen:
            self._read_output()
        self._seen |= secret

    def take_output(self) -> str:
        if self.alive:
            self._read_output()
        return self._output.take()

    def exchange(self, request: Message | None, allowance: Allowance) -> Reply:
        """Sends the request, if there is one, and gives the next reply. Raises Failure."""
        if request:
            self._send(request, allowance)
        while isinstance(reply := self._receive(allowance), Importing):
            self._look(allowance)
            self._importing = reply.begins
        return reply

    def is_as_new(self, allowance: Allowance) -> bool:
        """Charges the time used so far. False if threads, processes or much memory remain."""
        usage, start = self._look(allowance), self._at_start
        heavy = usage.memory - start.memory - self._import_memory > self._limits.memory_mb * MB / 3
        return not heavy and (usage.threads, usage.processes) == (start.threads, start.processes)

    def close(self) -> int:
        """Ends the process, and gives its exit code."""
        if not self.alive:
            return 0
        self.alive = False
        exit_code = self._fork_server.reap(self._pid)
        self._read_output()
        with contextlib.suppress(BlockingIOError):
            frames = DUMPED_FRAME.findall(os.read(self._dumps, CHUNK))
            self.last_stack = [(file.decode("latin-1"), int(line)) for file, line in frames[::-1]]
        self._channel.close()
        os.close(self._printed)
        os.close(self._dumps)
        return exit_code

    def stop(self, failure: Failure) -> NoReturn:
        """Asks the process where it is, ends it, and raises the failure."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGUSR1)
        if select.select([self._dumps], [], [], 1)[0]:
            time.sleep(0.05)  # for the rest of the dump
        self.close()
        raise failure

    def _greeting(self) -> Ready:
        # Counted in turns, so that a suspended machine does not use the time up.
        any(select.select([self._channel], [], [], 1)[0] for _ in range(START_SECONDS))
        self._channel.setblocking(False)
        try:
            greeting = unpack_reply(self._channel.recv(CHUNK))
        except (OSError, WireError) as error:
            self.close()
            raise GraderError(f"a worker did not start: {self._output.take() or error}") from error
        assert isinstance(greeting, Ready)
        return greeting

    def _send(self, message: Message, allowance: Allowance) -> None:
        unsent = memoryview(pack(message))
        while unsent:
            try:
                unsent = unsent[self._channel.send(unsent) :]
            except BlockingIOError:
                self._wait(allowance, writing=True)
            except OSError:
                self._died()

    def _receive(self, allowance: Allowance) -> Reply:
        largest = MAX_REPLY_BYTES if allowance.training else NUMERICAL_REPLY_BYTES
        try:
            size = reply_size(self._fill(PREFIX.size, allowance))
            if size > largest:
                raise WireError(f"it is larger than {largest // MB} MB")
            if not allowance.training and allowance.reply_bytes > NUMERICAL_CHECK_BYTES:
                raise WireError(f"it comes after {NUMERICAL_CHECK_BYTES // MB} MB of other answers")
            frame = self._fill(size, allowance)
            del self._received[:size]
            allowance.reply_bytes += size
            began = time.process_time()
            reply = unpack_reply(frame)
        except WireError as error:
            self.stop(Failure("wrong", f"Your code's answer cannot be read: {error}."))
        # A reply can be cheap to send and dear to read.
        allowance.charge(time.process_time() - began)
        return reply

    def _fill(self, size: int, allowance: Allowance) -> bytes:
        while len(self._received) < size:
            if self._channel.fileno() in self._wait(allowance, writing=False):
                try:
                    data = self._channel.recv(max(size - len(self._received), CHUNK))
                except OSError:
                    data = b""
                if not data:
                    self._died()
                self._received += data
        return bytes(self._received[:size])

    def _wait(self, allowance: Allowance, writing: bool) -> list[int]:
        channel = self._channel.fileno()
        sources = [source for source in self._sources if not (writing and source == channel)]
        began = time.monotonic()
        readable = select.select(sources, [channel] * writing, [], LOOK_EVERY_SECONDS)[0]
        # If it took much longer than was asked for, the judge itself was not running.
        self._waited += min(time.monotonic() - began, 5 * LOOK_EVERY_SECONDS)
        if self._printed in readable:
            self._read_output()
        is_due = time.monotonic() - self._looked_at > LOOK_EVERY_SECONDS
        if is_due and (excess := self._excess(self._look(allowance)) or allowance.overrun()):
            self.stop(excess)
        return readable

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._printed, CHUNK)
            if not self._seen:
                self._output.add(data)
            if not data and self._printed in self._sources:
                self._sources.remove(self._printed)

    def _look(self, allowance: Allowance) -> "_Usage":
        """Measures the process, and charges what it has used since the last look."""
        usage, before = _measure(self._leader, whole_group=self._may_fork), self._usage
        cpu = max(usage.cpu_seconds - before.cpu_seconds, 0)
        if self._importing and self._import_seconds < IMPORT_SECONDS:
            self._import_seconds += cpu if usage.runnable and cpu else max(cpu, self._waited)
            self._import_memory += usage.memory - before.memory
        else:
            allowance.charge(cpu, self._waited, usage.runnable)
        self._looked_at, self._waited = time.monotonic(), 0.0
        # A process that has ended holds no memory, and its last size may explain why it ended.
        usage.memory = usage.memory or before.memory
        self._usage = usage
        return usage

    def _excess(self, usage: "_Usage") -> Failure | None:
        limits, gpu = self._limits, self.ready.has_gpu
        if usage.memory - self._at_start.memory > (limits.memory_mb + gpu * GPU_MEMORY_MB) * MB:
            return out_of_memory(limits)
        if usage.processes > limits.processes:
            return Failure("crashed", f"Your code ran more than {limits.processes} process(es).")
        if usage.threads - self._at_start.threads > limits.threads + gpu * GPU_THREADS:
            return Failure("crashed", f"Your code started more than {limits.threads} threads.")
        if _is_overfull(self._scratch, limits.file_mb * MB):
            too_much = f"more than {limits.file_mb} MB or {MAX_FILES} files"
            return Failure("crashed", f"Your code was stopped for writing {too_much}.")
        return None

    def _died(self) -> NoReturn:
        # The channel closes a moment before the exit code is settled.
        select.select([self._dumps], [], [], 1)
        lingers = _measure(self._leader, whole_group=False).memory > 0
        code = self.close()
        grown = self._usage.memory - self._at_start.memory
        if (code == -signal.SIGKILL and not lingers) or grown > 0.8 * self._limits.memory_mb * MB:
            raise out_of_memory(self._limits)
        if code >= 0:
            raise Failure(
                "crashed", f"Your code ended Python with status {code}, as os._exit does."
            )
        how = f"crashed Python: {signal.strsignal(-code)} (signal {-code})"
        cut_off = "closed the grader's connection to it"
        raise Failure("crashed", f"Your code {cut_off if code == -signal.SIGKILL else how}.")


class _Excerpt:
    """A stream of any length, kept as its start and its end."""

    def __init__(self, characters: int) -> None:
        self._half = characters // 2
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self._kept += data
        # A character takes four bytes at most, so `take` still cuts out the seam.
        margin = 4 * self._half + 4
        if len(self._kept) > 2 * margin:
            del self._kept[margin:-margin]

    def take(self) -> str:
        text = self._kept.decode(errors="replace")
        self._kept.clear()
        if len(text) <= 2 * self._half:
            return text
        return f"{text[: self._half]}\n[... more output left out ...]\n{text[-self._half :]}"


@dataclass
class _Usage:
    cpu_seconds: float = 0.0
    memory: int = 0
    threads: int = 0
    processes: int = 0
    runnable: bool = False


def _measure(leader: psutil.Process, whole_group: bool) -> _Usage:
    usage = _Usage()
    for pid in psutil.pids() if whole_group else [leader.pid]:
        with contextlib.suppress(psutil.Error, OSError):  # it ended just now
            if pid != leader.pid and os.getpgid(pid) != leader.pid:
                continue
            process = leader if pid == leader.pid else psutil.Process(pid)
            usage.cpu_seconds += sum(process.cpu_times()[:4])
            runnable, threads, memory = _status(process)
            usage.threads += threads
            usage.runnable |= runnable
            usage.memory += memory
            usage.processes += 1
    return usage


def _status(process: psutil.Process) -> tuple[bool, int, int]:
    """Whether it is runnable, its threads, and its memory.

    That is without the pages of torch's libraries, where they are told apart: Linux, not gVisor.
    """
    if psutil.LINUX:
        with io.FileIO(f"/proc/{process.pid}/status") as file:
            if found := OWN_STATUS.search(file.read(CHUNK)):
                state, private, shared, threads = found.groups()
                return state == b"R", int(threads), 1024 * (int(private) + int(shared))
    runnable = process.status() == psutil.STATUS_RUNNING
    return runnable, process.num_threads(), process.memory_info().rss


def _is_overfull(scratch: str, allowed_bytes: int) -> bool:
    try:
        sizes = list(itertools.islice(_sizes(scratch), MAX_FILES + 1))
    except FileNotFoundError:  # removed while we looked
        return False
    except OSError:  # a folder that was closed to us, or nested too deep to name
        return True
    return len(sizes) > MAX_FILES or sum(sizes) > allowed_bytes


def _sizes(scratch: str) -> Iterator[int]:
    folders = [scratch]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                yield entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
