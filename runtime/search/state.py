"""A search in progress: the model that it stands on, and the tests that every strategy makes."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from covaria.compiler.search.relation import Relation, relations_text
from covaria.runtime.search.criterion import Criterion, chi_square_log_p
from covaria.runtime.search.fitter import Task
from covaria.runtime.search.results import Action, Attempt, Candidate, Decision, Phase, Verdict
from covaria.runtime.search.retries import Optima, Outcome
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.tables import candidate_lines

MOST_REPEATS = 2


class DeadEnd(Exception):
    """A model that the search cannot do without has no valid fit."""

    def __init__(self, role: str, attempt: Attempt) -> None:
        relations = f" ({relations_text(attempt.relations)})" if attempt.relations else ""
        super().__init__(f"The {role}{relations} has no valid fit: {attempt.message}")


@dataclass
class Search:
    scope: Scope
    optima: Optima
    criterion: Criterion
    current: Attempt
    phase: Phase = "scope"
    step: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    lost: int = 0
    """Models that were to be ranked, but have no valid fit."""

    @property
    def model(self) -> frozenset[Relation]:
        return frozenset(self.current.relations)

    def fit(self, model: frozenset[Relation], role: str) -> Attempt:
        """A model that the search needs, started from the current one."""
        ((attempt, valid),) = self.optima.fitter.run([self.optima.find(model, self.current)])
        if not valid:
            raise DeadEnd(role, attempt)
        return attempt

    def valid_fits(self, tasks: Sequence[Task[Outcome]]) -> list[Attempt]:
        """Fits models that are to be ranked."""
        fits = [attempt for attempt, valid in self.optima.fitter.run(tasks) if valid]
        self.lost += len(tasks) - len(fits)
        return fits

    def additions(self, parent: Attempt, relations: Sequence[Relation]) -> list[Candidate]:
        """Tests each relation on top of the parent. None is accepted yet."""
        model = frozenset(parent.relations)
        tasks = [self.optima.find(model | {r}, parent, candidate=True) for r in relations]
        outcomes = self.optima.fitter.run(tasks)
        return [self._test(r, o, parent, True) for r, o in zip(relations, outcomes, strict=True)]

    def removals(self, relations: Sequence[Relation]) -> list[Candidate]:
        """Tests the current model without each relation, and refits it if one of them is better."""
        again = ""
        for repeat in range(MOST_REPEATS + 1):
            tasks = [
                self.optima.find(self.model - {r}, self.current, candidate=True, again=again)
                for r in relations
            ]
            outcomes = dict(zip(relations, self.optima.fitter.run(tasks), strict=True))
            floor = self.current.ofv - self.optima.slack
            better = {r: fit for r, (fit, valid) in outcomes.items() if valid and fit.ofv < floor}
            best = min(better, key=lambda r: better[r].ofv, default=None)
            if best is None or repeat == MOST_REPEATS or not self._refit(best, better[best]):
                break
            again = "the step is repeated from its refitted parent"
        outcomes |= {relation: Outcome(fit, False) for relation, fit in better.items()}
        return [self._test(r, outcome, self.current, False) for r, outcome in outcomes.items()]

    def report(self, candidates: Sequence[Candidate]) -> None:
        self.candidates += candidates
        for candidate in candidates:
            self.optima.fitter.recorder.candidate(candidate)
        if self.scope.plan.settings.verbose and candidates:
            logging.getLogger("covaria").info("%s", "\n".join(candidate_lines(candidates)))

    def decide(
        self, relation: Relation | None, action: Action, reason: str, threshold: float | None = None
    ) -> None:
        decision = Decision(
            self.phase, self.step, relation, action, reason, threshold, self.current
        )
        self.decisions.append(decision)
        self.optima.fitter.recorder.decision(decision)

    def admitted(self, relations: Iterable[Relation]) -> list[Relation]:
        """Those that could join the current model."""
        model = self.current.relations
        return [relation for relation in relations if self.scope.admits(model, relation)]

    def _refit(self, relation: Relation, smaller: Attempt) -> bool:
        reason = (
            f"the model without {relation} ended {self.current.ofv - smaller.ofv:.3f} lower, "
            "so this one had missed its optimum"
        )
        zero = dict.fromkeys(self.scope.terms[relation].start, 0.0)
        task = self.optima.find(self.model, smaller, start=zero, again=reason)
        ((attempt, valid),) = self.optima.fitter.run([task])
        if valid:
            self.current = attempt
            self.decide(relation, "refitted", reason)
        return valid

    def _test(
        self, relation: Relation, outcome: Outcome, parent: Attempt, adding: bool
    ) -> Candidate:
        fit, df = outcome.attempt, self.scope.terms[relation].df
        delta = log_p = None
        verdict: Verdict = "failed"
        if outcome.valid:
            delta = parent.ofv - fit.ofv if adding else fit.ofv - parent.ofv
            log_p, verdict = chi_square_log_p(delta, df), "rejected" if adding else "retained"
        critical = self.criterion.critical(df, self.phase == "forward")
        return Candidate(
            self.phase, self.step, relation, fit, parent, df, delta, log_p, critical, verdict
        )
