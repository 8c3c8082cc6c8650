"""The `autograder` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import importlib
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from autograder.errors import AutograderError, GraderError

COMMANDS = {
    "grade": "grade one submission with the hidden suite",
    "starter": "write starter_code/ from the solutions",
    "build": "write the Gradescope zips and starter zips to dist/",
    "rehearse": "run a built zip as Gradescope would",
    "audit": "show that a suite rejects wrong answers and accepts right ones",
    "calibrate": "measure where the training thresholds belong",
    "regrade": "grade a whole class",
    "init": "make a course that holds the shipped assignments",
    "new": "add a small working assignment to a course",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        status: int = arguments.run(arguments)
    except AutograderError as error:
        print(f"autograder: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        # Python's own status, 1, would read as "a check of the course found a problem".
        traceback.print_exc()
        return GraderError.exit_status
    return status


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    course_help = "the folder that holds assignments/ (default: the current one)"
    parser = argparse.ArgumentParser(prog="autograder", description="Grades tensor code.")
    parser.add_argument("--course", type=Path, default=Path(), metavar="DIR", help=course_help)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        # Importing every command would add their libraries' start-up to each grade.
        if name in argv:
            module = importlib.import_module(f"autograder.cli.{name}")
            module.configure(command)
            command.add_argument(
                "--course", type=Path, default=argparse.SUPPRESS, metavar="DIR", help=course_help
            )
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)
