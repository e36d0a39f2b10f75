"""The values of an expression of numbers, over arrays."""

from collections.abc import Callable, Mapping
from functools import reduce
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.text.constants import number, numbers
from covaria.compiler.text.functions import PLAIN
from covaria.compiler.text.syntax import Call, Expr, Name

_VECTORISED: dict[tuple[str, int], Callable[..., Any]] = {
    ("+", 2): np.add,
    ("-", 2): np.subtract,
    ("*", 2): np.multiply,
    ("/", 2): np.divide,
    ("^", 2): np.power,
    ("==", 2): np.equal,
    ("!=", 2): np.not_equal,
    ("<", 2): np.less,
    ("<=", 2): np.less_equal,
    (">", 2): np.greater,
    (">=", 2): np.greater_equal,
    ("&&", 2): np.logical_and,
    ("||", 2): np.logical_or,
    ("-", 1): np.negative,
    ("floor", 1): np.floor,
    ("abs", 1): np.abs,
    ("!", 1): np.logical_not,
    ("log", 1): np.log,
    ("exp", 1): np.exp,
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("ifelse", 3): np.where,
}


def evaluate_arrays(
    expr: Expr, values: Mapping[str, NDArray[np.float64] | float]
) -> NDArray[np.float64]:
    """NaN or infinite where the expression is undefined. Its calls must have been checked."""

    def value(node: Expr) -> NDArray[np.float64]:
        result: object
        match node:
            case Name(name) if name in values:
                result = values[name]
            case Call("%in%", (item, listed)):
                result = np.isin(value(item), numbers(listed))
            case Call("min" | "max" as function, (_, _, _, *_) as args):
                result = reduce(_VECTORISED[function, 2], map(value, args))
            case Call(function, args):
                apply = _VECTORISED.get((function, len(args))) or _one_by_one(function)
                result = apply(*map(value, args))
            case _:
                result = number(node)
        return np.asarray(result, dtype=np.float64)

    with np.errstate(all="ignore"):
        return value(expr)


def _one_by_one(function: str) -> Callable[..., Any]:
    plain = PLAIN[function].value
    assert plain is not None

    def guarded(*args: float) -> float:
        try:
            return plain(*args)
        except (ArithmeticError, ValueError):
            return nan

    return np.vectorize(guarded, otypes=[np.float64])
