"""A search in progress: the model that it stands on, and the tests that every strategy makes."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from covaria.compiler.search.relation import Relation
from covaria.runtime.display import as_text
from covaria.runtime.estimate.job import Goal
from covaria.runtime.search.charges import Charges
from covaria.runtime.search.criterion import MIXED, Criterion, boundary_log_p, chi_square_log_p
from covaria.runtime.search.fitter import Task
from covaria.runtime.search.results import Action, Attempt, Candidate, Decision, Phase, Verdict
from covaria.runtime.search.retries import BestFits, Found
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.steps import step_table
from covaria.runtime.search.variant import Move, Tested, Variant

MOST_REPEATS = 2


class DeadEnd(Exception):
    """A model that the search cannot do without has no valid fit."""

    def __init__(self, role: str, attempt: Attempt) -> None:
        changes = f" ({attempt.variant})" if attempt.variant.changes else ""
        super().__init__(f"The {role}{changes} has no valid fit: {attempt.message}")


@dataclass
class Search:
    scope: Scope
    best_fits: BestFits
    criterion: Criterion
    current: Attempt
    phase: Phase = "scope"
    step: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    lost: int = 0
    """Models that were to be ranked, but have no valid fit."""
    unshrunk: Attempt | None = None

    @property
    def variant(self) -> Variant:
        return self.current.variant

    @property
    def relations(self) -> frozenset[Relation]:
        return frozenset(self.current.relations)

    @cached_property
    def charges(self) -> Charges:
        return Charges(self.scope, self.criterion)

    def threshold(self, forward: bool) -> float | None:
        """None where it is not the same for every test."""
        mixed = self.scope.plan.settings.criterion == MIXED
        mixed |= bool(self.scope.plan.choices) and self.criterion.penalty is None
        return None if mixed else self.criterion.threshold(forward)

    def fit(self, variant: Variant, role: str) -> Attempt:
        """A model that the search needs, started from the current one."""
        attempt, valid = self.best_fits.one(variant, self.current)
        if not valid:
            raise DeadEnd(role, attempt)
        return attempt

    def valid_fits(self, tasks: Sequence[Task[Found]]) -> list[Attempt]:
        """Fits models that are to be ranked."""
        fits = [attempt for attempt, valid in self.best_fits.fitter.run(tasks) if valid]
        self.lost += len(tasks) - len(fits)
        return fits

    def additions(self, parent: Attempt, changes: Sequence[Tested]) -> list[Candidate]:
        """Tests each change on top of the parent. None is accepted yet."""
        variants = [
            c.variant
            if isinstance(c, Move)
            else parent.variant.minus(*self.scope.ladder(c)).plus(c)
            for c in changes
        ]
        find = partial(self.best_fits.find, parent=parent, candidate=True)
        tasks = [find(variant, goal=self._goal(parent, variant)) for variant in variants]
        fits = self.best_fits.fitter.run(tasks)
        return [self._test(c, found, parent, True) for c, found in zip(changes, fits, strict=True)]

    def removals(self, changes: Sequence[Tested]) -> list[Candidate]:
        """Tests the current model without each, and refits it if one of them is better."""
        again = ""
        variants = [c.variant if isinstance(c, Move) else self.variant.minus(c) for c in changes]
        for repeat in range(MOST_REPEATS + 1):
            find = partial(self.best_fits.find, parent=self.current, candidate=True, again=again)
            fits = dict(
                zip(changes, self.best_fits.fitter.run([*map(find, variants)]), strict=True)
            )
            floor = self.current.ofv - self.best_fits.slack
            better = {r: fit for r, (fit, valid) in fits.items() if valid and fit.ofv < floor}
            best = min(better, key=lambda r: better[r].ofv, default=None)
            if best is None or repeat == MOST_REPEATS or not self._refit(best, better[best]):
                break
            again = "the step is repeated from its refitted parent"
        fits |= {relation: Found(fit, False) for relation, fit in better.items()}
        return [self._test(r, found, self.current, False) for r, found in fits.items()]

    def replacements(self, pairs: Sequence[tuple[Relation, Relation]]) -> list[Candidate]:
        """Tests the current model with a lower shape in place of each relation."""
        variants = [self.variant.minus(relation).plus(lower) for relation, lower in pairs]
        tasks = [self.best_fits.find(variant, self.current, candidate=True) for variant in variants]
        fits = zip(pairs, self.best_fits.fitter.run(tasks), strict=True)
        return [self._test(relation, found, self.current, False) for (relation, _), found in fits]

    def changed_basin(self, smaller: Attempt, larger: Attempt, relation: Tested) -> bool:
        """Whether the relation only led to a lower basin, in which the search then stands."""
        lower = self.best_fits.lower_from(smaller, larger)
        if lower:
            self.current = lower
            reason = (
                f"from the estimates with {relation}, the model without it ended "
                f"{smaller.ofv - lower.ofv:.3f} lower, so it had missed its optimum"
            )
            self.decide(relation, "refitted", reason)
        return lower is not None

    def report(self, candidates: Sequence[Candidate]) -> None:
        self.candidates += candidates
        for candidate in candidates:
            self.best_fits.fitter.recorder.candidate(candidate)
        if self.scope.plan.settings.verbose and candidates:
            logging.getLogger("covaria").info("%s", as_text([step_table(candidates)]))

    def decide(
        self, relation: Tested | None, action: Action, reason: str, threshold: float | None = None
    ) -> None:
        decision = Decision(
            self.phase, self.step, relation, action, reason, threshold, self.current
        )
        self.decisions.append(decision)
        self.best_fits.fitter.recorder.decision(decision)

    def entering(self, relations: Iterable[Relation]) -> list[Relation]:
        """Those that could join the current model."""
        model = self.current.relations
        return [relation for relation in relations if self.scope.may_enter(model, relation)]

    def _goal(self, parent: Attempt, variant: Variant) -> Goal | None:
        """A test within one form has a p, which needs the optimum itself."""
        if variant.has_form_of(parent.variant):
            return None
        return Goal(parent.ofv, self.charges.total(variant) - self.charges.total(parent.variant))

    def _refit(self, relation: Tested, smaller: Attempt) -> bool:
        reason = (
            f"the model without {relation} ended {self.current.ofv - smaller.ofv:.3f} lower, "
            "so this one had missed its optimum"
        )
        zero = dict.fromkeys(self.current.result.estimates.keys() - smaller.result.estimates, 0.0)
        attempt, valid = self.best_fits.one(self.variant, smaller, start=zero, again=reason)
        if valid:
            self.current = attempt
            self.decide(relation, "refitted", reason)
        return valid

    def _test(self, change: Tested, found: Found, parent: Attempt, adding: bool) -> Candidate:
        fit = found.attempt
        without, within = (parent, fit) if adding else (fit, parent)
        df, critical = self._price(change, without.variant, within.variant)
        delta = log_p = None
        verdict: Verdict = "failed"
        if found.valid:
            delta, verdict = without.ofv - within.ofv, "rejected" if adding else "retained"
            if isinstance(change, Relation):
                log_p = chi_square_log_p(delta, df)
            elif within.variant.nests(without.variant):
                log_p = boundary_log_p(delta, df, change.variances)
        return Candidate(
            self.phase, self.step, change, fit, parent, df, delta, log_p, critical, verdict
        )

    def _price(self, change: Tested, without: Variant, within: Variant) -> tuple[int, float]:
        """The parameters that a change adds, and the OFV that it must explain."""
        charges, terms = self.charges, self.scope.terms
        if isinstance(change, Move):
            df = charges.parameters(within) - charges.parameters(without)
            return df, charges.total(within) - charges.total(without)
        replaced = {*without.relations} & {*self.scope.ladder(change)}
        df = max(0, terms[change].df - sum(terms[shape].df for shape in replaced))
        return df, charges.relation(change, within.edits, df, self.phase == "forward")
