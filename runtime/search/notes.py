"""What the summary of a search must say beside its result."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from math import hypot

import numpy as np

from covaria.compiler.model.dependence import dependents
from covaria.compiler.model.families import family_of
from covaria.compiler.model.outcomes import shapes_an_outcome
from covaria.compiler.model.parameters import shapes_a_share
from covaria.compiler.search.relation import Relation
from covaria.runtime.data.table import EventTable
from covaria.runtime.data.values import na_advice
from covaria.runtime.estimate.flip_flop import is_slow
from covaria.runtime.estimate.job import ROUGH_OFV
from covaria.runtime.search.covariates import Summary
from covaria.runtime.search.full import inseparable
from covaria.runtime.search.results import Margin
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Move

FEW_SUBJECTS = 50


def notes(search: Search, margins: Mapping[Relation, Margin]) -> Iterator[str]:
    yield from _failures(search)
    yield from _undetermined(search)
    yield from _swapped(search)
    for relation, margin in margins.items():
        if margin.stand_in:
            yield (
                f"Beside {margin.stand_in}, {relation} has p > 0.01: the effect may be that "
                "covariate's. So its interval that allows for selection reaches 0."
            )
    scope = search.scope
    selects = scope.plan.settings.selects
    yield from _without_etas(search) if selects else inseparable(scope, search.relations)
    frem = scope.plan.settings.search_type == "frem"
    modelled = {r.covariate for r in scope.pool if frem} - {r.covariate for r in scope.start}
    yield from imputations(scope.summaries.values(), scope.table, modelled)
    if any(ROUGH_OFV in test.fit.result.message for test in search.candidates):
        yield (
            f"In some fits {ROUGH_OFV}, so small differences in OFV may reflect local optima. "
            'est = "saem" gives a smoother likelihood for tests.'
        )
    close = {
        str(test.change)
        for test in search.candidates
        if test.delta_ofv is not None
        and abs(test.delta_ofv - test.critical)
        < 2 * hypot(test.fit.result.ofv_error, test.parent.result.ofv_error)
    }
    if close:
        yield (
            "These relations came within the OFV's sampling error of a threshold, so another seed "
            f"may decide otherwise: {'; '.join(sorted(close))}."
        )
    table, etas = search.scope.table, len(search.current.structure.problem.model.etas)
    few = f"under {FEW_SUBJECTS} subjects" if table.n_observed < FEW_SUBJECTS else ""
    sparse = table.n_observations < etas * table.n_observed
    if (few or sparse) and scope.pool and selects:
        yield (
            f"With {few or 'fewer observations per subject than etas'}, the chi-square test may be "
            "inexact. `covaria calibrate` measures its real error rate."
        )


def imputations(
    summaries: Iterable[Summary], table: EventTable, modelled: Collection[str] = ()
) -> Iterator[str]:
    for summary in summaries:
        missing = summary.missing and np.isnan(summary.by_subject[table.observed]).sum()
        if not missing:
            continue
        lack = f"{summary.name} is missing for {missing} of {table.n_observed} subjects"
        typical = f"mode, {summary.reference}" if summary.factor else f"median, {summary.typical:g}"
        if np.isnan(summary.typical):
            yield f"{lack}, so it takes no part."
        elif summary.name in modelled:
            yield f"{lack}. FREM takes those values as unknown, given the other covariates."
        else:
            advice = f" {na_advice(summary.name)}" * bool(summary.column.levels)
            yield (
                f"{lack}. It is imputed as the {typical}, which weakens its effect and lends the "
                f'rest to correlated covariates. searchType "frem" does neither.{advice}'
            )


def _without_etas(search: Search) -> Iterator[str]:
    """An outcome that is seen once, or an event, cannot show an eta."""
    model = search.current.structure.problem.model
    varying = dependents(model.statements, {*model.etas})
    events, table = search.scope.table.events, search.scope.table
    repeated = np.bincount(table.subject[events["scored"]]).max() > 1
    repeated &= all(family_of(endpoint).scale != "event" for endpoint in model.endpoints)
    edits = search.variant.edits
    tested = {r.parameter for r in search.scope.pool if search.scope.has_place(r, edits)}
    tested = {p for p in tested if not shapes_an_outcome(model, p) or repeated}
    tested = {p for p in tested if not shapes_a_share(model, p)}
    if lacking := sorted(tested - varying):
        yield (
            f"Relations were tried on {', '.join(lacking)}, with no eta. Where one does "
            "vary between subjects, false relations enter far more often than their p says. Give "
            "it an eta, or take the threshold from `covaria calibrate`."
        )


def _undetermined(search: Search) -> Iterator[str]:
    """A variant may win by what it cannot estimate, as a lag does with a ka that runs off."""
    final, total = search.current, search.charges.total
    if not (search.scope.plan.choices and final.result.undetermined):
        return
    sound = [fit for fit in search.best_fits.known.values() if not fit.result.undetermined]
    rival = min(sound, key=lambda fit: fit.ofv + total(fit.variant), default=None)
    advice = "No variant that was fitted is free of such estimates."
    if rival:
        behind = rival.ofv + total(rival.variant) - final.ofv - total(final.variant)
        advice = (
            f"The best variant without such estimates is {behind:.1f} behind, and differs by: "
            f"{Move(final.variant, rival.variant).difference}."
        )
    yield (
        f"The data do not determine {', '.join(final.result.undetermined)} in the selected model "
        f"({final.result.message}), so do not report it as it is. {advice}"
    )


def _swapped(search: Search) -> Iterator[str]:
    """A variant without an eta on absorption may win by giving it the eta of elimination."""
    final, problem = search.current, search.current.structure.problem
    if not (search.scope.plan.choices and problem.compiled.layout.plain_oral):
        return
    if is_slow(problem, final.job, final.result.estimates) and not is_slow(problem, final.job, {}):
        yield (
            "In the selected model absorption is slower than elimination, unlike in `ini`. The two "
            "may have changed places: give absorption an eta that is not optional, or bound it."
        )


def _failures(search: Search) -> Iterator[str]:
    failed = [test for test in search.candidates if test.decision == "failed"]
    if failed:
        relations = "; ".join(sorted({str(test.change) for test in failed}))
        yield (
            f"{len(failed)} of {len(search.candidates)} tests failed for want of a valid fit, and "
            f"say nothing of their relations: {relations}."
        )
    attempts = search.best_fits.fitter.attempts
    lost = search.lost + sum(
        bool(a.cause) for a in attempts if a.purpose not in ("model", "profile", "basin")
    )
    if lost:
        yield f"{lost} of the models compared failed for want of a valid fit, and took no part."
