"""What one search did with one relation, in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Any

from covaria.registry.records import Candidate, Decision, Fit
from covaria.runtime.display import decimals
from covaria.runtime.results.search import OF_A_TEST
from covaria.runtime.search.steps import p_text

_ACTIONS = {
    "forced_in": "The analyst forced it in",
    "forced_out": "The analyst forced it out",
    "excluded": "It was left out of the search",
    "included": "It was put in without a test",
    "set_aside": "It was set aside",
    "refitted": "The model was fitted again",
}


@dataclass(frozen=True)
class History:
    relation: str
    procedure: str | None
    selected: Sequence[str] | None
    """The final model's relations; None if the search did not finish."""
    tests: Sequence[Candidate]
    """Of this relation."""
    decisions: Sequence[Decision]
    """Of the whole search."""
    fits: Mapping[int, Fit]
    rivals: Sequence[str]
    """The relations of the same parameter and covariate."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "relation": self.relation,
            "procedure": self.procedure,
            "selected": None if self.selected is None else self.relation in self.selected,
            "tests": [
                test._asdict()
                | {
                    "outcome": test.outcome,
                    "parent_ofv": self.fits[test.parent_fit].ofv,
                    "threshold": (step := self._step(test)) and step.threshold,
                    "attempts": len(self._attempts(test)),
                }
                for test in self.tests
            ],
            "text": [*self.sentences()],
        }

    def sentences(self) -> Iterator[str]:
        under = f" of {self.procedure}" if self.procedure else ""
        if self.selected is None:
            yield f"{self.relation}: the search{under} did not finish, and has no final model."
        else:
            state = "in" if self.relation in self.selected else "not in"
            yield f"{self.relation} is {state} the final model{under}."
        waiting = {(test.phase, test.step): test for test in self.tests}
        for decision in self.decisions:
            if test := waiting.pop(decision[:2], None):
                yield self._test(test)
            if decision.relation == self.relation and decision.decision in _ACTIONS:
                yield f"{_ACTIONS[decision.decision]}: {decision.reason.rstrip('.')}."
            elif self._displaced_by(decision):
                yield f"With {decision.relation} in the model, other shapes are out."
        yield from map(self._test, waiting.values())

    def _displaced_by(self, decision: Decision) -> bool:
        entered = decision[0] == "forward" and decision.decision == "added"
        shapes = {text.partition("(")[0] for text in (self.relation, decision.relation or "")}
        return entered and decision.relation in self.rivals and len(shapes) == 2

    def _step(self, test: Candidate) -> Decision | None:
        """The decision of the test's step, best of all one about this relation."""
        made = [d for d in self.decisions if d[:2] == test[:2] and d.decision in OF_A_TEST]
        return next((d for d in made if d.relation == self.relation), made[0] if made else None)

    def _test(self, test: Candidate) -> str:
        fit, parent = self.fits[test.fit], self.fits[test.parent_fit]
        adding = self.relation in fit.relations
        model = f"the model with {'; '.join(parent.relations) or 'no relation'}"
        change = f"{'adding it to' if adding else 'taking it out of'} {model}"
        start = f"{test.phase.capitalize()} step {test.step}: {test.decision}. {_capital(change)}"
        if test.delta_ofv is None:
            evidence = f"{start} gave no valid fit, so the test says nothing of the relation."
        else:
            evidence = (
                f"{start} moved the OFV from {decimals(parent.ofv)} to {decimals(test.ofv)}, so it "
                f"explains {decimals(test.delta_ofv)} on {test.df} df (p = {p_text(test.p)}). "
                + self._rule(test, test.delta_ofv)
            )
        return " ".join([evidence, *self._retries(test)])

    def _rule(self, test: Candidate, explained: float) -> str:
        step = self._step(test)
        if step is None or step.threshold is None or test.critical is None:
            return ""
        if test.phase not in ("forward", "backward"):
            return f"Whole models were compared, not single tests: {step.reason}."
        penalty = isclose(step.threshold * test.df, test.critical)
        rule = (
            f"a penalty of {step.threshold:.4g} per coefficient"
            if penalty
            else f"p < {step.threshold:g}"
        )
        forward = test.phase == "forward"
        needed = f"{'Entering' if forward else 'Staying'} takes {decimals(test.critical)} ({rule})"
        if test.decision == "added":
            return f"{needed}, and it was the strongest of this step."
        if test.decision == "dropped":
            return f"{needed}; it fell short, and was the weakest of this step."
        if forward and explained > test.critical:
            return (
                f"{needed}. It passed, but one enters per step, and {step.relation} was stronger."
            )
        if not forward and explained < test.critical:
            return (
                f"{needed}. It fell short, but one leaves per step, and {step.relation} was weaker."
            )
        return f"{needed}, and it {'fell short' if forward else 'passed'}."

    def _attempts(self, test: Candidate) -> list[Fit]:
        relations = self.fits[test.fit].relations
        return [f for f in self.fits.values() if (f.relations, f.purpose) == (relations, "model")]

    def _retries(self, test: Candidate) -> Iterator[str]:
        attempts = self._attempts(test)
        if len(attempts) == 1 and not attempts[0].cause:
            yield "No retry was needed."
            return
        for fit in attempts:
            reason = f" ({fit.reason})" if fit.reason else ""
            outcome = fit.explanation or f"{fit.status}, OFV {decimals(fit.ofv)}"
            used = ", which was used" * (fit.fit == test.fit and test.delta_ofv is not None)
            yield f"Attempt {fit.attempt}{reason}: {outcome}{used}."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
