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
from covaria.runtime.estimate.job import FitJob, Status
from covaria.runtime.estimate.objective import Evaluation, Objective
from covaria.runtime.estimate.optimise import Optimiser, Outcome, Point

MOST_ROUNDS = 20
SMOOTH_ROUNDS = 3
SMALL_DROP = 10.0
INTEGRATED_TOLERANCE = 2e-3
"""The gain that may be left in an OFV whose gradient is itself an integration rule's estimate."""
ROUGH = (
    "the OFV jumps close to these estimates, since {} subjects have rival modes of their etas; "
    'no nearby step lowers it, but est = "saem" gives a smoother likelihood for tests'
)


class Optimum(NamedTuple):
    values: Floats
    ofv: float
    status: Status
    message: str = ""


def descend(objective: Objective, values: Floats, job: FitJob) -> Optimum:
    problem, rough, values = objective.problem, False, movable(objective.parameters, values)
    left, explored = problem.control.max_outer_iterations, objective.warm
    for rounds in range(1, MOST_ROUNDS + 1):
        effort, objective.failure = CHECK if rough else FOLLOW, ""
        start = objective(values, effort, informed=True)
        if start.ofv == math.inf:
            return Optimum(values, math.inf, "failed")
        objective.accept()
        coordinates = Coordinates(objective.parameters, values, start.information)
        optimiser = _optimiser(objective, coordinates, job, effort)
        first = _point(coordinates.start, start, coordinates.decode(coordinates.start)[1])
        point, outcome = optimiser.minimise(first, left)
        left, stalled = left - optimiser.iterations, outcome is Outcome.STALLED
        lower = optimiser.poll(optimiser.evaluate(point.x, True)) if rough and stalled else None
        values = coordinates.decode((lower or point).x)[0]
        drop = first.value - point.value if explored and not stalled else math.inf
        ofv = _checked(objective, values, point.value, drop)
        settled = not objective.improved and (not stalled or (rough and not lower))
        if settled or outcome is Outcome.EXHAUSTED or ofv == math.inf:
            status, message = _verdict(objective, outcome, optimiser.gain)
            limited = on_limits(objective.parameters, values) if status == "converged" else []
            if limited:
                limits = f"on a limit: {', '.join(limited)}"
                status, message = "boundary", "; ".join(filter(None, [limits, message]))
            return Optimum(values, ofv, status, message)
        objective.accept()
        rough = rough or stalled or rounds >= SMOOTH_ROUNDS
    return Optimum(values, ofv, "not_converged", "subjects' etas keep moving between modes")


def _checked(objective: Objective, values: Floats, ofv: float, drop: float) -> float:
    """The OFV once fresh starts have had their chance. `drop` is how far it has fallen since all
    subjects' modes were explored: the less, the fewer of them can have gained a lower one."""
    if drop < SMALL_DROP:
        return objective(values, RIVALS).ofv if objective.rivalled else ofv
    return objective(
        values, CHECK if drop < 2 * objective.problem.table.n_subjects else EXPLORE
    ).ofv


def _verdict(objective: Objective, outcome: Outcome, gain: float) -> tuple[Status, str]:
    if outcome is Outcome.CONVERGED:
        return "converged", ""
    if outcome is Outcome.STALLED and objective.rivalled and not objective.failure:
        return "converged", ROUGH.format(objective.rivalled)
    cause = f"; a step failed for {objective.failure}" if objective.failure else ""
    return "not_converged", outcome.value.format(gain=gain) + cause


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

    def accept(point: Point) -> None:
        objective.accept()
        if control.print_every and optimiser.iterations % control.print_every == 0:
            logging.getLogger("covaria").info(
                "step %d: OFV %.4f", optimiser.iterations, point.value
            )

    optimiser = Optimiser(
        evaluate,
        accept,
        coordinates.lower,
        coordinates.upper,
        coordinates.reach,
        objective.parameters.vector(job.penalty)[coordinates.places] if job.penalty else None,
        max(control.ofv_tol, INTEGRATED_TOLERANCE if objective.method == QUADRATURE else 0.0),
    )
    return optimiser
