"""Steady state where the model reads the clock, so that no two dosing intervals need be alike.

The earlier doses are really given, and their number is doubled until more would change nothing.
"""

from covaria.runtime.engine.accuracy import relative_size, set_scales
from covaria.runtime.engine.advance import advance_to, set_order
from covaria.runtime.engine.jets import assign, move_all, value
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import Walk
from covaria.runtime.engine.steady import last_arrived, never_steady, rewind
from covaria.runtime.engine.struct import Bank
from covaria.runtime.engine.trains import deliver, infuse, open_train

MOST_DOUBLINGS = 15
SETTLED = 100.0
"""In units of rtol. What is left to change is about the square of the last change."""


@compiled
def _after(w: Walk, row: int, dose: Bank, dosed: bool, count: int) -> bool:
    """From the initial states in `trough`, through that many doses, to the row's time."""
    event, first = w.data.events[row], last_arrived(w, row, dose) - count
    w.n_trains = w.first_train
    move_all(w.x, w.trough, w.state_slabs)
    if not rewind(w, row, dose, first):
        return False
    if dosed and event.amount == 0:
        infuse(w, row, dose, 1)
    elif dosed:
        slot = open_train(w, row, first, -1)
        if slot < 0:
            return False
        move_all(w.trains[slot], dose, w.slabs)
    return deliver(w, event.time, True) and advance_to(w, event.time)


@compiled
def _doses_needed(w: Walk, row: int, dose: Bank, dosed: bool) -> int:
    """0 if there is no such number."""
    for doubling in range(1, MOST_DOUBLINGS):
        if not _after(w, row, dose, dosed, 1 << doubling):
            return 0
        for i in range(w.x.shape[1]):
            assign(w.y, i, 0.0 if w.code.sinks[i] else value(w.x, i) - w.mapped[i], 1)
            w.mapped[i] = value(w.x, i)
        set_scales(w, w.x, w.x)
        if doubling > 1 and relative_size(w, w.y, w.x) < SETTLED * w.rtol:
            return 1 << doubling
    never_steady(w, row)
    return 0


@compiled
def run_in(w: Walk, row: int, dose: Bank, dosed: bool) -> bool:
    """The trains that were under way wait meanwhile. Doses that have yet to end join them."""
    blocks, w.first_train = w.blocks, w.n_trains
    set_order(w, 0, w.n_etas)
    count = _doses_needed(w, row, dose, dosed)
    set_order(w, blocks, w.n_etas)
    found = count > 0 and (blocks == 0 or _after(w, row, dose, dosed, count))
    w.first_train = 0
    return found
