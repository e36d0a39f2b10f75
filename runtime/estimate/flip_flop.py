"""The second optimum of a one-compartment oral model, in which ka and k have changed places.

Both give the same typical curve, and no local step leads from one to the other. Either can be
lower by chance (theophylline's swapped one is), so the side of the start is taken as what was
meant. A fit that ends with absorption slower than elimination is tried from the other side too.
"""

from collections.abc import Mapping

import numpy as np

from covaria.compiler.native.layout import ABSORPTION, ELIMINATION, PREDICTION
from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.problem import Problem

STEPS = 12


def _typical(problem: Problem, job: FitJob, values: Mapping[str, float]) -> Floats:
    """The logs of the mean absorption rate, elimination rate and prediction."""
    predictor = Predictor(problem, job.effects, values)
    rows = predictor.rows(predictor.no_etas, strict=False)[problem.table.events["scored"]]
    with np.errstate(all="ignore"):
        return np.asarray(np.log(rows[:, [ABSORPTION, ELIMINATION, PREDICTION]].mean(axis=0)))


def starts_slow(problem: Problem, job: FitJob) -> bool:
    absorption, elimination, _ = _typical(problem, job, job.start)
    return bool(absorption < elimination)


def swapped_start(problem: Problem, job: FitJob, result: FitResult) -> dict[str, float] | None:
    """Thetas that swap the typical rates and keep the curve, if absorption is the slower one."""
    thetas = [t for t in problem.model.thetas if t.name in result.estimated and not t.residual]
    if not thetas:
        return None
    lower, upper = np.array([[t.lower for t in thetas], [t.upper for t in thetas]])

    def named(values: Floats) -> dict[str, float]:
        moved = {theta.name: float(value) for theta, value in zip(thetas, values, strict=True)}
        return {**result.estimates, **problem.model.start, **job.start, **moved}

    def typical(values: Floats) -> Floats:
        return _typical(problem, job, named(values))

    values = np.array([result.estimates[theta.name] for theta in thetas])
    absorption, elimination, level = typical(values)
    if not absorption < elimination:
        return None
    for _ in range(STEPS):  # Gauss-Newton, with the shortest relative step
        here, sizes = typical(values), 1e-5 * np.where(lower >= 0, values, 1.0)
        slopes = np.array([typical(values + step) - here for step in np.diag(sizes)]).T
        if not np.isfinite(slopes).all():
            return None
        miss = np.array([elimination, absorption, level]) - here
        if np.abs(miss).max() < 0.05:
            return named(values)
        step = np.linalg.lstsq(1e5 * slopes, miss, rcond=1e-4)[0]
        step /= max(1.0, np.abs(step).max())
        values = np.where(lower >= 0, values * np.exp(step), values + step).clip(lower, upper)
    return None
