"""Dose rows as trains of repeats, each of which starts and, if it is an infusion, ends."""

import math

from covaria.compiler.native.layout import (
    AMOUNT,
    DOSE_AMOUNT,
    DOSE_LENGTH,
    DOSE_RATE,
    DOSE_START,
    DURATION,
    FIRST_DOSE_TIME,
    LAST_DOSE_AMOUNT,
    RATE,
)
from covaria.runtime.engine.advance import advance, aim, arrive
from covaria.runtime.engine.jets import add_all, assign, move_all, of_compartment, value
from covaria.runtime.engine.jit import compiled, run
from covaria.runtime.engine.solver import fail
from covaria.runtime.engine.state import BAD_DOSE, Walk
from covaria.runtime.engine.steady import (
    infuse,
    last_arrived,
    oldest_running,
    steady_state,
    stop_infusions,
)

TIE = 4e-15
"""Times this close, relatively, are one: 3 * 0.1 is not 0.3."""


@compiled
def _set_infusions(w: Walk) -> None:
    stop_infusions(w)
    for k in range(w.n_trains):
        slot = w.order[k]
        infuse(w, w.train_row[slot], w.trains[slot], w.started[slot] - w.ended[slot])


@compiled
def _settle(w: Walk, row: int, slot: int) -> bool:
    """Steady state: SS = 1 replaces the states, SS = 2 adds what the doses alone bring."""
    event, dose = w.wiring.events[row], w.trains[slot]
    for compartment in (event.compartment, w.x.shape[1]):  # tafd() counts from this row
        amount = of_compartment(compartment, LAST_DOSE_AMOUNT)
        if value(w.registers, amount) == 0:
            assign(
                w.registers, of_compartment(compartment, FIRST_DOSE_TIME), event.time, w.time_slabs
            )
            assign(w.registers, amount, event.amount, 1)
    if event.steady == 2:
        move_all(w.saved, w.x, w.state_slabs)
        if not steady_state(w, row, dose, False):
            return False
        add_all(w.saved, -1.0, w.x, w.state_slabs)
    if not steady_state(w, row, dose, True):
        return False
    if event.steady == 2:
        add_all(w.x, 1.0, w.saved, w.state_slabs)
    w.started[slot] = w.ended[slot] = last_arrived(w, row, dose) + 1
    if value(dose, DOSE_LENGTH):
        oldest = oldest_running(w, row, dose)
        aim(w, dose, oldest * event.interval, True)
        w.ended[slot] = oldest + (value(w.goal, 0) <= event.time)
    return True


@compiled
def give(w: Walk, row: int) -> bool:
    """Starts the train of a dose row. The clock is at the row's time."""
    event, registers = w.wiring.events[row], w.registers
    if event.steady == 1:
        w.n_trains = 0
    slot = w.order[w.n_trains]
    dose = w.trains[slot]
    assign(registers, AMOUNT, event.amount, 1)
    assign(registers, RATE, event.rate, 1)
    assign(registers, DURATION, event.duration, 1)
    run(w.code.dose[event.compartment], registers, w.x, dose, w.blocks, w.n_etas)
    lag, length = value(dose, DOSE_START) - event.time, value(dose, DOSE_LENGTH)
    total = lag + length + value(dose, DOSE_AMOUNT) + value(dose, DOSE_RATE)
    if not (min(lag, length, value(dose, DOSE_AMOUNT)) >= 0 and math.isfinite(total)):
        return fail(w, BAD_DOSE)
    if event.steady and event.interval and lag + length > 1e6 * event.interval:
        return fail(w, BAD_DOSE)
    w.train_row[slot], w.started[slot], w.ended[slot] = row, 0, 0
    if event.steady and not _settle(w, row, slot):
        return False
    if event.amount:
        w.n_trains += 1
    if event.steady:
        _set_infusions(w)
    return True


@compiled
def deliver(w: Walk, until: float) -> bool:
    """Advances through every start and end of a dose up to that time, inclusive."""
    while w.n_trains:
        first, earliest, ends = -1, until + TIE * abs(until), False
        for k in range(w.n_trains - 1, -1, -1):
            slot = w.order[k]
            event, dose = w.wiring.events[w.train_row[slot]], w.trains[slot]
            start = value(dose, DOSE_START) + w.started[slot] * event.interval
            if w.started[slot] <= event.repeats and start <= earliest:
                first, earliest, ends = k, start, False
            end = value(dose, DOSE_START) + w.ended[slot] * event.interval
            if w.ended[slot] < w.started[slot] and end + value(dose, DOSE_LENGTH) <= earliest:
                first, earliest, ends = k, end + value(dose, DOSE_LENGTH), True
        if first < 0:
            break
        slot = w.order[first]
        row, dose = w.train_row[slot], w.trains[slot]
        event = w.wiring.events[row]
        aim(w, dose, (w.ended[slot] if ends else w.started[slot]) * event.interval, ends)
        assign(w.goal, 0, min(value(w.goal, 0), until), 1)
        if not advance(w):
            return False
        if not ends:
            arrive(w, row, dose)
            w.started[slot] += 1
        if ends or value(dose, DOSE_LENGTH) == 0:
            w.ended[slot] += 1
        if value(dose, DOSE_LENGTH):
            _set_infusions(w)
        if w.ended[slot] > event.repeats:
            w.n_trains -= 1
            w.order[first], w.order[w.n_trains] = w.order[w.n_trains], slot
    return True
