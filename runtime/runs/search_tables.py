"""A search's tests in runSCM's columns."""

from collections.abc import Sequence
from functools import cache

from covaria.compiler.model.parameters import eta_of
from covaria.compiler.search.relation import Relation
from covaria.runtime.search.results import Candidate, SearchResult

COLUMNS = (
    *("step", "covar", "var", "shape", "objf", "deltObjf", "AIC", "BIC", "numParams", "qchisqr"),
    *("pchisqr", "included", "searchType", "covNames", "covarEffect", "bsvReduction"),
)
_INCLUDED = {"added": "yes", "rejected": "no"}


def table_rows(tests: Sequence[Candidate]) -> list[tuple[object, ...]]:
    """One row of COLUMNS for each test."""
    eta = cache(lambda structure, parameter: eta_of(structure.problem.model, parameter))
    return [
        _row(
            test,
            eta(test.fit.structure, test.change.parameter)
            if isinstance(test.change, Relation)
            else None,
        )
        for test in tests
    ]


def deciding_tests(result: SearchResult) -> list[Candidate]:
    """The test that each step's decision rests on."""
    decided = {(d.phase, d.step, d.relation, d.decision) for d in result.decisions}
    return [c for c in result.candidates if (c.phase, c.step, c.change, c.decision) in decided]


def bsv_reduction(test: Candidate, eta: str | None) -> float | None:
    """The percentage fall in an eta's variance, from the smaller model to the larger."""
    if eta is None or test.delta_ofv is None:
        return None
    before, after = test.smaller.result.estimates[eta], test.larger.result.estimates[eta]
    return 100 * (1 - after / before) if before else None


def _row(test: Candidate, eta: str | None) -> tuple[object, ...]:
    """A move has its text for `covar`, and the parameters that it brings for coefficients."""
    change, fit, valid = test.change, test.fit.result, test.delta_ofv is not None
    if isinstance(change, Relation):
        what = change.label, change.parameter, change.shape
        names = list(test.larger.structure.terms[change].start)
    else:
        what = str(change), "", ""
        names = [n for n in test.larger.result.estimated if n not in test.smaller.result.estimates]
    effects = [test.larger.result.estimates[name] for name in names if valid]
    return (
        *(test.step, *what, test.ofv, test.delta_ofv),
        *((fit.aic, fit.bic, len(fit.estimated)) if valid else (None, None, None)),
        *(test.critical, test.p, _INCLUDED.get(test.decision, test.decision), test.phase),
        ";".join(names),
        effects[0] if len(effects) == 1 else ";".join(map(repr, effects)),
        bsv_reduction(test, eta),
    )
