"""What a trial records of the truth: samples missed or under a limit, covariates wrong or lost."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.compiler.study.design import Design, Mismeasured
from covaria.compiler.text.syntax import Expr
from covaria.runtime.data.table import Covariate, EventTable, Flags, Floats
from covaria.runtime.study.population import evaluate
from covaria.runtime.study.schedule import Schedule

_NOISE: dict[str, Callable[[Floats, Floats], Floats]] = {
    "add": lambda value, error: value + error,
    "prop": lambda value, error: value * (1 + error),
    "lnorm": lambda value, error: value * np.exp(error),
}


def with_samples(schedule: Schedule, dv: Floats, certain: Flags, rng: Generator) -> EventTable:
    """The `certain` rows are never missed: they tell of events."""
    settings, planned = schedule.design.settings, schedule.planned
    events = schedule.table.events.copy()
    taken = events["scored"] & ((rng.random(dv.size) >= settings.missed) | certain)
    below, above = taken & (dv < planned["low"]), taken & (dv > planned["high"])
    if settings.below_loq == "drop":
        taken, below = taken & ~below, np.zeros_like(below)
    recorded = np.select([below, above, taken], [planned["low"], planned["high"], dv], np.nan)
    events["scored"], events["dv"], events["censored"] = taken, recorded, 1 * below - 1 * above
    return replace(schedule.table, events=events)


def with_recorded_covariates(table: EventTable, design: Design, rng: Generator) -> EventTable:
    """Errors and gaps are drawn once for each subject. Chances read the true values."""
    covariates, subject = dict(table.covariates), table.subject
    for error in design.errors:
        key = error.covariate.name.lower()
        values = _mismeasured(covariates[key], error, table, rng)
        covariates[key] = replace(covariates[key], values=values)
    for name, formula in design.missing.items():
        lost = rng.random(table.n_subjects) < chance_of_missing(formula, table)
        column = covariates[name.name.lower()]
        values = np.where(lost[subject], np.nan, column.values)
        covariates[name.name.lower()] = replace(column, values=values)
    return replace(table, covariates=covariates)


def chance_of_missing(formula: Expr, table: EventTable) -> Floats:
    chance = evaluate(formula, table.covariates, table.events.size)[table.starts[:-1]]
    if not ((chance >= 0) & (chance <= 1)).all():
        cause = "the chance of being missing is not between 0 and 1 for every subject"
        raise Refusal(cause, "Give a probability, such as expit(-2 + 0.03 * AGE).", formula.at)
    return chance


def _mismeasured(
    column: Covariate, error: Mismeasured, table: EventTable, rng: Generator
) -> Floats:
    n, subject = table.n_subjects, table.subject
    if error.kind in _NOISE:
        if column.levels:
            remedy = f"Write {column.name} ~ misclassified(0.05)."
            raise Refusal(f"{column.name} holds text, not numbers", remedy, error.covariate.at)
        return _NOISE[error.kind](column.values, rng.normal(0, error.size, n)[subject])
    known = ~np.isnan(column.values)
    levels = np.arange(len(column.levels)) if column.levels else np.unique(column.values[known])
    shift = (rng.random(n) < error.size) * rng.integers(1, max(levels.size, 2), n)
    moved = (np.searchsorted(levels, column.values) + shift[subject]) % levels.size
    return np.where(known, levels[moved], np.nan)
