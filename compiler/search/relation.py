"""A relation between a parameter and a covariate: its one text form and its coefficients' names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.search.shapes import Shape
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text, Tilde
from covaria.compiler.text.walk import assigned, expressions, nodes


class Relation(NamedTuple):
    """`v ~ power(wt)`. Without a level, `cl ~ cat(race)` stands for all of a factor's levels."""

    parameter: str
    shape: str
    covariate: str
    level: str = ""

    def __str__(self) -> str:
        return _text(self)

    @property
    def pair(self) -> tuple[str, str]:
        """The parameter and the column, whatever the shape and the spelling."""
        return self.parameter, self.covariate.lower()

    @property
    def label(self) -> str:
        """runSCM's `covar`: `wt_power` or `sex_female`."""
        shape = "" if self.shape == "cat" and self.level else self.shape
        return "_".join(filter(None, [self.covariate, shape, self.level]))

    def coefficient(self, side: str = "") -> str:
        """`cov_wt_power_v`, `cov_sex_female_v`, or with a side `cov_wt_hockeyLow_v`."""
        label = re.sub(r"[^\w.]", lambda found: f"x{ord(found[0]):X}", self.label.replace(" ", "."))
        return f"cov_{label}{side}_{self.parameter}"

    def covers(self, other: "Relation") -> bool:
        """Whether `other` is this relation, or one level of it."""
        same = self.pair == other.pair and self.shape == other.shape
        return same and self.level in ("", other.level)


@lru_cache(maxsize=10_000)
def _text(relation: Relation) -> str:
    level = (Text(relation.level),) if relation.level else ()
    term = Call(relation.shape, (Name(relation.covariate), *level))
    return expression_text(Call("~", (Name(relation.parameter), term)))


def level_text(level: float | str) -> str:
    """A level as relations spell it: the number 2.0 is "2"."""
    return level if isinstance(level, str) else repr(float(level)).removesuffix(".0")


def read_relation(node: Expr | Tilde) -> Relation:
    """The relation that a line, or a formula inside an expression, states."""
    match node:
        case Tilde(left, right, None) | Call("~", (left, right)):
            match left, right:
                case Name(parameter), Call(shape, (Name(covariate),), ()):
                    return Relation(parameter, shape, covariate)
                case Name(parameter), Call(shape, (Name(covariate), Text(x) | Number(x)), ()):
                    if x != "":
                        return Relation(parameter, shape, covariate, level_text(x))
    raise Refusal(
        "this is not a relation",
        'Write parameter ~ shape(covariate), as in v ~ power(wt) or v ~ cat(sex, "female").',
        node.at,
    )


def relation_named(name: str, model: Model, shapes: Mapping[str, Shape]) -> Relation | None:
    """The relation that a theta belongs to, if it is named as runSCM names coefficients."""
    known = (*assigned(model.statements), *model.start)
    parameters = [parameter for parameter in known if name.endswith("_" + parameter)]
    if not name.startswith("cov_") or not parameters:
        return None
    parameter = max(parameters, key=len)
    label = name[len("cov_") : -len(parameter) - 1]
    for key, shape in shapes.items():
        for side in shape.terms:
            if label.endswith(f"_{key}{side}"):
                return Relation(parameter, key, label.removesuffix(f"_{key}{side}"))
    columns = [c for c in model.covariates if label.lower().startswith(c.lower() + "_")]
    size = max(map(len, columns)) if columns else label.rfind("_")
    if not 0 < size < len(label) - 1:
        return None
    # The name may have had to respell its level, which the model then holds as it is.
    levels = [label[size + 1 :], *_constants(model)]
    spellings = [Relation(parameter, "cat", label[:size], level) for level in levels]
    return [r for r in spellings if r is spellings[0] or r.coefficient() == name][-1]


def _constants(model: Model) -> Iterator[str]:
    for expr in expressions(model.statements):
        for node in nodes(expr):
            match node:
                case Call("==", (_, Text(level) | Number(level))):
                    yield level_text(level)
                case Call("==", (_, Call("-", (Number(value),)))):
                    yield level_text(-value)


def relations_text(relations: Iterable[Relation]) -> str:
    return "; ".join(map(str, relations))
