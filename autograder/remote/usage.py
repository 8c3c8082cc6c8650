"""What a worker's processes use, measured from outside them."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

MAX_FILES = 1000


@dataclass
class Usage:
    cpu_seconds: float = 0.0
    memory: int = 0
    threads: int = 0
    processes: int = 0
    running: bool = False


def measure(leader: psutil.Process, whole_group: bool) -> Usage:
    usage = Usage()
    for pid in psutil.pids() if whole_group else [leader.pid]:
        with contextlib.suppress(psutil.Error, OSError):  # it ended just now
            if pid != leader.pid and os.getpgid(pid) != leader.pid:
                continue
            process = leader if pid == leader.pid else psutil.Process(pid)
            with process.oneshot():
                usage.cpu_seconds += sum(process.cpu_times()[:4])
                usage.threads += process.num_threads()
                usage.running |= process.status() == psutil.STATUS_RUNNING
                usage.memory += _own_memory(process)
                usage.processes += 1
    return usage


def _own_memory(process: psutil.Process) -> int:
    """Without the pages of torch's libraries, which the system can drop and read again."""
    if not psutil.LINUX:
        return process.memory_info().rss
    status = Path(f"/proc/{process.pid}/status").read_bytes().splitlines()
    own = (line for line in status if line.startswith((b"RssAnon:", b"RssShmem:")))
    return 1024 * sum(int(line.split()[1]) for line in own)


def is_overfull(scratch: str, allowed_bytes: int) -> bool:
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
