"""Predictions between the data's rows, so that an individual fit is a curve."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covaria.compiler.native.layout import PREDICTION
from covaria.runtime.data.table import EVENT, OBSERVATION, EventTable, Floats, Integers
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
    added = _added_rows(table, subjects)
    before = np.repeat(np.arange(len(added)), added + 1)
    place = np.arange(len(before)) - before.searchsorted(before)
    new, events = place > 0, table.events[before]
    blank = np.zeros((), EVENT)
    blank["kind"], blank["endpoint"] = OBSERVATION, endpoint
    blank["dv"] = blank["limit"] = np.nan
    events[new] = blank
    first, last = table.events["time"][before[new]], table.events["time"][before[new] + 1]
    share = (place[new] - 1) / (added[before[new]] - 1)
    events["time"][new] = np.minimum(first + share * (last - first), last)
    source = before + new * backward
    covariates = {key: column.take(source) for key, column in table.covariates.items()}
    starts = before.searchsorted(table.starts)
    dense = problem.with_table(replace(table, events=events, starts=starts, covariates=covariates))
    effects = [effect.take(source) for effect in attempt.job.effects]
    predictor = Predictor(dense, effects, attempt.result.estimates)
    etas = fitted.individuals.modes
    pred, ipred = (predictor.rows(e, strict=False)[:, PREDICTION] for e in (0 * etas, etas))
    time = np.where(new, events["time"], np.nan)
    for subject in subjects:
        rows = np.arange(starts[subject], starts[subject + 1])
        rows = rows[(new | events["reset"])[rows]]
        yield Curve(time[rows], pred[rows], ipred[rows])


def _added_rows(table: EventTable, subjects: Integers) -> Integers:
    """How many follow each row, from its time to that of the next."""
    added = np.zeros(len(table.events), dtype=np.int64)
    for subject in subjects:
        first, end = table.starts[subject : subject + 2]
        own = table.events[first:end]
        gaps = np.where(own["reset"][1:], 0, np.diff(own["time"]))
        if gaps.any():
            added[first : end - 1] = np.where(gaps > 0, 2 + POINTS * gaps // gaps.sum(), 0)
    return added
