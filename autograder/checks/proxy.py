"""The student's module, for checks that use plain asserts."""

from typing import Any

from autograder.checks.attempt import current


class _Student:
    def __getattr__(self, name: str) -> Any:
        # pytest looks at every name in a test module, long before a check runs.
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        return getattr(current().link.module, name)


student: Any = _Student()
