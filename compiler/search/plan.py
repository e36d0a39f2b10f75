"""The plan of a search: which relations it starts with, and which it may test."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from covaria.compiler.choices.block import Edits
from covaria.compiler.choices.space import Choices
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model, Theta
from covaria.compiler.model.edit import with_term
from covaria.compiler.search.entries import Init
from covaria.compiler.search.relation import Relation, relation_named
from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.search.shapes import Shape
from covaria.compiler.text.syntax import (
    Number,
)

MOST_RELATIONS = 10_000


@dataclass(frozen=True)
class SearchPlan:
    """Relations are sorted, and a factor's may still stand for all of its levels."""

    model: Model
    settings: SearchSettings
    shapes: Mapping[str, Shape]
    candidates: tuple[Relation, ...]
    ladders: Mapping[tuple[str, str], tuple[Relation, ...]]
    """Each pair's shapes in the order in which they replace one another. Rivals have none."""
    initial: tuple[Relation, ...]
    included: tuple[Relation, ...]
    fixed: tuple[Relation, ...]
    forced_in: Mapping[Relation, str]
    """With the analyst's reasons."""
    forced_out: Mapping[Relation, str]
    written: Mapping[Relation, tuple[Theta, ...]]
    """Terms in the model's text that a backward phase tests, with their coefficients."""
    starts: Mapping[Relation, Init]
    places: Mapping[Relation, Position] = field(compare=False)
    at: Position = field(compare=False)
    choices: Choices | None = None
    """If they are searched. `model` is then one of theirs, and may lack a relation's parameter."""

    @property
    def relations(self) -> tuple[Relation, ...]:
        """All that the search may add to the model."""
        held = {*self.initial, *self.fixed, *self.forced_in}
        return tuple(sorted({*self.candidates, *self.included, *held}))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The data columns to load, beside the model's own."""
        read = self.choices.columns if self.choices else ()
        return tuple(sorted({*read, *(relation.covariate for relation in self.relations)}))

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """The parameters that must be able to take relations."""
        names = sorted({relation.parameter for relation in self.relations})
        return tuple(name for name in names if not self.choices or takes(self.model, name))

    @property
    def base(self) -> "SearchPlan | None":
        """The plan with nothing to test. None if its base model is the model as it is written."""
        changed = self.initial or self.fixed or self.forced_in or (self.forced_out and self.written)
        return replace(self.held, candidates=(), included=()) if changed else None

    @property
    def held(self) -> "SearchPlan":
        """For its model alone: without the choices, or the relations that only others can take."""

        def possible(relations: Iterable[Relation]) -> tuple[Relation, ...]:
            return tuple(relation for relation in relations if relation.parameter in self.targets)

        return replace(
            self,
            candidates=possible(self.candidates),
            initial=possible(self.initial),
            included=possible(self.included),
            fixed=possible(self.fixed),
            forced_in={relation: self.forced_in[relation] for relation in possible(self.forced_in)},
            choices=None,
        )

    def of_model(self, model: Model) -> "SearchPlan":
        """For another structure, whose text may hold other relations."""
        return replace(
            self, model=model, written=written_relations(model, self.shapes, self.settings)
        )

    def of_edits(self, edits: Edits) -> "SearchPlan":
        """For the structure that these choices give."""
        if self.choices and edits not in self._edited:
            self._edited[edits] = self.of_model(self.choices.model(edits))
        return self._edited.get(edits, self)

    @cached_property
    def _edited(self) -> dict[Edits, "SearchPlan"]:
        return {}


def takes(model: Model, parameter: str) -> bool:
    """Whether it can take a relation."""
    with suppress(Refusal):
        return bool(with_term(model, parameter, Number(0.0)))
    return False


def written_relations(
    model: Model, shapes: Mapping[str, Shape], settings: SearchSettings
) -> dict[Relation, tuple[Theta, ...]]:
    """Those that the model's text holds, under the names of their coefficients."""
    found: dict[Relation, tuple[Theta, ...]] = {}
    for theta in model.thetas:
        relation = relation_named(theta.name, model, shapes)
        if relation:
            relation = relation._replace(level="") if settings.cat_test == "joint" else relation
            found[relation] = (*found.get(relation, ()), theta)
    return dict(sorted(found.items()))
