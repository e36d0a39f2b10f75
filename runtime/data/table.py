"""The event table: checked data, as arrays with one entry per row."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

OBSERVATION, DOSE, OTHER = 0, 1, 2
MODELLED_RATE, MODELLED_DURATION = -1.0, -2.0

EVENT = np.dtype(
    [
        ("time", "f8"),
        ("kind", "i8"),  # OBSERVATION (scored or not), DOSE or OTHER
        ("reset", "?"),  # before the row acts: EVID 3 is a reset and OTHER, 4 a reset and DOSE
        ("off", "i8"),  # a bit for each compartment that is empty on the way to this row
        ("scored", "?"),  # an observation that enters the likelihood
        ("compartment", "i8"),  # of a dose, from 0
        ("amount", "f8"),
        ("rate", "f8"),  # > 0, MODELLED_RATE, MODELLED_DURATION, else 0
        ("duration", "f8"),  # DUR, else 0
        ("steady", "i8"),  # SS
        ("interval", "f8"),  # II, else 0
        ("repeats", "i8"),  # ADDL
        ("endpoint", "i8"),  # from 0, on every row: each is predicted
        ("dv", "f8"),
        ("censored", "i8"),  # CENS
        ("limit", "f8"),  # LIMIT, else NaN
        ("line", "i8"),  # in the file, for messages
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Covariate:
    """One value per row. Gaps are filled; NaN remains where a subject has no value at all."""

    name: str
    values: Floats
    levels: tuple[str, ...] = ()
    """For a column of text: its sorted levels, which `values` then index."""
    gaps: Flags | None = None
    """The rows that had no value of their own; None if there were none."""

    def take(self, rows: Integers) -> "Covariate":
        gaps = None if self.gaps is None else self.gaps[rows]
        return Covariate(self.name, self.values[rows], self.levels, gaps)

    def code(self, level: str) -> float:
        """How `values` hold this level, or this number; -1 for a level that the column lacks."""
        if not self.levels:
            return float(level)
        return float(self.levels.index(level)) if level in self.levels else -1.0

    def equals(self, level: str) -> Floats:
        """1 where the value is `level`, else 0; NaN where it is missing."""
        return np.where(np.isnan(self.values), np.nan, self.values == self.code(level))


@dataclass(frozen=True, eq=False)
class EventTable:
    events: NDArray[np.void]
    """Rows of dtype EVENT, in file order."""
    starts: Integers
    """Subject i has the rows from starts[i] to starts[i + 1]."""
    subjects: tuple[str, ...]
    covariates: Mapping[str, Covariate]
    """By lower-case name."""
    file: str = ""

    @property
    def n_subjects(self) -> int:
        return len(self.subjects)

    @property
    def observed(self) -> Flags:
        """The subjects that have an observation. Others add nothing to a likelihood."""
        return np.bincount(self.subject, self.events["scored"], self.n_subjects) > 0

    @property
    def n_observed(self) -> int:
        """The size of the sample, in subjects."""
        return int(self.observed.sum())

    @property
    def n_observations(self) -> int:
        return int(self.events["scored"].sum())

    @cached_property
    def subject(self) -> Integers:
        """Each row's, as an index into `subjects`."""
        return np.arange(self.n_subjects).repeat(np.diff(self.starts))

    def covariate(self, name: str) -> Covariate:
        return self.covariates[name.lower()]

    def rows_of(self, subjects: Integers) -> Integers:
        """The rows of these subjects, in their order. A subject may repeat."""
        sizes = np.diff(self.starts)[subjects]
        shifts = np.repeat(self.starts[subjects] - sizes.cumsum() + sizes, sizes)
        return np.asarray(shifts + np.arange(sizes.sum()))

    def take(self, subjects: Integers) -> "EventTable":
        """A table of these subjects, for resampling and cross-validation."""
        rows = self.rows_of(subjects)
        return EventTable(
            self.events.take(rows),  # Indexing copies field by field, ten times as slowly.
            np.append(0, np.diff(self.starts)[subjects].cumsum()),
            tuple(self.subjects[i] for i in subjects),
            {key: covariate.take(rows) for key, covariate in self.covariates.items()},
            self.file,
        )
