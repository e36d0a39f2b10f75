"""The predictive check that suits a design. The choice reads doses and PRED, and never DV."""

from collections.abc import Iterable
from math import log

import numpy as np

from covaria.runtime.analysis import doses
from covaria.runtime.analysis.bins import by_gaps
from covaria.runtime.analysis.strata import strata
from covaria.runtime.data.table import Covariate, EventTable, Floats, Integers

UNLIKE, MANY = 1.5, 0.2
"""Predictions that differ by this factor are unlike, and this share of the rows is many."""
WIDE_DOSES, FEWEST_SUBJECTS, FEWEST_ROWS = 3, 10, 60
"""Doses that span over this factor get strata, if each then has so many subjects and rows."""


def after_dose(table: EventTable, since: Floats, pred: Floats, rows: Integers) -> bool:
    """Peaks and troughs of repeated doses zigzag in time. A slow response does not."""
    dosed = rows[np.isfinite(since[rows])]
    if doses.follows_repeats(table, since)[rows].mean() <= MANY:
        return False
    if len(dosed) < (1 - MANY) * len(rows) or np.unique(since[dosed]).size < 3:
        return False
    subject = np.unique(table.subject[dosed], return_inverse=True)[1]
    ranks = np.unique(pred[dosed], return_inverse=True)[1]
    change = ranks - (np.bincount(subject, ranks) / np.bincount(subject))[subject]
    by_time, by_dose = (
        sum(change[members].sum() ** 2 / len(members) for members in by_gaps(x[dosed]))
        for x in (table.events["time"], since)
    )
    return bool(by_dose >= by_time / 2)


def dose_strata(table: EventTable, since: Floats | None, rows: Integers) -> list[Covariate]:
    """Correction levels the doses within a bin, but bins that hold other doses still zigzag.

    Against the time `since` a dose, so do bins that hold first doses and later ones.
    """
    largest, by_dose, by_order = doses.largest_doses(table)[rows], [], []
    if largest.max() > WIDE_DOSES * largest.min():
        for most in (doses.MOST_GROUPS, doses.RANGES):
            groups, values = doses.dose_groups(largest, most), np.full(len(table.events), np.nan)
            for k, members in enumerate(groups.values()):
                values[rows[members]] = k
            by_dose.append([Covariate("", values, tuple(groups))])
    if since is not None:
        later = doses.follows_later_dose(table, since).astype(np.float64)
        if MANY < later[rows].mean() < 1 - MANY:
            by_order.append([Covariate("", later, ("first dose", "later doses"))])

    def is_large(own: Integers) -> bool:
        return len(own) >= FEWEST_ROWS and np.unique(table.subject[own]).size >= FEWEST_SUBJECTS

    options = [*(a + b for a in by_dose for b in by_order), *by_dose, *by_order]
    return next((by for by in options if all(map(is_large, strata(by, rows).values()))), [])


def corrected(pred: Floats, bins: Iterable[Integers], logged: bool) -> bool:
    """Whether many rows are predicted far from their bin's median, as other doses are."""
    unlike = total = 0
    for members in bins:
        own = pred[members]
        middle = np.median(own)
        near = log(UNLIKE) if logged else (UNLIKE - 1) * np.minimum(abs(own), abs(middle))
        unlike, total = unlike + int((abs(own - middle) > near).sum()), total + len(own)
    return unlike > MANY * total
