"""What a command costs, with all the processes that it starts."""

import contextlib
import os
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

# Reading a process's memory map takes milliseconds, so only short peaks are sampled often.
OFTEN, SELDOM = 0.02, 0.5


class Usage(NamedTuple):
    cpu_seconds: float
    peak_mb: float


def run_python(*arguments: object, sample_seconds: float = SELDOM) -> Usage:
    """Memory is the sum of proportional set sizes, so a page that forks share counts once."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    root, peak = psutil.Process(process.pid), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(psutil.Error):  # one of them ended just now
            family = [root, *root.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(sample_seconds)
    _, status, resources = ended
    if status:
        sys.exit(f"{arguments} ended with status {os.waitstatus_to_exitcode(status)}")
    return Usage(resources.ru_utime + resources.ru_stime, peak / 2**20)


def run_autograder(*arguments: object, sample_seconds: float = SELDOM) -> Usage:
    return run_python("-m", "autograder", *arguments, sample_seconds=sample_seconds)
