"""Variants of a model whose endpoints show other quantities than those that were measured."""

from collections.abc import Sequence
from dataclasses import replace

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import LINCMT_AMOUNTS, dependents
from covaria.compiler.model.endpoints import read_endpoint
from covaria.compiler.model.lincmt import LINCMT, structure
from covaria.compiler.model.parameters import is_logarithm
from covaria.compiler.text.functions import is_plain
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number, Text, Tilde
from covaria.compiler.text.walk import assigned, assignments, names, nodes, substituted

AREA = Name("area under the curve")


def quantity(model: Model, name: str) -> Expr:
    """A variable, a state, an eta or an endpoint's prediction by its name, or a formula in them.

    The formula may also read thetas and linCmt().
    """
    known: dict[str, Expr] = {
        name: Name(name) for name in (*assigned(model.statements), *model.states, *model.etas)
    }
    known |= {e.name: e.prediction for e in model.endpoints if e.name not in known}
    if name in known:
        return known[name]
    formula = parse_expression(name, "the quantity")
    thetas = {theta.name for theta in model.thetas}
    for node in nodes(formula):
        match node:
            case Call() if is_plain(node) or (node == LINCMT and structure(model)):
                pass
            case Name(word) if word not in known and word not in thetas:
                remedy = f"{nearest(word, known)}It has {', '.join(known)}."
                raise Refusal(f"the model has no variable, state or eta {word}", remedy)
            case Call() | Text():
                raise Refusal(
                    "this is no formula of numbers", "Write one such as central / v.", node.at
                )
    return substituted(formula, known)


def concentration(model: Model, name: str | None = None) -> Expr:
    """The quantity of that name, else the first continuous prediction before any log, else
    linCmt()."""
    if not model.states:
        remedy = "An exposure needs linCmt() or d/dt lines."
        raise Refusal("the model has no compartment to dose", remedy)
    if name:
        return quantity(model, name)
    options = ", ".join(sorted(dependents(model.statements, {*model.states, LINCMT_AMOUNTS})))
    remedy = f"Give it with `of`: a formula, or one of {options or ', '.join(model.states)}."
    measured = [e.prediction for e in model.endpoints if e.family == "normal" or e.when]
    if not measured and structure(model):
        return LINCMT
    if not measured:
        raise Refusal("no endpoint of the model is a concentration", remedy)
    prediction = measured[0]
    if not is_logarithm(model, prediction):
        return prediction
    lines = [line for line in assignments(model.statements) if line.target == prediction]
    match [line.value for line in lines if not isinstance(line.value, Number)]:
        case [Call("log" | "log10", (inner,))] if all(
            assigned(model.statements).count(name) <= 1 for name in names(inner)
        ):
            return inner
    raise Refusal(f"{expression_text(prediction)} is a logarithm, not a concentration", remedy)


def observing(model: Model, quantities: Sequence[Expr]) -> Model:
    """The model with one endpoint for each quantity, in place of its own."""
    error = Call("add", (Number(1.0),))
    shown = [Name(f"quantity {i}") for i in range(len(quantities))]
    return replace(
        model,
        statements=(*model.statements, *map(Assign, shown, quantities)),
        endpoints=tuple(read_endpoint(Tilde(name, error)) for name in shown),
    )


def integrating(model: Model, curve: Expr) -> Model:
    """The model that observes this curve alone, with a last state for the area under it."""
    model = observing(model, [curve])
    rate = Assign(Call("d/dt", (AREA,)), model.endpoints[0].prediction)
    return replace(model, statements=(*model.statements, rate), states=(*model.states, AREA.name))
