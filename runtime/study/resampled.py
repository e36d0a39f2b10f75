"""Replicates made of a run's own data: subjects drawn again, or covariates moved between them.

Both keep the run's scope, so centres, reference levels and stand-ins for missing values stay as
they were, and an estimate means the same in every replicate.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from covaria.compiler.choices.block import Edits, named_part
from covaria.compiler.errors import Refusal
from covaria.compiler.search.relation import Relation
from covaria.compiler.settings.control import Control
from covaria.runtime.data.table import EventTable, Integers
from covaria.runtime.estimate.intervals import Intervals
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.covariates import changes_in_time
from covaria.runtime.search.results import SearchResult
from covaria.runtime.search.scope import Scope
from covaria.runtime.study.answers import Answers, Pair
from covaria.runtime.study.contrasts import Estimates, re_expressed
from covaria.runtime.study.findings import Findings, Searched
from covaria.runtime.study.replicate import Log, outcome_of, quiet
from covaria.runtime.study.simulator import alone
from covaria.runtime.study.summaries import PROCEDURE
from covaria.runtime.study.thresholds import strongest


@dataclass(eq=False)
class _Resampled:
    scope: Scope
    control: Control
    strata: Sequence[Integers]
    """The subjects of each stratum."""

    def failed(self, reason: str) -> Findings:
        return Findings({PROCEDURE: Searched(reason)})

    def problem(self, table: EventTable) -> Problem:
        plan = self.scope.plan
        return Problem(plan.model, table, alone(self.control), plan.targets, checked=True)


@dataclass(eq=False)
class Bootstrap(_Resampled):
    selected: Sequence[Relation]
    edits: Edits = ()
    """Both as the run ended."""

    @cached_property
    def shown(self) -> dict[Pair, list[Relation]]:
        """Each pair in the shape that the run selected, or else in its first."""
        order, pairs = list(self.scope.plan.shapes), dict[Pair, list[Relation]]()
        ran = {relation.pair for relation in self.selected}
        others = [relation for relation in self.scope.pool if relation.pair not in ran]
        for relation in (*self.selected, *sorted(others, key=lambda r: order.index(r.shape))):
            same = pairs.setdefault(relation.pair, [])
            if not same or same[0].shape == relation.shape:
                same.append(relation)
        return pairs

    def run(self, rng: Generator, log: Log) -> Findings:
        subjects = drawn_subjects(self.strata, rng)
        problem = self.problem(self.scope.table.take(subjects))
        rows = self.scope.table.rows_of(subjects)
        scope = _moved(self.scope, problem.table, rows, self.scope.terms)
        result = log.search(PROCEDURE, problem, replace(scope, readings=scope.readings.take(rows)))
        estimates = {} if result.failure else self._estimates(result)
        return Findings({PROCEDURE: outcome_of(result, estimates=estimates)})

    def _estimates(self, result: SearchResult) -> Estimates:
        """A pair's coefficients are those of its shown shape, whichever shape was selected."""
        final, model = result.final, self.scope.plan.of_edits(self.edits).model
        values, found = final.result.estimates, Estimates()
        if not self.scope.plan.choices or named_part(final.variant.edits) == named_part(self.edits):
            # In another form, a name may mean another thing. An eta that is left out is one of 0.
            found = {edit.name: (0.0, None) for edit in self.edits if edit.name in model.start}
            own = final.structure.problem.model.start
            found |= {n: (values[n], None) for n in final.result.estimated if n in own}
        if _uncentred(final.relations) != _uncentred(self.selected):
            written = {theta for thetas in self.scope.plan.written.values() for theta in thetas}
            moved = {
                theta.name for theta in model.thetas if not (theta.residual or theta in written)
            }
            found = {name: estimate for name, estimate in found.items() if name not in moved}
        for pair, shown in self.shown.items():
            fitted = self._effects([r for r in result.selected if r.pair == pair])
            if fitted and (true := self._effects(shown)):
                found |= re_expressed(fitted, true, Intervals(values))
        return found

    def _effects(self, relations: Sequence[Relation]) -> list[Effect]:
        terms = [self.scope.terms[relation] for relation in relations]
        return [effect for term in terms if not term.held for effect in term.effects]


@dataclass(eq=False)
class Permutation(_Resampled):
    """Candidates read another subject's covariates. The base model reads the subject's own."""

    def __post_init__(self) -> None:
        if not self.scope.pool:
            cause = (
                "only terms in the model's text are tested, and their covariates cannot be moved"
            )
            raise Refusal(cause, "Calibrate by simulation, without permutation.")
        for name in sorted({relation.covariate for relation in self.scope.pool}):
            if changes_in_time(self.scope.table.covariate(name).values, self.scope.table.starts):
                cause = f"{name} changes in time, so it cannot be moved to another subject"
                raise Refusal(cause, "Calibrate by simulation, without permutation.")

    @property
    def answers(self) -> Answers:
        base = {relation.pair for relation in self.scope.start}
        return Answers({}, {r.pair: r for r in self.scope.pool if r.pair not in base})

    def run(self, rng: Generator, log: Log) -> Findings:
        table = self.scope.table
        donors = np.arange(table.n_subjects)
        for stratum in self.strata:
            donors[stratum] = rng.permutation(stratum)
        rows = table.starts[donors][table.subject]
        scope = _moved(self.scope, table, rows, self.scope.pool)
        problem = self.problem(table)
        result = log.search(PROCEDURE, problem, scope)
        test = None if result.failure else strongest(problem, result, self.answers.null, log)
        return Findings({PROCEDURE: outcome_of(result, strongest=test)})


def drawn_subjects(strata: Sequence[Integers], rng: Generator) -> Integers:
    """With replacement, and as many from each stratum as it has."""
    return np.concatenate([rng.choice(stratum, stratum.size) for stratum in strata])


def _uncentred(relations: Sequence[Relation]) -> set[Relation]:
    """Each of these changes whose value a typical value is."""
    return {relation for relation in relations if relation.shape in ("log", "identity")}


def _moved(scope: Scope, table: EventTable, rows: Integers, moving: Collection[Relation]) -> Scope:
    """The scope with these relations' terms taken from other rows."""
    terms = dict(scope.terms)
    for relation in moving:
        terms[relation] = terms[relation].take(rows)
    flat: Mapping[Relation, str] = {
        relation: "its term does not vary among these subjects"
        for relation in scope.pool
        if any(np.ptp(effect.term) == 0 for effect in terms[relation].effects)
    }
    return replace(
        scope,
        plan=quiet(scope.plan),
        table=table,
        terms=terms,
        candidates=tuple(relation for relation in scope.candidates if relation not in flat),
        included=tuple(relation for relation in scope.included if relation not in flat),
        excluded={**scope.excluded, **flat},
    )
