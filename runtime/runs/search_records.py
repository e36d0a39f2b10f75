"""A search's attempts, candidates and decisions as records, and a stored fit as a result again."""

from collections.abc import Iterator
from math import inf, nan
from typing import cast

from covaria.registry import records
from covaria.runtime.estimate.job import FitResult, Status, Uncertainty
from covaria.runtime.search.results import Attempt, Candidate, Decision
from covaria.runtime.search.scope import Scope


def fit_record(attempt: Attempt, defaults: dict[str, float]) -> records.Fit:
    """`defaults` is the model's `start`, for the names that the job leaves out."""
    result, start = attempt.result, attempt.job.start
    return records.Fit(
        attempt.id,
        result.status,
        result.ofv,
        result.aic,
        result.bic,
        tuple(map(str, attempt.relations)),
        {name: start.get(name, defaults.get(name, 0.0)) for name in result.estimates},
        result.estimates,
        tuple(name for name in result.estimates if name not in result.estimated),
        result.n_observations,
        result.n_censored,
        result.ofv_error,
        result.evaluations,
        result.seconds,
        attempt.purpose,
        attempt.number,
        attempt.reason or None,
        result.message or None,
        attempt.cause or None,
        attempt.message or None,
    )


def fit_result(fit: records.Fit) -> FitResult:
    return FitResult(
        cast(Status, fit.status),
        fit.ofv,
        {name: nan if value is None else value for name, value in fit.estimates.items()},
        tuple(name for name in fit.estimates if name not in fit.fixed),
        fit.n_observations,
        fit.n_censored,
        fit.message or "",
        inf if fit.ofv_error is None else fit.ofv_error,
        fit.evaluations,
        fit.seconds,
    )


def covariance_record(fit: int, found: Uncertainty) -> records.Covariance:
    matrix = () if found.covariance is None else tuple(found.covariance.ravel().tolist())
    message = found.message or None
    return records.Covariance(fit, found.se, matrix, found.condition_number, message, found.seconds)


def candidate_record(test: Candidate) -> records.Candidate:
    return records.Candidate(
        test.phase,
        test.step,
        str(test.relation),
        test.status,
        test.ofv,
        test.delta_ofv,
        test.df,
        test.p,
        test.decision,
        test.fit.id,
        test.parent.id,
        test.log_p,
        test.critical,
    )


def decision_record(decision: Decision) -> records.Decision:
    return records.Decision(
        decision.phase,
        decision.step,
        str(decision.relation) if decision.relation else None,
        decision.decision,
        decision.threshold,
        decision.reason,
        decision.fit.id if decision.fit else None,
    )


def covariate_records(scope: Scope) -> Iterator[records.Covariate]:
    for summary in scope.summaries.values():
        yield records.Covariate(
            summary.name,
            None if summary.factor else summary.center,
            summary.reference or None,
            tuple(summary.counts),
            summary.merged,
            summary.missing,
        )
