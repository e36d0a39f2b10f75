"""One step of Radau IIA, for a stiff system. The increments Z at its points solve

    Z_j = h sum_k a_jk f(x + Z_k)

Newton's method finds their values. The equations of their first derivatives are then linear, with
the same matrix, and so are those of the second derivatives, given the first: each takes one step.
"""

import math

from covaria.compiler.native.layout import FRACTION
from covaria.runtime.engine.accuracy import set_scales
from covaria.runtime.engine.algebra import lu_factor, lu_solve
from covaria.runtime.engine.earlier import all_rates
from covaria.runtime.engine.jets import assign, value
from covaria.runtime.engine.jit import compiled, everywhere, flat, run
from covaria.runtime.engine.state import Walk
from covaria.runtime.engine.tableaux import (
    END_RATE,
    GAMMA,
    POINTS,
    RADAU_ERROR,
    RADAU_NODES,
    RADAU_WEIGHTS,
    STAGES,
)

MOST_ITERATIONS = 8
SETTLED = 0.01
"""The share of the solver's tolerance that Newton's method may leave."""


@compiled
def fastest_rate(w: Walk, fraction: float) -> float:
    """A bound on the eigenvalues of a compartmental system, which holds in any units."""
    jacobian, n, trace, largest = w.solver.jacobians[0], w.x.shape[1], 0.0, 0.0
    assign(w.registers, FRACTION, fraction, 1)
    run(w.code.jacobian, w.registers, w.x, jacobian, 0, 0)
    for i in range(n):
        trace += abs(value(jacobian, i * n + i))
        largest = max(largest, abs(value(jacobian, i * n + i)))
    return min(trace, 2 * largest)


@compiled
def _factor(w: Walk, h: float) -> None:
    solver, n = w.solver, w.x.shape[1]
    for a in range(n):
        for b in range(n):
            for k in range(POINTS):
                entry = -h * value(solver.jacobians[k], b * n + a)
                for j in range(POINTS):
                    solver.matrix[POINTS * a + j, POINTS * b + k] = RADAU_WEIGHTS[j, k] * entry
    for i in range(POINTS * n):
        solver.matrix[i, i] += 1
    lu_factor(solver.matrix, solver.pivots)


@compiled
def _newton(w: Walk, start: float, h: float, blocks: int, stride: int, afresh: bool) -> None:
    """One step on the values and every `stride`-th slab. The matrix is kept unless `afresh`."""
    solver, n, slabs = w.solver, w.x.shape[1], 1 + blocks * (1 + w.n_etas)
    z, correction, rates = solver.increments, solver.correction, solver.stages
    for k in range(POINTS):
        for i in range(slabs * n):
            flat(w.y)[i] = flat(w.x)[i] + flat(z)[POINTS * i + k]
        all_rates(w, start + h * RADAU_NODES[k], w.y, rates[1 + k], blocks)
        if afresh:
            run(w.code.jacobian, w.registers, w.y, solver.jacobians[k], 0, 0)
    if afresh:
        _factor(w, h)
    for step in range(1 - stride, slabs, stride):
        s = max(step, 0)
        for i in range(n):
            for j in range(POINTS):
                total = RADAU_WEIGHTS[j, 0] * rates[1, s, i] + RADAU_WEIGHTS[j, 1] * rates[2, s, i]
                total += RADAU_WEIGHTS[j, 2] * rates[3, s, i]
                correction[s, POINTS * i + j] = h * total - z[s, POINTS * i + j]
    lu_solve(solver.matrix, solver.pivots, correction, slabs, stride)
    for step in range(1 - stride, slabs, stride):
        for i in range(POINTS * n):
            z[max(step, 0), i] += correction[max(step, 0), i]


@compiled
def _find_values(w: Walk, start: float, h: float) -> bool:
    solver, before = w.solver, 0.0
    for iteration in range(MOST_ITERATIONS):
        _newton(w, start, h, 0, 1, True)
        for i in range(w.x.shape[1]):
            w.y[0, i] = w.x[0, i] + solver.increments[0, POINTS * i + POINTS - 1]
        set_scales(w, w.x, w.y)
        size = 0.0
        for i in range(solver.correction.shape[1]):
            size += abs(value(solver.correction, i)) / solver.scale[i // POINTS]
        # Each correction is about the square of the one before.
        if size * (min(size / before, 1.0) ** 2 if before else 1.0) < SETTLED * w.rtol:
            return True
        if not size < (before if iteration > 1 else math.inf):
            break
        before = size
    return False


@compiled
def implicit_step(w: Walk, start: float, h: float) -> bool:
    """Sets `y`, the last stage and the error, unless Newton's method fails."""
    solver, n, z = w.solver, w.x.shape[1], flat(w.solver.increments)
    for i in range(w.state_slabs * n * POINTS):
        z[i] = everywhere(0.0)
    if not _find_values(w, start, h):
        return False
    if w.state_blocks:
        _newton(w, start, h, w.state_blocks, 1 + w.n_etas, True)
    if w.state_blocks and w.n_etas:
        _newton(w, start, h, w.state_blocks, 1, False)
    for i in range(w.state_slabs * n):
        rate, error = everywhere(0.0), GAMMA * h * flat(solver.stages[0])[i]
        for j in range(POINTS):
            rate += END_RATE[j] * z[POINTS * i + j]
            error += RADAU_ERROR[j] * z[POINTS * i + j]
        flat(w.y)[i] = flat(w.x)[i] + z[POINTS * i + POINTS - 1]
        flat(solver.stages[STAGES - 1])[i], flat(solver.error)[i] = (1 / h) * rate, error
    for a in range(n):  # stiff components would swamp the raw estimate
        for b in range(n):
            solver.filter[a, b] = (a == b) - h * GAMMA * value(solver.jacobians[0], b * n + a)
    lu_factor(solver.filter, solver.filter_pivots)
    lu_solve(solver.filter, solver.filter_pivots, solver.error, w.state_slabs, 1 + w.n_etas)
    return True
