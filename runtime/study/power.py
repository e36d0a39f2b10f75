"""The power of a single likelihood-ratio test, from the Fisher information of the true model.

With V the covariance of a relation's coefficients b among N subjects, the test on n subjects is
non-central chi-square with parameter (n / N) b' inv(V) b. V is the inverse of the summed score
products of a large simulated population, at the true values: no search and no fit enters it.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.uncertainty import uncertainty
from covaria.runtime.search.criterion import chi_square_critical
from covaria.runtime.study.answers import tested_pairs
from covaria.runtime.study.simulator import TrialSimulator

REFERENCE_SUBJECTS = 10_000
REFERENCE_ROWS = 300_000


class Power(NamedTuple):
    relation: str
    noncentrality: float | None = None
    power: float | None = None
    subjects: int | None = None
    """The fewest that give the study's target power."""


def chi_square_power(noncentrality: float, df: int, alpha: float) -> float:
    from scipy.special import chndtr

    return 1 - float(chndtr(chi_square_critical(alpha, df), df, min(noncentrality, 1e6)))


def subjects_for(power: float, per_subject: float, df: int, alpha: float) -> int:
    from scipy.special import chndtrinc

    return ceil(float(chndtrinc(chi_square_critical(alpha, df), df, 1 - power)) / per_subject)


def analytical_power(simulator: TrialSimulator, rng: Generator) -> list[Power]:
    """A relation has no figures where the information is singular."""
    settings, found = simulator.scenario.settings, {}
    for relation, df, each in _per_subject(simulator, rng):
        total = each * simulator.schedule.subjects
        needed = subjects_for(settings.power, each, df, settings.alpha)
        found[relation] = Power(
            relation, total, chi_square_power(total, df, settings.alpha), needed
        )
    return [found.get(label, Power(label)) for label in tested_pairs(simulator.scenario.truth)]


def _per_subject(simulator: TrialSimulator, rng: Generator) -> Iterator[tuple[str, int, float]]:
    scenario, table = simulator.scenario, simulator.schedule.table
    truth, values = scenario.truth, scenario.truth.all_values
    if not tested_pairs(truth):
        return
    subjects = min(REFERENCE_SUBJECTS, REFERENCE_ROWS * table.n_subjects // table.events.size)
    subjects = table.n_subjects * ceil(max(subjects, 500) / table.n_subjects)
    method = "focei" if scenario.control.est == "saem" else scenario.control.est
    try:
        trial = simulator.trial(rng, subjects)
        control = replace(scenario.control, est=method, cov_method="s")
        problem = simulator.problem(trial.sampled, true=True, control=control)
    except Refusal:  # so large a population reaches into tails that the replicates may never meet
        return
    held = frozenset(name for effect in truth.active if effect.held for name in effect.coefficients)
    limit = FitResult("converged", None, values, (), 0)  # where a fit ends as the subjects grow
    found = uncertainty(problem, FitJob(trial.effects, values, held), limit)
    for label, effects in tested_pairs(truth).items():
        names = [name for effect in effects for name in effect.coefficients]
        if found.covariance is not None and set(names) <= set(found.names):
            at, b = [found.names.index(name) for name in names], [values[name] for name in names]
            wald = float(b @ np.linalg.solve(found.covariance[np.ix_(at, at)], b))
            yield label, len(names), wald / subjects
