"""Runs the search that a plan describes."""

from covaria.compiler.search_plan import SearchPlan
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.results import Recorder, SearchResult
from covaria.runtime.search.scope import Scope


def run_search(
    problem: Problem,
    plan: SearchPlan,
    recorder: Recorder | None = None,
    *,
    scope: Scope | None = None,
    workers: int | None = None,
) -> SearchResult:
    """`scope` is `build_scope(plan, table)`, for a caller that has it already.

    `workers` replaces the plan's. A numerical failure is reported in the result, never raised.
    """
    raise NotImplementedError
