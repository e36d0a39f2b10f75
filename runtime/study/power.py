"""The power of a single likelihood-ratio test, from the Fisher information of the true model.

With V the covariance of a relation's coefficients b among N subjects, the test on n subjects is
non-central chi-square with parameter (n / N) b' inv(V) b. V is the inverse of the summed score
products of a large simulated population, at the true values: no search and no fit enters it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.study.plan import Scenario
from covaria.compiler.text.syntax import Assign, Name, Statement
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.uncertainty import uncertainty
from covaria.runtime.search.criterion import chi_square_critical
from covaria.runtime.study.answers import tested_pairs
from covaria.runtime.study.pool import Pool
from covaria.runtime.study.replicate import Seeds
from covaria.runtime.study.simulator import TrialSimulator

REFERENCE_SUBJECTS = 10_000
REFERENCE_ROWS = 300_000

Noncentralities = dict[str, tuple[int, float]]
"""By relation: the degrees of freedom, and what one subject adds."""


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


def analytical_powers(simulators: Sequence[TrialSimulator], pool: Pool) -> list[list[Power]]:
    """Of each scenario. Those that differ only in their size share one population."""
    keys = [_without_size(simulator.scenario) for simulator in simulators]
    distinct = dict(zip(keys, simulators, strict=True))
    tasks = (partial(_per_subject, simulator) for simulator in distinct.values())
    found = dict(zip(distinct, pool(tasks), strict=True))
    return [[*_powers(one, found[key])] for key, one in zip(keys, simulators, strict=True)]


def _without_size(scenario: Scenario) -> tuple[str, int]:
    def kept(line: Statement) -> bool:
        return not (isinstance(line, Assign) and line.target == Name("subjects"))

    blocks = [
        replace(b, statements=tuple(filter(kept, b.statements))) if b.name == "design" else b
        for b in scenario.blocks
    ]
    return replace(scenario, blocks=tuple(blocks)).text, scenario.settings.seed


def _powers(simulator: TrialSimulator, found: Noncentralities) -> Iterator[Power]:
    """A relation has no figures where the information is singular."""
    settings = simulator.scenario.settings
    for relation in tested_pairs(simulator.scenario.truth):
        if relation not in found:
            yield Power(relation)
            continue
        df, each = found[relation]
        total = each * simulator.schedule.subjects
        needed = subjects_for(settings.power, each, df, settings.alpha)
        yield Power(relation, total, chi_square_power(total, df, settings.alpha), needed)


def _per_subject(simulator: TrialSimulator) -> Noncentralities:
    scenario, table = simulator.scenario, simulator.schedule.table
    truth, values = scenario.truth, scenario.truth.all_values
    if not tested_pairs(truth):
        return {}
    subjects = min(REFERENCE_SUBJECTS, REFERENCE_ROWS * table.n_subjects // table.events.size)
    subjects = table.n_subjects * ceil(max(subjects, 500) / table.n_subjects)
    method = "focei" if scenario.control.est == "saem" else scenario.control.est
    try:
        trial = simulator.trial(Seeds.of(scenario.settings.seed, {}).rng(0), subjects)
        control = replace(scenario.control, est=method, cov_method="s")
        problem = simulator.problem(trial.sampled, true=True, control=control)
    except Refusal:  # so large a population reaches into tails that the replicates may never meet
        return {}
    held = frozenset(name for effect in truth.active if effect.held for name in effect.coefficients)
    limit = FitResult("converged", None, values, (), 0)  # where a fit ends as the subjects grow
    found = uncertainty(problem, FitJob(trial.effects, values, held), limit)
    each = Noncentralities()
    for label, effects in tested_pairs(truth).items():
        names = [name for effect in effects for name in effect.coefficients]
        if found.covariance is not None and set(names) <= set(found.names):
            at, b = [found.names.index(name) for name in names], [values[name] for name in names]
            wald = float(b @ np.linalg.solve(found.covariance[np.ix_(at, at)], b))
            each[label] = len(names), wald / subjects
    return each
