"""Moving the clock. Only here does it matter whether the states have a closed form."""

from covaria.compiler.native.layout import (
    DOSE_AMOUNT,
    DOSE_LENGTH,
    DOSE_START,
    FIRST_DOSE_TIME,
    LAST_DOSE_AMOUNT,
    LAST_DOSE_TIME,
    SPAN,
    TIME,
    TRUSTED,
)
from covaria.runtime.engine.earlier import drop_spent, keep_last
from covaria.runtime.engine.exponential import exponential, load_matrix
from covaria.runtime.engine.jets import add, assign, move, move_all, of_compartment, value
from covaria.runtime.engine.jit import compiled, inlined, lanes, run
from covaria.runtime.engine.solver import fail, integrate, restart_steps
from covaria.runtime.engine.state import NOT_FINITE, STEP_LIMIT, Walk
from covaria.runtime.engine.struct import Bank

FEW_STEPS = 30.0
"""Up to this norm, stepping through a large linear system is quicker than its exponential."""
LARGEST_NORM = 1e30


@compiled
def set_order(w: Walk, blocks: int, n_etas: int) -> None:
    """Which derivatives are carried along from here on."""
    w.blocks, w.n_etas, w.state_blocks = blocks, n_etas, min(blocks, w.wiring.state_blocks)
    w.slabs, w.state_slabs = 1 + blocks * (1 + n_etas), 1 + w.state_blocks * (1 + n_etas)
    w.time_slabs = w.slabs if w.code.moving else 1


@compiled
def _solve(w: Walk) -> bool:
    code = w.code
    if code.decay:
        run(
            code.flow if w.infusing else code.decay, w.registers, w.x, w.y, w.state_blocks, w.n_etas
        )
        if value(w.registers, TRUSTED):
            move_all(w.x, w.y, w.state_slabs)
            return True
    norm = load_matrix(w) if code.linear else 0.0
    if not norm < LARGEST_NORM:
        return fail(w, NOT_FINITE)
    if code.decay or norm > FEW_STEPS:
        exponential(w, norm)
        return True
    return integrate(w)


@inlined
def _cross(w: Walk, times: Bank, which: int) -> bool:
    registers = w.registers
    for s in range(w.time_slabs):
        registers[s, SPAN] = times[s, which] - registers[s, TIME]
    moves = value(registers, SPAN) != 0
    if not moves:
        for s in range(1, w.time_slabs):
            span = registers[s, SPAN]
            moves = moves or span[0] != 0 or span[1] != 0 or span[2] != 0 or span[3] != 0
    if moves and w.x.shape[1] and not _solve(w):
        return False
    move(registers, TIME, times, which, w.time_slabs)
    return True


@compiled
def advance(w: Walk) -> bool:
    """To `goal`, stopping wherever a rate jumps."""
    for _ in range(w.code.max_steps):
        if w.switches.shape[1] == 0:
            return _cross(w, w.goal, 0)
        run(w.code.switches, w.registers, w.x, w.switches, w.blocks, w.n_etas)
        first, earliest = -1, value(w.goal, 0)
        for i in range(w.switches.shape[1]):
            if value(w.registers, TIME) < value(w.switches, i) < earliest:
                first, earliest = i, value(w.switches, i)
        if first < 0:
            return _cross(w, w.goal, 0)
        if not _cross(w, w.switches, first):
            return False
        restart_steps(w)
    return fail(w, STEP_LIMIT)


@inlined
def advance_to(w: Walk, time: float) -> bool:
    assign(w.goal, 0, time, w.time_slabs)
    return advance(w)


@compiled
def aim(w: Walk, dose: Bank, shift: float, at_end: bool) -> None:
    """Sets `goal` to the start or the end of a dose, `shift` later."""
    move(w.goal, 0, dose, DOSE_START, w.time_slabs)
    w.goal[0, 0] += lanes(shift, 0)
    if at_end:
        add(w.goal, 0, 1.0, dose, DOSE_LENGTH, w.time_slabs)


@compiled
def arrive(w: Walk, row: int, dose: Bank) -> bool:
    """A dose reaches its compartment now."""
    event, registers = w.data.events[row], w.registers
    if value(dose, DOSE_LENGTH) == 0:
        add(w.x, event.compartment, 1.0, dose, DOSE_AMOUNT, w.state_slabs)
    restart_steps(w)
    if w.code.reads_doses:
        if not keep_last(w, event.compartment):
            return False
        drop_spent(w)
        # With f() = 0 and an input made from podo(), nothing else gives the errors a scale.
        w.solver.peak[event.compartment] = max(w.solver.peak[event.compartment], event.amount)
        for compartment in (event.compartment, w.x.shape[1]):
            amount = of_compartment(compartment, LAST_DOSE_AMOUNT)
            for field in (LAST_DOSE_TIME, FIRST_DOSE_TIME):
                if field == LAST_DOSE_TIME or value(registers, amount) == 0:
                    move(
                        registers, of_compartment(compartment, field), registers, TIME, w.time_slabs
                    )
            assign(registers, amount, event.amount, 1)
    return True
