"""Residuals that are independent within a subject, if the model is right: CWRES and NPDE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from covaria.compiler.model.families import family_of
from covaria.compiler.native.layout import SIMULATED
from covaria.runtime.data.table import EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.arrays import MOST_VALUES, equal_groups
from covaria.runtime.estimate.draws import correlation_roots, noise_of
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.problem import Problem

SIMULATIONS = 500


def cwres(predictor: Predictor, etas: Floats, measured: Flags) -> Floats:
    """Hooker, Staatz and Karlsson 2007, as NONMEM has it: the residuals of the model that is linear
    around the modes, times the inverse symmetric square root of their covariance.

    That covariance is R + G omega G' = A A'. The singular values of A keep their precision where
    a subject's variances span many powers of ten, and its eigenvalues would not.
    """
    linear, subject = predictor.linearised(etas), predictor.problem.table.subject
    residual, variance, slopes = linear[:, 0], linear[:, 1], linear[:, 2:]
    marginal = residual - (slopes * etas[subject, : slopes.shape[1]]).sum(axis=1)
    sizes, axes = np.linalg.eigh(predictor.omega)
    between, found = slopes @ (axes * np.sqrt(sizes.clip(min=0))), np.full(len(linear), np.nan)
    details = predictor.details(etas)
    for rows in equal_groups(subject, measured & ~details.other & np.isfinite(linear).all(axis=1)):
        within = np.sqrt(variance[rows])[..., None] * correlation_roots(predictor, details, rows)
        u, s, _ = np.linalg.svd(np.dstack([within, between[rows]]), full_matrices=False)
        found[rows] = np.einsum("nik,nk->ni", u, np.einsum("nik,ni->nk", u, marginal[rows]) / s)
    return found


def npde(problem: Problem, effects: Sequence[Effect], values: Mapping[str, float]) -> Floats:
    """Brendel and others 2006: decorrelated by the Cholesky factor of simulated covariances."""
    table, rng = problem.table, np.random.default_rng(problem.control.seed)
    ranks = np.arange(SIMULATIONS + 1).clip(0.5, SIMULATIONS - 0.5) / SIMULATIONS
    quantiles = np.array([NormalDist().inv_cdf(rank) for rank in ranks])
    events, found = table.events, np.full(len(table.events), np.nan)
    scales = [family_of(e).scale == "continuous" or bool(e.when) for e in problem.model.endpoints]
    continuous = events["scored"] & np.array(scales)[events["endpoint"]]
    if not continuous.any():
        return found
    limits = {side: quantification_limits(table, side) for side in (1, -1)}
    turns = min(-(-len(events) * SIMULATIONS // MOST_VALUES), table.n_subjects)
    for subjects in np.array_split(np.arange(table.n_subjects), turns):
        whole, part = table.rows_of(subjects), problem.with_table(table.take(subjects))
        predictor = Predictor(part, [e.take(whole) for e in effects], values)
        both = np.empty((len(whole), 1 + SIMULATIONS))  # the observation, then its simulations
        both[:, 0] = events["dv"][whole]
        for k in range(1, 1 + SIMULATIONS):
            normals, etas = rng.standard_normal(len(whole)), predictor.draw_etas(rng)
            noise = noise_of(predictor, etas, normals, rng)
            both[:, k] = predictor.rows(etas, noise, False)[:, SIMULATED]
        for side, limit in limits.items():
            for row in np.flatnonzero(np.isfinite(limit[whole]) & events["scored"][whole]):
                censored = events["censored"][whole[row]] == side
                both[row] = side * _imputed(
                    side * both[row], side * limit[whole[row]], censored, rng
                )
        drawn = ~np.isnan(both[:, 1:]).all(axis=1)  # the rows of an ll() are not
        for rows in equal_groups(part.table.subject, continuous[whole] & drawn):
            rows = rows[np.isfinite(both[rows]).all(axis=(1, 2))]
            found[whole[rows]] = quantiles[_decorrelated_ranks(both[rows])]
    return found


def quantification_limits(table: EventTable, side: int) -> Floats:
    """Each row's lower limit, or for side -1 its upper one; infinite where there is none.

    A censored row has its own. Other rows get the widest that their endpoint shows.
    """
    events = table.events
    censored = events["scored"] & (events["censored"] == side)
    widest = np.full(events["endpoint"].max() + 1, np.inf)
    np.minimum.at(widest, events["endpoint"][censored], side * events["dv"][censored])
    usual = side * np.where(np.isinf(widest), -np.inf, widest)
    return np.where(censored, events["dv"], usual[events["endpoint"]])


def _imputed(values: Floats, limit: float, censored: bool, rng: np.random.Generator) -> Floats:
    """Nguyen, Comets and Mentré 2012: whatever lies below the limit, observed or simulated, is
    drawn again from the row's simulations below it. So data and simulations stay alike."""
    hidden = np.append(censored, values[1:] < limit)
    if hidden[1:].any():
        values[hidden] = rng.choice(values[1:][hidden[1:]], hidden.sum())
    return values


def _decorrelated_ranks(both: Floats) -> Integers:
    """From [subject, observation, the observed value and then its simulations]."""
    both -= both[..., 1:].mean(axis=2, keepdims=True)
    both /= both[..., 1:].std(axis=2, keepdims=True).clip(min=1e-300)
    correlation = both[..., 1:] @ both[..., 1:].transpose(0, 2, 1) / SIMULATIONS
    factor = np.linalg.cholesky(correlation + 1e-9 * np.eye(both.shape[1]))
    white = np.linalg.solve(factor, both)
    return np.asarray((white[..., 1:] < white[..., :1]).sum(axis=2))
