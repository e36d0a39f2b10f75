"""What a model asks of the doses: that there are some, and that they use its dosing lines."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import affected, reads
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number
from covaria.compiler.text.walk import assignments
from covaria.runtime.data.table import DOSE, MODELLED_DURATION, MODELLED_RATE, EventTable

RATE_CODES = {"rate": MODELLED_RATE, "dur": MODELLED_DURATION}


def with_modelled(table: EventTable, model: Model, modelled: Mapping[str, str]) -> EventTable:
    """Doses into these states that have no rate or duration of their own take the model's."""
    if not modelled:
        return table
    events = table.events.copy()
    plain = (events["kind"] == DOSE) & (events["rate"] == 0) & (events["duration"] == 0)
    for state, function in modelled.items():
        if not model.sets(function, state):
            hint = "" if state in model.states else nearest(state, model.states)
            cause = f"modelled asks for {function}({state}), which the model does not set"
            raise Refusal(cause, f"{hint}Add that line, or correct the data block.")
        into = events["compartment"] == model.states.index(state)
        events["rate"][plain & into] = RATE_CODES[function]
    return replace(table, events=events)


def idle_lines(model: Model, table: EventTable) -> Iterator[Assign]:
    """Those that no dose uses."""
    doses = table.events[table.events["kind"] == DOSE]
    for line in assignments(model.statements):
        match line.target:
            case Call("f" | "alag" | "rate" | "dur" as function, (Name(state),)):
                using = doses["compartment"] == model.states.index(state)
                if function in RATE_CODES:
                    using &= doses["rate"] == RATE_CODES[function]
                if not using.any():
                    yield line


def check_dosing_lines(model: Model, table: EventTable) -> None:
    """Refuses to estimate a parameter that serves only such lines."""
    idle = list(idle_lines(model, table))
    if not idle:
        return
    estimated = [theta.name for theta in model.thetas if not theta.fixed]
    estimated += [eta for block in model.omegas if not block.fixed for eta in block.etas]
    plain, targets = expanded(model), {line.target for line in idle}
    observed = {name for expr in plain.observed for name in reads(expr)}
    for name in estimated:
        moved = {line.target for line in affected(plain.statements, {name})}
        served = {target for target in moved if isinstance(target, Call)}
        seen = any(Name(read) in moved or read == name for read in observed)
        if served and served <= targets and not seen:
            line = next(line for line in idle if line.target in served)
            cause, remedy = _unused(line)
            raise Refusal(f"{cause}, so the data say nothing of {name}", remedy, line.at)
    for line in idle:  # One without a file is not a user's.
        if isinstance(line.target, Call) and line.target.function in RATE_CODES and line.at.file:
            logging.getLogger("covaria").warning("Note: {}. {}".format(*_unused(line)))


def _unused(line: Assign) -> tuple[str, str]:
    match line.target:
        case Call(function, (Name(state),)) if function in RATE_CODES:
            return f"no dose uses {function}({state})", (
                f'Set modelled <- c({state} = "{function}") in the data block, give those doses '
                f"RATE {RATE_CODES[function]:g}, or remove the line."
            )
        case Call(function, (Name(state),)):
            remedy = "Name the state that CMT doses, fix the parameter, or remove the line."
            return f"no dose enters {state} to use {function}({state})", remedy
    raise AssertionError(line)


def needs_doses(model: Model) -> bool:
    """Whether there are states, and nothing but a dose can move them from zero."""
    zero = set(model.states)

    def vanishes(expr: Expr) -> bool:
        match expr:
            case Call("+" | "-", args):
                return all(map(vanishes, args))
            case Call("*", args):
                return any(map(vanishes, args))
            case Call("/" | "^", (first, _)):
                return vanishes(first)
        return expr in (Number(0.0), Call("linCmt")) or (
            isinstance(expr, Name) and expr.name in zero
        )

    nonzero: set[str] = set()
    for statement in assignments(model.statements):
        match statement:
            case Assign(Call("d/dt" | "initial"), value) if not vanishes(value):
                return False
            case Assign(Name(name), value):
                (zero if vanishes(value) else nonzero).add(name)
                zero -= nonzero
    return bool(model.states)
