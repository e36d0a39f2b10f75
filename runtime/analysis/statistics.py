"""What a predictive check measures in one stratum of one endpoint, by the kind of its DV.

Each takes DV as [trial, row]. The data are one trial.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isfinite
from typing import NamedTuple

import numpy as np

from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.families import family_of
from covaria.runtime.data.table import EventTable, Flags, Floats, Integers

CENSORED, SURVIVAL, SHARE = "censored", "survival", "share of"


class Place(NamedTuple):
    x_from: float
    x_to: float
    x: float
    n: int


Measured = Iterator[tuple[str, Place, Floats]]
"""A statistic's name, its bin, and its value in each trial."""


def is_percentile(statistic: str) -> bool:
    return statistic.startswith("p")


def is_share(statistic: str) -> bool:
    return statistic.startswith((CENSORED, SURVIVAL, SHARE))


def _percentiles(panel: "Panel", dv: Floats) -> dict[str, Floats]:
    found = np.percentile(dv, panel.percentiles, axis=1)
    return {f"p{p:g}": x for p, x in zip(panel.percentiles, found, strict=True)}


def _moments(_: "Panel", dv: Floats) -> dict[str, Floats]:
    return {"mean": dv.mean(axis=1), "SD": dv.std(axis=1), f"{SHARE} 0": (dv == 0).mean(axis=1)}


def _shares(panel: "Panel", dv: Floats) -> dict[str, Floats]:
    return {f"{SHARE} {x:g}": (dv == x).mean(axis=1) for x in panel.endpoint.levels or (1,)}


_OF_A_BIN: dict[str, Callable[["Panel", Floats], dict[str, Floats]]] = {
    "continuous": _percentiles,
    "count": _moments,
    "category": _shares,
}


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows in bins. The arrays run over the rows, bin after bin."""

    endpoint: Endpoint
    stratum: str
    rows: Integers
    drawn: Integers
    """The same rows in the design that is simulated."""
    x: Floats
    starts: Integers
    """Of each bin, and then the end."""
    percentiles: Sequence[float]
    factor: Floats
    shift: Floats
    """A value is compared as factor * value + shift."""
    limits: tuple[float, float]
    """Data and trials alike are cut off at these, so that they stay comparable."""

    def compared(self, values: Floats) -> Floats:
        return np.asarray(values.clip(*self.limits) * self.factor + self.shift)

    def observed(self, table: EventTable) -> Measured:
        events = table.events[self.rows]
        return self._measured(events["dv"][None], events["censored"] != 0)

    def simulated(self, _: EventTable, dv: Floats) -> Measured:
        return self._measured(dv, np.zeros(len(self.rows), dtype=bool))

    def _measured(self, dv: Floats, marked: Flags) -> Measured:
        values, censored = self.compared(dv), marked | (dv != dv.clip(*self.limits))
        for first, end in pairwise(self.starts.tolist()):
            x = self.x[first:end]
            place = Place(float(x.min()), float(x.max()), float(np.median(x)), len(x))
            found = _OF_A_BIN[family_of(self.endpoint).scale](self, values[:, first:end])
            if any(map(isfinite, self.limits)):
                found[CENSORED] = censored[:, first:end].mean(axis=1)
            yield from ((name, place, value) for name, value in found.items())


@dataclass(frozen=True, eq=False)
class Survival:
    """The Kaplan-Meier estimate of the share without a first event, at some times."""

    stratum: str
    rows: Integers
    drawn: Integers
    """The subjects' rows in the design, which follows them on after their real events."""
    times: Floats
    exact: bool
    """Events are seen when they happen. The design then has a row at each of `times`."""

    def observed(self, table: EventTable) -> Measured:
        ends, stopped = _first_events(table, self.rows, table.events["dv"][None, self.rows], False)
        at_risk = (ends >= self.times[:, None]).sum(axis=1)
        return self._measured(ends, stopped, at_risk)

    def simulated(self, design: EventTable, dv: Floats) -> Measured:
        ends, stopped = _first_events(design, self.drawn, dv, self.exact)
        return self._measured(ends, stopped, np.zeros(len(self.times), dtype=np.int64))

    def _measured(self, ends: Floats, stopped: Flags, at_risk: Integers) -> Measured:
        order = np.lexsort((~stopped, ends))
        steps = 1 - np.take_along_axis(stopped, order, 1) / np.arange(ends.shape[1], 0, -1)
        curves = np.cumprod(np.insert(steps, 0, 1, axis=1), axis=1)
        for time, n in zip(self.times.tolist(), at_risk.tolist(), strict=True):
            passed = (ends <= time).sum(axis=1)
            yield SURVIVAL, Place(time, time, time, n), curves[np.arange(len(ends)), passed]


def _first_events(
    table: EventTable, rows: Integers, dv: Floats, midway: bool
) -> tuple[Floats, Flags]:
    """[trial, subject]: the time of the first event or else of the last row, and which it is.

    A simulation only says between which rows an event falls. With `midway`, it is half way.
    """
    time, first = (
        table.events["time"][rows],
        np.flatnonzero(np.diff(table.subject[rows], prepend=-1)),
    )
    before = np.roll(time, 1)
    before[first] = 0.0
    when = np.where(dv > 0, (time + before) / 2 if midway else time, np.inf)
    event = np.minimum.reduceat(when, first, axis=1)
    stopped = np.isfinite(event)
    return np.where(stopped, event, np.maximum.reduceat(time, first)), stopped
