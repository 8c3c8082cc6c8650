"""Finds the files that define the assignment's names, and chooses the one to grade."""

import re
from contextlib import suppress
from dataclasses import dataclass

from autograder.course.assignment import Assignment
from autograder.intake.answers import final_definition, fingerprint, is_worked_on
from autograder.intake.documents import Cell, read_cells
from autograder.intake.limits import Unreadable
from autograder.intake.listing import File
from autograder.intake.modules import Library, Linked
from autograder.intake.names import Definition, Import
from autograder.intake.needs import Needs
from autograder.intake.notes import few
from autograder.intake.roles import Given
from autograder.intake.steps import parse_cell, steps_of

NAMED_AS_CODE = re.compile(
    r"\.(py|ipynb)(?![a-z]|.*(~|\.bak|\.orig|\.save)$)|\.pdf$", re.IGNORECASE
)
COULD_BE_CODE = re.compile(r"\.(txt|json|pyw)$|^[^.]*$", re.IGNORECASE)
UNRELATED_PER_SHARED = 5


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
        return frozenset(
            fingerprint(step.node) for step in steps if not isinstance(step.node, Import)
        )


class Search:
    def __init__(self, files: list[File], assignment: Assignment) -> None:
        self.files = files
        self.expected = (f"{assignment.name}.py", f"{assignment.name}.ipynb")
        parts = assignment.manifest.parts
        self.definitions = list(dict.fromkeys(name for part in parts for name in part.definitions))
        self.graded = {name.partition(".")[0] for name in self.definitions}
        sources = parse_cell(Cell("starter", assignment.starter))
        steps = [step for source in sources for step in steps_of(source, "")]
        imported = {n for step in steps if isinstance(step.node, Import) for n in step.names.binds}
        given = Given(self.graded, imported)
        self.library = Library(files, assignment.name, given)
        self.starter = Needs(steps, given, set(), lambda _: None)
        self.roots = self.graded.union(*(step.names.binds for step in steps)) - imported
        self.unreadable: dict[File, str] = {}
        self.foreign: list[str] = []

    def candidates(self) -> list[Candidate]:
        files = [f for f in self.files if f.name.removesuffix(".py") not in self.library.reserved]
        # The expected names go first, so that old copies cannot use up the limit on code.
        files.sort(key=lambda file: file.name.lower() not in self.expected)
        meant = {file for file in files if len(files) == 1 or NAMED_AS_CODE.search(file.name)}
        found = []
        for file in filter(meant.__contains__, files):
            try:
                if candidate := self._candidate(file):
                    found.append(candidate)
                elif NAMED_AS_CODE.search(file.name):
                    self.foreign.append(file.path)
            except Unreadable as problem:
                self.unreadable[file] = str(problem)
        found = [each for each in found if not each.file.name.startswith("test_")] or found
        if not any(each.worked for each in found):
            for file in files:
                if file not in meant and COULD_BE_CODE.search(file.name):
                    with suppress(Unreadable):  # Most of these are data.
                        found += filter(None, [self._candidate(file)])
        return found

    def lost_answers(self) -> list[str]:
        """What is wrong with the files that may well have held the answers."""
        return [
            problem
            for file, problem in self.unreadable.items()
            if ".ipynb" in file.name or (self._is_named(file) and not file.name.endswith(".pdf"))
        ]

    def _is_named(self, file: File) -> bool:
        return self.library.assignment.lower() in file.name.lower()

    def _candidate(self, file: File) -> Candidate | None:
        cells = read_cells(file)
        # A string that nbconvert made of a cell has "\n" before its `def`.
        texts = (cell.text.replace("\\n", "\n") for cell in cells)
        defines = any(map(self.library.defines_graded.search, texts))
        if not defines and file.name not in self.expected:
            return None
        linked = Linked(file, cells, self.library, self.roots)
        needs = linked.main.needs
        shared = {name for name in self.graded if needs.history.get(name)}
        if not shared or (not self._is_named(file) and self._is_other_work(needs, shared)):
            return None
        worked = {
            name
            for name in self.definitions
            if is_worked_on(final_definition(needs, name), final_definition(self.starter, name))
        }
        return Candidate(linked, worked)

    def _is_other_work(self, needs: Needs, shared: set[str]) -> bool:
        """Two assignments may have a name or two in common, such as `perplexity`."""
        unused = [
            step
            for step in needs.top_level
            if isinstance(step.node, Definition) and step not in needs.kept
        ]
        return len(shared) * UNRELATED_PER_SHARED <= min(len(unused), len(self.graded))

    def choose(self, candidates: list[Candidate]) -> Candidate:
        pool = [each for each in candidates if each.worked] or [max(candidates, key=self._rank)]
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
