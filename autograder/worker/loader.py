"""Builds the student's module, one statement at a time."""

import __future__

import builtins
import importlib.util
import linecache
import marshal
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from autograder.host.calls import module_from_code
from autograder.program import Statement
from autograder.wire.messages import Line, Load


class Loader:
    """`announce` hears of each statement before it runs, and `bound` of the names that it set."""

    def __init__(self, request: Load, announce: Callable[[Line], None]) -> None:
        self._request = request
        self._announce = announce
        self._helpers: dict[str, ModuleType] = {}
        self.failures: list[tuple[Line, BaseException]] = []
        self.kit = module_from_code(f"{request.name}_kit", marshal.loads(request.kit))
        self.module = self._new_module(request.name)
        for label, text in request.program.sources.items():
            linecache.cache[label] = (len(text), None, text.splitlines(keepends=True), label)

    def load(self, bound: Callable[[Sequence[str]], None]) -> None:
        # With the starter beneath it, a definition that is missing is a stub like any other.
        exec(marshal.loads(self._request.starter), vars(self.module))
        for statement in self._request.program.main:
            self._run(statement, self.module)
            bound(statement.names)

    def _new_module(self, name: str) -> ModuleType:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = f"{name}.py"
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        return module

    def _run(self, statement: Statement, module: ModuleType) -> None:
        line = (statement.file, statement.line)
        if line in self._request.dropped:
            return
        self._announce(line)
        try:
            text = "\n" * (statement.line - 1) + statement.code
            flags = __future__.annotations.compiler_flag
            exec(compile(text, statement.file, "exec", flags, dont_inherit=True), vars(module))
        except BaseException as error:
            self.failures.append((line, error))

    def _import(
        self,
        name: str,
        scope: dict[str, Any] | None = None,
        local_scope: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Only the student's own imports see their helpers, so a `random.py` harms no library."""
        helpers = self._request.program.helpers
        if level:
            package = (scope or {}).get("__package__") or ""
            name = importlib.util.resolve_name("." * level + name, package) if package else name
        if name and name not in helpers:
            return builtins.__import__(name, scope, local_scope, fromlist or ())
        module = self._helper(name) if name else ModuleType("")
        for member in fromlist or ():
            if (submodule := f"{name}.{member}".lstrip(".")) in helpers:
                vars(module).setdefault(member, self._helper(submodule))
        return module if fromlist else self._helper(name.split(".")[0])

    def _helper(self, name: str) -> ModuleType:
        helpers = self._request.program.helpers
        parent_name, _, own_name = name.rpartition(".")
        parent = self._helper(parent_name) if parent_name else None
        if name not in self._helpers:
            module = self._helpers[name] = self._new_module(f"{self._request.name}.{name}")
            is_package = any(other.startswith(f"{name}.") for other in helpers)
            module.__package__ = name if is_package else parent_name
            if parent:
                setattr(parent, own_name, module)
            for statement in helpers.get(name, []):
                self._run(statement, module)
        return self._helpers[name]
