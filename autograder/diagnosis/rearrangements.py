"""Edits of a function's form: a moved bracket or statement, or one slip in several statements."""

import ast
import itertools
from collections.abc import Iterator

from autograder.diagnosis.mutations import LIBRARIES, Code, Node, last_name
from autograder.diagnosis.recording import written_by

Block = ast.For | ast.While | ast.If | ast.With
# The statements to point at, and new text for some nodes.
Change = tuple[list[ast.stmt], dict[Node, str]]


def regroupings(code: Code, node: Node) -> Iterator[str]:
    """`sqrt(a) + b` for `sqrt(a + b)`, `(a + b) / c` for `a + b / c`, and so on."""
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
        # In brackets, since a chain of calls may run over several lines.
        text = f"({code.text(node, {operand: _bracketed(operand.left)})})"
        call = ast.parse(text, mode="eval").body
        yield _bracketed(ast.BinOp(call, operand.op, operand.right))
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Attribute(start)) as first)):  # x.f().g()
            second = code.text(node, {first: code.operand(start)})
            yield code.text(first, {start: second})


def rearrangements(code: Code, function: ast.FunctionDef) -> Iterator[tuple[ast.stmt, str]]:
    """Each is a statement that has moved or changed, and the function's new text."""
    changes = list(_in_place(code, function))
    for owner, field in itertools.product(ast.walk(function), ("body", "orelse")):
        if isinstance(block := getattr(owner, field, None), list) and block:
            for one, other in itertools.pairwise(block):
                changes += _neighbours(code, one, other)
            changes += _out_of(code, owner, block) if isinstance(owner, Block) else ()
    for statements, replacing in changes:
        text = code.text(function, replacing)
        yield from ((statement, text) for statement in statements)


def _neighbours(code: Code, one: ast.stmt, other: ast.stmt) -> Iterator[Change]:
    if _written(one) & _named(other) or _written(other) & _named(one):
        yield [one, other], {one: code.text(other), other: code.text(one)}
    if isinstance(one, Block) and not isinstance(other, Block):
        last = (getattr(one, "orelse", None) or one.body)[-1]
        yield [other], {last: code.text(last) + _on_a_new_line(last, other), other: "pass"}
    if isinstance(one, ast.Assign) and (overwritten := _written(one) & _read(one) & _read(other)):
        # The old value is still needed: by the next statement, or by all but that one.
        if isinstance(other, ast.Assign):
            targets = ", ".join(_bracketed(each.targets[0]) for each in (one, other))
            values = ", ".join(_bracketed(each.value) for each in (one, other))
            yield [one, other], {one: f"{targets} = {values}", other: "pass"}
        names = [*_names(one, ast.Store), *_names(other, ast.Load)]
        yield [one], {each: f"{each.id}_new" for each in names if each.id in overwritten}


def _out_of(code: Code, owner: Block, block: list[ast.stmt]) -> Iterator[Change]:
    if not isinstance(last := block[-1], Block):
        yield [last], {owner: code.text(owner, {last: "pass"}) + _on_a_new_line(owner, last)}
    for each in block if isinstance(owner, ast.For | ast.While) else ():
        if isinstance(each, ast.Assign):
            rest = f"\n{' ' * owner.col_offset}{code.text(owner, {each: 'pass'})}"
            yield [each], {owner: ast.unparse(each) + rest}


def _in_place(code: Code, function: ast.FunctionDef) -> Iterator[Change]:
    """One who mixes up changing a tensor and making a new one does so in every such line."""
    changing: dict[ast.stmt, tuple[Node, str]] = {}
    making: dict[ast.stmt, tuple[Node, str]] = {}
    keeping: dict[ast.stmt, tuple[Node, str]] = {}
    for statement in ast.walk(function):
        match statement:
            case ast.Assign(_, ast.Call(callee)) if last_name(callee).endswith("_"):
                changing[statement] = callee, code.text(callee)[:-1]
            case ast.Assign([ast.Name(name)], value) if name in _read(statement):
                making[statement] = statement, f"{name}[...] = {code.operand(value)}"
            case ast.Assign([ast.Attribute(_, "data")], value):
                keeping[statement] = value, f"{code.operand(value)}.clone()"
    yield from ((list(each), dict(each.values())) for each in (changing, making, keeping) if each)


def _operand_of(call: ast.Call) -> ast.expr | None:
    """The `x` of `x.f()`, `f(x)` and `torch.f(x)`."""
    if isinstance(call.func, ast.Attribute) and last_name(call.func.value) not in LIBRARIES:
        return call.func.value
    return call.args[0] if call.args and not isinstance(call.args[0], ast.Starred) else None


def _bracketed(node: ast.expr) -> str:
    return f"({ast.unparse(node)})"


def _on_a_new_line(above: ast.stmt, statement: ast.stmt) -> str:
    return f"\n{' ' * above.col_offset}{ast.unparse(statement)}"


def _written(statement: ast.stmt) -> set[str]:
    return {name.id for node in ast.walk(statement) for name, _ in written_by(node)}


def _names(statement: ast.stmt, context: type[ast.AST]) -> list[ast.Name]:
    nodes = ast.walk(statement)
    return [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)]


def _read(statement: ast.stmt) -> set[str]:
    return {name.id for name in _names(statement, ast.Load)}


def _named(statement: ast.stmt) -> set[str]:
    return {name.id for name in _names(statement, ast.AST)}
