"""Objectives that know the subjects' modes at their start.

One wide search at a fit's estimates serves all the candidates that start from there with a
coefficient at 0. It depends on those values alone, so no result depends on what came earlier.
"""

import math
from dataclasses import replace
from typing import cast

from covaria.runtime.engine.state import EXPLORE, FO, FOCE, FOCEI, QUADRATURE
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.objective import Handover, Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem

REMEMBERED_STARTS = 4
SAME_MODES = 0.01
"""OFVs that are this close come from the same modes."""


def explored(problem: Problem, job: FitJob, method: int | None = None) -> Objective:
    """An objective that knows the modes at the job's start, unless it fails there."""
    objective = Objective(problem, Parameters(problem.model, job), method)
    if objective.method != FO:
        modes = _modes(problem, job, FOCE if objective.method == FOCE else FOCEI)
        if modes is not None:
            objective.take_over(modes, objective.parameters.start)
    return objective


def _modes(problem: Problem, job: FitJob, method: int) -> Handover | None:
    effects = tuple(effect for effect in job.effects if job.start.get(effect.name))
    key = (
        method,
        *(job.start.get(name) for name in problem.model.start),
        *((effect.identity, job.start[effect.name]) for effect in effects),
    )
    remembered = problem.modes
    if key not in remembered:
        parameters = Parameters(problem.model, replace(job, effects=effects, frozen=frozenset()))
        objective = Objective(problem, parameters, method)
        feasible = objective(parameters.start, EXPLORE, informed=True).ofv < math.inf
        recent = list(remembered.items())[1 - REMEMBERED_STARTS :]
        modes = objective.handover() if feasible else None
        problem.modes = remembered = dict([*recent, (key, modes)])
    return cast("Handover | None", remembered[key])


def at_estimates(problem: Problem, job: FitJob, result: FitResult) -> Objective:
    """The fit has looked for other modes. If those nearest 0 give its OFV, they are its own."""
    job = replace(job, start=result.estimates)
    objective = Objective(problem, Parameters(problem.model, job))
    ofv = math.inf if objective.method == QUADRATURE else objective(objective.parameters.start).ofv
    if result.ofv is not None and abs(ofv - result.ofv) < SAME_MODES:
        objective.accept()
        return objective
    return explored(problem, job)
