"""Clinical relevance: by what factor each relation changes its parameter, and how surely."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.outcomes import ratio_scale
from covaria.compiler.search.relation import Relation, relation_named
from covaria.registry.records import Candidate, Covariance, Fit
from covaria.runtime.analysis.typical import Values, typical
from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.job import Z_95, Uncertainty
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.stored import Stored
from covaria.runtime.search.covariates import Summary, continuous, factor
from covaria.runtime.search.terms import Terms

BAND = (0.8, 1.25)
PERCENTILES = {"5th percentile": 5, "95th percentile": 95}
_RATIOS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "value": lambda a, b: a / b,
    "exp": lambda a, b: np.exp(a - b),
    "odds": lambda a, b: a * (1 - b) / (b * (1 - a)),
}
_STEP = 1e-4
_ROUNDING = 1e-12


class Ratio(NamedTuple):
    """A typical subject's parameter at one value of a covariate, over that at its reference."""

    relation: str
    selected: bool
    point: str
    value: float | str
    reference: float | str
    ratio: float | None
    lower: float | None
    upper: float | None
    verdict: str
    fit_id: str | None
    """The recorded fit whose estimates give it."""
    kind: str = "ratio"
    """Or, for an outcome's parameter, a hazard ratio, an odds ratio or a rate ratio."""


def checked_band(band: Sequence[float]) -> tuple[float, float]:
    if len(band) != 2 or not 0 < band[0] < 1 < band[1] < inf:
        cause = f"the band is {' to '.join(f'{end:g}' for end in band)}"
        raise Refusal(cause, "Give a ratio between 0 and 1 and one over 1, such as 0.8 and 1.25.")
    return band[0], band[1]


def verdict(lower: float | None, upper: float | None, band: tuple[float, float]) -> str:
    if lower is None or upper is None:
        return "no interval"
    if band[0] <= lower and upper <= band[1]:
        return "within the band"
    return "outside the band" if upper < band[0] or lower > band[1] else "inconclusive"


@dataclass(frozen=True, eq=False)
class Relevance:
    stored: Stored
    final: Fitted
    band: tuple[float, float]

    @cached_property
    def selected(self) -> list[Relation]:
        """With those that the model's text holds under the names of their coefficients."""
        model, terms = self.final.inputs.spec.model, self._terms
        written = {
            relation_named(theta.name, model, terms.shapes)
            for theta in model.thetas
            if theta.name in self.final.model.start
        }
        known = (r for r in written if r and r.covariate.lower() in terms.table.covariates)
        added = self.final.attempt.relations
        return sorted({*added, *(r for r in known if not any(a.covers(r) for a in added))})

    @cached_property
    def rejected(self) -> list[Relation]:
        """The strongest first, by the last test of each."""
        tests = {test.relation: test.log_p or 0.0 for test in self.stored.rows(Candidate)}
        terms = self.final.inputs.scope.terms if tests else {}
        others = [r for r in terms if str(r) in tests and r not in self.selected]
        return sorted(others, key=lambda relation: (tests[str(relation)], relation))

    def ratios(self, relations: Sequence[Relation]) -> Iterator[Ratio]:
        for relation in relations:
            chosen = relation in self.selected
            fitted = self.final if chosen else self._nearest(relation)
            summary = self._terms.summary(relation)
            others = fitted.attempt.relations if fitted else ()
            reference, points = _points(relation, summary, [*others, *self.selected])
            for point, value in points:
                where = str(relation), chosen, point, value, reference
                if not fitted:
                    yield Ratio(*where, None, None, None, "no valid fit", None)
                    continue
                ends = [
                    summary.value_of(x) if isinstance(x, str) else x for x in (value, reference)
                ]
                ratio, lower, upper = self._estimate(fitted, relation, np.array(ends)[:, None])
                source = f"{self.stored.run_id}-{fitted.attempt.id}"
                judged, kind = (
                    verdict(lower, upper, self.band),
                    ratio_scale(fitted.model, relation.parameter),
                )
                yield Ratio(*where, ratio, lower, upper, judged, source, kind.title)

    @cached_property
    def _terms(self) -> Terms:
        table, plan = self.final.inputs.problem.table, self.final.inputs.plan
        return Terms(table, plan.settings, plan.shapes) if plan else Terms(table)

    @cached_property
    def _references(self) -> dict[str, float]:
        """Where the other covariates are held."""
        table, inputs = self._terms.table, self.final.inputs
        summaries = [
            factor(key, column, table.starts, 0)
            if column.levels or np.unique(column.values).size <= 2
            else continuous(key, column, table.starts, None)
            for key, column in table.covariates.items()
        ]
        summaries += inputs.scope.summaries.values() if inputs.plan else ()
        return {summary.name.lower(): summary.center for summary in summaries}

    def _nearest(self, relation: Relation) -> Fitted | None:
        """The valid fit with this relation that differs least from the final model."""
        final = set(map(str, self.final.attempt.relations))
        used = {test.fit for test in self.stored.rows(Candidate) if test.decision != "failed"}
        fits = [
            fit
            for fit in self.stored.rows(Fit)
            if str(relation) in fit.relations
            and fit.purpose == "model"
            and (not fit.cause or fit.fit in used)  # One that passed maxDeltaOFV may have served.
        ]
        best = min(fits, key=lambda f: (len(final ^ set(f.relations)), f.ofv), default=None)
        return best and Fitted.of(self.final.inputs, best, self.stored)

    def _covariance(self, fitted: Fitted) -> Uncertainty:
        for row in self.stored.rows(Covariance):
            if row.fit == fitted.attempt.id:
                matrix = np.array(row.matrix, dtype=float).reshape(len(row.se), len(row.se))
                return Uncertainty(tuple(row.se), matrix)
        return fitted.uncertainty

    def _estimate(
        self, fitted: Fitted, relation: Relation, ends: Floats
    ) -> tuple[float | None, float | None, float | None]:
        """The ratio at the estimates, and at the ends of Wald's interval for it.

        With g the ratio's gradient and S the covariance, those are at the estimates plus or minus
        z S g / sqrt(g' S g). For one coefficient, they are the ends of its own interval.
        """
        model, result = fitted.model, fitted.attempt.result
        names = [theta.name for theta in model.thetas]
        start = np.array([theta.start for theta in model.thetas])[:, None]
        covariates: Values = {**self._references, relation.covariate.lower(): ends}

        scale = ratio_scale(model, relation.parameter).of

        def ratio(shifts: Floats) -> Floats:
            thetas = dict(zip(names, start + shifts, strict=True))
            values = typical(model, self._terms.table, thetas, covariates)[relation.parameter]
            at, reference = np.broadcast_to(values, (2, shifts.shape[1]))
            with np.errstate(all="ignore"):
                return np.asarray(_RATIOS[scale](at, reference))

        estimate = float(ratio(0 * start)[0])
        if not (isfinite(estimate) and estimate > 0):
            return None, None, None
        steps = np.diag(_STEP * np.abs(start[:, 0]).clip(min=0.01))
        change = (ratio(steps) - ratio(-steps)) / estimate
        gradient = {
            name: change[i] / (2 * steps[i, i])
            for i, name in enumerate(names)
            if name in result.estimated and not abs(change[i]) < _ROUNDING
        }
        shift = _wald_shift(gradient, self._covariance(fitted), names)
        if shift is None:
            return estimate, None, None
        # A proportional factor's interval can reach past 0, where the model has no value.
        lower, upper = ratio(np.outer(shift, [-1, 1])).tolist()
        return estimate, lower if lower > 0 else 0.0, upper if upper > 0 else inf


def _wald_shift(
    gradient: Mapping[str, float], found: Uncertainty, names: Sequence[str]
) -> Floats | None:
    if found.covariance is None or not gradient or not gradient.keys() <= set(found.names):
        return None
    g = np.array([gradient.get(name, 0.0) for name in found.names])
    variance = g @ found.covariance @ g
    if not variance > 0:
        return None
    shift = dict(zip(found.names, Z_95 * found.covariance @ g / variance**0.5, strict=True))
    return np.array([shift.get(name, 0.0) for name in names])


def _points(
    relation: Relation, summary: Summary, model: Sequence[Relation]
) -> tuple[float | str, list[tuple[str, float | str]]]:
    """The reference, and the values that are compared with it."""
    if summary.factor:
        named = {r.level for r in (relation, *model) if r.pair == relation.pair}
        reference = max(summary.counts, key=lambda k: (k not in named, summary.counts[k]))
        levels = [relation.level] if relation.level else summary.tested
        return reference, [("level", level) for level in levels]
    values = summary.by_subject[~np.isnan(summary.by_subject)]
    points = {name: float(np.percentile(values, q)) for name, q in PERCENTILES.items()}
    if set(points.values()) == {summary.center}:
        every = summary.column.values
        points = {"lowest": float(np.nanmin(every)), "highest": float(np.nanmax(every))}
    return summary.center, [(name, x) for name, x in points.items() if x != summary.center]
