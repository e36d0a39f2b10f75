"""A checked model as `ini` and `model` blocks that read back as the same model."""

from functools import lru_cache
from math import inf

from covaria.compiler.model.definition import Endpoint, Model, OmegaBlock, Theta
from covaria.compiler.model.families import has_error_model
from covaria.compiler.model.priors import prior_line
from covaria.compiler.text.printer import block_text, expression_text
from covaria.compiler.text.syntax import (
    Assign,
    Block,
    Call,
    Expr,
    Name,
    Number,
    Statement,
    Text,
    Tilde,
)
from covaria.compiler.text.walk import chained, compartments


@lru_cache(maxsize=16)
def model_text(model: Model) -> str:
    """The `ini` and `model` blocks."""
    return "".join(map(block_text, model_blocks(model)))


def model_blocks(model: Model) -> tuple[Block, Block]:
    thetas = [statement for theta in model.thetas for statement in _theta(theta)]
    written = list(compartments(model.statements))
    states = [state for state in model.states if state in written]
    order = [Call("cmt", (Name(state),)) for state in states if states != written]
    omegas: list[Statement] = []
    for block in model.omegas:
        omegas += [_omega(block), *_label(block), *_same(block)]
    return (
        Block("ini", (*thetas, *omegas, *map(prior_line, model.priors))),
        Block("model", (*order, *model.statements, *map(endpoint_line, model.endpoints))),
    )


def endpoint_line(endpoint: Endpoint) -> Tilde:
    """An endpoint as the `~` line that declares it."""
    if not has_error_model(endpoint):
        return _family_line(endpoint)
    terms: list[Expr] = []
    transform = endpoint.transform
    if endpoint.add and transform in ("lnorm", "logitNorm"):
        terms.append(Call(transform, (endpoint.add, *endpoint.transform_args)))
    elif endpoint.add:
        terms.append(Call("add", (endpoint.add,)))
    if endpoint.prop and endpoint.power:
        terms.append(Call("pow", (endpoint.prop, endpoint.power)))
    elif endpoint.prop:
        terms.append(Call("prop", (endpoint.prop,)))
    if transform in ("boxCox", "yeoJohnson"):
        terms.append(Call(transform, endpoint.transform_args))
    if endpoint.combined1:
        terms.append(Call("combined1"))
    if endpoint.family != "normal":
        when = (("when", endpoint.when),) if endpoint.when else ()
        terms.append(Call("ll" if when else "dt", endpoint.arguments, when))
    by = (("by", endpoint.sample),) if endpoint.sample else ()
    terms += [Call("cor", (Name(name), value), by) for name, value in endpoint.correlations]
    terms += [Call("shared", endpoint.shared, by)] if endpoint.shared else []
    named = None if endpoint.name == default_name(endpoint.prediction) else Name(endpoint.name)
    return Tilde(endpoint.prediction, chained("+", terms), named)


def _family_line(endpoint: Endpoint) -> Tilde:
    name, arguments, levels = Name(endpoint.name), endpoint.arguments, endpoint.levels
    if endpoint.family == "ll":
        return Tilde(Call("ll", (name,)), arguments[0])
    if levels and levels != tuple(range(1, len(arguments) + 2)):
        named = zip(map(default_name, arguments), map(Number, levels), strict=False)
        return Tilde(name, Call("c", tuple(map(Number, levels[len(arguments) :])), tuple(named)))
    flags = [(key, Name("TRUE")) for key in ("repeated", "interval") if getattr(endpoint, key)]
    return Tilde(name, Call(endpoint.family, arguments, tuple(flags)))


def default_name(prediction: Expr) -> str:
    """The name of an endpoint whose line gives none after `|`."""
    return prediction.name if isinstance(prediction, Name) else expression_text(prediction)


def _theta(theta: Theta) -> list[Statement]:
    values = [theta.lower, theta.start, theta.upper]
    if theta.upper == inf:
        values = values[:2] if theta.lower != (0 if theta.residual else -inf) else values[1:2]
    value: Expr = Number(theta.start)
    if theta.fixed or len(values) > 1:
        value = Call("fix" if theta.fixed else "c", tuple(map(Number, values)))
    label = [Call("label", (Text(theta.label),))] if theta.label else []
    return [Assign(Name(theta.name), value), *label]


def _omega(block: OmegaBlock) -> Tilde:
    triangle = tuple(Number(block.start[row][column]) for row, column in block.entries.values())
    value: Expr = triangle[0]
    if block.fixed or len(triangle) > 1:
        value = Call("fix" if block.fixed else "c", triangle)
    occasion = Name(block.occasion) if block.occasion else None
    return Tilde(chained("+", map(Name, block.etas)), value, occasion)


def _label(block: OmegaBlock) -> list[Call]:
    return [Call("label", (Text("; ".join(block.labels)),))] if block.labels else []


def _same(block: OmegaBlock) -> list[Tilde]:
    source = Call("same", (Name(block.etas[0]),))
    return [Tilde(chained("+", map(Name, etas)), source) for etas in block.same]
