"""The shapes of relations. One expression gives both a term's values and its text in a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.search.factors import coefficients, taken_apart
from covaria.compiler.text.functions import CONSTANTS, PLAIN, is_plain
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import names, nodes

COV, CENTER, LEVEL = Name("cov"), Name("center"), Name("level")
STATISTICS = ("minimum", "maximum", "mean")
"""Of the covariate, over the subjects. Custom shapes and `inits` may read them."""
MISSING = Name("missing")


@dataclass(frozen=True)
class Shape:
    terms: Mapping[str, Expr]
    """One for each coefficient, by the suffix of its name, in `cov`, `center` and `level`."""
    proportional: bool = False
    """The parameter's factor is 1 + beta * term, in place of exp(beta * term)."""
    factor: bool = False
    """The terms repeat for each level, and `center` is the reference level."""
    positive: bool = False
    """The covariate must be above 0."""

    @property
    def suits_text(self) -> bool:
        """Whether the covariate is only ever compared for equality with a level."""
        parts = [node for term in self.terms.values() for node in nodes(term)]
        levels = (COV, CENTER, LEVEL)
        comparisons = sum(
            isinstance(node, Call)
            and node.function in ("==", "!=")
            and all(arg in levels for arg in node.args)
            for node in parts
        )
        return self.factor and sum(node in levels for node in parts) == 2 * comparisons


def contribution(coefficient: str, term: Expr, proportional: bool) -> Expr:
    """What one coefficient adds on the parameter's log or logit scale."""
    product = Call("*", (Name(coefficient), term))
    return Call("log", (Call("+", (Number(1.0), product)),)) if proportional else product


_CENTRED = Call("-", (COV, CENTER))

SHAPES: Mapping[str, Shape] = {
    "power": Shape({"": Call("log", (Call("/", (COV, CENTER)),))}, positive=True),
    "lin": Shape({"": _CENTRED}),
    "log": Shape({"": Call("log", (COV,))}, positive=True),
    "identity": Shape({"": COV}),
    "proportional": Shape({"": _CENTRED}, proportional=True),
    "hockey": Shape(
        {"Low": Call("min", (_CENTRED, Number(0.0))), "High": Call("max", (_CENTRED, Number(0.0)))},
        proportional=True,
    ),
    "cat": Shape({"": Call("==", (COV, LEVEL))}, factor=True),
}


def shape_named(name: str, shapes: Mapping[str, Shape], at: Position) -> Shape:
    if name not in shapes:
        remedy = f"{nearest(name, shapes)}The shapes are {', '.join(shapes)}."
        raise Refusal(f"unknown shape {name}", remedy, at)
    return shapes[name]


def custom_shape(name: str, term: Expr) -> Shape:
    """A shape of `customShapes`. One that reads `level` is for factors.

    It is a term, or if it reads `beta`, the whole factor.
    """
    if not name.replace(".", "_").isidentifier():
        raise Refusal(f"{name!r} cannot name a shape", "Use letters and digits.", term.at)
    known = [COV.name, CENTER.name, LEVEL.name, MISSING.name, *STATISTICS, *coefficients(term)]
    check_formula(term, f"the shape {name}", known)
    if COV.name not in names(term):
        raise Refusal(f"the shape {name} does not read cov", "Write a formula of cov.", term.at)
    factor, betas = LEVEL.name in names(term), coefficients(term)
    if not betas:
        return Shape({"": term}, factor=factor)
    parts = taken_apart(term)
    if parts is None:
        cause = f"the shape {name} is no factor that a search can test"
        remedy = "Write exp(beta * x), x^beta or 1 + beta * x, with no beta in x."
        raise Refusal(cause, remedy, term.at)
    terms = {beta.removeprefix("beta") * (len(betas) > 1): parts[0][beta] for beta in betas}
    return Shape(terms, parts[1], factor)


def check_formula(formula: Expr, what: str, known: Sequence[str]) -> None:
    remedy = f"Write a formula of numbers and {', '.join(known)}."
    for node in nodes(formula):
        match node:
            case Name(word) if word not in (*known, *CONSTANTS, "Inf"):
                raise Refusal(f"{what} reads {word}", nearest(word, known) + remedy, node.at)
            case Call(function) if function not in PLAIN:
                hint = nearest(function, PLAIN)
                raise Refusal(f"{what} calls {function}()", hint + remedy, node.at)
            case Call(function) if not is_plain(node):
                raise Refusal(f"{function}() does not take these arguments", remedy, node.at)
            case Text():
                raise Refusal(f"{what} holds text", remedy, node.at)
