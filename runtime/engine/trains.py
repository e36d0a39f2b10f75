"""Trains of equal doses, each of which is given, starts after its lag and, if an infusion, ends.

A dose row opens a train, and its repeats are numbered from the row's own dose, which is 0. A repeat
reads the model when it is given. If that may have changed, it opens a new train for itself and
those after it, with the lag of the old one.
"""

import math

from covaria.compiler.native.layout import (
    AMOUNT,
    DOSE_AMOUNT,
    DOSE_LENGTH,
    DOSE_RATE,
    DOSE_START,
    DURATION,
    INFUSION,
    RATE,
    TIME,
)
from covaria.runtime.engine.advance import advance, aim, arrive
from covaria.runtime.engine.jets import add, assign, move, of_compartment, value
from covaria.runtime.engine.jit import compiled, run
from covaria.runtime.engine.solver import fail
from covaria.runtime.engine.state import BAD_DOSE, TOO_MANY_DOSES, Walk
from covaria.runtime.engine.struct import Bank

TIE = 4e-15
"""Times this close, relatively, are one: 3 * 0.1 is not 0.3."""
GIVE, START, END = range(3)


@compiled
def stop_infusions(w: Walk) -> None:
    w.infusing = False
    for i in range(w.x.shape[1]):
        assign(w.registers, of_compartment(i, INFUSION), 0.0, w.slabs)


@compiled
def infuse(w: Walk, row: int, dose: Bank, count: int) -> None:
    if count:
        w.infusing = True
        target = of_compartment(w.data.events[row].compartment, INFUSION)
        add(w.registers, target, count, dose, DOSE_RATE, w.state_slabs)


@compiled
def set_infusions(w: Walk) -> None:
    stop_infusions(w)
    for k in range(w.first_train, w.n_trains):
        slot = w.order[k]
        infuse(w, w.train_row[slot], w.trains[slot], w.started[slot] - w.ended[slot])


@compiled
def open_train(w: Walk, row: int, first: int, last: int) -> int:
    """Returns the slot of a train of these repeats, or -1 if there is none left."""
    if w.n_trains == w.n_slots:
        if w.n_slots == len(w.order):
            fail(w, TOO_MANY_DOSES)
            return -1
        w.order[w.n_slots] = w.n_slots
        w.n_slots += 1
    slot: int = w.order[w.n_trains]
    w.n_trains += 1
    w.train_row[slot], w.train_segment[slot], w.last[slot] = row, w.loaded, last
    w.given[slot] = w.started[slot] = w.ended[slot] = first
    return slot


@compiled
def read_dose(w: Walk, slot: int) -> None:
    """Works out a train's lag, amount, rate and length, at the clock's time."""
    event, registers = w.data.events[w.train_row[slot]], w.registers
    assign(registers, AMOUNT, event.amount, 1)
    assign(registers, RATE, event.rate, 1)
    assign(registers, DURATION, event.duration, 1)
    run(w.code.dose[event.compartment], registers, w.x, w.trains[slot], w.blocks, w.n_etas)


@compiled
def is_possible(w: Walk, slot: int) -> bool:
    event, dose = w.data.events[w.train_row[slot]], w.trains[slot]
    lag, length = value(dose, DOSE_START) - event.time, value(dose, DOSE_LENGTH)
    total = lag + length + value(dose, DOSE_AMOUNT) + value(dose, DOSE_RATE)
    if not (min(lag, length, value(dose, DOSE_AMOUNT)) >= 0 and math.isfinite(total)):
        return fail(w, BAD_DOSE)
    if event.steady and event.interval and lag + length > 1e6 * event.interval:
        return fail(w, BAD_DOSE)
    return True


@compiled
def due(w: Walk, slot: int, stage: int) -> float:
    """When a train next gives, starts or ends a dose. Infinite if it has none waiting to."""
    event, dose = w.data.events[w.train_row[slot]], w.trains[slot]
    time: float = math.inf
    if stage == GIVE and w.given[slot] <= w.last[slot]:
        time = event.time + w.given[slot] * event.interval
    elif stage == START and w.started[slot] < w.given[slot]:
        time = value(dose, DOSE_START) + w.started[slot] * event.interval
    elif stage == END and w.ended[slot] < w.started[slot]:
        time = value(dose, DOSE_START) + w.ended[slot] * event.interval + value(dose, DOSE_LENGTH)
    return time


@compiled
def _give_repeat(w: Walk, slot: int, time: float) -> bool:
    """What a dose reads depends on no state, so the states need not be brought to its time."""
    row, repeat = w.train_row[slot], w.given[slot]
    w.last_given = time
    if w.data.events[row].amount == 0:  # a placebo counts for the time after dose alone
        w.started[slot] = w.ended[slot] = repeat + 1
    elif w.code.doses_read_time or w.train_segment[slot] != w.loaded:
        old, slot = slot, open_train(w, row, repeat, w.last[slot])
        if slot < 0:
            return False
        w.last[old] = repeat - 1
        move(w.goal, 0, w.registers, TIME, w.time_slabs)
        assign(w.registers, TIME, time, w.time_slabs)
        read_dose(w, slot)
        move(w.trains[slot], DOSE_START, w.trains[old], DOSE_START, w.time_slabs)
        if not is_possible(w, slot):
            return False
        move(w.registers, TIME, w.goal, 0, w.time_slabs)
    w.given[slot] = repeat + 1
    return True


@compiled
def _start_or_end(w: Walk, slot: int, ends: bool, until: float) -> bool:
    row, dose = w.train_row[slot], w.trains[slot]
    repeat = w.ended[slot] if ends else w.started[slot]
    aim(w, dose, repeat * w.data.events[row].interval, ends)
    assign(w.goal, 0, min(value(w.goal, 0), until), 1)
    if not advance(w):
        return False
    if not ends:
        if not arrive(w, row, dose):
            return False
        w.started[slot] += 1
    if ends or value(dose, DOSE_LENGTH) == 0:
        w.ended[slot] += 1
    if value(dose, DOSE_LENGTH):
        set_infusions(w)
    return True


@compiled
def deliver(w: Walk, until: float, give_tied: bool) -> bool:
    """Advances through all that the trains do up to that time, inclusive.

    Unless `give_tied`, a repeat that is due at that very time is not yet given.
    """
    margin = TIE * abs(until)
    while w.n_trains > w.first_train:
        first, next_stage, earliest = -1, GIVE, until + margin
        for k in range(w.n_trains - 1, w.first_train - 1, -1):
            for stage in range(END + 1):
                time = due(w, w.order[k], stage)
                if time <= earliest and (stage != GIVE or give_tied or time < until - margin):
                    first, next_stage, earliest = k, stage, time
        if first < 0:
            break
        slot = w.order[first]
        if next_stage == GIVE:
            if not _give_repeat(w, slot, until if earliest >= until - margin else earliest):
                return False
        elif not _start_or_end(w, slot, next_stage == END, until):
            return False
        if w.ended[slot] > w.last[slot]:
            w.n_trains -= 1
            w.order[first], w.order[w.n_trains] = w.order[w.n_trains], slot
    return True
