"""Simulated data: the walk of a fit, with drawn etas and errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.model.families import family_of, has_error_model
from covaria.compiler.native.layout import PREDICTION, SIMULATED
from covaria.runtime.data.table import OBSERVATION, EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.draws import check_drawable, noise_of
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.predictions import PredictionError, Predictor


@dataclass(frozen=True, eq=False)
class Simulation:
    pred: Floats
    ipred: Floats
    dv: Floats
    """NaN on rows that are not observations, and after a subject's only event. An event since the
    last row is 2, or 1 if the hazard has `interval`: `event_times` gives it a row of its own."""
    etas: dict[str, Floats]
    """One value per subject."""
    eta_matrix: Floats
    """The etas as a `Predictor` takes them."""


def design_of(model: Model, table: EventTable) -> EventTable:
    """A copy, in which an endpoint with no DV at all is scored on all its rows."""
    events = table.events.copy()
    unseen = np.bincount(events["endpoint"], events["scored"], len(model.endpoints)) == 0
    events["scored"] |= unseen[events["endpoint"]] & (events["kind"] == OBSERVATION)
    return replace(table, events=events)


class Simulator:
    """For many simulations of one design. Raises PredictionError if a subject cannot be solved."""

    def __init__(
        self, problem: LoadedModel, effects: Sequence[Effect], values: Mapping[str, float]
    ) -> None:
        model, self._in_turn = problem.model, problem.compiled.layout.reads_previous_dv
        check_drawable(model)
        if self._in_turn or model.correlated or not model.normal:
            table = design_of(model, problem.table)
            problem = LoadedModel(model, table, problem.control, problem.targets)
        self._problem, self._predictor = problem, Predictor(problem, effects, values)
        self._pred = self._typical()
        self._observed = problem.table.events["kind"] == OBSERVATION

    def __call__(self, rng: np.random.Generator) -> Simulation:
        predictor, events = self._predictor, self._problem.table.events
        etas, normals = predictor.draw_etas(rng), rng.standard_normal(len(self._pred))
        ipred, dv = self._drawn(etas, normals, rng)
        if self._in_turn:  # Each DV is drawn once the one before it stands in the table.
            turn = self._earlier(events["scored"])
            for k in range(turn.max() + 1):
                ipred[turn == k], dv[turn == k] = self._drawn(etas, normals, rng)[:, turn == k]
                events["dv"][turn == k] = dv[turn == k]
        return Simulation(
            self._typical() if self._in_turn else self._pred,
            ipred,
            self._recorded(np.where(self._observed, dv, np.nan)),
            dict(zip(self._problem.arrays.eta_names, etas.T, strict=False)),
            etas,
        )

    def _drawn(self, etas: Floats, normals: Floats, rng: np.random.Generator) -> Floats:
        """[prediction or DV, row]"""
        noise = noise_of(self._predictor, etas, normals, rng)
        if not any(map(has_error_model, self._problem.model.endpoints)):
            details = self._predictor.details(etas)
            if details.other.all():  # all rows were solved, and the noise is the DV
                return np.array([details.prediction, noise])
        return self._predictor.rows(etas, noise).T[[PREDICTION, SIMULATED]]

    def _typical(self) -> Floats:
        return self._predictor.rows(self._predictor.no_etas)[:, PREDICTION].copy()

    def _earlier(self, marked: Flags) -> Integers:
        """For each row, how many of its subject's earlier rows of its endpoint are marked."""
        table, counts = self._problem.table, np.zeros(len(marked), dtype=np.int64)
        for number in range(len(self._problem.model.endpoints)):
            own = table.events["endpoint"] == number
            before = np.cumsum(marked & own) - (marked & own)
            counts[own] = (before - before[table.starts[table.subject]])[own]
        return counts

    def _recorded(self, dv: Floats) -> Floats:
        events = self._problem.table.events
        for number, endpoint in enumerate(self._problem.model.endpoints):
            if endpoint.family == "normal":
                continue
            own, family = events["endpoint"] == number, family_of(endpoint)
            if len(lines := events["line"][own & events["scored"] & np.isnan(dv)]):
                needs = f"{endpoint.name} ({family.title}) needs {family.valid.words}"
                raise PredictionError(f"no value can be drawn for line {lines[0]}: {needs}")
            if endpoint.family == "hazard":
                dv[own & ~events["scored"]] = np.nan
                dv[own] *= 1 if endpoint.interval else 2
                dv[own & (self._earlier(dv > 0) > 0) & (not endpoint.repeated)] = np.nan
        return dv
