"""Steady state where all dosing intervals are alike: the fixed point of one, x = cycle(x).

A closed form sums what is left of all earlier intervals. Otherwise Newton's method finds it with
the Jacobian of the values. For a linear system that is one exact solve for the values, and one more
for each order of derivative.
"""

import math

from covaria.compiler.native.layout import (
    DOSE_LENGTH,
    DOSE_START,
    LAST_DOSE_AMOUNT,
    LAST_DOSE_TIME,
    SPAN,
    TIME,
    TRUSTED,
)
from covaria.runtime.engine.accuracy import relative_size, set_scales
from covaria.runtime.engine.advance import advance, advance_to, aim, arrive, set_order
from covaria.runtime.engine.algebra import lu_factor, lu_solve
from covaria.runtime.engine.earlier import is_spent, keep_last
from covaria.runtime.engine.jets import add_all, assign, move, move_all, of_compartment, value
from covaria.runtime.engine.jit import compiled, everywhere, lanes, run
from covaria.runtime.engine.solver import fail, restart_steps
from covaria.runtime.engine.state import NO_STEADY_STATE, Walk
from covaria.runtime.engine.struct import Bank
from covaria.runtime.engine.trains import infuse, stop_infusions

CONSTANT_INFUSION_PERIOD = 24.0
"""Any period has the same fixed point."""
LEAST_PIVOT = 1e-11
"""A linear system that loses less than this share in an interval has only rounding errors left."""


@compiled
def _period(w: Walk, row: int) -> float:
    event = w.data.events[row]
    return float(event.interval if event.amount else CONSTANT_INFUSION_PERIOD)


@compiled
def last_arrived(w: Walk, row: int, dose: Bank) -> int:
    """The repeat that arrived last before the row's time, the row's own dose being 0."""
    return -1 - int((value(dose, DOSE_START) - w.data.events[row].time) / _period(w, row))


@compiled
def oldest_running(w: Walk, row: int, dose: Bank) -> int:
    """The oldest repeat whose infusion runs on after that one has arrived."""
    return last_arrived(w, row, dose) - int(value(dose, DOSE_LENGTH) / _period(w, row))


@compiled
def rewind(w: Walk, row: int, dose: Bank, repeat: int) -> bool:
    """Sets the clock to the arrival of an earlier repeat. Those before it may be in transit."""
    state = w.data.events[row].compartment
    aim(w, dose, repeat * _period(w, row), False)
    move(w.registers, TIME, w.goal, 0, w.time_slabs)
    stop_infusions(w)
    restart_steps(w)
    if w.code.reads_doses:
        for compartment in (state, w.x.shape[1]):
            move(w.registers, of_compartment(compartment, LAST_DOSE_TIME), w.goal, 0, w.time_slabs)
    w.n_earlier, last = w.first_earlier, of_compartment(state, LAST_DOSE_TIME)
    while w.code.earlier[state] and value(w.registers, of_compartment(state, LAST_DOSE_AMOUNT)):
        w.registers[0, last] -= lanes(_period(w, row), 0)
        if not keep_last(w, state):
            return False
        if is_spent(w, w.n_earlier - 1):
            break
    return True


@compiled
def never_steady(w: Walk, row: int) -> None:
    fail(w, NO_STEADY_STATE)
    w.fault_time = w.data.events[row].time


@compiled
def _cycle(w: Walk, row: int, dose: Bank, dosed: bool, whole: bool) -> bool:
    """From the last arrival to the next one, or only to the row's time."""
    event, period = w.data.events[row], _period(w, row)
    last, oldest = last_arrived(w, row, dose), oldest_running(w, row, dose)
    if not rewind(w, row, dose, last) or (dosed and not arrive(w, row, dose)):
        return False
    if dosed and event.amount == 0:
        infuse(w, row, dose, 1)
    elif dosed and value(dose, DOSE_LENGTH):
        infuse(w, row, dose, last - oldest + 1)
        aim(w, dose, oldest * period, True)
        if whole or value(w.goal, 0) <= event.time:
            if not advance(w):
                return False
            stop_infusions(w)
            infuse(w, row, dose, last - oldest)
    aim(w, dose, (last + 1) * period, False)
    return advance(w) if whole else advance_to(w, event.time)


@compiled
def _linearise(w: Walk, row: int, dose: Bank, dosed: bool) -> bool:
    """Factors I - d(cycle)/dx at the trough, given its image in `x`."""
    n, largest = w.x.shape[1], 0.0
    for i in range(n):
        w.mapped[i] = value(w.x, i)
        largest = max(largest, abs(w.mapped[i]))
    for j in range(n):
        size = max(abs(w.mapped[j]), 1e-3 * w.solver.peak[j], 1e-9 * largest)
        shift = (largest if w.code.linear else 1e-4 * size) if largest else 1e-6
        move_all(w.x, w.trough, 1)
        w.x[0, j] += lanes(shift, 0)
        if not _cycle(w, row, dose, dosed, True):
            return False
        for i in range(n):
            response = 0.0 if w.code.sinks[i] else (value(w.x, i) - w.mapped[i]) / shift
            w.cycle_matrix[i, j] = (i == j) - response
    lu_factor(w.cycle_matrix, w.cycle_pivots)
    for i in range(n):
        assign(w.x, i, w.mapped[i], 1)
        if w.code.linear and abs(1 / w.cycle_matrix[i, i]) < LEAST_PIVOT:
            never_steady(w, row)
            return False
    return True


@compiled
def _correct(w: Walk) -> float:
    """One Newton step on the trough, given its image in `x`. Returns the step's relative size."""
    change, slabs = w.y, w.state_slabs
    for s in range(slabs):
        for i in range(w.x.shape[1]):
            change[s, i] = everywhere(0.0) if w.code.sinks[i] else w.x[s, i] - w.trough[s, i]
    lu_solve(w.cycle_matrix, w.cycle_pivots, change, slabs, 1)
    if not w.code.linear:  # amounts stay positive
        for i in range(w.x.shape[1]):
            if value(w.trough, i) + value(change, i) < 0 <= min(value(w.x, i), value(w.trough, i)):
                assign(change, i, 0.5 * value(w.x, i) - value(w.trough, i), 1)
    add_all(w.trough, 1.0, change, slabs)
    set_scales(w, w.trough, w.x)
    return relative_size(w, change, w.trough)


@compiled
def _iterate(w: Walk, row: int, dose: Bank, dosed: bool, exact_steps: int) -> bool:
    size = math.inf
    for step in range(60):
        move_all(w.x, w.trough, w.state_slabs)
        if not _cycle(w, row, dose, dosed, True):
            return False
        if w.blocks == 0 and size > 1e-3 and not _linearise(w, row, dose, dosed):
            return False
        before, size = size, _correct(w)
        if size == math.inf:
            break
        # The solver's own error sets a floor, which a slow approach to steady state magnifies.
        stalled = size > 0.5 * before and size < 1e3 * w.rtol
        if (step + 1 == exact_steps) if w.code.linear else (size < 10 * w.rtol or stalled):
            return True
    never_steady(w, row)
    return False


@compiled
def _accumulate(w: Walk, row: int, dose: Bank, dosed: bool) -> bool:
    """Sets the states to the trough, if the closed form can be trusted with that."""
    for i in range(w.x.shape[1]):
        assign(w.x, i, 0.0, w.state_slabs)
    if not _cycle(w, row, dose, dosed, True):
        return False
    assign(w.registers, SPAN, _period(w, row), w.time_slabs)
    run(w.code.accumulate, w.registers, w.x, w.y, w.state_blocks, w.n_etas)
    move_all(w.x, w.y, w.state_slabs)
    return value(w.registers, TRUSTED) != 0


@compiled
def fixed_point(w: Walk, row: int, dose: Bank, dosed: bool) -> bool:
    """Sets the states to those at the row's time. `trough` holds a first guess."""
    if w.code.accumulate and _accumulate(w, row, dose, dosed):
        return _cycle(w, row, dose, dosed, False)
    blocks, n_etas = w.blocks, w.n_etas
    set_order(w, 0, n_etas)
    found = _iterate(w, row, dose, dosed, 1)
    set_order(w, blocks, n_etas)
    if not found or (blocks and not _iterate(w, row, dose, dosed, 2 if n_etas else 1)):
        return False
    move_all(w.x, w.trough, w.state_slabs)
    return _cycle(w, row, dose, dosed, False)
