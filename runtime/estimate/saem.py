"""SAEM: stochastic approximation of EM, with a scoring step as the M step for thetas.

Omega follows the mean of eta eta' over the chains. The other parameters take a Fisher-scoring step
on the complete-data likelihood in which the etas are free to absorb the change. For a mu-referenced
theta that is the usual regression on the individual parameters, and it serves just as well for a
theta with no eta or one that is not mu-referenced, where plain EM hardly moves.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from covaria.compiler.settings.control import Control
from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import MOVES, QUADRATURE, Chains
from covaria.runtime.estimate.coordinates import Coordinates
from covaria.runtime.estimate.descent import Approach, descend
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.nodes import integration_rule
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.scaled import pseudo_inverse
from covaria.runtime.estimate.threads import Threads
from covaria.runtime.estimate.workspace import omega_of

SETTLING = 2
"""Iterations that only move the chains."""
COOLING = 0.9
"""In the first half of the burn-in, a variance keeps at least this share per iteration."""
WINDOW = 10
BURNT_IN, AVERAGED = 0.7, 0.1
"""Standard errors between the means of two windows of iterations, at which each phase ends."""
REFRESH = 5
"""Iterations between updates of the information."""


def ofv_error(objective: Objective, values: Floats, ofv: float) -> float:
    """The standard error of an integrated OFV, from a rule with other nodes."""
    problem = objective.problem
    rule = integration_rule(len(problem.arrays.eta_names), check=True)
    other = Objective(problem, objective.parameters, QUADRATURE, rule)
    objective.accept()
    other.resume(objective.modes)
    gap = other(values).ofv - ofv
    return math.inf if gap == math.inf else abs(gap) / math.sqrt(2)


def saem(objective: Objective) -> Floats:
    """A start for the integrated OFV. The chains know no subpopulations, so FOCEi serves there."""
    if objective.problem.model.subpopulations > 1:
        return descend(objective, objective.parameters.start, FitJob(), Approach()).values
    control, sampler = objective.problem.control, _Sampler(objective)
    with suppress(np.linalg.LinAlgError):  # from an absurd start; the refinement takes over
        _iterate(sampler, control)
    return sampler.values


def _iterate(sampler: "_Sampler", control: Control) -> None:
    sampler.simulate(adaptation=0.0, informed=True)
    sampler.refresh(weight=1.0)
    for _ in range(SETTLING):
        sampler.simulate(adaptation=0.4, informed=False)
    for iteration in _until_still(sampler, control.n_burn, BURNT_IN):
        cooling = COOLING if iteration < control.n_burn / 2 else 0.0
        sampler.iterate(iteration, burning=True, gain=1.0, cooling=cooling)
    for iteration in _until_still(sampler, control.n_em, AVERAGED):
        sampler.iterate(iteration, burning=False, gain=(iteration + 2) ** -0.85, cooling=0.0)


def _until_still(sampler: "_Sampler", most: int, limit: float) -> Iterator[int]:
    """Iterations, until a window's means are within so many standard errors of the last one's."""
    before, total = math.inf + sampler.values, 0 * sampler.values
    for iteration in range(most):
        yield iteration
        total += sampler.values / WINDOW
        if iteration % WINDOW == WINDOW - 1:
            if (np.abs(total - before) <= limit * sampler.errors()).all():
                return
            before, total = total, 0 * total


def _opposing(chains: int) -> Floats:
    """Mixes the chains' standard normal draws into ones that sum to 0. Each chain is as it would be
    alone, and their mean is less noisy."""
    if chains == 1:
        return np.eye(1)
    return (np.eye(chains) - 1 / chains) * math.sqrt(chains / (chains - 1))


class _Sampler:
    """Shapes: n subjects, c chains, q etas, d directions, k free thetas and coefficients."""

    def __init__(self, objective: Objective) -> None:
        problem, parameters, self.wiring = objective.problem, objective.parameters, objective.wiring
        self.parameters, self.values, self.fault = parameters, self.wiring.values, objective.fault
        q = len(problem.arrays.eta_names)
        self.rng = np.random.default_rng(problem.control.seed)
        self.free = np.flatnonzero(parameters.free[: parameters.n_means])
        coordinates = Coordinates(parameters, parameters.start)
        self.positive = np.array(coordinates.linear_below[: len(self.free)]) > 0
        self.reach = coordinates.reach[: len(self.free)]
        self.floor = parameters.lower[self.free]
        self.residual = parameters.residual[self.free]
        self.entry = self.wiring.omega_entry
        sizes = {"chain": problem.control.chains, "draw": MOVES * q}
        self.chains = Chains({**self.wiring.sizes, **sizes}, marginal=objective.marginal)
        self.chains.strides[:] = 1.0
        self.opposing = _opposing(problem.control.chains)
        variances = [k for k in self.entry.diagonal() if parameters.free[k]]
        # Chains cannot leave a variance of 0.
        self.values[variances] = np.maximum(self.values, 0.1 * parameters.ini)[variances]
        if objective(self.values).ofv < math.inf:  # chains start at the modes, where there are any
            objective.accept()
            self.chains.etas[:] = objective.etas[:, None]
        self.threads = Threads("sample", self.chains, problem.control.threads)
        self.information: Floats | None = None

    def iterate(self, iteration: int, burning: bool, gain: float, cooling: float) -> None:
        informed = iteration % REFRESH == 0
        self.simulate(adaptation=0.4 if burning else 0.0, informed=informed)
        if informed:
            self.refresh(weight=0.5 if burning else 0.1)
        self.maximise(gain, cooling)

    def errors(self) -> Floats:
        """Rough standard errors of all parameters. A variance near 0 is measured by its start."""
        errors = np.full(len(self.values), math.inf)
        errors[self.free] = np.sqrt(np.abs(self.covariance.diagonal()))
        sd = np.sqrt(np.maximum(self.values, 0.1 * self.parameters.ini)[self.entry.diagonal()])
        used = self.entry >= 0
        errors[self.entry[used]] = np.outer(sd, sd)[used] * math.sqrt(4 / len(self.fault))
        return errors

    def simulate(self, adaptation: float, informed: bool) -> None:
        normals = self.chains.normals
        np.matmul(self.opposing, self.rng.standard_normal(normals.shape), out=normals)
        self.rng.standard_exponential(out=self.chains.thresholds)
        self.chains.thresholds *= 2
        self.threads.run(adaptation=adaptation, informed=informed)

    def refresh(self, weight: float) -> None:
        """How the etas follow a change of the parameters, and the information that is then left."""
        latest, q = self.chains.information.clip(-1e100, 1e100), len(self.entry)
        self.information = information = (
            latest
            if self.information is None
            else self.information + weight * (latest - self.information)
        )
        self.chains.precision[:] = information[:, :q, :q]
        direction, omega = self.wiring.direction[self.free], omega_of(self.wiring)
        rates = self.chains.sensitivity[:, self.free]
        cross = information[:, :q, direction] * rates[:, None]  # [n, q, k]
        own = information[:, direction][:, :, direction] * rates[:, None] * rates[:, :, None]
        # (omega⁻¹ + J)⁻¹ J_eta,theta = omega pull, with no inverse of omega
        pull = np.linalg.solve(np.eye(q) + information[:, :q, :q] @ omega, cross)
        self.follow = omega @ pull
        # The score is linear in each subject's slopes and in the sum of its chains' etas.
        n, chains, d = *self.chains.etas.shape[:2], information.shape[1]
        direct = (np.arange(d)[:, None] == direction) * rates[:, None]
        direct[:, :q] -= self.follow
        self.scoring = np.hstack((direct, -pull / chains)).reshape(n * (d + q), len(self.free))
        left = (own - cross.transpose(0, 2, 1) @ self.follow).sum(axis=0)
        self.covariance = pseudo_inverse(left, 1e-6)

    def maximise(self, gain: float, cooling: float) -> None:
        chains, values = self.chains, self.values
        usable = (self.fault == 0)[:, None]
        slopes = 0.5 * chains.slopes * usable
        state = np.hstack((slopes, chains.etas.sum(axis=1) * usable))
        score = state.ravel() @ self.scoring
        now, step = values[self.free], -gain * self.covariance @ score
        room = np.where(
            self.positive, 0.4 * np.maximum(now - self.floor, 1e-3 * np.abs(now)), 0.3 * self.reach
        )
        step = np.where(np.isnan(step), 0.0, step).clip(-room, room)
        least = np.maximum(self.floor, np.where(self.residual, math.sqrt(cooling) * now, -np.inf))
        values[self.free] = (now + step).clip(least, self.parameters.upper[self.free])
        chains.etas -= (self.follow @ (values[self.free] - now))[:, None]
        self._update_omega(gain, cooling)

    def _update_omega(self, gain: float, cooling: float) -> None:
        etas, values, used = self.chains.etas, self.values, self.entry >= 0
        flat = etas.reshape(len(etas) * etas.shape[1], -1)
        places, size = self.entry[used], len(values)
        counts = np.bincount(places, minlength=size) * len(flat)
        moments = np.bincount(places, (flat.T @ flat)[used], size) / np.maximum(counts, 1)
        target = values + gain * (moments - values)
        variances = self.entry.diagonal()
        target[variances] = np.maximum(target[variances], cooling * values[variances])
        np.copyto(values, target, where=(counts > 0) & self.parameters.free)
