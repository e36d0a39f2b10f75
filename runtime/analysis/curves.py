"""Predictions between the data's rows, so that an individual fit is a curve."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covaria.compiler.native.layout import PREDICTION
from covaria.runtime.data.table import EVENT, OBSERVATION, EventTable, Floats, Integers
from covaria.runtime.estimate.lengthened import with_rows
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.runs.fitted import Fitted

POINTS = 240


class Curve(NamedTuple):
    time: Floats
    """NaN where a reset breaks the line."""
    pred: Floats
    ipred: Floats


def curves(fitted: Fitted, subjects: Integers, endpoint: int) -> Iterator[Curve]:
    """All subjects stay in the table, so that the etas of occasions keep their places."""
    problem, attempt = fitted.inputs.problem, fitted.attempt
    table, backward = problem.table, problem.control.covs_interpolation == "nocb"
    longer, places = with_rows(table, *_added_rows(table, subjects), backward, following=True)
    events, starts, new = longer.table.events, longer.table.starts, longer.added
    blank = np.zeros(len(places), EVENT)
    blank["kind"], blank["endpoint"], blank["time"] = OBSERVATION, endpoint, events["time"][places]
    blank["dv"] = blank["limit"] = np.nan
    events[places] = blank
    effects = longer.effects(attempt.job.effects)
    predictor = Predictor(problem.with_table(longer.table), effects, attempt.result.estimates)
    etas = fitted.individuals.modes
    pred, ipred = (predictor.rows(e, strict=False)[:, PREDICTION] for e in (0 * etas, etas))
    time = np.where(new, events["time"], np.nan)
    for subject in subjects:
        rows = np.arange(starts[subject], starts[subject + 1])
        rows = rows[(new | events["reset"])[rows]]
        yield Curve(time[rows], pred[rows], ipred[rows])


def _added_rows(table: EventTable, subjects: Integers) -> tuple[Integers, Floats]:
    """The row that each follows, and its time: from that row's to that of the next."""
    added = np.zeros(len(table.events), dtype=np.int64)
    for subject in subjects:
        first, end = table.starts[subject : subject + 2]
        own = table.events[first:end]
        gaps = np.where(own["reset"][1:], 0, np.diff(own["time"]))
        if gaps.any():
            added[first : end - 1] = np.where(gaps > 0, 2 + POINTS * gaps // gaps.sum(), 0)
    rows, time = np.repeat(np.arange(len(added)), added), table.events["time"]
    share = (np.arange(len(rows)) - rows.searchsorted(rows)) / (added[rows] - 1)
    return rows, np.minimum(time[rows] + share * (time[rows + 1] - time[rows]), time[rows + 1])
