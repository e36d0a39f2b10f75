"""The doses and sampling times of a replicate, from `design` or from a data set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.compiler.study.design import ARM, Design, Dose, Sample, Visit
from covaria.compiler.study.plan import Scenario
from covaria.runtime.data.table import (
    DOSE,
    EVENT,
    OBSERVATION,
    Covariate,
    EventTable,
    Floats,
    Integers,
)
from covaria.runtime.study.population import evaluate, level_codes

PLANNED = np.dtype(
    [
        ("visit", "i8"),  # its line in `design`, or -1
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
        return Schedule(self.design, table, self.planned[self.table.rows_of(chosen)])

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
            events, planned = events[order], planned[order]
            covariates = {key: column.take(order) for key, column in table.covariates.items()}
            table = replace(table, covariates=covariates)
        events["line"] = np.arange(events.size) + 2  # as in the file that a replicate is written to
        return Schedule(self.design, replace(table, events=events), planned)


def stated_schedule(scenario: Scenario) -> Schedule:
    design, settings = scenario.design, scenario.design.settings
    arms = [_rows_of_arm(design, arm) for arm in settings.arms or [""]]
    sizes = [arm.size for arm in arms]
    planned = np.concatenate(arms)
    events = np.array([_event(visit) for visit in design.visits], dtype=EVENT)[planned["visit"]]
    events["time"] = planned["time"]
    planned["low"] = np.array(design.loq)[events["endpoint"]]
    occasion = np.searchsorted(sorted(settings.occasions), planned["time"], side="right")
    columns = [Covariate(name, occasion.astype(np.float64)) for name in scenario.occasions]
    if settings.arms:
        codes, levels = level_codes([*settings.arms])
        columns.append(Covariate(ARM, codes.repeat(sizes), levels))
    covariates = {column.name.lower(): column for column in columns}
    table = EventTable(events, np.append(0, np.cumsum(sizes)), ("",) * len(arms), covariates)
    return Schedule(design, table, planned)


def copied_schedule(design: Design, table: EventTable) -> Schedule:
    """A censored row keeps its limit. Other rows get the widest that their endpoint shows."""
    events = table.events.copy()
    planned = np.zeros(events.size, PLANNED)
    planned["visit"], planned["time"] = -1, events["time"]
    for side, sign in (("low", 1), ("high", -1)):
        censored = events["scored"] & (events["censored"] == sign)
        widest = np.full(len(design.loq), np.inf)
        np.minimum.at(widest, events["endpoint"][censored], sign * events["dv"][censored])
        usual = sign * np.where(np.isinf(widest), -np.inf, widest)
        planned[side] = np.where(censored, events["dv"], usual[events["endpoint"]])
    stated = np.array(design.loq)[events["endpoint"]]
    planned["low"] = np.where(np.isfinite(stated), stated, planned["low"])
    events["dv"], events["censored"] = np.nan, 0
    return Schedule(design, replace(table, events=events), planned)


def _rows_of_arm(design: Design, arm: str) -> np.ndarray[Any, np.dtype[np.void]]:
    """In order of time, and at one time in the order written."""
    rows = [
        (number, time, window, -np.inf, np.inf)
        for number, action in enumerate(visit.action for visit in design.visits)
        if arm in action.arms or not action.arms
        for time, window in np.broadcast(
            action.times, action.window if isinstance(action, Sample) else 0.0
        )
    ]
    planned = np.array(rows, dtype=PLANNED)
    return planned[planned["time"].argsort(kind="stable")]


def _event(visit: Visit) -> np.ndarray[Any, np.dtype[np.void]]:
    event = np.zeros((), EVENT)
    event["dv"] = event["limit"] = np.nan
    if isinstance(visit.action, Sample):
        event["kind"], event["scored"], event["endpoint"] = OBSERVATION, True, visit.index
    else:
        event["kind"], event["compartment"] = DOSE, visit.index
        for name in ("rate", "duration", "steady", "interval", "repeats"):
            event[name] = getattr(visit.action, name)
    return event


def _amounts(dose: Dose, table: EventTable) -> Floats:
    amounts = evaluate(dose.amount, table.covariates, table.events.size)
    if not (amounts >= 0).all():
        cause = "this amount is negative or missing for some subjects"
        raise Refusal(cause, "Correct it, or limit its covariates.", dose.amount.at)
    return amounts


def _allocation(subjects: int, ratio: list[float]) -> Integers:
    ends = np.round(np.cumsum(ratio) / sum(ratio) * subjects).astype(np.int64)
    return np.arange(len(ratio)).repeat(np.diff(ends, prepend=0))
