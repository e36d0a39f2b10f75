"""The one event walker: a subject's rows in file order, with or without derivatives."""

import math

from covaria.compiler.native.layout import (
    CENS,
    DV,
    FIRST_DOSE_TIME,
    LAG_SCALE,
    LANES,
    LAST_DOSE_AMOUNT,
    LAST_DOSE_TIME,
    LIMIT,
    ORIGIN,
    PREVIOUS_DV,
    SUBPOPULATION,
    TIME,
)
from covaria.runtime.data.table import DOSE
from covaria.runtime.engine.advance import advance_to, set_order
from covaria.runtime.engine.doses import give
from covaria.runtime.engine.earlier import drop_spent
from covaria.runtime.engine.jets import assign, move, move_all, of_compartment, slab_of, value
from covaria.runtime.engine.jit import compiled, everywhere, flat, inlined, lanes, run
from covaria.runtime.engine.solver import PATIENCE, restart_steps
from covaria.runtime.engine.state import NO_FAULT, Walk, Wiring
from covaria.runtime.engine.trains import deliver, stop_infusions

HAZARD_SCALE = 100.0
"""Taken as a cumulative hazard's peak. It adds to the OFV, so below 0.1 its error is absolute."""


@compiled
def sensitivity(wiring: Wiring, parameter: int, row: int) -> float:
    """How fast a theta or a coefficient moves its input of the model."""
    k = parameter - wiring.n_thetas
    if k < 0:
        return 1.0
    term: float = wiring.terms[k, row]
    return term / (1 + wiring.values[parameter] * term) if wiring.proportional[k] else term


@compiled
def _seed(w: Walk, register: int, direction: int, rate: float) -> None:
    if 0 <= direction < w.blocks * LANES:
        w.registers[slab_of(direction, w.n_etas), register] += lanes(rate, direction % LANES)


@compiled
def _load(w: Walk, row: int) -> None:
    """Works out the parameters that hold on a row."""
    wiring, registers, thetas = w.wiring, w.registers, w.code.first_input
    etas = thetas + wiring.n_thetas
    offsets = etas + w.data.eta_of.shape[1]
    columns = offsets + wiring.n_offsets
    for block in range(w.blocks):
        for i in range(thetas, columns):
            registers[slab_of(block * LANES, w.n_etas), i] = everywhere(0.0)
    for i in range(wiring.n_thetas):
        assign(registers, thetas + i, wiring.values[i], 1)
    for i in range(offsets - etas):
        assign(registers, etas + i, w.eta[w.data.eta_of[row, i]], 1)
        _seed(w, etas + i, w.data.eta_of[row, i], 1.0)
    for i in range(offsets, columns):
        assign(registers, i, 0.0, 1)
    for k in range(len(wiring.terms)):
        parameter, target = wiring.n_thetas + k, offsets + wiring.offset_of[k]
        effect = wiring.values[parameter] * wiring.terms[k, row]
        registers[0, target] += lanes(math.log1p(effect) if wiring.proportional[k] else effect, 0)
        if wiring.varying[k]:
            _seed(w, target, wiring.direction[parameter], sensitivity(wiring, parameter, row))
    if w.blocks:
        for i in range(len(wiring.seeded)):
            _seed(w, thetas + i, wiring.seeded[i], 1.0)
    for i in range(w.data.columns.shape[1]):
        assign(registers, columns + i, w.data.columns[row, i], 1)
    for i in range(w.previous.shape[1]):
        move(registers, columns + w.data.columns.shape[1] + i, w.previous, i, w.slabs)
    run(w.code.prepare, registers, w.x, w.x, w.blocks, w.n_etas)
    w.loaded = wiring.segment[row]


@compiled
def _reset(w: Walk, row: int, time: float) -> None:
    if w.wiring.segment[row] != w.loaded:
        _load(w, row)
    assign(w.registers, TIME, time, w.time_slabs)
    assign(w.registers, ORIGIN, min(time, value(w.registers, ORIGIN)), 1)
    if w.code.reads_doses:
        for i in range(w.x.shape[1] + 1):
            assign(w.registers, of_compartment(i, LAST_DOSE_TIME), time, w.time_slabs)
            assign(w.registers, of_compartment(i, FIRST_DOSE_TIME), time, w.time_slabs)
            assign(w.registers, of_compartment(i, LAST_DOSE_AMOUNT), 0.0, 1)
    run(w.code.initial, w.registers, w.x, w.x, w.blocks, w.n_etas)
    stop_infusions(w)
    restart_steps(w)
    w.n_trains, w.last_given = 0, math.nan
    w.first_earlier = w.n_earlier = 0


@compiled
def begin(w: Walk, subject: int, blocks: int, n_etas: int) -> None:
    """Initial conditions hold at time 0, or at the first row if that is earlier."""
    row, solver = w.data.starts[subject], w.solver
    set_order(w, blocks, n_etas)
    w.loaded, w.n_records, w.fault = -1, 0, NO_FAULT
    solver.step, solver.stiff = 0.0 if w.code.hazards_read_time else math.inf, False
    solver.untested, solver.patience = 0, PATIENCE
    for i in range(len(solver.peak)):
        solver.peak[i] = HAZARD_SCALE * (i >= len(solver.peak) - w.code.n_hazards)
    w.n_slots = 0
    for i in range(len(w.previous_dv)):
        w.previous_dv[i] = math.nan
    for i in range(w.previous.shape[1]):
        assign(w.previous, i, 0.0, w.slabs)
    assign(w.registers, SUBPOPULATION, w.wiring.subpopulation[subject], 1)
    assign(w.registers, ORIGIN, 0.0, 1)
    assign(w.registers, LAG_SCALE, w.lag_scale, 1)
    _reset(w, row, min(w.data.events[row].time, 0.0))


@compiled
def approach(w: Walk, row: int) -> None:
    """Where covariates are carried backward, a row's parameters hold on the way to it."""
    if w.code.next_row_covariates and w.wiring.segment[row] != w.loaded:
        _load(w, row)


@inlined
def _reach(w: Walk, row: int, time: float) -> bool:
    """Advances on the way to a row."""
    approach(w, row)
    same = w.wiring.segment[row] == w.loaded
    return (w.n_trains == 0 or deliver(w, time, same)) and advance_to(w, time)


@compiled
def _empty(w: Walk, compartments: int) -> None:
    for i in range(min(w.x.shape[1], 63)):
        if compartments >> i & 1:
            assign(w.x, i, 0.0, w.state_slabs)


@compiled
def _carry(w: Walk) -> None:
    """Where a value for previous() has changed, the next row works its parameters out again."""
    run(w.code.carry, w.registers, w.x, w.carried, w.blocks, w.n_etas)
    same = True
    for i in range(w.slabs * w.carried.shape[1]):
        new, old = flat(w.carried)[i], flat(w.previous)[i]
        for lane in range(LANES if i >= w.carried.shape[1] else 1):
            same = same and new[lane] == old[lane]
    if not same:
        move_all(w.previous, w.carried, w.slabs)
        w.loaded = -1
        for k in range(w.n_trains):
            w.train_segment[w.order[k]] = -2


@compiled
def _act(w: Walk, row: int) -> bool:
    event = w.data.events[row]
    if event.off:
        _empty(w, event.off)
    if event.reset:
        _reset(w, row, event.time)
    elif not _reach(w, row, event.time):
        return False
    if event.off:
        _empty(w, event.off)
    if w.wiring.segment[row] != w.loaded:  # a repeat at the row's time has the row's parameters
        _load(w, row)
        if not deliver(w, event.time, True):
            return False
    if w.n_earlier:
        drop_spent(w)
    assign(w.registers, DV, event.dv, 1)
    assign(w.registers, CENS, event.censored, 1)
    assign(w.registers, LIMIT, event.limit, 1)
    assign(w.registers, PREVIOUS_DV, w.previous_dv[event.endpoint], 1)
    return event.kind != DOSE or (give(w, row) and deliver(w, event.time, True))


@compiled
def _hold_hazards(w: Walk, row: int) -> bool:
    """Hazards are summed from time 0. Their sums at the row's time go to `hazards`."""
    time, first = w.data.events[row].time, w.x.shape[1] - w.code.n_hazards
    for stop in (0.0, time):
        if value(w.registers, TIME) < stop <= time and not _reach(w, row, stop):
            return False
        if value(w.registers, TIME) <= 0:
            for i in range(w.code.n_hazards):
                assign(w.x, first + i, 0.0, w.state_slabs)
    for i in range(w.code.n_hazards):
        move(w.hazards, i, w.x, first + i, w.state_slabs)
    return True


@compiled
def visit(w: Walk, row: int) -> bool:
    """Advances to a row and lets it act."""
    if w.code.n_hazards and not _hold_hazards(w, row):
        return False
    acted = _act(w, row)
    for i in range(w.code.n_hazards):  # they outlast a reset or a steady state
        move(w.x, w.x.shape[1] - w.code.n_hazards + i, w.hazards, i, w.state_slabs)
    if acted and w.code.carry:
        _carry(w)
    return acted


@inlined
def leave(w: Walk, row: int) -> None:
    """After a scored row, which the endpoint's next one looks back to."""
    event = w.data.events[row]
    w.previous_dv[event.endpoint] = event.dv
    if w.code.cumulative[event.endpoint] >= 0:
        assign(w.x, w.code.cumulative[event.endpoint], 0.0, w.state_slabs)


@inlined
def record(w: Walk, row: int) -> None:
    kernel = w.code.observe[w.data.events[row].endpoint]
    run(kernel, w.registers, w.x, w.records[w.n_records], w.blocks, w.n_etas)
    w.record_row[w.n_records] = row
    w.n_records += 1


@compiled
def walk(w: Walk, subject: int, blocks: int, n_etas: int) -> bool:
    """Fills `records` with the subject's scored observations, at `eta`."""
    begin(w, subject, blocks, n_etas)
    if w.code.share:
        run(w.code.share, w.registers, w.x, w.share, blocks, n_etas)
    for row in range(w.data.starts[subject], w.data.ends[subject]):
        if not visit(w, row):
            return False
        if w.data.events[row].scored:
            record(w, row)
            leave(w, row)
    return True
