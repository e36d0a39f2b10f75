"""What a model means by the time, before the subject's own clock starts.

A steady state stands for doses that reach back past that origin. A rhythm, such as cos(t) or
t %% 24, says what happened then. A drift, such as exp(-k * t), does not: it is held at the origin.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from covaria.compiler.native import layout
from covaria.compiler.native.graph import Node, ancestors, substitute
from covaria.compiler.native.special import larger
from covaria.compiler.native.system import System


class TimeNodes(NamedTuple):
    """The outermost nodes that read the time, each with what stands in for it."""

    rhythms: dict[Node, Node]
    drifts: dict[Node, Node]
    after_dose: dict[Node, Node]


def readings(system: System, roots: Sequence[Node]) -> TimeNodes:
    time, origin = system.registers[layout.TIME], system.registers[layout.ORIGIN]
    since_last, since_first = (
        {time - system.compartment(i, field) for i in range(len(system.states) + 1)}
        for field in (layout.LAST_DOSE_TIME, layout.FIRST_DOSE_TIME)
    )
    since_last.add(time - system.registers[layout.EARLIER_TIME])
    timed, every = {time}, TimeNodes({}, {time: larger(time, origin)}, {})
    for node in ancestors(roots):
        if not timed.isdisjoint(node.args):
            timed.add(node)
            if node in since_last:
                every.after_dose[node] = node
            elif node in since_first:
                every.drifts[node] = larger(node, 0)
            elif rhythm := _rhythm(node, time < origin):
                every.rhythms[node] = rhythm
    outermost = set(ancestors(roots, lambda node: any(node in kind for kind in every)))
    return TimeNodes(*({n: new for n, new in kind.items() if n in outermost} for kind in every))


def held(system: System, roots: Sequence[Node]) -> list[Node]:
    """The roots with each drift held. What `system` knows of their steps carries over."""
    found, steps = readings(system, roots), dict(system.steps)
    changed = substitute([*roots, *steps], found.rhythms | found.drifts | found.after_dose)
    system.steps |= dict(zip(changed[len(roots) :], steps.values(), strict=True))
    return changed[: len(roots)]


def _rhythm(node: Node, early: Node) -> Node | None:
    """A periodic node, as it goes on where the time is `early`."""
    if node.op in ("sin", "cos", "tan"):
        return node
    if node.op != "sub":
        return None
    x, multiple = node.args
    factors = permutations(multiple.args) if multiple.op == "mul" else [(node.graph.one, multiple)]
    for period, whole in factors:
        if whole.op in ("floor", "trunc") and whole.args[0] is x / period:
            return early.choose(x - period * whole.args[0].call("floor"), node)
    return None
