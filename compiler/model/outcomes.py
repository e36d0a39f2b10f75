"""Parameters of endpoints that have no error model: hazards, rates, probabilities and logits."""

from typing import Literal, NamedTuple

from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import affected, reads
from covaria.compiler.model.families import family_of, has_error_model
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.text.syntax import Call, Expr, Name, Number
from covaria.compiler.text.walk import added, assignments, factors, nodes, rewritten


class RatioScale(NamedTuple):
    """What a relation on a parameter multiplies by exp(its term)."""

    title: str = "ratio"
    of: Literal["value", "exp", "odds"] = "value"


def as_expit(value: Expr) -> Expr:
    """`1 / (1 + exp(-x))` and `exp(x) / (1 + exp(x))` as `expit(x)`."""
    match value:
        case Call("/", (top, Call("+", (Number(1), bottom) | (bottom, Number(1))))):
            match bottom:
                case Call("exp", (x,)) if top == bottom:
                    return Call("expit", (x,))
                case Call("exp", (Call("-", (x,)),)) if top == Number(1):
                    return Call("expit", (x,))
    return value


def shapes_an_outcome(model: Model, name: str) -> bool:
    """Whether a parameter reaches such an endpoint, and no other endpoint and no state."""
    if model.normal:
        return False
    plain = expanded(model)
    own = [x for e in plain.endpoints if e.when or not has_error_model(e) for x in e.arguments]
    others = [e.prediction for e in plain.endpoints if has_error_model(e)]
    return reaches_only(plain, name, own, others)


def reaches_only(plain: Model, name: str, own: list[Expr], others: list[Expr]) -> bool:
    """Whether a name reaches one of `own`, and none of the others, no state and no dose."""
    moved = [statement.target for statement in affected(plain.statements, {name})]
    reached = {name} | {target.name for target in moved if isinstance(target, Name)}
    return (
        any(reached & reads(expr) for expr in own)
        and not any(reached & reads(expr) for expr in others)
        and not any(isinstance(target, Call) for target in moved)
    )


def link_of(model: Model, name: str) -> str | None:
    """exp, expit or pnorm, for an outcome's parameter that is a plain term inside that function.

    It is a log or a logit already, so a relation is added to it.
    """
    if not shapes_an_outcome(model, name) or _defining_links(model, name):
        return None
    carriers = _carriers(model, name)
    arguments = [x for endpoint in model.endpoints for x in endpoint.arguments]
    for value in [*(statement.value for statement in assignments(model.statements)), *arguments]:
        for node in nodes(rewritten(value, as_expit)):
            match node:
                case Call("expit" | "pnorm" | "phi", (inner,)) if carriers & {*_terms(inner)}:
                    return "expit" if node.function == "expit" else "pnorm"
                case Call("exp", (inner,)) if carriers & {*added(inner)}:
                    return "exp"
    return None


def ratio_scale(model: Model, name: str) -> RatioScale:
    link = link_of(model, name)
    if link == "expit":
        return RatioScale("odds ratio", "exp")
    if not shapes_an_outcome(model, name):
        return RatioScale()
    values = [as_expit(s.value) for s in assignments(model.statements) if s.target == Name(name)]
    if values and all(value == Call("expit", _arguments(value)[:1]) for value in values):
        return RatioScale("odds ratio", "odds")
    of: Literal["value", "exp"] = "exp" if link else "value"
    for endpoint in model.endpoints:
        title = {"event": "hazard ratio", "count": "rate ratio"}.get(family_of(endpoint).scale)
        if title and _is_proportional(model, endpoint.prediction, name, bool(link)):
            return RatioScale(title, of)
    return RatioScale(f"ratio of exp({name})" if link else "ratio", of)


def _arguments(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if isinstance(expr, Call) else ()


def _defining_links(model: Model, name: str) -> bool:
    values = (as_expit(s.value) for s in assignments(model.statements) if s.target == Name(name))
    parts = (part for value in values for part in factors(value))
    return any(isinstance(part, Call) and part.function in ("exp", "expit") for part in parts)


def _terms(expr: Expr) -> list[Expr]:
    """Of a sum, whatever their signs."""
    match expr:
        case Call("+" | "-", parts):
            return [term for part in parts for term in _terms(part)]
    return [expr]


def _carriers(model: Model, name: str) -> set[Expr]:
    """The parameter, and each variable that is it and other terms."""
    carriers: set[Expr] = {Name(name)}
    for statement in assignments(model.statements):
        if carriers & {*_terms(statement.value)}:
            carriers.add(statement.target)
    return carriers


def _is_proportional(model: Model, result: Expr, name: str, logged: bool) -> bool:
    """Whether a result has the parameter as a factor, or if `logged`, exp(parameter)."""
    carriers = _carriers(model, name)
    scaled: set[Expr] = set() if logged else {Name(name)}

    def scales(factor: Expr) -> bool:
        inside = _arguments(factor) if isinstance(factor, Call) and factor.function == "exp" else ()
        return factor in scaled or (logged and any(carriers & {*added(x)} for x in inside))

    for statement in assignments(model.statements):
        if any(map(scales, factors(statement.value))):
            scaled.add(statement.target)
    return any(map(scales, factors(result)))
