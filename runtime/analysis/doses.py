"""Where each row stands among a subject's doses."""

import numpy as np

from covaria.runtime.analysis.bins import by_count
from covaria.runtime.data.table import DOSE, EventTable, Flags, Floats, Integers

MOST_GROUPS, RANGES = 6, 3
"""More dose levels than the first are shown as so many ranges."""


def period_starts(table: EventTable) -> Flags:
    """Each subject's first row, and its resets."""
    starts: Flags = table.events["reset"].copy()
    starts[table.starts[:-1]] = True
    return starts


def follows_repeats(table: EventTable, after_dose: Floats) -> Flags:
    """The rows whose time after dose is not their time, less one start that all subjects share."""
    dosed_at = table.events["time"] - after_dose
    first = np.nanmin(dosed_at) if np.isfinite(dosed_at).any() else 0.0
    return np.asarray(np.isfinite(dosed_at) & ~np.isclose(dosed_at, first, atol=1e-9))


def follows_later_dose(table: EventTable, after_dose: Floats) -> Flags:
    """The rows after a dose that is not the first of its period, or that is at steady state."""
    starts = period_starts(table)
    first, period = np.flatnonzero(starts), starts.cumsum() - 1
    dosed_at, steady = table.events["time"] - after_dose, table.events["steady"] > 0
    later = dosed_at > np.fmin.reduceat(dosed_at, first)[period] + 1e-6
    so_far = steady.cumsum()
    return np.asarray(later | (so_far > (so_far - steady)[first][period]))


def largest_doses(table: EventTable) -> Floats:
    """For each row, its subject's."""
    amounts = np.where(table.events["kind"] == DOSE, table.events["amount"], 0.0)
    return np.asarray(np.maximum.reduceat(amounts, table.starts[:-1])[table.subject])


def dose_groups(doses: Floats, most: int = MOST_GROUPS) -> dict[str, Integers]:
    """Places by their dose. A lone group has no name."""
    levels, found = np.unique(doses).size, {}
    for members in by_count(doses, levels if levels <= most else RANGES):
        ends = dict.fromkeys(f"{x:g}" for x in (doses[members].min(), doses[members].max()))
        found[f"Dose {' to '.join(ends)}" * (levels > 1)] = members
    return found
