"""A dose row: the train that it opens, and the steady state that it may stand for."""

from covaria.compiler.native.layout import DOSE_LENGTH, FIRST_DOSE_TIME, LAST_DOSE_AMOUNT, ORIGIN
from covaria.runtime.engine.advance import aim
from covaria.runtime.engine.earlier import keep_last
from covaria.runtime.engine.jets import add_all, assign, move, move_all, of_compartment, value
from covaria.runtime.engine.jit import compiled, run
from covaria.runtime.engine.run_in import run_in
from covaria.runtime.engine.state import Walk
from covaria.runtime.engine.steady import fixed_point, last_arrived, oldest_running
from covaria.runtime.engine.trains import is_possible, open_train, read_dose, set_infusions


@compiled
def _steady_state(w: Walk, slot: int, dosed: bool) -> bool:
    """Sets the states to those at the row's time, after endless repeats of its dose, or of none."""
    row, dose = w.train_row[slot], w.trains[slot]
    event = w.data.events[row]
    if w.code.reads_doses:  # or an input made from podo() would go on without the doses
        for compartment in (event.compartment, w.x.shape[1]):
            amount = of_compartment(compartment, LAST_DOSE_AMOUNT)
            assign(w.registers, amount, event.amount if dosed else 0.0, 1)
    run(w.code.initial, w.registers, w.x, w.trough, w.blocks, w.n_etas)
    if w.code.cycles or (w.code.drifts and event.time > value(w.registers, ORIGIN)):
        if not run_in(w, row, dose, dosed):
            return False
    elif not fixed_point(w, row, dose, dosed):
        return False
    elif event.amount:  # the train takes over the earlier doses that are still under way
        w.started[slot] = w.ended[slot] = last_arrived(w, row, dose) + 1
        if value(dose, DOSE_LENGTH):
            oldest = oldest_running(w, row, dose)
            aim(w, dose, oldest * event.interval, True)
            w.ended[slot] = oldest + (value(w.goal, 0) <= event.time)
    for i in range(w.x.shape[1]):
        if w.code.sinks[i]:  # it has no steady state, and starts afresh
            move(w.x, i, w.trough, i, w.state_slabs)
    return True


@compiled
def _settle(w: Walk, slot: int) -> bool:
    """SS = 1 replaces the states, SS = 2 adds what the doses alone bring."""
    event = w.data.events[w.train_row[slot]]
    for compartment in (event.compartment, w.x.shape[1]):  # tafd() counts from this row
        if value(w.registers, of_compartment(compartment, LAST_DOSE_AMOUNT)) == 0:
            first = of_compartment(compartment, FIRST_DOSE_TIME)
            assign(w.registers, first, event.time, w.time_slabs)
    if event.steady == 2:
        if not keep_last(w, event.compartment):
            return False
        w.first_earlier = w.n_earlier
        move_all(w.saved, w.x, w.state_slabs)
        if not _steady_state(w, slot, False):
            return False
        add_all(w.saved, -1.0, w.x, w.state_slabs)
    if not _steady_state(w, slot, True):
        return False
    if event.steady == 2:
        add_all(w.x, 1.0, w.saved, w.state_slabs)
    w.first_earlier = 0
    set_infusions(w)
    return True


@compiled
def give(w: Walk, row: int) -> bool:
    """The clock is at the row's time."""
    event = w.data.events[row]
    if event.steady == 1:
        w.n_trains = 0
    slot = open_train(w, row, 0, event.repeats)
    if slot < 0:
        return False
    read_dose(w, slot)
    if not is_possible(w, slot) or (event.steady and not _settle(w, slot)):
        return False
    w.given[slot], w.last_given = 1, event.time
    if event.amount == 0:
        w.started[slot] = w.ended[slot] = 1
        w.n_trains -= event.repeats == 0
    return True
