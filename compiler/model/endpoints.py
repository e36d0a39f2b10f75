"""The `~` lines of a model: what is predicted, and its error model."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.writing import default_name
from covaria.compiler.text.constants import number
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Tilde
from covaria.compiler.text.walk import operands


def _logit_normal(sd: Expr, low: Expr | None = None, high: Expr | None = None) -> dict[str, Any]:
    bounds = number(low) if low else 0.0, number(high) if high else 1.0
    if not -inf < bounds[0] < bounds[1] < inf:
        remedy = "Write logitNorm(sd, low, high)."
        raise Refusal("the limits of logitNorm() must be finite and in order", remedy, sd.at)
    return {"add": sd, "transform": "logitNorm", "transform_args": tuple(map(Number, bounds))}


ERROR_TERMS: dict[str, tuple[tuple[int, ...], Callable[..., dict[str, Any]]]] = {
    "add": ((1,), lambda sd: {"add": sd}),
    "prop": ((1,), lambda sd: {"prop": sd}),
    "pow": ((2,), lambda sd, power: {"prop": sd, "power": power}),
    "combined1": ((0,), lambda: {"combined1": True}),
    "combined2": ((0,), lambda: {"combined1": False}),
    "dnorm": ((0,), dict),
    "lnorm": ((1,), lambda sd: {"add": sd, "transform": "lnorm"}),
    "logitNorm": ((1, 2, 3), _logit_normal),
    "boxCox": ((1,), lambda power: {"transform": "boxCox", "transform_args": (power,)}),
    "yeoJohnson": ((1,), lambda power: {"transform": "yeoJohnson", "transform_args": (power,)}),
}
"""For each term: how many arguments it takes, and the fields of the endpoint that it sets."""


def read_endpoint(line: Tilde) -> Endpoint:
    if not (isinstance(line.left, Name) or line.left == Call("linCmt")):
        cause = f"{expression_text(line.left)} is not supported on the left of ~"
        raise Refusal(cause, "Put a variable, a state or linCmt() there.", line.at)
    fields: dict[str, Any] = {}
    for term in operands(line.right, "+"):
        new = _fields(term)
        if fields.keys() & new.keys():
            cause = f"{expression_text(term)} conflicts with an earlier term of this error model"
            remedy = "Use at most one additive term, one proportional term and one transform."
            raise Refusal(cause, remedy, term.at)
        fields |= new
    if "add" not in fields and "prop" not in fields:
        remedy = "Add a term such as add(sd) or prop(sd)."
        raise Refusal("this error model has no standard deviation", remedy, line.right.at)
    if not isinstance(line.given, Name | None):
        raise Refusal("only the endpoint's name may follow |", "Write `| cp`.", line.given.at)
    return Endpoint(default_name(line.given or line.left), line.left, **fields)


def endpoint_expressions(endpoint: Endpoint) -> list[Expr]:
    """Everything that an endpoint reads."""
    parts = [endpoint.prediction, endpoint.add, endpoint.prop, endpoint.power]
    return [*filter(None, parts), *endpoint.transform_args]


def mapped_endpoint(endpoint: Endpoint, change: Callable[[Expr], Expr]) -> Endpoint:
    return replace(
        endpoint,
        prediction=change(endpoint.prediction),
        add=endpoint.add and change(endpoint.add),
        prop=endpoint.prop and change(endpoint.prop),
        power=endpoint.power and change(endpoint.power),
        transform_args=tuple(map(change, endpoint.transform_args)),
    )


def _fields(term: Expr) -> dict[str, Any]:
    if not isinstance(term, Call) or term.function not in ERROR_TERMS:
        near = nearest(term.function, ERROR_TERMS) if isinstance(term, Call) else ""
        remedy = f"{near}Join these with +: {', '.join(ERROR_TERMS)}. To assign, write <-."
        raise Refusal(f"{expression_text(term)} is not a supported error model", remedy, term.at)
    arities, fields = ERROR_TERMS[term.function]
    if term.keywords or len(term.args) not in arities:
        cause = f"{term.function}() takes {' or '.join(map(str, arities))} argument(s)"
        raise Refusal(cause, "Give them in order, without names.", term.at)
    return fields(*term.args)
