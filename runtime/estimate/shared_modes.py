"""One wide search for the subjects' modes at a fit's estimates serves its standard errors, its
etas, and the candidates that start from it with a coefficient at 0. It depends on those values
alone, so no result depends on what was computed earlier.
"""

import math
from dataclasses import replace

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import EXPLORE, FO, FOCE, FOCEI
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem

REMEMBERED_STARTS = 8


def explored(problem: Problem, job: FitJob, method: int | None = None) -> Objective:
    """An objective that knows the modes at the job's start, unless it fails there."""
    objective = Objective(problem, Parameters(problem.model, job), method)
    if objective.method != FO:
        modes = _modes(problem, job, FOCE if objective.method == FOCE else FOCEI)
        if modes is not None:
            objective.resume(modes, objective.parameters.start)
    return objective


def _modes(problem: Problem, job: FitJob, method: int) -> Floats | None:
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
        feasible = objective(parameters.start, EXPLORE).ofv < math.inf
        objective.accept()
        recent = list(remembered.items())[1 - REMEMBERED_STARTS :]
        problem.modes = remembered = dict([*recent, (key, objective.modes if feasible else None)])
    return remembered[key]
