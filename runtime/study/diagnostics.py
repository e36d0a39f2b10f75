"""Checks of the generator: what it produced, beside what the spec asked for.

Each check is the mean of independent values whose expectation is known, so that a replicate
adds only a few sums, and the distance from the target has a standard error.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.families import has_error_model
from covaria.compiler.search.relation import level_text
from covaria.compiler.study.distributions import Categorical, moments
from covaria.compiler.study.formulas import covariates_read
from covaria.compiler.study.plan import Scenario
from covaria.compiler.study.population import Population
from covaria.compiler.study.truth import Truth
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.syntax import Number
from covaria.compiler.text.walk import names
from covaria.runtime.data.table import Covariate, Flags, Floats
from covaria.runtime.estimate.event_times import event_rows
from covaria.runtime.study.observe import chance_of_missing
from covaria.runtime.study.population import Columns, level_codes
from covaria.runtime.study.simulator import ROW, Trial
from covaria.runtime.study.summaries import Diagnostic
from covaria.runtime.study.tally import Tally

FEWEST = 200  # values; a skewed mean of fewer is too far from normal to judge
FALSE_ALARM = 0.01
"""The chance that a sound generator gets any flag in a study."""
MOST_GROUPS = 30  # levels of a covariate, or sampling times of an endpoint, that are told apart
MOST_CORRELATED = 12  # covariates, above which only the stated correlations are checked

Values = tuple[str, str, Floats, Floats | float | None]
"""A quantity, its subject, values whose mean estimates it, and their expectation if known."""
_moments = cache(moments)
_ERRORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "add": lambda true, recorded: recorded - true,
    "prop": lambda true, recorded: recorded / true - 1,
    "lnorm": lambda true, recorded: np.log(recorded / true),
}


class Check(NamedTuple):
    quantity: str
    name: str
    n: int
    excess: float
    """The sum of the values less their targets."""
    scatter: float
    target: float | None
    """The sum of the targets."""


def checks(scenario: Scenario, files: Sequence[Columns], trial: Trial) -> list[Check]:
    table = trial.schedule.table
    first = {key: column.take(table.starts[:-1]) for key, column in table.covariates.items()}
    first.pop(ROW, None)
    groups = (
        _drawn(scenario.population, first),
        _others(scenario.population, files, first),
        _etas(scenario.truth, trial.simulation.etas),
        _concentrations(scenario.truth, trial),
        _losses(scenario, trial),
        _errors(scenario, trial),
    )
    return [_summed(*values) for group in groups for values in group if values[2].size]


@dataclass
class Diagnostics:
    scenario: int
    _excess: dict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    _targets: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))

    def add(self, found: Iterable[Check]) -> None:
        for quantity, name, n, excess, scatter, target in found:
            self._excess[quantity, name].add(excess, n, scatter)
            if target is not None:
                self._targets[quantity, name] += target

    def rows(self) -> Iterator[Diagnostic]:
        for key, tally in self._excess.items():
            target = self._targets[key] / tally.n if key in self._targets else None
            value = tally.total / tally.n + (target or 0.0)
            yield Diagnostic(self.scenario, *key, value, target, tally.mean().se, tally.n)
            if target is None and key[0] == "mean" and tally.sd is not None:
                yield Diagnostic(
                    self.scenario, "variance", key[1], tally.sd**2, None, None, tally.n
                )


def flagged(rows: Sequence[Diagnostic]) -> list[Diagnostic]:
    """By Bonferroni's rule."""
    limit = -NormalDist().inv_cdf(FALSE_ALARM / 2 / max(len(rows), 1))
    return [
        row._replace(flagged=row.n >= FEWEST and abs(row.value - row.target) > limit * row.se)
        if row.target is not None and row.se
        else row
        for row in rows
    ]


def _summed(quantity: str, name: str, values: Floats, target: Floats | float | None) -> Check:
    excess = values - (0.0 if target is None else target)
    total = float(excess.sum())
    excess -= total / excess.size
    targets = None if target is None else float(values.sum()) - total
    return Check(quantity, name, excess.size, total, float(excess @ excess), targets)


def _drawn(population: Population, first: Mapping[str, Covariate]) -> Iterator[Values]:
    standard = {}
    for name, distribution in population.distributions.items():
        values, (mean, variance) = first[name.lower()].values, _moments(distribution)
        if isinstance(distribution, Categorical):
            has = values[:, None] == level_codes(distribution.levels)[0]
            for i, level in enumerate(distribution.levels[:MOST_GROUPS]):
                yield "share", f"{name} = {level}", has[:, i] * 1.0, distribution.shares[i]
            values = has.argmax(axis=1) * 1.0
        else:
            yield "mean", name, values, mean
            yield "variance", name, (values - mean) ** 2, variance
        standard[name] = (values - mean) / variance**0.5
    stated = {frozenset((c.first, c.second)): c.pearson for c in population.correlations}
    for a, b in combinations(standard, 2):
        if len(standard) <= MOST_CORRELATED or frozenset((a, b)) in stated:
            yield _correlation(a, b, standard[a], standard[b], stated.get(frozenset((a, b)), 0.0))


def _others(
    population: Population, files: Sequence[Columns], first: Mapping[str, Covariate]
) -> Iterator[Values]:
    for column in (column for columns in files for column in columns):
        values, source = _known(first[column.name.lower()].values), _known(column.values)
        for code, level in enumerate(column.levels[:MOST_GROUPS]):
            share = float(np.mean(source == code))
            yield "share", f"{column.name} = {level}", (values == code) * 1.0, share
        if source.size and not column.levels:
            yield "mean", column.name, values, float(source.mean())
            yield "variance", column.name, (values - source.mean()) ** 2, float(source.var())
    for columns in files:
        for one, other in combinations(_numbers(columns), 2):
            source = np.array([one.values, other.values])
            drawn = np.array([first[column.name.lower()].values for column in (one, other)])
            source, drawn = (both[:, ~np.isnan(both).any(axis=0)] for both in (source, drawn))
            if source.size and source.std(axis=1).all():
                x, y = ((drawn.T - source.mean(axis=1)) / source.std(axis=1)).T
                yield _correlation(one.name, other.name, x, y, float(np.corrcoef(*source)[0, 1]))
    for name in population.derived:
        own = first[name.lower()]
        yield "mean", name, _known(own.values), None
        for other in _numbers(
            [first[x.name.lower()] for x in covariates_read(population.derived[name])]
        ):
            both = np.array([own.values, other.values])
            both = both[:, ~np.isnan(both).any(axis=0)]
            if both.size and np.ptp(both, axis=1).all():  # one value for each replicate
                yield "correlation", f"{name}, {other.name}", np.corrcoef(both)[0, 1:], None


def _numbers(columns: Iterable[Covariate]) -> list[Covariate]:
    """Those that have a correlation: numbers, and factors of two levels."""
    distinct = {column.name: column for column in columns if len(column.levels) <= 2}
    return [*distinct.values()][:MOST_CORRELATED]


def _correlation(first: str, second: str, x: Floats, y: Floats, r: float) -> Values:
    """Of standardised values. The mean of these is Pearson's r to first order, and has no bias."""
    return "correlation", f"{first}, {second}", r + x * y - r * (x * x + y * y) / 2, r


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _etas(truth: Truth, etas: Mapping[str, Floats]) -> Iterator[Values]:
    for block in truth.model.omegas:
        for name, (row, column) in block.entries.items():
            if not block.occasion:
                products = etas[block.etas[row]] * etas[block.etas[column]]
                quantity = "variance" if row == column else "covariance"
                yield quantity, name, products, truth.values[name]


def _concentrations(truth: Truth, trial: Trial) -> Iterator[Values]:
    """Samples beside their individual predictions, on the scale where the error has mean 0."""
    events, simulation = trial.schedule.table.events, trial.simulation
    for number, endpoint in enumerate(truth.model.endpoints):
        rows = events["scored"] & (events["endpoint"] == number)
        if not has_error_model(endpoint):
            yield _outcomes(endpoint, trial, rows)
            continue
        rows &= simulation.dv != 0
        dv, ipred = simulation.dv[rows], simulation.ipred[rows]
        yield "share", f"{endpoint.name} above its prediction", (dv > ipred) * 1.0, 0.5
        if endpoint.transform not in ("none", "lnorm"):
            yield "mean", endpoint.name, dv, None
            continue
        name, sd = endpoint.name, _residual_sd(endpoint, truth.values, ipred)
        if endpoint.transform == "lnorm":
            name, dv, ipred = f"log {name}", np.log(dv), np.log(ipred)
        planned = trial.schedule.planned[rows]
        times = np.unique(planned["time"])
        if times.size <= MOST_GROUPS and trial.schedule.design.visits:
            for time in times.tolist():
                then = planned["time"] == time
                yield "mean", f"{name} at {level_text(time)}", dv[then], ipred[then]
        else:
            yield "mean", name, dv, ipred
        if sd is not None and endpoint.family == "normal":
            yield "variance", f"standardised residual of {name}", ((dv - ipred) / sd) ** 2, 1.0


def _outcomes(endpoint: Endpoint, trial: Trial, rows: Flags) -> Values:
    table, dv = trial.schedule.table, trial.simulation.dv[rows]
    if endpoint.family != "hazard":
        return "mean", endpoint.name, dv, trial.simulation.ipred[rows]
    counts = np.bincount(table.subject[rows], dv, table.n_subjects).astype(np.float64)
    return "mean", f"events of {endpoint.name} per subject", counts, None


def _residual_sd(endpoint: Endpoint, values: Mapping[str, float], f: Floats) -> Floats | None:
    """None where it depends on more than thetas."""
    parts = endpoint.add or Number(0.0), endpoint.prop or Number(0.0), endpoint.power or Number(1.0)
    if any(name not in values for part in parts for name in names(part)):
        return None
    add, prop, power = (evaluate_arrays(part, values) for part in parts)
    scaled = prop * np.abs(f) ** power
    sd: Floats = add + scaled if endpoint.combined1 else np.hypot(add, scaled)
    return sd if sd.all() else None


def _losses(scenario: Scenario, trial: Trial) -> Iterator[Values]:
    design, schedule, recorded = scenario.design, trial.schedule, trial.table
    for name, formula in design.missing.items():
        first = schedule.table.starts[:-1]
        had = ~np.isnan(schedule.table.covariate(name.name).values[first])
        lost = np.isnan(recorded.covariate(name.name).values[first]) * 1.0
        chance = chance_of_missing(formula, schedule.table)
        yield "share", f"{name.name} missing", lost[had], chance[had]
    dv, due = trial.simulation.dv, schedule.table.events["scored"]
    below = dv < schedule.planned["low"]
    if np.isfinite(schedule.planned["low"]).any():
        yield "share", "samples below the limit", below[due] * 1.0, None
    if design.settings.missed:
        due = due & ~event_rows(scenario.truth.model, schedule.table)
        missed = ~recorded.events["scored"][due & ~below]
        yield "share", "samples missed", missed * 1.0, design.settings.missed


def _errors(scenario: Scenario, trial: Trial) -> Iterator[Values]:
    """Recorded covariates beside the true ones, for those with one kind of error."""
    first, errors = trial.table.starts[:-1], scenario.design.errors
    kinds = Counter(error.covariate.name.lower() for error in errors)
    for error in (error for error in errors if kinds[error.covariate.name.lower()] == 1):
        name = error.covariate.name
        true, recorded = (t.covariate(name).values[first] for t in (trial.sampled, trial.table))
        known = ~np.isnan(true + recorded)
        if error.kind not in _ERRORS:
            yield "share", f"{name} misclassified", (true != recorded)[known] * 1.0, error.size
            continue
        known &= (true != 0) | (error.kind == "add")
        made = _ERRORS[error.kind](true[known], recorded[known])
        yield "mean", f"error of {name}", made, 0.0
        yield "variance", f"error of {name}", made**2, error.size**2
