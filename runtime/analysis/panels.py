"""What a predictive check compares: an endpoint's rows in strata and bins, and their correction."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import isfinite
from typing import Any, Literal, NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.families import family_of
from covaria.compiler.model.parameters import is_logarithm
from covaria.compiler.native.layout import PREDICTION
from covaria.runtime.analysis import bins, suited
from covaria.runtime.analysis.follow_up import design, scored_rows, survival_times
from covaria.runtime.analysis.statistics import Panel, Survival
from covaria.runtime.analysis.strata import column_of, strata
from covaria.runtime.data.table import Covariate, Flags, Floats, Integers
from covaria.runtime.estimate.draws import check_drawable
from covaria.runtime.estimate.lengthened import Lengthened
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.runs.fitted import Fitted

TIME, AFTER_DOSE, PREDICTED = "time", "time after dose", "population prediction"
_AXES = {"tad": AFTER_DOSE, "pred": PREDICTED}
DOSING = "dosing"
"""Among the columns to stratify by, it stands for the strata that suit the doses."""
MOST_BINS, MOST_PERCENTILES = 100, 7
ROUNDING = 1e-6
"""A solver may leave a prediction below 0 by this share of the largest."""

Correction = Literal["ratio", "shift"]


class Settings(NamedTuple):
    """None leaves the choice to the data."""

    by: Sequence[str] | None = None
    x: str | None = None
    bins: int | Sequence[float] | None = None
    """How many, or their edges."""
    percentiles: Sequence[float] = (5, 50, 95)
    corrected: bool | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        return cls(*(options[name] for name in cls._fields))

    def checked(self) -> "Settings":
        chosen, edges = self.percentiles, self.bins
        if not 0 < len(chosen) <= MOST_PERCENTILES or not all(0 < p < 100 for p in chosen):
            remedy = f"Give up to {MOST_PERCENTILES} between 0 and 100, such as 10, 50 and 90."
            raise Refusal("these percentiles cannot be drawn", remedy)
        if isinstance(edges, int):
            sound = 1 <= edges <= MOST_BINS
        else:
            rising = all(a < b and isfinite(b - a) for a, b in pairwise(edges or ()))
            sound = edges is None or (rising and 2 <= len(edges) <= MOST_BINS + 1)
        if not sound:
            remedy = f"Give a number of bins up to {MOST_BINS}, or their edges in rising order."
            raise Refusal("these bins cannot be made", remedy)
        return self._replace(percentiles=sorted(set(chosen)))


class EndpointPlan(NamedTuple):
    endpoint: int
    x: str
    correction: Correction | None
    panels: Sequence[Panel | Survival]
    left_out: dict[str, int]
    """The rows, by the reason."""


class Plan(NamedTuple):
    design: Lengthened
    checks: list[EndpointPlan]
    """One for each endpoint that has observations."""

    @property
    def panels(self) -> list[Panel | Survival]:
        return [panel for check in self.checks for panel in check.panels]


def planned(fitted: Fitted, settings: Settings) -> Plan:
    """Refuses a column that the data lack, and a model that cannot be simulated."""
    check_drawable(fitted.model)
    planner = _Planner(fitted, settings)
    return Plan(planner.design, [*map(planner.check, planner.rows)])


def correction_of(model: Model, endpoint: int, pred: Floats) -> Correction:
    """A ratio means nothing for logarithms, or for values that can have either sign."""
    signed = pred.min() < -ROUNDING * np.abs(pred).max()
    logged = is_logarithm(model, model.endpoints[endpoint].prediction)
    return "shift" if signed or logged else "ratio"


class _Planner:
    def __init__(self, fitted: Fitted, settings: Settings) -> None:
        self.fitted, self.settings, dataset = fitted, settings, fitted.inputs.dataset
        problem, attempt = fitted.inputs.problem, fitted.attempt
        self.table, self.by = problem.table, list[Covariate]()
        self.by_dosing = settings.by is None
        for wanted in settings.by or ():
            if wanted.lower() == DOSING and DOSING not in dataset.sheet.columns:
                self.by_dosing = True
            else:
                self.by.append(column_of(dataset, wanted, [DOSING]))
        every = {k: scored_rows(self.table, k) for k in range(len(fitted.model.endpoints))}
        self.rows = {k: rows for k, rows in every.items() if rows.size}
        self.survivals = {k: self._timing(k) for k in self.rows if self._scale(k) == "event"}
        times = {k: times for k, (times, exact) in self.survivals.items() if exact}
        backward = problem.control.covs_interpolation == "nocb"
        self.design = design(fitted.model, self.table, times, backward)
        predictor = Predictor(problem, attempt.job.effects, attempt.result.estimates)
        self.pred = predictor.rows(predictor.no_etas)[:, PREDICTION]
        self.axes = {TIME: self.table.events["time"], AFTER_DOSE: predictor.time_after_dose()}
        self.axes[PREDICTED] = self.pred
        self.x = name = settings.x
        if name is None or name.lower() in self.axes:
            self.x = name and name.lower()
        elif name.lower() in _AXES and name.lower() not in dataset.sheet.columns:
            self.x = _AXES[name.lower()]
        else:
            column = column_of(dataset, name, [*_AXES])
            if column.levels:
                raise Refusal(f"{name} holds text, so it is no axis", "Stratify by it instead.")
            self.x, self.axes[column.name] = column.name, column.values

    def _scale(self, endpoint: int) -> str:
        return family_of(self.fitted.model.endpoints[endpoint]).scale

    def _timing(self, endpoint: int) -> tuple[Floats, bool]:
        events = self.table.events[self.rows[endpoint]]
        exact = not self.fitted.model.endpoints[endpoint].interval and events["dv"].max() < 2
        return survival_times(events["time"], exact, self.settings.bins), exact

    def _of_events(self, endpoint: int) -> EndpointPlan:
        """A subject's stratum is that of its first row."""
        rows, subject = self.rows[endpoint], self.table.subject
        drawn, panels = scored_rows(self.design.table, endpoint), []
        for label, first in strata(self.by, rows[np.diff(subject[rows], prepend=-1) > 0]).items():
            own = rows[np.isin(subject[rows], subject[first])]
            followed = drawn[np.isin(self.design.table.subject[drawn], subject[first])]
            panels.append(Survival(label, own, followed, *self.survivals[endpoint]))
        return EndpointPlan(endpoint, TIME, None, panels, {})

    def _axis(self, rows: Integers) -> str:
        if np.ptp(self.axes[TIME][rows]) == 0:
            return PREDICTED
        after_dose = suited.after_dose(self.table, self.axes[AFTER_DOSE], self.pred, rows)
        return AFTER_DOSE if after_dose else TIME

    def check(self, endpoint: int) -> EndpointPlan:
        if endpoint in self.survivals:
            return self._of_events(endpoint)
        rows = self.rows[endpoint]
        model, since, left_out = self.fitted.model, self.axes[AFTER_DOSE], dict[str, int]()
        name = self.x or self._axis(rows)
        x, kind = self.axes[name], correction_of(model, endpoint, self.pred[rows])

        def without(lost: Flags, reason: str) -> Integers:
            left_out.update({reason: int(lost.sum())} if lost.any() else {})
            return rows[~lost]

        reason = "before any dose" if name == AFTER_DOSE else f"without a value of {name}"
        rows = without(~np.isfinite(x[rows]), reason)
        if isinstance(edges := self.settings.bins, Sequence):
            rows = without((x[rows] < edges[0]) | (x[rows] > edges[-1]), "outside the bins")
        by, corrected = self.by, self._scale(endpoint) == "continuous" and self.settings.corrected
        if self.by_dosing and rows.size and name in (TIME, AFTER_DOSE):
            by = by + suited.dose_strata(self.table, since if name == AFTER_DOSE else None, rows)
        if corrected is None and name != PREDICTED:
            every = (members for _, groups in self._binned(by, rows, x) for members in groups)
            logged = is_logarithm(model, model.endpoints[endpoint].prediction)
            corrected = suited.corrected(self.pred, every, logged)
        if corrected and kind == "ratio":
            rows = without(~(self.pred[rows] > 0), "without a prediction above 0")
        correction = kind if corrected else None
        panels = [
            self._panel(endpoint, *binned, x, correction) for binned in self._binned(by, rows, x)
        ]
        return EndpointPlan(endpoint, name, correction, panels, left_out)

    def _binned(
        self, by: list[Covariate], rows: Integers, x: Floats
    ) -> Iterator[tuple[str, list[Integers]]]:
        wanted = self.settings.bins
        for label, own in strata(by, rows).items() if rows.size else ():
            if wanted is None:
                groups = bins.by_gaps(x[own])
            elif isinstance(wanted, int):
                groups = bins.by_count(x[own], wanted)
            else:
                groups = bins.by_edges(x[own], wanted)
            yield label, [own[members] for members in groups]

    def _panel(
        self,
        endpoint: int,
        label: str,
        groups: list[Integers],
        x: Floats,
        correction: Correction | None,
    ) -> Panel:
        """The correction is that of Bergstrand, Hooker, Wallin and Karlsson (2011)."""
        rows, sizes = np.concatenate(groups), [len(members) for members in groups]
        pred = self.pred[rows]
        typical = np.repeat([np.median(self.pred[members]) for members in groups], sizes)
        dv, censored = (self.table.events[field][rows] for field in ("dv", "censored"))
        return Panel(
            self.fitted.model.endpoints[endpoint],
            label,
            rows,
            np.flatnonzero(~self.design.added)[rows],
            x[rows],
            np.cumsum([0, *sizes]),
            self.settings.percentiles,
            typical / pred if correction == "ratio" else np.ones(len(rows)),
            typical - pred if correction == "shift" else np.zeros(len(rows)),
            (dv[censored > 0].max(initial=-np.inf), dv[censored < 0].min(initial=np.inf)),
        )
