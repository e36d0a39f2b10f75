"""Whether two fits can be compared, and whether one's model is a special case of the other's.

Nesting is found by trial, so it does not matter how either model is written: the larger one, with
its extra parameters at 0 or 1, must give the smaller one's OFV at the smaller one's estimates.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from math import exp
from typing import NamedTuple

import numpy as np

from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.search.criterion import boundary_log_p, chi_square_log_p
from covaria.runtime.search.results import Attempt

SAME_OFV = 2e-3
MOST_TRIALS = 64


class RatioTest(NamedTuple):
    df: int | None = None
    p: float | None = None
    note: str = ""


def incomparable(one: Attempt, other: Attempt) -> str:
    """Why their OFVs cannot be set side by side, if they cannot."""
    if not all(map(np.array_equal, _observed(one), _observed(other))):
        return "other observations"
    methods = {attempt.structure.problem.control.est for attempt in (one, other)}
    return "another method" if len(methods) > 1 else ""


def likelihood_ratio(one: Attempt, other: Attempt) -> RatioTest:
    """Of comparable fits, in either order."""
    smaller, larger = sorted((one, other), key=lambda attempt: len(attempt.result.estimated))
    if not set(smaller.result.estimated) < set(larger.result.estimated):
        return RatioTest(note="not nested")
    extra = [name for name in larger.result.estimated if name not in smaller.result.estimated]
    goal = _ofv(smaller, {})
    nulls = (dict(zip(extra, values, strict=True)) for values in _nulls(smaller, larger, extra))
    starts = ({**smaller.result.estimates, **null} for null in nulls)
    start = next((start for start in starts if abs(_ofv(larger, start) - goal) < SAME_OFV), None)
    if start is None:
        return RatioTest(note="not nested")
    gain, df = smaller.ofv - larger.ofv, len(extra)
    if not all(a.result.converged and a.purpose != "penalised" for a in (smaller, larger)):
        return RatioTest(df, note="a fit is at no optimum")
    if gain < -0.01:
        return RatioTest(df, note="the larger model missed its optimum")
    return _tested(larger, start, extra, gain)


def _tested(larger: Attempt, null: Mapping[str, float], extra: list[str], gain: float) -> RatioTest:
    parameters, df = Parameters(larger.structure.problem.model, larger.job), len(extra)
    means = [name for name in extra if parameters.index[name] < parameters.n_means]
    ofv = _ofv(larger, null)
    if idle := [
        name
        for name in means
        if all(abs(_ofv(larger, {**null, name: null[name] + x}) - ofv) < 1e-9 for x in (-0.1, 0.1))
    ]:
        return RatioTest(
            df, note=f"no test: the smaller model leaves {', '.join(idle)} undetermined"
        )
    etas, p = larger.structure.problem.model.etas, exp(chi_square_log_p(gain, df))
    limits = dict(
        zip(parameters.names, zip(parameters.lower, parameters.upper, strict=True), strict=True)
    )
    bounded = [name for name in extra if null[name] in ((0,) if name in etas else limits[name])]
    if len(bounded) == 1:
        p = exp(boundary_log_p(gain, df, 1))
        return RatioTest(df, p, f"p allows for the boundary of {bounded[0]}")
    return RatioTest(
        df, p, "p is too large, since several values lie on a boundary" * bool(bounded)
    )


def _nulls(smaller: Attempt, larger: Attempt, extra: list[str]) -> Iterator[tuple[float, ...]]:
    """A value that the smaller model holds fixed is the null. That of a variance is 0."""
    model = larger.structure.problem.model
    plain = {theta.name for theta in model.thetas if not theta.residual}
    known = smaller.result.estimates
    choices = [(known[n],) if n in known else (0.0, 1.0) if n in plain else (0.0,) for n in extra]
    yield tuple(values[-1] for values in choices)
    yield from islice(product(*choices), MOST_TRIALS)


def _ofv(attempt: Attempt, values: Mapping[str, float]) -> float:
    """The model's own fixed values stay."""
    result = attempt.result
    start = {**result.estimates, **{n: values[n] for n in result.estimated if n in values}}
    found = fit(attempt.structure.problem, replace(attempt.job, start=start, evaluate_only=True))
    clipped = any(found.estimates[name] != value for name, value in start.items())
    return np.inf if found.ofv is None or clipped else found.ofv


def _observed(attempt: Attempt) -> list[np.ndarray[tuple[int, ...], np.dtype[np.generic]]]:
    table = attempt.structure.problem.table
    events = table.events[table.events["scored"]]
    subjects = np.array(table.subjects)[table.subject[table.events["scored"]]]
    return [subjects, events["time"], events["dv"], events["censored"]]
