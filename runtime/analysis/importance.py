"""Sampling importance resampling (Dosne et al. 2017): draws of the parameters, weighted by the
likelihood over the density that they were drawn from.

The draws are of thetas, standard deviations and correlations. So those have flat priors, under
which a variance's interval is close to the exact one. Each round's proposal is Student's t, fitted
to all draws so far, and all draws are weighted against the mixture of the proposals (Cornuet et al.
2012). Weighted percentiles are what resampling would give, without its noise.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from covaria.runtime.data.table import Flags, Floats
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.scaled import inverse_root
from covaria.runtime.estimate.shared_modes import explored
from covaria.runtime.search.results import Attempt
from covaria.runtime.study.replicate import Log

DEGREES = 8
"""Of the proposal, whose tails must be heavier than the likelihood's."""
AT_ONCE = 100
WIDEST_CORRELATION = 0.6


class Proposal(NamedTuple):
    mean: Floats
    factor: Floats
    """Cholesky's, of the scale matrix."""

    def draw(self, count: int, rng: Generator) -> Floats:
        normal = rng.standard_normal((count, self.mean.size)) @ self.factor.T
        return np.asarray(
            self.mean + normal / np.sqrt(rng.chisquare(DEGREES, (count, 1)) / DEGREES)
        )

    def log_density(self, points: Floats) -> Floats:
        """Less a constant that all proposals share."""
        squares = (np.linalg.solve(self.factor, (points - self.mean).T) ** 2).sum(axis=0)
        tails = (DEGREES + self.mean.size) / 2 * np.log1p(squares / DEGREES)
        return np.asarray(-tails - np.log(self.factor.diagonal()).sum())


@dataclass(frozen=True)
class SdScale:
    """Points hold the free parameters, with SDs for variances and correlations for covariances."""

    parameters: Parameters

    def point(self, values: Floats) -> Floats:
        point = values.copy()
        for entries in self.parameters.free_blocks:
            sd = np.sqrt(values[entries.diagonal()])
            point[entries] = values[entries] / np.outer(sd, sd).clip(min=1e-12)
            point[entries.diagonal()] = sd
        return np.asarray(point[self.parameters.free])

    def values(self, points: Floats) -> tuple[Floats, Flags]:
        """[draw, parameter] on the scale of `ini`, and whether each draw is possible."""
        parameters = self.parameters
        values = np.tile(parameters.start, (len(points), 1))
        values[:, parameters.free] = points
        possible = ((parameters.lower <= values) & (values <= parameters.upper)).all(axis=1)
        for entries in parameters.free_blocks:
            sd, correlation = values[:, entries.diagonal()], values[:, entries]
            correlation = np.where(np.eye(len(entries)), 1.0, correlation)
            possible &= (sd > 0).all(axis=1) & (np.linalg.eigvalsh(correlation)[:, 0] > 0)
            values[:, entries] = correlation * sd[:, :, None] * sd[:, None, :]
        return values, np.asarray(possible)


@dataclass
class Sampler:
    final: Attempt
    proposals: list[Proposal] = field(default_factory=list)

    def __post_init__(self) -> None:
        objective = _objective(self.final)
        self.scale = SdScale(objective.parameters)
        self._next = _first_proposal(objective, self.scale)
        self._points, self._ofvs = np.empty((0, self._next.mean.size)), np.empty(0)
        self.weights = np.empty(0)

    def draw(self, count: int, rng: Generator) -> Floats:
        """The next round's possible draws, on the scale of `ini`. All rounds have one count."""
        points = self._next.draw(count, rng)
        values, possible = self.scale.values(points)
        self.proposals.append(self._next)
        self._points = np.concatenate([self._points, points[possible]])
        return values[possible]

    def add(self, ofvs: Floats) -> None:
        """Those of the last draws: infinite where the likelihood cannot be had."""
        self._ofvs = np.concatenate([self._ofvs, ofvs])
        if np.isfinite(self._ofvs).any():
            densities = [proposal.log_density(self._points) for proposal in self.proposals]
            logs = -self._ofvs / 2 - np.logaddexp.reduce(densities, axis=0)
            self.weights = _normalised(logs)
            self._next = self._fitted(logs)

    @property
    def effective(self) -> float:
        """How many independent draws from the likelihood these are worth."""
        return _effective(self.weights) if self.weights.size else 0.0

    @property
    def failed(self) -> int:
        return int(np.isinf(self._ofvs).sum())

    @property
    def draws(self) -> int:
        return len(self._points)

    def percentiles(self, shares: tuple[float, ...]) -> dict[str, list[float]]:
        parameters = self.scale.parameters
        values = self.scale.values(self._points)[0][:, parameters.free]
        found = np.quantile(values, shares, axis=0, weights=self.weights, method="inverted_cdf")
        return dict(zip(parameters.estimated, found.T.tolist(), strict=True))

    def _fitted(self, logs: Floats) -> Proposal:
        """Weights that rest on few draws are tempered, and the last proposal counts as more."""
        size, power = self._next.mean.size, 1.0
        while _effective(weights := _normalised(power * logs)) < 10 * size and power > 0.05:
            power *= 0.8
        mean = weights @ self._points
        scatter = (self._points - mean).T * weights @ (self._points - mean)
        share = 1 / (1 + _effective(weights) / size)
        before = self._next.factor @ self._next.factor.T
        covariance: Floats = (1 - share) * scatter + share * before
        return Proposal(mean, np.asarray(np.linalg.cholesky(covariance), dtype=np.float64))


def evaluated(final: Attempt, draws: Floats, number: int, _: Generator, __: Log) -> list[float]:
    """The OFVs of one share of the draws. Each starts from the modes at the estimates."""
    objective = _objective(final)
    with np.errstate(over="ignore", invalid="ignore"):
        return [
            objective(values).ofv for values in draws[(number - 1) * AT_ONCE : number * AT_ONCE]
        ]


def _objective(final: Attempt) -> Objective:
    return explored(final.structure.problem, final.job.at(final.result))


def _first_proposal(objective: Objective, scale: SdScale) -> Proposal:
    """From the expected information, which exists where the covariance step fails. Secants take it
    to the points' scale, since at a variance of 0 the tangent is upright."""
    parameters = objective.parameters
    start, free = parameters.start, np.flatnonzero(parameters.free)
    information = objective(start, informed=True).information
    assert information is not None
    root = 2**0.5 * inverse_root(information[np.ix_(free, free)], 1e-3, 1e-4)
    centre, steps = scale.point(start), np.linalg.norm(root, axis=1) / 2
    moved = (
        start + step * (np.arange(start.size) == k) for k, step in zip(free, steps, strict=True)
    )
    root = (np.array([scale.point(values) for values in moved]) - centre).T / steps @ root
    correlations = np.zeros(start.size, dtype=bool)
    for entries in parameters.free_blocks:
        correlations[entries[np.tril_indices(len(entries), -1)]] = True
    excess = correlations[free] * np.linalg.norm(root, axis=1) / WIDEST_CORRELATION
    root /= excess.clip(min=1)[:, None]
    covariance = root @ root.T
    return Proposal(centre, np.linalg.cholesky(covariance + np.diag(1e-6 * covariance.diagonal())))


def _normalised(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())


def _effective(weights: Floats) -> float:
    return float(1 / (weights @ weights))
