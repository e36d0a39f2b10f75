"""A search's attempts, candidates and decisions as records."""

from collections.abc import Iterator

from covaria.registry import records
from covaria.runtime.estimate.job import Uncertainty
from covaria.runtime.search.results import Attempt, Candidate, Decision
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.variant import Move, Structure, Tested


def structure_record(structure: Structure) -> records.Structure:
    return records.Structure(structure.identity, structure.text)


def fit_record(attempt: Attempt) -> records.Fit:
    result, variant, structure = attempt.result, attempt.variant, attempt.structure
    start = structure.problem.model.start | dict(result.start or attempt.job.start)
    return records.Fit(
        attempt.id,
        result.status,
        result.ofv,
        result.aic,
        result.bic,
        tuple(map(str, attempt.relations)),
        {name: start.get(name, 0.0) for name in result.estimates},
        result.estimates,
        tuple(name for name in result.estimates if name not in result.estimated),
        result.n_observations,
        result.n_censored,
        result.ofv_error,
        result.evaluations,
        result.seconds,
        attempt.purpose,
        attempt.number,
        attempt.reason or result.reason or None,
        result.message or None,
        attempt.cause or None,
        attempt.message or None,
        undetermined=result.undetermined or None,
        n_other=result.n_other or None,
        variant=structure.identity_of(variant),
        structure=structure.identity,
        terms={str(term.relation): term.text for term in structure.terms_of(variant)},
        edits={edit.name: edit.value for edit in variant.edits} or None,
    )


def covariance_record(fit: int, found: Uncertainty) -> records.Covariance:
    matrix = () if found.covariance is None else tuple(found.covariance.ravel().tolist())
    message = found.message or None
    return records.Covariance(fit, found.se, matrix, found.condition_number, message, found.seconds)


def candidate_record(test: Candidate) -> records.Candidate:
    return records.Candidate(
        test.phase,
        test.step,
        str(test.change),
        test.status,
        test.ofv,
        test.delta_ofv,
        test.df,
        test.p,
        test.decision,
        test.fit.id,
        test.parent.id,
        None if test.p is None else test.log_p,
        test.critical,
        edits=_edits(test.change),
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
        edits=_edits(decision.relation),
    )


def _edits(change: Tested | None) -> dict[str, str] | None:
    return change.values if isinstance(change, Move) else None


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
