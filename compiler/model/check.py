"""From the `ini` and `model` blocks to a checked model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from covaria.compiler import limits
from covaria.compiler.errors import Refusal, closest, nearest
from covaria.compiler.model.definition import Endpoint, Model, Theta
from covaria.compiler.model.dependence import LINCMT_AMOUNTS, affected
from covaria.compiler.model.endpoints import (
    check_correlations,
    read_endpoint,
)
from covaria.compiler.model.families import has_error_model
from covaria.compiler.model.ini import Ini, check_bounds, read_ini
from covaria.compiler.model.lincmt import LINCMT, RateConstants, infer
from covaria.compiler.model.namespace import Namespace, check_state
from covaria.compiler.model.shorthands import plain
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.printer import expression_text, statement_text
from covaria.compiler.text.syntax import (
    Assign,
    Block,
    Call,
    Expr,
    If,
    Name,
    Number,
    Statement,
    Tilde,
)
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    compartments,
    expressions,
    flattened,
    names,
    nodes,
)

_PROPERTIES = {"d/dt": "d/dt", "f": "f", "F": "f", "alag": "alag", "lag": "alag"}
_PROPERTIES |= {"rate": "rate", "dur": "dur"}


def check_model(ini_block: Block, model_block: Block, all_used: bool = True) -> Model:
    """Without `all_used`, `ini` may declare more than the model reads."""
    ini, written = read_ini(ini_block), model_block.statements
    structure = infer([theta.name for theta in ini.thetas], written)
    states = _states(written, structure, ini)
    written = plain(written, {*ini.places, *states, *RESERVED})
    namespace = Namespace(ini.places, assigned(written), states, structure)
    reader = _Reader(namespace, set(ini.places) - {theta.name for theta in ini.thetas})
    statements = reader.statements(written, top=True)
    if not reader.endpoints:
        remedy = "End it with a line such as `cp ~ add(add.sd)`."
        raise Refusal("the model has no endpoint", remedy, model_block.at)
    if structure:
        _check_lincmt(written, structure, namespace)
    _check_dosing(statements, states)
    if all_used:
        _check_all_used(ini, namespace)
    thetas = _with_residuals(ini, reader.endpoints)
    covariates = tuple(sorted(namespace.columns.values()))
    endpoints, subpopulations = tuple(reader.endpoints), len(namespace.shares) + 1
    model = Model(
        thetas, ini.omegas, statements, endpoints, states, covariates, ini.priors, subpopulations
    )
    _check_numbering(written, structure, list(model.compartments))
    return model


def _states(
    written: Sequence[Statement], structure: RateConstants | None, ini: Ini
) -> tuple[str, ...]:
    built_in = structure.states if structure else ()
    states = dict.fromkeys(built_in)
    for statement in assignments(written):
        match statement.target:
            case Call("d/dt", (Name(state),)):
                if state in built_in or state in RESERVED:
                    cause = (
                        f"{state} belongs to {'linCmt()' if state in built_in else 'the language'}"
                    )
                    raise Refusal(cause, "Give this state another name.", statement.at)
                states[state] = None
                if len(states) > limits.STATES:
                    cause = f"a model may have at most {limits.STATES} compartments"
                    raise Refusal(cause, "Simplify the model.", statement.at)
    for state in states:
        if state in ini.places:
            cause = f"{state} is both a parameter and a state"
            raise Refusal(cause, "Rename the parameter.", ini.places[state])
    ordered = [name for name in compartments(written) if name in states]
    return tuple(dict.fromkeys([*built_in, *ordered]))


def _check_numbering(
    written: Sequence[Statement], structure: RateConstants | None, numbered: list[str]
) -> None:
    """cmt() may order the d/dt states. Otherwise it may only restate the numbers."""
    given, built_in = compartments(written), structure.states if structure else ()
    expected = numbered[len(built_in) if given.keys().isdisjoint(built_in) else 0 :]
    for i, (name, at) in enumerate(given.items()):
        if expected[i : i + 1] != [name]:
            remedy = f"Name the compartments in their order, {', '.join(numbered)}, or drop cmt()."
            raise Refusal(f"cmt() cannot give {name} this place", remedy, at)


class _Reader:
    """Checks the statements in order, and sets the endpoints apart."""

    def __init__(self, namespace: Namespace, etas: set[str]) -> None:
        self.namespace, self.etas = namespace, etas
        self.endpoints: list[Endpoint] = []
        self.settled: dict[str, int] = {}
        """For each name that an endpoint has read, the line of that endpoint."""

    def statements(
        self, written: Iterable[Statement], top: bool = False
    ) -> tuple[Assign | If, ...]:
        checked: list[Assign | If] = []
        for statement in written:
            match statement:
                case Assign(target, value):
                    value = self.namespace.checked(value)
                    checked.append(Assign(self.target(target), value, at=statement.at))
                case If():
                    checked.append(self.branches(statement))
                case Tilde() if top:
                    self.endpoint(statement)
                case Tilde():
                    remedy = (
                        "Set the error's parameters in the branches, and write one ~ line below."
                    )
                    raise Refusal("an endpoint cannot stand inside `if`", remedy, statement.at)
                case Call("cmt", (Name(),), ()):
                    pass
                case Call(function):
                    remedy = "A model holds assignments, `if`, cmt(name) and `~` lines."
                    cause = f"{function}() is not supported as a statement"
                    raise Refusal(cause, remedy, statement.at)
        return tuple(checked)

    def branches(self, branch: If) -> If:
        namespace = self.namespace
        condition, before = namespace.checked(branch.condition), set(namespace.ready)
        then = self.statements(branch.then)
        after, namespace.ready = namespace.ready, before
        otherwise = self.statements(branch.otherwise)
        namespace.ready &= after
        return If(condition, then, otherwise, at=branch.at)

    def target(self, target: Expr) -> Expr:
        match target:
            case Name():
                return self.variable(target)
            case Call(state, (Number(0),), ()):
                kind, argument = "initial", Name(state, at=target.at)
            case Call(function, (Name() as argument,), ()) if function in _PROPERTIES:
                kind = _PROPERTIES[function]
            case _:
                remedy = "Assign to a name, or to d/dt(x), x(0), f(x), alag(x), rate(x) or dur(x)."
                raise Refusal(f"{expression_text(target)} cannot be assigned", remedy, target.at)
        check_state(argument, self.namespace.states)
        if kind == "d/dt":
            self.namespace.rates.add(target)
        return Call(kind, (argument,), at=target.at)

    def variable(self, target: Name) -> Name:
        name = target.name
        if name in self.namespace.states:
            remedy = f"Write d/dt({name}) or {name}(0), or choose another name."
            raise Refusal(f"{name} is a state and cannot be assigned", remedy, target.at)
        if name in RESERVED or name in self.etas:
            cause = (
                f"{name} is {'an eta' if name in self.etas else 'reserved'} and cannot be assigned"
            )
            raise Refusal(cause, "Choose another name.", target.at)
        if name in self.namespace.parameters and name not in self.namespace.used:
            cause = f"{name} is a theta, and this replaces it before it is read"
            raise Refusal(cause, "Give the theta and the variable different names.", target.at)
        if name in self.settled:
            cause = f"{name} changes after the endpoint on line {self.settled[name]} has read it"
            raise Refusal(cause, "Use a new name for the new value.", target.at)
        self.namespace.ready.add(name)
        self.namespace.touched.add(name)
        return target

    def endpoint(self, line: Tilde) -> None:
        endpoint = read_endpoint(line)
        predicted = line.left if has_error_model(endpoint) else None
        if isinstance(predicted, Name) and predicted.name not in self.namespace.defined:
            near = nearest(
                predicted.name, [*sorted(self.namespace.variables), *self.namespace.states]
            )
            cause = f"the prediction {predicted.name} is not defined"
            raise Refusal(cause, near + "Assign it above this line.", line.at)
        if any(other.name.lower() == endpoint.name.lower() for other in self.endpoints):
            remedy = "Give each endpoint a variable of its own, or a name after |."
            raise Refusal(f"there are two endpoints named {endpoint.name}", remedy, line.at)
        if endpoint.sample:
            self.namespace.column(endpoint.sample)
            if self.namespace.is_dv(endpoint.sample):
                raise Refusal("cor() cannot go by DV", "Name a column of samples.", line.at)
        self.endpoints.append(endpoint.mapped(self.namespace.checked))
        check_correlations(self.endpoints, line.at)
        for expr in endpoint.expressions:
            self.settled |= dict.fromkeys(names(expr), line.at.line)


def _check_lincmt(
    written: Sequence[Statement], structure: RateConstants, namespace: Namespace
) -> None:
    """Its parameters have a value on every path, and the volume is final when it is first read."""
    first = None
    for statement in flattened(written):
        own = statement.condition if isinstance(statement, If) else statement
        read = [own] if isinstance(own, Expr) else expressions([own])
        first = first or next((n for expr in read for n in nodes(expr) if n == LINCMT), None)
        if first and isinstance(statement, Assign) and statement.target == structure.volume:
            cause = f"{structure.volume.name} changes after linCmt() has read it"
            raise Refusal(cause, f"Move this above line {first.at.line}.", statement.at)
    assert first
    for name in structure.parameters:
        namespace.require(name, first.at)


def _check_dosing(statements: Sequence[Statement], states: Sequence[str]) -> None:
    for statement in affected(statements, {*states, LINCMT_AMOUNTS}):
        if isinstance(statement.target, Call) and statement.target.function != "d/dt":
            target = statement_text(statement).partition(" <- ")[0]
            cause = f"{target} depends on a state or on linCmt(), which is not supported"
            raise Refusal(cause, "Compute it from parameters and covariates.", statement.at)


def _check_all_used(ini: Ini, namespace: Namespace) -> None:
    used = set(namespace.used)
    for alike in (etas for block in ini.omegas for etas in zip(*block.sets, strict=True)):
        used.update(alike if used.intersection(alike) else ())
    for name, at in ini.places.items():
        if name not in used:
            remedy = "Use it, or remove it from ini."
            if near := closest(name, namespace.columns.values()):
                remedy = f"The model reads {near}, which it does not define: is that a misspelling?"
            raise Refusal(f"{name} is declared in ini, but the model never uses it", remedy, at)


def _with_residuals(ini: Ini, endpoints: Iterable[Endpoint]) -> tuple[Theta, ...]:
    deviations = {sd for endpoint in endpoints for sd in (endpoint.add, endpoint.prop)}
    thetas = []
    for theta in ini.thetas:
        if Name(theta.name) in deviations:
            theta = replace(theta, lower=max(theta.lower, 0.0), residual=True)
            check_bounds(theta, ini.places[theta.name])
        thetas.append(theta)
    return tuple(thetas)
