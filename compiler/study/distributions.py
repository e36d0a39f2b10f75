"""The distributions of covariates, each as a rising function of a standard normal score."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import inf, isfinite, log
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.text.constants import arguments, number
from covaria.compiler.text.syntax import Call, Expr

Floats = NDArray[np.float64]

SCORES: Floats = np.linspace(-9.0, 9.0, 12_000)
WEIGHTS: Floats = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
"""A quadrature rule for the standard normal, fine enough for the steps of a factor.

Sums over it avoid `@`, whose last digit depends on how many threads BLAS has.
"""

FARTHEST = 5.0  # SDs from the mean at which a truncated range may start


@dataclass(frozen=True)
class Normal:
    """Truncated to the range from `low` to `high`. With `logged`, all four describe the log."""

    mean: float
    sd: float
    low: float
    high: float
    logged: bool = False

    def values(self, scores: Floats) -> Floats:
        if isfinite(self.low) or isfinite(self.high):
            from scipy.special import ndtr, ndtri

            below, above = ndtr((np.array([self.low, self.high]) - self.mean) / self.sd)
            scores = ndtri(np.clip(below + (above - below) * ndtr(scores), 1e-300, 1 - 1e-16))
        values = np.clip(self.mean + self.sd * scores, self.low, self.high)
        return np.exp(values) if self.logged else values


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def values(self, scores: Floats) -> Floats:
        from scipy.special import ndtr

        return self.low + (self.high - self.low) * ndtr(scores)


@dataclass(frozen=True)
class Categorical:
    """Values count 0, 1, ... in the order written."""

    levels: tuple[str, ...]
    shares: tuple[float, ...]

    def values(self, scores: Floats) -> Floats:
        below = np.cumsum(self.shares[:-1]).clip(1e-300, 1 - 1e-16)
        return np.searchsorted([NormalDist().inv_cdf(p) for p in below], scores).astype(np.float64)


Distribution = Normal | Uniform | Categorical


def moments(distribution: Distribution) -> tuple[float, float]:
    """The mean and the variance."""
    if isinstance(distribution, Categorical):
        weights, values = np.array(distribution.shares), np.arange(len(distribution.shares)) * 1.0
    else:
        weights, values = WEIGHTS, distribution.values(SCORES)
    mean = float((weights * values).sum())
    return mean, float((weights * (values - mean) ** 2).sum())


def read_distribution(expr: Expr) -> Distribution:
    name = expr.function if isinstance(expr, Call) else ""
    if not isinstance(expr, Call) or name not in _READERS:
        remedy = f"{nearest(name, _READERS)}The distributions are {', '.join(_READERS)}."
        raise Refusal(f"unknown distribution {name}".strip(), remedy, expr.at)
    return _READERS[name](expr)


def _parameters(call: Call, required: tuple[str, ...], **optional: float) -> list[float]:
    given = {key: number(x) for key, x in arguments(call, [*required, *optional]).items()}
    for key in required:
        if not isfinite(given.get(key, inf)):
            remedy = f"Write {call.function}({', '.join(f'{name} = ...' for name in required)})."
            raise Refusal(f"{call.function}() needs a finite {key}", remedy, call.at)
    given = optional | given
    if given["min"] >= given["max"]:
        raise Refusal("min is not below max", "Widen the range.", call.at)
    return [given[key] for key in (*required, *optional)]


def _checked(normal: Normal, call: Call) -> Normal:
    if normal.sd <= 0:
        raise Refusal("a standard deviation must be above 0", "Correct it.", call.at)
    if max(normal.low - normal.mean, normal.mean - normal.high) > FARTHEST * normal.sd:
        cause = "almost none of this distribution lies between min and max"
        raise Refusal(cause, "Check the units.", call.at)
    return normal


def _normal(call: Call) -> Normal:
    mean, sd, low, high = _parameters(call, ("mean", "sd"), min=-inf, max=inf)
    return _checked(Normal(mean, sd, low, high), call)


def _lognormal(call: Call) -> Normal:
    median, sd, low, high = _parameters(call, ("median", "sdlog"), min=0.0, max=inf)
    if median <= 0 or low < 0:
        cause = "a log-normal covariate is positive"
        raise Refusal(cause, "Give the median and the limits on its own scale.", call.at)
    if sd > 3:
        cause = f"sdlog is {sd:g}, which spreads the covariate over many powers of ten"
        raise Refusal(cause, "Give the SD of its logarithm: 0.25 is a CV near 25%.", call.at)
    return _checked(Normal(log(median), sd, log(low) if low else -inf, log(high), True), call)


def _uniform(call: Call) -> Uniform:
    return Uniform(*_parameters(call, ("min", "max")))


def check_levels(levels: Collection[str], at: Position) -> None:
    """A replicate must mean the same when it is written to a file."""
    for level in {"NA", "."}.intersection(levels):
        raise Refusal(f"in a data set, {level} is a missing value", "Rename this level.", at)


def _categorical(call: Call) -> Categorical:
    levels = tuple(level for level, _ in call.keywords)
    shares = tuple(map(number, (*call.args, *(share for _, share in call.keywords))))
    if (levels and call.args) or "" in levels or sum(share > 0 for share in shares) < 2:
        remedy = (
            "Write categorical(female = 0.5, male = 0.5), or categorical(0.5, 0.5) for 0 and 1."
        )
        raise Refusal("a factor needs two or more levels, all named or none", remedy, call.at)
    check_levels(levels, call.at)
    if min(shares) < 0:
        raise Refusal("a probability is negative", "Correct it.", call.at)
    if abs(sum(shares) - 1) > 1e-6:
        cause = f"these probabilities sum to {sum(shares):.7g}, not 1"
        raise Refusal(cause, "Make them sum to 1. Fractions such as 1/3 are fine.", call.at)
    return Categorical(levels or tuple(map(str, range(len(shares)))), shares)


_READERS: dict[str, Callable[[Call], Distribution]] = {
    "normal": _normal,
    "lognormal": _lognormal,
    "uniform": _uniform,
    "categorical": _categorical,
}
