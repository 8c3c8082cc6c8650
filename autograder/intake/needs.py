"""Finds the steps of one module that some of its names need, and an order to run them in."""

import ast
import builtins
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import Enum

from autograder.intake.names import Definition, Import
from autograder.intake.roles import Given, Role, Roles
from autograder.intake.steps import Step, statement_of
from autograder.program import Statement

ALWAYS_THERE = {"torch", "numpy", *sys.stdlib_module_names}


class Effect(Enum):
    REPLACES = "makes every earlier value of the name needless"
    MAY_BIND = "binds the name, unless its branch is not taken or its import fails"
    CHANGES = "fills or patches the value"


class Needs:
    """`exports` gives the names of one of the student's modules, and None for any other module.

    An import from one of `own_names`, which this code is saved under, defines nothing anew.
    """

    def __init__(
        self,
        top_level: list[Step],
        given: Given,
        own_names: set[str],
        exports: Callable[[str], set[str] | None],
    ) -> None:
        self.top_level = top_level
        self.steps = [step for each in top_level for step in each.walk()]
        self.position = {step: index for index, step in enumerate(self.steps)}
        self.roles = Roles(self.steps, given)
        self.history: dict[str, list[tuple[int, Effect]]] = defaultdict(list)
        self.kept: set[Step] = set()
        self.unread: list[Step] = []
        self._foreign_stars: list[Step] = []
        self._runs_after: dict[Step, set[Step]] = defaultdict(set)
        self._done: set[tuple[object, ...]] = set()
        self._pending: list[tuple[Step, bool]] = []
        self._index(own_names, exports)

    def _index(self, own_names: set[str], exports: Callable[[str], set[str] | None]) -> None:
        last_resorts: dict[str, list[tuple[int, Effect]]] = defaultdict(list)
        libraries: set[str] = set()
        for index, step in enumerate(self.steps):
            if (role := self.roles.role(step)) is Role.SCRIPT:
                continue
            binds = self.roles.binds(step)
            if isinstance(step.node, Import):
                module = getattr(step.node, "module", None) or step.node.names[0].name
                theirs = exports(module)
                if theirs is None:
                    libraries |= binds
                if step.node.names[0].name == "*":
                    binds = theirs or set()
                    self._foreign_stars += [step] if theirs is None else []
                role = Role.LAST_RESORT if module in own_names else role
            is_sure = not step.parent and isinstance(step.node, Definition | ast.Assign)
            # To change a library, as `torch.manual_seed(0)` does, is to change a global setting.
            changes = self.roles.changes(step) - libraries
            for name in binds - changes:
                replaces = is_sure and name in step.names.binds
                table = self.history if role is Role.DEFINES else last_resorts
                table[name].append((index, Effect.REPLACES if replaces else Effect.MAY_BIND))
            for name in changes:
                table = last_resorts if step.in_demo else self.history
                table[name].append((index, Effect.CHANGES))
        for name, events in last_resorts.items():
            if all(effect is Effect.CHANGES for _, effect in self.history[name]):
                self.history[name] = sorted(events + self.history[name], key=lambda e: e[0])

    def final_steps(self, name: str) -> Iterator[tuple[Step, Effect]]:
        """What gives a name its value at the module's end, the latest step first."""
        for index, effect in reversed(self.history.get(name, [])):
            yield self.steps[index], effect
            if effect is Effect.REPLACES:
                return

    def want(self, name: str) -> None:
        self._trace(name, len(self.steps), early=False)
        while self._pending:
            self._keep(*self._pending.pop())

    def _first(self, *task: object) -> bool:
        """Doing each task once keeps the time linear."""
        is_new = task not in self._done
        self._done.add(task)
        return is_new

    def _trace(self, name: str, before: int, early: bool) -> Step | None:
        """Asks for what gives `name` its value at a position, and returns the last such step."""
        events = self.history.get(name, [])
        count = bisect_left(events, before, key=lambda event: event[0])
        if not events:
            self._keep_stars(name)
            return None
        if not count or (count < len(events) and events[0][1] is Effect.CHANGES):
            count = len(events)  # The cells were run in another order than they stand in.
        for place in reversed(range(count)):
            if not self._first(name, place, early):
                break
            self._pending.append((self.steps[events[place][0]], early))
            if events[place][1] is Effect.REPLACES:
                break
        return self.steps[events[count - 1][0]]

    def _keep_stars(self, name: str) -> None:
        """An unbound name may come from `from library import *`, and so may a built-in's."""
        if self._first("stars", name in vars(builtins)):
            for step in self._foreign_stars:
                library = (getattr(step.node, "module", None) or "").partition(".")[0]
                if library in ALWAYS_THERE or name not in vars(builtins):
                    self._pending.append((step, False))

    def _keep(self, step: Step, early: bool) -> None:
        """`early` says that the step's functions may be called while the module still loads."""
        if early and self._first("early", step):
            for name in step.names.reads_later:
                self._keep_every_value(name, step)
        if step in self.kept:
            return
        self.kept.add(step)
        self.unread.append(step)
        calls = bool(step.names.calls or getattr(step.node, "decorator_list", None))
        for name in step.names.reads:
            if giver := self._trace(name, self.position[step], early=calls or early):
                self._runs_after[step.top].add(giver.top)
        for name in step.names.reads_later:
            self._trace(name, len(self.steps), early=False)
        if {"globals", "eval"} & (step.names.reads | step.names.reads_later) and self._first("all"):
            for name in self.roles.defined:
                self._trace(name, len(self.steps), early=False)
        if step.parent:
            self._pending.append((step.parent, False))
        self._pending += [(probe, False) for probe in self._probes(step)]

    def _keep_every_value(self, name: str, function: Step) -> None:
        if (events := self.history.get(name)) and self._first("values", name):
            self._pending += [(self.steps[index], True) for index, _ in events]
        if events:
            self._runs_after[function.top].add(self.steps[events[0][0]].top)

    def _probes(self, step: Step) -> list[Step]:
        """The body of a `try` chooses its branch, unless it only guards some imports."""
        if not isinstance(step.node, ast.Try):
            return []
        body = step.children[: len(step.node.body)]
        if not any(each.names.binds and not isinstance(each.node, Import) for each in step.walk()):
            return body if any(each.names.binds for each in step.children[len(body) :]) else []
        return [each for each in body if self.roles.role(each) is Role.DEFINES]

    def statements(self) -> list[Statement]:
        """In the file's order, except that a statement waits for those that it needs."""
        turns: dict[Step, tuple[int, int]] = {}

        def turn(step: Step) -> tuple[int, int]:
            if step not in turns:
                turns[step] = (self.position[step], 0)
                waits = map(
                    turn, sorted(self._runs_after[step] - {step}, key=self.position.__getitem__)
                )
                turns[step] = max([turns[step], *((place, n + 1) for place, n in waits)])
            return turns[step]

        kept = sorted((step for step in self.top_level if step in self.kept), key=turn)
        return [statement_of(step, self.kept) for step in kept]
