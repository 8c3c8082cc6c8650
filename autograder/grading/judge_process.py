"""Starts the judge in a clean interpreter, and ends it with all that it started."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from typing import Any

import autograder
from autograder.errors import CourseError, GraderError
from autograder.grading import jobs

# The judge must be this very package, which in a Gradescope zip is not an installed one. Nothing
# else beside it, or in the working folder, may be importable. Collecting garbage during torch's
# import finds none, and costs a fifth of the time.
BOOTSTRAP = """
import gc, importlib.util, sys
gc.disable()
sys.path[:] = filter(None, sys.path)
spec = importlib.util.spec_from_file_location("autograder", sys.argv[1])
sys.modules["autograder"] = importlib.util.module_from_spec(spec)
from autograder.grading.engine import main
main(int(sys.argv[2]), int(sys.argv[3]))
"""
# Workers inherit the environment, so it holds nothing that could be a token or a secret.
PASSED_ON = (
    *("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"),
    *("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYTHONPYCACHEPREFIX", "MPLCONFIGDIR"),
)
FIXED = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "MPLBACKEND": "agg",
    "MALLOC_ARENA_MAX": "2",
    # Scripted and compiled functions run as the plain Python that they were written in.
    "PYTORCH_JIT": "0",
    "TORCHDYNAMO_DISABLE": "1",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
}
ENDING_SECONDS = 5


class JudgeProcess:
    def __init__(self) -> None:
        if not hasattr(os, "fork"):
            raise CourseError("grading needs Linux or macOS; on Windows, run it inside WSL")
        near_end, far_end = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        search_path = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        descriptors = [far_end.fileno(), far_lifeline.fileno()]
        with far_end, far_lifeline:
            self._process = subprocess.Popen(
                [sys.executable, "-c", BOOTSTRAP, autograder.__file__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=descriptors,
                cwd="/",
                env=environment | FIXED | {"PYTHONPATH": os.pathsep.join(search_path)},
                start_new_session=True,
            )
        self._connection = Connection(near_end.detach())

    def send(self, note: jobs.Note) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say why it has ended
            jobs.send(self._connection, note)

    def receive(self, kinds: Any, deadline: float) -> Any:
        """Raises CourseError or GraderError if the judge stops, dies or passes the deadline."""
        if not self._connection.poll(max(deadline - time.monotonic(), 0)):
            raise GraderError("the judge did not answer in time")
        try:
            note = jobs.receive(self._connection, kinds | jobs.Stopped)
        except (EOFError, OSError) as error:
            status = self._process.wait()
            self._log.seek(0)
            log = self._log.read()[-2000:].decode(errors="replace")
            raise GraderError(f"the judge ended with status {status}. {log}".strip()) from error
        if isinstance(note, jobs.Stopped):
            raise (CourseError if note.by_the_course else GraderError)(note.reason)
        return note

    def close(self, idle: bool) -> None:
        """An idle judge ends by itself. The workers' parent cleans up when either end goes."""
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(ENDING_SECONDS if idle else 0)
        self._process.kill()
        self._process.wait()
        self._lifeline.settimeout(ENDING_SECONDS)
        with self._lifeline, self._log, contextlib.suppress(OSError):
            self._lifeline.recv(1)
