"""The one marginal likelihood: each subject's lowest mode, then its OFV and scores."""

import math

from covaria.runtime.engine.algebra import copy, dot, times
from covaria.runtime.engine.conditional import set_root, walk_population, write_scores
from covaria.runtime.engine.information import add_information
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.laplace import approximate
from covaria.runtime.engine.mode import descend, predict_mode, scout
from covaria.runtime.engine.quadrature import integrate_etas
from covaria.runtime.engine.state import (
    CHECK,
    CURVATURE,
    ETA,
    EXPLORE,
    FO,
    FOCE,
    FOLLOW,
    GRADIENT,
    NO_FAULT,
    NOT_FINITE,
    QUADRATURE,
    RIVALLED,
    WHITE,
    Marginal,
)

FAR_START = 2.5
"""Fresh starts lie this many standard deviations out along each eta."""
TIME_STARTS, TIME_SPACING = 12, 0.6
NEAR_STARTS = (0.3, -0.3, 1.0, -1.0)
LOWER_MODE = 1e-4
SERIOUS_RIVAL = 20.0


@compiled
def _keep(m: Marginal, subject: int, g: float, first: bool) -> bool:
    """Takes the mode that was just found as the subject's."""
    found, q = m.found[subject], len(m.u)
    copy(m.best, m.u)
    times(m.mode, m.root, m.u)
    for i in range(q):
        copy(m.best_factor[i], m.factor[i])
        found[i, WHITE], found[i, ETA], found[i, GRADIENT] = m.u[i], m.mode[i], m.slope[i]
        for k in range(len(m.slope)):
            found[i, CURVATURE + k] = m.curvature[i, k]
    if m.informed and first:
        add_information(m, subject)
    ofv = integrate_etas(m, subject, g) if m.method == QUADRATURE else approximate(m, subject, g)
    write_scores(m, subject)
    usable = math.isfinite(ofv + dot(m.scores[subject], m.scores[subject]))
    m.ofv[subject] = ofv if usable else math.inf
    return usable


@compiled
def _challenge(m: Marginal, subject: int, best: float, close: bool) -> float:
    """Descends from `u`, and returns the value of the lowest mode so far."""
    if best < math.inf and not m.walk.code.linear and not scout(m, subject):
        return best
    g = descend(m, subject, close, best < math.inf)
    if g < best + SERIOUS_RIVAL < math.inf and abs(g - best) > LOWER_MODE:
        m.found[subject, 0, RIVALLED] = 1.0
    if not g < best - LOWER_MODE:
        return best
    m.improved[subject] |= best < math.inf
    return g if _keep(m, subject, g, best == math.inf) else math.inf


@compiled
def _start_at(m: Marginal, axis: int, distance: float) -> None:
    for i in range(len(m.u)):
        m.u[i] = distance if i == axis else 0.0


@compiled
def _explore(m: Marginal, subject: int, best: float) -> None:
    for axis in range(len(m.u)):
        for distance in (FAR_START, -FAR_START):
            if m.root[axis, axis]:
                _start_at(m, axis, distance)
                best = _challenge(m, subject, best, False)
        # An eta that moves events may have a mode between any two samples.
        if m.walk.wiring.timing[axis] and best < math.inf:
            for k in range(TIME_STARTS):
                copy(m.u, m.best)
                m.u[axis] = (k - (TIME_STARTS - 1) / 2) * TIME_SPACING
                best = _challenge(m, subject, best, False)
    # Where there are two modes there may be more, close by.
    for axis in range(len(m.u)):
        for distance in NEAR_STARTS:
            if m.found[subject, 0, RIVALLED] and best < math.inf:
                copy(m.u, m.best)
                m.u[axis] += distance
                best = _challenge(m, subject, best, False)


@compiled
def _evaluate_subject(m: Marginal, subject: int) -> None:
    q, best = len(m.u), math.inf
    if q:
        m.found[subject, 0, RIVALLED] = m.known[subject, 0, RIVALLED] if m.warm else 0.0
    if m.warm:
        best = _challenge(m, subject, best, predict_mode(m, subject) < 0.05)
    if m.warm and best == math.inf:
        for i in range(q):
            m.u[i] = m.known[subject, i, WHITE]
        best = _challenge(m, subject, best, False)
    effort = FOLLOW if m.method == FO or q == 0 else m.effort
    if effort != FOLLOW and m.found[subject, 0, RIVALLED]:
        effort = EXPLORE
    if best == math.inf or effort >= CHECK:
        _start_at(m, 0, 0.0)
        best = _challenge(m, subject, best, q == 0)
    if effort == CHECK and best < math.inf:
        unusual = dot(m.best, m.best) > q + 2 * math.sqrt(2 * q)
        effort = EXPLORE if unusual or m.found[subject, 0, RIVALLED] else effort
    if effort == EXPLORE or best == math.inf:
        _explore(m, subject, best)


@compiled
def evaluate(m: Marginal, first: int, last: int) -> None:
    """Stops at the first subject that fails: outside a mixture, one makes the OFV infinite."""
    set_root(m)
    for subject in range(first, last):
        m.ofv[subject], m.improved[subject], m.fault[subject] = math.inf, 0, NO_FAULT
        if m.method not in (FO, FOCE) or walk_population(m, subject):
            _evaluate_subject(m, subject)
        if m.ofv[subject] == math.inf:
            m.fault[subject] = m.walk.fault if m.walk.fault else NOT_FINITE
            m.fault_time[subject] = m.walk.fault_time if m.walk.fault else math.nan
            if not m.walk.code.share:
                return
