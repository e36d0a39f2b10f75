"""Finding a model's optimum: warm starts, profiles, the nesting rule and retries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple
from zlib import crc32

import numpy as np

from covaria.compiler.search.relation import Relation, relations_text
from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.settings.control import Control
from covaria.runtime.search.fitter import Fitter, Limits, Request, Task
from covaria.runtime.search.results import Attempt
from covaria.runtime.search.starts import near_zero, perturbed
from covaria.runtime.search.terms import Term

NESTING_SLACK = 0.01
SAEM_TOLERANCE = 10.0


def nesting_slack(settings: SearchSettings, control: Control) -> float:
    """How far a larger model may end above a smaller one."""
    tolerance = settings.ofv_tolerance
    if tolerance is None:
        tolerance = SAEM_TOLERANCE if control.est == "saem" else 0.0
    return NESTING_SLACK + tolerance


class Outcome(NamedTuple):
    """The attempt that stands for a model; without a valid one, its last."""

    attempt: Attempt
    valid: bool


@dataclass
class Optima:
    """Fits each model once, unless a later fit shows that its optimum was missed."""

    fitter: Fitter
    settings: SearchSettings
    known: dict[frozenset[Relation], Attempt] = field(default_factory=dict)

    @property
    def slack(self) -> float:
        return nesting_slack(self.settings, self.fitter.problem.control)

    def find(
        self,
        model: frozenset[Relation],
        parent: Attempt | None,
        *,
        candidate: bool = False,
        start: Mapping[str, float] = {},
        again: str = "",
    ) -> Task[Outcome]:
        """Starts at the parent's estimates and `start`. `again` is a reason to refit a known model.

        maxDeltaOFV and profiles apply to a `candidate` only.
        """
        nested = self.best_nested(model, parent)
        limits = self._limits(nested, parent, candidate)
        tried = [self.known[model]] if model in self.known else []
        if again or not _good(tried, limits):
            new = self._terms_beyond(model, parent) if candidate else []
            reason = again or (limits.fault(tried[0].result)[1] if tried else "")
            values = {**self._start(model, parent), **start}
            first = Request(model, values, reason, limits, warm=bool(parent or start))
            tried += yield from self._opening(first, new)
            yield from self._retries(first, nested, tried)
        outcome = self._chosen(tried, limits)
        if outcome.valid:
            self.known[model] = outcome.attempt
        return outcome

    def best_nested(self, model: frozenset[Relation], parent: Attempt | None) -> Attempt | None:
        """The best fit that the model must match: its parent, or one with a relation less."""
        smaller = [self.known.get(model - {relation}) for relation in sorted(model)]
        if parent and model.issuperset(parent.relations):
            smaller.insert(0, parent)
        return min(filter(None, smaller), key=lambda attempt: attempt.ofv, default=None)

    def _limits(self, nested: Attempt | None, parent: Attempt | None, candidate: bool) -> Limits:
        limits = Limits(nested.ofv if nested else inf, self.slack)
        if parent and candidate:
            return limits._replace(parent=parent.ofv, max_delta=self.settings.max_delta_ofv)
        return limits

    def _terms_beyond(self, model: frozenset[Relation], other: Attempt | None) -> list[Term]:
        beyond = model.difference(other.relations if other else ())
        return [self.fitter.terms[relation] for relation in sorted(beyond)]

    @cached_property
    def _ini(self) -> Mapping[str, float]:
        return self.fitter.problem.model.start

    def _start(self, model: frozenset[Relation], parent: Attempt | None) -> dict[str, float]:
        start = dict(self._ini)
        for relation in sorted(model):
            start |= self.fitter.terms[relation].start
        estimates = parent.result.estimates if parent else {}
        return {name: estimates.get(name, value) for name, value in start.items()}

    def _opening(self, first: Request, new: Sequence[Term]) -> Task[list[Attempt]]:
        if new and self.settings.profile_init:
            return [(yield from self._from_profile(first, new, "profileInit"))]
        attempt = yield first
        if new and self.settings.profile_on_stall and attempt.result.ofv is not None:
            gain = first.limits.parent - attempt.ofv
            if gain <= self.settings.stall_tol:
                cause = f"stalled with a gain of {gain:.3f}"
                return [attempt, (yield from self._from_profile(first, new, cause))]
        return [attempt]

    def _from_profile(self, first: Request, new: Sequence[Term], cause: str) -> Task[Attempt]:
        free = [name for term in new for name in term.start]
        frozen = frozenset(first.start).difference(free)
        reason = f"{cause}: profile of {', '.join(free)}"
        profile = yield Request(first.model, first.start, reason, purpose="profile", frozen=frozen)
        found = first.start if profile.result.ofv is None else profile.result.estimates
        start = {**first.start, **{name: found[name] for name in free}}
        return (yield first._replace(start=start, reason=f"{cause}: start from the profile"))

    def _retries(self, first: Request, nested: Attempt | None, tried: list[Attempt]) -> Task[None]:
        for retry in range(1, self.settings.max_retries + 1):
            if _good(tried, first.limits):
                break
            start, how = self._other_start(first, nested, retry)
            reason = f"retry {retry} with {how}, after {tried[-1].cause}: {tried[-1].message}"
            tried.append((yield first._replace(start=start, reason=reason)))

    def _other_start(
        self, first: Request, nested: Attempt | None, retry: int
    ) -> tuple[Mapping[str, float], str]:
        problem, settings = self.fitter.problem, self.settings
        optimum = self._start(first.model, nested) if nested else first.start
        new = self._terms_beyond(first.model, nested)
        small = near_zero(optimum, problem.model, new, settings.small_init)
        if retry == 2 and small != first.start:
            return small, "a start near zero"
        # A factor cannot move a coefficient from 0, and the same start would end the same way.
        origin = {k: value or small[k] for k, value in first.start.items()} if retry % 2 else small
        identity = crc32(relations_text(sorted(first.model)).lower().encode())
        rng = np.random.default_rng([problem.control.seed, identity, retry])
        terms = self._terms_beyond(first.model, None)
        start = perturbed(origin, problem.model, terms, settings.perturb_sd, rng)
        return start, "a perturbed start"

    def _chosen(self, tried: Sequence[Attempt], limits: Limits) -> Outcome:
        usable = _good(tried, limits)
        if not usable and not self.settings.fail_on_exhaustion:
            usable = _good(tried, limits._replace(max_delta=inf))
        if not usable:
            return Outcome(tried[-1], False)
        return Outcome(min(usable, key=lambda attempt: attempt.ofv), True)


def _good(attempts: Sequence[Attempt], limits: Limits) -> list[Attempt]:
    return [attempt for attempt in attempts if not limits.fault(attempt.result)[0]]
