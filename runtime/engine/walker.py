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
    TIME,
)
from covaria.runtime.data.table import DOSE
from covaria.runtime.engine.advance import advance_to, set_order
from covaria.runtime.engine.doses import deliver, give
from covaria.runtime.engine.jets import assign, of_compartment, slab_of
from covaria.runtime.engine.jit import compiled, everywhere, lanes, run
from covaria.runtime.engine.solver import restart_steps
from covaria.runtime.engine.state import NO_FAULT, Design, Walk
from covaria.runtime.engine.steady import stop_infusions


@compiled
def sensitivity(design: Design, parameter: int, row: int) -> float:
    """How fast a theta or a coefficient moves its input of the model."""
    k = parameter - design.n_thetas
    if k < 0:
        return 1.0
    term: float = design.terms[k, row]
    return term / (1 + design.values[parameter] * term) if design.proportional[k] else term


@compiled
def _seed(w: Walk, register: int, direction: int, rate: float) -> None:
    if 0 <= direction < w.blocks * LANES:
        w.registers[slab_of(direction, w.rows), register] += lanes(rate, direction % LANES)


@compiled
def _load(w: Walk, row: int) -> None:
    """Works out the parameters that hold on a row."""
    design, registers, thetas = w.design, w.registers, w.code.first_input
    etas = thetas + design.n_thetas
    offsets = etas + design.eta_of.shape[1]
    columns = offsets + design.n_offsets
    for block in range(w.blocks):
        for i in range(thetas, columns):
            registers[slab_of(block * LANES, w.rows), i] = everywhere(0.0)
    for i in range(design.n_thetas):
        assign(registers, thetas + i, design.values[i], 1)
    for i in range(offsets - etas):
        assign(registers, etas + i, w.eta[design.eta_of[row, i]], 1)
        _seed(w, etas + i, design.eta_of[row, i], 1.0)
    for i in range(offsets, columns):
        assign(registers, i, 0.0, 1)
    for k in range(len(design.terms)):
        parameter, target = design.n_thetas + k, offsets + design.offset_of[k]
        effect = design.values[parameter] * design.terms[k, row]
        registers[0, target] += lanes(math.log1p(effect) if design.proportional[k] else effect, 0)
        if design.varying[k]:
            _seed(w, target, design.direction[parameter], sensitivity(design, parameter, row))
    for i in range(len(design.seeded) if w.blocks else 0):
        _seed(w, thetas + i, design.seeded[i], 1.0)
    for i in range(design.columns.shape[1]):
        assign(registers, columns + i, design.columns[row, i], 1)
    run(w.code.prepare, registers, w.x, w.x, w.blocks, w.rows)
    w.loaded = design.segment[row]


@compiled
def _reset(w: Walk, row: int, time: float) -> None:
    if w.design.segment[row] != w.loaded:
        _load(w, row)
    assign(w.registers, TIME, time, w.time_slabs)
    for i in range(w.x.shape[1] + 1 if w.code.reads_doses else 0):
        assign(w.registers, of_compartment(i, LAST_DOSE_TIME), time, w.time_slabs)
        assign(w.registers, of_compartment(i, FIRST_DOSE_TIME), time, w.time_slabs)
        assign(w.registers, of_compartment(i, LAST_DOSE_AMOUNT), 0.0, 1)
    run(w.code.initial, w.registers, w.x, w.x, w.blocks, w.rows)
    stop_infusions(w)
    restart_steps(w)
    w.n_trains = 0


@compiled
def begin(w: Walk, subject: int, blocks: int, rows: int) -> None:
    """Initial conditions hold at time 0, or at the first row if that is earlier."""
    row, solver = w.design.starts[subject], w.solver
    set_order(w, blocks, rows)
    w.loaded, w.n_records, w.fault = -1, 0, NO_FAULT
    solver.step, solver.stiff = math.inf, False
    for i in range(len(solver.peak)):
        solver.peak[i] = 0.0
    for slot in range(w.design.starts[subject + 1] - row):
        if slot == len(w.order):
            break
        w.order[slot] = slot
    assign(w.registers, LAG_SCALE, w.lag_scale, 1)
    _reset(w, row, min(w.design.events[row].time, 0.0))


@compiled
def visit(w: Walk, row: int) -> bool:
    """Advances to a row and lets it act."""
    event, changed = w.design.events[row], w.design.segment[row] != w.loaded
    if event.reset:
        _reset(w, row, event.time)
    else:
        if changed and w.code.next_row_covariates:
            _load(w, row)
        if not ((w.n_trains == 0 or deliver(w, event.time)) and advance_to(w, event.time)):
            return False
        if changed and not w.code.next_row_covariates:
            _load(w, row)
    if event.kind == DOSE:
        return give(w, row) and deliver(w, event.time)
    assign(w.registers, DV, event.dv, 1)
    assign(w.registers, CENS, event.censored, 1)
    assign(w.registers, LIMIT, event.limit, 1)
    return True


@compiled
def record(w: Walk, row: int) -> None:
    kernel = w.code.observe[w.design.events[row].endpoint]
    run(kernel, w.registers, w.x, w.records[w.n_records], w.blocks, w.rows)
    w.n_records += 1


@compiled
def walk(w: Walk, subject: int, blocks: int, rows: int) -> bool:
    """Fills `records` with the subject's scored observations, at `eta`."""
    begin(w, subject, blocks, rows)
    for row in range(w.design.starts[subject], w.design.ends[subject]):
        if not visit(w, row):
            return False
        if w.design.events[row].scored:
            record(w, row)
    return True
