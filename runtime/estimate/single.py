"""A fit from one start, with the symptom that calls for others."""

import math
import time
from dataclasses import dataclass

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import CHECK, EXPLORE, FOCEI, LAPLACE, QUADRATURE
from covaria.runtime.estimate.descent import Approach, Optimum, descend
from covaria.runtime.estimate.job import FitJob, FitResult, Modes
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.saem import ofv_error, saem
from covaria.runtime.estimate.shared_modes import explored
from covaria.runtime.estimate.symptoms import Symptom, symptom

WIDENINGS = 2
SAMPLED_LEAD = 0.5
"""Per subject: FOCEi only has to notice that SAEM has gone astray."""
OUT_OF_REACH = 20.0
"""Per subject: more than other modes could make up."""


@dataclass(frozen=True, eq=False)
class Single:
    result: FitResult
    symptom: Symptom
    optimised: bool
    """Whether anything was to be estimated."""
    astray: tuple[str, ...]
    """The estimates that are of no use as starting values."""
    rough: bool
    wide_searches: int
    """The evaluations that searched widely for modes. Each costs dozens of the others."""
    modes: Modes | None
    """If any has a rival."""

    @property
    def ofv(self) -> float:
        return math.inf if self.result.ofv is None else self.result.ofv


def fit_once(problem: Problem, job: FitJob, approach: Approach) -> Single:
    started = time.perf_counter()
    if (job.warm or job.modes) and not job.evaluate_only and problem.control.est != "saem":
        objective = explored(problem, job)
    else:
        objective = Objective(problem, Parameters(problem.model, job))
    parameters = objective.parameters
    steps = 0 if job.evaluate_only else problem.control.max_outer_iterations
    if not (optimised := bool(steps and parameters.places)):
        best = Optimum(parameters.start, objective(parameters.start, EXPLORE).ofv, "evaluated")
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # trial points may be absurd
            best = _estimate(objective, job, approach)
            best = _not_above_start(objective, job, best) if approach.lowest == math.inf else best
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
        time.perf_counter() - started,
        undetermined=best.weakness.undetermined,
        n_other=problem.n_other,
    )
    weak = best.weakness
    return Single(
        result,
        Symptom() if job.warm else symptom(objective, best),
        optimised,
        (*weak.limited, *weak.runaway, *weak.idle),
        bool(best.setbacks or job.modes),
        objective.wide_searches,
        None if objective.method == QUADRATURE else best.modes,
    )


def _estimate(objective: Objective, job: FitJob, approach: Approach) -> Optimum:
    problem, values = objective.problem, objective.parameters.start
    if objective.method == QUADRATURE:
        sampled = saem(Objective(problem, objective.parameters, FOCEI))
        judge = Objective(problem, objective.parameters, FOCEI)
        quick = descend(judge, values, job, Approach(approach.staged))
        astray = judge(sampled).ofv > quick.ofv + SAMPLED_LEAD * problem.table.n_subjects
        values = quick.values if astray else sampled
        if judge(values, CHECK).ofv < math.inf:  # looking for modes costs less without the nodes
            judge.accept()
            objective.resume(judge.modes)
    elif (
        objective.method == LAPLACE and problem.model.etas and not (objective.warm or approach.near)
    ):
        # Far from the optimum, its Hessians are often not positive.
        first = Objective(problem, objective.parameters, FOCEI)
        values = descend(first, values, job, Approach(approach.staged)).values
    best = descend(objective, values, job, approach)
    for _ in range(WIDENINGS):
        if best.status == "failed":
            values = _widened(objective.parameters, values)
            best = descend(objective, values, job, approach)
    return best._replace(values=objective.parameters.start) if best.status == "failed" else best


def _not_above_start(objective: Objective, job: FitJob, best: Optimum) -> Optimum:
    """Where etas have rival modes, those that were followed from a guess may not be the start's
    lowest. If the start is better than the end, the descent is made again from those."""
    if job.warm or objective.method == QUADRATURE:
        return best
    if not (objective.rivalled or objective.problem.arrays.kinked):
        return best
    problem, start = objective.problem, objective.parameters.start
    followed = Objective(problem, objective.parameters)(start, slack=math.inf).ofv
    if best.ofv + OUT_OF_REACH * problem.table.n_subjects < followed < math.inf:
        return best
    again = explored(problem, job)
    if not (again.warm and again(start).ofv < best.ofv):
        return best
    return min(best, descend(again, start, job, Approach()), key=lambda optimum: optimum.ofv)


def _widened(parameters: Parameters, values: Floats) -> Floats:
    """With more variance, a start that is far from the data is still within the etas' reach."""
    factors = np.where(np.arange(len(values)) >= parameters.n_means, 10.0, 1.0)
    factors[parameters.residual] = 10.0
    return np.asarray(np.minimum(values * factors**parameters.free, parameters.upper))
