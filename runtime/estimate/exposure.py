"""AUC, Cmax, Tmax and Ctrough of each subject, from the solved model and not from a grid."""

from collections.abc import Mapping
from math import inf, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.model.definition import Model
from covaria.compiler.model.observing import integrating
from covaria.compiler.settings.control import Control
from covaria.compiler.text.syntax import Expr
from covaria.runtime.data.table import DOSE, EventTable, Floats, Integers
from covaria.runtime.engine.state import Exposures
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.predictions import Predictor, failure
from covaria.runtime.estimate.threads import Threads
from covaria.runtime.estimate.workspace import walk_of, wiring_of

METRICS = ("auc", "cmax", "tmax", "ctrough")
"""In the engine's order. Tmax counts from the window's start, and Ctrough is at its end."""


class Exposure(NamedTuple):
    metrics: Floats
    """[subject, METRICS]; NaN for a subject who has no dose, or cannot be solved."""
    failure: str
    """Why the first that cannot be solved failed."""


class Exposer:
    """`model` holds its relations in its text, and `curve` is an expression in its variables.

    `windows` is [subject, (start, end)], by default the last dosing intervals. A window lies in
    the subject's last period that has a dose, where resets divide the rows into periods.
    """

    def __init__(
        self,
        model: Model,
        curve: Expr,
        table: EventTable,
        control: Control,
        windows: Floats | None = None,
    ) -> None:
        self.loaded = LoadedModel(integrating(model, curve), table, control)
        self.windows = last_intervals(table) if windows is None else windows
        start, end = np.nan_to_num(self.windows, nan=0.0, posinf=inf).T
        first, last = _periods(table)
        rows, time = np.arange(len(table.events)), table.events["time"]
        own = (first[table.subject] <= rows) & (rows < last[table.subject])
        opened, ended = time <= start[table.subject], time >= end[table.subject]
        self._bounds = {
            "start": start.copy(),
            "end": end.copy(),
            "opening": first + _count(table, own & opened),
            "closing": first + _count(table, own & (opened | ~ended)),
        }
        # A period that opens with a reset has nothing before it to show.
        late = (first > table.starts[:-1]) & (time[first] > start)
        self._absent = np.isnan(self.windows[:, 0]) | late
        self._bounds["end"][self._absent] = self._bounds["start"][self._absent]

    def drawn_etas(self, values: Mapping[str, float], rng: np.random.Generator) -> Floats:
        return Predictor(self.loaded, (), values).draw_etas(rng)

    def __call__(self, values: Mapping[str, float], etas: Floats | None = None) -> Exposure:
        """Without `etas`, of typical subjects."""
        loaded = self.loaded
        wiring = wiring_of(loaded, Parameters(loaded.model, FitJob((), values)))
        found = Exposures(wiring.sizes, walk=walk_of(loaded, wiring), **self._bounds)
        if loaded.model.subpopulations > 1:
            predictor = Predictor(loaded, (), values)
            chosen = predictor.no_etas if etas is None else etas
            etas, wiring.subpopulation[:] = predictor.split(chosen)
        given = {} if etas is None else {"etas": np.ascontiguousarray(etas)}
        Threads("expose", found, loaded.control.threads).run(**given)
        fault = np.where(self._absent, 0, found.fault)
        metrics = found.found.copy()
        metrics[:, METRICS.index("tmax")] -= self._bounds["start"]
        metrics[self._absent | (fault > 0)] = nan
        return Exposure(metrics, failure(loaded, fault, found.fault_time) if fault.any() else "")


def last_intervals(table: EventTable) -> Floats:
    """[subject, (start, end)]: from the last dose until the next would be due. NaN without one."""
    periods = zip(*_periods(table), strict=True)
    return np.array([_last_interval(table.events[first:last]) for first, last in periods])


def _last_interval(events: NDArray[np.void]) -> tuple[float, float]:
    """The next is due after II where the dose repeats; else after as long as the last one came."""
    doses = events[events["kind"] == DOSE]
    if not len(doses):
        return nan, nan
    doses = doses[np.flatnonzero(doses["steady"] == 1).max(initial=0) :]  # it cancels the others
    interval = doses["interval"]
    lasts = doses["time"] + doses["repeats"] * interval
    final = len(doses) - 1 - lasts[::-1].argmax()
    start = float(lasts[final])
    regular = ((doses["steady"] > 0) | (doses["repeats"] > 0)) & (interval > 0)
    if regular[final]:  # Regimens may interleave, as a morning's and an evening's do.
        together = (lasts >= doses["time"][final]) | (doses["steady"][final] == 2)
        due = (lasts + interval)[regular & together]
        return start, float(due[(due > start) & ~np.isclose(due, start, 1e-12, 0)].min())
    earlier = lasts[~np.isclose(lasts, start, 1e-12, 0)]
    if not len(earlier):
        return start, inf
    return start, start + float(interval[final] or start - earlier.max())


def _periods(table: EventTable) -> tuple[Integers, Integers]:
    """The first row of each subject's last period with a dose, and the row after its last."""
    events, rows = table.events, np.arange(len(table.events))
    dosed = np.where(events["kind"] == DOSE, rows, table.starts[table.subject])
    opens = np.union1d(table.starts, np.flatnonzero(events["reset"]))
    following = opens.searchsorted(np.maximum.reduceat(dosed, table.starts[:-1]), "right")
    return opens[following - 1], opens[following]


def _count(table: EventTable, rows: NDArray[np.bool_]) -> Integers:
    return np.add.reduceat(rows, table.starts[:-1], dtype=np.int64)
