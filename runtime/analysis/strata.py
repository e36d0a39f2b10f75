"""Any column of the data by row, and the rows in groups by its values."""

from collections.abc import Sequence

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.search.relation import level_text
from covaria.runtime.analysis.bins import by_count
from covaria.runtime.data.covariates import filled
from covaria.runtime.data.load import Dataset
from covaria.runtime.data.sheet import Column
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import Covariate, Integers

MOST_VALUES, PARTS = 12, 4
"""A column of numbers with more values is cut into so many ranges of about equal size."""
MOST_STRATA = 36
FEWEST_IN_STRATUM = 5
"""On average. Resampling within strata of k subjects loses 1 / k of the variance."""


def column_of(dataset: Dataset, name: str, others: Sequence[str] = ()) -> Covariate:
    """Gaps take the subject's last value. `others` are the names that could be meant instead."""
    column, table = _named(dataset, name, others), dataset.table
    levels, index = column.levels() if column.is_text.any() else ((), None)
    values = column.numbers if index is None else np.where(index < 0, np.nan, index)
    values = np.where(np.isinf(values), np.nan, values)
    return Covariate(column.name, filled(values, Subjects(table.subjects, table.starts)), levels)


def strata(columns: Sequence[Covariate], rows: Integers) -> dict[str, Integers]:
    """These rows by the columns' values, under labels such as `DOSE 10, SEX f`."""
    found = {"": rows}
    for column in columns:
        groups = _groups(column, rows)
        found = {
            f"{before}, {label}".removeprefix(", "): both
            for before, some in found.items()
            for label, others in groups.items()
            if (both := np.intersect1d(some, others, assume_unique=True)).size
        }
        if len(found) > MOST_STRATA:
            raise _too_many(column)
    return found


def subject_strata(dataset: Dataset, names: Sequence[str]) -> list[Integers]:
    """To resample within: the subjects that share a value, or its lack, in each of the columns."""
    table, count = dataset.table, dataset.table.n_subjects
    levels = [np.zeros(count, dtype=np.int64)]
    for name in names:
        index = _named(dataset, name).levels()[1]
        levels.append(np.maximum.reduceat(index, table.starts[:-1]))
        if ((index >= 0) & (index != levels[-1][table.subject])).any():
            raise Refusal(f"{name} changes within a subject", "Stratify by a column that does not.")
    _, stratum = np.unique(np.array(levels), axis=1, return_inverse=True)
    found = [np.flatnonzero(stratum.ravel() == k) for k in range(stratum.max() + 1)]
    if len(found) > max(count / FEWEST_IN_STRATUM, 1):
        cause = f"{count} subjects in {len(found)} strata are too few in a stratum to resample"
        raise Refusal(cause, "Stratify by a column with few values, such as a study or an arm.")
    return found


def _named(dataset: Dataset, name: str, others: Sequence[str] = ()) -> Column:
    if (column := dataset.sheet.columns.get(name.lower())) is None:
        known = [*dataset.sheet.names, *others]
        remedy = f"{nearest(name, known)}Name one of {', '.join(known[:30])}."
        raise Refusal(f"the data have no column {name}", remedy)
    return column


def _groups(column: Covariate, rows: Integers) -> dict[str, Integers]:
    known = rows[~np.isnan(column.values[rows])]
    values, found = column.values[known], {}
    count = np.unique(values).size
    if column.levels and count > MOST_STRATA:
        raise _too_many(column)
    parts = count if column.levels or count <= MOST_VALUES else PARTS
    for members in by_count(values, parts) if count else ():
        ends = dict.fromkeys((values[members].min(), values[members].max()))
        texts = (column.levels[int(x)] if column.levels else level_text(x) for x in ends)
        found[f"{column.name} {' to '.join(texts)}".lstrip()] = known[members]
    return found | {f"without {column.name}": np.setdiff1d(rows, known, assume_unique=True)}


def _too_many(column: Covariate) -> Refusal:
    cause = f"with {column.name} there are over {MOST_STRATA} strata"
    return Refusal(cause, "Stratify by fewer columns, or by one with fewer levels.")
