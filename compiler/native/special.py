"""The functions of the model language, in terms of the graph's operations."""

import math
import operator
from collections.abc import Callable
from functools import reduce, wraps

from covaria.compiler.native.graph import TRIGONOMETRY, Node, Term


def named(function: Callable[..., Node]) -> Callable[..., Node]:
    """To a reader it is one function, whatever the steps that compute it."""

    @wraps(function)
    def call(x: Node, *more: Term) -> Node:
        return x.graph.meaning(function(x, *more), function.__name__, x, *more)

    return call


def exp(x: Node) -> Node:
    return x.call("exp")


def log(x: Node) -> Node:
    return x.call("log")


@named
def absolute(x: Node) -> Node:
    return (x < 0).choose(-x, x)


@named
def larger(a: Node, b: Term) -> Node:
    return (a < b).choose(b, a)


def logit(x: Node, low: Term = 0.0, high: Term = 1.0) -> Node:
    return log((x - low) / (high - x))


@named
def expit(x: Node, low: Term = 0.0, high: Term = 1.0) -> Node:
    small = exp(-absolute(x))  # exp(-x) itself would overflow
    return low + (high - low) * ((x < 0).choose(small, 1) / (1 + small))


@named
def phi(x: Node) -> Node:
    return 0.5 * (x * -math.sqrt(0.5)).call("erfc")


@named
def log_phi(x: Node) -> Node:
    """Far in the lower tail, by the asymptotic series of Mills' ratio."""
    r = 1 / (x * x)
    series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r)))
    tail = log(series / -x) - 0.5 * x * x - 0.5 * math.log(2 * math.pi)
    return (x < -18).choose(tail, (x < 0).choose(log(phi(x)), (-phi(-x)).call("log1p")))


@named
def log_gamma(x: Node) -> Node:
    """Stirling's series at x + 10, which differentiates with no polygamma function."""
    z = x + 10
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / z
    shift = reduce(operator.mul, (x + k for k in range(10)))
    return (z - 0.5) * log(z) - z + 0.5 * math.log(2 * math.pi) + series - log(shift)


def _power(base: Node, exponent: Node) -> Node:
    # A solver's trial step may take a state just below 0, where a fractional power is undefined.
    whole = exponent.value is not None and exponent.value.is_integer()
    if base.static or whole:
        return base**exponent
    return exponent.equals(exponent.call("floor")).choose(base, larger(base, 0)) ** exponent


def _exp(x: Node) -> Node:
    # exp(n * log(tad())) at a dose is 0, and so are its derivatives, not 0 * infinity.
    return exp(x) if x.static else (x < -745).choose(0, exp(x))


def _truth(x: Node) -> Node:
    return 1 - x.equals(0)


def _direct(op: str) -> Callable[[Node], Node]:
    return lambda x: x.call(op)


FUNCTIONS: dict[str, Callable[..., Node]] = {
    "+": operator.add,
    "-": lambda a, b=None: -a if b is None else a - b,
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "pow": _power,
    "%%": lambda a, b: a - b * (a / b).call("floor"),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": lambda a, b: b <= a,
    "==": Node.equals,
    "!=": lambda a, b: 1 - a.equals(b),
    "!": lambda a: a.equals(0),
    "&&": lambda a, b: a.choose(_truth(b), 0),
    "||": lambda a, b: a.choose(1, _truth(b)),
    "ifelse": Node.choose,
    "is.na": lambda a: 1 - a.equals(a),
    "log": lambda x, base=None: log(x) if base is None else log(x) / log(base),
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "exp": _exp,
    "abs": absolute,
    "sign": lambda x: (x > 0) - (x < 0),
    "max": lambda *xs: reduce(larger, xs),
    "min": lambda *xs: reduce(lambda a, b: (b < a).choose(b, a), xs),
    "ceiling": _direct("ceil"),
    "logit": logit,
    "expit": expit,
    "phi": phi,
    "pnorm": phi,
    "erf": lambda x: 1 - x.call("erfc"),
    "lgamma": log_gamma,
    "lgammafn": log_gamma,
    "lfactorial": lambda x: log_gamma(x + 1),
    "gamma": lambda x: exp(log_gamma(x)),
    "gammafn": lambda x: exp(log_gamma(x)),
    "factorial": lambda x: exp(log_gamma(x + 1)),
}
FUNCTIONS |= {
    op: _direct(op)
    for op in ("log1p", "expm1", "sqrt", "floor", "ceil", "round", "trunc", *TRIGONOMETRY)
}
