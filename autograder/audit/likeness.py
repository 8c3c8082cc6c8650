"""Tells a differently written answer from a copy with other names, comments or temporaries."""

import ast
from collections import Counter

from autograder.audit.code import last_name
from autograder.audit.reach import answer_to
from autograder.course.assignment import Assignment
from autograder.course.manifest import Part

STEPS = (ast.operator, ast.unaryop, ast.cmpop, ast.boolop, ast.Subscript, ast.Slice)
CONTROL = (ast.For, ast.While, ast.comprehension, ast.If, ast.IfExp)


def operations(part: Part, module: ast.Module, assignment: Assignment) -> Counter[str]:
    """How often a module's answer to a part uses each function, operator and kind of loop."""
    answer = answer_to(part, module, assignment)
    counts = Counter[str]()
    for function in answer.values():
        for node in (node for statement in function.body for node in ast.walk(statement)):
            if isinstance(node, ast.Call):
                counts[last_name(node.func)] += 1
            elif isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
                counts["t"] += 1
            elif isinstance(node, STEPS + CONTROL):
                counts[type(node).__name__] += 1
    # Moving the same steps into a helper changes nothing.
    for name in answer.keys() - part.definitions:
        del counts[name.rpartition(".")[2]]
    return counts
