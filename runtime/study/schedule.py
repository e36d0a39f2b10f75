"""The doses and sampling times of a replicate, from `design` or from a data set."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.settings.control import Control
from covaria.compiler.study.design import ARM, Design, Dose, Sample, Visit
from covaria.runtime.data.table import (
    DOSE,
    EVENT,
    OBSERVATION,
    OTHER,
    Covariate,
    EventTable,
    Flags,
    Floats,
    Integers,
)
from covaria.runtime.estimate.decorrelated import quantification_limits
from covaria.runtime.estimate.event_times import followed_up
from covaria.runtime.estimate.lengthened import Lengthened
from covaria.runtime.study.population import evaluate, level_codes

NO_VISIT = -1
PLANNED = np.dtype(
    [
        ("visit", "i8"),  # its line in `design`, or NO_VISIT
        ("repeats", "i8"),  # of a dose, after this row
        ("first", "?"),  # the dose is not itself a repeat
        ("time", "f8"),
        ("window", "f8"),
        ("low", "f8"),  # the limits of quantification
        ("high", "f8"),
    ]
)


@dataclass(frozen=True, eq=False)
class Schedule:
    """Subjects to copy: one for each arm, or those of a data set."""

    design: Design
    table: EventTable
    planned: np.ndarray[Any, np.dtype[np.void]]
    """Of dtype PLANNED, one for each row."""
    occasions: Sequence[str] = ()
    """The columns that count the design's occasions."""

    @property
    def subjects(self) -> int:
        return self.design.settings.subjects or self.table.n_subjects

    def enrolled(self, subjects: int, rng: Generator) -> "Schedule":
        """Arms are filled in their ratio. A data set is resampled, unless it is used whole."""
        if self.design.visits:
            chosen = _allocation(subjects, [*self.design.settings.arms.values()] or [1.0])
        elif self.design.settings.subjects:
            chosen = rng.integers(self.table.n_subjects, size=subjects)
        else:
            chosen = np.arange(subjects) % self.table.n_subjects
        names = tuple(map(str, range(1, subjects + 1)))
        table = replace(self.table.take(chosen), subjects=names, file="the simulated data")
        return replace(self, table=table, planned=self.planned.take(self.table.rows_of(chosen)))

    def carried_out(self, table: EventTable, rng: Generator) -> "Schedule":
        """With the amounts that `table`'s covariates give, and times drawn within their windows."""
        events, planned = table.events.copy(), self.planned
        for number, visit in enumerate(self.design.visits):
            if isinstance(visit.action, Dose):
                rows = planned["visit"] == number
                events["amount"][rows] = _amounts(visit.action, table)[rows]
        if planned["window"].any():
            earliest = np.maximum(planned["time"] - planned["window"], 0.0)
            events["time"] = rng.uniform(earliest, planned["time"] + planned["window"])
            order = np.lexsort((events["time"], table.subject))
            events, planned = events.take(order), planned.take(order)
            covariates = {key: column.take(order) for key, column in table.covariates.items()}
            drawn = planned["window"] > 0
            for key in map(str.lower, self.occasions):
                covariates[key].values[drawn] = _occasion(self.design, events["time"][drawn])
            table = replace(table, covariates=covariates)
        events["line"] = np.arange(events.size) + 2  # as in the file that a replicate is written to
        return replace(self, table=replace(table, events=events), planned=planned)

    def lengthened(self, longer: Lengthened, at_risk: Flags) -> "Schedule":
        """With a row for each event, and no sample after one that ends the risk."""
        events = self.table.events[longer.pattern]
        events["time"], events["line"] = longer.table.events["time"], np.arange(events.size) + 2
        events["scored"] &= longer.table.events["scored"] | ~at_risk
        table = replace(longer.table, events=events)
        return replace(self, table=table, planned=self.planned[longer.pattern])


def stated_schedule(design: Design, occasions: Sequence[str], control: Control) -> Schedule:
    """`occasions` names the columns that count them."""
    settings = design.settings
    arms = [_rows_of_arm(design, arm) for arm in settings.arms or [""]]
    sizes = [arm.size for arm in arms]
    planned = np.concatenate(arms)
    events = np.array([*map(_event, [*design.visits, None])], dtype=EVENT)[planned["visit"]]
    events["time"], events["repeats"] = planned["time"], planned["repeats"]
    events["steady"] *= planned["first"]
    planned["low"] = np.array(design.loq)[events["endpoint"]]
    occasion = _occasion(design, planned["time"])
    if control.covs_interpolation == "nocb":  # a row's value holds up to it, not from it
        occasion[planned["visit"] == NO_VISIT] -= 1
    columns = [Covariate(name, occasion) for name in occasions]
    if settings.arms:
        codes, levels = level_codes([*settings.arms])
        columns.append(Covariate(ARM, codes.repeat(sizes), levels))
    covariates = {column.name.lower(): column for column in columns}
    table = EventTable(events, np.append(0, np.cumsum(sizes)), ("",) * len(arms), covariates)
    return Schedule(design, table, planned, tuple(occasions))


def copied_schedule(design: Design, model: Model, table: EventTable) -> Schedule:
    table = followed_up(model, table).table
    events = table.events.copy()
    planned = np.zeros(events.size, PLANNED)
    planned["visit"], planned["time"] = NO_VISIT, events["time"]
    planned["low"], planned["high"] = (quantification_limits(table, side) for side in (1, -1))
    stated = np.array(design.loq)[events["endpoint"]]
    planned["low"] = np.where(np.isfinite(stated), stated, planned["low"])
    events["dv"][~np.isfinite(events["limit"])] = np.nan  # The rest tell which side LIMIT is on.
    events["censored"] = 0
    return Schedule(design, replace(table, events=events), planned)


def _rows_of_arm(design: Design, arm: str) -> np.ndarray[Any, np.dtype[np.void]]:
    """In order of time, and at one time in the order written. A row opens each new occasion."""
    changes = sorted({time for time in design.settings.occasions if time > 0})
    rows = [(NO_VISIT, 0, True, time, 0.0) for time in changes]
    actions = enumerate(visit.action for visit in design.visits)
    own = {number: action for number, action in actions if arm in action.arms or not action.arms}
    steady = {k: a.times for k, a in own.items() if isinstance(a, Dose) and a.steady == 1}
    resets = sorted([(np.inf, 0), *((t, k) for k, times in steady.items() for t in times)])
    earlier: list[float] = []
    for number, action in own.items():
        if isinstance(action, Sample):
            windows = np.broadcast_to(action.window, len(action.times))
            rows += [(number, 0, True, *at) for at in zip(action.times, windows, strict=True)]
        else:
            for start in action.times:
                end = resets[bisect(resets, (start, number))][0]  # it cancels later repeats
                train = _train(action, start, changes, earlier)
                rows += [(number, n, first, t, 0.0) for n, first, t in train if first or t < end]
        earlier += action.times
    planned = np.array([(*row, -np.inf, np.inf) for row in rows], dtype=PLANNED)
    return planned[planned["time"].argsort(kind="stable")]


def _train(
    dose: Dose, start: float, changes: Sequence[float], earlier: Sequence[float]
) -> Iterator[tuple[int, bool, float]]:
    """The repeats, whether it is the first, and the time, of each row of a dose.

    A repeat has the lag of its row and precedes any other row at its time. So it gets a row
    of its own in a new occasion, and at the time of an event that was written earlier.
    """
    times = {0: start}
    for time in [*changes, *earlier] if dose.repeats else ():
        steps = round((time - start) / dose.interval, 9)
        if 0 < steps <= dose.repeats and steps.is_integer():
            times[int(steps)] = time
        elif 0 < steps <= dose.repeats and time in changes:
            times.setdefault(ceil(steps), start + ceil(steps) * dose.interval)
    for k, following in pairwise([*sorted(times), dose.repeats + 1]):
        yield following - k - 1, k == 0, times[k]


def _occasion(design: Design, times: Floats) -> Floats:
    """From 1; what precedes them all is an occasion 0."""
    return np.searchsorted(sorted(design.settings.occasions), times, side="right").astype(float)


def _event(visit: Visit | None) -> np.ndarray[Any, np.dtype[np.void]]:
    event = np.zeros((), EVENT)
    event["dv"] = event["limit"] = np.nan
    if visit is None:
        event["kind"] = OTHER
    elif isinstance(visit.action, Sample):
        event["kind"], event["scored"], event["endpoint"] = OBSERVATION, True, visit.index
    else:
        event["kind"], event["compartment"] = DOSE, visit.index
        for name in ("rate", "duration", "steady", "interval"):
            event[name] = getattr(visit.action, name)
    return event


def _amounts(dose: Dose, table: EventTable) -> Floats:
    amounts = evaluate(dose.amount, table.covariates, table.events.size)
    if not (amounts >= 0).all():
        cause = "this amount is negative or missing for some subjects"
        remedy = "Correct it, or give its covariates a positive range in a population block."
        raise Refusal(cause, remedy, dose.amount.at)
    return amounts


def _allocation(subjects: int, ratio: list[float]) -> Integers:
    ends = np.round(np.cumsum(ratio) / sum(ratio) * subjects).astype(np.int64)
    return np.arange(len(ratio)).repeat(np.diff(ends, prepend=0))
