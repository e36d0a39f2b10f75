"""Steps in time: conditions such as `t < 5` or `t %% 24 > 8` in a rate, and when they next change.

The solver stops at each such time. No interval then holds a step, so each is decided once, in the
interval's middle; and a time that depends on parameters moves like any other event's.
"""

from typing import NamedTuple

from covaria.compiler.errors import Refusal
from covaria.compiler.native import layout
from covaria.compiler.native.graph import Node, affine, ancestors, substitute
from covaria.compiler.native.special import absolute
from covaria.compiler.native.system import System

COMPARISONS = ("lt", "le")
ROUNDINGS = {"floor": 0.0, "ceil": 0.0, "trunc": 0.0, "round": 0.5}
"""Each changes where its argument plus this is whole."""


class Switches(NamedTuple):
    steps: list[Node]
    times: list[Node]
    """When each changes, if none of the others changes first."""


def switches(system: System, rates: list[Node]) -> Switches:
    time = system.registers[layout.TIME]
    with_states, varying, found = set(system.states), {time}, Switches([], [])
    for node in ancestors(rates):
        if not with_states.isdisjoint(node.args):
            with_states.add(node)
        elif not varying.isdisjoint(node.args):
            if change := _next_change(node, time, varying):
                found.steps.append(node)
                found.times.append(change)
            elif node in system.steps and (node.op in COMPARISONS or node.op in ROUNDINGS):
                raise Refusal(
                    "a rate jumps at times that cannot be worked out beforehand",
                    "Compare t, tad() or t %% period with a value, or use a smooth function.",
                    system.steps[node],
                )
            else:
                varying.add(node)
    # Steps are read just after the clock, so that one which is changing now counts as changed.
    soon = {time: time + 1e-12 * absolute(time) + 1e-100}
    return Switches(found.steps, substitute(found.times, soon))


def _next_change(node: Node, time: Node, varying: set[Node]) -> Node | None:
    if node.op not in COMPARISONS and node.op not in ROUNDINGS:
        return None
    level = node.args[0] - node.args[1] if node.op in COMPARISONS else node.args[0]
    line = affine(level, [time], lambda part: part is not level and part not in varying)
    if line is None:
        return None
    slope, intercept = line
    if node.op in COMPARISONS:
        return -intercept / slope
    shift = ROUNDINGS[node.op]
    whole = (slope > 0).choose((level + shift).call("floor") + 1, (level + shift).call("ceil") - 1)
    return (whole - shift - intercept) / slope
