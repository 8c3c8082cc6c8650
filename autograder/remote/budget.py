"""What a submission and its present check may still use: time, and bytes of replies."""

import time

from autograder.course.manifest import Limits
from autograder.remote.failure import Failure
from autograder.wire.frames import MAX_REPLY_BYTES

# Comparing and explaining an answer can take a hundred times its size.
NUMERICAL_REPLY_BYTES = 2**20


class Budget:
    """A check's wall time leaves out waiting for a core, so a busy machine fails nobody."""

    def __init__(self, limits: Limits, seconds: float) -> None:
        self._limits = limits
        self._deadline = time.monotonic() + seconds
        self._total_cpu = 0.0
        self.start_check(training=False)

    def start_check(self, training: bool) -> None:
        limits = self._limits
        self._cpu_limit = limits.training_cpu_seconds if training else limits.cpu_seconds
        self._wall_limit = limits.training_wall_seconds if training else limits.wall_seconds
        self._cpu = self._idle = 0.0
        self.reply_bytes = 0
        self.largest_reply = MAX_REPLY_BYTES if training else NUMERICAL_REPLY_BYTES

    @property
    def is_spent(self) -> bool:
        out_of_cpu = self._total_cpu > self._limits.submission_cpu_seconds
        return out_of_cpu or time.monotonic() > self._deadline

    def charge(self, cpu: float, idle: float) -> None:
        self._cpu += cpu
        self._total_cpu += cpu
        self._idle += idle

    def overrun(self) -> Failure | None:
        if self._cpu > self._cpu_limit:
            reason = f"was stopped after {self._cpu_limit:g} s of CPU time. Does a loop never end?"
        elif self._cpu + self._idle > self._wall_limit:
            reason = (
                f"was stopped after {self._wall_limit:g} s. Does it sleep, or wait for something?"
            )
        elif self.is_spent:
            reason = "was stopped when the time for the whole submission ran out."
        else:
            return None
        return Failure("timed_out", f"Your code {reason}")
