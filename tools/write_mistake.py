"""Writes a solution with one known mistake in it: write_mistake.py ASSIGNMENT MISTAKE FOLDER"""

import sys
from pathlib import Path

from autograder.course.assignment import load_assignment
from autograder.course.variants import apply_mistake, load_catalogue
from autograder.files import write_atomically


def main(name: str, mistake_id: str, folder: str) -> None:
    assignment = load_assignment(Path(), name)
    mistakes = {mistake.id: mistake for mistake in load_catalogue(assignment).mistakes}
    source = apply_mistake(assignment, mistakes[mistake_id])
    write_atomically(Path(folder, f"{name}.py"), source.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
