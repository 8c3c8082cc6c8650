"""Tells the steps that define things from those that belong to a script."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from autograder.intake.names import (
    Definition,
    Function,
    Import,
    Names,
    body_names,
    names_in,
    parameters,
    root_name,
)
from autograder.intake.steps import Step

WAITS_OR_EXITS = {"input", "breakpoint", "exit", "quit", "sleep", ".exit", "._exit", ".sleep"}
SETTING = re.compile(r"\.?set_(default_\w+|grad_enabled|num_threads|detect_anomaly)$")
TRAINS = re.compile(r"\.?(fit|train)(_|$)")
SHOWS = {"print", "display", ".show", ".plot", ".imshow", ".savefig"}


class Role(Enum):
    DEFINES = "counts as a definition of the names that it binds"
    LAST_RESORT = "is kept only for a name that nothing else defines"
    SCRIPT = "is never kept"


class Given(NamedTuple):
    """The starter's top-level names: the definitions that students write, and what it imports."""

    graded: set[str]
    imported: set[str]


class Roles:
    def __init__(self, steps: list[Step], given: Given) -> None:
        self.graded = given.graded
        self.defined = {step.node.name for step in steps if isinstance(step.node, Definition)}
        self.functions: dict[str, Function] = {}
        for step in steps:
            if isinstance(step.node, Function):
                self.functions[step.node.name] = step.node
            elif isinstance(step.node, ast.ClassDef):
                for method in (each for each in step.node.body if isinstance(each, Function)):
                    called = step.node.name if method.name == "__init__" else f".{method.name}"
                    self.functions[called] = method
        self.bodies = {name: body_names(node) for name, node in self.functions.items()}
        self.callers: dict[str, list[str]] = defaultdict(list)
        for name, body in self.bodies.items():
            for called in body.calls:
                self.callers[called].append(name)
        called_anywhere = set(self.callers).union(*(step.names.calls for step in steps))
        named_training = set(filter(TRAINS.match, called_anywhere))
        self.callables = self.defined | given.imported | (set(self.callers) & set(vars(builtins)))
        self.training = self._with_callers({".backward"} | (named_training - set(self.functions)))
        self.suspect = self._with_callers(self.graded | WAITS_OR_EXITS | named_training)

    def _with_callers(self, names: set[str]) -> set[str]:
        pending = list(names)
        while pending:
            for caller in self.callers.get(pending.pop(), ()):
                if caller not in names:
                    names.add(caller)
                    pending.append(caller)
        return names

    def role(self, step: Step) -> Role:
        calls = step.names.calls
        if not isinstance(step.node, Definition):
            if calls & WAITS_OR_EXITS or calls & self.training or any(map(SETTING.match, calls)):
                return Role.SCRIPT
            if isinstance(step.node, ast.Expr) and calls & SHOWS:
                return Role.SCRIPT
        is_loop = isinstance(step.node, ast.For | ast.While)
        if step.in_demo or is_loop or calls & self.suspect:
            return Role.LAST_RESORT
        return Role.DEFINES

    def binds(self, step: Step) -> set[str]:
        """A result redefines no function or library: `loss = loss(x)`, `B, T, F = x.shape`."""
        names = step.names.binds.union(*(body.binds for body in self._bodies_run(step)))
        if isinstance(step.node, Definition | Import) or self._is_callable(step.node):
            return names
        return names - self.callables

    def changes(self, step: Step) -> set[str]:
        """The names whose values the step fills or patches. A self-test's changes do not count."""
        if step.names.calls & self.suspect:
            return set()
        effects = [step.names, *self._bodies_run(step)]
        filled = {name for each in effects for name in each.calls_on} | self._arguments_filled(step)
        return (filled - self.defined).union(*(each.assigns_into for each in effects))

    def _bodies_run(self, step: Step) -> Iterable[Names]:
        """Those of the student's own functions that the step calls or is decorated with."""
        called = step.names.reads if isinstance(step.node, Definition) else step.names.calls
        return [self.bodies[name] for name in called - self.graded if name in self.bodies]

    def _arguments_filled(self, step: Step) -> set[str]:
        match step.node:
            case ast.Expr(value=ast.Call(func=ast.Name(id=name), args=arguments)):
                if function := self.functions.get(name):
                    inner = names_in(function.body)
                    if (inner.assigns_into | inner.calls_on) & parameters(function):
                        return {name for each in arguments for name in root_name(each)}
        return set()

    def _is_callable(self, node: ast.AST | None) -> bool:
        match node:
            case ast.Assign(value=value) | ast.AnnAssign(value=value):
                return self._is_callable(value)
            case ast.Tuple(elts=items):
                return all(map(self._is_callable, items))
            case ast.IfExp(body=body):
                return self._is_callable(body)
            case ast.Call(args=[ast.Name(id=name), *_]) if name in self.defined:
                return True
            case ast.Call(func=ast.Name(id=name)) if name in self.functions:
                makes = self.functions[name].body
                return any(isinstance(each, Definition) or _returns_lambda(each) for each in makes)
        return isinstance(node, ast.Lambda | ast.Name | ast.Attribute)


def _returns_lambda(node: ast.stmt) -> bool:
    return isinstance(node, ast.Return) and isinstance(node.value, ast.Lambda)
