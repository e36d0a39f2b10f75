"""Predictions for every row, at given parameters and etas."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from covaria.compiler.native.layout import REPORT_WIDTH
from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import Report
from covaria.runtime.estimate.crew import Crew
from covaria.runtime.estimate.job import Effect, FitJob
from covaria.runtime.estimate.objective import failure
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.workspace import design_of, omega_of, walk_of

if TYPE_CHECKING:
    from covaria.runtime.estimate.problem import Problem


class PredictionError(Exception):
    """The model cannot be solved for some subject."""


class Predictor:
    def __init__(
        self,
        problem: "Problem",
        effects: Sequence[Effect],
        values: Mapping[str, float],
        lag_scale: float = 1.0,
    ) -> None:
        self.problem = problem
        design = design_of(problem, Parameters(problem.model, FitJob(tuple(effects), values)))
        self.omega = omega_of(design)
        n, self._rows = problem.table.n_subjects, len(problem.table.events)
        self._width = REPORT_WIDTH + len(problem.compiled.layout.parameters)
        self._fault, self._fault_time = np.zeros(n, dtype=np.int64), np.zeros(n)
        self.no_etas = np.zeros((n, len(self.omega)))

        shared = {"line": (1, self._width), "fault": self._fault, "fault_time": self._fault_time}

        def hire() -> Report:
            walk = walk_of(problem, design)
            walk.lag_scale = lag_scale
            return Report(walk=walk, **shared)

        self._crew = Crew("predict", hire, n, problem.control.threads)

    def draw_etas(self, rng: np.random.Generator) -> Floats:
        variances, axes = np.linalg.eigh(self.omega)  # omega may be singular
        root = axes * np.sqrt(variances.clip(min=0)) @ axes.T
        return np.asarray(rng.standard_normal(self.no_etas.shape) @ root)

    def rows(self, etas: Floats, noise: Floats | None = None, strict: bool = True) -> Floats:
        """[row, the fields of a reported row and then the model's parameters].

        Unless `strict`, a subject that fails has NaN from there on.
        """
        table = np.full((self._rows, self._width), np.nan)
        self._run(etas, noise, table, np.empty((0, 0)), strict)
        return table

    def linearised(self, etas: Floats) -> Floats:
        """[scored row: residual, variance, then d(residual)/d(eta)], on the error model's scale."""
        gradients = np.full((self._rows, 2 + etas.shape[1]), np.nan)
        self._run(etas, None, np.empty((self._rows, 0)), gradients, False)
        return gradients

    def _run(
        self, etas: Floats, noise: Floats | None, table: Floats, gradients: Floats, strict: bool
    ) -> None:
        noise = np.zeros(self._rows) if noise is None else noise
        self._crew.run(etas=etas, noise=noise, table=table, gradients=gradients)
        if strict and self._fault.any():
            cause = failure(self.problem, self._fault, self._fault_time)
            raise PredictionError(f"the model cannot be solved for {cause}")
