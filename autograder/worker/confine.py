"""Applies every protection that this machine offers. worker/probe.py shows which of them hold."""

import contextlib
import ctypes
import math
import os
import resource
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from autograder.course.manifest import Limits
from autograder.worker.libraries import Libraries
from autograder.worker.syscalls import SyscallFilter

MB = 2**20
# Linux distributions keep these ids for users that exist only while a process runs.
USER_IDS = range(61184, 65520)
# Room to report a MemoryError in.
MEMORY_RESERVE = 24 * MB
MAX_OPEN_FILES = 64
PR_SET_PDEATHSIG = 1


class Confinement:
    """Made in the nursery, so that each worker only has to apply it."""

    def __init__(self, secrets: Sequence[Path]) -> None:
        self._syscalls: SyscallFilter | None = None
        self._has_landlock = False
        if sys.platform == "linux":
            import landlock

            with contextlib.suppress(RuntimeError, OSError):  # no libseccomp
                self._syscalls = SyscallFilter()
            with contextlib.suppress(landlock.LandlockError):
                ctypes.set_errno(0)  # the binding takes any earlier error for its own
                self._has_landlock = landlock.landlock_abi_version() > 0
        self.libraries = Libraries(secrets)

    def apply(self, scratch: Path, limits: Limits, on_gpu: bool) -> tuple[str, ...]:
        """Confines this process for good, and names the means that it used."""
        means = []
        os.chdir(scratch)
        os.environ.update(HOME=str(scratch), TMPDIR=str(scratch))
        with contextlib.suppress(OSError):
            # Should the container run out of memory, the kernel takes the worker first.
            Path("/proc/self/oom_score_adj").write_text("1000")
        _limit_resources(limits, on_gpu)
        if self._has_landlock:
            self._restrict_files(scratch, on_gpu)
            means.append("landlock")
        if _change_user(scratch):
            if not on_gpu:
                _set_limit(resource.RLIMIT_NPROC, limits.threads + limits.processes - 1)
            means.append("user")
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if self._syscalls:
            with contextlib.suppress(OSError):  # an emulator, or a kernel without it
                self._syscalls.load(may_fork=limits.processes > 1)
                means.append("seccomp")
        return tuple(means)

    def _restrict_files(self, scratch: Path, on_gpu: bool) -> None:
        from landlock import FSAccess, Ruleset

        def existing(*paths: str) -> list[str]:
            return [path for path in paths if Path(path).exists()]

        about_itself = existing("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/dev/urandom")
        about_gpus = existing("/proc/driver", "/sys") if on_gpu else []
        devices = [os.devnull, *(Path("/dev").glob("nvidia*") if on_gpu else [])]
        ctypes.set_errno(0)
        rules = Ruleset()
        rules.allow(*self.libraries.folders, rules=FSAccess.READ_DIR)
        rules.allow(*self.libraries.files, *about_itself, *about_gpus, rules=FSAccess.READ_FILE)
        rules.allow(*devices, rules=FSAccess.all_file())
        rules.allow(scratch, rules=FSAccess.all() & ~FSAccess.EXECUTE)
        rules.apply()


def use_memory_reserve() -> None:
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (ceiling, ceiling))


def _limit_resources(limits: Limits, on_gpu: bool) -> None:
    """The kernel's limits stop at once what the judge, which looks now and then, sees late."""
    _set_limit(resource.RLIMIT_CORE, 0)
    _set_limit(resource.RLIMIT_FSIZE, limits.file_mb * MB)
    _set_limit(resource.RLIMIT_CPU, math.ceil(limits.submission_cpu_seconds) + 10)
    # CUDA reserves gigabytes that it never touches, and opens its devices many times.
    if sys.platform == "linux" and not on_gpu:
        _set_limit(resource.RLIMIT_NOFILE, MAX_OPEN_FILES)
        allowed = psutil.Process().memory_info().data + limits.memory_mb * MB
        _set_limit(resource.RLIMIT_DATA, allowed, reserve=MEMORY_RESERVE)


def _set_limit(kind: int, value: int, reserve: int = 0) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling == resource.RLIM_INFINITY or value + reserve <= ceiling:
        resource.setrlimit(kind, (value, value + reserve))


def _change_user(scratch: Path) -> bool:
    if os.geteuid() != 0:
        return False
    user = USER_IDS[os.getpid() % len(USER_IDS)]
    try:
        os.setgroups([])
        os.setgid(user)
        os.chown(scratch, user, user)
        os.setuid(user)
    except OSError:  # a container in which root is the only user
        return False
    return True
