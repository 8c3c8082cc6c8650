"""Grading rnn without training, in multiples of the CPU time of `import torch`."""

import itertools
import random
import tempfile
from pathlib import Path
from statistics import mean, median

from autograder.course.assignment import load_assignment
from autograder.course.variants import apply_mistake, load_catalogue
from autograder.files import write_atomically
from tools.bench.usage import Usage, run_autograder, run_python

ROUNDS = 5
SOLUTION = Path("solutions/rnn/rnn.py")


def one_submission(scratch: Path) -> None:
    rnn = load_assignment(Path(), "rnn")
    mistake = next(m for m in load_catalogue(rnn).mistakes if m.id == "birnn_starts_in_padding")
    write_atomically(scratch / "rnn.py", apply_mistake(rnn, mistake).encode())
    grade = ("-m", "autograder", "grade", "rnn", "--skip-training")
    commands = {
        "import torch": ("-c", "import torch"),
        "autograder, the solution": (*grade, SOLUTION),
        "autograder, a mistake in birnn_forward": (*grade, scratch / "rnn.py"),
        "autograder, a loop over every example": (
            *grade,
            SOLUTION.parent / "alternatives/loops.py",
        ),
        "gradescope-utils, the solution": ("-m", "tools.bench.in_process", "rnn", SOLUTION),
    }
    # The commands take turns, so that a busy spell of the machine slows them all.
    rounds = [[run_python(*each).cpu_seconds for each in commands.values()] for _ in range(ROUNDS)]
    print(f"One submission, median of {ROUNDS}{'CPU s':>23}{'ratio':>8}")
    for index, title in enumerate(commands):
        seconds = median(times[index] for times in rounds)
        ratio = median(times[index] / times[0] for times in rounds)
        print(f"{title:42}{seconds:8.2f}{ratio:8.2f}")


def whole_class(scratch: Path) -> None:
    rnn = load_assignment(Path(), "rnn")
    mistakes = random.Random(0).sample(load_catalogue(rnn).mistakes, 20)
    wrong = [apply_mistake(rnn, mistake) for mistake in mistakes]
    print(f"{'Regrade with --jobs 1':22}{'size':>6}{'each further':>14}{'range':>14}{'peak MB':>9}")
    half = [rnn.solution] * 20 + wrong
    for title, sources, size, rounds in (
        ("the solution", [rnn.solution], 40, ROUNDS),
        ("half with a mistake", half, 40, ROUNDS),
        ("half with a mistake", half, 400, 1),
    ):
        ratios, peaks = zip(*(_further(sources, size, scratch) for _ in range(rounds)), strict=True)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{title:22}{size:6}{median(ratios):14.2f}{spread:>14}{max(peaks):9.0f}")


def _further(sources: list[str], size: int, scratch: Path) -> tuple[float, float]:
    """What each submission after the first costs, and the class's peak memory in MB."""
    one = _regrade(sources, 1, scratch)
    # On both sides of the class, since the machine's speed drifts within a minute.
    imports = _import_seconds()
    whole = _regrade(sources, size, scratch)
    imports += _import_seconds()
    return (whole.cpu_seconds - one.cpu_seconds) / (size - 1) / mean(imports), whole.peak_mb


def _import_seconds() -> list[float]:
    return [run_python("-c", "import torch").cpu_seconds for _ in range(2)]


def _regrade(sources: list[str], size: int, scratch: Path) -> Usage:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for number, source in zip(range(size), itertools.cycle(sources)):
        # No two submissions are the same bytes, so no cache can serve one from another.
        write_atomically(folder / f"in/{number}/rnn.py", f"{source}\n# {number}\n".encode())
    options = ("--out", folder / "out", "--skip-training", "--jobs", 1)
    return run_autograder("regrade", "rnn", folder / "in", *options)
