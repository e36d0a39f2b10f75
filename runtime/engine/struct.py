"""Named arrays and numbers that Python and compiled code share through one pointer.

A struct is a row of 8-byte words: one for a number or another struct, and for an array its address
followed by its shape. Python fills it once, so a call into the engine converts nothing.
"""

import ctypes
import math
import os
from collections.abc import Mapping
from functools import lru_cache
from struct import pack_into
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
    """Fields are declared by annotation, and arrays with their shapes. Numbers start at 0.

    A numpy array is pointed at. A list is copied in, by rows, which for a few numbers is quicker.
    """

    fields: ClassVar[dict[str, tuple[int, Any]]]
    arrays: ClassVar[dict[str, Declaration]]
    size: ClassVar[int]
    sizes: Sizes
    address: int
    _numbers: ClassVar[dict[str, tuple[int, bool]]]
    _axes: ClassVar[tuple[str, ...]]
    _plan: "_Plan"
    _memory: NDArray[np.int64]
    _start: int
    _words: Any
    _reals: Any

    def __init_subclass__(cls) -> None:
        cls.fields, cls.arrays, cls._numbers, cls.size = {}, {}, {}, 0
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
                cls._numbers[name] = cls.size - 1, kind is float
                setattr(cls, name, _number(cls.size - 1, kind))
        axes = (axis for array in cls.arrays.values() for axis in array.axes)
        cls._axes = tuple({axis for axis in axes if isinstance(axis, str)})

    def __init__(self, sizes: Sizes, /, **values: Any) -> None:
        struct: type = type(self)
        listed = {k: values.pop(k) for k in [*values] if isinstance(values[k], (list, tuple))}
        plan = _planned(struct, tuple(map(sizes.__getitem__, self._axes)), (*values,), (*listed,))
        memory = np.zeros(plan.length, dtype=np.int64)
        raw = memory.data.cast("B")
        address = ctypes.addressof(ctypes.c_char.from_buffer(raw))
        start = 8 * self.size + -(address + 8 * self.size) % JET.itemsize
        memory[: self.size] = plan.words + (address + start) * plan.addresses
        vars(self).update(sizes=sizes, address=address, _plan=plan, _memory=memory, _start=start)
        vars(self).update(_words=raw.cast("q"), _reals=raw.cast("d"))
        self.set(values)
        for (form, offset), numbers in zip(plan.packing, listed.values(), strict=True):
            pack_into(form, raw, start + offset, *numbers)

    def set(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if number := self._numbers.get(name):
                (self._reals if number[1] else self._words)[number[0]] = value
            else:
                self._point(name, value)

    def for_thread(self) -> Self:
        """A copy with scratch of its own."""
        own = [name for name, array in self.arrays.items() if array.role == "scratch"]
        values = {name: getattr(self, name) for name in self.fields if name not in own}
        inner = {name: v.for_thread() for name, v in values.items() if isinstance(v, Struct)}
        return type(self)(self.sizes, **values | inner)

    def __setattr__(self, name: str, value: Any) -> None:
        self.set({name: value})

    def _point(self, name: str, value: Any) -> None:
        offset, kind = self.fields[name]
        vars(self)[name] = value
        if isinstance(value, Struct):
            self._words[offset] = value.address
            return
        shape, element = self._plan.shapes[name], kind.element
        optional = self.arrays[name].role == "optional"
        fits = value.shape == shape + element.shape or (optional and not value.size)
        if not (fits and value.dtype == element.base and value.flags.c_contiguous):
            raise TypeError(f"{name} must be a contiguous {element.base} array of {shape}")
        self._words[offset] = value.ctypes.data
        if optional:
            self._memory[offset + 1 : offset + 1 + len(shape)] = shape if value.size else 0


class _OwnArray(NamedTuple):
    """An array in the struct's own memory, of which Python gets a view when it first asks."""

    name: str

    def __get__(self, struct: Struct, _: type) -> NDArray[Any]:
        shape, element, offset = struct._plan.own[self.name]
        array: NDArray[Any] = np.ndarray(shape, element, struct._memory, struct._start + offset)
        vars(struct)[self.name] = array
        return array


def _number(offset: int, kind: type) -> property:
    """Numbers live in the words alone, since compiled code changes them."""
    if kind is float:
        return property(lambda struct: struct._reals[offset])
    return property(lambda struct: struct._words[offset])


class _Plan(NamedTuple):
    """A struct's memory holds its words, and then its own arrays."""

    words: Integers
    """With those arrays at address 0."""
    addresses: Integers
    """1 at each word that is the address of one of them."""
    length: int
    shapes: dict[str, tuple[int, ...]]
    own: dict[str, tuple[tuple[int, ...], np.dtype[Any], int]]
    """The shape, the element and the address of each."""
    packing: list[tuple[str, int]]
    """The format and the address of those that come as lists."""


@lru_cache(maxsize=256)
def _planned(
    struct: type[Struct], sizes: tuple[int, ...], passed: tuple[str, ...], listed: tuple[str, ...]
) -> _Plan:
    words, addresses = [0] * struct.size, [0] * struct.size
    length, size_of, shapes, own = 0, dict(zip(struct._axes, sizes, strict=True)), {}, {}
    for name, (offset, kind) in struct.fields.items():
        role, declared = struct.arrays.get(name, ("" if name in struct._numbers else "given", ()))
        shape = shapes[name] = tuple(size_of[a] if isinstance(a, str) else a for a in declared)
        if role == "given" and name not in passed + listed:
            raise TypeError(f"{struct.__name__} needs {name}")
        shape = (0,) * len(shape) if role == "optional" else shape
        words[offset + 1 : offset + 1 + len(shape)] = shape
        if role and name not in passed:
            words[offset], addresses[offset] = 8 * length, 1
            own[name] = shape, kind.element, 8 * length
            length += -(-math.prod(shape) * kind.element.itemsize // JET.itemsize) * LANES
    packing = [
        (f"{math.prod(shape)}{'d' if element.kind == 'f' else 'q'}", address)
        for shape, element, address in map(own.__getitem__, listed)
    ]
    length += struct.size + LANES
    template, marks = np.array([words, addresses], dtype=np.int64)
    return _Plan(template, marks, length, shapes, own, packing)
