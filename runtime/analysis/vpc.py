"""The visual predictive check: percentiles of the data beside those of simulated trials."""

from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.model.parameters import is_logarithm
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.estimate.predictions import PredictionError, Predictor
from covaria.runtime.estimate.simulate import Simulator
from covaria.runtime.runs.fitted import Fitted

PERCENTILES = (5, 50, 95)
SIMULATIONS, FEWEST_SIMULATIONS = 500, 100
MOST_VALUES = 20_000_000
MOST_BINS, FEWEST_IN_BIN = 12, 20
ROUNDING = 1e-6
"""A solver may leave a prediction below 0 by this share of the largest."""

Correction = Literal["ratio", "shift"]


class Trials(NamedTuple):
    dv: Floats
    """[trial, scored row]"""
    pred: Floats
    failed: int


class Check(NamedTuple):
    """Of one endpoint. The statistics are the PERCENTILES, then the share that is censored."""

    x: Floats
    y: Floats
    """The observations as they were compared."""
    centres: Floats
    """Each bin's median x."""
    observed: Floats
    """[statistic, bin]"""
    simulated: Floats
    """[2.5th, 50th and 97.5th percentile over the trials, statistic, bin]"""
    limits: tuple[float, float]


def simulated_trials(fitted: Fitted) -> Trials:
    problem, attempt = fitted.inputs.problem, fitted.attempt
    simulator = Simulator(problem, attempt.job.effects, attempt.result.estimates)
    scored, rng = problem.table.events["scored"], np.random.default_rng(problem.control.seed)
    count = min(SIMULATIONS, max(FEWEST_SIMULATIONS, MOST_VALUES // int(scored.sum())))
    trials, last = [], None
    for _ in range(count):
        with suppress(PredictionError):
            last = simulator(rng)
            trials.append(last.dv[scored])
    if last is None:
        raise PredictionError("no simulated trial can be solved")
    return Trials(np.array(trials), last.pred[scored], count - len(trials))


def time_after_dose(fitted: Fitted) -> Floats:
    attempt = fitted.attempt
    predictor = Predictor(fitted.inputs.problem, attempt.job.effects, attempt.result.estimates)
    return predictor.time_after_dose()


def bins(x: Floats) -> list[Integers]:
    """Of about equal size. Each ends at the widest gap in reach, so that a visit stays whole."""
    order = np.argsort(x, kind="stable")
    x, size = x[order], min(max(FEWEST_IN_BIN, len(x) / MOST_BINS), len(x) / 3)
    options = np.flatnonzero(np.diff(x)) + 1
    before, after = x[options - 1], x[options]
    gaps = (after - before) / (after - x[0])  # Sampling is denser early on.
    cuts = [0]
    while len(x) > cuts[-1] + 1.5 * size:
        start = x[cuts[-1]]
        wide = after - start >= min(abs(start) / 4, np.ptp(x) / MOST_BINS)
        possible = (wide | (after - before > before - start)) & (options <= len(x) - size / 2)
        possible &= options >= cuts[-1] + size / 2
        if not possible.any():
            break
        near = possible & (options <= cuts[-1] + 1.5 * size)
        cuts.append(options[np.where(near, gaps, -1).argmax() if near.any() else possible.argmax()])
    return np.split(order, cuts[1:])


def correction_of(model: Model, endpoint: int, pred: Floats) -> Correction:
    """A ratio means nothing for logarithms, or for values that can have either sign."""
    signed = pred.min() < -ROUNDING * np.abs(pred).max()
    logged = is_logarithm(model, model.endpoints[endpoint].prediction)
    return "shift" if signed or logged else "ratio"


def check(
    x: Floats,
    dv: Floats,
    censored: Integers,
    trials: Trials,
    rows: Flags,
    correction: Correction | None,
) -> Check:
    """`rows` chooses among the scored rows, which the arrays hold.

    Data and trials alike are cut off at the limits of censoring, so that they stay comparable.
    The correction is that of Bergstrand, Hooker, Wallin and Karlsson (2011).
    """
    x, dv, censored, pred = x[rows], dv[rows], censored[rows], trials.pred[rows]
    low, high = dv[censored > 0].max(initial=-np.inf), dv[censored < 0].min(initial=np.inf)
    values = np.vstack([dv, trials.dv[:, rows]])
    beyond = (values < low) | (values > high)
    beyond[0] |= censored != 0
    values.clip(low, high, out=values)
    groups, statistics = bins(x), []
    for members in groups:
        if correction == "ratio":
            values[:, members] *= np.median(pred[members]) / pred[members]
        elif correction == "shift":
            values[:, members] += np.median(pred[members]) - pred[members]
        inside = values[:, members]
        percentile = np.nanpercentile if np.isnan(inside).any() else np.percentile
        statistics.append([*percentile(inside, PERCENTILES, axis=1), beyond[:, members].mean(1)])
    found = np.array(statistics).T  # [trial, statistic, bin]
    centres = np.array([np.median(x[members]) for members in groups])
    spread = np.nanpercentile(found[1:], (2.5, 50, 97.5), axis=0)
    return Check(x, values[0], centres, found[0], spread, (low, high))
