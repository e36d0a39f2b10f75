"""Estimates and intervals that allow for the search having selected the relation.

A relation is selected only if its estimate lies beyond a threshold, so that estimate is a normal
variable with the middle cut out. Inverting that distribution gives a median-unbiased estimate and
an interval that covers among the searches that select it (Zhong and Prentice 2008).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import copysign, erfc, inf, sqrt

import numpy as np

from covaria.compiler.search.relation import Relation
from covaria.runtime.estimate.intervals import Ends, Intervals
from covaria.runtime.estimate.job import Z_95
from covaria.runtime.search.criterion import chi_square_critical, penalty_of
from covaria.runtime.search.listing import term_correlation
from covaria.runtime.search.results import Attempt, Margin, SearchResult
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Variant

RIVAL = 0.4
"""The correlation of two terms, from which one may have been selected for the other's effect."""
TOLD_APART = chi_square_critical(0.01, 1)
"""The OFV that a relation must still explain beside such a rival, for the effect to be its own."""


def margins(search: Search) -> dict[Relation, Margin]:
    """A stepwise search has made most of these fits already."""
    final, found = search.unshrunk or search.current, {}

    def explained(relation: Relation, larger: Variant) -> float | None:
        tasks = [search.best_fits.find(v, final) for v in (larger.minus(relation), larger)]
        without, within = search.best_fits.fitter.run(tasks)
        return without.attempt.ofv - within.attempt.ofv if without.valid and within.valid else None

    for relation in sorted({*final.relations} - search.scope.untested):
        rivals = _rivals(search, relation, final.relations)
        beside = {r: explained(relation, final.variant.plus(r)) or 0.0 for r in rivals}
        closest = min(beside, key=beside.__getitem__, default=None)
        stand_in = closest if closest and beside[closest] < TOLD_APART else None
        margin = explained(relation, final.variant), _critical(search, relation)
        found[relation] = Margin(*margin, stand_in)
    return found


def plain_and_adjusted(
    result: SearchResult, intervals_of: Callable[[Attempt], Intervals]
) -> tuple[Intervals, Intervals]:
    """Of the final model. The second has an interval only where selection was allowed for.

    The lasso's estimates are no optimum, so they take the errors and intervals of their free fit.
    """
    free, own = intervals_of(result.unshrunk or result.final), result.final.result.estimates
    reaching = {
        k: (min(lower, own[k]), max(upper, own[k])) for k, (lower, upper) in free.ends.items()
    }
    estimates, ends = dict(free.estimates), {}
    for relation, margin in result.margins.items():
        names = result.final.structure.terms[relation].start
        for name in filter(free.ends.__contains__, names):
            found = adjusted(estimates[name], free.ends[name], margin, alone=len(names) == 1)
            estimates[name], ends[name] = found
    plain = replace(free, estimates=own, ends=reaching)
    return plain, replace(free, estimates=estimates, ends=ends)


def adjusted(value: float, ends: Ends, margin: Margin, alone: bool = True) -> tuple[float, Ends]:
    """Selection exaggerates, so only the estimate and the end nearer 0 move.

    The threshold is where the estimate would have explained just enough. Beside the other
    coefficients of its relation, it need only explain what they leave.
    """
    sign, size = copysign(1.0, value), abs(value)
    near, far = sorted(sign * end for end in ends)
    if 0 < (se := (size - near) / Z_95) < inf and size:
        z = size / se
        explained = z * z if margin.explained is None else max(margin.explained, 1e-12)
        own = explained if alone else min(explained, z * z)
        cut = z * sqrt(min(max(margin.critical - (explained - own), 0.0) / own, 1.0))
        size, near = se * _mean(z, cut, 0.5), min(near, se * _mean(z, cut, 0.025))
    if margin.stand_in:
        near = min(near, 0.0)
    return sign * size, (near, far) if sign > 0 else (-far, -near)


def _mean(z: float, cut: float, share: float) -> float:
    """The mean at which this share of the normal values beyond -cut and cut lie above z."""
    low, high = -2 * Z_95, z + 1
    for _ in range(50):
        mean = (low + high) / 2
        above, *tails = (erfc(x / sqrt(2)) for x in (z - mean, cut - mean, cut + mean))
        low, high = (mean, high) if above <= share * sum(tails) else (low, mean)
    return round(high, 10)


def _critical(search: Search, relation: Relation) -> float:
    """The OFV that it had to explain. Cross-validation asks about as much as AIC."""
    scope = search.scope
    settings, df = scope.plan.settings, scope.terms[relation].df
    if settings.search_type == "lasso":
        rule = "aic" if settings.lasso_select == "cv" else settings.lasso_select
        return df * (penalty_of(rule, scope.table) or 0.0) + settings.lasso_margin
    entered = any(d.relation == relation and d.phase == "forward" for d in search.decisions)
    phases = [True] * entered + [False] * (settings.search_type != "forward")
    asked = (search.charges.relation(relation, search.variant.edits, df, way) for way in phases)
    return max(asked, default=0.0)


def _rivals(search: Search, relation: Relation, model: tuple[Relation, ...]) -> Iterator[Relation]:
    """The candidates with another covariate that could take its place on its parameter."""
    scope = search.scope
    for rival in scope.pool:
        other = rival.parameter == relation.parameter and rival.pair != relation.pair
        if other and rival not in model and scope.admits(model, rival):
            own, its = scope.terms[relation].effects, scope.terms[rival].effects
            cross = term_correlation([*own, *its], scope.table)[: len(own), len(own) :]
            if np.abs(cross).max(initial=0) >= RIVAL:
                yield rival
