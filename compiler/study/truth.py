"""The `truth` block: the effects and parameter values that generate the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np

from covaria.compiler.choices.block import Edits
from covaria.compiler.errors import NOWHERE, Position, Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.search.relation import Relation, read_relation
from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.search.shapes import CENTER, Shape, shape_named
from covaria.compiler.study.distributions import Categorical
from covaria.compiler.study.population import Population
from covaria.compiler.text.constants import number, numbers
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Tilde
from covaria.compiler.text.walk import assigned, names

_CENTRED = {"log": "power", "identity": "lin"}


def same_curve(shape: str, other: str) -> bool:
    """Whether two shapes differ by no more than a constant."""
    return _CENTRED.get(shape, shape) == _CENTRED.get(other, other)


@dataclass(frozen=True)
class TrueEffect:
    relation: Relation
    shape: Shape
    coefficients: Mapping[str, float]
    """One for each of the shape's terms, by the coefficient's name."""
    center: float | None
    """A shape without a centre needs none."""
    at: Position = field(default=NOWHERE, repr=False)
    held: bool = False
    """The true model does not estimate it."""
    settings: SearchSettings = field(default_factory=SearchSettings, repr=False)
    """Of the search that estimated it, which say how its covariate is read."""

    @property
    def null(self) -> bool:
        return not any(self.coefficients.values())


@dataclass(frozen=True)
class Truth:
    model: Model
    values: Mapping[str, float]
    """Every parameter of that model, on the scale of `ini`."""
    effects: tuple[TrueEffect, ...]
    edits: Edits | None = None
    """If the model is one of those that the spec's choices span."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The right value of each choice that has one."""

    @property
    def active(self) -> list[TrueEffect]:
        return [effect for effect in self.effects if not effect.null]

    @property
    def all_values(self) -> dict[str, float]:
        """With the coefficients of the effects that are not null."""
        return {**self.values, **{k: x for e in self.active for k, x in e.coefficients.items()}}


def read_truth(
    block: Block, model: Model, shapes: Mapping[str, Shape], population: Population
) -> Truth:
    values, effects = model.start, list[TrueEffect]()
    for statement in block.statements:
        match statement:
            case Assign(Name(name), value):
                values[name] = _value(name, value, model)
            case Tilde(Name() as parameter, Call("*", (size, Call() as term)), None):
                effects.append(_effect(parameter, size, term, shapes, population))
                _check_effect(effects, model)
            case _:
                remedy = "Write cl ~ 0.75 * power(WT, center = 70), or tcl <- log(2)."
                raise Refusal("this line is no effect and no value", remedy, statement.at)
    _check_omegas(model, values, block.at)
    return Truth(model, values, tuple(effects))


def _value(name: str, expr: Expr, model: Model) -> float:
    if name not in model.start:
        remedy = f"{nearest(name, model.start)}It has {', '.join(model.start)}."
        raise Refusal(f"ini has no parameter {name}", remedy, expr.at)
    value = number(expr)
    limits = [(theta.lower, theta.upper) for theta in model.thetas if theta.name == name]
    if not isfinite(value) or not all(low <= value <= high for low, high in limits):
        raise Refusal(f"{name} is outside its bounds in ini", "Change one of them.", expr.at)
    return value


def _check_omegas(model: Model, values: Mapping[str, float], at: Position) -> None:
    for block in model.omegas:
        matrix = np.array(block.start)
        for name, cell in block.entries.items():
            matrix[cell] = matrix[cell[::-1]] = values[name]
        if not np.array_equal(matrix, block.start) and np.linalg.eigvalsh(matrix)[0] <= 0:
            cause = f"the true covariance of {', '.join(block.etas)} is not positive definite"
            raise Refusal(cause, "Raise the variances or lower the covariances.", at)


def _effect(
    parameter: Name, size: Expr, term: Call, shapes: Mapping[str, Shape], population: Population
) -> TrueEffect:
    shape, given = shape_named(term.function, shapes, term.at), dict(term.keywords)
    center = given.pop(CENTER.name, None)
    bare = replace(term, keywords=tuple(given.items()))
    relation = read_relation(Tilde(parameter, bare, at=term.at))
    if shape.factor != bool(relation.level):
        cause = f"{term.function}() {'needs a' if shape.factor else 'takes no'} level"
        raise Refusal(cause, 'Write cat(SEX, "male"), or power(WT, center = 70).', term.at)
    sizes = numbers(size)
    if len(sizes) != len(shape.terms) or not all(map(isfinite, sizes)):
        cause = f"{term.function}() takes {len(shape.terms)} finite coefficient(s)"
        raise Refusal(cause, "Write one number, or c(low, high) for hockey().", size.at)
    coefficients = dict(zip(map(relation.coefficient, shape.terms), sizes, strict=True))
    middle = _median(relation.covariate, population) if center is None else number(center)
    return TrueEffect(relation, shape, coefficients, middle, term.at)


def _median(covariate: str, population: Population) -> float | None:
    distribution = population.distribution(covariate)
    if distribution is None or isinstance(distribution, Categorical):
        return None
    return float(distribution.values(np.zeros(1))[0])


def check_centers(truth: Truth) -> None:
    """A centre taken from each replicate's own data would change what the typical value means."""
    for effect in truth.effects:
        _, shape, covariate, _ = effect.relation
        centred = any(CENTER.name in names(term) for term in effect.shape.terms.values())
        if centred and effect.center is None and not effect.shape.factor:
            cause = f"{covariate} has no continuous distribution to take a centre from"
            raise Refusal(cause, f"Write {shape}({covariate}, center = ...).", effect.at)


def _check_effect(effects: list[TrueEffect], model: Model) -> None:
    *earlier, last = effects
    relation, variables = last.relation, dict.fromkeys(assigned(model.statements))
    if relation.parameter not in variables:
        remedy = f"{nearest(relation.parameter, variables)}It sets {', '.join(variables)}."
        raise Refusal(f"the model has no parameter {relation.parameter}", remedy, last.at)
    for other in (effect.relation for effect in earlier if effect.relation.pair == relation.pair):
        if other.shape != relation.shape or other.level == relation.level:
            cause = f"{relation.covariate} already has an effect on {relation.parameter}"
            raise Refusal(cause, "Keep one, or join them in a custom shape.", last.at)
