"""sumDoses(): the rates hold a state's last dose, and each earlier one adds a term of its own."""

from covaria.compiler.errors import Refusal
from covaria.compiler.native import layout
from covaria.compiler.native.clock import held
from covaria.compiler.native.derive import derivative
from covaria.compiler.native.graph import Node, ancestors, substitute
from covaria.compiler.native.system import System


def earlier_inputs(system: System) -> dict[int, list[Node]]:
    """By the state that is dosed: what one earlier dose adds to each state's rate."""
    rates, registers = system.of_states("d/dt"), system.registers
    seeds: dict[int, dict[Node, Node]] = {}
    for node, (state, at) in system.summed.items():
        factors = ancestors(derivative(rates, {node: system.graph.one}))
        elsewhere = ancestors(endpoint.prediction for endpoint in system.endpoints)
        with_states = not set(system.states).isdisjoint([*factors, *ancestors([node])])
        if with_states or node in factors or node in elsewhere:
            cause = "an input that is summed over doses can only be added to a rate"
            remedy = "It may have factors, but none that depends on a state."
            raise Refusal(cause, remedy, at)
        earlier = {
            system.compartment(state, layout.LAST_DOSE_TIME): registers[layout.EARLIER_TIME],
            system.compartment(state, layout.LAST_DOSE_AMOUNT): registers[layout.EARLIER_AMOUNT],
        }
        seeds.setdefault(state, {})[node] = substitute([node], earlier)[0]
    return {state: held(system, derivative(rates, each)) for state, each in seeds.items()}
