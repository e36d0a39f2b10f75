"""The design that a predictive check simulates: the data's rows, and more for events."""

from collections.abc import Sequence

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.runtime.data.table import EventTable, Floats, Integers
from covaria.runtime.estimate.event_times import followed_up
from covaria.runtime.estimate.lengthened import Lengthened, with_rows

TIMES = 24


def survival_times(time: Floats, exact: bool, bins: int | Sequence[float] | None) -> Floats:
    """Events that are only seen at visits are compared at those, if they are few."""
    if isinstance(bins, Sequence):
        return np.array(bins, dtype=np.float64)
    visits, count = np.unique(time), bins or TIMES
    if not exact and len(visits) <= count:
        return visits
    return np.linspace(0, visits[-1], count + 1, dtype=np.float64)[1:]


def design(model: Model, table: EventTable, times: dict[int, Floats], backward: bool) -> Lengthened:
    """Each subject's follow-up of these endpoints gets a row at each of their times."""
    found = followed_up(model, table)
    for endpoint, wanted in times.items():
        rows = scored_rows(found.table, endpoint)
        last = rows[np.diff(found.table.subject[rows], append=-1) != 0]
        whose, which = np.nonzero((wanted > 0) & (wanted < found.table.events["time"][last, None]))
        found = found.then(with_rows(found.table, last[whose], wanted[which], backward)[0])
    return found


def scored_rows(table: EventTable, endpoint: int) -> Integers:
    return np.flatnonzero(table.events["scored"] & (table.events["endpoint"] == endpoint))
