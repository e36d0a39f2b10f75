"""Simulated data: the walk of a fit, with drawn etas and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from covaria.compiler.native.layout import PREDICTION, SIMULATED
from covaria.runtime.data.table import OBSERVATION, Floats
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.problem import Problem


@dataclass(frozen=True, eq=False)
class Simulation:
    pred: Floats
    ipred: Floats
    dv: Floats
    """NaN on rows that are not observations."""
    etas: dict[str, Floats]
    """One value per subject."""


class Simulator:
    """For many simulations of one design. Raises PredictionError if a subject cannot be solved."""

    def __init__(
        self, problem: Problem, effects: Sequence[Effect], values: Mapping[str, float]
    ) -> None:
        self._problem, self._predictor = problem, Predictor(problem, effects, values)
        self._pred = self._predictor.rows(self._predictor.no_etas)[:, PREDICTION].copy()
        self._observed = problem.table.events["kind"] == OBSERVATION

    def __call__(self, rng: np.random.Generator) -> Simulation:
        etas = self._predictor.draw_etas(rng)
        rows = self._predictor.rows(etas, rng.standard_normal(len(self._pred)))
        return Simulation(
            self._pred,
            rows[:, PREDICTION].copy(),
            np.where(self._observed, rows[:, SIMULATED], np.nan),
            dict(zip(self._problem.arrays.eta_names, etas.T, strict=True)),
        )


def simulate(
    problem: Problem,
    effects: Sequence[Effect],
    values: Mapping[str, float],
    rng: np.random.Generator,
) -> Simulation:
    return Simulator(problem, effects, values)(rng)
