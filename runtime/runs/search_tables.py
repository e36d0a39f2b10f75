"""A search's tests in runSCM's columns."""

from collections.abc import Sequence

from covaria.compiler.model.parameters import eta_of
from covaria.runtime.search.results import Candidate, SearchResult
from covaria.runtime.search.scope import Scope

COLUMNS = (
    *("step", "covar", "var", "shape", "objf", "deltObjf", "AIC", "BIC", "numParams", "qchisqr"),
    *("pchisqr", "included", "searchType", "covNames", "covarEffect", "bsvReduction"),
)
_INCLUDED = {"added": "yes", "rejected": "no"}


def table_rows(scope: Scope, tests: Sequence[Candidate]) -> list[tuple[object, ...]]:
    """One row of COLUMNS for each test."""
    parameters = {test.relation.parameter for test in tests}
    etas = {parameter: eta_of(scope.plan.model, parameter) for parameter in parameters}
    return [_row(scope, test, etas[test.relation.parameter]) for test in tests]


def deciding_tests(result: SearchResult) -> list[Candidate]:
    """The test that each step's decision rests on."""
    decided = {(d.phase, d.step, d.relation, d.decision) for d in result.decisions}
    return [c for c in result.candidates if (c.phase, c.step, c.relation, c.decision) in decided]


def bsv_reduction(test: Candidate, eta: str | None) -> float | None:
    """The percentage fall in an eta's variance, from the smaller model to the larger."""
    if eta is None or test.delta_ofv is None:
        return None
    before, after = test.smaller.result.estimates[eta], test.larger.result.estimates[eta]
    return 100 * (1 - after / before) if before else None


def _row(scope: Scope, test: Candidate, eta: str | None) -> tuple[object, ...]:
    relation, fit, valid = test.relation, test.fit.result, test.delta_ofv is not None
    names = list(scope.terms[relation].start)
    effects = [test.larger.result.estimates[name] for name in names if valid]
    return (
        *(test.step, relation.label, relation.parameter, relation.shape, test.ofv, test.delta_ofv),
        *((fit.aic, fit.bic, len(fit.estimated)) if valid else (None, None, None)),
        *(test.critical, test.p, _INCLUDED.get(test.decision, test.decision), test.phase),
        ";".join(names),
        effects[0] if len(effects) == 1 else ";".join(map(repr, effects)),
        bsv_reduction(test, eta),
    )
