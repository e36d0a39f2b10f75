"""Draws the covariates of a replicate's subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.study.distributions import Categorical, Distribution
from covaria.compiler.study.formulas import covariates_read
from covaria.compiler.study.population import Population
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import rewritten
from covaria.runtime.data.table import Covariate, EventTable, Floats

Columns = Sequence[Covariate]
"""Covariates with one value for each subject of a file."""


def with_population(
    table: EventTable, population: Population, files: Sequence[Columns], rng: Generator
) -> EventTable:
    """The table with new covariates, which replace those of the same name."""
    n, subject = table.n_subjects, table.subject
    scores = rng.standard_normal((n, len(population.distributions))) @ population.score_factor.T
    drawn = [
        _covariate(name, distribution, scores[:, i])
        for i, (name, distribution) in enumerate(population.distributions.items())
    ]
    for columns in files:
        chosen = rng.integers(columns[0].values.size, size=n)
        drawn += [column.take(chosen) for column in columns]
    covariates = dict(table.covariates)
    covariates |= {column.name.lower(): column.take(subject) for column in drawn}
    for name, formula in population.derived.items():
        covariates[name.lower()] = Covariate(name, evaluate(formula, covariates, table.events.size))
    return replace(table, covariates=covariates)


def evaluate(formula: Expr, covariates: Mapping[str, Covariate], rows: int) -> Floats:
    """A formula's value on each row; NaN where a covariate that it reads is missing."""
    coded = rewritten(formula, lambda node: _level_as_number(node, covariates))
    read = {name.name: covariates[name.name.lower()].values for name in covariates_read(formula)}
    values = np.broadcast_to(evaluate_arrays(coded, read), rows)
    known = ~np.isnan(sum(read.values(), np.zeros(rows)))
    if not np.isfinite(values[known]).all():
        cause = f"{expression_text(formula)} has no finite value for some subjects"
        raise Refusal(cause, "Limit its covariates with min and max.", formula.at)
    return np.where(known, values, np.nan)


def _level_as_number(node: Expr, covariates: Mapping[str, Covariate]) -> Expr:
    match node:
        case Call("==" | "!=" as test, (Name(name) as factor, Text(level))):
            levels = covariates[name.lower()].levels
            if level not in levels:
                remedy = f"{nearest(level, levels)}It has {', '.join(levels) or 'only numbers'}."
                raise Refusal(f"{name} has no level {level}", remedy, node.at)
            return Call(test, (factor, Number(covariates[name.lower()].code(level))))
        case Call(_, args):
            for arg in args:
                column = covariates.get(arg.name.lower()) if isinstance(arg, Name) else None
                if column and column.levels:
                    remedy = f'Compare it with a level: {column.name} == "{column.levels[0]}".'
                    raise Refusal(f"{column.name} holds text, not numbers", remedy, arg.at)
    return node


def level_codes(levels: Sequence[str]) -> tuple[Floats, tuple[str, ...]]:
    """How a column holds these levels, and its `levels`, as if it had been read from a file."""
    try:
        return np.array(levels, dtype=np.float64), ()
    except ValueError:
        ordered = tuple(sorted(levels))
        return np.array([ordered.index(level) for level in levels], dtype=np.float64), ordered


def _covariate(name: str, distribution: Distribution, scores: Floats) -> Covariate:
    values = distribution.values(scores)
    if not isinstance(distribution, Categorical):
        return Covariate(name, values)
    codes, levels = level_codes(distribution.levels)
    return Covariate(name, codes[values.astype(int)], levels)
