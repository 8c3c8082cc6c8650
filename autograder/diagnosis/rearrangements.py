"""Edits that keep all of a function's words, and move a bracket, a statement or its indentation."""

import ast
import itertools
from collections.abc import Iterator

from autograder.diagnosis.mutations import LIBRARIES, Code, Node, last_name
from autograder.diagnosis.recording import written_by

Block = ast.For | ast.While | ast.If | ast.With


def regroupings(code: Code, node: Node) -> Iterator[str]:
    """`sqrt(a) + b` for `sqrt(a + b)`, `(a + b) / c` for `a + b / c`, and the other way round."""
    if isinstance(node, ast.BinOp):
        left, operator, right = node.left, node.op, node.right
        if isinstance(left, ast.BinOp):
            inner = ast.BinOp(left.right, operator, right)
            yield _bracketed(ast.BinOp(left.left, left.op, inner))
        if isinstance(right, ast.BinOp):
            inner = ast.BinOp(left, operator, right.left)
            yield _bracketed(ast.BinOp(inner, right.op, right.right))
        if isinstance(left, ast.Call) and (operand := _operand_of(left)):
            yield code.text(left, {operand: _bracketed(ast.BinOp(operand, operator, right))})
    elif isinstance(node, ast.Call) and isinstance(operand := _operand_of(node), ast.BinOp):
        call = ast.parse(code.text(node, {operand: _bracketed(operand.left)}), mode="eval").body
        yield _bracketed(ast.BinOp(call, operand.op, operand.right))


def rearrangements(code: Code, function: ast.FunctionDef) -> Iterator[tuple[ast.stmt, str]]:
    """Each is a statement that has moved or changed, and the function's new text."""
    for owner, field in itertools.product(ast.walk(function), ("body", "orelse")):
        block = getattr(owner, field, None)
        if not (block and isinstance(block, list)):
            continue
        for one, other in itertools.pairwise(block):
            if _written(one) & _named(other) or _written(other) & _named(one):
                swapped = code.text(function, {one: code.text(other), other: code.text(one)})
                yield from ((each, swapped) for each in (one, other))
                if isinstance(one, ast.Assign) and isinstance(other, ast.Assign):
                    at_once = code.text(function, {one: _at_once(one, other), other: "pass"})
                    yield from ((each, at_once) for each in (one, other))
            if isinstance(one, Block) and not isinstance(other, Block):
                indented = _after(code, _last_block(one)[-1], other)
                yield other, code.text(function, {_last_block(one)[-1]: indented, other: "pass"})
        if isinstance(owner, Block) and not isinstance(last := block[-1], Block):
            emptied = code.text(owner, {last: "pass"})
            yield last, code.text(function, {owner: emptied + _on_a_new_line(owner, last)})
        if isinstance(owner, ast.For | ast.While):
            for each in (each for each in block if isinstance(each, ast.Assign)):
                emptied = f"\n{' ' * owner.col_offset}{code.text(owner, {each: 'pass'})}"
                yield each, code.text(function, {owner: ast.unparse(each) + emptied})
    # One who takes `x.div_(y)` for `x / y` does so everywhere.
    values = [node.value for node in ast.walk(function) if isinstance(node, ast.Assign)]
    callees = [each.func for each in values if isinstance(each, ast.Call)]
    if len(in_place := [each for each in callees if last_name(each).endswith("_")]) > 1:
        text = code.text(function, {each: code.text(each)[:-1] for each in in_place})
        yield from ((_statement_of(code, each), text) for each in in_place)


def _operand_of(call: ast.Call) -> ast.expr | None:
    """The `x` of `x.f()`, `f(x)` and `torch.f(x)`."""
    if isinstance(call.func, ast.Attribute) and last_name(call.func.value) not in LIBRARIES:
        return call.func.value
    return call.args[0] if call.args and not isinstance(call.args[0], ast.Starred) else None


def _at_once(*assignments: ast.Assign) -> str:
    targets = ", ".join(_bracketed(each.targets[0]) for each in assignments)
    return f"{targets} = {', '.join(_bracketed(each.value) for each in assignments)}"


def _bracketed(node: ast.expr) -> str:
    return f"({ast.unparse(node)})"


def _last_block(statement: Block) -> list[ast.stmt]:
    return getattr(statement, "orelse", None) or statement.body


def _after(code: Code, statement: ast.stmt, following: ast.stmt) -> str:
    return code.text(statement) + _on_a_new_line(statement, following)


def _on_a_new_line(above: ast.stmt, statement: ast.stmt) -> str:
    return f"\n{' ' * above.col_offset}{ast.unparse(statement)}"


def _statement_of(code: Code, node: ast.AST) -> ast.stmt:
    return next(each for each in code.ancestors(node) if isinstance(each, ast.stmt))


def _written(statement: ast.stmt) -> set[str]:
    return {name.id for node in ast.walk(statement) for name, _ in written_by(node)}


def _named(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
