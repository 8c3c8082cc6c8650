"""Carries out the judge's calls on one module: a student's in a worker, or staff's in the judge."""

import functools
import hashlib
import io
import pickle
import random
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import numpy.random
import torch
from torch import nn

from autograder.sandbox.arguments import by_name, changes, contents, state
from autograder.sandbox.operations import Operations, follow
from autograder.sandbox.protocol import Backward, Call, Returned
from autograder.sandbox.trees import leaves, map_leaves
from autograder.sandbox.values import (
    Box,
    Exporter,
    Handle,
    Record,
    TooLarge,
    clean_text,
    is_float_tensor,
    kind_of,
)
from autograder.sandbox.workbench import Workbench

MODULE, KIT, WORKBENCH, OPERATIONS = map(Handle, range(4))
UNWATCHED = nullcontext()
LONGEST_ASSERTION = 2000
TESTING_LIBRARIES = ("unittest", "torch.testing", "numpy.testing")
# What each precision makes of an argument's dtype. Half precision is only ever used on purpose.
_CASTS: dict[torch.dtype, dict[Any, Any]] = {
    torch.float32: {torch.float64: torch.float32, torch.complex128: torch.complex64},
    torch.float64: {
        torch.float32: torch.float64,
        torch.complex64: torch.complex128,
        np.dtype("float32"): np.float64,
        np.dtype("complex64"): np.complex128,
    },
}


@functools.lru_cache(maxsize=4096, typed=True)
def derive_seed(*ingredients: object) -> int:
    """A seed that follows from its ingredients alone, in any process."""
    return int.from_bytes(hashlib.sha256(repr(ingredients).encode()).digest()[:4], "little")


def seed_everything(seed: int) -> None:
    # torch.manual_seed would queue a call for CUDA's start each time, and the queue only grows.
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed_all(seed)
    random.seed(seed)
    numpy.random.seed(seed)


def normal(shape: tuple[int, ...], seed: int, is_complex: bool = False) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    dtype = torch.complex64 if is_complex else torch.float32
    return torch.randn(shape, generator=generator, dtype=dtype)


def randomise(parameter: torch.Tensor, seed: int) -> None:
    """Draws new values. Matrices are scaled by their width, or an RNN would be chaotic."""
    scale = max(parameter.shape[-1], 1) ** -0.5 if parameter.dim() > 1 else 0.5
    parameter.detach().copy_(normal(tuple(parameter.shape), seed, parameter.is_complex()) * scale)


def module_from_code(name: str, code: CodeType) -> ModuleType:
    module = ModuleType(name)
    module.__file__ = f"{name}.py"
    sys.modules.setdefault(name, module)  # dataclasses look their module up
    exec(code, vars(module))
    return module


def part(index: int) -> Any:
    """Stands in a call's pickle for a tensor, an array or a handle that travels beside it."""
    raise pickle.UnpicklingError("only `unpickle` has the parts")


def leaf_tensor(values: torch.Tensor, is_parameter: bool, requires_grad: bool, grad: Any) -> Any:
    """Rebuilds a pickled tensor that is more than its values."""
    tensor = nn.Parameter(values, requires_grad) if is_parameter else values
    tensor.grad = grad
    return tensor.requires_grad_(requires_grad)


def local_file(path: str, content: bytes) -> Path:
    """Rebuilds a file that a check passes by its path. A worker cannot read the judge's own."""
    original = Path(path)
    with suppress(OSError):
        if original.read_bytes() == content:
            return original
    copy = Path(tempfile.gettempdir(), hashlib.sha256(content).hexdigest()[:16], original.name)
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(content)
    return copy


def unpickle(pickled: bytes, parts: Sequence[Any]) -> Any:
    """Opens what the judge pickled. Nothing that a worker made ever comes here."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return parts.__getitem__ if found is part else found

    return Unpickler(io.BytesIO(pickled)).load()


class Host:
    """One module and its kit, with the objects that their calls have returned.

    A call gets copies of its arguments and gives back copies, so nothing is shared with the judge
    even within one process. Objects live until a call names another scope.
    """

    def __init__(self, module: ModuleType, kit: ModuleType, dtype: torch.dtype) -> None:
        self._objects: list[Any] = [module, kit, Workbench(module, kit), Operations(self._keep)]
        self._named_tuples: dict[tuple[str, tuple[str, ...]], Any] = {}
        self._own: set[int] = set()  # the ids of arguments that came as handles
        self._dtype = dtype
        self._scope = 0
        self._scenario: int | None = None
        self._parameters: dict[str, torch.Tensor] = {}
        self._inputs: dict[str, torch.Tensor] = {}
        self._outputs: list[torch.Tensor] = []
        self._left: list[tuple[dict[str, Any], dict[str, Any]]] = []

    def find(self, handle: Handle) -> Any:
        return functools.reduce(follow, handle.path, self._objects[handle.number])

    def call(self, request: Call, watch: AbstractContextManager[Any] = UNWATCHED) -> Returned:
        """`watch` surrounds the module's own code alone, since it may slow every operator."""
        self._begin(request)
        try:
            if request.arguments.value is None:
                return Returned(Box(self._export(self.find(request.target), request.final)))
            return self._call(request, watch)
        except TooLarge:
            return Returned(Box(None), too_large=True)
        except BaseException as error:
            message = _failed_assertion(error, request.live) if request.live else None
            if message is None:
                raise
            return Returned(Box(None), assertion=message)

    def backward(self, request: Backward) -> Returned:
        """Gradients by parameter name, or by an argument's position or keyword."""
        sources = {**self._inputs, **self._parameters}
        found = gradients(self._outputs, request.upstream.value, list(sources.values()))
        return Returned(Box(self._export(dict(zip(sources, found, strict=True)))))

    def changed_later(self) -> Iterator[tuple[int, str]]:
        """The arguments that were kept, and changed after their call, by call and name."""
        for index, (given, left) in enumerate(self._left):
            yield from ((index, name) for name in changes(given, left, self._own))

    def _call(self, request: Call, watch: AbstractContextManager[Any]) -> Returned:
        target = self.find(request.target)
        args, kwargs = self._receive(request)
        given = by_name(args, kwargs)
        self._inputs = {}
        if request.track_gradients:
            given = self._tracked(given)
        if request.live:
            target = functools.partial(_run_live, given.pop("0"), target, self.find(KIT))
            args, kwargs = (), {}
        # An object of the module's own may extend list or dict, and is still no copy.
        copies = {name: value for name, value in given.items() if id(value) not in self._own}
        before = state(copies, self._own) if request.report_changes else {}
        exporter = Exporter(self._keep, final=request.final)
        with watch:
            passed = list(given.values())[: len(args)]
            result = target(*passed, **{name: given[name] for name in kwargs})
            # A generator's code runs only as it is drained.
            drained = exporter.export(result) if isinstance(result, Iterator) else None
        reply = Returned(Box(exporter.export(result) if drained is None else drained))
        self._named_tuples |= exporter.named_tuples
        self._outputs = exporter.float_tensors if request.track_gradients else []
        changed = changes(copies, before, self._own)
        reply.changed = Box(self._export(changed)) if changed else None
        if request.scenario is not None and not request.live:
            self._left.append((given, before | changed))
            if isinstance(result, nn.Module):
                reply.parameters = self._give_weights(result, request)
        return reply

    def _begin(self, request: Call) -> None:
        if request.scope != self._scope:
            self._objects[OPERATIONS.number :] = [Operations(self._keep)]
        if request.scenario != self._scenario:
            self._parameters, self._left = {}, []
        self._scope, self._scenario = request.scope, request.scenario
        if request.scenario is None or not self._left:
            self._own = set()
        torch.set_default_dtype(torch.float32 if request.as_given else self._dtype)
        torch.set_grad_enabled(True)
        seed_everything(request.seed)

    def _keep(self, value: Any) -> Handle:
        if type(value) is Handle:  # one that Operations has kept
            return value
        self._objects.append(value)
        return Handle(len(self._objects) - 1, clean_text(type(value).__name__))

    def _export(self, value: Any, final: bool = False) -> Any:
        exporter = Exporter(self._keep, final)
        exported = exporter.export(value)
        self._named_tuples |= exporter.named_tuples
        return exported

    def _receive(self, request: Call) -> Any:
        casts = {} if request.as_given else _CASTS[self._dtype]

        def received(value: Any) -> Any:
            if isinstance(value, Handle):
                self._own.add(id(found := self.find(value)))
                return found
            if type(value) is Record:
                return self._named_tuple(value, list(map(received, value)))
            if type(value) in (list, tuple):
                return type(value)(map(received, value))
            if type(value) is dict:
                return {key: received(item) for key, item in value.items()}
            if isinstance(value, torch.Tensor):
                return value.detach().to(casts.get(value.dtype, value.dtype), copy=True)
            if isinstance(value, np.ndarray):
                return value.astype(casts.get(value.dtype, value.dtype))
            return set(value) if isinstance(value, set) else value

        args, kwargs = received(request.arguments.value)
        return unpickle(request.pickled, args) if request.pickled else (args, kwargs)

    def _named_tuple(self, record: Record, items: list[Any]) -> Any:
        """A named tuple that this module returned comes back to it in its own class."""
        cls = self._named_tuples.get((record._name, record._fields))
        return getattr(cls, "_make", cls)(items) if cls else record._make(items)

    def _tracked(self, given: dict[str, Any]) -> Any:
        for name, argument in given.items():
            for path, leaf in leaves(argument, name):
                if is_float_tensor(leaf):
                    self._inputs[path] = leaf.requires_grad_()
                elif kind_of(leaf).family == "object" and id(leaf) not in self._own:
                    for place, held in leaves(contents(leaf), path):
                        is_frozen = isinstance(leaf, nn.Module) and not held.requires_grad
                        if is_float_tensor(held) and not is_frozen:
                            self._inputs[place] = held.requires_grad_()
        # A write into a copy is reported as a changed argument, and not as autograd's error.
        return map_leaves(given, lambda leaf: leaf.clone() if is_float_tensor(leaf) else leaf)

    def _give_weights(self, module: nn.Module, request: Call) -> dict[str, tuple[int, ...]]:
        owner = request.target.path[-1] if request.target.path else "model"
        while any(name.startswith(f"{owner}.") for name in self._parameters):
            owner += "'"
        known = {id(parameter) for parameter in self._parameters.values()}
        shapes = {}
        for name, parameter in module.named_parameters():
            if id(parameter) not in known:
                randomise(parameter, derive_seed(request.seed, name))
                self._parameters[f"{owner}.{name}"] = parameter
                shapes[f"{owner}.{name}"] = tuple(parameter.shape)
        return shapes


def _run_live(scenario: Callable[[Any], Any], module: ModuleType, kit: ModuleType) -> Any:
    """The scenario gets the module itself, so that patching it works, with the kit as `m.kit`."""
    names = vars(module)
    had = {"kit": names["kit"]} if "kit" in names else {}
    names["kit"] = kit
    try:
        return scenario(module)
    finally:
        names.pop("kit", None)
        names |= had


def _failed_assertion(error: BaseException, own_files: Sequence[str]) -> str | None:
    """The author's words, which may be none, if it is one of the scenario's own asserts."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    own = [i for i, frame in enumerate(frames) if frame.f_globals.get("__file__") in own_files]
    below = frames[own[-1] + 1 :] if own else frames
    message: object
    if type(error).__name__ == "Failed" and type(error).__module__ == "builtins":  # pytest's
        message = str(error).replace("DID NOT RAISE", "Your code should raise")
    elif not isinstance(error, AssertionError):
        return None
    elif not below:
        message = str(error)
    elif below[0].f_globals.get("__name__", "").startswith(TESTING_LIBRARIES):
        # A library's own message would quote the expected values.
        message = below[0].f_locals.get("msg") or below[0].f_locals.get("err_msg")
    else:
        return None
    return clean_text(message[:LONGEST_ASSERTION]) if isinstance(message, str) else ""


def gradients(
    outputs: Sequence[torch.Tensor],
    upstream: Sequence[torch.Tensor | None],
    sources: Sequence[torch.Tensor],
) -> list[torch.Tensor | None]:
    """The gradient of each source, or None where none reaches it."""
    # Passing grad_outputs to autograd would import a second's worth of modules.
    terms = [
        (output * weight.to(output)).sum().real
        for output, weight in zip(outputs, upstream, strict=True)
        if weight is not None and output.requires_grad
    ]
    live = [source for source in sources if source.requires_grad]
    if not terms or not live:
        return [None] * len(sources)
    found = iter(torch.autograd.grad(sum(terms[1:], terms[0]), live, allow_unused=True))
    return [next(found) if source.requires_grad else None for source in sources]
