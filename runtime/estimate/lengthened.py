"""An event table with more rows: copies of its own, at other times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.job import Effect


class Lengthened(NamedTuple):
    table: EventTable
    source: Integers
    """For each row, the old one whose subject and covariates it has."""
    pattern: Integers
    """For each row, the old one that it is a copy of."""
    added: Flags

    @staticmethod
    def same(table: EventTable) -> Lengthened:
        rows = np.arange(len(table.events))
        return Lengthened(table, rows, rows, np.zeros(len(rows), dtype=bool))

    def then(self, more: Lengthened) -> Lengthened:
        """`more` lengthens this one's table."""
        added = more.added | self.added[more.pattern]
        return Lengthened(more.table, self.source[more.source], self.pattern[more.pattern], added)

    def effects(self, effects: Sequence[Effect]) -> tuple[Effect, ...]:
        return tuple(effect.take(self.source) for effect in effects)


def with_rows(
    table: EventTable,
    like: Integers,
    times: Floats,
    backward: bool = False,
    following: bool = False,
) -> tuple[Lengthened, Integers]:
    """With copies of these rows at these times, and where the copies stand: by their times, or
    if `following`, straight after their patterns.

    Each has the covariates that hold then: those of the row before, or with `backward`, after.
    """
    old, starts = table.events, table.starts
    pattern = np.concatenate([like, np.arange(len(old))])
    if following:
        rank = np.concatenate([like + 0.5, np.arange(len(old))])
    else:  # Times may run back at a reset, and such rows keep their order.
        clock = np.maximum.accumulate(table.subject + 1j * old["time"]).imag  # within a subject
        rank = np.concatenate([times, clock])
    order = np.lexsort((rank, table.subject[pattern]))
    pattern, added = pattern[order], order < len(like)
    subject = table.subject[pattern]
    source = np.cumsum(~added) - 1 + (added & backward)
    source = source.clip(starts[subject], starts[subject + 1] - 1)
    events, places = old[pattern], np.argsort(order)[: len(like)]
    events["time"][places] = times
    covariates = {key: column.take(source) for key, column in table.covariates.items()}
    new_starts = np.searchsorted(subject, np.arange(table.n_subjects + 1))
    longer = replace(table, events=events, starts=new_starts, covariates=covariates)
    return Lengthened(longer, source, pattern, added), places
