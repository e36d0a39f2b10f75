"""The distributions that an endpoint may have, as one table.

Formulas are in the model's language, in DV and the family's parameters. The compiler, the check of
the data and the simulator all read them from here.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from covaria.compiler.model.definition import Endpoint
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Expr, Name
from covaria.compiler.text.walk import rewritten

LOG_2_PI = math.log(2 * math.pi)


class Condition(NamedTuple):
    formula: str
    words: str
    """What is needed, to follow "needs"."""


ALWAYS = Condition("1", "nothing")


@dataclass(frozen=True)
class Family:
    title: str
    scale: Literal["continuous", "count", "category", "event", "unknown"]
    """What DV is, which decides the diagnostics."""
    parameters: tuple[str, ...]
    """Those that the model gives, in order. `cumulative` is the hazard's since the last row."""
    deviance: str
    """-2 log(density), less `constant`."""
    mean: str = ""
    """The prediction. Without one, the family has an error model, whose `residual` and `variance`
    it reads, and `draw` gives the standardised residual."""
    information: tuple[tuple[str, str], ...] = (("deviance", "0.25"),)
    """At most two quantities g and weights w: the Fisher information is about the sum of w g' g'.
    The default, the square of the score, is right on average for any density."""
    draw: Callable[..., Any] | None = None
    """From a generator and arrays of the parameters."""
    domain: Condition = ALWAYS
    """Of DV."""
    valid: Condition = ALWAYS
    """Of the parameters. Where it fails, the likelihood is 0."""
    constant: float = 0.0
    """What each observation's term of the OFV leaves out."""


def _times_log(factor: str, value: str) -> str:
    return f"ifelse({factor} == 0, 0, ({factor}) * log({value}))"


_COUNT = Condition("DV >= 0 && DV == floor(DV)", "a DV that is a whole number from 0")
_CHANCE = Condition("p >= 0 && p <= 1", "a probability from 0 to 1")
_WAYS = "lgamma(DV + size) - lgamma(size) - lfactorial(DV)"

FAMILIES = {
    "normal": Family(
        "normal",
        "continuous",
        (),
        "residual * residual * (1 / variance) + log(variance)",
        information=(
            ("residual", "1 / variance"),
            ("variance", "0.5 * (1 / variance) * (1 / variance)"),
        ),
        constant=LOG_2_PI,
    ),
    "t": Family(
        "Student's t",
        "continuous",
        ("df",),
        "(df + 1) * log1p(residual^2 / (df * variance)) + log(variance * df / 2)"
        " + 2 * (lgamma(df / 2) - lgamma((df + 1) / 2))",
        draw=lambda rng, df: rng.standard_t(df),
        valid=Condition("df > 0", "degrees of freedom above 0"),
        constant=LOG_2_PI,  # so that with many degrees of freedom the OFV is the normal one
    ),
    "ll": Family("ll()", "unknown", ("loglik",), "-2 * loglik", "loglik"),
    "pois": Family(
        "Poisson",
        "count",
        ("lambda",),
        f"-2 * ({_times_log('DV', 'lambda')} - lambda - lfactorial(DV))",
        "lambda",
        (("lambda", "1 / lambda"),),
        lambda rng, mean: rng.poisson(mean),
        _COUNT,
        Condition("lambda >= 0 && lambda < 1e15", "a mean from 0 to 1e15"),
    ),
    "nbinomMu": Family(
        "negative binomial",
        "count",
        ("size", "mu"),
        f"-2 * ({_WAYS} - size * log1p(mu / size) + {_times_log('DV', 'mu / (size + mu)')})",
        "mu",
        draw=lambda rng, size, mu: rng.poisson(rng.gamma(size, mu / size)),
        domain=_COUNT,
        valid=Condition("size > 0 && mu >= 0 && mu < 1e15", "a size above 0, and a mean from 0"),
    ),
    "nbinom": Family(
        "negative binomial",
        "count",
        ("size", "p"),
        f"-2 * ({_WAYS} + size * log(p) + {_times_log('DV', '1 - p')})",
        "size * (1 - p) / p",
        draw=lambda rng, size, p: rng.negative_binomial(size, p),
        domain=_COUNT,
        valid=Condition("size > 0 && p > 0 && p <= 1", "a size above 0, and a probability"),
    ),
    "binom": Family(
        "binomial",
        "count",
        ("n", "p"),
        "-2 * (lfactorial(n) - lfactorial(DV) - lfactorial(n - DV)"
        f" + {_times_log('DV', 'p')} + {_times_log('n - DV', '1 - p')})",
        "n * p",
        (("p", "n / (p * (1 - p))"),),
        lambda rng, n, p: rng.binomial(n.astype(np.int64), p),
        Condition(f"{_COUNT.formula} && DV <= n", "a DV that is a whole number from 0 to n"),
        Condition(
            f"{_CHANCE.formula} && n >= 0 && n < 1e15 && n == floor(n)",
            f"a whole n and {_CHANCE[1]}",
        ),
    ),
    "bern": Family(
        "binary",
        "category",
        ("p",),
        "-2 * log(ifelse(DV == 1, p, 1 - p))",
        "p",
        (("p", "1 / (p * (1 - p))"),),
        lambda rng, p: rng.random(p.size) < p,
        Condition("DV == 0 || DV == 1", "a DV of 0 or 1"),
        _CHANCE,
    ),
    "beta": Family(
        "beta",
        "continuous",
        ("a", "b"),
        "-2 * (lgamma(a + b) - lgamma(a) - lgamma(b) + (a - 1) * log(DV) + (b - 1) * log1p(-DV))",
        "a / (a + b)",
        draw=lambda rng, a, b: rng.beta(a, b).clip(1e-300, 1 - 1e-16),
        domain=Condition("DV > 0 && DV < 1", "a DV above 0 and below 1"),
        valid=Condition("a > 0 && b > 0", "shapes above 0"),
    ),
}


def _hazard(interval: bool) -> Family:
    """A row tells of the time since the endpoint's last row. DV is 0 if no event was in it, 1 if
    it ended with one, and 2 if one was somewhere in it; with `interval`, 1 means that too."""
    exact, within = ("0", "DV > 0") if interval else ("DV == 1", "DV == 2")
    log_hazard = f"ifelse({exact}, log(hazard), 0)"
    return Family(
        "time to event",
        "event",
        ("hazard", "cumulative"),
        f"-2 * ifelse({within}, log(-expm1(-cumulative)), {log_hazard} - cumulative)",
        "hazard",
        # The first alone sees no subject without an event, and the second no shape in time.
        ((log_hazard, "0.5"), ("cumulative", f"{1 if interval else 0.5} / expm1(cumulative)")),
        lambda rng, _, cumulative: rng.exponential(size=cumulative.size) < cumulative,
        Condition("DV %in% c(0, 1, 2)", "a DV of 0 (no event), 1 (event) or 2 (event in between)"),
        Condition("!(hazard < 0) && cumulative > -1e-9", "a hazard that is not negative"),
    )


def _categories(levels: tuple[float, ...], given: int) -> Family:
    """If one probability fewer than the levels is given, the last level has what is left."""
    names = [f"p{k}" for k in range(given)]
    total = _balanced_sum(names)
    chances = [*names, f"(1 - {total})"][: len(levels)]
    picked = [f"ifelse(DV == {x!r}, {p}, 0)" for x, p in zip(levels, chances, strict=True)]
    whole = f"{total} < 1 + 1e-9" if given < len(levels) else f"abs({total} - 1) < 1e-6"

    def draw(rng: np.random.Generator, *chances: Any) -> Any:
        passed = np.cumsum(chances, axis=0)[: len(levels) - 1] < rng.random(chances[0].size)
        return np.array(levels)[passed.sum(axis=0)]

    listed = ", ".join(f"{level:g}" for level in levels)
    return Family(
        "categorical",
        "category",
        tuple(names),
        f"-2 * log{_balanced_sum(picked)}",
        _balanced_sum([f"{x!r} * {p}" for x, p in zip(levels, chances, strict=True)]),
        draw=draw,
        domain=Condition(f"DV %in% c({', '.join(map(repr, levels))})", f"a DV among {listed}"),
        valid=Condition(
            f"min({', '.join(names)}, 0) > -1e-9 && {whole}",
            "probabilities that are not negative and sum to 1",
        ),
    )


def _balanced_sum(terms: list[str]) -> str:
    """In brackets, and nested no deeper than it must be."""
    half = len(terms) // 2
    if not half:
        return f"({terms[0]})"
    return f"({_balanced_sum(terms[:half])} + {_balanced_sum(terms[half:])})"


def family_of(endpoint: Endpoint) -> Family:
    if endpoint.family == "hazard":
        return _hazard(endpoint.interval)
    if endpoint.family == "c":
        return _categories(endpoint.levels, len(endpoint.arguments))
    return FAMILIES[endpoint.family]


def has_error_model(endpoint: Endpoint) -> bool:
    return bool(endpoint.add or endpoint.prop)


@cache
def formula(text: str) -> Expr:
    return parse_expression(text)


def written_out(text: str, endpoint: Endpoint) -> Expr:
    """One of the formulas of an endpoint's family, with the model's expressions in it."""
    parameters = map(Name, family_of(endpoint).parameters)
    given: dict[Expr, Expr] = dict(zip(parameters, endpoint.arguments, strict=False))

    def placed(node: Expr) -> Expr:  # a refusal must point into the model
        own = given.get(node) if isinstance(node, Name) else None
        return own or replace(node, at=endpoint.arguments[0].at)

    return rewritten(formula(text), placed)
