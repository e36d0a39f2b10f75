"""A model's sympy form: its equations, and the quantities that they give.

It is read from the graph that the machine code is made from, so it serves any model that compiles.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from covaria.compiler.model.definition import Model
from covaria.compiler.model.families import ALWAYS, FAMILIES, has_error_model
from covaria.compiler.native import layout
from covaria.compiler.native.derive import derivative
from covaria.compiler.native.graph import Node, affine
from covaria.compiler.native.observations import RECORD_FIELDS
from covaria.compiler.native.residual import ErrorModel, likelihood
from covaria.compiler.native.special import absolute
from covaria.compiler.native.system import DEFAULTS, System
from covaria.compiler.symbolic.equations import SLOPE, Equations
from covaria.compiler.symbolic.operations import Formula

Key = str | tuple[int, int]
"""A variable, a state, an endpoint or a subpopulation, or the row and column of a matrix."""

_OF_STATES = {
    "rates": "d/dt",
    "initial": "initial",
    "bioavailability": "f",
    "lag": "alag",
    "infusion_rate": "rate",
    "infusion_duration": "dur",
}


@dataclass(frozen=True, eq=False)
class SymbolicModel:
    model: Model
    """With linCmt() written out, and a state for each cumulative hazard."""
    equations: Equations
    quantities: Mapping[str, Mapping[Key, Formula]]
    """By the name of the numpy module's function. What keeps its default is left out."""
    moving: set[Formula]
    """The inputs that derivatives are taken along: thetas, etas, states and carried values."""
    states: set[Formula]
    levels: Mapping[Formula, tuple[str, str]]
    """The inputs that say whether a column holds a level."""


def form_of(model: Model, complete: bool = False) -> SymbolicModel:
    """A `complete` one also serves censored rows, and a family's parameters beyond their range."""
    system = System(model, ())
    named = {node: name for name, node in reversed(system.variables.items())}
    quantities: dict[str, dict[Key, Node]] = {
        "parameters": dict[Key, Node](system.parameters.items()),
        **{name: _of_states(system, kind) for name, kind in _OF_STATES.items()},
        "linear_system": _linear_system(system),
        "carried": dict(zip(system.previous, system.carried, strict=True)),
        "shares": {str(number): share for number, share in enumerate(system.shares, 1)},
        **_of_endpoints(system, complete, named),
        "correlations": _correlations(system),
    }
    roots = [node for nodes in quantities.values() for node in nodes.values()]
    equations = Equations(system.graph, named, roots)
    of = equations.of
    return SymbolicModel(
        system.model,
        equations,
        {
            name: {key: of[node] for key, node in nodes.items()}
            for name, nodes in quantities.items()
            if nodes
        },
        {
            of[node]
            for node in (*system.inputs, *system.states, *system.previous.values())
            if node in of
        },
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


def _correlations(system: System) -> dict[Key, Node]:
    names = [endpoint.name for endpoint in system.model.endpoints]
    if system.model.shared_errors:
        rows = zip(names, system.correlations, strict=True)
        return {f"{name}:shared{k}": node for name, row in rows for k, node in enumerate(row, 1)}
    return {
        f"{names[j]}:{names[i]}": node
        for i, row in enumerate(system.correlations)
        for j, node in enumerate(row[: i + 1])
        if node.value != 0
    }


def _of_endpoints(
    system: System, complete: bool, named: dict[Node, str]
) -> dict[str, dict[Key, Node]]:
    """Adds the parts of each likelihood to `named`."""
    found: dict[str, dict[Key, Node]] = {}
    parts = zip(system.model.endpoints, system.endpoints, system.densities, strict=True)
    for declared, endpoint, density in parts:
        record = _record(system, endpoint)
        suffix = f"_{declared.name}" * (len(system.endpoints) > 1)
        named.setdefault(endpoint.prediction, "f" + suffix)
        results = {"prediction": endpoint.prediction}
        if has_error_model(declared):
            results["variance"] = record[layout.VARIANCE]
            for field in (
                layout.RESIDUAL,
                layout.VARIANCE,
                *(layout.BOUND, layout.SIDE) * complete,
            ):
                named.setdefault(record[field], RECORD_FIELDS[field] + suffix)
        for name, deviance in _normal_deviances(record, complete).items():
            if density:
                family = density.family if complete else replace(density.family, valid=ALWAYS)
                own = replace(density, family=family).deviance(record, system.registers[layout.DV])
                deviance = density.applies.choose(own + family.constant, deviance)
            results[name] = deviance / -2
        for name, node in results.items():
            found.setdefault(name, {})[declared.name] = node
    return found


def _record(system: System, endpoint: ErrorModel) -> list[Node]:
    dv, censored, limit = (system.registers[k] for k in (layout.DV, layout.CENS, layout.LIMIT))
    observed = endpoint.transformed(dv)
    [stretch] = derivative([observed], {dv: system.graph.one})
    system.graph.meaning(stretch, SLOPE, observed, dv)
    # The graph would otherwise spread the prediction's factors over the variance.
    whole = system.graph.apply("same", endpoint.prediction)
    return replace(endpoint, prediction=whole).record(dv, censored, limit)


def _normal_deviances(record: list[Node], complete: bool) -> dict[str, Node]:
    constant = FAMILIES["normal"].constant
    found = {"log_likelihood": likelihood(record[: layout.BOUND])[0] + constant}
    if complete:
        constants = absolute(record[layout.SIDE]).equals(1).choose(0, constant)
        found["censored_log_likelihood"] = likelihood(record)[0] + constants
    return found
