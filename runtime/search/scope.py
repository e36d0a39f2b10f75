"""The scope of a search on one data set: what it starts with, may test, and leaves out."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TypeVar

import numpy as np

from covaria.compiler.choices.block import Edits
from covaria.compiler.errors import Refusal
from covaria.compiler.search.plan import MOST_RELATIONS, SearchPlan
from covaria.compiler.search.relation import Relation
from covaria.compiler.text.walk import assigned
from covaria.runtime.data.table import EventTable, Flags
from covaria.runtime.search.covariates import Summary
from covaria.runtime.search.readings import Readings
from covaria.runtime.search.terms import Term, Terms
from covaria.runtime.search.variant import Variant

T = TypeVar("T")

MOST_LEVELS = 100
MOST_FILLED = 2000
"""Terms in the text that FREM writes for missing covariates."""


@dataclass(frozen=True, eq=False)
class Scope:
    plan: SearchPlan
    table: EventTable
    terms: Mapping[Relation, Term]
    start: frozenset[Relation]
    """The base model's relations: written in its text, listed, fixed, or forced in."""
    kept: frozenset[Relation]
    """Those that are never tested. With choices, each is in wherever its parameter is."""
    candidates: tuple[Relation, ...]
    included: tuple[Relation, ...]
    excluded: Mapping[Relation, str]
    """With the reason for each."""
    summaries: Mapping[tuple[str, bool], Summary]
    """By lower-case name, and whether it is read as a factor."""
    readings: Readings = field(default_factory=Readings)

    @property
    def base(self) -> Variant:
        return self.variant(self.plan.choices.start if self.plan.choices else (), self.start)

    def variant(self, edits: Edits, relations: Iterable[Relation]) -> Variant:
        """With those of these relations, and of the kept ones, that its structure has room for."""
        return Variant.of(
            [*edits, *(r for r in self.kept.union(relations) if self.has_place(r, edits))]
        )

    def has_place(self, relation: Relation, edits: Edits) -> bool:
        plan = self.plan.of_edits(edits)
        if relation in self.plan.written:
            return relation in plan.written
        return not plan.choices or relation.parameter in plan.targets

    @cached_property
    def size(self) -> int:
        """How many variants there are, at most."""
        choices = self.plan.choices
        if not choices:
            return _subsets(self.pool)
        tested = {*self.pool, *self.start} - self.kept
        return sum(
            choices.count(form) * _subsets(r for r in tested if self.has_place(r, form.edits))
            for form in choices.distinct
        )

    @property
    def pool(self) -> list[Relation]:
        """What the exhaustive search and the lasso choose from."""
        return sorted({*self.candidates, *self.included})

    @property
    def untested(self) -> frozenset[Relation]:
        """The relations that every model of the search has."""
        removes = self.plan.choices or self.plan.settings.search_type in ("scm", "backward")
        return self.kept if removes else self.start

    def lacking(self, relation: Relation) -> Flags:
        """The rows that have no value of its covariate."""
        values = self.table.covariate(relation.covariate).values
        return np.asarray(np.isnan(values) | (values == self.plan.settings.missing_token))

    def admits(self, model: Collection[Relation], relation: Relation) -> bool:
        """One shape of a pair may be in a model, or any of a factor's levels but one."""
        pair = relation.pair
        rivals = [other for other in model if other.pair == pair]
        return not rivals or _joins(rivals, relation, self.summaries)

    def ladder(self, relation: Relation) -> list[Relation]:
        """The shapes of its pair that replace one another, lowest first, if it is among them."""
        rungs = [r for r in self.plan.ladders.get(relation.pair, ()) if r in self.terms]
        return rungs if relation in rungs else []

    def may_enter(self, model: Collection[Relation], relation: Relation) -> bool:
        """Whether a forward step tests it: beside the model's relations, or in place of one."""
        ladder = self.ladder(relation)
        rivals = [other for other in model if other.pair == relation.pair]
        if not ladder or not {*rivals} <= {*ladder} - self.kept:
            return self.admits(model, relation)
        return relation in self._reached(
            ladder[ladder.index(rivals[0]) + 1 :] if rivals else ladder
        )

    def stand_ins(self, relation: Relation) -> list[Relation | None]:
        """What a backward step tries in its place. As in PsN, that has no more coefficients."""
        ladder = self.ladder(relation) or [relation]
        lower = self._reached([*ladder[: ladder.index(relation)][::-1], None])
        return [r for r in lower if r is None or self.terms[r].df <= self.terms[relation].df]

    def _reached(self, rungs: list[T]) -> list[T]:
        return rungs if self.plan.settings.shape_order == "parallel" else rungs[:1]


def build_scope(plan: SearchPlan, table: EventTable, readings: Readings | None = None) -> Scope:
    """Refuses what the data cannot support. Fits nothing."""
    builder = _Builder(plan, Terms(table, plan.settings, plan.shapes))
    kept = builder.written() | builder.held({*plan.fixed, *plan.forced_in})
    builder.held(r for r in plan.initial if not _overlap(r, plan.forced_out))
    candidates, included = builder.tested(plan.candidates), builder.tested(plan.included)
    builder.check_names()
    summaries = builder.maker.summaries
    start = frozenset(builder.start)
    excluded = {r: reason for r, reason in sorted(builder.excluded.items()) if r not in start}
    terms = builder.terms
    scope = Scope(plan, table, terms, start, kept, candidates, included, excluded, summaries)
    if plan.choices:
        start = frozenset(scope.base.relations)
        scope = replace(scope, start=start, readings=readings or Readings())
    _check_size(scope)
    return scope


def _check_size(scope: Scope) -> None:
    settings, at = scope.plan.settings, scope.plan.at
    if settings.search_type == "exhaustive" and scope.size > settings.max_models:
        what = f"{scope.size:,} variants" if scope.plan.choices else f"{len(scope.pool)} candidates"
        cause = f"an exhaustive search of {what} is over maxModels"
        remedy = f"List fewer, search stepwise, or raise maxModels from {settings.max_models:,}."
        raise Refusal(cause, remedy, at)
    if settings.search_type == "frem" and scope.pool:
        lacking = np.array([scope.lacking(r)[scope.table.starts[:-1]] for r in scope.pool])
        if np.unique(lacking, axis=1).sum() * len({r.pair[1] for r in scope.pool}) > MOST_FILLED:
            cause = "the covariates are missing in too many different combinations for FREM"
            raise Refusal(cause, "Leave out those that are missing most often.", at)
    validated = settings.search_type == "lasso" and settings.lasso_select == "cv"
    if validated and settings.lasso_folds > scope.table.n_subjects:
        cause = f"lassoFolds is more than the {scope.table.n_subjects} subjects"
        raise Refusal(cause, "Use fewer folds.", at)


def _subsets(relations: Iterable[Relation]) -> int:
    """At most: each pair is out, or in one shape with any of that shape's levels."""
    ways: Counter[tuple[str, str]] = Counter()
    for (pair, _, _), n in Counter((r.pair, r.shape, not r.level) for r in relations).items():
        ways[pair] += 2**n - 1
    return prod(1 + n for n in ways.values())


def _joins(
    rivals: list[Relation], relation: Relation, summaries: Mapping[tuple[str, bool], Summary]
) -> bool:
    """Whether the relation can stand beside these others of its pair."""
    levels = {r.level for r in (*rivals, relation) if r.level and r.shape == relation.shape}
    if len(levels) <= len(rivals):
        return False
    return len(levels) < len(summaries[relation.covariate.lower(), True].counts)


def _overlap(relation: Relation, others: Iterable[Relation]) -> bool:
    return any(relation.covers(other) or other.covers(relation) for other in others)


@dataclass
class _Builder:
    plan: SearchPlan
    maker: Terms
    terms: dict[Relation, Term] = field(default_factory=dict)
    start: list[Relation] = field(default_factory=list)
    excluded: dict[Relation, str] = field(default_factory=dict)

    def written(self) -> frozenset[Relation]:
        """Takes in the terms of the model's text, and returns those that stay."""
        plan, kept = self.plan, set()
        for relation, thetas in plan.written.items():
            self.terms[relation] = Term(relation, {theta.name: theta.start for theta in thetas})
            if not _overlap(relation, plan.forced_out):
                self.start.append(relation)
                free = all(not t.fixed and t.lower <= 0 <= t.upper for t in thetas)
                if not free or _overlap(relation, (*plan.fixed, *plan.forced_in)):
                    kept.add(relation)
        return frozenset(kept)

    def held(self, listed: Iterable[Relation]) -> frozenset[Relation]:
        """Puts relations into the base model."""
        before = len(self.start)
        for stated in sorted(listed):
            for relation in self._expanded(stated):
                if not _overlap(relation, self.start) and self._usable(relation, stated):
                    self.start.append(relation)
        return frozenset(self.start[before:])

    def tested(self, listed: Iterable[Relation]) -> tuple[Relation, ...]:
        found = set()
        for stated in listed:
            for relation in self._expanded(stated):
                if relation in self.start or _overlap(relation, self.plan.forced_out):
                    continue
                if reason := self._barred(relation):
                    self.excluded[relation] = reason
                elif self._usable(relation, stated):
                    found.add(relation)
            if len(found) > MOST_RELATIONS:
                cause = f"the search has over {MOST_RELATIONS:,} candidates"
                raise Refusal(cause, "List fewer.", self.plan.at)
        return tuple(sorted(found))

    def check_names(self) -> None:
        model = self.plan.model
        taken = [*model.start, *model.covariates, *assigned(model.statements)]
        owners: dict[str, object] = dict.fromkeys(taken)
        for relation, term in self.terms.items():
            for effect, piece in zip(term.effects, term.pieces, strict=True):
                owner = relation._replace(level=piece.level)
                if owners.setdefault(effect.name, owner) != owner:
                    cause = f"the name {effect.name} of the coefficient of {relation} is taken"
                    raise Refusal(cause, "Rename the parameter, column or level.", self.plan.at)

    def _expanded(self, stated: Relation) -> list[Relation]:
        """A factor's relation as one for each level, unless its levels are tested jointly."""
        at = self.plan.places[stated]
        summary = self.maker.summary(stated, at)
        if stated.level or not summary.factor:
            return [stated]
        if len(summary.tested) > MOST_LEVELS:
            cause = f"{stated.covariate} has over {MOST_LEVELS} levels"
            raise Refusal(cause, "Give it a continuous shape, or raise catCutoff.", at)
        if self.plan.settings.cat_test == "joint" or not summary.tested:
            return [stated]
        for level in summary.merged:
            self.excluded[stated._replace(level=level)] = self._too_rare(summary, level)
        return [stated._replace(level=level) for level in summary.tested]

    def _barred(self, relation: Relation) -> str:
        summary = self.maker.summary(relation)
        if relation.level in summary.merged:
            return self._too_rare(summary, relation.level)
        rivals = [other for other in self.start if other.pair == relation.pair]
        climbs = {relation, *rivals} <= {*self.plan.ladders.get(relation.pair, ())}
        if rivals and not climbs and not _joins(rivals, relation, self.maker.summaries):
            return f"the base model already has {rivals[0]}"
        return ""

    def _too_rare(self, summary: Summary, level: str) -> str:
        return (
            f"{summary.counts[level]} subjects have this level, a share under catCutoff "
            f"({self.plan.settings.cat_cutoff:g}), so it joins the reference, {summary.reference}"
        )

    def _usable(self, relation: Relation, stated: Relation) -> bool:
        """Makes the relation's term, or records why the data say nothing of its coefficients."""
        start = self.plan.starts[stated]
        reason = _no_contrast(relation, self.maker.summary(relation), start.fixed)
        if not reason:
            term = self.maker.term(relation, start, at=self.plan.places[stated])
            flat = [piece.text for piece in term.pieces if piece.low == piece.high]
            if term.held or not flat:
                self.terms[relation] = term
                return True
            reason = f"its term {flat[0]} does not vary"
        self.excluded[relation] = reason
        return False


def _no_contrast(relation: Relation, summary: Summary, held: bool) -> str:
    values = summary.column.values
    if np.isnan(summary.typical):
        return f"{summary.name} is missing for every subject"
    if not held and np.fmin.reduce(values) == np.fmax.reduce(values):
        return f"{summary.name} does not vary"
    if summary.factor and not relation.level and not summary.tested:
        return f"every level of {summary.name} but {summary.reference} is under catCutoff"
    return ""
