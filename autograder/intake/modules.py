"""A file that could be graded, linked with the student's own modules that it imports."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autograder.intake import limits
from autograder.intake.documents import Cell, read_cells
from autograder.intake.limits import CodeAllowance, Unreadable
from autograder.intake.listing import File
from autograder.intake.names import bound_name, root_name
from autograder.intake.needs import Needs
from autograder.intake.roles import Given
from autograder.intake.steps import Source, imported_module, parse_cell, steps_of
from autograder.program import Program

NEVER_HELPERS = {"conftest", "sitecustomize", "usercustomize", "torch", "numpy", "pytest"}


class Library:
    """The upload's files by import name. `problems` say why a module could not be used."""

    def __init__(self, files: list[File], assignment: str, given: Given) -> None:
        self.assignment = assignment
        self.given = given
        self.reserved = NEVER_HELPERS | {f"{assignment}_kit"}
        names = "|".join(given.graded)
        self.defines_graded = re.compile(
            rf"\b(?:def|class)[ \t]+(?:{names})[ \t]*[(:]|\b(?:{names}) *= *lambda\b"
        )
        self.problems: list[str] = []
        self._allowance = CodeAllowance()
        self._importable: dict[str, list[tuple[str, File]]] = defaultdict(list)
        for file in files:
            if file.name.endswith(".py"):
                path = re.sub(r"( ?\(\d+\))?\.py$", "", file.path).removesuffix("/__init__")
                self._importable[path.rpartition("/")[2]].append((path, file))

    def parse(self, file: File, cells: list[Cell]) -> list[Source]:
        self._allowance.spend(file.path, [cell.text for cell in cells])
        return [source for cell in cells for source in parse_cell(cell)]

    def find(self, module: str, folder: str) -> File | None:
        """Looks beside the graded file, and then anywhere, as `sys.path.append` would allow."""
        wanted = module.replace(".", "/")
        named = self._importable.get(wanted.rpartition("/")[2], [])
        found = [file for path, file in named if path == folder + wanted]
        if not found and module.partition(".")[0] not in sys.stdlib_module_names:
            found = [file for path, file in named if f"/{path}".endswith(f"/{wanted}")]
        return min(found, key=lambda file: "(" in file.name, default=None)


@dataclass(eq=False)
class Module:
    """`aliases` are the names that its kept imports bind, and `attributes` those read from a name.

    The alias "*" stands for a star import. Its attributes are all the names that are read.
    """

    path: str
    package: str
    sources: list[Source]
    needs: Needs
    aliases: set[str] = field(default_factory=set)
    attributes: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    asked: set[str] = field(default_factory=set)

    def ask(self, names: set[str]) -> None:
        if "*" in names:
            names = names | self.needs.roles.defined
        for name in names - self.asked:
            self.asked.add(name)
            if name in self.needs.history:
                self.needs.want(name)


class Linked:
    """`roots` are the names that the checks may use."""

    def __init__(self, file: File, cells: list[Cell], library: Library, roots: set[str]) -> None:
        self.file = file
        self._library = library
        self._opened: dict[str, Module | None] = {}
        self._written: dict[str, list[Source]] = defaultdict(list)
        sources = library.parse(file, cells)
        own_names = {library.assignment} | {
            PurePosixPath(source.writes).stem
            for source in sources
            if source.writes and library.defines_graded.search(b"\n".join(source.lines).decode())
        }
        own: list[Source] = []
        for source in sources:
            target = PurePosixPath(source.writes).stem if source.writes else library.assignment
            (own if target in own_names else self._written[target]).append(source)
        self.main = self._module(file.path, "", own, own_names)
        self.helpers: dict[str, Module] = {}
        self.main.ask(roots)
        self.main.attributes["*"] |= roots
        self._link()

    def _module(self, path: str, package: str, sources: list[Source], own: set[str]) -> Module:
        steps = [step for source in sources for step in steps_of(source, package)]
        return Module(path, package, sources, Needs(steps, self._library.given, own, self._exports))

    def _exports(self, name: str) -> set[str] | None:
        module = self._open(name)
        return {each for each in module.needs.history if each[0] != "_"} if module else None

    def _open(self, name: str) -> Module | None:
        if name in self._opened or name.partition(".")[0] in self._library.reserved:
            return self._opened.get(name)
        self._opened[name] = None
        file = self._library.find(name, self.file.folder)
        if name in self._written:
            self._opened[name] = self._module(f"{name}.py", "", self._written[name], set())
        elif file and file is not self.file:
            if sum(map(bool, self._opened.values())) >= limits.MAX_HELPERS:
                raise Unreadable(
                    f"{self.file.path} imports over {limits.MAX_HELPERS} of your files."
                )
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            try:
                sources = self._library.parse(file, read_cells(file)) if file.size else []
            except Unreadable as problem:
                self._library.problems.append(str(problem))
                return None
            self._opened[name] = self._module(file.path, package, sources, set())
        return self._opened[name]

    def _link(self) -> None:
        """Asks the helpers for each name that kept code takes from an import, until none is new."""
        taken = {"__all__"}
        while busy := [each for each in self.modules if each.needs.unread]:
            for module in busy:
                for name in sorted(_read_kept_steps(module)):
                    taken.add(name.rpartition(".")[2])
                    if helper := self._open(name):
                        self.helpers[name] = helper
                taken.update(*(module.attributes[name] for name in module.aliases))
            for helper in self.helpers.values():
                helper.ask(taken)

    @property
    def modules(self) -> list[Module]:
        return [self.main, *self.helpers.values()]

    def program(self) -> Program:
        helpers = {name: module.needs.statements() for name, module in self.helpers.items()}
        for name in list(helpers):
            for package in _with_packages(name):
                helpers.setdefault(package, [])
        cells = {step.source.cell for module in self.modules for step in module.needs.kept}
        sources = {cell.label: cell.text for cell in sorted(cells)}
        return Program(self.main.needs.statements(), dict(sorted(helpers.items())), sources)


def _read_kept_steps(module: Module) -> set[str]:
    """Returns the dotted names that the newly kept steps import, inside functions too."""
    imported: set[str] = set()
    while module.needs.unread:
        step = module.needs.unread.pop()
        module.attributes["*"] |= step.names.reads | step.names.reads_later
        for node in (node for part in step.own_nodes for node in ast.walk(part)):
            match node:
                case ast.Attribute(attr=attribute):
                    for name in root_name(node):
                        module.attributes[name].add(attribute)
                case ast.Call(func=ast.Name(id="getattr" | "vars"), args=[ast.Name(id=name), *_]):
                    module.attributes[name].add("*")
                case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                    base = imported_module(node, module.package)
                    for alias in aliases:
                        module.aliases.add(bound_name(alias))
                        name = f"{base}.{alias.name}".lstrip(".").removesuffix(".*")
                        imported.update(_with_packages(name))
    return imported


def _with_packages(name: str) -> Iterator[str]:
    parts = name.split(".")[: limits.MAX_FOLDER_DEPTH]
    return (".".join(parts[: count + 1]) for count in range(len(parts)))
