"""The signs, at the end of a descent, that another start may end lower."""

from typing import NamedTuple

from covaria.compiler.model.dependence import affected
from covaria.compiler.text.syntax import Call
from covaria.runtime.estimate.descent import SMOOTH_SETBACKS, Optimum, timing_stages
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.predictions import Predictor

FEW_STEPS = 50
"""Whoever allows fewer does not want a fit to go on until it converges."""
LONGER_LAG = 1.05


class Symptom(NamedTuple):
    text: str = ""
    passing: bool = False
    """The OFV was smooth thereafter, so one scattered start that ends no lower settles it."""
    of_events: bool = False
    """If moving the events finds no other optimum, no scattered start is needed."""


def symptom(objective: Objective, best: Optimum) -> Symptom:
    """A variance of 0 is an ordinary result, and no symptom."""
    parameters, weak = objective.parameters, best.weakness
    if best.status == "failed":
        return Symptom("an infeasible start")
    if best.status == "not_converged":
        wanted = objective.problem.control.max_outer_iterations >= FEW_STEPS
        return Symptom("no convergence" if wanted else "")
    typical = [
        name
        for name in weak.limited
        if (k := parameters.index[name]) < parameters.n_means and not parameters.residual[k]
    ]
    if weak.runaway or typical:
        return Symptom(f"{', '.join([*weak.runaway, *typical])} ran off or met a limit")
    if weak.idle or weak.nearly_singular:
        return Symptom("nearly singular curvature")
    if best.setbacks >= SMOOTH_SETBACKS:
        return Symptom("subjects' etas have rival modes")
    if best.setbacks:
        return Symptom("a subject changed modes", passing=True)
    if best.kinked:
        return Symptom("an event is on the time of a sample")
    if _hides_a_sample(objective, best):
        return Symptom("a sample lies within a lag, or at its end")
    if _times_an_input(objective):
        return Symptom("a duration or a rate is estimated", of_events=True)
    return Symptom()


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
