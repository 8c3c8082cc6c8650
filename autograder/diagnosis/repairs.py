"""Small edits that might mend a student's function. One that does proves its line.

Nothing here comes from the solution: the edits are made of the student's own words and of common
slips undone. They are tried in a worker, and are never shown.
"""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autograder.diagnosis.functions import Function, Line
from autograder.diagnosis.mutations import (
    OPERATORS,
    STORAGE_KEYWORDS,
    Node,
    is_about_storage,
    last_name,
    mutations,
)
from autograder.diagnosis.rearrangements import rearrangements, regroupings
from autograder.diagnosis.recording import Recording, Value, written_by

SISTERS = [
    group.split()
    for group in (
        "sum mean",
        "max min",
        "amax amin",
        "argmax argmin",
        "maximum minimum",
        "any all",
        "cat stack",
        "concatenate stack",
        "softmax log_softmax",
        "tanh relu sigmoid",
        "gelu relu",
        "exp log",
        "log log2 log10",
        "sin cos",
        "std var",
        "tril triu",
        "rand randn",
        "rand_like randn_like",
        "zeros ones",
        "zeros_like ones_like",
        "new_zeros new_ones",
        "append extend",
        "add update",
        "get setdefault",
        "keys values",
        "floor ceil",
        "repeat repeat_interleave",
        "view permute",
        "reshape permute",
        "tensor stack",
        "cross_entropy nll_loss",
        "no_grad enable_grad",
        "len sum",
        "set list sorted",
    )
]
REDUCTIONS = ("sum", "mean", "max", "min", "amax", "norm", "std", "var", "logsumexp", "argmax")
TAKE_AN_AXIS = (*REDUCTIONS, "cat", "stack", "concatenate", "squeeze", "normalize", "softmax")
# A library's defaults that homework often has to turn off.
DEFAULTS_UNDONE = {
    "Linear": ["bias=False"],
    "var": ["correction=0"],
    "std": ["correction=0"],
}
# By kind of value: what a slip may have left out, the likelier ones first.
WRAPS = {
    "float tensor": (
        ["{}.transpose(-1, -2)", "-{}"],
        [
            f"{{}}.{call}"
            for call in ("tanh()", "relu()", "log_softmax(-1)", "softmax(-1)", "exp()")
        ],
        ["{} * 0", "{} ** 2", "{}.sqrt()", "{}.log()", "1 - {}", "{}.clone()", "{}.sigmoid()"],
    ),
    "float array": (
        ["{}.swapaxes(-1, -2)", "-{}"],
        ["{} ** 2", "{} ** 0.5", "{} * 2", "{} / 2", "{} / len({})"],
        ["{} * 0", "1 - {}", "{}.copy()", "{}.clip(0)"],
    ),
    "int tensor": (["{} - 1", "{} + 1"], [], ["{}.clone()"]),
    "int array": (["{} - 1", "{} + 1"], [], ["{}.copy()"]),
    "bool tensor": (["~{}"], ["{}.transpose(-1, -2)"], []),
    "bool array": (["~{}"], ["{}.T"], []),
    "int": (["{} - 1", "{} + 1"], ["{} ** 0.5", "-1 - {}"], ["{} * 2", "{} // 2"]),
    "float": (["-{}"], ["{} ** 0.5", "1 / {}"], ["{} ** 2", "1 - {}"]),
    "bool": (["not {}"], [], []),
    "sequence": ([], ["{}[::-1]", "{}[1:]", "{}[:-1]"], ["list({})", "sorted({})"]),
    "object": ([], ["list({})", "{}.weight"], []),
}
RESHAPES = ("{}[:, None]", "{}[..., None]", "{}[:, 1:]", "{}[:, :-1]", "{}[:, 0]", "{}.sum(0)")
Edits = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class Repair:
    """`text` takes the place of `node`. The higher its `rarity`, the later it is tried."""

    function: Function
    node: Node
    text: str
    rarity: float
    line: Line

    @property
    def source(self) -> str:
        return self.function.code.module_with(self.node, self.text)

    def is_twin_of(self, other: "Repair") -> bool:
        """Whether it is the same edit at another place, or one edit that spans both lines."""
        is_one = (self.node, self.text) == (other.node, other.text)
        return is_one or "{}" in self.pattern == other.pattern

    @property
    def is_a_copy(self) -> bool:
        return self.pattern in ("({}.clone())", "({}.copy())", "(list({}))")

    @property
    def pattern(self) -> str:
        """What it does to its node, such as "({}.relu())"."""
        node, code = self.node, self.function.code
        return self.text.replace(code.operand(node), "{}") if isinstance(node, ast.expr) else ""


def repairs(recording: Recording, functions: Sequence[Function]) -> list[Repair]:
    """The edits of every statement that ran, as far as they suit the values seen there.

    `functions` are all of the student's, of which an edit may call one that was forgotten.
    """
    seen: dict[Function, dict[ast.AST, Value]] = defaultdict(dict)
    ended = set()
    for site, value in recording.events:
        if site.role == "end":
            ended.add(site.function)
        elif site.role == "done":
            # A variable that is never read has no other record of its value.
            for name, keeps in written if len(written := list(written_by(site.node))) == 1 else ():
                if not keeps:
                    seen[site.function].setdefault(name, value)
        else:
            seen[site.function].setdefault(site.node, value)
    return [
        repair
        for function, values in seen.items()
        for repair in _Repairer(function, values, functions).repairs(function in ended)
    ]


class _Repairer:
    def __init__(
        self, function: Function, values: dict[ast.AST, Value], functions: Sequence[Function]
    ) -> None:
        self._function, self._code, self._values = function, function.code, values
        names = [node for node in ast.walk(function.node) if isinstance(node, ast.Name)]
        read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        self._bound = {
            name.id: name.lineno for name in names[::-1] if isinstance(name.ctx, ast.Store)
        }
        self._bound |= {n.arg: 0 for n in ast.walk(function.node) if isinstance(n, ast.arg)}
        self._unused = [name for name in self._bound if name not in read | {"_", "self"}]
        self._variables = {
            getattr(node, "id", None) or getattr(node, "arg", ""): value
            for node, value in values.items()
            if isinstance(node, ast.Name | ast.arg)
        }
        assignments = [node for node in ast.walk(function.node) if isinstance(node, ast.Assign)]
        self._first_values = {
            last_name(each.targets[0]): self._code.text(each.value) for each in assignments[::-1]
        }
        self._attributes = {
            self._code.text(node): value
            for node, value in values.items()
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
        }
        self._members = _members(function, functions)
        self._forgotten = [each for each in self._members if each not in function.mentions]
        self._helpers = [
            each.name
            for each in functions
            if each.name in function.mentions - {function.name} and len(each.node.args.args) == 1
        ]
        callees = (n.func for n in ast.walk(function.node) if isinstance(n, ast.Call))
        self._helpers += [self._code.text(n) for n in callees if last_name(n) in self._members]

    def repairs(self, runs_off_its_end: bool) -> Iterator[Repair]:
        function, code = self._function, self._code
        for node in (each for statement in function.node.body for each in ast.walk(statement)):
            if isinstance(node, Node) and self._may_edit(node):
                texts = {code.text(node)}
                for rarity, text in sorted(self._edits(node), key=lambda edit: edit[0]):
                    if text not in texts:
                        texts.add(text)
                        yield Repair(function, node, text, rarity, function.place(node))
        for statement, text in rearrangements(code, function.node):
            if statement in self._values:
                # Moving a statement may only put it out of use, which `pass` shows more exactly.
                yield Repair(function, function.node, text, 0.5, function.place(statement))
        if runs_off_its_end:
            last = function.node.body[-1]
            text, margin = code.text(last), " " * last.col_offset
            line = function.file, function.place(last)[1] + text.count("\n")
            returns = [
                f"{text}\n{margin}return {name}" for name in self._bound if self._bound[name]
            ]
            for new in [f"return {text}"] * isinstance(last, ast.Expr) + returns:
                yield Repair(function, last, new, 0, line)

    def _may_edit(self, node: Node) -> bool:
        above = [node, *self._code.ancestors(node)]
        statement = next(each for each in above if isinstance(each, ast.stmt))
        is_text = any(isinstance(each, ast.JoinedStr | ast.Assert | ast.Raise) for each in above)
        prints = isinstance(statement, ast.Expr) and self._code.text(statement).startswith("print")
        is_inert = is_text or prints or is_about_storage(self._code, node)
        return statement in self._values and not is_inert

    def _edits(self, node: Node) -> Edits:
        yield from ((0, text) for text in mutations(self._code, node))
        yield from self._statements(node)
        if isinstance(node, ast.Call):
            yield from self._calls(node)
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return
        if isinstance(node, ast.Name | ast.Attribute | ast.Constant):
            yield from self._words(node)
        yield from ((0, text) for text in regroupings(self._code, node))
        if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            names = [name for name in self._in_scope(node) if self._kind(name).startswith("int")]
            yield from ((1, name + less) for name in names for less in ("", " - 1"))
        if isinstance(node, ast.expr) and node in self._values:
            yield from self._wraps(node, self._values[node])

    def _statements(self, node: Node) -> Edits:
        text = self._code.text
        match node:
            case ast.AugAssign(target, operator, value):
                computed = ast.unparse(ast.BinOp(target, operator, value))
                yield 0, f"{text(target)} = {computed}"
            case ast.Assign([_, _, *_] as targets, ast.Call() as value):  # they share one object
                yield 0, "; ".join(f"{text(each)} = {text(value)}" for each in targets)
            case ast.BinOp(ast.List([item]), ast.Mult(), count):
                yield 0, f"[{text(item)} for _ in range({text(count)})]"
            case ast.Assign([ast.Tuple(names) as targets]):
                for one, other in itertools.pairwise(names):
                    yield (
                        0,
                        text(node, {targets: text(targets, {one: text(other), other: text(one)})}),
                    )
                for blank in (each for each in names if last_name(each) == "_"):
                    for name in self._in_scope(node):
                        yield 1, text(node, {targets: text(targets, {blank: name})})
            case ast.Assign([target], value):
                if isinstance(value, ast.BinOp) and text(value.left) == text(target):
                    sign = OPERATORS.get(type(value.op), "+")[0]
                    yield 0, f"{text(target)} {sign}= {text(value.right)}"
                is_again = self._bound.get(last_name(target), 0) < node.lineno
                yield from [(0, "pass")] if is_again else []
                for sign in ("+=", "|=") if is_again else ():
                    yield 0, f"{text(target)} {sign} {text(value)}"
                for name in self._in_scope(node) if isinstance(target, ast.Name) else ():
                    yield 1 + (name not in self._unused), text(node, {target: name})
            case ast.Expr(ast.Call(callee, args) as call):  # its result is thrown away
                if isinstance(callee, ast.Attribute) and isinstance(callee.value, ast.Name):
                    yield 1, f"{callee.value.id} = {text(call)}"
                if given := [each.id for each in args if isinstance(each, ast.Name)]:
                    yield 1, f"{', '.join(given)} = {text(call)}"
            case ast.GeneratorExp():
                yield 0, f"list({text(node)})"
            case ast.Break():
                yield 0, "continue"
            case ast.Continue():
                yield 0, "break"
        if isinstance(node, ast.Assign | ast.AugAssign | ast.Return):
            yield from self._every_use(node)
        if isinstance(parent := self._code.parent(node), ast.For) and node is parent.iter:
            yield 2, f"list({text(node)})[::-1]"
        if isinstance(node, ast.Name) and node is getattr(parent, "test", None):
            yield 0, f"{node.id} is not None"

    def _every_use(self, statement: ast.stmt) -> Edits:
        """A wrong number or variable that a formula has twice."""
        uses: dict[str, list[Node]] = defaultdict(list)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                uses[node.id].append(node)
        for name, nodes in uses.items():
            if len(nodes) > 1 and (kind := self._kind(name)):
                others = [each for each in self._in_scope(statement) if self._kind(each) == kind]
                for other in [*others, *"01"] if kind in ("int", "float") else others:
                    yield 1, self._code.text(statement, dict.fromkeys(nodes, other))

    def _calls(self, call: ast.Call) -> Edits:
        code, name = self._code, last_name(call.func)
        callee = code.text(call.func)
        args, keywords = list(map(code.text, call.args)), list(map(code.text, call.keywords))

        def calling(new_args: Sequence[str], new_keywords: Sequence[str]) -> str:
            return f"{callee}({', '.join([*new_args, *new_keywords])})"

        sisters = [each for group in SISTERS if name in group for each in group]
        for other in [*sisters, name.removesuffix("_")]:
            yield 0, code.text(call, {call.func: callee.removesuffix(name) + other})
        if name in ("item", "tolist", "clone", "float", "long", "int", "list", "set"):
            yield 1, args[0] if args else callee.rpartition(".")[0]
        if isinstance(call.func, ast.Attribute) and name in self._members:
            for other in self._members:
                yield (
                    int(other not in self._forgotten),
                    code.text(call, {call.func: f"self.{other}"}),
                )
        for option in (each for each in DEFAULTS_UNDONE.get(name, ()) if each not in keywords):
            yield 0, calling(args, [*keywords, option])
        if name in ("max", "min") and not args:
            yield 1, f"{callee.removesuffix(name)}a{name}(-1, keepdim=True)"
        for keyword in call.keywords:
            if keyword.arg not in STORAGE_KEYWORDS:
                yield 0, calling(args, [each for each in keywords if each != code.text(keyword)])
        if len(args) > 1:
            yield 1, calling(args[:-1], keywords)
        for variable in self._in_scope(call):
            rarity = 0 if variable in self._unused else 2
            if name not in TAKE_AN_AXIS or self._kind(variable) == "int":
                yield rarity, calling([*args, variable], keywords)
        if name in TAKE_AN_AXIS:
            is_numpy = any("array" in value.kind for value in self._variables.values())
            axis, keep = ("axis", "keepdims") if is_numpy else ("dim", "keepdim")
            kept = [[], [f"{keep}=True"]] if name in REDUCTIONS else [[]]
            yield from ((0, calling(args, keywords + extra)) for extra in kept)
            if not any(each.startswith(axis) for each in keywords):
                for number in (-1, 1, 0, *filter(self._bound.__contains__, [axis])):
                    yield from (
                        (1, calling(args, [*keywords, f"{axis}={number}", *k])) for k in kept
                    )

    def _words(self, node: ast.Name | ast.Attribute | ast.Constant) -> Edits:
        """Another variable, attribute or number in this one's place."""
        value = self._values.get(node)
        if isinstance(node, ast.Constant):
            if type(node.value) not in (int, float) and node.value is not None:
                return
            yield from ((1, number) for number in ("-1", "0") if isinstance(node.value, int))
            yield from ((1, number) for number in ("-1e30", "1e-12") if node.value == 0)
            yield from ((0, f"self.{each}") for each in self._forgotten)
            for name in self._in_scope(node):
                if name in self._unused or self._kind(name) in ("int", "float"):
                    yield 2 * (name not in self._unused), name
        elif isinstance(node, ast.Name) and value and node.id in self._bound:
            yield from ((2, number) for number in "01" if value.kind in ("int", "float"))
            for name in self._in_scope(node):
                other = self._variables.get(name)
                if other is None or (other.kind, len(other.shape)) == (
                    value.kind,
                    len(value.shape),
                ):
                    yield int(other is not None and other.shape != value.shape), name
                elif name in self._unused:
                    yield 1, name
        elif isinstance(node, ast.Attribute) and value and isinstance(node.value, ast.Name):
            for text, other in self._attributes.items():
                if other.kind == value.kind and text.startswith(f"{node.value.id}."):
                    yield 0, text
            if node.value.id == "self":
                yield from ((0, f"self.{each}") for each in self._forgotten)

    def _wraps(self, node: ast.expr, value: Value) -> Edits:
        """The value with something done to it, or joined with another."""
        text, parent = self._code.operand(node), self._code.parent(node)
        if isinstance(parent, ast.Attribute) and parent.attr in (
            "shape",
            "size",
            "device",
            "dtype",
        ):
            return
        for rarity, wraps in enumerate(WRAPS.get(value.kind, ()), start=1):
            for wrap in wraps:
                if len(value.shape) > 1 or "-2" not in wrap:
                    yield rarity, f"({wrap.replace('{}', text)})"
        if value.shape:
            flips = [f"{{}}.flip({axis})" for axis in (0, 1)] if "tensor" in value.kind else []
            yield from ((3, wrap.replace("{}", text)) for wrap in (*RESHAPES, *flips))
        if value.kind.startswith("float ") and value.shape:
            yield from ((1, f"self.{each}({text})") for each in self._forgotten)
            yield from ((2, f"{each}({text})") for each in self._helpers)
            yield 3, f"{text}.bool()"
        if isinstance(node, ast.List) and len(node.elts) == 1:
            counts = [name for name in self._in_scope(node) if self._kind(name) == "int"]
            yield from ((1, f"{text} * ({n}{less})") for n in counts for less in ("", " - 1"))
        if isinstance(parent, ast.Return) and value.kind != "sequence":
            yield 1, f"({text},)"
        for name in self._in_scope(node):
            other = self._variables.get(name)
            is_unused = name in self._unused
            if other and other.kind.split()[0] in ("float", "int", "bool") and value.kind in WRAPS:
                fits = value.kind != "sequence" and (value.shape or not other.shape)
                if fits and (is_unused or not other.shape or other.shape == value.shape):
                    rarity = 1 if is_unused else 2 if not value.shape else 3
                    yield from ((rarity, f"({text} {sign} {name})") for sign in "+*/-")
            is_alike = other and (other.kind, other.shape) == (value.kind, value.shape)
            if is_alike and not isinstance(node, ast.Name):
                is_again = self._first_values.get(name) == self._code.text(node)
                yield 0 if is_again else 2 - is_unused, name

    def _in_scope(self, node: Node) -> list[str]:
        return [
            n for n, line in self._bound.items() if line <= node.lineno and n not in ("_", "self")
        ]

    def _kind(self, variable: str) -> str:
        return self._variables[variable].kind if variable in self._variables else ""


def _members(method: Function, functions: Sequence[Function]) -> list[str]:
    """The attributes that the `__init__` of a method's class sets."""
    constructor = f"{method.name.rpartition('.')[0]}.__init__"
    nodes = [n for each in functions if each.name == constructor for n in ast.walk(each.node)]
    return [n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
