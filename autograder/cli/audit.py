"""`autograder audit`: shows that a suite rejects wrong answers and accepts right ones."""

import argparse

from autograder.audit.suite import audit_suite
from autograder.audit.tables import render_audit
from autograder.cli.options import add_jobs, add_parts
from autograder.course.assignment import load_assignments
from autograder.errors import CheckFailed, CourseError
from autograder.progress import status_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("assignment", nargs="?", metavar="ASSIGNMENT", help="default: all of them")
    add_parts(parser)
    add_jobs(parser)


def run(arguments: argparse.Namespace) -> int:
    assignments = load_assignments(arguments.course, arguments.assignment)
    if arguments.parts and len(assignments) > 1:
        raise CourseError("name the assignment that --part belongs to")
    status = 0
    for assignment in assignments:
        with status_line(f"Auditing {assignment.name}") as progress:
            summary = audit_suite(assignment, arguments.parts, arguments.jobs, progress)
        print(render_audit(assignment.name, summary), end="\n\n", flush=True)
        if summary.findings:
            status = CheckFailed.exit_status
    return status
