"""Other starts for a fit. They follow from the seed, so a fit stays a function of its job."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.descent import timing_stages
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.single import Single

SPREAD, WIDENING = 0.8, 0.15
"""Of the logs of the factors that scatter a start: at first, and what each pair adds."""
HOP = 0.15
SHIFTS = (1.25, 0.7)
"""Factors on lags and durations, to take them past the nearest sample."""


class Start(NamedTuple):
    values: Mapping[str, float]
    how: str
    staged: bool = False
    near: bool = False
    scattered: bool = False


def other_starts(
    problem: Problem, job: FitJob, lowest: Callable[[], Single], ends: Sequence[Single]
) -> Iterator[Start]:
    """Those that move events come first. Then opposite pairs are scattered, in turn around the
    lowest end so far and around the start that was given. A rough OFV has its optima close by."""
    parameters = Parameters(problem.model, job)
    if (timing := timing_stages(problem, parameters)) and ends[0].result.ofv is not None:
        thetas = timing[0] & (np.arange(len(parameters.names)) < parameters.n_means)
        for factor in SHIFTS if thetas.any() and not lowest().astray else ():
            moved = scattered(parameters, _sound(parameters, lowest()), np.log(factor) * thetas)
            yield Start(parameters.named(moved), f"lags and durations times {factor}", near=True)
        yield Start(job.start, "the same start with lags and durations free at once")
    rng = np.random.default_rng(problem.control.seed)
    for pair in count():
        draws = rng.standard_normal(len(parameters.names))
        for sign in (1, -1):
            near = lowest().rough and not lowest().astray and pair % 3 < 2
            centre = parameters.start if pair % 2 and not near else _sound(parameters, lowest())
            spread = HOP if near else SPREAD + WIDENING * pair
            moved = scattered(parameters, centre, sign * spread * draws)
            yield Start(
                parameters.named(moved), "a scattered start", not near, near, scattered=True
            )


def _sound(parameters: Parameters, end: Single) -> Floats:
    """Its estimates, with those that went astray put back to their start."""
    astray = np.isin(parameters.names, end.astray)
    for entries in parameters.free_blocks:
        astray[entries] = astray[entries].any()
    return np.where(astray, parameters.start, parameters.vector(end.result.estimates))


def scattered(parameters: Parameters, values: Floats, logs: Floats, natural: bool = True) -> Floats:
    """Each free parameter times exp(its entry of `logs`); if `natural`, after its back-transform.

    Correlations between etas are kept, and a value past a bound goes half of the way to it.
    """
    logs = np.where(parameters.free, logs, 0.0)
    for entries in parameters.free_blocks:
        of_variances = logs[entries.diagonal()]
        logs[entries] = (of_variances + of_variances[:, None]) / 2
    # A theta without bounds may be a logarithm in disguise, which a factor would move too far.
    unbounded = np.isinf(parameters.lower) & (np.arange(len(values)) < parameters.n_means)
    tempered = np.where(unbounded, logs / np.abs(values).clip(1.0, 3.0), logs)
    unit = parameters.log_unit * natural
    moved = np.where(unit > 0, values + unit * logs, values * np.exp(tempered))
    inside = moved.clip(parameters.lower, parameters.upper)
    return np.where(inside == moved, moved, (values + inside) / 2)
