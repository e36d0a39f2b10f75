"""The 95% interval of each estimate, and of any function of the estimates."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import exp

import numpy as np

from covaria.compiler.model.coefficients import coefficients
from covaria.compiler.model.definition import Model
from covaria.runtime.estimate.job import Z_95, FitJob, FitResult, Uncertainty
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.profile import Profile

Ends = tuple[float, float]

ENDLESS = 1e6
"""Stands for the distance to an end that is infinite."""
LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Intervals:
    estimates: Mapping[str, float]
    ends: Mapping[str, Ends] = field(default_factory=dict)
    uncertainty: Uncertainty = field(default_factory=Uncertainty)
    """Only its correlations are used."""
    profiled: frozenset[str] = frozenset()

    def shift(self, gradient: Mapping[str, float], side: int) -> dict[str, float] | None:
        """What takes the estimates to one end of the interval of a function with this gradient.

        It is Wald's z S g / sqrt(g' S g), with each standard error in S recovered from the end of
        that estimate's interval which lies the same way (Zou and Donner 2008). So a function of
        one estimate has that estimate's interval. None if an estimate that matters has none.
        """
        names, found = list(gradient), self.uncertainty
        if not names or not self.ends.keys() >= {*names}:
            return None
        correlation = np.eye(len(names))
        known = [i for i, name in enumerate(names) if name in found.names]
        if known and found.covariance is not None:
            at = [found.names.index(names[i]) for i in known]
            correlation[np.ix_(known, known)] = found.correlation[np.ix_(at, at)]
        ends = (self.ends[name][int(side * slope > 0)] for name, slope in gradient.items())
        reach = np.abs(np.subtract([*ends], [self.estimates[name] for name in names]))
        reach = reach.clip(max=ENDLESS)
        moves = reach * [*gradient.values()]
        spread = max(float(moves @ correlation @ moves), 1e-300) ** 0.5
        return dict(
            zip(names, (side * reach * (correlation @ moves) / spread).tolist(), strict=True)
        )

    def around(self, value: float, gradient: Mapping[str, float]) -> Ends | None:
        """The interval of a function that is close to linear."""
        down, up = self.shift(gradient, -1), self.shift(gradient, 1)
        if down is None or up is None:
            return None
        lower, upper = (sum(gradient[k] * x for k, x in shift.items()) for shift in (down, up))
        return value + lower, value + upper


def intervals(problem: Problem, job: FitJob, result: FitResult, found: Uncertainty) -> Intervals:
    """Wald's, and for a coefficient whichever reaches further of Wald's and the profile's.

    The sandwich is too sure of a coefficient that few subjects inform, and the profile of one
    whose model lacks an eta. The profile's rise has Bartlett's factor for a regression on n
    subjects with p coefficients, n / (n - p - 1/2), which does what Student's t does there.
    """
    model, estimates = problem.model, result.estimates
    ends = wald_ends(model, estimates, found.se)
    owners = {**coefficients(model), **{effect.name: effect.parameter for effect in job.effects}}
    owners = {name: owner for name, owner in owners.items() if name in result.estimated}
    if not (result.converged and problem.control.cov_method):
        owners = {}
    if owners:
        profile, counts = Profile(problem, job, result, quick=True), Counter(owners.values())
        n = problem.table.n_observed
        for name, owner in owners.items():
            rise = Z_95**2 * (n / max(n - counts[owner] - 1.5, n / 4) if model.etas else 1)
            wald = Z_95 * found.se.get(name, 0.0)
            ends[name] = profile.end(name, -1, rise, wald), profile.end(name, 1, rise, wald)
    return Intervals(estimates, ends, found, frozenset(owners))


def wald_ends(
    model: Model, estimates: Mapping[str, float], errors: Mapping[str, float]
) -> dict[str, Ends]:
    positive = {*model.etas, *(theta.name for theta in model.thetas if theta.residual)}
    return {name: _wald(estimates[name], se, name in positive) for name, se in errors.items()}


def _wald(value: float, se: float, positive: bool) -> Ends:
    """On the log scale for a parameter that cannot be negative."""
    if positive and value > 0:
        factor = exp(min(Z_95 * se / value, LARGEST_EXPONENT))
        return value / factor, value * factor
    return value - Z_95 * se, value + Z_95 * se
