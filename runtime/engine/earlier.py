"""Doses before a state's last one that still arrive through sumDoses(), as transit() makes them."""

from covaria.compiler.native.layout import (
    EARLIER_AMOUNT,
    EARLIER_TIME,
    FRACTION,
    LAST_DOSE_AMOUNT,
    LAST_DOSE_TIME,
    SPAN,
    TIME,
)
from covaria.runtime.engine.jets import add_all, assign, move, of_compartment, value
from covaria.runtime.engine.jit import compiled, inlined, run
from covaria.runtime.engine.state import TOO_MANY_DOSES, Walk
from covaria.runtime.engine.struct import Bank

NEAREST, FURTHER, LOOKS = 0.02, 1.6, 25
"""A dose's input is looked for this far ahead, in units of its age, and then ever further."""


@compiled
def _input(w: Walk, k: int, blocks: int) -> None:
    """What one of them adds to the rates, into `earlier_rates`."""
    move(w.registers, EARLIER_TIME, w.earlier_times, k, w.time_slabs)
    assign(w.registers, EARLIER_AMOUNT, w.earlier_amounts[k], 1)
    kernel = w.code.earlier[w.earlier_states[k]]
    run(kernel, w.registers, w.x, w.earlier_rates, blocks, w.n_etas)


@inlined
def all_rates(w: Walk, fraction: float, x: Bank, rates: Bank, blocks: int) -> None:
    """The model's, and what the earlier doses add."""
    assign(w.registers, FRACTION, fraction, 1)
    run(w.code.rates, w.registers, x, rates, blocks, w.n_etas)
    for k in range(w.first_earlier, w.n_earlier):
        _input(w, k, blocks)
        add_all(rates, 1.0, w.earlier_rates, 1 + blocks * (1 + w.n_etas))


@compiled
def is_spent(w: Walk, k: int) -> bool:
    """Whether less is still to come of a dose than the solver's own error."""
    span = NEAREST * (value(w.registers, TIME) - value(w.earlier_times, k))
    assign(w.registers, FRACTION, 1.0, 1)
    for _ in range(LOOKS):
        assign(w.registers, SPAN, span, 1)
        _input(w, k, 0)
        for i in range(w.x.shape[1]):
            if abs(value(w.earlier_rates, i)) > w.code.rtol * w.earlier_amounts[k]:
                return False
        span *= FURTHER
    return span > 0


@compiled
def drop_spent(w: Walk) -> None:
    for k in range(w.n_earlier - 1, w.first_earlier - 1, -1):
        if is_spent(w, k):
            last = w.n_earlier = w.n_earlier - 1
            move(w.earlier_times, k, w.earlier_times, last, w.time_slabs)
            w.earlier_amounts[k] = w.earlier_amounts[last]
            w.earlier_states[k] = w.earlier_states[last]


@compiled
def keep_last(w: Walk, state: int) -> bool:
    """A state's last dose becomes an earlier one."""
    amount, k = value(w.registers, of_compartment(state, LAST_DOSE_AMOUNT)), w.n_earlier
    if w.code.earlier[state] == 0 or amount == 0:
        return True
    if k == len(w.earlier_amounts):
        w.fault, w.fault_time = TOO_MANY_DOSES, value(w.registers, TIME)
        return False
    move(w.earlier_times, k, w.registers, of_compartment(state, LAST_DOSE_TIME), w.time_slabs)
    w.earlier_amounts[k], w.earlier_states[k], w.n_earlier = amount, state, k + 1
    return True
