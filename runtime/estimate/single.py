"""A fit from one start, with the symptom that calls for others."""

import math
import time
from dataclasses import dataclass

import numpy as np

from covaria.compiler.model.dependence import affected
from covaria.compiler.text.syntax import Call
from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import CHECK, EXPLORE, FOCEI, LAPLACE, QUADRATURE
from covaria.runtime.estimate.descent import (
    CHANGED,
    RIVALLED,
    Approach,
    Optimum,
    descend,
    timing_stages,
)
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.saem import ofv_error, saem
from covaria.runtime.estimate.shared_modes import explored

WIDENINGS = 2
SAMPLED_LEAD = 0.5
"""Per subject: FOCEi only has to notice that SAEM has gone astray."""
OUT_OF_REACH = 20.0
"""Per subject: more than other modes could make up."""
FEW_STEPS = 50
"""Whoever allows fewer does not want a fit to go on until it converges."""
LONGER_LAG = 1.05
HIDDEN = "a sample lies within a lag, or at its end"
TIMED_INPUT = "a duration or a rate is estimated"
NEARLY_SINGULAR = 3e-3
"""An eigenvalue of the information, scaled to a unit diagonal."""


@dataclass(frozen=True, eq=False)
class Single:
    result: FitResult
    symptom: str
    """Why another start may end lower, if there is a sign of that."""
    astray: tuple[str, ...]
    """The estimates that are of no use as starting values."""
    rough: bool
    wide_searches: int
    """The evaluations that searched widely for modes. Each costs dozens of the others."""

    @property
    def ofv(self) -> float:
        return math.inf if self.result.ofv is None else self.result.ofv


def fit_once(problem: Problem, job: FitJob, approach: Approach) -> Single:
    started = time.perf_counter()
    if job.warm and not job.evaluate_only and problem.control.est != "saem":
        objective = explored(problem, job)
    else:
        objective = Objective(problem, Parameters(problem.model, job))
    parameters = objective.parameters
    if job.evaluate_only or not problem.control.max_outer_iterations or not parameters.places:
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
        "" if job.warm else _symptom(objective, best),
        (*weak.limited, *weak.runaway, *weak.idle),
        best.rough in (RIVALLED, CHANGED),
        objective.wide_searches,
    )


def _symptom(objective: Objective, best: Optimum) -> str:
    """A variance of 0 is an ordinary result, and no symptom."""
    parameters, weak = objective.parameters, best.weakness
    typical = [
        name
        for name in weak.limited
        if (k := parameters.index[name]) < parameters.n_means and not parameters.residual[k]
    ]
    if (
        best.status == "not_converged"
        and objective.problem.control.max_outer_iterations < FEW_STEPS
    ):
        return ""
    if best.status in ("failed", "not_converged"):
        return "an infeasible start" if best.status == "failed" else "no convergence"
    if weak.runaway or typical:
        return f"{', '.join([*weak.runaway, *typical])} ran off or met a limit"
    if weak.idle or weak.conditioning < NEARLY_SINGULAR:
        return "nearly singular curvature"
    if best.rough or _hides_a_sample(objective, best):
        return best.rough or HIDDEN
    return TIMED_INPUT if _times_an_input(objective) else ""


def _times_an_input(objective: Objective) -> bool:
    """The OFV has a ridge where an input ends at a sample, and may have an optimum on each side."""
    lines = affected(objective.problem.model.statements, set(objective.parameters.estimated))
    targets = (line.target for line in lines)
    return any(isinstance(to, Call) and to.function in ("dur", "rate") for to in targets)


def _hides_a_sample(objective: Objective, best: Optimum) -> bool:
    """A sample within a lag has no say in the gradient, and one just after it has too much."""
    problem, parameters = objective.problem, objective.parameters
    if not timing_stages(problem, parameters):
        return False
    predictor = Predictor(problem, parameters.effects, parameters.named(best.values), LONGER_LAG)
    waiting = predictor.in_lag(predictor.no_etas) & problem.table.events["scored"]
    return bool(waiting.any() and (predictor.time_after_dose()[waiting] > 0).any())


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
            objective.resume(judge.modes, values)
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
    rough = objective.rivalled or objective.problem.arrays.timing.any()
    if job.warm or not rough or objective.method == QUADRATURE:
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
