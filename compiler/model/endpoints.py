"""The `~` lines of a model: what is predicted, and its distribution."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import Any

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.families import FAMILIES, family_of, written_out
from covaria.compiler.model.writing import default_name
from covaria.compiler.text.constants import number
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Tilde
from covaria.compiler.text.walk import operands

MOST_CATEGORIES = 50


def _logit_normal(sd: Expr, low: Expr | None = None, high: Expr | None = None) -> dict[str, Any]:
    bounds = number(low) if low else 0.0, number(high) if high else 1.0
    if not -inf < bounds[0] < bounds[1] < inf:
        remedy = "Write logitNorm(sd, low, high)."
        raise Refusal("the limits of logitNorm() must be finite and in order", remedy, sd.at)
    return {"add": sd, "transform": "logitNorm", "transform_args": tuple(map(Number, bounds))}


def _correlation(other: Expr, value: Expr, by: Expr | None = None) -> dict[str, Any]:
    return {"correlations": ((default_name(other), value),), "sample": by}


ERROR_TERMS: dict[str, tuple[Sequence[int], Callable[..., dict[str, Any]]]] = {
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
    "dt": ((1,), lambda df: {"family": "t", "arguments": (df,)}),
    "cauchy": ((0,), lambda: {"family": "t", "arguments": (Number(1.0),)}),
    "ll": ((1,), lambda loglik, when=None: {"family": "ll", "arguments": (loglik,), "when": when}),
    "cor": ((2,), _correlation),
    "shared": (range(1, 21), lambda *parts, by=None: {"shared": parts, "sample": by}),
}
"""For each term: how many arguments it takes, and the fields of the endpoint that it sets."""


_KEYWORDS = {"ll": "when", "cor": "by", "shared": "by"}
_NAMED = [name for name, family in FAMILIES.items() if family.mean and name != "ll"]
_SPELLINGS = {prefix + name: name for name in _NAMED for prefix in ("", "d")}
"""As in nlmixr2, a family may be named with R's d in front."""


def read_endpoint(line: Tilde) -> Endpoint:
    if not isinstance(line.given, Name | None):
        raise Refusal("only the endpoint's name may follow |", "Write `| cp`.", line.given.at)
    left, fields = line.left, None
    match left, line.right:
        case Call("ll", (left,), ()), loglik:
            fields = {"family": "ll", "arguments": (loglik,)}
        case _, Call("c") as categories:
            fields = _categories(categories)
        case _, Call("hazard") as hazard:
            fields = _hazard(hazard)
        case _, Call(function) as call if function in _SPELLINGS:
            fields = _named_family(_SPELLINGS[function], call)
    if not (isinstance(left, Name) or left == Call("linCmt")):
        cause = f"{expression_text(line.left)} is not supported on the left of ~"
        raise Refusal(cause, "Put a variable, a state, linCmt() or ll(name) there.", line.at)
    endpoint = Endpoint(default_name(line.given or left), left, **(fields or _error_model(line)))
    if fields:
        return replace(endpoint, prediction=written_out(family_of(endpoint).mean, endpoint))
    return endpoint


def _error_model(line: Tilde) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for term in operands(line.right, "+"):
        new = _fields(term)
        if "correlations" in new and fields.get("sample", new["sample"]) == new["sample"]:
            fields.pop("sample", None)
            new["correlations"] = fields.pop("correlations", ()) + new["correlations"]
        if fields.keys() & new.keys():
            cause = f"{expression_text(term)} conflicts with an earlier term of this error model"
            remedy = "Use at most one additive term, one proportional term and one transform."
            raise Refusal(cause, remedy, term.at)
        fields |= new
    if fields.get("family") == "ll" and not fields["when"]:
        remedy = "Write ll(name) ~ expression, or add(sd) + ll(expression, when = condition)."
        raise Refusal("ll() in an error model must say which rows it is for", remedy, line.right.at)
    if "add" not in fields and "prop" not in fields:
        remedy = "Add a term such as add(sd) or prop(sd)."
        raise Refusal("this error model has no standard deviation", remedy, line.right.at)
    return fields


def _named_family(name: str, call: Call) -> dict[str, Any]:
    parameters = FAMILIES[name].parameters
    if call.keywords or len(call.args) != len(parameters):
        cause = f"{call.function}() takes {len(parameters)} argument(s)"
        raise Refusal(cause, f"Write {name}({', '.join(parameters)}), without names.", call.at)
    return {"family": name, "arguments": call.args}


def _hazard(call: Call) -> dict[str, Any]:
    flags = {Name("TRUE"): True, Name("FALSE"): False}
    known = all(key in ("repeated", "interval") and v in flags for key, v in call.keywords)
    if len(call.args) != 1 or not known:
        remedy = "Write hazard(h), with repeated = TRUE or interval = TRUE where they apply."
        raise Refusal("hazard() does not take these arguments", remedy, call.at)
    options = {key: value == Name("TRUE") for key, value in call.keywords}
    return {"family": "hazard", "arguments": call.args, **options}


def _categories(call: Call) -> dict[str, Any]:
    """c(p1, p2) has the categories 1 to 3, and c(p0 = 0, p1 = 1, 2) those that it names."""
    remedy = "Write c(p1, p2) for the categories 1, 2 and 3, or c(p0 = 0, p1 = 1, 2)."
    chances, levels = call.args, [k + 1.0 for k in range(len(call.args) + 1)]
    if call.keywords:
        chances = tuple(Name(name, at=value.at) for name, value in call.keywords)
        levels = [number(value) for value in (*(v for _, v in call.keywords), *call.args)]
    if len(levels) > len(chances) + 1 or not 2 <= len(levels) <= MOST_CATEGORIES:
        cause = f"c() needs 2 to {MOST_CATEGORIES} categories, all but the last with a probability"
        raise Refusal(cause, remedy, call.at)
    if len(set(levels)) < len(levels) or not all(map(isfinite, levels)):
        raise Refusal("each category needs a finite number of its own", remedy, call.at)
    return {"family": "c", "arguments": chances, "levels": tuple(levels)}


def check_correlations(endpoints: Sequence[Endpoint], at: Position) -> None:
    """Those of the last endpoint, with itself and with earlier ones."""
    last, by_name = endpoints[-1], {endpoint.name: endpoint for endpoint in endpoints}
    named = [name for name, _ in last.correlations]
    if any(e.shared for e in endpoints) and any(e.correlations for e in endpoints):
        raise Refusal("a model cannot have both cor() and shared()", "Keep one of them.", at)
    if last.shared and last.family != "normal" and not last.when:
        raise Refusal("only normal residuals can be correlated", "Remove shared().", at)
    for name in named:
        if name not in by_name or named.count(name) > 1:
            remedy = nearest(name, by_name) + "Name this endpoint or an earlier one, once."
            raise Refusal(f"cor() cannot take {name} here", remedy, at)
        if any(e.family != "normal" and not e.when for e in (last, by_name[name])):
            raise Refusal("only normal residuals can be correlated", "Remove cor().", at)
    if len({e.sample for e in endpoints if e.correlations or e.shared}) > 1:
        raise Refusal("this endpoint differs from an earlier one in `by`", "Write them alike.", at)


def _fields(term: Expr) -> dict[str, Any]:
    if not isinstance(term, Call) or term.function not in ERROR_TERMS:
        alone = [*_NAMED, "c", "hazard"]
        near = nearest(term.function, [*ERROR_TERMS, *alone]) if isinstance(term, Call) else ""
        remedy = f"{near}Join these with +: {', '.join(ERROR_TERMS)}. Or write one of these alone: "
        remedy += f"{', '.join(alone)}. To assign, write <-."
        raise Refusal(f"{expression_text(term)} is not a supported error model", remedy, term.at)
    arities, fields = ERROR_TERMS[term.function]
    unknown = [key for key, _ in term.keywords if key != _KEYWORDS.get(term.function)]
    if unknown or len(term.args) not in arities:
        cause = f"{term.function}() takes {' or '.join(map(str, arities))} argument(s)"
        raise Refusal(cause, "Give them in order, without names.", term.at)
    return fields(*term.args, **dict(term.keywords))
