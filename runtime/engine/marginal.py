"""The one marginal likelihood: each subject's lowest mode, then its OFV and scores."""

import math

from covaria.runtime.engine.algebra import copy, dot, times, whitened_factor
from covaria.runtime.engine.conditional import set_root, walk_population, write_scores
from covaria.runtime.engine.information import add_information, keep_information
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
    MODE_TOLERANCE,
    NO_FAULT,
    NOT_FINITE,
    PAIRED,
    QUADRATURE,
    RIVAL,
    RIVALLED,
    RIVALS,
    WHITE,
    Marginal,
)

FAR_START = 2.5
"""Fresh starts lie this many standard deviations out along each eta."""
TIME_STARTS, TIME_SPACING = 12, 0.6
NEAR_STARTS = (0.3, -0.3, 1.0, -1.0)
CLOSE, FAR = 0.05, 4.0
"""Squared distances from a mode: one step will do; or first derivatives should lead the way."""
RTOL_SHARE = 1e-3
"""Where modes need not be precise, nor need ODEs be."""
LOWER_MODE = 1e-4
SERIOUS_RIVAL = 20.0


@compiled
def _score(m: Marginal, subject: int, ofv: float) -> bool:
    write_scores(m, subject)
    usable = math.isfinite(ofv + dot(m.scores[subject], m.scores[subject]))
    m.ofv[subject] = ofv if usable else math.inf
    return usable


@compiled
def _keep(m: Marginal, subject: int, g: float) -> bool:
    """Takes the mode that was just found as the subject's."""
    found, q = m.found[subject], len(m.u)
    copy(m.best, m.u)
    times(m.mode, m.root, m.u)
    for i in range(q):
        copy(m.best_factor[i], m.factor[i])
        found[i, WHITE], found[i, ETA], found[i, GRADIENT] = m.u[i], m.mode[i], m.slope[i]
        for k in range(len(m.slope)):
            found[i, CURVATURE + k] = m.curvature[i, k]
    loose = m.walk.rtol > m.walk.code.rtol and not m.walk.code.decay
    m.slack[subject] = m.tolerance if loose else m.decrement
    if m.informed:
        keep_information(m, subject)
    m.heights[subject], ofv = g, approximate(m, subject, g)
    if m.informed:
        copy(m.gradients[subject], m.gradient)
        for i in range(q):
            copy(m.omega_gradients[subject, i], m.omega_gradient[i])
    return _score(m, subject, ofv)


@compiled
def _recall(m: Marginal, subject: int) -> float:
    """Takes up the last evaluation's mode and results, with no walk. Returns the mode's value."""
    found, q = m.found[subject], len(m.u)
    for i in range(q):
        m.best[i] = found[i, WHITE]
        for j in range(q):
            m.curvature[i, j] = found[i, CURVATURE + j]
    if not whitened_factor(m.best_factor, m.curvature, m.root, 0.5, m.step):
        m.ofv[subject] = math.inf
    elif m.informed:  # there may be other parameters now, along the same directions
        copy(m.gradient, m.gradients[subject])
        for i in range(q):
            copy(m.omega_gradient[i], m.omega_gradients[subject, i])
        _score(m, subject, m.ofv[subject])
    return float(m.heights[subject]) if m.ofv[subject] < math.inf else math.inf


@compiled
def _challenge(m: Marginal, subject: int, best: float, distance: float) -> float:
    """Descends from `u`, whose squared distance from a mode may be about that. Returns the value
    of the lowest mode so far."""
    rival = best < math.inf
    worth_scouting = m.scouts or (rival and not m.walk.code.linear)
    if distance > FAR and worth_scouting and not scout(m, subject, rival):
        return best
    g = descend(m, subject, distance < CLOSE or m.tolerance > CLOSE**2, rival)
    m.met_other |= g < math.inf and abs(g - best) > LOWER_MODE
    if g < best + SERIOUS_RIVAL < math.inf and abs(g - best) > LOWER_MODE:
        m.found[subject, 0, RIVALLED] = 1.0
        if max(g, best) < m.rival_value:
            m.rival_value = max(g, best)
            for i in range(len(m.u)):
                m.found[subject, i, RIVAL] = m.u[i] if g > best else m.best[i]
    if not g < best - LOWER_MODE:
        return best
    m.improved[subject] |= best < math.inf
    return g if _keep(m, subject, g) else math.inf


@compiled
def _from_known(m: Marginal, subject: int, best: float, column: int) -> float:
    for i in range(len(m.u)):
        m.u[i] = m.known[subject, i, column]
    return _challenge(m, subject, best, CLOSE)


@compiled
def _is_informed(m: Marginal, subject: int, axis: int) -> bool:
    """Not so an eta with no variance, or one of an occasion that the subject lacks."""
    unused = m.ofv[subject] < math.inf and m.found[subject, axis, CURVATURE + axis] == 0
    return m.root[axis, axis] != 0 and not unused


@compiled
def _from_afar(m: Marginal, subject: int, best: float, axis: int, all_occasions: bool) -> float:
    model_eta = m.walk.data.model_eta
    for distance in (FAR_START, -FAR_START):
        for i in range(len(m.u)):
            moved = model_eta[i] == model_eta[axis] if all_occasions else i == axis
            m.u[i] = distance if moved and _is_informed(m, subject, i) else 0.0
        best = _challenge(m, subject, best, math.inf)
    return best


@compiled
def _explore(m: Marginal, subject: int, best: float) -> None:
    """The occasions of an eta start far out together, and one by one only if that finds a mode."""
    model_eta, q = m.walk.data.model_eta, len(m.u)
    for eta in range(m.walk.data.eta_of.shape[1]):
        occasions, first, m.met_other = 0, 0, False
        for axis in range(q - 1, -1, -1):
            if model_eta[axis] == eta and _is_informed(m, subject, axis):
                occasions, first = occasions + 1, axis
        if occasions:
            best = _from_afar(m, subject, best, first, True)
        if occasions > 1 and m.met_other:
            for axis in range(q):
                if model_eta[axis] == eta and _is_informed(m, subject, axis):
                    best = _from_afar(m, subject, best, axis, False)
    for axis in range(q):
        # An eta that moves events may have a mode between any two samples.
        if m.walk.data.timing[axis] and best < math.inf:
            for k in range(TIME_STARTS):
                copy(m.u, m.best)
                m.u[axis] = (k - (TIME_STARTS - 1) / 2) * TIME_SPACING
                best = _challenge(m, subject, best, math.inf)
    # Where there are two modes there may be more, close by.
    for axis in range(len(m.u)):
        for distance in NEAR_STARTS:
            if m.found[subject, 0, RIVALLED] and best < math.inf and _is_informed(m, subject, axis):
                copy(m.u, m.best)
                m.u[axis] += distance
                best = _challenge(m, subject, best, math.inf)


@compiled
def _evaluate_subject(m: Marginal, subject: int) -> None:
    q, best = len(m.u), math.inf
    m.rival_value = math.inf
    for i in range(q):
        for column in (RIVALLED, RIVAL):
            m.found[subject, i, column] = m.known[subject, i, column] if m.warm else 0.0
    if m.ofv[subject] < math.inf:
        best = _recall(m, subject)
    if m.warm and best == math.inf:
        best = _challenge(m, subject, best, predict_mode(m, subject))
    if m.warm and best == math.inf:
        best = _from_known(m, subject, best, WHITE)
    effort = FOLLOW if m.method == FO or q == 0 else m.effort
    if effort >= PAIRED and m.warm and m.known[subject, 0, RIVALLED]:
        best = _from_known(m, subject, best, RIVAL)
    if effort >= RIVALS and (m.found[subject, 0, RIVALLED] or m.suspect[subject]):
        effort = EXPLORE
    if best == math.inf or effort >= CHECK:
        for i in range(q):
            m.u[i] = 0.0
        best = _challenge(m, subject, best, math.inf if q else 0.0)
    if effort == CHECK and best < math.inf:
        unusual = dot(m.best, m.best) > q + 2 * math.sqrt(2 * q)
        effort = EXPLORE if unusual or m.found[subject, 0, RIVALLED] else effort
    if effort == EXPLORE or best == m.ceiling == math.inf:
        _explore(m, subject, best)
    if m.method == QUADRATURE and m.ofv[subject] < math.inf:
        copy(m.u, m.best)
        g = descend(m, subject, True, False)
        _score(m, subject, integrate_etas(m, subject, g) if g < math.inf else g)


@compiled
def evaluate(m: Marginal, first: int, last: int) -> None:
    """Stops at the first subject that fails: outside a mixture, one makes the OFV infinite."""
    set_root(m)
    m.walk.rtol = max(m.walk.code.rtol, RTOL_SHARE * (m.tolerance - MODE_TOLERANCE))
    for subject in range(first, last):
        m.ofv[subject] = m.ofv[subject] if m.recall else math.inf
        m.improved[subject], m.fault[subject] = 0, NO_FAULT
        if m.method not in (FO, FOCE) or walk_population(m, subject):
            _evaluate_subject(m, subject)
        if m.ofv[subject] == math.inf:
            m.fault[subject] = m.walk.fault if m.walk.fault else NOT_FINITE
            m.fault_time[subject] = m.walk.fault_time if m.walk.fault else math.nan
            if not m.walk.code.share:
                return
        elif m.informed:
            add_information(m, subject)
