"""What the engine must know of a model, read off its graph."""

from collections.abc import Iterable
from itertools import chain

from covaria.compiler.native import layout
from covaria.compiler.native.clock import readings
from covaria.compiler.native.derive import derivative
from covaria.compiler.native.graph import Node, ancestors
from covaria.compiler.native.observations import Observations
from covaria.compiler.native.system import System


def layout_of(
    system: System,
    registers: int,
    observations: Observations,
    dynamics: list[Node],
    stored: list[Node],
    jumps: list[Node],
    linear: bool,
    moving: bool,
) -> layout.Layout:
    """`stored` is what the kernels give, and `dynamics` the part that moves the states."""
    slopes = [derivative(stored, {node: system.graph.one}) for node in system.inputs]
    moves, used = _sources(system, dynamics), set(ancestors(stored))
    predictions = [endpoint.prediction for endpoint in system.endpoints]
    predictions += [p for density in system.densities if density for p in density.parameters]
    read = _sources(system, predictions)
    timed = _sources(system, chain(jumps, *map(system.of_states, ("alag", "rate", "dur"))))
    feeding = set(ancestors(system.of_states("d/dt")))
    involved = read | feeding | used
    sizes = [node for kind in ("f", "rate", "dur") for node in system.of_states(kind)]
    flows = zip(system.states, system.of_states("d/dt"), strict=True)
    clock = readings(system, [*sizes, *(rate for state, rate in flows if state in feeding)])
    history = of_compartments(system, *range(1, layout.PER_COMPARTMENT))
    _, plain_oral, peripheral_oral = absorption(system)
    return layout.Layout(
        registers=registers,
        first_input=len(system.registers),
        columns=tuple(system.columns),
        direction=tuple(slopes.index(slope) for slope in slopes),
        dynamic=tuple(node in moves for node in system.inputs),
        timing=tuple(node in timed for node in system.inputs),
        observed=tuple(
            state in read and i not in system.cumulative for i, state in enumerate(system.states)
        ),
        sinks=tuple(state not in feeding for state in system.states),
        parameters=tuple(system.parameters),
        record_width=len(observations.fields),
        family_width=observations.family_width,
        detail_width=len(observations.details(0)),
        cumulative=tuple(system.cumulative),
        reads_previous_dv=system.registers[layout.PREVIOUS_DV] in used,
        carried=len(system.carried),
        switches=len(jumps),
        linear=linear,
        plain_oral=plain_oral,
        peripheral_oral=peripheral_oral,
        moving=moving,
        thresholds=any(_has_threshold(system, step) for step in system.steps if step in involved),
        reads_time=_reads_time(system, history),
        hazards_read_time=bool(hazards_of_time(system)),
        reads_doses=not used.isdisjoint(history),
        doses_read_time=not {system.registers[layout.TIME], *history}.isdisjoint(ancestors(sizes)),
        cycles=bool(clock.rhythms),
        drifts=bool(clock.drifts),
    )


def _sources(system: System, roots: Iterable[Node]) -> set[Node]:
    """Their ancestors, also by way of earlier rows."""
    links = dict(zip(system.previous.values(), system.carried, strict=True))
    found = set(ancestors(roots))
    while earlier := [links.pop(leaf) for leaf in found & links.keys()]:
        found.update(ancestors(earlier))
    return found


def _has_threshold(system: System, step: Node) -> bool:
    return step.estimated or not set(system.states).isdisjoint(ancestors([step]))


def of_compartments(system: System, *fields: int) -> list[Node]:
    everywhere = range(len(system.states) + 1)
    return [system.compartment(i, field) for i in everywhere for field in fields]


def _reads_time(system: System, history: list[Node]) -> bool:
    for i, rate in enumerate(system.of_states("d/dt")):
        read = set(ancestors([rate]))
        follows_doses = i not in system.cumulative or not read.isdisjoint(history)
        if follows_doses and system.registers[layout.TIME] in read:
            return True
    return False


def hazards_of_time(system: System) -> list[int]:
    """The states that sum a hazard which reads the time."""
    time, rates = system.registers[layout.TIME], system.of_states("d/dt")
    return [i for i in system.cumulative if i >= 0 and time in ancestors([rates[i]])]


def absorption(system: System) -> tuple[list[Node], bool, bool]:
    """The rates at which a depot and the compartment that it feeds lose drug; whether that is
    all of a linear disposition; and whether other states feed that compartment too."""
    states, zero = system.states, system.graph.zero
    rates = system.of_states("d/dt")[:2]
    slopes = [derivative(rates, {state: system.graph.one}) for state in states]
    if len(rates) < 2 or slopes[0][1] is zero or any(s[0] is not zero for s in slopes[1:]):
        return [zero, zero], False, False
    losses = [-slopes[0][0], -slopes[1][1]]
    exchanging = any(slope[1] is not zero for slope in slopes[2:])
    return losses, all(loss.static for loss in losses) and not exchanging, exchanging
