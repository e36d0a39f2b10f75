"""A final model fitted without each subject in turn."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import exp
from typing import Unpack

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.search.relation import Relation
from covaria.registry.records import Candidate
from covaria.runtime.analysis.refits import WithoutSubject, left_out, log_volume, require_optimum
from covaria.runtime.estimate.job import Uncertainty
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.uncertainty import uncertainty
from covaria.runtime.results.influence import RELATIONS, SUBJECTS, Influence, InfluenceRun, Support
from covaria.runtime.runs.examination import Examination, examining, request_about
from covaria.runtime.runs.location import AnyRun, read
from covaria.runtime.runs.request import Request, Running
from covaria.runtime.search.results import Attempt


def influence(run: AnyRun = "last", **running: Unpack[Running]) -> InfluenceRun:
    """How far does each subject move the estimates, and does a selected relation rest on one?"""
    return perform(request_about(run, running))


def perform(request: Request) -> InfluenceRun:
    with examining("influence", request) as run:
        require_optimum(run.final.attempt)
        final, found = _with_covariance(run.final.attempt)
        ids, needs = final.structure.problem.table.subjects, _needs(run)
        work = partial(left_out, final, [*needs], found.names)
        *answers, whole = run.each("one subject left out", work, len(ids) + 1, WithoutSubject)
        subjects = [
            _influence(name, answer, final, found, run.parent.keyed) if answer else Influence(name)
            for name, answer in zip(ids, answers, strict=True)
        ]
        support = _support(needs, whole, dict(zip(ids, answers, strict=True)))
        run.session.add(SUBJECTS.of(subjects), RELATIONS.of([*support]))
    return InfluenceRun(run.session.stored)


def _with_covariance(final: Attempt) -> tuple[Attempt, Uncertainty]:
    """By the run's own method, or if that gives none, from the Hessian."""
    own = final.structure.problem
    for control in (own.control, replace(own.control, cov_method="r")):
        problem = Problem(own.model, own.table, control, own.targets)
        found = uncertainty(problem, final.job, final.result)
        if found.covariance is not None:
            return replace(final, structure=replace(final.structure, problem=problem)), found
    cause = f"influence is measured in standard errors, and there are none: {found.message}"
    raise Refusal(cause, "Simplify the model, and fit it again.")


def _needs(run: Examination) -> dict[Relation, float]:
    """What each selected relation had to explain in its last test."""
    with read(run.parent.registry) as reader:
        tests = {test.relation: test.critical for test in reader.rows(Candidate, run.parent.run_id)}
    relations = run.final.attempt.relations
    return {r: critical for r in relations if (critical := tests.get(str(r))) is not None}


def _influence(
    name: str,
    answer: WithoutSubject,
    final: Attempt,
    found: Uncertainty,
    keyed: Callable[[str], str],
) -> Influence:
    """As PsN's cdd defines them: sqrt(d' S^-1 d), and sqrt(det(S without) / det(S))."""
    assert found.covariance is not None
    whole = final.result.estimates
    errors = np.sqrt(found.covariance.diagonal())
    shifts = np.array([answer.estimates.get(n, whole[n]) - whole[n] for n in found.names]) / errors
    cook = float(np.sqrt(shifts @ np.linalg.pinv(found.correlation, hermitian=True) @ shifts))
    volume, most = log_volume(found.covariance), int(np.abs(shifts).argmax())
    known = volume is not None and answer.log_volume is not None
    ratio = exp(((answer.log_volume or 0) - (volume or 0)) / 2) if known else None
    estimates = {keyed(n): x for n, x in answer.estimates.items()}
    return Influence(name, cook, ratio, keyed(found.names[most]), float(shifts[most]), estimates)


def _support(
    needs: Mapping[Relation, float],
    whole: WithoutSubject | None,
    answers: Mapping[str, WithoutSubject | None],
) -> Iterator[Support]:
    for k, (relation, critical) in enumerate(needs.items()):
        gains = {n: gain for n, a in answers.items() if a and (gain := a.gains[k]) is not None}
        weakest = min(gains, key=gains.__getitem__, default=None)
        gain = whole.gains[k] if whole else None
        short = [n for n in gains if gains[n] < critical <= (critical if gain is None else gain)]
        least, failed = gains.get(weakest or ""), len(answers) - len(gains)
        yield Support(str(relation), critical, gain, least, weakest, short, failed)
