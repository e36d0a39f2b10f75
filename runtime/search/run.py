"""Runs the search that a plan describes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from covaria.compiler.errors import Refusal
from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.settings.control import Control, cores
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.adjusted import margins
from covaria.runtime.search.criterion import Criterion, penalty_of
from covaria.runtime.search.exhaustive import exhaustive
from covaria.runtime.search.fitter import Fitter
from covaria.runtime.search.frem import frem
from covaria.runtime.search.full import full
from covaria.runtime.search.lasso import lasso
from covaria.runtime.search.notes import notes
from covaria.runtime.search.results import Memory, Ranked, Recorder, SearchResult
from covaria.runtime.search.retries import BestFits, Found
from covaria.runtime.search.scope import Scope, build_scope
from covaria.runtime.search.state import DeadEnd, Search
from covaria.runtime.search.stepwise import backward, forward, over_choices
from covaria.runtime.search.structures import fitter_of
from covaria.runtime.search.terms import Term
from covaria.runtime.search.variant import Structure, Variant

_PHASES: Mapping[str, Sequence[Callable[[Search], list[Ranked] | None]]] = {
    "scm": (forward, backward),
    "forward": (forward,),
    "backward": (backward,),
    "exhaustive": (exhaustive,),
    "lasso": (lasso,),
    "full": (full,),
    "frem": (frem,),
}


def search_control(control: Control, plan: SearchPlan) -> Control:
    """The control to build a search's problem with: `rxThreads` and `print` act inside each fit."""
    if control.max_outer_iterations == 0:
        cause = "a search compares optima, but maxOuterIterations is 0"
        raise Refusal(cause, "Remove that setting, or run a fit.", plan.at)
    settings = plan.settings
    return replace(
        control,
        threads=max(settings.fit_threads, control.threads),
        print_every=settings.print_every or control.print_every,
    )


def run_search(
    problem: Problem,
    plan: SearchPlan,
    recorder: Recorder | None = None,
    *,
    scope: Scope | None = None,
    workers: int | None = None,
    adjusting: bool = False,
) -> SearchResult:
    """`scope` is `build_scope(plan, problem.table)`, for a caller that has it already.

    `workers` replaces the plan's. `adjusting` also finds each selected relation's margin. A
    numerical failure is reported in the result, never raised.
    """
    scope, settings = scope or build_scope(plan, problem.table), plan.settings
    workers = min(workers or settings.workers, cores())
    fitter = fitter_of(problem, scope, recorder or Memory(), workers)
    best_fits = BestFits(fitter, settings)
    base, valid = best_fits.one(scope.base)
    criterion = Criterion(settings.p_values, penalty_of(settings.criterion, problem.table))
    search = Search(scope, best_fits, criterion, base)
    _announce(search)
    ranking, failure, passed = None, "", {}
    try:
        if not valid:
            raise DeadEnd("base model", base)
        for phase in (over_choices,) if plan.choices else _PHASES[settings.search_type]:
            ranking = phase(search)
        if adjusting and settings.selects:
            passed = margins(search)
    except DeadEnd as end:
        failure = str(end)
        search.decide(None, "failed", failure)
    return SearchResult(
        scope,
        best_fits.known.get(base.variant, base),
        search.current,
        tuple(fitter.attempts),
        tuple(search.candidates),
        tuple(search.decisions),
        tuple(ranking or ()),
        tuple(notes(search, passed)),
        failure,
        passed,
        search.unshrunk,
    )


def fit_terms(
    problem: Problem,
    terms: Iterable[Term],
    recorder: Recorder | None = None,
    start: Mapping[str, float] = {},
    settings: SearchSettings | None = None,
) -> Found:
    """Fits one given set of relations, with a search's retries. `Terms.term` makes the terms."""
    by_relation = {term.relation: term for term in terms}
    fitter = Fitter(Structure(problem, by_relation), recorder or Memory())
    return BestFits(fitter, settings or SearchSettings()).one(Variant.of(by_relation), start=start)


def _announce(search: Search) -> None:
    """Records what was settled before the first test."""
    plan = search.scope.plan
    search.phase = "override"
    for relation, reason in plan.forced_in.items():
        search.decide(relation, "forced_in", reason)
    for relation, reason in plan.forced_out.items():
        search.decide(relation, "forced_out", reason)
    search.phase = "scope"
    for relation in plan.fixed:
        if any(map(relation.covers, search.scope.kept)):
            search.decide(relation, "included", "it is listed in fixedRelations, and never tested")
    for relation, reason in search.scope.excluded.items():
        search.decide(relation, "excluded", reason)
    if plan.settings.search_type == "forward":
        for relation in sorted({*search.scope.included} - {*search.scope.candidates}):
            search.decide(relation, "excluded", "includedRelations need a backward phase")
