"""From a start to an optimum at which no subject has a lower mode, and the verdict on it.

The optimiser follows each subject's mode from step to step, and fresh starts check the modes at
the end. If that keeps finding others, or the optimiser stalls, the OFV is rough: it jumps where a
subject changes modes. From then on every evaluation follows the rival modes too, and a stall is
accepted only when no part of a step leads down either.

From a guess, lags and durations wait until the rest of the model fits. A sample's prediction is so
steep in a lag just before it that the lag would otherwise take up the misfit of other parameters,
and end on that sample's time, with an absorption rate that runs off and no gradient to lead back.
"""

import logging
import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Flags, Floats
from covaria.runtime.display import counted
from covaria.runtime.engine.state import CHECK, EXPLORE, FOLLOW, PAIRED, QUADRATURE, RIVALS
from covaria.runtime.estimate.coordinates import Coordinates, movable
from covaria.runtime.estimate.job import ROUGH_OFV, FitJob, Modes, Status
from covaria.runtime.estimate.multiplier import Multiplier
from covaria.runtime.estimate.objective import Evaluation, Objective
from covaria.runtime.estimate.optimise import Optimiser, Point, Stop
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.weakness import Weakness, weakness

MOST_ROUNDS = 20
EVALUATIONS_PER_STEP = 4
"""For each that `maxOuterIterations` allows. Most need one; on a noisy OFV, any number."""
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
STAGE_TOLERANCE = 0.1
STALE = 0.3
"""The share of a longest step after which the information is worked out again, to be judged."""
SAME_END, FAR_ABOVE = 1e-3, 25.0
JUMP, SWOLLEN = 5.0, 10.0
HOPELESS = 10.0
"""A rough descent that is this far above another start's end is not worth its cost."""
PATIENCE, SLOWEST_PACE = 50, 1e-3
"""After so many evaluations, three steps must make up this share of the gap to another start."""
HELD = "held at the start, having run off to where subjects change modes and the OFV jumps: {}"
NOTHING_MOVES = (
    "no structural parameter moves the OFV, so this is no optimum; "
    "check that doses reach the observations, and that not all of those are censored"
)
INTEGRATED_TOLERANCE = 2e-3
"""The gain that may be left in an OFV whose gradient is itself an integration rule's estimate."""
ROUGH = (
    ROUGH_OFV + ", since the etas of {} have rival modes; "
    'no nearby step lowers it, but est = "saem" gives a smoother likelihood for tests'
)


class Optimum(NamedTuple):
    values: Floats
    ofv: float
    status: Status
    message: str = ""
    weakness: Weakness = Weakness()
    setbacks: int = 0
    """How often subjects changed modes on the way. A stall counts as several times."""
    kinked: bool = False
    """A line search failed, and events can meet the time of a sample."""
    modes: Modes | None = None


class Approach(NamedTuple):
    """How one of a fit's starts is taken."""

    staged: bool = False
    """Lags and durations wait until the rest of the model fits."""
    near: bool = False
    """It is close to an optimum, so the gain that is predicted can be trusted."""
    lowest: float = math.inf
    """The OFV that another start has reached."""


def descend(objective: Objective, values: Floats, job: FitJob, approach: Approach) -> Optimum:
    descent = _Descent(objective, job, approach, movable(objective.parameters, values))
    for _ in range(MOST_ROUNDS):
        if found := descent.round():
            return found
    message = "subjects' etas keep moving between modes"
    return Optimum(descent.values, descent.ofv, "not_converged", message)


class _Descent:
    """A round minimises, and then checks the modes."""

    def __init__(self, objective: Objective, job: FitJob, approach: Approach, values: Floats):
        self.objective, self.job, self.approach, self.values = objective, job, approach, values
        self.ofv, self.setbacks, self.explored = math.inf, 0, objective.warm
        self.steps_left = objective.problem.control.max_outer_iterations
        self.last_evaluation = objective.evaluations + EVALUATIONS_PER_STEP * self.steps_left
        self.timing = timing_stages(objective.problem, objective.parameters)
        self.stages = self.timing if approach.staged else []
        self.checked: Evaluation | None = None
        """At `values`, with the information, if the last round left that."""
        self.held = np.zeros(len(values), dtype=bool)
        """Variances that were put back to their start."""

    @property
    def rough(self) -> bool:
        return self.setbacks >= SMOOTH_SETBACKS

    def round(self) -> Optimum | None:
        """None if another is needed."""
        objective, effort = self.objective, PAIRED if self.rough else FOLLOW
        slack, objective.failure, before = 0.0 if objective.warm else math.inf, "", self.ofv
        start = self.checked or objective(self.values, effort, True, slack)
        if start.ofv == math.inf:
            return Optimum(self.values, math.inf, "failed")
        objective.accept()
        coordinates = Coordinates(objective.parameters, self.values, start.information)
        optimiser = _optimiser(objective, coordinates, self.job, effort)
        x = coordinates.start
        first = _point(x, start, coordinates.decode(x)[1], objective.slack)
        point, ending = self._minimise(optimiser, first, coordinates.places)
        stalled = ending is Stop.STALLED
        lower = optimiser.poll(optimiser.informed_at(point)) if self.rough and stalled else None
        self.values, self.ofv = coordinates.decode((lower or point).x)[0], (lower or point).value
        if ending is Stop.OUTDONE or (ending is Stop.CRAWLING and not self.job.goal):
            return Optimum(self.values, self.ofv, "not_converged", Stop.OUTDONE.value)
        stale = max(map(abs, ((point.x - optimiser.informed.x) / optimiser.reach).tolist())) > STALE
        drop = first.value - point.value
        # After a long way, the scales that the start suggested may hide what is left to gain.
        far = drop > FAR * objective.problem.table.n_subjects
        checked = self._check(drop if self.explored and not stalled else math.inf, stale or far)
        setback = checked and (objective.improved or (stalled and bool(lower or not self.rough)))
        if self.ofv == math.inf:
            return Optimum(self.values, math.inf, "failed")
        goal = self.job.goal
        if goal and self.rough and max(before - self.ofv, 0) < goal.leeway(min(before, self.ofv)):
            return self._ended(Stop.CRAWLING, optimiser, point)
        if ending is Stop.EXHAUSTED or not (setback or far):
            return self._ended(ending, optimiser, point)
        objective.accept()
        self.explored = True
        self.setbacks += SMOOTH_SETBACKS if stalled else setback
        if self.ofv > point.value + JUMP:
            self._hold_swollen()
        if self.rough and self.ofv > self.approach.lowest + HOPELESS:
            return Optimum(self.values, self.ofv, "not_converged", Stop.OUTDONE.value)
        return None

    def _ended(self, ending: Stop, optimiser: Optimiser, point: Point) -> Optimum:
        """With what is on a limit or undetermined, and the status that follows."""
        objective, parameters = self.objective, self.objective.parameters
        status, message = _verdict(objective, ending, optimiser, point, self.job)
        weak = weakness(objective, self.values, objective.information)
        held = ", ".join(compress(parameters.names, self.held.tolist()))
        notes = [*weak.notes, held and HELD.format(held), message]
        flat = {*weak.runaway, *weak.idle}
        structural = (parameters.names[k] for k in parameters.places if not parameters.residual[k])
        if flat and flat.union(weak.limited).issuperset(structural) and not self.job.frozen:
            status, notes = "not_converged", [NOTHING_MOVES]
        elif status == "converged" and (held or weak.limited or weak.runaway):
            status = "boundary"
        message = "; ".join(filter(None, notes))
        way = self.setbacks, bool(optimiser.kinked and self.timing)
        modes = objective.modes if objective.rivalled else None
        return Optimum(self.values, self.ofv, status, message, weak, *way, modes)

    def _minimise(
        self, optimiser: Optimiser, point: Point, places: list[int]
    ) -> tuple[Point, Stop]:
        optimiser.ceiling = self.approach.lowest + HOPELESS if self.approach.near else math.inf
        optimiser.exhausted = lambda steps: (
            steps >= self.steps_left or self.objective.evaluations > self.last_evaluation
        )
        optimiser.leeway = self.job.goal.leeway if self.job.goal else self._leeway
        for held in self.stages:
            point, _ = optimiser.minimise_holding(held[places], point, STAGE_TOLERANCE)
        self.stages, optimiser.kinked = [], False
        optimiser.hold(self.held.take(places))
        point, ending = optimiser.minimise(point)
        if ending is Stop.STALLED and self.timing and not self.objective.rivalled:
            point, ending = _along_kink(optimiser, self.timing[0][places], point)
        self.steps_left -= optimiser.iterations
        return point, ending

    def _leeway(self, ofv: float) -> float:
        """A start is given up if it has long crawled, far above the end of another."""
        behind = ofv - self.approach.lowest
        late = self.objective.evaluations > PATIENCE
        return behind * SLOWEST_PACE if late and behind > HOPELESS else 0.0

    def _hold_swollen(self) -> None:
        """A variance that hardly matters can swell for next to no gain, until subjects have far
        modes, whose OFV is higher though they are lower. It is then put back, and held there."""
        parameters, swollen = self.objective.parameters, np.zeros_like(self.held)
        for entries in parameters.free_blocks:
            variances = entries.diagonal()
            swollen[entries] = (
                self.values[variances] > 1 + SWOLLEN * parameters.ini[variances]
            ).any()
        values = np.where(swollen, parameters.ini, self.values)
        if swollen.any() and (there := self.objective(values, EXPLORE).ofv) < self.ofv - JUMP:
            self.objective.accept()
            self.values, self.ofv, self.checked = values, there, None
            self.held |= swollen

    def _check(self, drop: float, informed: bool) -> bool:
        """Gives fresh starts their chance, unless that cannot matter. `drop` is how far the OFV has
        fallen since all subjects' modes were explored: the less, the fewer can have a lower one."""
        objective, gap = self.objective, self.ofv - self.approach.lowest
        # Modes were explored where another start ended, and cannot make up for a wide gap.
        matters = abs(gap) > SAME_END and gap < FAR_ABOVE
        if matters and drop >= SMALL_DROP:
            effort = CHECK if drop < FAR * objective.problem.table.n_subjects else EXPLORE
        else:
            effort = RIVALS if matters and objective.rivalled else FOLLOW
        self.checked = None
        if informed or effort != FOLLOW:
            evaluation = objective(self.values, effort, informed)
            self.ofv = evaluation.ofv
            self.checked = evaluation if informed and not objective.improved else None
            if objective.improved and self.ofv < math.inf:
                objective.accept()
        return matters


def timing_stages(problem: Problem, parameters: Parameters) -> list[Flags]:
    """The free parameters that move events in time; then, if there are any, the omegas of them."""
    model, timing = problem.model, problem.compiled.layout.timing
    if not any(timing):
        return []
    inputs = [*(theta.name for theta in model.thetas), *model.etas, *problem.targets]
    timed = {name for name, moves in zip(inputs, timing, strict=True) if moves}
    omegas = {name for b in model.omegas if timed & set(b.etas) for name in b.entries}
    means = timed | {effect.name for effect in parameters.effects if effect.parameter in timed}
    stages = [
        np.isin(parameters.names, list(names)) & parameters.free
        for names in (means | omegas, omegas)
    ]
    return [held for held in stages if held.any()]


def _along_kink(optimiser: Optimiser, timing: Flags, point: Point) -> tuple[Point, Stop]:
    """With an event on a sample's time, the gradient promises a gain that the other side denies.
    The point is an optimum if the rest converge, and no move of one parameter then leads down."""
    promised = optimiser.gain
    point, ending = optimiser.minimise_holding(timing, point, optimiser.tolerance)
    if ending is Stop.CONVERGED and optimiser.probe(point)[0] > optimiser.rough_tolerance:
        optimiser.gain, ending = promised, Stop.STALLED
    return point, ending


def _verdict(
    objective: Objective, ending: Stop, optimiser: Optimiser, point: Point, job: FitJob
) -> tuple[Status, str]:
    if job.goal and ending is Stop.CRAWLING:
        return "converged", ending.value.format(short=job.goal.shortfall(point.value))
    at_a_jump = ending is Stop.STALLED and objective.rivalled and not objective.failure
    if ending is not Stop.CONVERGED and not (at_a_jump and optimiser.gain < LARGEST_JUMP):
        cause = f"; a step failed for {objective.failure}" if objective.failure else ""
        return "not_converged", ending.value.format(gain=optimiser.gain) + cause
    if objective.problem.compiled.layout.thresholds and not at_a_jump:
        gain, k = optimiser.probe(optimiser.informed_at(point))
        if gain > 10 * optimiser.rough_tolerance:
            return "not_converged", THRESHOLD.format(objective.parameters.estimated[k], gain)
    # Where a subject's event may fall on either side of a sample, a lower OFV may lie past a jump.
    jumps = at_a_jump or (objective.rivalled and objective.problem.arrays.kinked)
    return "converged", ROUGH.format(counted(objective.rivalled, "subject")) if jumps else ""


def _point(x: Floats, evaluation: Evaluation, jacobian: Floats, slack: float) -> Point:
    ofv, scores, information = evaluation
    if information is not None:
        information = jacobian.T @ information @ jacobian
    return Point(x, ofv, np.add.reduce(scores) @ jacobian, information, slack)


def _optimiser(
    objective: Objective, coordinates: Coordinates, job: FitJob, effort: int
) -> Optimiser:
    control = objective.problem.control

    def evaluate(x: Floats, informed: bool, slack: float) -> Point:
        values, jacobian = coordinates.decode(x)
        return _point(x, objective(values, effort, informed, slack), jacobian, objective.slack)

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
        job.bound and Multiplier(objective.parameters.weights[coordinates.places], job.bound.total),
        max(control.ofv_tol, INTEGRATED_TOLERANCE if objective.method == QUADRATURE else 0.0),
    )
