"""A model's sympy form: its equations, and the quantities that they give.

It is read from the graph that the machine code is made from, so it serves any model that compiles.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from covaria.compiler.model.definition import Model
from covaria.compiler.model.families import FAMILIES, has_error_model
from covaria.compiler.native import layout
from covaria.compiler.native.derive import derivative
from covaria.compiler.native.graph import Node, affine
from covaria.compiler.native.observations import RECORD_FIELDS
from covaria.compiler.native.residual import likelihood
from covaria.compiler.native.special import absolute
from covaria.compiler.native.system import DEFAULTS, System
from covaria.compiler.symbolic.equations import SLOPE, Equations
from covaria.compiler.symbolic.operations import Formula

Key = str | tuple[int, int]
"""A variable, a state or an endpoint, or the row and column of a matrix."""

_OF_STATES = {
    "rates": "d/dt",
    "initial": "initial",
    "bioavailability": "f",
    "lag": "alag",
    "infusion_rate": "rate",
    "infusion_duration": "dur",
}


@dataclass(frozen=True, eq=False)
class Form:
    model: Model
    equations: Equations
    quantities: Mapping[str, Mapping[Key, Formula]]
    """By the name of the numpy module's function. What keeps its default is left out."""
    moving: set[Formula]
    """The inputs that derivatives are taken along: thetas, etas and states."""
    states: set[Formula]
    levels: Mapping[Formula, tuple[str, str]]
    """The inputs that say whether a column holds a level."""


def form_of(model: Model, censoring: bool = False) -> Form:
    system = System(model, ())
    named = {node: name for name, node in reversed(system.variables.items())}
    quantities = {
        "parameters": dict[Key, Node](system.parameters.items()),
        **{name: _of_states(system, kind) for name, kind in _OF_STATES.items()},
        "linear_system": _linear_system(system),
        **_of_endpoints(system, censoring, named),
    }
    roots = [node for nodes in quantities.values() for node in nodes.values()]
    equations = Equations(system.graph, named, roots)
    of = equations.of
    return Form(
        model,
        equations,
        {
            name: {key: of[node] for key, node in nodes.items()}
            for name, nodes in quantities.items()
            if nodes
        },
        {of[node] for node in system.inputs + system.states if node in of},
        {of[node] for node in system.states if node in of},
        {
            of[node]: (column, level)
            for (column, level), node in system.columns.items()
            if level is not None and node in of
        },
    )


def _of_states(system: System, kind: str) -> dict[Key, Node]:
    pairs = zip(system.model.states, system.of_states(kind), strict=True)
    return {state: node for state, node in pairs if kind == "d/dt" or node.value != DEFAULTS[kind]}


def _linear_system(system: System) -> dict[Key, Node]:
    """The entries of [A b], if d(states)/dt = A states + b while the covariates stay the same."""
    rows = [
        affine(rate, system.states, lambda node: node.static) for rate in system.of_states("d/dt")
    ]
    entries = ((i, j, x) for i, row in enumerate(rows) for j, x in enumerate(row or ()))
    return {(i, j): x for i, j, x in entries if x.value != 0} if all(rows) else {}


def _of_endpoints(
    system: System, censoring: bool, named: dict[Node, str]
) -> dict[str, dict[Key, Node]]:
    """Adds the parts of each likelihood to `named`."""
    found: dict[str, dict[Key, Node]] = {}
    row = [system.registers[field] for field in (layout.DV, layout.CENS, layout.LIMIT)]
    parts = zip(system.model.endpoints, system.endpoints, system.densities, strict=True)
    for declared, endpoint, density in parts:
        # The graph would otherwise spread the prediction's factors over the variance.
        prediction = system.graph.apply("same", endpoint.prediction)
        record = replace(endpoint, prediction=prediction).record(*row)
        observed = endpoint.transformed(row[0])
        [stretch] = derivative([observed], {row[0]: system.graph.one})
        system.graph.meaning(stretch, SLOPE, observed, row[0])
        suffix = f"_{declared.name}" * (len(system.endpoints) > 1)
        named.setdefault(endpoint.prediction, "f" + suffix)
        for field in (layout.RESIDUAL, layout.VARIANCE, *(layout.BOUND, layout.SIDE) * censoring):
            named.setdefault(record[field], RECORD_FIELDS[field] + suffix)
        constant = FAMILIES["normal"].constant
        results = {
            "prediction": prediction,
            "variance": record[layout.VARIANCE],
            "log_likelihood": (likelihood(record[: layout.BOUND])[0] + constant) / -2,
        }
        if censoring:
            constants = absolute(record[layout.SIDE]).equals(1).choose(0, constant)
            results["censored_log_likelihood"] = (likelihood(record)[0] + constants) / -2
        if density:
            own = (density.deviance(record, row[0]) + density.family.constant) / -2
            for name in results.keys() - {"prediction", "variance"}:
                results[name] = density.applies.choose(own, results[name])
        if not has_error_model(declared):
            del results["variance"]
        for name, node in results.items():
            found.setdefault(name, {})[declared.name] = node
    return found
