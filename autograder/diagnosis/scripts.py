"""Writes some calls, and the one value to look at after them, as Python for a student to read."""

import keyword
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from autograder.diagnosis.calls import IN_KIT, IN_MODULE, Path, Reference, Step
from autograder.sandbox.trees import leaves
from autograder.sandbox.values import is_array

WIDTH = 88
# An array of more numbers may be a `wave`, which is written as its formula.
LONGEST_ARRAY, WAVES = 24, range(1, 13)


class Unwritable(Exception):
    """A value that has no literal."""


@dataclass(frozen=True)
class Output:
    """A part of the last step's result. `padded` are its batch axis and its padded one."""

    path: Path
    name: str = ""
    padded: tuple[int, int] | None = None


@dataclass(frozen=True)
class Script:
    """Makes the `steps`, and then looks at one value, which is of the kind of `sample`.

    That is the one of `outputs`, or an argument of the last step, or the gradient that the
    `outputs` send to an argument or a weight. `key` names those, as in "2[0]" or "FFNN.W".
    `lengths` are those of the padded outputs' rows, which have `width` positions.
    """

    steps: Sequence[Step]
    looks_at: Literal["output", "argument", "gradient"]
    sample: Any
    outputs: Sequence[Output] = ()
    key: str = ""
    lengths: torch.Tensor | None = None
    width: int = 0


class Text:
    """A script as `lines`, which leave the value in `yours`, and the last result in `result`.

    `names` are the paths into the module that the lines use, by the name that they use.
    """

    def __init__(self, script: Script, modules: Sequence[tuple[str, ...]]) -> None:
        self._script, self._modules = script, modules
        self._taken = {"torch", "np", "kit", "yours", "right", "example", "name", "weight"}
        self._taken |= {name for step in script.steps for name in _module_names(step)}
        self._results: dict[int, str] = {IN_KIT: "kit"}
        self._literals: dict[tuple[str, str], str] = {}
        self._variables: dict[str, str] = {}  # of the last step's arguments
        self.names: dict[str, tuple[str, ...]] = {}
        self.lines: list[str] = []
        for step in script.steps:
            self._write(step)
        self.result = self._results[script.steps[-1].number]
        self.calls = list(self.lines)
        self._look()

    def _write(self, step: Step) -> None:
        script, is_last = self._script, step is self._script.steps[-1]
        if step.code:
            self._quote(step)
            return
        expression = self._reference(step.target)
        if step.arguments is not None:
            passed = []
            for key, value in step.arguments.items():
                is_watched = is_last and script.key.partition("[")[0] == key
                self._variables[key] = self._argument(_name_of(step, key), value, is_watched)
                passed.append(("" if key.isdecimal() else f"{key}=") + self._variables[key])
            expression += f"({', '.join(passed)})"
        if is_last and script.looks_at == "gradient" and (argument := self._watched_argument()):
            self.lines.append(f"{argument}.requires_grad_()")
        if not (is_last or step.weights or any(r.step == step.number for r in self._references())):
            self.lines.append(expression)
            return
        name = self._results[step.number] = self._new_name(self._result_name(step))
        self.lines.append(f"{name} = {expression}")
        if step.weights:
            self.lines += [
                f"for name, weight in {name}.named_parameters():  # fixed, not random",
                "    angles = sum(name.encode()) + torch.arange(weight.numel()) ** 2",
                "    weight.data = angles.sin().view_as(weight)",
            ]

    def _quote(self, step: Step) -> None:
        for name, value in (step.arguments or {}).items():
            self.lines += f"{name} = {literal(value, None, len(name) + 7)}".split("\n")
            self._variables[name] = name
        self.names |= {name: (name,) for name in step.members if name != "kit"}
        members = ", ".join(f"{name}={name}" for name in step.members)
        self.lines += ["from types import SimpleNamespace", *filter(None, step.code.split("\n"))]
        self.lines.append(f"result = scenario(SimpleNamespace({members}))")
        self._results[step.number] = "result"

    def _look(self) -> None:
        script = self._script
        if script.looks_at == "output":
            value, remark = self._output(script.outputs[0]), script.outputs[0].name
            remark += ", without its padding" if "zip(" in value else ""
        elif script.looks_at == "argument":
            value, remark = self._watched_argument(), "after the call"
        else:
            terms = " + ".join(f"{self._output(each)}.sin().sum()" for each in script.outputs)
            self.lines += [f"loss = {terms}  # any loss would do", "loss.backward()"]
            value, remark = f"{self._watched_argument() or self._watched_weight()}.grad", ""
        remark = f"  # {remark.removeprefix(', ')}" if remark not in ("", value) else ""
        self.lines.append(f"yours = {_converted(value, script.sample)}{remark}")

    def _output(self, output: Output) -> str:
        value, lengths = self.result + _subscripts(output.path), self._script.lengths
        if not output.padded or lengths is None or int(lengths.min()) == self._script.width:
            return value
        is_numpy = isinstance(self._script.sample, np.ndarray)
        if output.padded != (0, 1):
            value = f"{'np' if is_numpy else 'torch'}.moveaxis({value}, {output.padded}, (0, 1))"
        join = "np.concatenate" if is_numpy else "torch.cat"
        return f"{join}([row[:n] for row, n in zip({value}, {lengths.tolist()})])"

    def _watched_argument(self) -> str:
        key, bracket, subscripts = self._script.key.partition("[")
        return self._variables[key] + bracket + subscripts if key in self._variables else ""

    def _watched_weight(self) -> str:
        step = next(step for step in self._script.steps if self._script.key in step.weights)
        name = self._script.key.partition(".")[2]
        is_plain = all(each.isidentifier() for each in name.split("."))
        return self._results[step.number] + (
            f".{name}" if is_plain else f".get_parameter({name!r})"
        )

    def _argument(self, name: str, value: Any, is_watched: bool) -> str:
        if isinstance(value, Reference):
            return self._reference(value)
        text = literal(value, self._reference, len(name) + 7)
        if len(text) < 8 and not is_watched and not isinstance(value, list | dict):
            return text
        if (name, text) not in self._literals:
            self._literals[name, text] = variable = self._new_name(name)
            self.lines += f"{variable} = {text}".split("\n")
        return self._literals[name, text]

    def _reference(self, reference: Reference) -> str:
        attributes = reference.attributes
        if reference.step != IN_MODULE:
            return ".".join(
                [self._results[reference.step] + _subscripts(reference.path), *attributes]
            )
        depth = max(len(each) for each in [(), *self._modules] if attributes[: len(each)] == each)
        if depth == len(attributes):
            raise Unwritable("a module")
        self.names[attributes[depth]] = attributes[: depth + 1]
        return ".".join(attributes[depth:])

    def _references(self) -> Iterator[Reference]:
        return (reference for step in self._script.steps for reference in references(step))

    def _result_name(self, step: Step) -> str:
        called = step.target.attributes[-1] if step.target.attributes else ""
        for later in self._script.steps:
            for key, value in (later.arguments or {}).items():
                if isinstance(value, Reference) and value == Reference(step.number):
                    return _name_of(later, key)
        return (
            re.sub(r"(?<=[a-z])(?=[A-Z])", "_", called).lower()
            if called[:1].isupper()
            else "result"
        )

    def _new_name(self, wish: str) -> str:
        wish = wish if wish.isidentifier() and not keyword.iskeyword(wish) else "value"
        names = (f"{wish}_{number}" if number > 1 else wish for number in range(1, 10_000))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name


def references(step: Step) -> Iterator[Reference]:
    yield step.target
    yield from (leaf for _, leaf in leaves(step.arguments) if isinstance(leaf, Reference))


def _module_names(step: Step) -> Iterator[str]:
    return (name for each in references(step) if each.step == IN_MODULE for name in each.attributes)


def _name_of(step: Step, key: str) -> str:
    if not key.isdecimal():
        return key
    return step.names[min(int(key), len(step.names) - 1)] if step.names else "argument"


def _subscripts(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)


def _converted(expression: str, sample: Any, depth: int = 0) -> str:
    """The expression, brought to the sample's types. The grader is as lenient."""
    item = ("item", "part", "piece")[min(depth, 2)]
    if isinstance(sample, torch.Tensor):
        return f"torch.as_tensor({expression})"
    if is_array(sample):
        return f"np.asarray({expression})"
    if type(sample) in (float, bool, set):
        return f"{type(sample).__name__}({expression})"
    if isinstance(sample, list | tuple):
        kind = "list" if isinstance(sample, list) else "tuple"
        inner = {_converted(item, each, depth + 1) for each in sample}
        if len(inner) != 1 or inner == {item}:
            return f"{kind}({expression})"
        items = f"{inner.pop()} for {item} in {expression}"
        return f"[{items}]" if kind == "list" else f"tuple({items})"
    return expression


def assertion(right: Any, tolerance: float) -> str:
    """The lines that compare `yours` with `right`, and that show `yours` if they differ."""
    return "\n".join(f"assert {each}, yours" for each in _conditions(right, tolerance))


def _conditions(right: Any, tolerance: float) -> list[str]:
    margins = f"rtol={tolerance:g}, atol={tolerance:g}"
    if is_array(right):
        close = (
            "torch.allclose(yours.float()"
            if isinstance(right, torch.Tensor)
            else "np.allclose(yours"
        )
        is_real = "float" in str(right.dtype)
        same = f"{close}, right, {margins})" if is_real else "(yours == right).all()"
        return ["yours.shape == right.shape", same]
    if isinstance(right, float) and math.isfinite(right):
        return [f"abs(yours - right) < {tolerance * (1 + abs(right)):.2g}"]
    kinds = {type(leaf) for _, leaf in leaves(right)}
    if any(is_array(leaf) for _, leaf in leaves(right)) or (float in kinds and len(kinds) > 1):
        raise Unwritable("a mixture")
    if float not in kinds or isinstance(right, float):
        return ["yours == right"]
    if isinstance(right, dict) and all(isinstance(each, float) for each in right.values()):
        close = f"all(np.isclose(yours[key], right[key], {margins}) for key in right)"
        return ["yours.keys() == right.keys()", close]
    try:
        np.array(right, dtype=float)
    except (TypeError, ValueError) as error:
        raise Unwritable("ragged floats") from error
    return ["np.shape(yours) == np.shape(right)", f"np.allclose(yours, right, {margins})"]


def wave(shape: Sequence[int], number: int) -> Any:
    """Numbers between -0.5 and 0.5, with no pattern that a mistake could hide behind."""
    return np.reshape(((np.arange(math.prod(shape)) + number) ** 3 % 101 - 50) / 100, shape)


def _formula(array: Any, library: str) -> str:
    shape = tuple(array.shape)
    if math.prod(shape) > LONGEST_ARRAY and str(array.dtype) in ("torch.float32", "float64"):
        for number in WAVES:
            if np.allclose(np.asarray(array), wave(shape, number), rtol=0, atol=1e-7):
                numbers = f"{library}.arange({number}, {number + math.prod(shape)})"
                return f"({numbers} ** 3 % 101 - 50).reshape{shape} / 100"
    return ""


def literal(value: Any, refer: Any = None, margin: int = 0, digits: int = 7) -> str:
    """Python for a value, on several lines if it would not fit behind `margin` characters."""

    def written(item: Any) -> str:
        return literal(item, refer, 8, digits)

    if isinstance(value, Reference):
        return str(refer(value))
    if isinstance(value, torch.Tensor) and value.requires_grad:
        raise Unwritable("a tensor in a graph")
    if is_array(value):
        dtype = str(value.dtype).removeprefix("torch.")
        library, maker = ("torch", "tensor") if isinstance(value, torch.Tensor) else ("np", "array")
        is_usual = dtype in ("int64", "bool", "float64", "float32") and 0 not in value.shape
        options = "" if is_usual else f", dtype={library}.{dtype}"
        if 0 in value.shape:
            return f"{library}.zeros({tuple(value.shape)}{options})"
        if formula := _formula(value, library):
            return formula
        return f"{library}.{maker}({literal(value.tolist(), refer, margin + 14, digits)}{options})"
    if isinstance(value, float):
        return repr(float(f"{value:.{digits}g}")) if math.isfinite(value) else f"float('{value}')"
    if value is None or isinstance(value, int | str | bytes):
        return repr(value)
    if isinstance(value, dict):
        brackets, items = "{}", [f"{written(k)}: {written(item)}" for k, item in value.items()]
    elif isinstance(value, set):
        brackets, items = ("{}" if value else ("set(", ")")), sorted(map(written, value))  # type: ignore[assignment]
    elif isinstance(value, list | tuple):
        brackets, items = "[]" if isinstance(value, list) else "()", list(map(written, value))
    else:
        raise Unwritable(type(value).__name__)
    line = ", ".join(items) + "," * (brackets == "()" and len(items) == 1)
    if ("\n" in line or margin + len(line) > WIDTH) and any(len(item) > 12 for item in items):
        line = "\n" + "".join(f"    {item},".replace("\n", "\n    ") + "\n" for item in items)
    return brackets[0] + line + brackets[1]
