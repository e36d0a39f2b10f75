"""Predictions for every row, at given parameters and etas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covaria.compiler.native.layout import PREDICTION, STANDARDISED
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.engine.state import FAULTS, Predictions
from covaria.runtime.estimate.job import Effect, FitJob
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.threads import Threads
from covaria.runtime.estimate.workspace import omega_of, walk_of, wiring_of

_NOTHING: dict[str, Floats] = dict.fromkeys(("table", "gradients"), np.empty((0, 0)))
_NOTHING |= dict.fromkeys(("after_dose", "in_lag"), np.empty(0))


class PredictionError(Exception):
    """The model cannot be solved for some subject."""


def failure(problem: LoadedModel, fault: Integers, fault_time: Floats) -> str:
    """Why the first subject that failed did so, and at or on the way to which row.

    The row goes by its line, since an export without subject data holds the messages of fits.
    """
    subject = int(np.flatnonzero(fault)[0])
    events = problem.table.events[problem.table.subject == subject]
    line = events["line"][(events["time"] >= fault_time[subject]).argmax()]
    return f"the subject at line {line} of the data: {FAULTS[int(fault[subject])]}"


class Details(NamedTuple):
    """One line for each row; NaN from where a subject fails."""

    prediction: Floats
    other: Flags
    """The row has its endpoint's family, and that is not the normal one."""
    parameters: Floats
    """Of that family, in its order."""
    correlations: Floats
    """With each endpoint, or with each shared error."""
    shares: Floats
    """Of each subpopulation."""


class Predictor:
    """Etas are a matrix [subject, eta]. In a mixture a last column holds the subject's
    subpopulation, from 1; 0 there stands for the one with the largest share."""

    def __init__(
        self,
        problem: LoadedModel,
        effects: Sequence[Effect],
        values: Mapping[str, float],
        lag_scale: float = 1.0,
    ) -> None:
        self.problem, self._effects = problem, effects
        wiring = wiring_of(problem, Parameters(problem.model, FitJob(tuple(effects), values)))
        self.omega, self.values = omega_of(wiring), wiring.values
        """Thetas and coefficients may be changed in place, between predictions."""
        self._rows, self._width = wiring.sizes["row"], wiring.sizes["reported"]
        self._subpopulation, self._mixed = wiring.subpopulation, problem.model.subpopulations > 1
        self._first_detail = self._width - problem.compiled.layout.detail_width
        self.no_etas = np.zeros((problem.table.n_subjects, len(self.omega) + self._mixed))
        predictions = Predictions(wiring.sizes, walk=walk_of(problem, wiring, lag_scale))
        self._fault, self._fault_time = predictions.fault, predictions.fault_time
        self._threads = Threads("predict", predictions, problem.control.threads)
        self._last: tuple[bytes, bytes, Details] | None = None
        self._shares_at: tuple[bytes | None, Floats] = None, self.no_etas

    def draw_etas(self, rng: np.random.Generator) -> Floats:
        variances, axes = np.linalg.eigh(self.omega)  # omega may be singular
        root = axes * np.sqrt(variances.clip(min=0)) @ axes.T
        etas: Floats = rng.standard_normal((len(self.no_etas), len(root))) @ root
        if not self._mixed:
            return etas
        passed = self._shares.cumsum(axis=1)[:, :-1] < rng.random((len(etas), 1))
        return np.column_stack([etas, 1 + passed.sum(axis=1)])

    @property
    def _shares(self) -> Floats:
        """[subject, subpopulation]"""
        if self._shares_at[0] != self.values.tobytes():
            first = self.no_etas.copy()
            first[:, -1] = 1
            shares = self.details(first).shares[self.problem.table.starts[:-1]]
            self._shares_at = self.values.tobytes(), shares
        return self._shares_at[1]

    def rows(self, etas: Floats, noise: Floats | None = None, strict: bool = True) -> Floats:
        """[row, the fields of a reported row and then the model's parameters].

        Unless `strict`, a subject that fails has NaN from there on.
        """
        table = np.full((self._rows, self._width), np.nan)
        self._run(etas, noise, strict, table=table)
        return table[:, : self._first_detail]

    def standardised_limits(self, etas: Floats) -> Floats:
        """The IWRES that each row's LIMIT would have."""
        self._at_limits.values[:] = self.values
        return self._at_limits.rows(etas, strict=False)[:, STANDARDISED]

    @cached_property
    def _at_limits(self) -> Predictor:
        own, events = self.problem, self.problem.table.events.copy()
        events["dv"] = np.where(np.isfinite(events["limit"]), events["limit"], events["dv"])
        loaded = LoadedModel(own.model, replace(own.table, events=events), own.control, own.targets)
        return Predictor(loaded, self._effects, {})

    def details(self, etas: Floats) -> Details:
        """The last are kept: without etas, they serve every simulation."""
        key = self.values.tobytes(), etas.tobytes()
        if (
            not self._last
            or self._last[:2] != key
            or self.problem.compiled.layout.reads_previous_dv
        ):
            self._last = *key, self._details(etas)
        return self._last[2]

    def _details(self, etas: Floats) -> Details:
        table = np.full((self._rows, self._width), np.nan)
        self._run(etas, None, False, table=table)
        model, width = self.problem.model, self.problem.compiled.layout.family_width
        ends = [width, width + (model.shared_errors or len(model.endpoints) * model.correlated)]
        family, correlations, shares = np.split(table[:, self._first_detail :], ends, axis=1)
        other = (family[:, :1] == 1).any(axis=1)
        return Details(table[:, PREDICTION], other, family[:, 1:], correlations, shares)

    def linearised(self, etas: Floats) -> Floats:
        """[scored row: residual, variance, then d(residual)/d(eta)], on the error model's scale."""
        gradients = np.full((self._rows, 2 + len(self.omega)), np.nan)
        self._run(etas, None, False, gradients=gradients)
        return gradients

    def time_after_dose(self) -> Floats:
        """Of each row: since the last dose or repeat was given, whatever its lag. NaN if none."""
        since = np.full(self._rows, np.nan)
        self._run(self.no_etas, None, False, after_dose=since)
        return since

    def in_lag(self, etas: Floats) -> Flags:
        """Of each row: whether a dose has been given and is still in its lag."""
        waiting = np.zeros(self._rows)
        self._run(etas, None, False, in_lag=waiting)
        return waiting > 0

    def split(self, etas: Floats) -> tuple[Floats, Floats]:
        """The etas alone, and each subject's subpopulation."""
        given = etas[:, -1] if self._mixed else np.ones(len(etas))
        usual = 0 if given.all() else 1 + self._shares.argmax(axis=1)
        return np.ascontiguousarray(etas[:, : len(self.omega)]), np.where(given, given, usual)

    def _run(self, etas: Floats, noise: Floats | None, strict: bool, **wanted: Floats) -> None:
        if self._mixed:
            etas, self._subpopulation[:] = self.split(etas)
        noise = np.zeros(self._rows) if noise is None else noise
        self._threads.run(etas=etas, noise=noise, **_NOTHING | wanted)
        if strict and self._fault.any():
            cause = failure(self.problem, self._fault, self._fault_time)
            raise PredictionError(f"the model cannot be solved for {cause}")
