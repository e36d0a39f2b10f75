"""What a model's text says about its parameters: their scales, their etas, their relations."""

from collections.abc import Iterator
from math import exp, inf, log
from sys import float_info
from typing import Literal, NamedTuple

from covaria.compiler.errors import NOWHERE, Position, Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import dependents, reads
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.model.outcomes import as_expit, link_of, reaches_only, shapes_an_outcome
from covaria.compiler.text.functions import expit
from covaria.compiler.text.syntax import Call, Expr, If, Name, Number
from covaria.compiler.text.walk import (
    added,
    assigned,
    assignments,
    chained,
    flattened,
    names,
    rewritten,
)


class BackTransform(NamedTuple):
    """From the scale of `ini` to the natural one. It rises, so it maps an interval's ends."""

    kind: Literal["exp", "expit", "none"] = "none"
    limits: tuple[float, ...] = ()

    def apply(self, value: float) -> float:
        if self.kind == "expit":
            return expit(value, *self.limits)
        if self.kind == "exp":
            return exp(value) if value < log(float_info.max) else inf
        return value


def back_transform(model: Model, theta: str) -> BackTransform:
    """exp for a theta that is only ever a plain term inside exp(), and likewise expit."""
    carriers = {Name(theta)}  # the theta, and each variable that is it plus other terms
    found: set[BackTransform] = set()
    for statement in assignments(model.statements):
        value, *shares = _unmixed(statement.value, model.subpopulations)
        if carriers & set(added(value)) and isinstance(statement.target, Name):
            carriers.add(statement.target)
        else:
            found.update(_uses(as_expit(value), carriers))
        found.update(use for share in shares for use in _uses(as_expit(share), carriers))
    for argument in (argument for endpoint in model.endpoints for argument in endpoint.arguments):
        found.update(_uses(as_expit(argument), carriers))
    return found.pop() if len(found) == 1 else BackTransform()


def eta_of(model: Model, parameter: str) -> str | None:
    """The one between-subject eta that a parameter is written with, or else inherits."""
    etas = [eta for block in model.omegas if not block.occasion for eta in block.etas]
    own = [s.value for s in assignments(model.statements) if s.target == Name(parameter)]
    found = [eta for eta in etas if any(eta in names(value) for value in own)]
    found = found or [eta for eta in etas if parameter in dependents(model.statements, {eta})]
    return found[0] if len(found) == 1 else None


def is_logarithm(model: Model, expr: Expr, seen: frozenset[Name] = frozenset()) -> bool:
    """Whether a value is a log or a logit, give or take added terms and constant factors."""
    match expr:
        case Call("log" | "log2" | "log10" | "log1p" | "logit"):
            return True
        case Call("+" | "-" | "min" | "max", parts) | Call("ifelse", (_, *parts)):
            return any(is_logarithm(model, part, seen) for part in parts)
        case Call("*" | "/", (part, Number() | Call("log", (Number(),)))):
            return is_logarithm(model, part, seen)
        case Call("*", (Number(), part)):
            return is_logarithm(model, part, seen)
        case Name() if expr not in seen:
            values = (s.value for s in assignments(model.statements) if s.target == expr)
            return any(is_logarithm(model, value, seen | {expr}) for value in values)
    return False


def check_parameter(model: Model, name: str, at: Position = NOWHERE) -> None:
    """Refuses a name that cannot take a relation."""
    plain = expanded(model)
    dynamic = dependents(plain.statements, set(model.states))
    if name in dynamic and (_scales_the_error(plain, name) or shapes_an_outcome(model, name)):
        dynamic.remove(name)
    variables = [v for v in dict.fromkeys(assigned(model.statements)) if v not in dynamic]
    thetas = [theta.name for theta in model.thetas]
    remedy = f"Its parameters are {', '.join(variables or thetas)}."
    if name in dynamic or name in model.states:
        raise Refusal(f"{name} depends on the states and cannot take a relation", remedy, at)
    if name not in variables + thetas:
        remedy = nearest(name, variables or thetas) + remedy
        raise Refusal(f"the model has no parameter {name}", remedy, at)
    if (
        name not in variables
        and back_transform(model, name).kind != "none"
        and not link_of(model, name)
    ):
        raise Refusal(f"{name} is on a log or logit scale and cannot take a relation", remedy, at)
    sinks = [s.value for s in assignments(plain.statements) if isinstance(s.target, Call)]
    sinks += plain.observed
    sinks += [s.condition for s in flattened(plain.statements) if isinstance(s, If)]
    reached = {name} | dependents(plain.statements, {name})
    if not any(reached & reads(sink) for sink in sinks):
        raise Refusal(f"{name} has no effect on the predictions", remedy, at)


def _scales_the_error(model: Model, name: str) -> bool:
    """Whether a variable reaches an error model, and moves no prediction or state."""
    return reaches_only(model, name, model.observed, [e.prediction for e in model.endpoints])


def shapes_a_share(model: Model, name: str) -> bool:
    """Whether a parameter reaches a probability in mix(), and so can have no eta."""
    reached = {name} | dependents(model.statements, {name})
    values = (statement.value for statement in assignments(model.statements))
    return any(reached & reads(x) for v in values for x in _unmixed(v, model.subpopulations)[1:])


def _unmixed(expr: Expr, subpopulations: int) -> list[Expr]:
    """The expression with each mix() as the sum of its values, and then the probabilities."""
    shares: list[Expr] = []

    def change(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.function == "mix"):
            return node
        stated = len(node.args) > subpopulations
        shares.extend(node.args[1::2] * stated)
        return chained("+", node.args[:: 1 + stated])

    return [rewritten(expr, change) if subpopulations > 1 else expr, *shares]


def _uses(expr: Expr, carriers: set[Name]) -> Iterator[BackTransform]:
    match expr:
        case Name() if expr in carriers:
            yield BackTransform()
        case Call("exp", (inner,)) if carriers & set(added(inner)):
            yield BackTransform("exp")
        case Call("expit", (inner, *ends)) if carriers & set(added(inner)):
            limits = tuple(end.value for end in ends if isinstance(end, Number))
            yield BackTransform("expit", limits) if len(limits) == len(ends) else BackTransform()
        case Call(_, args):
            for arg in args:
                yield from _uses(arg, carriers)
