"""The kinds of value that come back from a subject, and how each is copied, sent and described.

`KINDS` is the one list of them. A new kind is one class here: its `family` says how it compares.
On the wire a value is a JSON tree beside a block of raw bytes. Nothing is ever unpickled from it.
"""

import collections
import dataclasses
import enum
import functools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any, Literal

import numpy as np
import torch
from msgspec import Struct

from autograder.sandbox.trees import PLAIN, is_flat, objects

MAX_DEPTH = 32
MAX_AXES = 16
MAX_ELEMENTS = 2**24
MAX_TENSORS = 20_000
# Parsed JSON takes some sixty bytes a value, however few it took on the wire.
MAX_VALUES = 1_000_000
# Four times the largest reply, since the reference's numbers are wider and cross no wire.
MAX_EXPORTED_BYTES = 64 * 2**20
DTYPES = {
    str(dtype).removeprefix("torch."): dtype
    for dtype in (
        *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
        *(torch.complex128, torch.complex64),
        *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
    )
}
ARRAY_DTYPES = {*DTYPES, "uint16", "uint32", "uint64"} - {"bfloat16"}
_TENSOR_DTYPES = set(DTYPES.values())

# What needs no step of its own to be copied, and to be written.
_NUMBERS, _WHOLE_NUMBERS = PLAIN - {str}, {int, bool}

Family = Literal["number", "array", "exact", "sequence", "mapping", "object"]


class WireError(Exception):
    """Bytes that are no valid message, or a message past a limit."""


class TooLarge(Exception):
    """A value that is past the limits above, or has no end."""


class Handle(Struct, frozen=True):
    """An object that stays where it is: the attribute at `path` of the object with this number."""

    number: int
    kind: str = ""
    path: tuple[str, ...] = ()


class Box:
    """Marks the field of a message that holds tensors or plain values of any form."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Record(tuple[Any, ...]):
    """A named tuple away from its class. No class is made from names that a worker chose."""

    _name: str
    _fields: tuple[str, ...]

    def __new__(cls, name: str, fields: Sequence[str], items: Iterable[Any]) -> "Record":
        record = super().__new__(cls, items)
        named = zip(fields, record, strict=True)
        vars(record).update(pair for pair in named if not pair[0].startswith("_"))
        record._name, record._fields = name, tuple(fields)
        return record

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self._name, self._fields, tuple(self))

    def _make(self, items: Iterable[Any]) -> "Record":
        return Record(self._name, self._fields, items)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **changes: Any) -> "Record":
        return self._make((self._asdict() | changes).values())


@dataclasses.dataclass(frozen=True)
class Kind:
    """One kind of value. As it stands, it suits those that JSON holds as they are."""

    tag: str
    types: tuple[type, ...]
    family: Family
    noun: str
    plain: Callable[[Any], Any] = lambda value: value

    def holds(self, cls: type) -> bool:
        return issubclass(cls, self.types)

    def export(self, value: Any, exporter: "Exporter") -> Any:
        """A copy that is of a plain class, and shares nothing with the value."""
        return self.plain(value)

    def write(self, value: Any, writer: "Writer") -> Any:
        """A JSON atom, or a list of the tag and what `read` gets."""
        return self.plain(value)

    def read(self, parts: list[Any], reader: "Reader") -> Any:
        """May raise TypeError or ValueError, since `parts` can be anything."""
        raise ValueError(self.tag)

    def describe(self, value: Any) -> str:
        return self.noun


class _Float(Kind):
    def write(self, value: float, writer: "Writer") -> Any:
        return float(value) if math.isfinite(value) else [self.tag, repr(float(value))]

    def read(self, parts: list[Any], reader: "Reader") -> float:
        (name,) = parts
        return float(str(name))


class _Complex(Kind):
    def write(self, value: complex, writer: "Writer") -> Any:
        return [self.tag, repr(complex(value))]

    def read(self, parts: list[Any], reader: "Reader") -> complex:
        (text,) = parts
        return complex(str(text))


class _Text(Kind):
    def export(self, value: Any, exporter: "Exporter") -> Any:
        exporter.spend(size=len(value))
        return self.plain(value)


class _Bytes(_Text):
    def write(self, value: bytes, writer: "Writer") -> Any:
        writer.chunks.append(value)
        return [self.tag, len(value)]

    def read(self, parts: list[Any], reader: "Reader") -> bytes:
        (size,) = parts
        return bytes(reader.take(size))


class _Tensor(Kind):
    def export(self, value: torch.Tensor, exporter: "Exporter") -> Any:
        if not is_array(value):
            return exporter.keep(value)
        exporter.spend(size=value.numel() * value.element_size(), tensors=1)
        if value.layout is not torch.strided:
            value = value.to_dense()
        if is_float_tensor(value):
            exporter.float_tensors.append(value)
        plain = value.detach()
        if type(plain) is not torch.Tensor:
            plain = plain.as_subclass(torch.Tensor)
        return plain.clone() if plain.is_cpu else plain.cpu()

    def write(self, value: torch.Tensor, writer: "Writer") -> Any:
        # numpy has no bfloat16, and only the bytes matter.
        plain = value.view(torch.int16) if value.dtype is torch.bfloat16 else value
        writer.chunks.append(plain.numpy(force=True).tobytes())
        return [self.tag, dtype_name(value), *value.shape]

    def read(self, parts: list[Any], reader: "Reader") -> torch.Tensor:
        name, *shape = parts
        dtype = DTYPES[name]
        array = reader.array("int16" if dtype is torch.bfloat16 else name, shape)
        if not array.size:
            return torch.empty(shape, dtype=dtype)
        tensor = torch.from_numpy(array)
        return tensor if tensor.dtype is dtype else tensor.view(dtype)

    def describe(self, value: Any) -> str:
        return f"{self.noun} of shape {list(value.shape)}" if value.ndim else "a single number"


class _Array(_Tensor):
    def export(self, value: Any, exporter: "Exporter") -> Any:
        is_masked = np.any(getattr(value, "mask", False))
        if exporter.final and is_masked:
            items = exporter.export_items([value.filled(0), value.mask])
            return Record("MaskedArray", ["data", "mask"], items)
        if exporter.final and value.dtype.kind in "SUO" and value.size <= MAX_VALUES:
            return exporter.export(value.tolist())
        if is_masked or not is_array(value):
            return exporter.keep(value)
        exporter.spend(size=value.nbytes, tensors=1)
        return np.array(value, value.dtype.name)

    def write(self, value: Any, writer: "Writer") -> Any:
        writer.chunks.append(np.asarray(value, value.dtype.name).tobytes())
        return [self.tag, value.dtype.name, *value.shape]

    def read(self, parts: list[Any], reader: "Reader") -> Any:
        name, *shape = parts
        if name not in ARRAY_DTYPES:
            raise ValueError(name)
        return reader.array(name, shape)


class _Dtype(Kind):
    KNOWN: Mapping[str, Any] = {
        str(dtype): dtype for dtype in (*DTYPES.values(), *map(np.dtype, ARRAY_DTYPES))
    }

    def export(self, value: Any, exporter: "Exporter") -> Any:
        return value if str(value) in self.KNOWN else exporter.keep(value)

    def write(self, value: Any, writer: "Writer") -> Any:
        return [self.tag, str(value)]

    def read(self, parts: list[Any], reader: "Reader") -> Any:
        (name,) = parts
        return self.KNOWN[name]


class _Items(Kind):
    def export(self, value: Any, exporter: "Exporter") -> Any:
        return self.plain(exporter.export_items(value))

    def write(self, value: Any, writer: "Writer") -> Any:
        return [self.tag, *writer.write_items(value)]

    def read(self, parts: list[Any], reader: "Reader") -> Any:
        return self.plain(reader.read_items(parts))

    def describe(self, value: Any) -> str:
        return f"{self.noun} of {len(value)} value{'' if len(value) == 1 else 's'}"


class _Record(_Items):
    def holds(self, cls: type) -> bool:
        return cls is Record or (issubclass(cls, tuple) and hasattr(cls, "__match_args__"))

    def export(self, value: Any, exporter: "Exporter") -> Any:
        name, fields = self._names(value)
        if len(fields) != len(value):  # some of the standard library's leave items unnamed
            return tuple(exporter.export_items(value))
        if type(value) is not Record:
            exporter.named_tuples[name, fields] = type(value)
        return Record(name, fields, exporter.export_items(value))

    def write(self, value: Any, writer: "Writer") -> Any:
        return [self.tag, *self._names(value), *writer.write_items(value)]

    def read(self, parts: list[Any], reader: "Reader") -> Record:
        name, fields, *items = parts
        return Record(str(name), list(map(str, fields)), reader.read_items(items))

    def _names(self, value: Any) -> tuple[str, tuple[str, ...]]:
        if type(value) is Record:
            return value._name, value._fields
        return type(value).__name__, value.__match_args__


class _Set(_Items):
    def export(self, value: Any, exporter: "Exporter") -> Any:
        return set(map(exporter.export_key, value))


class _Dict(_Items):
    def export(self, value: Any, exporter: "Exporter") -> Any:
        return {exporter.export_key(key): exporter.export(item) for key, item in value.items()}

    def write(self, value: Any, writer: "Writer") -> Any:
        return [self.tag, *writer.write_items([side for item in value.items() for side in item])]

    def read(self, parts: list[Any], reader: "Reader") -> Any:
        items = reader.read_items(parts)
        return dict(zip(items[::2], items[1::2], strict=True))


class _Object(Kind):
    def export(self, value: Any, exporter: "Exporter") -> Any:
        if exporter.final and isinstance(value, collections.deque):
            return exporter.export_items(value)
        if exporter.final and isinstance(value, enum.Enum):
            return Record(type(value).__name__, ["name"], exporter.export_items([value.name]))
        if exporter.final and dataclasses.is_dataclass(type(value)):
            fields = [field.name for field in dataclasses.fields(value)]
            items = exporter.export_items(getattr(value, name) for name in fields)
            return Record(type(value).__name__, fields, items)
        return exporter.keep(value)

    def write(self, value: Any, writer: "Writer") -> Any:
        if not isinstance(value, Handle):
            raise TypeError(f"a {type(value).__name__} cannot be sent as a plain value")
        return [self.tag, value.number, value.kind, *value.path]

    def read(self, parts: list[Any], reader: "Reader") -> Handle:
        number, kind, *path = parts
        if type(number) is not int or not all(type(name) is str for name in (kind, *path)):
            raise ValueError(self.tag)
        return Handle(number, kind, tuple(path))


def clean_text(text: str) -> str:
    """The text without lone surrogates, which UTF-8 cannot carry."""
    return str.encode(text, errors="replace").decode()


# A value is of the first kind that holds its class.
KINDS = (
    Kind("none", (type(None),), "exact", "None"),
    Kind("bool", (bool, np.bool_), "number", "a truth value", bool),
    Kind("int", (numbers.Integral,), "number", "a number", int),
    _Float("float", (numbers.Real,), "number", "a number", float),
    _Complex("complex", (numbers.Complex,), "number", "a complex number", complex),
    _Text("str", (str,), "exact", "a string", clean_text),
    _Bytes("bytes", (bytes, bytearray), "exact", "bytes", bytes),
    _Tensor("tensor", (torch.Tensor,), "array", "a tensor"),
    _Array("array", (np.ndarray,), "array", "a NumPy array"),
    _Dtype("dtype", (torch.dtype, np.dtype), "exact", "a dtype"),
    _Record("record", (), "sequence", "a named tuple"),
    _Items("tuple", (tuple,), "sequence", "a tuple", tuple),
    _Items("list", (list, range, Iterator, ValuesView), "sequence", "a list", list),
    _Set("set", (Set,), "exact", "a set", set),
    _Dict("dict", (Mapping,), "mapping", "a dict"),
    _Object("handle", (object,), "object", "an object that is no tensor or plain value"),
)
_BY_TAG = {kind.tag: kind for kind in KINDS}


def kind_of(value: Any) -> Kind:
    cls: type = type(value)
    return _kind_of_class(cls)


@functools.lru_cache(maxsize=1024)
def _kind_of_class(cls: type) -> Kind:
    return next(kind for kind in KINDS if kind.holds(cls))


def describe(value: Any) -> str:
    """What an exported value is, without what it holds: "a tensor of shape [3, 5]"."""
    return kind_of(value).describe(value)


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def is_array(value: Any) -> bool:
    """Whether it is a tensor or a NumPy array that can cross."""
    if isinstance(value, torch.Tensor):
        crosses = value.dtype in _TENSOR_DTYPES and not (value.is_meta or value.is_nested)
    else:
        crosses = isinstance(value, np.ndarray) and value.dtype.name in ARRAY_DTYPES
    return crosses and not _is_too_large(value.shape)


def is_float_tensor(value: Any) -> bool:
    """Whether it is a tensor that can have a gradient: a real or a complex one."""
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _is_too_large(shape: Sequence[int]) -> bool:
    """An empty tensor costs no bytes, but a sum over its empty axis allocates all the others."""
    return (math.prod(shape) or math.prod(filter(None, shape))) > MAX_ELEMENTS


def float_tensors(value: Any) -> list[torch.Tensor]:
    return list(filter(is_float_tensor, objects(value)))


class Exporter:
    """Copies what a call returned into values that can cross, and raises TooLarge at the limits.

    `keep` takes an object of no other kind, and gives what stands for it. A `final` value is only
    compared, so a dataclass, say, can give up its class and cross as well.
    """

    def __init__(self, keep: Callable[[Any], Any], final: bool = False) -> None:
        self.keep, self.final = keep, final
        self.float_tensors: list[torch.Tensor] = []  # in order, and still in their graph
        self.named_tuples: dict[tuple[str, tuple[str, ...]], type] = {}
        self._depth = self._values = self._bytes = self._tensors = 0

    def export(self, value: Any) -> Any:
        self.spend(values=1)
        kind = kind_of(value)
        if self._depth >= MAX_DEPTH - 1 and isinstance(kind, _Items | _Object):
            return self.keep(value)
        self._depth += 1
        exported = kind.export(value, self)
        self._depth -= 1
        return exported

    def export_items(self, items: Iterable[Any]) -> list[Any]:
        if type(items) is list and _NUMBERS.issuperset(map(type, items)):
            self.spend(values=len(items))
            return items.copy()
        return list(map(self.export, items))

    def export_key(self, key: Any) -> Any:
        def hashable(exported: Any) -> Any:
            if isinstance(exported, tuple):
                return tuple(map(hashable, exported))
            is_plain = kind_of(exported).family in ("number", "exact")
            return exported if is_plain and not isinstance(exported, set) else self.keep(key)

        return hashable(self.export(key))

    def spend(self, values: int = 0, size: int = 0, tensors: int = 0) -> None:
        self._values += values
        self._bytes += size
        self._tensors += tensors
        if (
            self._values > MAX_VALUES
            or self._bytes > MAX_EXPORTED_BYTES
            or self._tensors > MAX_TENSORS
        ):
            raise TooLarge


class Writer:
    """Turns exported values into a JSON tree, and gathers the bytes that go beside it."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, value: Any) -> Any:
        return kind_of(value).write(value, self)

    def write_items(self, items: Iterable[Any]) -> Iterable[Any]:
        return items if _WHOLE_NUMBERS.issuperset(map(type, items)) else map(self.write, items)


class Reader:
    """Reads a Writer's tree. Each array uses up bytes that really arrived, so none can be huge."""

    def __init__(self, block: memoryview) -> None:
        self.rest = block
        self._depth = self._tensors = 0

    def read(self, tree: Any) -> Any:
        if type(tree) in PLAIN:
            return tree
        if self._depth > MAX_DEPTH:
            raise WireError(f"it is nested more than {MAX_DEPTH} deep")
        self._depth += 1
        try:
            tag, *parts = tree
            value = _BY_TAG[tag].read(parts, self)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise WireError("it holds a value of no known type") from error
        self._depth -= 1
        return value

    def read_items(self, trees: list[Any]) -> list[Any]:
        return trees if is_flat(trees) else list(map(self.read, trees))

    def array(self, name: str, shape: list[Any]) -> np.ndarray[Any, Any]:
        self._tensors += 1
        if self._tensors > MAX_TENSORS:
            raise WireError(f"it holds more than {MAX_TENSORS} tensors")
        if len(shape) > MAX_AXES or not all(type(size) is int and size >= 0 for size in shape):
            raise WireError("a tensor has an impossible shape")
        if _is_too_large(shape):
            raise WireError(f"a tensor has more than {MAX_ELEMENTS} elements")
        dtype = np.dtype(name)
        data = bytearray(self.take(math.prod(shape) * dtype.itemsize))
        if name == "bool":
            # Any byte but 0 and 1 in a bool is undefined behaviour in torch's kernels.
            return np.asarray(np.ndarray(shape, np.uint8, data) != 0)
        return np.ndarray(shape, dtype, data)

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.rest):
            raise WireError("it claims more bytes than it holds")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken
