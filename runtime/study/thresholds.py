"""The threshold that holds a search's family-wise rate of false inclusion at a target.

A search on null data selects something exactly when its threshold is looser than the strongest
test that it meets on its way to the empty model. Over replicates, the target's quantile of that
test is the threshold, for the forward and the backward phase alike.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import ceil, exp, floor, sqrt

from covaria.compiler.search.relation import Relation
from covaria.compiler.search.settings import PValues, SearchSettings
from covaria.registry.records import Metric
from covaria.runtime.estimate.job import Z_95
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.criterion import chi_square_critical, chi_square_log_p
from covaria.runtime.search.results import SearchResult
from covaria.runtime.search.run import run_search
from covaria.runtime.study.answers import Pair
from covaria.runtime.study.replicate import Log

PROBE = "threshold"
_NO_P, _NO_PENALTY = 1e-300, 1e9  # that nothing passes


def strongest(
    problem: Problem, result: SearchResult, null: Collection[Pair], log: Log
) -> float | None:
    """The smallest p, the largest OFV per coefficient, or what the lasso's best choice gained."""
    settings = result.scope.plan.settings
    if settings.search_type == "lasso":
        empty = [m.score for m in result.ranking if m.relations == result.base.relations]
        return min(empty) - min(model.score for model in result.ranking) if empty else None
    if result.scope.plan.choices:
        tests = list(_beside_the_final(result, null))
    elif settings.search_type == "exhaustive":
        tests = list(_subsets(result, null))
    else:
        tests = list(_steps(_strictest(problem, result, null, log), null))
    if settings.criterion == "lrt":
        return exp(min((chi_square_log_p(gain, df) for gain, df in tests), default=0.0))
    return max((gain / df for gain, df in tests), default=0.0)


def threshold_metrics(
    values: Sequence[float], settings: SearchSettings, target: float, row: Metric
) -> Iterator[Metric]:
    """A new value falls before the k-th of R with probability k / (R + 1), whatever its law."""
    kind = "p" if settings.criterion == "lrt" else "penalty"
    name = f"threshold_{'margin' if settings.search_type == 'lasso' else kind}"
    by_p = name == "threshold_p"
    ordered, n = sorted(values, reverse=not by_p), len(values)
    rank, spread = floor(target * (n + 1) + 1e-9), Z_95 * sqrt(n * target * (1 - target))
    ends = [floor(rank - spread), ceil(rank + spread)][:: 1 if by_p else -1]
    value, lower, upper = (ordered[k - 1] if 1 <= k <= n else None for k in (rank, *ends))
    se = None if lower is None or upper is None else (upper - lower) / (2 * Z_95)
    yield row._replace(metric=name, value=value, mc_se=se, n=n)
    yield row._replace(metric=f"{name}_lower", value=lower, n=n)
    yield row._replace(metric=f"{name}_upper", value=upper, n=n)
    if by_p:
        critical = chi_square_critical(value, 1) if value else None
        yield row._replace(metric="threshold_delta_ofv", value=critical, n=n)


def _strictest(
    problem: Problem, result: SearchResult, null: Collection[Pair], log: Log
) -> SearchResult:
    """The search with thresholds that nothing passes, unless its first step shows the same."""
    scope, settings = result.scope, result.scope.plan.settings
    kept = scope.kept | {relation for relation in scope.start if relation.pair not in null}
    plain = settings.search_type == "scm" and not scope.included and scope.start == kept
    if plain or settings.search_type == "forward":
        return replace(
            result, candidates=tuple(c for c in result.candidates if c.phase == "forward")
        )
    criterion = "lrt" if settings.criterion == "lrt" else _NO_PENALTY
    plan = replace(
        scope.plan, settings=replace(settings, criterion=criterion, p_values=PValues(_NO_P, _NO_P))
    )
    log.procedure = PROBE
    return run_search(problem, plan, log, scope=replace(scope, plan=plan, kept=kept))


def _steps(result: SearchResult, null: Collection[Pair]) -> Iterable[tuple[float, int]]:
    for test in result.candidates:
        met = test.decision == "dropped" or (test.phase, test.step) == ("forward", 1)
        if met and test.df and test.delta_ofv is not None and test.relation.pair in null:
            yield test.delta_ofv, test.df


def _beside_the_final(result: SearchResult, null: Collection[Pair]) -> Iterable[tuple[float, int]]:
    """A threshold that strict would also move the choices. So this is for relations alone, tested
    on the choices that the search made."""
    for test in result.candidates:
        beside = result.final.variant in (test.parent.variant, test.fit.variant)
        single = isinstance(test.change, Relation) and test.change.pair in null
        if beside and single and test.delta_ofv is not None:
            yield test.delta_ofv, test.df


def _subsets(result: SearchResult, null: Collection[Pair]) -> Iterable[tuple[float, int]]:
    """A subset's gain, shared among its relations in proportion to their degrees of freedom."""
    for attempt in result.attempts:
        added = set(attempt.relations) - set(result.base.relations)
        if attempt.purpose == "model" and not attempt.cause and any(r.pair in null for r in added):
            sizes = [result.scope.terms[relation].df for relation in added]
            for df in set(sizes):
                yield (result.base.ofv - attempt.ofv) * df / sum(sizes), df
