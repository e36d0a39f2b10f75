"""Named arrays and numbers that Python and compiled code share through one pointer.

A struct is a row of 8-byte words: one for a number or another struct, and for an array its address
followed by its shape. Python fills it once, so a call into the engine converts nothing.
"""

import ctypes
import math
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.native.layout import LANES
from covaria.runtime.data.table import EVENT, Integers

JET = np.dtype((np.float64, LANES))
"""Compiled code reads and writes the lanes of a bank as one element."""


class Shape(NamedTuple):
    element: np.dtype[Any]
    dimensions: int


Vector = Annotated[NDArray[np.float64], Shape(np.dtype("f8"), 1)]
Matrix = Annotated[NDArray[np.float64], Shape(np.dtype("f8"), 2)]
Matrices = Annotated[NDArray[np.float64], Shape(np.dtype("f8"), 3)]
Indices = Annotated[NDArray[np.int64], Shape(np.dtype("i8"), 1)]
IndexMatrix = Annotated[NDArray[np.int64], Shape(np.dtype("i8"), 2)]
Events = Annotated[NDArray[np.void], Shape(EVENT, 1)]
Bank = Annotated[NDArray[np.float64], Shape(JET, 2)]
Banks = Annotated[NDArray[np.float64], Shape(JET, 3)]


def kind_of(annotation: Any) -> Any:
    """A Shape, or int, float, bool or a Struct class."""
    return get_args(annotation)[1] if get_args(annotation) else annotation


class Struct:
    """Fields are declared by annotation. Those not given are 0, or arrays of no elements.

    A tuple in place of an array is a shape: zeroed scratch that only compiled code sees.
    """

    fields: ClassVar[dict[str, tuple[int, Any]]]
    size: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls.fields, cls.size = {}, 0
        for name, annotation in get_type_hints(cls, include_extras=True).items():
            if name not in Struct.__annotations__:
                kind = kind_of(annotation)
                cls.fields[name] = cls.size, kind
                cls.size += 1 + kind.dimensions if isinstance(kind, Shape) else 1

    def __init__(self, **values: Any) -> None:
        shapes = tuple(item for item in values.items() if type(item[1]) is tuple)
        struct: type = type(self)
        template, addresses, length = _plan(struct, shapes)
        scratch = np.zeros(length + LANES)
        aligned = -(-scratch.ctypes.data // JET.itemsize) * JET.itemsize
        words = (ctypes.c_int64 * self.size).from_buffer((template + aligned * addresses).data)
        reals = (ctypes.c_double * self.size).from_buffer(words)
        vars(self).update(
            words=words, reals=reals, scratch=scratch, address=ctypes.addressof(words)
        )
        for name, value in values.items():
            if type(value) is not tuple:
                setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        offset, kind = self.fields[name]
        if isinstance(kind, Shape):
            element, n = kind
            fits = value.dtype == element.base and value.shape[n:] == element.shape
            if not (fits and value.ndim >= n and value.flags.c_contiguous):
                raise TypeError(f"{name} must be a contiguous array of {kind}")
            self.words[offset : offset + 1 + n] = (value.ctypes.data, *value.shape[:n])
            vars(self)[name] = value
        elif isinstance(value, Struct):
            self.words[offset] = value.address
            vars(self)[name] = value
        else:
            (self.reals if kind is float else self.words)[offset] = value

    def __getattr__(self, name: str) -> Any:
        """Numbers live in the words alone, since compiled code changes them."""
        if name not in self.fields:
            raise AttributeError(name)
        offset, kind = self.fields[name]
        return (self.reals if kind is float else self.words)[offset]


@lru_cache(maxsize=256)
def _plan(
    struct: type[Struct], shapes: tuple[tuple[str, tuple[int, ...]], ...]
) -> tuple[Integers, Integers, int]:
    """The words for scratch arrays at address 0, 1 at each address among them, and their length."""
    words, addresses = np.zeros((2, struct.size), dtype=np.int64)
    length = 0
    for name, shape in shapes:
        offset, (element, dimensions) = struct.fields[name]
        words[offset : offset + 1 + dimensions], addresses[offset] = (8 * length, *shape), 1
        length += -(-math.prod(shape) * element.itemsize // JET.itemsize) * LANES
    return words, addresses, length
