"""What the data say of each subject: the covariates that describe them."""

from collections.abc import Iterator

import numpy as np

from covaria.compiler.settings.data import EVENT_COLUMNS
from covaria.runtime.data.table import Covariate
from covaria.runtime.display import Table, figure
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.search.covariates import Summary, continuous, factor

MOST_LEVELS = 12
FEWEST_NUMBERS = 5
"""A numeric column with fewer values is shown as a factor."""


def subject_covariates(inputs: Inputs) -> list[Summary]:
    """Those of the search and the model, then the other columns that are constant in a subject."""
    table = inputs.dataset.table
    searched = inputs.scope.summaries.values() if inputs.plan else ()
    found = {summary.name.lower(): summary for summary in searched}
    for column in (*table.covariates.values(), *_other_columns(inputs)):
        few = np.unique(column.values[~np.isnan(column.values)]).size < FEWEST_NUMBERS
        found.setdefault(
            column.name.lower(),
            factor(column.name, column, table.starts, 0)
            if column.levels or few
            else continuous(column.name, column, table.starts, None),
        )
    return [s for s in found.values() if np.unique(s.by_subject[~np.isnan(s.by_subject)]).size > 1]


def covariate_table(summaries: list[Summary]) -> Table:
    rows = [(summary.name, _spread(summary), f"{summary.missing:,}") for summary in summaries]
    title = "Covariates over subjects: the median and range, or the subjects at each level"
    return Table(title, ("covariate", "values", "subjects without a value"), "<<>", rows)


def _spread(summary: Summary) -> str:
    if summary.factor:
        total = summary.by_subject.size
        counts = summary.counts.items()
        return "; ".join(f"{level}: {n:,} ({100 * n / total:.0f}%)" for level, n in counts)
    low, middle, high = (figure(x, 3) for x in np.nanpercentile(summary.by_subject, (0, 50, 100)))
    return f"{middle} ({low} to {high})"


def _other_columns(inputs: Inputs) -> Iterator[Covariate]:
    table, settings = inputs.dataset.table, inputs.spec.data
    skipped = {*EVENT_COLUMNS, *table.covariates, *map(str.lower, settings.ignore)}
    for key, column in inputs.dataset.sheet.columns.items():
        if key in skipped:
            continue
        levels, codes = column.levels() if column.is_text.any() else ((), None)
        values = column.numbers if codes is None else np.where(codes < 0, np.nan, codes)
        values = np.where(
            np.isinf(values) | (column.numbers == settings.missing_token), np.nan, values
        )
        ends = (pick.reduceat(values, table.starts[:-1]) for pick in (np.fmin, np.fmax))
        lowest, highest = ends
        if len(levels) <= MOST_LEVELS and not (lowest < highest).any():
            yield Covariate(column.name, highest[table.subject], levels)
