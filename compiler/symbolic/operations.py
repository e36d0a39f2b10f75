"""The functions that equations hold beside sympy's own: how each is computed and differentiated.

A condition is a number, 0 or 1, as it is in a model. Sympy would take `x == x` for true and
`!(a < b)` for `a >= b`, and neither holds of a missing value.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import sympy

Formula = Any
"""A sympy expression."""


class Literal(sympy.Symbol):  # type: ignore[misc]
    """A number that stays as it was written: sympy would turn wt / 70.5 into 0.01418 wt."""


class Definition(NamedTuple):
    code: str
    """In numpy, with {0}, {1}... for the arguments."""
    slopes: Callable[..., list[Formula]] | None = None
    """With respect to each argument. None for a step, whose slope is 0."""
    condition: bool = False


class Operation(sympy.Function):  # type: ignore[misc]
    is_number = False  # Else sympy would look for its value under its name.

    def fdiff(self, argindex: int = 1) -> Formula:
        slopes = OPERATIONS[self.name].slopes
        return slopes(*self.args)[argindex - 1] if slopes else sympy.S.Zero

    def _eval_evalf(self, _: int) -> None:
        return None

    def _eval_derivative(self, symbol: Formula) -> Formula:
        if self.name != "select":
            return super()._eval_derivative(symbol)
        # The branch that is not taken may have no value, so it must not be multiplied by 0.
        yes, no = (branch.diff(symbol) for branch in self.args[1:])
        return yes if yes == no else call("select", self.args[0], yes, no)


def call(name: str, *args: Formula) -> Formula:
    return _CLASSES[name](*args)


def is_call(formula: Formula, names: Iterable[str]) -> bool:
    return isinstance(formula, Operation) and formula.name in names


_EXACT = {1.0: sympy.S.One, math.pi: sympy.pi, math.tau: 2 * sympy.pi}
_EXACT[math.log(math.tau)] = sympy.log(2 * sympy.pi)


def number(value: float) -> Formula:
    size = abs(value)
    written = _EXACT.get(size) or Literal(repr(size).removesuffix(".0"))
    return -written if value < 0 else written


def _power_slopes(base: Formula, exponent: Formula) -> list[Formula]:
    """A state is 0 before its first dose, where neither slope may turn 0 * inf into NaN."""
    along_base = exponent * call("power", base, exponent - 1)
    return [call("or_0", x) for x in (along_base, call("power", base, exponent) * sympy.log(base))]


def _box_cox_slopes(y: Formula, power: Formula) -> list[Formula]:
    """The second loses all its digits near a power of 0, where its series takes over."""
    log = sympy.log(y)
    exact = (call("power", y, power) * log - call("boxCox", y, power)) / power
    small = call("<", call("abs", power), number(1e-5))
    return [
        call("power", y, power - 1),
        call("select", small, log**2 / 2 + power * log**3 / 3, exact),
    ]


def _log_density(x: Formula) -> Formula:
    return -(x**2 + sympy.log(2 * sympy.pi)) / number(2.0)


def _either(first: Formula) -> list[Formula]:
    return [1 - first, first]


_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OPERATIONS: dict[str, Definition] = {
    **{sign: Definition(f"({{0}} {sign} {{1}})", condition=True) for sign in _COMPARISONS},
    "&&": Definition("np.logical_and({0}, {1})", condition=True),
    "||": Definition("np.logical_or({0}, {1})", condition=True),
    "!": Definition("np.logical_not({0})", condition=True),
    "is.na": Definition("np.isnan({0})", condition=True),
    "finite": Definition("np.isfinite({0})", condition=True),
    "select": Definition("np.where({0}, {1}, {2})"),
    "or_0": Definition("np.nan_to_num({0}, posinf=0, neginf=0)", lambda _: [sympy.S.One]),
    **{step: Definition(f"np.{step}({{0}})") for step in ("floor", "ceil", "trunc", "sign")},
    "round": Definition("np.copysign(np.floor(np.abs({0}) + np.nextafter(0.5, 0)), {0})"),
    "power": Definition("np.float_power({0}, {1})", _power_slopes),
    "sqrt": Definition("np.sqrt({0})", lambda x: [call("or_0", 1 / (2 * call("sqrt", x)))]),
    "log1p": Definition("np.log1p({0})", lambda x: [1 / (1 + x)]),
    "expm1": Definition("np.expm1({0})", lambda x: [sympy.exp(x)]),
    "abs": Definition("np.abs({0})", lambda x: [call("sign", x)]),
    "max": Definition("np.maximum({0}, {1})", lambda a, b: _either(call("<", a, b))),
    "min": Definition("np.minimum({0}, {1})", lambda a, b: _either(call("<", b, a))),
    "expit": Definition("special.expit({0})", lambda x: [call("expit", x) * call("expit", -x)]),
    "Φ": Definition("special.ndtr({0})", lambda x: [sympy.exp(_log_density(x))]),
    "log Φ": Definition(
        "special.log_ndtr({0})", lambda x: [sympy.exp(_log_density(x) - call("log Φ", x))]
    ),
    "boxCox": Definition("special.boxcox({0}, {1})", _box_cox_slopes),
    "lgamma": Definition("special.gammaln({0})", lambda x: [call("digamma", x)]),
    "digamma": Definition("special.digamma({0})"),
}
CONDITIONS = [name for name, definition in OPERATIONS.items() if definition.condition]
_CLASSES = {name: type(name, (Operation,), {"name": name}) for name in OPERATIONS}


def differential(formula: Formula, slopes: dict[Formula, Formula]) -> Formula:
    """How fast a formula changes while each of these symbols changes at its slope."""
    step = sympy.Dummy("step")
    moved = {x: x + step * slopes[x] for x in formula.free_symbols if x in slopes}
    return formula.xreplace(moved).diff(step).xreplace({step: sympy.S.Zero})
