"""The candidates of a step differ only in coefficients that start at 0, so they share one wide
search for the subjects' modes. It depends on the start alone, so no fit depends on an earlier one.
"""

import math
from dataclasses import replace

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import EXPLORE
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem

REMEMBERED_STARTS = 4


def modes_at_start(problem: Problem, job: FitJob) -> Floats | None:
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
