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
from covaria.runtime.engine.state import CURVATURE, ETA, GRADIENT, NO_MODE, WHITE, Marginal

TOLERANCE = 1e-8
"""On the gain that one more step would bring. That step is still applied, to first order."""
NEARLY_THERE = 0.01
LONGEST_STEP = 3.0
BASIN = 4.0
"""A squared distance from a mode, in its standard deviations, that leaves no room for another."""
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
    if not whitened_factor(m.factor, m.curvature, m.root, 0.5, m.step):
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
    design, known, q = m.walk.design, m.known[subject], len(m.u)
    for i in range(q):
        m.u[i], m.slope[i] = 0.0, known[i, GRADIENT]
        for j in range(q):
            m.curvature[i, j] = known[i, CURVATURE + j]
            m.slope[i] -= m.curvature[i, j] * known[j, ETA]
    for k in range(len(design.direction)):
        if design.direction[k] >= 0:
            change = (design.values[k] - m.known_values[k]) * direction_rate(m, subject, k)
            for i in range(q):
                m.slope[i] += known[i, CURVATURE + design.direction[k]] * change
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
    gap, scaled = m.vectors[1], m.vectors[2]
    for i in range(len(m.u)):
        gap[i] = m.u[i] + m.step[i] - m.best[i]
    transposed_times(scaled, m.best_factor, gap)
    return dot(scaled, scaled) < BASIN


@compiled
def _try(m: Marginal, subject: int, length: float, blocks: int) -> float:
    for i in range(len(m.u)):
        m.u[i] = m.vectors[0, i] + length * m.step[i]
    return joint(m, subject, blocks, len(m.u))


@compiled
def _line_search(m: Marginal, subject: int, g: float, blocks: int) -> float:
    """Moves `u` along the step, and returns the value there. With no gain, the step becomes 0."""
    copy(m.vectors[0], m.u)
    longest = LONGEST_STEP / math.sqrt(dot(m.step, m.step))
    length = min(1.0, longest)
    trial = _try(m, subject, length, blocks)
    if m.decrement > NEARLY_THERE and g - trial > 1.2 * m.decrement:
        # An exponential wall or a plateau: Newton's steps would be many and short.
        farthest, lowest = length, trial
        while 2 * farthest < longest:
            further = _try(m, subject, 2 * farthest, 0)
            if not further < lowest:
                break
            farthest, lowest = 2 * farthest, further
        return _try(m, subject, farthest, blocks)
    if trial <= g - 1e-3 * length * m.decrement or max(m.decrement, trial - g) < 10 * NOISE:
        return trial
    for _ in range(25):
        excess = trial - g + 2 * length * m.decrement
        length *= max(0.1, min(0.5, length * m.decrement / excess))
        if length * m.decrement < TOLERANCE:
            break
        trial = _try(m, subject, length, 0)
        if trial <= g - 1e-3 * length * m.decrement:
            return _try(m, subject, length, blocks)
    m.decrement = 0.0
    return _try(m, subject, 0.0, m.walk.design.all_blocks)


@compiled
def descend(m: Marginal, subject: int, close: bool, rival: bool) -> float:
    """From `u` to a mode. Returns its value, with all derivatives in place; or infinity.

    Until the mode is `close`, only the etas' directions are carried. A `rival` start gives up as
    soon as it heads for the best mode so far.
    """
    q, all_blocks = len(m.u), m.walk.design.all_blocks
    blocks = all_blocks if close else (q + LANES - 1) // LANES
    g = joint(m, subject, blocks, q)
    for _ in range(m.max_iterations + 1):
        if g == math.inf:
            return g
        unpack(m, blocks)
        if not _newton_step(m) or (rival and _bound_for_best(m)):
            break
        if m.decrement < TOLERANCE and blocks == all_blocks:
            return g - m.decrement
        blocks = all_blocks if m.decrement < NEARLY_THERE else blocks
        g = _line_search(m, subject, g, blocks) if m.decrement else joint(m, subject, blocks, q)
        if m.decrement == 0 and g < math.inf:  # a kink, such as a lag that ends at a sample
            unpack(m, all_blocks)
            if not _newton_step(m):
                break
            for i in range(q):
                m.step[i] = 0.0
            return g
    m.walk.fault, m.walk.fault_time = NO_MODE, math.nan
    return math.inf
