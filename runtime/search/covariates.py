"""What a data set says of one covariate: its centre or reference level, and what it lacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from covaria.compiler.search.relation import level_text
from covaria.runtime.data.table import Covariate, Floats, Integers


@dataclass(frozen=True, eq=False)
class Summary:
    name: str
    column: Covariate
    factor: bool
    by_subject: Floats
    """Each subject's median; NaN where it has no value."""
    typical: float
    """The median or the mode, which stands in for a missing value."""
    center: float
    """For a factor, the reference level's value in the column."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """The subjects that ever have each level, in sorted order."""
    reference: str = ""
    merged: tuple[str, ...] = ()
    """Levels so rare that they join the reference."""

    @property
    def missing(self) -> int:
        """Subjects without a value."""
        return int(np.isnan(self.by_subject).sum())

    @property
    def tested(self) -> list[str]:
        return [level for level in self.counts if level not in (self.reference, *self.merged)]

    def value_of(self, level: str) -> float:
        """A level as the column holds it."""
        return float(self.column.levels.index(level) if self.column.levels else level)


def continuous(
    name: str, column: Covariate, starts: Integers, center: float | None, digits: int | None = None
) -> Summary:
    by_subject = subject_medians(column, starts)
    known = np.sort(by_subject[~np.isnan(by_subject)])
    middle = (known[(known.size - 1) // 2] + known[known.size // 2]) / 2 if known.size else np.nan
    median = float(f"{middle:.15g}")  # a model's text should show 71.7, not 71.69999999999999
    median = median if digits is None else round(median, digits)
    return Summary(name, column, False, by_subject, median, median if center is None else center)


def factor(name: str, column: Covariate, starts: Integers, cutoff: float) -> Summary:
    by_subject = subject_medians(column, starts)
    held = _levels_held(column.values, starts)
    values, subjects = np.unique(held[~np.isnan(held)], return_counts=True)
    if not values.size:
        return Summary(name, column, True, by_subject, np.nan, np.nan)
    levels = [column.levels[int(x)] if column.levels else level_text(x) for x in values]
    counts = dict(zip(levels, subjects.tolist(), strict=True))
    mode, known = int(subjects.argmax()), np.count_nonzero(~np.isnan(by_subject))
    merged = tuple(k for k, n in counts.items() if n / known < cutoff and k != levels[mode])
    value = float(values[mode])
    return Summary(name, column, True, by_subject, value, value, counts, levels[mode], merged)


def subject_medians(column: Covariate, starts: Integers) -> Floats:
    """Over each subject's own values: the rows that were filled in do not count."""
    first = starts[:-1]
    if not changes_in_time(column.values, starts):
        return column.values[first]
    own = column.values if column.gaps is None else np.where(column.gaps, np.nan, column.values)
    sizes = np.maximum(1, np.add.reduceat(~np.isnan(own), first, dtype=np.int64))
    held = _sorted_within(own, starts)
    medians: Floats = (held[first + (sizes - 1) // 2] + held[first + sizes // 2]) / 2
    return medians


def changes_in_time(values: Floats, starts: Integers) -> bool:
    steps = np.abs(np.diff(values)) > 0
    steps[starts[1:-1] - 1] = False
    return bool(steps.any())


def pearson(x: Floats, y: Floats) -> float | None:
    """Over the places that have both values. None if they are under three, or one is constant."""
    both = ~np.isnan(x + y)
    if both.sum() < 3 or not (np.ptp(x[both]) and np.ptp(y[both])):
        return None
    return float(np.corrcoef(x[both], y[both])[0, 1])


def _levels_held(values: Floats, starts: Integers) -> Floats:
    """Each subject's distinct values, one subject after another."""
    if not changes_in_time(values, starts):
        return values[starts[:-1]]
    held = _sorted_within(values, starts)
    new = np.append(True, held[1:] != held[:-1])
    new[starts[:-1]] = True
    return held.compress(new)


def _sorted_within(values: Floats, starts: Integers) -> Floats:
    """Each subject's values in rising order, NaN last."""
    subject = np.repeat(np.arange(starts.size - 1), np.diff(starts))
    return values[np.lexsort((values, subject))]
