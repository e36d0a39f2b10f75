"""One fit: a job in, a result with a status out."""

import math
import time
from dataclasses import replace

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import EXPLORE, FOCEI, LAPLACE, QUADRATURE
from covaria.runtime.estimate.descent import Optimum, descend
from covaria.runtime.estimate.flip_flop import starts_slow, swapped_start
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.saem import ofv_error, saem
from covaria.runtime.estimate.shared_modes import explored

WIDENINGS = 2
CLEARLY_LOWER = 0.1
CROSSED = "a first optimum had absorption slower than elimination, unlike the start; this is lower"
SLOW_START = (
    "absorption is slower than elimination, as at the start; "
    "with the two swapped the OFV is {:.2f} lower, so start there if that is what you mean"
)


def fit(problem: Problem, job: FitJob) -> FitResult:
    started = time.perf_counter()
    if job.warm and not job.evaluate_only and problem.control.est != "saem":
        objective = explored(problem, job)
    else:
        objective = Objective(problem, Parameters(problem.model, job))
    parameters = objective.parameters
    if job.evaluate_only or not problem.control.max_outer_iterations or not parameters.free.any():
        best = Optimum(parameters.start, objective(parameters.start, EXPLORE).ofv, "evaluated")
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # trial points may be absurd
            best = _not_above_start(objective, job, _estimate(objective, job))
    if best.ofv == math.inf:
        message = f"the OFV cannot be evaluated for {objective.failure}"
        best = best._replace(status="failed", message=message)
    sampled = objective.method == QUADRATURE and best.status != "failed"
    result = FitResult(
        best.status,
        None if best.status == "failed" else best.ofv,
        parameters.named(best.values),
        parameters.estimated,
        problem.arrays.n_observations,
        problem.arrays.n_censored,
        best.message,
        ofv_error(objective, best.values, best.ofv) if sampled else 0.0,
        objective.evaluations,
    )
    if result.converged and not job.warm:
        result = _with_other_side(problem, job, result)
    return replace(result, seconds=time.perf_counter() - started)


def _estimate(objective: Objective, job: FitJob) -> Optimum:
    problem, values = objective.problem, objective.parameters.start
    if objective.method == QUADRATURE:
        sampled = saem(Objective(problem, objective.parameters, FOCEI))
        values = min(sampled, values, key=lambda start: objective(start).ofv)
    elif objective.method == LAPLACE and not objective.warm:
        # Far from the optimum, its Hessians are often not positive.
        values = descend(Objective(problem, objective.parameters, FOCEI), values, job).values
    best = descend(objective, values, job)
    for _ in range(WIDENINGS):
        if best.status == "failed":
            values = _widened(objective.parameters, values)
            best = descend(objective, values, job)
    return best._replace(values=objective.parameters.start) if best.status == "failed" else best


def _not_above_start(objective: Objective, job: FitJob, best: Optimum) -> Optimum:
    """Where etas have rival modes, those that were followed from a guess may not be the start's
    lowest. If the start is better than the end, the descent is made again from those."""
    rough = objective.rivalled or objective.problem.arrays.timing.any()
    if job.warm or not rough or objective.method == QUADRATURE:
        return best
    again = explored(objective.problem, job)
    start = again.parameters.start
    if not (again.warm and again(start).ofv < best.ofv):
        return best
    return min(best, descend(again, start, job), key=lambda optimum: optimum.ofv)


def _widened(parameters: Parameters, values: Floats) -> Floats:
    """With more variance, a start that is far from the data is still within the etas' reach."""
    factors = np.where(np.arange(len(values)) >= parameters.n_means, 10.0, 1.0)
    factors[parameters.residual] = 10.0
    return np.asarray(np.minimum(values * factors**parameters.free, parameters.upper))


def _with_other_side(problem: Problem, job: FitJob, result: FitResult) -> FitResult:
    start = swapped_start(problem, job, result)
    other = fit(problem, replace(job, start=start, warm=True)) if start else result
    gain = (result.ofv or 0.0) - (other.ofv or 0.0)
    if not other.converged or gain < CLEARLY_LOWER:
        return result
    if starts_slow(problem, job):
        kept, note = result, SLOW_START.format(gain)
    else:
        kept, note = other, CROSSED
    return replace(kept, message="; ".join(filter(None, [kept.message, note])))
