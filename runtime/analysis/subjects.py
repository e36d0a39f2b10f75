"""What the data say of each subject: its covariates, and how well it is fitted."""

from collections.abc import Iterable, Iterator

import numpy as np

from covaria.compiler.settings.data import EVENT_COLUMNS
from covaria.runtime.analysis.strata import column_of
from covaria.runtime.data.table import Covariate, EventTable, Flags, Floats, Integers
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.search.covariates import Summary, continuous, factor

MOST_LEVELS = 12
FEWEST_NUMBERS = 5
"""A column with fewer values, all of them whole, is a factor."""


def summaries(inputs: Inputs, others: Iterable[Covariate] = ()) -> dict[str, Summary]:
    """By lower-case name, each covariate as the search reads it, or else as its values look."""
    table = inputs.dataset.table
    searched = inputs.scope.summaries.values() if inputs.plan else ()
    found = {summary.name.lower(): summary for summary in searched}
    for column in (*table.covariates.values(), *others):
        values = np.unique(column.values[~np.isnan(column.values)])
        coding = values.size <= 2 or (values.size < FEWEST_NUMBERS and not (values % 1).any())
        found.setdefault(
            column.name.lower(),
            factor(column.name, column, table.starts, 0)
            if column.levels or coding
            else continuous(column.name, column, table.starts, None),
        )
    return found


def subject_covariates(inputs: Inputs) -> list[Summary]:
    """Those of the search and the model, then the other columns that are constant in a subject."""
    found = summaries(inputs, _other_columns(inputs)).values()
    return [s for s in found if np.unique(s.by_subject[~np.isnan(s.by_subject)]).size > 1]


def by_misfit(table: EventTable, rows: Flags, iwres: Floats) -> Integers:
    """The subjects that have any of these rows, by their mean squared IWRES from the lowest."""
    counts = np.add.reduceat(rows, table.starts[:-1], dtype=np.int64)
    squares = np.add.reduceat(np.where(rows, np.nan_to_num(iwres), 0) ** 2, table.starts[:-1])
    subjects = np.flatnonzero(counts)
    return subjects[np.argsort(squares[subjects] / counts[subjects], kind="stable")]


def _other_columns(inputs: Inputs) -> Iterator[Covariate]:
    table, settings = inputs.dataset.table, inputs.spec.data
    skipped = {*EVENT_COLUMNS, *table.covariates, *map(str.lower, settings.ignore)}
    for key in inputs.dataset.sheet.columns:
        if key not in skipped:
            column = column_of(inputs.dataset, key)
            ends = (pick.reduceat(column.values, table.starts[:-1]) for pick in (np.fmin, np.fmax))
            if len(column.levels) <= MOST_LEVELS and not np.less(*ends).any():
                yield column
