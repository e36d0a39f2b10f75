"""The lasso's choice of a bound: by cross-validation (Ribbing and others 2007), or by BIC."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.search.relation import Relation
from covaria.runtime.data.table import Integers
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.criterion import penalty_of
from covaria.runtime.search.fitter import FitRequest, Subset, Task
from covaria.runtime.search.lasso_path import Path, plan_path
from covaria.runtime.search.results import Attempt, Ranked
from covaria.runtime.search.selection import select, winner
from covaria.runtime.search.state import DeadEnd, Search


def lasso(search: Search) -> list[Ranked]:
    search.phase, search.step = "lasso", 1
    path, fitter = plan_path(search), search.best_fits.fitter
    (fits,) = fitter.run([path.follow()])
    validated = search.scope.plan.settings.lasso_select == "cv"
    ranking = _cross_validated(path, fits) if validated else _by_information(path, fits)
    usable = len(ranking) if validated else len(fits)
    if usable < (2 if path.bounds else 1):
        raise DeadEnd("lasso's path", [attempt for attempt in fitter.attempts if attempt.cause][-1])
    best, margin = winner(ranking), search.scope.plan.settings.lasso_margin
    measure = "cross-validated OFV" if validated else "OFV with the BIC's penalty"
    reason = f"the lowest {measure} of {len(ranking)} points on the lasso's path: {best.score:.3f}"
    empty = min(ranking, key=lambda entry: (len(entry.relations), entry.score))
    if best is not empty and empty.score - best.score <= margin:
        best, reason = empty, f"{reason}, which beats no relation by less than lassoMargin"
    select(search, best, reason, best.bound)
    if validated and best.bound:
        shrunk = fitter.one(path.shrunk(fits[best.bound]))
        if shrunk.cause:
            raise DeadEnd("lasso's chosen model", shrunk)
        search.unshrunk, search.current = search.current, shrunk
        search.decide(None, "refitted", f"the final model keeps {shrunk.reason}", best.bound)
    return ranking


def _cross_validated(path: Path, fits: Mapping[float, Attempt]) -> list[Ranked]:
    fitter, count = path.search.best_fits.fitter, path.search.scope.plan.settings.lasso_folds
    problem, table = fitter.root.problem, fitter.root.problem.table
    # By sorted ID: the file's order does not matter, and copies of a subject stay together.
    names, index = np.unique(table.subjects, return_inverse=True)
    fold = np.random.default_rng(problem.control.seed).permutation(names.size)[index] % count

    unaided = replace(problem.model, priors=())  # a fold is judged by its own data

    def subset(label: str, model: Model, members: Integers) -> Subset:
        own = Problem(model, table.take(members), problem.control, problem.targets)
        return Subset(label, own, table.rows_of(members))

    tasks = [
        _validate(
            path,
            subset(f"without fold {k + 1} of {count}", problem.model, np.flatnonzero(fold != k)),
            subset(f"on fold {k + 1} of {count}", unaided, np.flatnonzero(fold == k)),
        )
        for k in np.unique(fold).tolist()
    ]
    folds = fitter.run(tasks)
    totals = {bound: sum(scores.get(bound, inf) for scores in folds) for bound in fits}
    return [
        _ranked(path.search.relations.union(path.entered(fits[bound])), total, bound)
        for bound, total in totals.items()
        if total < inf
    ]


def _validate(path: Path, training: Subset, held_out: Subset) -> Task[dict[float, float]]:
    """The OFV of the subjects held out, by bound."""
    scores = {}
    for bound, fit in (yield from path.follow(training)).items():
        reason = f"lasso at a bound of {bound:g}, {held_out.label}"
        request = FitRequest(fit.variant, fit.result.estimates, reason)
        scores[bound] = (yield request._replace(purpose="validation", subset=held_out)).ofv
    return scores


def _by_information(path: Path, fits: Mapping[float, Attempt]) -> list[Ranked]:
    """Each model on the path is refitted without the bound, whose shrinkage would bias BIC.

    Where several relations enter at once, the models in between are compared too, the largest
    effects entering first.
    """
    search, scope = path.search, path.search.scope
    bounds = {search.relations: 0.0}
    model = search.relations
    for bound, fit in fits.items():
        entered = path.entered(fit)
        model = search.relations | model.intersection(entered)
        for relation in entered:
            model |= {relation}
            bounds.setdefault(model, bound)
    cost, ranking = penalty_of(scope.plan.settings.lasso_select, scope.table) or 0.0, []
    tasks = [search.best_fits.find(search.variant.plus(*m), search.current) for m in bounds]
    for fit in search.valid_fits(tasks):
        model = frozenset(fit.relations)
        score = fit.ofv + cost * sum(
            scope.terms[relation].df for relation in model - search.relations
        )
        ranking.append(_ranked(model, score, bounds[model]))
    return ranking


def _ranked(model: frozenset[Relation], score: float, bound: float) -> Ranked:
    return Ranked(tuple(sorted(model)), score, bound or None)
