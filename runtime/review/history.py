"""What one search did with one relation or one choice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isclose
from typing import Any

from covaria.registry.records import Candidate, Decision, Fit
from covaria.runtime.display import Part, Table, decimals
from covaria.runtime.results.search import OF_A_TEST
from covaria.runtime.search.steps import p_text, shortfall, variant_text

_STEPWISE = ("forward", "backward", "single", "pair")
_TOLD = ("added", "dropped", "failed")
"""In a search over choices, the tests that get sentences."""
_ACTIONS = {
    "forced_in": "The analyst forced it in",
    "forced_out": "The analyst forced it out",
    "excluded": "It was left out of the search",
    "included": "It was put in without a test",
    "set_aside": "It was set aside",
    "refitted": "The model was fitted again",
}


def state_of(name: str, fit: Fit) -> str | bool:
    """A named choice's value, or whether the fit has this relation, eta or covariance."""
    return name in (*fit.relations, *fit.estimates) or (fit.edits or {}).get(name, False)


@dataclass(frozen=True)
class History:
    relation: str
    """Or the name of a choice, an optional eta or a covariance."""
    procedure: str | None
    final: Fit | None
    """None if the search did not finish."""
    tests: Sequence[Candidate]
    """Those that changed it."""
    decisions: Sequence[Decision]
    """Of the whole search."""
    fits: Mapping[int, Fit]
    rivals: Sequence[str]
    """The relations of the same parameter and covariate."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "relation": self.relation,
            "procedure": self.procedure,
            "selected": self.final and state_of(self.relation, self.final),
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
            "text": [part for part in self.parts() if isinstance(part, str)],
        }

    def parts(self) -> Iterator[Part]:
        under = f" of {self.procedure}" if self.procedure else ""
        if self.final is None:
            yield f"{self.relation}: the search{under} did not finish, and has no final model."
        else:
            state = state_of(self.relation, self.final)
            words = f"{state} in" if isinstance(state, str) else "in" if state else "not in"
            yield f"{self.relation} is {words} the final model{under}."
        told = self.tests
        if any(decision.phase == "single" for decision in self.decisions):
            yield from self._tabled()
            told = [test for test in told if test.decision in _TOLD]
        waiting = {step: [*tests] for step, tests in groupby(told, lambda test: test[:2])}
        for decision in self.decisions:
            yield from map(self._test, waiting.pop(decision[:2], []))
            if decision.relation == self.relation and decision.decision in _ACTIONS:
                yield f"{_ACTIONS[decision.decision]}: {decision.reason.rstrip('.')}."
            elif self._displaced_by(decision):
                yield f"With {decision.relation} in the model, other shapes are out."
        for tests in waiting.values():
            yield from map(self._test, tests)

    def _tabled(self) -> Iterator[Part]:
        """A search over choices repeats its tests: each value shows its last in each phase."""
        ranked = sorted(self.tests, key=lambda test: (test.step, -shortfall(test)))
        last = {(t.phase, state_of(self.relation, self.fits[t.fit])): t for t in ranked}
        shown = [t for t in self.tests if t.decision in _TOLD or t in last.values()]
        rows = [
            (
                f"{t.phase} {t.step}",
                t.relation,
                decimals(t.delta_ofv),
                decimals(t.critical),
                t.decision,
            )
            for t in shown
        ]
        yield Table("", ("step", "change", "dOFV", "threshold", "decision"), "<<>><", rows)
        if len(shown) < len(self.tests):
            yield f"{len(shown)} of {len(self.tests):,} tests are shown; --json has all."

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
        model = f"the model with {variant_text(parent) or 'no relation'}"
        if test.relation != self.relation:
            change = f"{'taking out' if _removes(test) else 'changing to'} {test.relation}"
            change += f" in {model}"
        else:
            change = (
                f"{'adding it to' if state_of(self.relation, fit) else 'taking it out of'} {model}"
            )
        start = f"{test.phase.capitalize()} step {test.step}: {test.decision}. {_capital(change)}"
        if test.delta_ofv is None:
            subject = "relation" if test.edits is None else "change"
            evidence = f"{start} gave no valid fit, so the test says nothing of the {subject}."
        else:
            p = "" if test.p is None else f" (p = {p_text(test.p)})"
            evidence = (
                f"{start} moved the OFV from {decimals(parent.ofv)} to {decimals(test.ofv)}, so it "
                f"explains {decimals(test.delta_ofv)} on {test.df} df{p}. "
                + self._rule(test, test.delta_ofv)
            )
        return " ".join([evidence, *self._retries(test)])

    def _rule(self, test: Candidate, explained: float) -> str:
        step = self._step(test)
        if step is None or test.critical is None:
            return ""
        if test.phase not in _STEPWISE and not self.fits[test.fit].edits and test.edits is None:
            return f"Whole models were compared, not single tests: {step.reason}."
        if step.threshold is None:
            rule = "what the criterion charges for it"
        elif isclose(step.threshold * test.df, test.critical, abs_tol=1e-9):
            unit = "parameter" if test.edits else "coefficient"
            rule = f"a penalty of {step.threshold:.4g} per {unit}"
        else:
            rule = f"p < {step.threshold:g}"
        stays = _removes(test) or test.phase == "backward"
        needed = f"{'Staying' if stays else 'Entering'} takes {decimals(test.critical)} ({rule})"
        if test.critical < 0:
            needed = f"With fewer parameters it may lose {decimals(-test.critical)} ({rule})"
        if test.decision == "added":
            return f"{needed}, and it was the strongest of this step."
        if test.decision == "dropped":
            return f"{needed}; it fell short, and was the weakest of this step."
        if not stays and explained > test.critical:
            return (
                f"{needed}. It passed, but one enters per step, and {step.relation} was stronger."
            )
        if stays and explained < test.critical:
            return (
                f"{needed}. It fell short, but one leaves per step, and {step.relation} was weaker."
            )
        return f"{needed}, and it {'passed' if stays else 'fell short'}."

    def _attempts(self, test: Candidate) -> list[Fit]:
        own = self.fits[test.fit]
        model = own.relations, own.edits, "model"
        return [f for f in self.fits.values() if (f.relations, f.edits, f.purpose) == model]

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


def _removes(test: Candidate) -> bool:
    return test.decision in ("dropped", "retained")


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
