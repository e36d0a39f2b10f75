"""Clinical relevance: by what factor each covariate changes a quantity, and how surely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isclose
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.coefficients import parameters_reading
from covaria.compiler.model.dependence import LINCMT_AMOUNTS, dependents
from covaria.compiler.model.outcomes import ratio_scale
from covaria.compiler.search.relation import Relation, read_relation, relation_named
from covaria.compiler.settings.data import EVENT_COLUMNS
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.walk import assigned
from covaria.registry.records import Candidate, Covariance, Fit, Parameter
from covaria.runtime.analysis.comparisons import EXPOSURES, Comparisons, Value, coded
from covaria.runtime.analysis.ratios import Factor, Quantity, exposure, factors, parameter
from covaria.runtime.analysis.subjects import summaries
from covaria.runtime.data.items import ADDED_ITEMS
from covaria.runtime.estimate.intervals import Ends, Intervals
from covaria.runtime.estimate.job import Uncertainty
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.stored import Stored
from covaria.runtime.search.covariates import Summary
from covaria.runtime.search.run import run_search
from covaria.runtime.search.terms import Terms


class Ratio(NamedTuple):
    """A typical subject's quantity at one value of a covariate, over that at its reference."""

    relation: str
    selected: bool
    point: str
    value: Value
    reference: Value
    ratio: float | None
    lower: float | None
    upper: float | None
    verdict: str
    fit_id: str | None
    """The recorded fit whose estimates give it."""
    kind: str = "ratio"
    """Or, for an outcome's parameter, a hazard ratio, an odds ratio or a rate ratio."""
    adjusted: float | None = None
    adjusted_lower: float | None = None
    adjusted_upper: float | None = None
    """Allowing for selection, where the search selected what it rests on."""


def verdict(lower: float | None, upper: float | None, band: tuple[float, float]) -> str:
    if lower is None or upper is None:
        return "no interval"
    if band[0] <= lower and upper <= band[1]:
        return "within the band"
    return "outside the band" if upper < band[0] or lower > band[1] else "inconclusive"


@dataclass(frozen=True, eq=False)
class Relevance:
    """A relation without a shape stands for all that a covariate does to a quantity."""

    stored: Stored
    final: Fitted
    asked: Comparisons
    recorded: bool = True
    """`final` is the run's own."""

    def __post_init__(self) -> None:
        self.asked.check(self._summaries)
        model = self.final.model
        moving = dependents(model.statements, {*model.states, LINCMT_AMOUNTS})
        known = [
            *EXPOSURES,
            *dict.fromkeys(v for v in assigned(model.statements) if v not in moving),
        ]
        for name in self.asked.quantities:
            if name not in known:
                remedy = f"{nearest(name, known)}It has {', '.join(known)}."
                raise Refusal(f"the model has no parameter {name}", remedy)

    @cached_property
    def selected(self) -> list[Relation]:
        """The final model's relations, and then what else its text makes of a covariate."""
        model, written = self.final.model, self.final.inputs.spec.model
        described = self._summaries.keys() - {*EVENT_COLUMNS, *ADDED_ITEMS}
        columns = [name for name in model.covariates if name.lower() in described]
        if quantities := self.asked.quantities:
            return [Relation(quantity, "", name) for quantity in quantities for name in columns]
        thetas = (theta.name for theta in written.thetas if theta.name in model.start)
        named = {relation_named(name, written, self._terms.shapes) for name in thetas}
        known = (r for r in named if r and r.covariate.lower() in self._summaries)
        added = self.final.attempt.relations
        found = sorted({*added, *(r for r in known if not any(a.covers(r) for a in added))})
        others = (
            Relation(p, "", name) for name in columns for p in parameters_reading(written, name)
        )
        kept = {relation.pair for relation in found} | {r.pair for r in named if r}
        return found + sorted(relation for relation in others if relation.pair not in kept)

    @cached_property
    def rejected(self) -> list[Relation]:
        """The strongest first, by the last test of each."""
        if self.asked.quantities or not self.recorded:
            return []
        tests = {t.relation: t.log_p or 0.0 for t in self.stored.rows(Candidate) if t.edits is None}
        others = {read_relation(parse_expression(text)) for text in tests} - {*self.selected}
        return sorted(others, key=lambda relation: (tests[str(relation)], relation))

    def of_full_model(self) -> "Relevance":
        """With all of the search's candidates at once. It is fitted now, and not recorded."""
        inputs = self.final.inputs
        if self.stored.run.kind != "scm" or not inputs.plan:
            raise Refusal(f"run {self.stored.run_id} has no candidates", "Name a search.")
        if not inputs.plan.settings.selects:
            return self
        settings = replace(inputs.plan.settings, search_type="full", verbose=False)
        scope = replace(inputs.scope, plan=replace(inputs.plan, settings=settings))
        result = run_search(inputs.problem, scope.plan, scope=scope)
        if result.failure:
            raise Refusal(result.failure.removesuffix("."), "Search fewer candidates.")
        return replace(self, final=Fitted(inputs, result.final), recorded=False)

    def ratios(self, relations: Sequence[Relation]) -> Iterator[Ratio]:
        for relation in relations:
            chosen = relation in self.selected
            fitted = self.final if chosen else self._nearest(relation)
            summary, centre, points = self._compared(relation, fitted)
            label = str(relation) if relation.shape else f"{relation.parameter} ~ {summary.name}"
            kind = ratio_scale(self.final.model, relation.parameter).title
            rows = [
                Ratio(label, chosen, *p, centre, *Factor(), "no valid fit", None, kind)
                for p in points
            ]
            if fitted and rows:
                values = [coded(summary, x) for x in (centre, *(row.value for row in rows))]
                rows = self._estimated(rows, fitted, self._quantity(fitted, relation, values))
            if relation.shape or not all(isclose(r.ratio or 0, 1, rel_tol=1e-6) for r in rows):
                yield from rows
            elif self.asked.quantities:
                # The model rules an effect out, which the data do not show.
                yield from (Ratio(*r[:6], None, None, "no interval", *r[9:11]) for r in rows)

    def _compared(
        self, relation: Relation, fitted: Fitted | None
    ) -> tuple[Summary, Value, list[tuple[str, Value]]]:
        summary = self._summaries[relation.covariate.lower()]
        levels = list(summary.counts)
        if relation.shape:
            summary = self._terms.summary(relation)
            levels = [relation.level] if relation.level else summary.tested
        model = (relation, *(fitted.attempt.relations if fitted else ()), *self.selected)
        centre = self.asked.centre(summary, {r.level for r in model if r.pair == relation.pair})
        points = self.asked.points(summary, centre, levels)
        if relation.level and centre != relation.level:
            points = [point for point in points if point[1] == relation.level]
        return summary, centre, points

    def _quantity(self, fitted: Fitted, relation: Relation, values: list[float]) -> Quantity:
        """The other covariates are held at their references."""
        asked, inputs = self.asked, fitted.inputs
        columns = {
            key: np.full(
                len(values), coded(s, asked.centre(s)) if s.counts or not s.factor else np.nan
            )
            for key, s in self._summaries.items()
        }
        columns[relation.covariate.lower()] = np.array(values)
        if asked.regimen and relation.parameter in EXPOSURES:
            return exposure(fitted, relation.parameter, columns, asked)
        return parameter(fitted.model, inputs.problem.table, relation.parameter, columns)

    def _estimated(self, rows: list[Ratio], fitted: Fitted, quantity: Quantity) -> list[Ratio]:
        plain, adjusted = self._intervals if fitted is self.final else (fitted.intervals, None)
        found = factors(quantity, len(rows), fitted.model, plain)
        others = factors(quantity, len(rows), fitted.model, adjusted) if adjusted else found
        source = f"{self.stored.run_id}-{fitted.attempt.id}" if self.recorded else None
        made = []
        for row, own, other in zip(rows, found, others, strict=True):
            moved = own.lower is not None and other != own
            judged = verdict(*other[1:], self.asked.band) if own.ratio else "no ratio"
            made.append(
                Ratio(*row[:5], *own, judged, source, row.kind, *(other if moved else Factor()))
            )
        return made

    @cached_property
    def _intervals(self) -> tuple[Intervals, Intervals | None]:
        """The final model's, plain and allowing for selection. Format 1 stored only Wald's."""
        rows = [row for row in self.stored.rows(Parameter) if row.role == "final" and row.method]
        if not (rows and self.recorded):
            return self.final.intervals, None
        (found,) = (row for row in self.stored.rows(Covariance) if row.fit == self.final.attempt.id)
        matrix = np.array(found.matrix, dtype=float).reshape(len(found.se), len(found.se))
        estimates = self.final.attempt.result.estimates
        ends = {row.name: _ends(row.lower, row.upper) for row in rows}
        plain = Intervals(estimates, ends, Uncertainty(tuple(found.se), matrix))
        moved = {row.name: row.adjusted for row in rows if row.adjusted is not None}
        wider = {r.name: _ends(r.adjusted_lower, r.adjusted_upper) for r in rows if r.name in moved}
        adjusted = replace(plain, estimates={**estimates, **moved}, ends=ends | wider)
        return plain, adjusted if moved else None

    @cached_property
    def _terms(self) -> Terms:
        table, plan = self.final.inputs.problem.table, self.final.inputs.plan
        return Terms(table, plan.settings, plan.shapes) if plan else Terms(table)

    @cached_property
    def _summaries(self) -> dict[str, Summary]:
        return summaries(self.final.inputs)

    def _nearest(self, relation: Relation) -> Fitted | None:
        """The valid fit with this relation that differs least from the final model."""
        final = set(map(str, self.final.attempt.relations))
        edits = {edit.name: edit.value for edit in self.final.attempt.variant.edits}
        used = {test.fit for test in self.stored.rows(Candidate) if test.decision != "failed"}
        fits = [
            fit
            for fit in self.stored.rows(Fit)
            if str(relation) in fit.relations
            and (fit.purpose, fit.edits or {}) == ("model", edits)
            and (not fit.cause or fit.fit in used)  # One that passed maxDeltaOFV may have served.
        ]
        best = min(fits, key=lambda f: (len(final ^ set(f.relations)), f.ofv), default=None)
        return best and Fitted.of(self.final.inputs, best, self.stored)


def _ends(lower: float | None, upper: float | None) -> Ends:
    return -inf if lower is None else lower, inf if upper is None else upper
