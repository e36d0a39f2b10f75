"""From a start to an optimum at which no subject has a lower mode, and the verdict on it.

The optimiser follows each subject's mode from step to step, and fresh starts check the modes at
the end. If that keeps finding others, or the optimiser stalls, the OFV is rough: it jumps where a
subject changes modes. From then on every evaluation checks the modes, and a stall is accepted only
when no part of a step leads down either.
"""

import logging
import math
from typing import NamedTuple

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import CHECK, EXPLORE, FOLLOW, QUADRATURE, RIVALS
from covaria.runtime.estimate.coordinates import Coordinates, movable, on_limits
from covaria.runtime.estimate.job import ROUGH_OFV, FitJob, Status
from covaria.runtime.estimate.objective import Evaluation, Objective
from covaria.runtime.estimate.optimise import Optimiser, Outcome, Point

MOST_ROUNDS = 20
SMOOTH_SETBACKS = 3
SMALL_DROP, FAR = 10.0, 2.0
"""Falls in the OFV: in all, and per subject."""
LARGEST_JUMP = 25.0
"""The predicted gain that a change of modes may stand in the way of."""
THRESHOLD = (
    "moving {} lowers the OFV by {:.2f}, which its gradient does not show: something jumps where a "
    "state or a parameter crosses a threshold; write that switch as a smooth function, such as "
    "expit"
)
INTEGRATED_TOLERANCE = 2e-3
"""The gain that may be left in an OFV whose gradient is itself an integration rule's estimate."""
ROUGH = (
    ROUGH_OFV + ", since {} subjects have rival modes of their etas; "
    'no nearby step lowers it, but est = "saem" gives a smoother likelihood for tests'
)


class Optimum(NamedTuple):
    values: Floats
    ofv: float
    status: Status
    message: str = ""


def descend(objective: Objective, values: Floats, job: FitJob) -> Optimum:
    values, left = (
        movable(objective.parameters, values),
        objective.problem.control.max_outer_iterations,
    )
    explored, setbacks = objective.warm, 0
    for _ in range(MOST_ROUNDS):
        rough, objective.failure = setbacks >= SMOOTH_SETBACKS, ""
        start = objective(values, effort := CHECK if rough else FOLLOW, informed=True)
        if start.ofv == math.inf:
            return Optimum(values, math.inf, "failed")
        objective.accept()
        coordinates = Coordinates(objective.parameters, values, start.information)
        optimiser = _optimiser(objective, coordinates, job, effort)
        first = _point(coordinates.start, start, coordinates.decode(coordinates.start)[1])
        point, outcome = optimiser.minimise(first, left)
        left, stalled = left - optimiser.iterations, outcome is Outcome.STALLED
        lower = optimiser.poll(optimiser.evaluate(point.x, True)) if rough and stalled else None
        values, drop = coordinates.decode((lower or point).x)[0], first.value - point.value
        ofv = _checked(
            objective, values, point.value, drop if explored and not stalled else math.inf
        )
        setback = objective.improved or (stalled and (lower is not None or not rough))
        # After a long way, the scales that the start suggested may hide what is left to gain.
        again = setback or drop > FAR * objective.problem.table.n_subjects
        if not again or outcome is Outcome.EXHAUSTED or ofv == math.inf:
            return Optimum(values, ofv, *_verdict(objective, values, outcome, optimiser, point))
        objective.accept()
        explored, setbacks = True, setbacks + (SMOOTH_SETBACKS if stalled else setback)
    return Optimum(values, ofv, "not_converged", "subjects' etas keep moving between modes")


def _checked(objective: Objective, values: Floats, ofv: float, drop: float) -> float:
    """The OFV once fresh starts have had their chance. `drop` is how far it has fallen since all
    subjects' modes were explored: the less, the fewer of them can have gained a lower one."""
    if drop < SMALL_DROP:
        return objective(values, RIVALS).ofv if objective.rivalled else ofv
    near = drop < FAR * objective.problem.table.n_subjects
    return objective(values, CHECK if near else EXPLORE).ofv


def _verdict(
    objective: Objective, values: Floats, outcome: Outcome, optimiser: Optimiser, point: Point
) -> tuple[Status, str]:
    at_a_jump = outcome is Outcome.STALLED and objective.rivalled and not objective.failure
    if outcome is not Outcome.CONVERGED and not (at_a_jump and optimiser.gain < LARGEST_JUMP):
        cause = f"; a step failed for {objective.failure}" if objective.failure else ""
        return "not_converged", outcome.value.format(gain=optimiser.gain) + cause
    if objective.problem.compiled.layout.thresholds and not at_a_jump:
        gain, k = optimiser.probe(optimiser.evaluate(point.x, True))
        if gain > 10 * optimiser.rough_tolerance:
            return "not_converged", THRESHOLD.format(objective.parameters.estimated[k], gain)
    limited = on_limits(objective.parameters, values)
    notes = [f"on a limit: {', '.join(limited)}"] if limited else []
    notes += [ROUGH.format(objective.rivalled)] if at_a_jump else []
    return "boundary" if limited else "converged", "; ".join(notes)


def _point(x: Floats, evaluation: Evaluation, jacobian: Floats) -> Point:
    ofv, scores, information = evaluation
    if information is not None:
        information = jacobian.T @ information @ jacobian
    return Point(x, ofv, scores.sum(axis=0) @ jacobian, information)


def _optimiser(
    objective: Objective, coordinates: Coordinates, job: FitJob, effort: int
) -> Optimiser:
    control = objective.problem.control

    def evaluate(x: Floats, informed: bool) -> Point:
        values, jacobian = coordinates.decode(x)
        return _point(x, objective(values, effort, informed), jacobian)

    def accept(point: Point, step: int) -> None:
        objective.accept()
        if control.print_every and step % control.print_every == 0:
            logging.getLogger("covaria").info("step %d: OFV %.4f", step, point.value)

    return Optimiser(
        evaluate,
        accept,
        coordinates.lower,
        coordinates.upper,
        coordinates.reach,
        objective.parameters.vector(job.penalty)[coordinates.places] if job.penalty else None,
        max(control.ofv_tol, INTEGRATED_TOLERANCE if objective.method == QUADRATURE else 0.0),
    )
