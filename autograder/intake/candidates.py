"""Finds the files that define the assignment's names, and chooses the one to grade."""

import ast
import re
from dataclasses import dataclass

from autograder.course.assignment import Assignment
from autograder.intake.answers import final_definition, is_worked_on
from autograder.intake.documents import Cell, read_cells
from autograder.intake.limits import Unreadable
from autograder.intake.listing import File
from autograder.intake.modules import Library, Linked
from autograder.intake.names import Import
from autograder.intake.needs import Needs
from autograder.intake.notes import few
from autograder.intake.steps import parse_cell, steps_of

NAMED_AS_CODE = re.compile(r"\.(py|ipynb)(?![a-z])|\.pdf$", re.IGNORECASE)
COULD_BE_CODE = re.compile(r"\.(txt|json|pyw)$|^[^.]*$", re.IGNORECASE)


@dataclass(eq=False)
class Candidate:
    """`worked` are the manifest's definitions that it has, other than as stubs."""

    linked: Linked
    worked: set[str]

    @property
    def file(self) -> File:
        return self.linked.file

    def code(self) -> frozenset[str]:
        """Equal for a notebook and a module that hold the same answers."""
        steps = (step for module in self.linked.modules for step in module.needs.kept)
        return frozenset(ast.dump(step.node) for step in steps if not isinstance(step.node, Import))


class Search:
    def __init__(self, files: list[File], assignment: Assignment) -> None:
        self.files = files
        self.expected = (f"{assignment.name}.py", f"{assignment.name}.ipynb")
        parts = assignment.manifest.parts
        self.definitions = list(dict.fromkeys(name for part in parts for name in part.definitions))
        graded = {name.partition(".")[0] for name in self.definitions}
        self.library = Library(files, assignment.name, graded)
        sources = parse_cell(Cell("starter", assignment.starter))
        steps = [step for source in sources for step in steps_of(source, "")]
        self.starter = Needs(steps, graded, set(), lambda _: None)
        given = (step for step in steps if not isinstance(step.node, Import))
        self.roots = graded.union(*(step.names.binds for step in given))
        self.problems = self.library.problems
        self.foreign: list[str] = []

    def candidates(self) -> list[Candidate]:
        found = []
        # The expected names go first, so that old copies cannot use up the limit on code.
        for file in sorted(self.files, key=lambda file: file.name.lower() not in self.expected):
            is_meant = len(self.files) == 1 or NAMED_AS_CODE.search(file.name)
            is_reserved = file.name.removesuffix(".py") in self.library.reserved
            if (is_meant or COULD_BE_CODE.search(file.name)) and not is_reserved:
                try:
                    candidate = self._candidate(file)
                except Unreadable as problem:
                    is_empty_helper = not file.size and file.name == "__init__.py"
                    self.problems += [str(problem)] if is_meant and not is_empty_helper else []
                else:
                    found += [candidate] if candidate else []
                    self.foreign += [file.path] if is_meant and not candidate else []
        return [each for each in found if not each.file.name.startswith("test_")] or found

    def _candidate(self, file: File) -> Candidate | None:
        cells = read_cells(file)
        # A string that nbconvert made of a cell has "\n" before its `def`.
        texts = (cell.text.replace("\\n", "\n") for cell in cells)
        if file.name != self.expected[0] and not any(
            map(self.library.defines_graded.search, texts)
        ):
            return None
        self.library.parse(file, cells)
        linked = Linked(file, self.library, self.roots)
        needs = linked.main.needs
        if not any(needs.history.get(name) for name in self.library.graded):
            return None
        worked = {
            name
            for name in self.definitions
            if is_worked_on(final_definition(needs, name), final_definition(self.starter, name))
        }
        return Candidate(linked, worked)

    def choose(self, candidates: list[Candidate]) -> Candidate:
        pool = [each for each in candidates if each.worked] or candidates[:1]
        if named := [each for each in pool if each.file.name.lower() in self.expected]:
            best = max(map(self._rank, named))
            pool = [each for each in named if self._rank(each) == best]
        else:
            helpers = {module.path for each in pool for module in each.linked.helpers.values()}
            pool = [each for each in pool if each.file.path not in helpers] or pool
        if len(pool) > 1 and len({each.code() for each in pool}) > 1:
            raise Unreadable(
                f"These files hold different answers: {few([each.file.path for each in pool])}. "
                f"Hand in just one, or give the name {' or '.join(self.expected)} to just the one "
                "to grade."
            )
        return pool[0]

    def _rank(self, candidate: Candidate) -> tuple[int, int, bool, bool]:
        file = candidate.file
        is_module = file.name.lower().endswith(".py")
        return len(candidate.worked), -file.path.count("/"), file.name in self.expected, is_module
