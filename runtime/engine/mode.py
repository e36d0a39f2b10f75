"""Newton's method for the mode of one subject's etas: the u with the least deviance + u'u."""

import math

from covaria.compiler.native.layout import LANES
from covaria.runtime.engine.algebra import (
    backward,
    copy,
    dot,
    forward,
    transposed_times,
    whitened_factor,
)
from covaria.runtime.engine.conditional import direction_rate, expected_information, joint, unpack
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.kink import keep_piece, slide
from covaria.runtime.engine.state import (
    CURVATURE,
    ETA,
    GRADIENT,
    NO_MODE,
    RIVALLED,
    WHITE,
    Marginal,
)

NEARLY_THERE = 1e-4
"""The square of a gain from which one more step is likely to be the last."""
SCOUTED = 0.1
LONGEST_STEP = 3.0
BASIN = 4.0
"""A squared distance from a mode, in its standard deviations, that leaves no room for another."""
ROUGH_RTOL = 1e-4
NOISE = 1e-6
"""What an adaptive solver's change of steps may add to a deviance."""


@compiled
def _solve_step(m: Marginal) -> None:
    """The step for `factor`, and the gain that it predicts, in `decrement`."""
    transposed_times(m.step, m.root, m.slope)
    for i in range(len(m.u)):
        m.step[i] = -0.5 * m.step[i] - m.u[i]
    forward(m.factor, m.step)
    m.decrement = dot(m.step, m.step)
    backward(m.factor, m.step)


@compiled
def _newton_step(m: Marginal) -> bool:
    """With the exact Hessian, or else the expected one."""
    if not (m.n_etas and whitened_factor(m.factor, m.curvature, m.root, 0.5, m.step)):
        expected_information(m, m.information)
        if not whitened_factor(m.factor, m.information, m.root, 1.0, m.step):
            for i in range(len(m.u)):
                for j in range(i + 1):
                    m.factor[i, j] = i == j
    _solve_step(m)
    return math.isfinite(m.decrement)


@compiled
def predict_mode(m: Marginal, subject: int) -> float:
    """Sets `u` from the deviance's quadratic at the last mode. Returns the squared move."""
    wiring, known, q = m.walk.wiring, m.known[subject], len(m.u)
    for i in range(q):
        m.u[i], m.slope[i] = 0.0, known[i, GRADIENT]
        for j in range(q):
            m.curvature[i, j] = known[i, CURVATURE + j]
            m.slope[i] -= m.curvature[i, j] * known[j, ETA]
    for k in range(len(wiring.direction)):
        if wiring.direction[k] >= 0:
            change = (wiring.values[k] - m.known_values[k]) * direction_rate(m, subject, k)
            for i in range(q):
                m.slope[i] += known[i, CURVATURE + wiring.direction[k]] * change
    convex = whitened_factor(m.factor, m.curvature, m.root, 0.5, m.step)
    if convex:
        _solve_step(m)
    distance = 0.0
    for i in range(q):
        m.u[i] = m.step[i] if convex else known[i, WHITE]
        distance += (m.u[i] - known[i, WHITE]) ** 2
    return distance


@compiled
def _bound_for_best(m: Marginal) -> bool:
    """Whether the step ends well inside the basin of the best mode so far."""
    gap, scaled = m.gap, m.scaled_gap
    for i in range(len(m.u)):
        gap[i] = m.u[i] + m.step[i] - m.best[i]
    transposed_times(scaled, m.best_factor, gap)
    for i in range(len(m.u)):
        if m.walk.data.timing[i] and abs(gap[i]) > 0.02:  # a kink may lie in between
            return False
    # The second term keeps the basin small along a direction in which the mode is flat.
    return dot(scaled, scaled) + 8 * dot(gap, gap) < BASIN


@compiled
def _try(m: Marginal, subject: int, length: float, blocks: int) -> float:
    for i in range(len(m.u)):
        m.u[i] = m.origin[i] + length * m.step[i]
    return joint(m, subject, blocks, m.n_etas)


@compiled
def _line_search(m: Marginal, subject: int, g: float, blocks: int) -> float:
    """Moves `u` along the step, and returns the value there. `reached` is the share of the step."""
    copy(m.origin, m.u)
    longest = LONGEST_STEP / math.sqrt(dot(m.step, m.step))
    m.reached = length = min(1.0, longest)
    trial = _try(m, subject, length, blocks)
    if m.decrement > 10 * NOISE and g - trial > 1.2 * m.decrement:
        # An exponential wall or a plateau: Newton's steps would be many and short.
        while 2 * length < longest:
            further = _try(m, subject, 2 * length, 0)
            if not further < trial:
                break
            length, trial = 2 * length, further
        return _try(m, subject, length, blocks)
    if trial <= g - 0.05 * length * m.decrement or max(m.decrement, trial - g) < 10 * NOISE:
        return trial
    while length * m.decrement > m.tolerance:
        excess = trial - g + 2 * length * m.decrement
        m.reached = length = length * max(0.1, min(0.5, length * m.decrement / excess))
        trial = _try(m, subject, length, 0)
        if trial <= g - 0.05 * length * m.decrement:
            return _try(m, subject, length, blocks)
    m.reached = 0.0
    return _try(m, subject, 0.0, blocks)


@compiled
def _onto_kink(m: Marginal, subject: int, g: float) -> float:
    """After a step that was cut short. If no kink lies ahead, all is as it was, with infinity."""
    q, blocks = len(m.u), m.walk.wiring.all_blocks
    copy(m.before_kink, m.u)
    if m.walk.blocks < blocks:
        joint(m, subject, blocks, q)
    unpack(m, blocks)
    keep_piece(m, 0, g - dot(m.u, m.u))
    beyond = _try(m, subject, min(1.0, 10 * m.reached + 0.01), blocks)
    lowest = slide(m, subject, beyond) if beyond < math.inf else beyond
    if lowest < g + 1e-4:
        return lowest
    copy(m.u, m.before_kink)
    joint(m, subject, blocks, q)
    return math.inf


@compiled
def scout(m: Marginal, subject: int, rival: bool) -> bool:
    """Takes the long steps from a fresh start. They need neither second derivatives nor a precise
    solution of ODEs.

    Returns false if a `rival` start leads to the best mode so far. Otherwise `descend` goes on.
    """
    w, blocks, elsewhere = m.walk, (len(m.u) + LANES - 1) // LANES, True
    rtol = w.rtol
    w.rtol, m.n_etas = max(rtol, ROUGH_RTOL), 0 if m.scouts else len(m.u)
    g, m.reached = joint(m, subject, blocks, m.n_etas), 1.0
    for _ in range(m.max_iterations):
        if g >= m.ceiling or m.reached < 0.05:
            break
        unpack(m, blocks)
        if not _newton_step(m):
            break
        elsewhere = not (rival and _bound_for_best(m))
        if not elsewhere or m.decrement < SCOUTED:
            break
        g = _line_search(m, subject, g, blocks)
    w.rtol = rtol
    return elsewhere


@compiled
def descend(m: Marginal, subject: int, close: bool, rival: bool) -> float:
    """From `u` to a mode. Returns its value, with all derivatives in place; or infinity.

    Until the mode is `close`, only the etas' directions are carried. A `rival` start gives up as
    soon as it heads for the best mode so far.
    """
    q, all_blocks, cut_short = len(m.u), m.walk.wiring.all_blocks, 0
    m.n_etas, blocks = q, all_blocks if close else (q + LANES - 1) // LANES
    g, m.reached, m.far_weight = joint(m, subject, blocks, q), 1.0, 0.0
    for _ in range(m.max_iterations + 1):
        if g >= m.ceiling:
            return math.inf
        unpack(m, blocks)
        if not _newton_step(m) or (rival and _bound_for_best(m)):
            break
        if blocks == all_blocks and (m.decrement < m.tolerance or m.reached == 0):
            if m.reached == 0:  # no step helps: this is as low as it goes
                for i in range(q):
                    m.step[i] = m.decrement = 0.0
            return g - m.decrement
        blocks = (
            all_blocks if m.decrement**2 < max(NEARLY_THERE, m.tolerance) or cut_short else blocks
        )
        g = _line_search(m, subject, g, blocks) if m.decrement else joint(m, subject, blocks, q)
        cut_short += m.reached < 0.5 and m.decrement < 30
        if m.reached < (0.5 if cut_short > 1 else 0.01 * cut_short) and g < math.inf:
            lowest = _onto_kink(m, subject, g)
            if lowest < math.inf:
                m.found[subject, 0, RIVALLED] = 1.0
                return lowest
    m.walk.fault, m.walk.fault_time = NO_MODE, math.nan
    return math.inf
