import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from tools.bench import memory, speed

SECTIONS = {"one": speed.one_submission, "class": speed.whole_class, "memory": memory.worst_cases}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench")
    parser.add_argument("--only", choices=SECTIONS, action="append")
    names = parser.parse_args().only or SECTIONS
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, torch {version('torch')}")
    for name in names:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            print()
            SECTIONS[name](Path(scratch))


main()
