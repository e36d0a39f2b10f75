"""A variant: one of a spec's models, named by the changes that lead to it.

A relation is data for a model that is already compiled. An edit gives another structure, which
is compiled on its own.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

from covaria.compiler.choices.block import Edit, named_part
from covaria.compiler.model.writing import model_text
from covaria.compiler.search.relation import Relation
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.terms import Term

Change = Relation | Edit


@dataclass(frozen=True)
class Variant:
    """Both kinds of change are sorted, so the way to a variant does not matter."""

    relations: tuple[Relation, ...] = ()
    edits: tuple[Edit, ...] = ()

    @classmethod
    def of(cls, changes: Iterable[Change]) -> "Variant":
        changes = tuple(changes)
        relations = {change for change in changes if isinstance(change, Relation)}
        edits = {change.name: change for change in changes if isinstance(change, Edit)}
        return cls(tuple(sorted(relations)), tuple(sorted(edits.values())))

    @property
    def changes(self) -> tuple[Change, ...]:
        return (*self.edits, *self.relations)

    def plus(self, *changes: Change) -> "Variant":
        return Variant.of((*self.changes, *changes))

    def minus(self, *changes: Change) -> "Variant":
        return Variant.of(change for change in self.changes if change not in changes)

    def nests(self, other: "Variant") -> bool:
        """Whether `other` is this variant with some coefficients or entries of omega at 0."""
        return self.has_form_of(other) and set(self.changes).issuperset(other.changes)

    def has_form_of(self, other: "Variant") -> bool:
        """Whether the two differ in no more than their relations, etas and covariances."""
        return named_part(self.edits) == named_part(other.edits)

    def __str__(self) -> str:
        return "; ".join(map(str, self.changes))


@dataclass(frozen=True)
class Move:
    """From one variant to another, where that takes more than a relation."""

    parent: Variant
    variant: Variant

    @cached_property
    def added(self) -> tuple[Change, ...]:
        return self.variant.minus(*self.parent.changes).changes

    @cached_property
    def removed(self) -> tuple[Change, ...]:
        """A value of a choice is replaced, and never removed."""
        return self.parent.minus(*self.variant.changes, *named_part(self.parent.edits)).changes

    @property
    def variances(self) -> int:
        """How many it adds or removes."""
        edits = (change for change in (*self.added, *self.removed) if isinstance(change, Edit))
        return sum(edit.nested and ":" not in edit.name for edit in edits)

    @property
    def values(self) -> dict[str, str]:
        """What the choices that it changes come to."""
        gone = {edit.name: "FALSE" for edit in self.removed if isinstance(edit, Edit)}
        return {edit.name: edit.value for edit in self.added if isinstance(edit, Edit)} | gone

    @property
    def difference(self) -> str:
        return "; ".join([*map(str, self.added), *(f"without {gone}" for gone in self.removed)])

    def __str__(self) -> str:
        """One that only removes is named by what it removes, as the test of a relation is."""
        return self.difference if self.added else "; ".join(map(str, self.removed))


Tested = Relation | Move


def tested(parent: Variant, variant: Variant) -> Tested:
    move = Move(parent, variant)
    first, *more = (*move.added, *move.removed)
    return first if isinstance(first, Relation) and not more else move


def is_removal(change: Tested, parent: Variant) -> bool:
    return not change.added if isinstance(change, Move) else change in parent.relations


@dataclass(frozen=True, eq=False)
class Structure:
    """What the variants with the same edits share: a compiled model, its data, and its terms."""

    problem: Problem
    terms: Mapping[Relation, Term] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()
    data: str = ""
    """The text of its `data` block, if the edits change that."""

    @cached_property
    def text(self) -> str:
        return self.data + model_text(self.problem.model)

    @cached_property
    def identity(self) -> str:
        return _hash(self.data, self.problem.model_hash)

    def terms_of(self, variant: Variant) -> list[Term]:
        """Those of its relations, and then those that it takes out of the model's text."""
        return [*(self.terms[relation] for relation in variant.relations), *self.dropped(variant)]

    def dropped(self, variant: Variant) -> list[Term]:
        """A term of the model's text is taken out by holding its coefficients at 0."""
        return [term for term in self._written if term.relation not in variant.relations]

    def start_of(self, variant: Variant) -> dict[str, float]:
        """Every parameter's value as the spec gives it. A term that is dropped has 0."""
        start = self.problem.model.start
        for relation in variant.relations:
            start |= self.terms[relation].start
        return start | {name: 0.0 for term in self.dropped(variant) for name in term.start}

    def effects_of(self, variant: Variant) -> tuple[Effect, ...]:
        return tuple(effect for r in variant.relations for effect in self.terms[r].effects)

    def identity_of(self, variant: Variant) -> str:
        """A hash of the variant's content, whatever the changes were called."""
        added = (term.text for r in variant.relations if (term := self.terms[r]).effects)
        return _hash(self.identity, *added, "less", *(term.text for term in self.dropped(variant)))

    @cached_property
    def _written(self) -> list[Term]:
        return [term for term in self.terms.values() if not term.effects]


def _hash(*texts: str) -> str:
    return sha256("\n".join(texts).encode()).hexdigest()[:16]
