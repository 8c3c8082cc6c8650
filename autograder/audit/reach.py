"""Which functions of a module make up its answer to a part."""

import ast

from autograder.audit.code import last_name
from autograder.course.assignment import Assignment
from autograder.course.definitions import definitions
from autograder.course.manifest import Part


def answer_to(part: Part, module: ast.Module, assignment: Assignment) -> dict[str, ast.FunctionDef]:
    """The part's own definitions, and the helpers that they use and the starter does not give."""
    functions = definitions(module)
    given = definitions(ast.parse(assignment.starter))
    answer: dict[str, ast.FunctionDef] = {}
    waiting = [name for name in part.definitions if name in functions]
    while waiting:
        name = waiting.pop(0)
        if name not in answer:
            answer[name] = functions[name]
            used = {last_name(node) for node in ast.walk(functions[name])}
            waiting += [
                helper
                for helper in functions
                if helper not in given and helper.rpartition(".")[2] in used
            ]
    return answer
