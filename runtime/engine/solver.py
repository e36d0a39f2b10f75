"""Adaptive Runge-Kutta steps on the states and all their derivatives at once.

An interval is crossed as its fraction goes from 0 to 1. The explicit pair gives way to the implicit
one when stability, not accuracy, limits its steps, and takes over again when it no longer would.
"""

import math

from covaria.compiler.native.layout import FRACTION, LANES, SPAN, TIME
from covaria.runtime.engine.algebra import lu_factor, lu_solve
from covaria.runtime.engine.earlier import add_earlier
from covaria.runtime.engine.jets import add_all, assign, move_all, value
from covaria.runtime.engine.jit import compiled, everywhere, flat, lanes, magnitude, run
from covaria.runtime.engine.state import SOLVER_STALLED, STEP_LIMIT, Walk
from covaria.runtime.engine.struct import Bank
from covaria.runtime.engine.tableaux import (
    ERROR_WEIGHTS,
    EXPLICIT,
    GAMMA,
    IMPLICIT,
    NODES,
    ORDER,
    STAGES,
    WEIGHTS,
)

DERIVATIVE_SLACK = 300.0
"""Derivatives may be this much less exact, so they seldom choose the step. They must have some say:
a state can be at rest while its derivatives are not."""
STABILITY_LIMIT = 3.0
"""About where step * eigenvalue leaves the explicit pair's region of stability."""
TINY = 1e-300


@compiled
def fail(w: Walk, fault: int) -> bool:
    w.fault, w.fault_time = fault, value(w.registers, TIME)
    return False


@compiled
def restart_steps(w: Walk) -> None:
    if w.code.reads_time:
        w.solver.step = 0.0


@compiled
def set_scales(w: Walk, a: Bank, b: Bank) -> None:
    """The size that each state's errors are measured against, whatever its unit."""
    solver, largest = w.solver, 0.0
    for i in range(len(solver.scale)):
        solver.scale[i] = max(abs(value(a, i)), abs(value(b, i)))
        largest = max(largest, solver.scale[i], solver.peak[i])
    for i in range(len(solver.scale)):
        solver.scale[i] += w.code.floors[i] * max(solver.peak[i], 1e-6 * largest) + TINY


@compiled
def _size(w: Walk, error: Bank, x: Bank, stride: int) -> float:
    """The largest error as a share of its scale; infinite if any is undefined."""
    worst = 0.0
    for i in range(x.shape[1]):
        scale, total = w.solver.scale[i], everywhere(0.0)
        for s in range(1, w.state_slabs, stride):
            total += magnitude(error[s, i]) / (magnitude(x[s, i]) + everywhere(scale))
        size = 0.0
        for lane in range(LANES):
            size += total[lane]
        if not size + abs(value(error, i)) / scale < math.inf:
            return math.inf
        worst = max(worst, abs(value(error, i)) / scale, size / DERIVATIVE_SLACK)
    return worst


@compiled
def relative_size(w: Walk, error: Bank, x: Bank) -> float:
    return _size(w, error, x, 1)


@compiled
def _rates(w: Walk, fraction: float, x: Bank, result: Bank, blocks: int) -> None:
    assign(w.registers, FRACTION, fraction, 1)
    run(w.code.rates, w.registers, x, result, blocks, w.n_etas)
    if w.n_earlier:
        add_earlier(w, result, blocks)


@compiled
def _jacobian(w: Walk, fraction: float) -> float:
    """Of the values, by differences: Newton's iteration needs no more. Returns its norm."""
    solver, n, norm = w.solver, w.x.shape[1], 0.0
    set_scales(w, w.x, w.x)
    _rates(w, fraction, w.x, solver.known, 0)
    for j in range(n):
        move_all(w.y, w.x, 1)
        shift = 1e-7 * max(solver.scale[j], 1e-100)
        w.y[0, j] += lanes(shift, 0)
        _rates(w, fraction, w.y, solver.change, 0)
        for i in range(n):
            solver.jacobian[i, j] = (value(solver.change, i) - value(solver.known, i)) / shift
        norm += abs(solver.jacobian[j, j])  # the trace does not depend on the states' units
    return norm


@compiled
def _combine(w: Walk, result: Bank, method: int, stage: int, h: float) -> None:
    """The state plus the stages before `stage`; past the last stage, the error estimate."""
    stages, x, is_error = w.solver.stages, w.x, stage == STAGES[method]
    weights = ERROR_WEIGHTS[method] if is_error else WEIGHTS[method, stage]
    for i in range(w.state_slabs * x.shape[1]):
        total = weights[0] * flat(stages[0])[i]
        for j in range(1, stage):
            total += weights[j] * flat(stages[j])[i]
        flat(result)[i] = h * total if is_error else flat(x)[i] + h * total


@compiled
def _implicit_stage(w: Walk, fraction: float, stage: int, h: float) -> bool:
    """Solves y = known + h GAMMA f(y). The values' Jacobian serves their derivatives too."""
    solver, slabs, y, hg = w.solver, w.state_slabs, w.y, h * GAMMA
    known, change, rates = solver.known, solver.change, solver.stages[stage]
    move_all(y, known, slabs)
    add_all(y, hg, solver.stages[stage - 1], slabs)
    for _ in range(10):
        _rates(w, fraction, y, rates, w.state_blocks)
        for i in range(slabs * y.shape[1]):
            flat(change)[i] = flat(known)[i] + hg * flat(rates)[i] - flat(y)[i]
        lu_solve(solver.matrix, solver.pivots, change, slabs)
        add_all(y, 1.0, change, slabs)
        set_scales(w, w.x, y)
        if relative_size(w, change, y) < 0.3 * w.rtol:
            for i in range(slabs * y.shape[1]):
                flat(rates)[i] = (1 / hg) * (flat(y)[i] - flat(known)[i])
            return True
    return False


@compiled
def _attempt(w: Walk, method: int, start: float, h: float) -> float:
    """One step into `y`. Returns its error as a multiple of what is allowed."""
    solver, last = w.solver, STAGES[method] - 1
    if method == IMPLICIT:
        for i in range(len(solver.matrix)):
            for j in range(len(solver.matrix)):
                solver.matrix[i, j] = (i == j) - h * GAMMA * solver.jacobian[i, j]
        lu_factor(solver.matrix, solver.pivots)
    for stage in range(1, last + 1):
        fraction = start + h * NODES[method, stage]
        point = w.y if method == EXPLICIT and stage == last else solver.known
        _combine(w, point, method, stage, h)
        if method == EXPLICIT:
            _rates(w, fraction, point, solver.stages[stage], w.state_blocks)
        elif not _implicit_stage(w, fraction, stage, h):
            return math.inf
    _combine(w, solver.change, method, last + 1, h)
    if method == IMPLICIT:  # stiff components would swamp the raw estimate
        lu_solve(solver.matrix, solver.pivots, solver.change, w.state_slabs)
    set_scales(w, w.x, w.y)
    if start == 0 and h < 1e-12:  # from 0 by a root of time, no step has a small relative error
        for i in range(len(solver.scale)):
            solver.scale[i] = solver.scale[i] if value(w.x, i) else math.inf
    # A step that suits the first derivatives suits the second, which follow the same modes.
    return _size(w, solver.change, w.y, 1 + w.n_etas) / w.rtol


@compiled
def integrate(w: Walk) -> bool:
    """Carries the states across the span in the registers."""
    solver, span = w.solver, abs(value(w.registers, SPAN))
    done, h, rejected = 0.0, solver.step / span if span else 1.0, False
    # An input that is a function of time may be a pulse that long steps would never see.
    # Where only a hazard reads the time, the fraction's fourth power makes the first step short.
    first, most_growth = (1e-4, 2.5) if w.code.reads_time else (0.1, 6.0)
    h = h if h else first
    _rates(w, 0.0, w.x, solver.stages[0], w.state_blocks)
    for step in range(w.code.max_steps):
        if not rejected and (solver.stiff or step % 16 == 15):
            reach = h * _jacobian(w, done) / STABILITY_LIMIT
            solver.stiff = reach > 1 if solver.stiff else reach > 0.6 and 1 - done > 30 * h
            h *= 4 if solver.stiff and reach < 2 else 1
        method = IMPLICIT if solver.stiff else EXPLICIT
        final = done + 1.05 * h >= 1
        length = 1 - done if final else h
        error = _attempt(w, method, done, length)
        growth = 0.85 * max(error, 1e-10) ** (-1 / ORDER[method])
        if error > 1:
            h, rejected = length * max(0.2, growth), True
            if h < 1e-15 * done or h < 1e-30:
                return fail(w, SOLVER_STALLED)
            continue
        h = min(length * growth, max(h, length) * (1.0 if rejected else most_growth))
        done, rejected = done + length, False
        move_all(w.x, w.y, w.state_slabs)
        for i in range(len(solver.peak)):
            solver.peak[i] = max(solver.peak[i], abs(value(w.x, i)))
        if final:
            solver.step = h * span if span else solver.step
            return True
        move_all(solver.stages[0], solver.stages[STAGES[method] - 1], w.state_slabs)
    return fail(w, STEP_LIMIT)
