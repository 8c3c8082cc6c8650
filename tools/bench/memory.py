"""Each assignment, training included: the solution, and the submissions that take most memory."""

import json
from pathlib import Path

from autograder.course.assignment import Assignment, load_assignment
from autograder.files import write_atomically
from tools.bench.usage import OFTEN, run_autograder

NAMES = ("ffnn", "rnn", "seq2seq")
REGION = "# BEGIN SOLUTION"


def greedy_answers(assignment: Assignment) -> dict[str, str]:
    """The solution, with a statement at the start of each answer."""
    block = f"b'x' * {(assignment.manifest.limits.memory_mb - 30) * 2**20}"
    statements = {
        "allocates without end": "[torch.ones(2**20) for _ in range(10**9)]",
        "holds nearly its limit": f"hasattr(torch, 'held') or setattr(torch, 'held', {block})",
        "returns 15 MB": "return torch.ones(60, 65_000)",
        "returns 1 MB": "return torch.ones(4, 64_000)",
    }
    return {title: assignment.solution.replace(REGION, line) for title, line in statements.items()}


def worst_cases(scratch: Path) -> None:
    print(f"{'With training':36}{'score':>7}{'CPU s':>8}{'peak MB':>9}")
    for name in NAMES:
        assignment = load_assignment(Path(), name)
        sources = {"the solution": assignment.solution, **greedy_answers(assignment)}
        for title, source in sources.items():
            upload, results = scratch / f"{name}.py", scratch / "results.json"
            write_atomically(upload, source.encode())
            options = ("--device", "cpu", "--json", results)
            usage = run_autograder("grade", name, upload, *options, sample_seconds=OFTEN)
            score = json.loads(results.read_text())["score"]
            print(f"{name:10}{title:26}{score:7g}{usage.cpu_seconds:8.1f}{usage.peak_mb:9.0f}")
