"""The second optimum of an oral model, in which absorption and disposition have changed places.

Both give the same typical curve, and no local step leads from one to the other. With one
compartment, either can be lower by chance (theophylline's swapped one is), so the side of the start
is taken as what was meant, and only a fit that ends with slow absorption tries the other side.
With more compartments, absorption is often slower than distribution, and both sides are tried.
"""

from collections.abc import Mapping

import numpy as np

from covaria.compiler.native.layout import ABSORPTION, ELIMINATION, PREDICTION
from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.problem import Problem

STEPS = 12
NUDGE, STUCK = 1e-4, 1e-3


def _typical(predictor: Predictor) -> Floats:
    """The logs of the mean absorption rate, elimination rate and prediction."""
    scored = predictor.problem.table.events["scored"]
    rows = predictor.rows(predictor.no_etas, strict=False)[scored]
    with np.errstate(all="ignore"):
        return np.asarray(np.log(rows[:, [ABSORPTION, ELIMINATION, PREDICTION]].mean(axis=0)))


def is_slow(problem: Problem, job: FitJob, values: Mapping[str, float]) -> bool:
    absorption, elimination, _ = _typical(Predictor(problem, job.effects, values))
    return bool(absorption < elimination)


def swapped_start(problem: Problem, job: FitJob, result: FitResult) -> dict[str, float] | None:
    """Thetas that swap the typical rates and keep the level, if the other side is worth a try."""
    predictor = Predictor(problem, job.effects, result.estimates)
    absorption, elimination, level = here = _typical(predictor)
    either_side = problem.compiled.layout.peripheral_oral and abs(absorption - elimination) > 0.1
    if not (absorption < elimination or (either_side and not result.undetermined)):
        return None
    parameters = Parameters(problem.model, job)
    places = np.flatnonzero((parameters.free & ~parameters.residual)[: len(problem.model.thetas)])
    values, goal = predictor.values, np.array([elimination, absorption, level])
    lower, upper = parameters.lower[places], parameters.upper[places]
    factors = (parameters.log_unit[places] == 0) & (values[places] > 0)

    def typical_after(origin: Floats, step: Floats) -> Floats:
        values[places] = np.where(factors, origin * np.exp(step), origin + step).clip(lower, upper)
        return _typical(predictor)

    for _ in range(STEPS * bool(len(places))):  # Gauss-Newton, with the shortest relative step
        origin = values[places]
        slopes = [typical_after(origin, step) - here for step in NUDGE * np.eye(len(places))]
        if not np.isfinite(slopes).all():
            return None
        step = np.linalg.lstsq(np.transpose(slopes) / NUDGE, goal - here, rcond=1e-3)[0]
        before, here = here, typical_after(origin, step / max(1.0, np.abs(step).max()))
        if np.abs(here - before).max() < STUCK:  # a rate is fixed, or on a bound
            return None
        if np.abs(goal - here).max() < 0.05:
            omegas = slice(parameters.n_means, None)  # each eta now acts on another rate
            values[omegas] = (values[omegas] + parameters.start[omegas]) / 2
            return parameters.named(values)
    return None
