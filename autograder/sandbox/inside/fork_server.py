"""The process that forks workers. It began before any secret was read, so none inherits one."""

import contextlib
import faulthandler
import gc
import importlib
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import msgspec
import torch

from autograder.sandbox.bans import back_doors, targets
from autograder.sandbox.inside.confine import Confinement, reachable
from autograder.sandbox.inside.environment import do_without_processes, move_into, take_over_console
from autograder.sandbox.inside.serve import Server
from autograder.sandbox.inside.stand_ins import record_constructor_arguments
from autograder.sandbox.protocol import (
    MESSAGE_BYTES,
    Fork,
    Forked,
    Ready,
    Reap,
    Returned,
    pack,
    unpack_request,
)
from autograder.sandbox.values import Box


def run_fork_server(
    judge: socket.socket, lifeline: socket.socket, secrets: Sequence[Path], data_folder: Path
) -> NoReturn:
    """Serves until the judge or its client is gone, and leaves no worker or file behind."""
    scratches: dict[int, Path] = {}
    try:
        confinement = Confinement(secrets, data_folder)
        record_constructor_arguments()
        do_without_processes()
        # These build the indexes of names: once, not in each worker.
        targets("softmax")
        back_doors()
        # The first request that is decoded analyses every message's type: once, not in each worker.
        unpack_request(pack(Returned(Box(None))))
        while judge in select.select([judge, lifeline], [], [])[0]:
            data, descriptors, _, _ = socket.recv_fds(judge, MESSAGE_BYTES, 3)
            if not data:
                break
            request = msgspec.msgpack.decode(data, type=Fork | Reap)
            if isinstance(request, Reap):
                judge.sendall(
                    msgspec.msgpack.encode(_reap(request.pid, scratches.pop(request.pid)))
                )
                continue
            for name in request.imports:
                importlib.import_module(name)
            gc.freeze()
            scratch = Path(tempfile.mkdtemp(prefix="autograder-worker-"))
            if (pid := os.fork()) == 0:
                judge.close()
                lifeline.close()
                _run_worker(request, descriptors, scratch, confinement)
            scratches[pid] = scratch
            for descriptor in descriptors:
                os.close(descriptor)
            judge.sendall(msgspec.msgpack.encode(Forked(pid, str(scratch))))
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        for pid, scratch in scratches.items():
            _reap(pid, scratch)
        shutil.rmtree(data_folder, ignore_errors=True)
        os._exit(0)


def _run_worker(
    request: Fork, descriptors: list[int], scratch: Path, confinement: Confinement
) -> NoReturn:
    try:
        channel, output, stacks = descriptors
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        faulthandler.enable(stacks)
        faulthandler.register(signal.SIGUSR1, stacks)
        move_into(reachable(scratch))
        means = confinement.apply(scratch, request.limits, _start_cuda if request.on_gpu else None)
        console = take_over_console(request.limits.output_characters)
        doors = confinement.libraries.doors
        server = Server(socket.socket(fileno=channel), console, doors, confinement.data_folder)
        server.send(Ready(means, request.on_gpu))
        gc.enable()
        server.serve()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _start_cuda() -> None:
    """Ends the worker, with CUDA's own reason as its output, unless the GPU works."""
    try:
        torch.zeros(1, device="cuda")
    except Exception as error:  # an AssertionError, from a torch without CUDA
        os.write(2, str(error).encode())
        os._exit(1)
    # TF32 rounds to ten bits.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False


def _reap(pid: int, scratch: Path) -> int:
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    try:
        scratch.rmdir()
    except OSError:
        # These cope with folders that are closed, or nested deeper than Python can recurse.
        if os.geteuid() != 0:
            subprocess.run(["chmod", "-R", "u+rwx", scratch], check=False)
        subprocess.run(["rm", "-rf", scratch], check=False)
    return os.waitstatus_to_exitcode(status)
