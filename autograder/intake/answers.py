"""Which of an assignment's definitions a module has worked on."""

import ast

from autograder.intake.names import Function, Import
from autograder.intake.needs import Effect, Needs


def final_definition(needs: Needs, name: str) -> ast.stmt | None:
    """The statement that last defines a function, or a method such as "Encoder.forward"."""
    owner, _, method = name.partition(".")
    pending, seen = [owner], {owner}
    while pending:
        for step, effect in needs.final_steps(pending.pop()):
            if effect is Effect.CHANGES:
                if method and method in _words(step.node):
                    return step.node
            elif not (method and isinstance(step.node, ast.ClassDef)):
                return step.node
            else:
                for member in reversed(step.node.body):
                    if method in _words_defined(member):
                        return member
                bases = {base.id for base in step.node.bases if isinstance(base, ast.Name)}
                pending += sorted(bases - seen)
                seen |= bases
                break
    return None


def is_worked_on(node: ast.stmt | None, in_starter: ast.stmt | None) -> bool:
    if node is None or isinstance(node, Import):
        return node is not None
    if isinstance(node, Function) and all(map(_does_nothing, node.body)):
        return False
    return in_starter is None or _code(node) != _code(in_starter)


def _words(node: ast.stmt) -> set[object]:
    return {getattr(each, "attr", getattr(each, "value", None)) for each in ast.walk(node)}


def _words_defined(member: ast.stmt) -> set[str]:
    if isinstance(member, ast.Assign):
        return {target.id for target in member.targets if isinstance(target, ast.Name)}
    return {member.name} if isinstance(member, Function) else set()


def _does_nothing(node: ast.stmt) -> bool:
    match node:
        case ast.Raise(exc=ast.Name(id=error) | ast.Call(func=ast.Name(id=error))):
            return error == "NotImplementedError"
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
    return False


def _code(node: ast.stmt) -> list[str]:
    body = node.body if isinstance(node, Function | ast.ClassDef) else [node]
    return [fingerprint(each) for each in body if not _does_nothing(each)]


def fingerprint(node: ast.AST) -> str:
    """Tells code apart as `ast.dump` does, without its recursion, which a long sum exhausts."""
    words = []
    for each in ast.walk(node):
        words.append(type(each).__name__)
        for _, value in ast.iter_fields(each):
            if isinstance(value, list):
                words.append(str(len(value)))
            elif not isinstance(value, ast.AST):
                words.append(hex(value) if isinstance(value, int) else repr(value))
    return " ".join(words)
