"""One fit: from a start to an optimum at which no subject has a lower mode."""

import logging
import math
import time
from dataclasses import replace
from functools import partial

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import CHECK, EXPLORE, FOCEI, FOLLOW, QUADRATURE
from covaria.runtime.estimate.coordinates import Coordinates
from covaria.runtime.estimate.job import FitJob, FitResult, Status
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.optimise import Optimiser, Outcome, Point
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.saem import SAMPLED_TOLERANCE, ofv_error, saem

MOST_ROUNDS = 8
REMEMBERED_STARTS = 4


def fit(problem: Problem, job: FitJob) -> FitResult:
    started = time.perf_counter()
    parameters = Parameters(problem.model, job)
    objective = Objective(problem, parameters)
    status: Status
    if job.evaluate_only or not problem.control.max_outer_iterations or not parameters.free.any():
        values, status, message = parameters.start, "evaluated", ""
        ofv = objective(values, EXPLORE).ofv
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # trial points may be absurd
            values, ofv, status, message = _estimate(objective, job)
    if ofv == math.inf:
        status, message = "failed", f"the OFV cannot be evaluated for {objective.failure}"
    sampled = objective.method == QUADRATURE and status != "failed"
    return FitResult(
        status,
        None if status == "failed" else ofv,
        parameters.named(values),
        parameters.estimated,
        problem.inputs.n_observations,
        problem.inputs.n_censored,
        message,
        ofv_error(objective, values, ofv) if sampled else 0.0,
        objective.evaluations,
        time.perf_counter() - started,
    )


def _estimate(objective: Objective, job: FitJob) -> tuple[Floats, float, Status, str]:
    problem, parameters = objective.problem, objective.parameters
    values, effort = parameters.start, FOLLOW
    if objective.method == QUADRATURE:
        values, effort = saem(Objective(problem, parameters, FOCEI)), EXPLORE
    elif job.start and (modes := _modes_at_start(problem, job)) is not None:
        objective.resume(modes, values)
    left = problem.control.max_outer_iterations
    for _ in range(MOST_ROUNDS):
        coordinates = Coordinates(parameters, values)
        optimiser = _optimiser(objective, coordinates, job)
        first = _point(objective, coordinates, coordinates.start, True, effort)
        if first.value == math.inf:
            return values, math.inf, "failed", ""
        objective.accept()
        point, outcome = optimiser.minimise(first, left)
        values, left = coordinates.decode(point.x)[0], left - optimiser.iterations
        travelled = not job.start or first.value - point.value > 2 * problem.table.n_subjects
        ofv, effort = objective(values, EXPLORE if travelled else CHECK).ofv, FOLLOW
        if not objective.improved or outcome is Outcome.EXHAUSTED or ofv == math.inf:
            break
        objective.accept()
    else:
        return values, ofv, "not_converged", "subjects' etas keep moving between modes"
    if outcome is not Outcome.CONVERGED:
        cause = f"; a step failed for {objective.failure}" if objective.failure else ""
        return values, ofv, "not_converged", outcome.value.format(gain=optimiser.gain) + cause
    if limited := coordinates.on_limits(values):
        return values, ofv, "boundary", f"on a limit: {', '.join(limited)}"
    return values, ofv, "converged", ""


def _point(
    objective: Objective, coordinates: Coordinates, x: Floats, informed: bool, effort: int = FOLLOW
) -> Point:
    values, jacobian = coordinates.decode(x)
    ofv, scores, information = objective(values, effort, informed)
    if information is not None:
        information = jacobian.T @ information @ jacobian
    return Point(x, ofv, scores.sum(axis=0) @ jacobian, information)


def _optimiser(objective: Objective, coordinates: Coordinates, job: FitJob) -> Optimiser:
    control = objective.problem.control

    def accept(point: Point) -> None:
        objective.accept()
        if control.print_every and optimiser.iterations % control.print_every == 0:
            logging.getLogger("covaria").info(
                "step %d: OFV %.4f", optimiser.iterations, point.value
            )

    optimiser = Optimiser(
        partial(_point, objective, coordinates),
        accept,
        coordinates.lower,
        coordinates.upper,
        coordinates.reach,
        objective.parameters.vector(job.penalty)[coordinates.places] if job.penalty else None,
        max(control.ofv_tol, SAMPLED_TOLERANCE if objective.method == QUADRATURE else 0.0),
    )
    return optimiser


def _modes_at_start(problem: Problem, job: FitJob) -> Floats | None:
    """The candidates of a step differ only in coefficients that start at 0, so they share one wide
    search for modes. It depends on the start alone, and so a fit does not depend on earlier ones."""
    effects = tuple(effect for effect in job.effects if job.start.get(effect.name))
    key = (
        *(job.start.get(name) for name in problem.model.start),
        *(
            (e.parameter, e.proportional, job.start[e.name], hash(e.term.tobytes()))
            for e in effects
        ),
    )
    remembered = problem.modes
    if key not in remembered:
        parameters = Parameters(problem.model, replace(job, effects=effects, frozen=frozenset()))
        objective = Objective(problem, parameters)
        feasible = objective(parameters.start, EXPLORE).ofv < math.inf
        objective.accept()
        recent = list(remembered.items())[1 - REMEMBERED_STARTS :]
        problem.modes = remembered = dict([*recent, (key, objective.modes if feasible else None)])
    return remembered[key]
