"""Adaptive Runge-Kutta steps on the states and all their derivatives at once.

An interval is crossed as its fraction goes from 0 to 1. The explicit method gives way to the
implicit one when stability, not accuracy, limits its steps, and takes over again when it no longer
would.
"""

import math

from covaria.compiler.native.layout import SPAN, TIME
from covaria.runtime.engine.accuracy import error_size, set_scales
from covaria.runtime.engine.earlier import all_rates
from covaria.runtime.engine.implicit import fastest_rate, implicit_step
from covaria.runtime.engine.jets import move_all, value
from covaria.runtime.engine.jit import compiled, flat
from covaria.runtime.engine.state import SOLVER_STALLED, STEP_LIMIT, Walk
from covaria.runtime.engine.struct import Bank
from covaria.runtime.engine.tableaux import NODES, STAGES, WEIGHTS

STABILITY_LIMIT = 3.0
"""About where step * eigenvalue leaves the explicit method's region of stability."""
HELD_BACK = 0.25
"""From this share of that limit, stiffness may be what keeps explicit steps short."""
IMPLICIT_COST, WORTH_IT = 5.0, 3.0
"""An implicit step's length, in explicit ones at that limit: at first, and at the least."""
PATIENCE = 8
"""Explicit steps between tests for stiffness. It doubles when implicit steps do not pay."""
SAFETY = 0.85


@compiled
def fail(w: Walk, fault: int) -> bool:
    w.fault, w.fault_time = fault, value(w.registers, TIME)
    return False


@compiled
def restart_steps(w: Walk) -> None:
    if w.code.reads_time:
        w.solver.step = 0.0


@compiled
def _combine(w: Walk, result: Bank, stage: int, h: float) -> None:
    """The state plus the stages before `stage`; past the last stage, the error estimate.

    The seven are written out, since a loop over so few would take longer than their sum.
    """
    x, y, k, a = flat(w.x), flat(result), w.solver.stages, WEIGHTS[stage]
    # Stages that are still to come have a weight of 0, but may hold anything.
    k0, k1, k2 = flat(k[0]), flat(k[1 if stage > 1 else 0]), flat(k[2 if stage > 2 else 0])
    k3, k4, k5 = flat(k[3]), flat(k[4 if stage > 4 else 0]), flat(k[5 if stage > 5 else 0])
    a0, a1, a2, a3, a4, a5 = h * a[0], h * a[1], h * a[2], h * a[3], h * a[4], h * a[5]
    for i in range(w.state_slabs * w.x.shape[1]):
        total = x[i] if stage < STAGES else h * a[6] * flat(k[6])[i]
        total += a0 * k0[i] + a1 * k1[i] + a2 * k2[i]
        y[i] = total + a3 * k3[i] + a4 * k4[i] + a5 * k5[i] if stage > 3 else total


@compiled
def _explicit_step(w: Walk, start: float, h: float) -> None:
    for stage in range(1, STAGES):
        _combine(w, w.y, stage, h)
        all_rates(w, start + h * NODES[stage], w.y, w.solver.stages[stage], w.state_blocks)
    _combine(w, w.solver.error, STAGES, h)


@compiled
def _attempt(w: Walk, start: float, h: float) -> float:
    """One step into `y`, with the rates there in the last stage. Returns the factor by which the
    step could be longer, for the error that is allowed."""
    solver, allowed, order = w.solver, w.rtol, 5
    if not solver.stiff:
        _explicit_step(w, start, h)
    elif implicit_step(w, start, h):
        # Its estimate is of order 4, and its true error of order 6 (Hairer and Wanner, IV.8).
        allowed, order = 0.1 * w.rtol ** (2 / 3), 4
    else:
        return 0.0
    set_scales(w, w.x, w.y)
    if start == 0 and h < 1e-12:  # from 0 by a root of time, no step has a small relative error
        for i in range(len(solver.scale)):
            solver.scale[i] = solver.scale[i] if value(w.x, i) else math.inf
    # A step that suits the first derivatives suits the second, which follow the same modes.
    error = error_size(w, solver.error, w.y, 1 + w.n_etas) / allowed
    return math.exp(math.log(max(error, 1e-10)) / -order)


@compiled
def _choose_method(w: Walk, done: float, h: float) -> float:
    """Returns the step to try with it."""
    solver, left = w.solver, 1 - done
    solver.untested += 1
    if not (solver.stiff or (solver.untested >= solver.patience and left > IMPLICIT_COST * h)):
        return h
    solver.untested, stable = 0, STABILITY_LIMIT / fastest_rate(w, done)
    if not solver.stiff:
        solver.stiff = h > HELD_BACK * stable and left > IMPLICIT_COST * stable
        return max(h, IMPLICIT_COST * stable) if solver.stiff else h
    solver.stiff = min(h, left) > WORTH_IT * stable
    solver.patience = PATIENCE if h > WORTH_IT * stable else 2 * solver.patience
    return h if solver.stiff else min(h, stable)


@compiled
def integrate(w: Walk) -> bool:
    """Carries the states across the span in the registers."""
    solver, span = w.solver, abs(value(w.registers, SPAN))
    done, h, rejected = 0.0, solver.step / span if span else 1.0, False
    # An input that is a function of time may be a pulse that long steps would never see.
    # Where only a hazard reads the time, the fraction's fourth power makes the first step short.
    first, most_growth = (1e-4, 2.5) if w.code.reads_time else (0.1, 6.0)
    h = h if h else first
    all_rates(w, 0.0, w.x, solver.stages[0], w.state_blocks)
    for _ in range(w.code.max_steps):
        if w.code.jacobian and not rejected:
            h = _choose_method(w, done, h)
        final = done + 1.05 * h >= 1
        length = 1 - done if final else h
        growth = SAFETY * _attempt(w, done, length)
        if growth < SAFETY:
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
        move_all(solver.stages[0], solver.stages[STAGES - 1], w.state_slabs)
    return fail(w, STEP_LIMIT)
