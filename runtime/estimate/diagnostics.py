"""What a fit says of each subject and each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from covaria.compiler.native.layout import PREDICTION, REPORT_WIDTH, SIMULATED, STANDARDISED
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.engine.state import EXPLORE, FOCEI
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.predictions import PredictionError, Predictor
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.shared_modes import explored

NPDE_SIMULATIONS = 500
NPDE_MEMORY = 20_000_000
"""Simulated values held at once; more subjects are taken in turns."""


@dataclass(frozen=True, eq=False)
class Individuals:
    """One value per subject. A parameter that changes within a subject is that of its first row."""

    modes: Floats
    """[subject, eta] as a `Predictor` takes them."""
    etas: dict[str, Floats]
    """`iov[2]` is that eta on the occasion whose value is 2; NaN for a subject that lacks it."""
    parameters: dict[str, Floats]
    shrinkage: dict[str, float]
    """Percent, on the SD scale."""


def _modes(problem: Problem, job: FitJob, result: FitResult) -> Floats:
    method = None if problem.control.est == "foce" else FOCEI
    objective = explored(problem, replace(job, start=result.estimates), method)
    if not objective.warm:
        objective(objective.parameters.start, EXPLORE)  # for the cause
        raise PredictionError(f"no etas can be found for {objective.failure}")
    return objective.etas


def _by_name(problem: Problem, etas: Floats) -> Iterator[tuple[str, Floats]]:
    subject, table = problem.table.subject, problem.table
    occasions = [block.occasion for block in problem.model.omegas for _ in block.etas]
    for eta, occasion, places in zip(
        problem.model.etas, occasions, problem.arrays.eta_of.T, strict=True
    ):
        if occasion is None:
            yield eta, etas[:, places[0]]
            continue
        column = table.covariate(occasion)
        for value in np.unique(column.values):
            rows, values = column.values == value, np.full(table.n_subjects, np.nan)
            values[subject[rows]] = etas[subject[rows], places[rows]]
            yield f"{eta}[{column.levels[int(value)] if column.levels else f'{value:g}'}]", values


def individuals(problem: Problem, job: FitJob, result: FitResult) -> Individuals:
    etas, arrays = _modes(problem, job, result), problem.arrays
    firsts = Predictor(problem, job.effects, result.estimates).rows(etas)[problem.table.starts[:-1]]
    shrinkage, scored = {}, problem.table.events["scored"]
    for i, eta in enumerate(problem.model.etas):
        used = np.zeros(etas.shape, dtype=bool)  # an eta with no observations is 0, not shrunk
        used[problem.table.subject[scored], arrays.eta_of[scored, i]] = True
        if result.estimates[eta] > 0 and used.sum() > 1:
            shrinkage[eta] = 100 * (
                1 - float(etas[used].std(ddof=1) / result.estimates[eta] ** 0.5)
            )
    return Individuals(
        etas,
        dict(_by_name(problem, etas)),
        dict(zip(problem.compiled.layout.parameters, firsts.T[REPORT_WIDTH:], strict=True)),
        shrinkage,
    )


def residuals(problem: Problem, job: FitJob, result: FitResult) -> dict[str, Floats]:
    """Predictions for every row; residuals for the scored rows that are not censored, else NaN."""
    etas, predictor = (
        _modes(problem, job, result),
        Predictor(problem, job.effects, result.estimates),
    )
    events, individual = problem.table.events, predictor.rows(etas)
    measured = events["scored"] & (events["censored"] == 0)
    groups = _by_count(problem.table.subject, np.flatnonzero(measured))
    return {
        "PRED": predictor.rows(predictor.no_etas, strict=False)[:, PREDICTION],
        "IPRED": individual[:, PREDICTION],
        "IWRES": np.where(measured, individual[:, STANDARDISED], np.nan),
        "CWRES": _cwres(problem, predictor, etas, groups),
        "NPDE": _npde(problem, job, result, measured),
    }


def _by_count(subject: Integers, rows: Integers) -> list[Integers]:
    """The rows as matrices [subject, observation], one for each number of observations."""
    counts = np.bincount(subject[rows])[subject[rows]]
    return [rows[counts == count].reshape(-1, count) for count in np.unique(counts)]


def _cwres(problem: Problem, predictor: Predictor, etas: Floats, groups: list[Integers]) -> Floats:
    """Hooker, Staatz and Karlsson 2007, as nlmixr2 computes it: each residual of the model that
    is linear around the subject's etas, over its own standard deviation."""
    linear = predictor.linearised(etas)
    residual, variance, slopes = linear[:, 0], linear[:, 1], linear[:, 2:]
    marginal = residual - (slopes * etas[problem.table.subject]).sum(axis=1)
    cwres = np.full(len(linear), np.nan)
    for rows in groups:
        spread = variance[rows] + (slopes[rows] @ predictor.omega * slopes[rows]).sum(axis=2)
        cwres[rows] = marginal[rows] / np.sqrt(spread)
    return cwres


def _npde(problem: Problem, job: FitJob, result: FitResult, measured: Floats) -> Floats:
    """Brendel and others 2006: decorrelated by the Cholesky factor of simulated covariances."""
    table, rng = problem.table, np.random.default_rng(problem.control.seed)
    ranks = np.arange(NPDE_SIMULATIONS + 1).clip(0.5, NPDE_SIMULATIONS - 0.5) / NPDE_SIMULATIONS
    quantiles = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
    npde = np.full(len(measured), np.nan)
    turns = min(-(-len(measured) * NPDE_SIMULATIONS // NPDE_MEMORY), table.n_subjects)
    for subjects in np.array_split(np.arange(table.n_subjects), turns):
        whole, part = table.rows_of(subjects), problem.with_table(table.take(subjects))
        effects = [replace(effect, term=effect.term[whole]) for effect in job.effects]
        predictor, simulated = (
            Predictor(part, effects, result.estimates),
            np.empty((len(whole), NPDE_SIMULATIONS)),
        )
        for k in range(NPDE_SIMULATIONS):
            noise = rng.standard_normal(len(whole))
            simulated[:, k] = predictor.rows(predictor.draw_etas(rng), noise, False)[:, SIMULATED]
        for rows in _by_count(part.table.subject, np.flatnonzero(measured[whole])):
            rows = rows[np.isfinite(simulated[rows]).all(axis=(1, 2))]
            below = _decorrelated_ranks(simulated[rows], table.events["dv"][whole[rows]])
            npde[whole[rows]] = quantiles[below]
    return npde


def _decorrelated_ranks(simulated: Floats, observed: Floats) -> Integers:
    """From [subject, observation, simulation] and [subject, observation]."""
    both = np.concatenate([observed[..., None], simulated], axis=2)
    both -= simulated.mean(axis=2, keepdims=True)
    both /= simulated.std(axis=2, keepdims=True).clip(min=1e-300)
    correlation = both[..., 1:] @ both[..., 1:].transpose(0, 2, 1) / simulated.shape[2]
    factor = np.linalg.cholesky(correlation + 1e-9 * np.eye(simulated.shape[1]))
    white = np.linalg.solve(factor, both)
    return np.asarray((white[..., 1:] < white[..., :1]).sum(axis=2))
