"""Named arrays and numbers that Python and compiled code share through one pointer.

A struct is a row of 8-byte words: one for a number or another struct, and for an array its address
followed by its shape. Python fills it once, so a call into the engine converts nothing.
"""

import ctypes
import math
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.native.layout import LANES
from covaria.runtime.data.table import EVENT, Integers

CHECKED = os.environ.get("COVARIA_CHECKED") == "1"
"""Whether the engine checks every index. It is then slower, and gives the same results."""

JET = np.dtype((np.float64, LANES))
"""Compiled code reads and writes the lanes of a bank as one element."""


class ArrayKind(NamedTuple):
    element: np.dtype[Any]
    dimensions: int


Vector = Annotated[NDArray[np.float64], ArrayKind(np.dtype("f8"), 1)]
Matrix = Annotated[NDArray[np.float64], ArrayKind(np.dtype("f8"), 2)]
Matrices = Annotated[NDArray[np.float64], ArrayKind(np.dtype("f8"), 3)]
Indices = Annotated[NDArray[np.int64], ArrayKind(np.dtype("i8"), 1)]
IndexMatrix = Annotated[NDArray[np.int64], ArrayKind(np.dtype("i8"), 2)]
Events = Annotated[NDArray[np.void], ArrayKind(EVENT, 1)]
Bank = Annotated[NDArray[np.float64], ArrayKind(JET, 2)]
Banks = Annotated[NDArray[np.float64], ArrayKind(JET, 3)]


def kind_of(annotation: Any) -> Any:
    """A ArrayKind, or int, float, bool or a Struct class."""
    return get_args(annotation)[1] if get_args(annotation) else annotation


Sizes = Mapping[str, int]


class Declaration(NamedTuple):
    role: str
    axes: tuple[str | int, ...]
    """Each is a number, or the name of one of the struct's `sizes`."""


def given(*axes: str | int) -> Any:
    """An array that whoever makes the struct must pass."""
    return Declaration("given", axes)


def optional(*axes: str | int) -> Any:
    """An array that may be left out, and then has no elements."""
    return Declaration("optional", axes)


def shared(*axes: str | int) -> Any:
    """Zeros, unless it is passed. All threads have the same one."""
    return Declaration("shared", axes)


def scratch(*axes: str | int) -> Any:
    """Each thread has its own."""
    return Declaration("scratch", axes)


class Struct:
    """Fields are declared by annotation, and arrays with their shapes. Numbers start at 0."""

    fields: ClassVar[dict[str, tuple[int, Any]]]
    arrays: ClassVar[dict[str, Declaration]]
    size: ClassVar[int]
    sizes: Sizes
    address: int
    _shapes: dict[str, tuple[int, ...]]
    _memory: NDArray[np.float64]
    _start: int
    _words: Any
    _reals: Any

    def __init_subclass__(cls) -> None:
        cls.fields, cls.arrays, cls.size = {}, {}, 0
        for name, annotation in get_type_hints(cls, include_extras=True).items():
            if name in Struct.__annotations__:
                continue
            kind = kind_of(annotation)
            cls.fields[name] = cls.size, kind
            cls.size += 1
            if isinstance(kind, ArrayKind):
                cls.arrays[name] = getattr(cls, name)
                assert len(cls.arrays[name].axes) == kind.dimensions, name
                cls.size += kind.dimensions
                setattr(cls, name, _OwnArray(name))
            elif kind in (int, float, bool):
                setattr(cls, name, _number(cls.size - 1, kind))

    def __init__(self, sizes: Sizes, /, **values: Any) -> None:
        struct: type = type(self)
        template, addresses, length, shapes = _plan(struct, tuple(sizes.items()), tuple(values))
        memory = np.zeros(length + LANES)
        start = memory.ctypes.data
        aligned = -(-start // JET.itemsize) * JET.itemsize
        words = (ctypes.c_int64 * self.size).from_buffer((template + aligned * addresses).data)
        reals = (ctypes.c_double * self.size).from_buffer(words)
        vars(self).update(sizes=sizes, _shapes=shapes, _memory=memory, _words=words, _reals=reals)
        vars(self).update(address=ctypes.addressof(words), _start=start)
        for name, value in values.items():
            setattr(self, name, value)

    def for_thread(self) -> Self:
        """A copy with scratch of its own."""
        own = [name for name, array in self.arrays.items() if array.role == "scratch"]
        values = {name: getattr(self, name) for name in self.fields if name not in own}
        inner = {name: v.for_thread() for name, v in values.items() if isinstance(v, Struct)}
        return type(self)(self.sizes, **values | inner)

    def __setattr__(self, name: str, value: Any) -> None:
        offset, kind = self.fields[name]
        if isinstance(kind, ArrayKind):
            shape = self._shapes[name] + kind.element.shape
            fits = value.shape == shape or (
                self.arrays[name].role == "optional" and not value.size and value.ndim == len(shape)
            )
            if not (fits and value.dtype == kind.element.base and value.flags.c_contiguous):
                raise TypeError(f"{name} must be a contiguous {kind.element.base} array of {shape}")
            n = kind.dimensions
            self._words[offset : offset + 1 + n] = (value.ctypes.data, *value.shape[:n])
            vars(self)[name] = value
        elif isinstance(value, Struct):
            self._words[offset] = value.address
            vars(self)[name] = value
        else:
            (self._reals if kind is float else self._words)[offset] = value

    def _own(self, name: str) -> NDArray[Any]:
        offset, kind = self.fields[name]
        address, *shape = self._words[offset : offset + 1 + kind.dimensions]
        return np.ndarray(shape, kind.element, self._memory, address - self._start)


class _OwnArray(NamedTuple):
    """An array in the struct's own memory, of which Python gets a view when it first asks."""

    name: str

    def __get__(self, struct: Struct, _: type) -> NDArray[Any]:
        array = vars(struct)[self.name] = struct._own(self.name)
        return array


def _number(offset: int, kind: type) -> property:
    """Numbers live in the words alone, since compiled code changes them."""
    if kind is float:
        return property(lambda struct: struct._reals[offset])
    return property(lambda struct: struct._words[offset])


@lru_cache(maxsize=256)
def _plan(
    struct: type[Struct], sizes: tuple[tuple[str, int], ...], passed: tuple[str, ...]
) -> tuple[Integers, Integers, int, dict[str, tuple[int, ...]]]:
    """The words for the struct's own arrays at address 0, 1 at each address among them, their
    length, and every array's shape."""
    words, addresses = np.zeros((2, struct.size), dtype=np.int64)
    length, size_of, shapes = 0, dict(sizes), {}
    for name, (offset, kind) in struct.fields.items():
        role, axes = struct.arrays.get(
            name, ("number" if kind in (int, float, bool) else "given", ())
        )
        shapes[name] = tuple(size_of[axis] if isinstance(axis, str) else axis for axis in axes)
        if name in passed or role == "number":
            continue
        if role == "given":
            raise TypeError(f"{struct.__name__} needs {name}")
        shape = (0,) * len(axes) if role == "optional" else shapes[name]
        words[offset : offset + 1 + len(axes)], addresses[offset] = (8 * length, *shape), 1
        length += -(-math.prod(shape) * kind.element.itemsize // JET.itemsize) * LANES
    return words, addresses, length, shapes
