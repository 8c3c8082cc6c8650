"""The global names that a piece of code binds, changes, reads and calls."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

MUTATORS = {"add", "append", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"}


@dataclass(slots=True)
class Names:
    """`reads` are needed as the code runs, and `reads_later` when a function in it is called.

    `assigns_into` holds the `a` of `a.b = c` and `a[b] = c`, and `calls_on` that of `a.append(b)`.
    `calls` holds "f" for `f()` and ".f" for `a.f()`.
    """

    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    reads_later: set[str] = field(default_factory=set)
    assigns_into: set[str] = field(default_factory=set)
    calls_on: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    declared_global: set[str] = field(default_factory=set)


def names_in(nodes: Iterable[ast.AST]) -> Names:
    """For one scope. Annotations are passed over, since the worker never evaluates them."""
    names = Names()
    pending = list(nodes)
    while pending:
        pending.extend(_record(pending.pop(), names))
    return names


def body_names(function: Function | ast.Lambda) -> Names:
    """What a call does to global names."""
    inner = names_in(function.body if isinstance(function.body, list) else [function.body])
    local = (inner.binds | parameters(function)) - inner.declared_global
    return Names(
        binds=inner.binds & inner.declared_global,
        reads=(inner.reads | inner.reads_later) - local,
        assigns_into=inner.assigns_into - local,
        calls_on=inner.calls_on - local,
        calls=inner.calls - local,
    )


def loop_names(loop: ast.For | ast.While) -> Names:
    """A name that a loop binds before it reads it is the loop's own. Any other, it changes."""
    names = names_in([loop])
    variables = names_in([loop.target]).binds if isinstance(loop, ast.For) else set()
    uses = [node for node in ast.walk(loop) if isinstance(node, ast.Name)]
    uses.sort(key=lambda use: (use.lineno, isinstance(use.ctx, ast.Store)), reverse=True)
    first_use = {use.id: use for use in uses}
    updated = {
        name
        for node in ast.walk(loop)
        if isinstance(node, ast.AugAssign)
        for name in root_name(node.target)
        if first_use[name] is node.target
    }
    read_first = {name for name, use in first_use.items() if isinstance(use.ctx, ast.Load)}
    carried = (names.binds & (read_first | updated)) - variables
    own = names.binds - carried
    if isinstance(loop, ast.For) and variables & (names.assigns_into | names.calls_on):
        names.calls_on |= names_in([loop.iter]).reads
    names.binds -= variables
    names.reads -= own
    names.calls_on -= own
    names.assigns_into = (names.assigns_into - own) | carried
    return names


def parameters(function: Function | ast.Lambda) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def root_name(node: ast.AST) -> set[str]:
    """The `a` of `a.b[0].c`, if there is one."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _record(node: ast.AST, names: Names) -> Iterator[ast.AST]:
    """Yields the children that belong to the same scope."""
    if isinstance(node, Function | ast.Lambda):
        names.reads_later |= body_names(node).reads
        yield from node.args.defaults
        yield from filter(None, node.args.kw_defaults)
    elif isinstance(node, ast.ClassDef):
        inner = names_in(node.body)
        names.reads |= inner.reads
        names.reads_later |= inner.reads_later
        yield from node.bases + node.keywords
    elif isinstance(node, Comprehension):
        inner = names_in(ast.iter_child_nodes(node))
        local = names_in(generator.target for generator in node.generators).binds
        names.binds |= inner.binds - local
        names.reads |= (inner.reads - local) | names_in([node.generators[0].iter]).reads
        names.reads_later |= inner.reads_later - local
        names.calls_on |= inner.calls_on - local
        names.calls |= inner.calls
    elif isinstance(node, ast.AnnAssign):
        yield from (node.target, node.value) if node.value else ()
    else:
        _record_plain(node, names)
        yield from ast.iter_child_nodes(node)
    if isinstance(node, Definition):
        names.binds.add(node.name)
        yield from node.decorator_list


def _record_plain(node: ast.AST, names: Names) -> None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()):
            names.reads.add(name)
        case ast.Name(id=name, ctx=ast.Store()) | ast.ExceptHandler(name=str(name)):
            names.binds.add(name)
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            names.binds.add(name)
        case ast.alias(name=name) if name != "*":
            names.binds.add(bound_name(node))
        case ast.Global(names=declared):
            names.declared_global.update(declared)
        case ast.AugAssign(target=target):
            names.reads |= root_name(target)
            names.assigns_into |= root_name(target)
        case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
            if not isinstance(context, ast.Load):
                names.assigns_into |= root_name(node)
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            names.calls_on |= root_name(method)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            names.calls.add(name)
            if name == "setattr" and arguments:
                names.assigns_into |= root_name(arguments[0])
        case ast.Call(func=ast.Attribute(attr=name) as method, args=arguments):
            names.calls.add(f".{name}")
            in_place = name.endswith("_") and not name.endswith("__")
            if in_place or name in MUTATORS:
                names.calls_on |= root_name(method)
            if in_place and arguments:
                names.calls_on |= root_name(arguments[0])
