"""The functions and operators of the model language, and their values on plain numbers."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from covaria.compiler.text.syntax import Call


class Function(NamedTuple):
    arities: tuple[int, ...] | range
    value: Callable[..., float] | None = None
    """None for a function of the data or the doses, which is never a constant."""


def _logit(x: float, low: float = 0.0, high: float = 1.0) -> float:
    return _log(x - low) - _log(high - x)


def expit(x: float, low: float = 0.0, high: float = 1.0) -> float:
    return low + (high - low) * math.exp(min(x, 0.0)) / (1.0 + math.exp(-abs(x)))


def _log(x: float, base: float = math.e) -> float:
    return (math.log(x) if x else -math.inf) / math.log(base)


def _round(x: float) -> float:
    """Halves go away from 0, as in C and rxode2."""
    part, whole = math.modf(x)
    return whole + math.trunc(2 * part)


_OF_ONE: dict[str, Callable[[float], float]] = {
    "exp": math.exp,
    "log2": math.log2,
    "log10": math.log10,
    "log1p": math.log1p,
    "expm1": math.expm1,
    "sqrt": math.sqrt,
    "abs": abs,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "sinh": math.sinh,
    "cosh": math.cosh,
    "tanh": math.tanh,
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "round": _round,
    "trunc": math.trunc,
    "sign": lambda x: (x > 0) - (x < 0),
    "phi": lambda x: math.erfc(-x / math.sqrt(2)) / 2,
    "pnorm": lambda x: math.erfc(-x / math.sqrt(2)) / 2,
    "erf": math.erf,
    "lgamma": math.lgamma,
    "lgammafn": math.lgamma,
    "gamma": math.gamma,
    "gammafn": math.gamma,
    "lfactorial": lambda x: math.lgamma(x + 1),
    "factorial": lambda x: math.gamma(x + 1),
}

DOSE_FUNCTIONS = ("tad", "tafd", "podo")
"""Of any dose, or with a state as argument, of the doses into it."""

FUNCTIONS: dict[str, Function] = {
    **{name: Function((1,), value) for name, value in _OF_ONE.items()},
    "log": Function((1, 2), _log),
    "min": Function(range(2, 100), min),
    "max": Function(range(2, 100), max),
    "pow": Function((2,), math.pow),
    "logit": Function((1, 3), _logit),
    "expit": Function((1, 3), expit),
    "ifelse": Function((3,), lambda test, yes, no: yes if test else no),
    "is.na": Function((1,)),
    "lag": Function((1,)),
    "lag0": Function((1,)),
    "previous": Function((1,)),
    "mix": Function(range(2, 40)),
    "linCmt": Function((0,)),
    "sumDoses": Function((1,)),
    **dict.fromkeys(DOSE_FUNCTIONS, Function((0, 1))),
}

OPERATORS: dict[str, Function] = {
    "+": Function((2,), operator.add),
    "-": Function((1, 2), lambda a, b=None: -a if b is None else a - b),
    "*": Function((2,), operator.mul),
    "/": Function((2,), operator.truediv),
    "^": Function((2,), math.pow),
    "%%": Function((2,), operator.mod),
    "<": Function((2,), operator.lt),
    "<=": Function((2,), operator.le),
    ">": Function((2,), operator.gt),
    ">=": Function((2,), operator.ge),
    "==": Function((2,), operator.eq),
    "!=": Function((2,), operator.ne),
    "&&": Function((2,), lambda a, b: bool(a and b)),
    "||": Function((2,), lambda a, b: bool(a or b)),
    "!": Function((1,), operator.not_),
    "%in%": Function((2,)),
}

CALLS = FUNCTIONS | OPERATORS
PLAIN = {name: entry for name, entry in CALLS.items() if entry.value}
"""The calls that need nothing but numbers."""


TIME_NAMES = ("t", "time")
CONSTANTS: dict[str, float] = {"pi": math.pi, "TRUE": True, "FALSE": False}
RESERVED = frozenset([*TIME_NAMES, *CONSTANTS, "Inf", "NA", "NaN", "NULL"])
"""Names that no parameter, variable, state or column may have."""


def is_plain(call: Call) -> bool:
    """Whether it is one of PLAIN, with the arguments that this takes."""
    known = PLAIN.get(call.function)
    return bool(known and len(call.args) in known.arities and not call.keywords)
