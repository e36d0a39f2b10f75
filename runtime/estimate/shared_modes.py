"""Objectives that know the subjects' modes at their start.

One wide search at a fit's estimates serves all the candidates that start from there with a
coefficient at 0. It depends on those values alone, so no result depends on what came earlier.
"""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

from covaria.runtime.engine.state import EXPLORE, FO, FOCE, FOCEI
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.objective import Handover, Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem

REMEMBERED_STARTS = 4
SAME_MODES = 0.01
"""OFVs that are this close come from the same modes."""
_RECENT = WeakKeyDictionary[Problem, dict[object, Handover | None]]()


def explored(problem: Problem, job: FitJob, method: int | None = None) -> Objective:
    """An objective that knows the modes at the job's start, unless it fails there."""
    objective = Objective(problem, Parameters(problem.model, job), method)
    if job.modes:
        objective.resume(job.modes)
    elif objective.method != FO:
        found = _searched(problem, job, FOCE if objective.method == FOCE else FOCEI)
        if found:
            objective.take_over(found)
    return objective


def _searched(problem: Problem, job: FitJob, method: int) -> Handover | None:
    effects = tuple(effect for effect in job.effects if job.start.get(effect.name))
    key = (
        method,
        *map(job.start.get, problem.model.start),
        *((effect.identity, job.start[effect.name]) for effect in effects),
    )
    recent = _RECENT.get(problem, {})
    if key not in recent:
        parameters = Parameters(problem.model, replace(job, effects=effects, frozen=frozenset()))
        objective = Objective(problem, parameters, method)
        feasible = objective(parameters.start, EXPLORE, informed=True).ofv < math.inf
        kept = list(recent.items())[1 - REMEMBERED_STARTS :]
        found = objective.handover() if feasible else None
        _RECENT[problem] = recent = dict([*kept, (key, found)])
    return recent[key]


def at_estimates(problem: Problem, job: FitJob, result: FitResult) -> Objective:
    """The fit has looked for other modes. If those nearest 0 give its OFV, they are its own."""
    job = job.at(result)
    if problem.control.est != "saem" and result.ofv is not None:
        objective = Objective(problem, Parameters(problem.model, job))
        if abs(objective(objective.parameters.start).ofv - result.ofv) < SAME_MODES:
            objective.accept()
            return objective
    return explored(problem, job)
