"""Finding a model's optimum: warm starts, profiles, the nesting rule and retries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple
from zlib import crc32

import numpy as np

from covaria.compiler.search.settings import SearchSettings
from covaria.compiler.settings.control import Control
from covaria.runtime.estimate.job import Goal
from covaria.runtime.search.fitter import FitRequest, Fitter, Limits, Task
from covaria.runtime.search.results import Attempt
from covaria.runtime.search.starts import inherited, near_zero, perturbed
from covaria.runtime.search.terms import Term
from covaria.runtime.search.variant import Change, Move, Variant

NESTING_SLACK = 0.01
SAEM_TOLERANCE = 10.0
ASTRAY = 1.0
FAINT = 1e-3
"""The share of its value in `ini` at which a new variance starts again."""


def nesting_slack(settings: SearchSettings, control: Control) -> float:
    """How far a larger model may end above a smaller one."""
    tolerance = settings.ofv_tolerance
    if tolerance is None:
        tolerance = SAEM_TOLERANCE if control.est == "saem" else 0.0
    return NESTING_SLACK + tolerance


class Found(NamedTuple):
    """The attempt that stands for a model; without a valid one, its last."""

    attempt: Attempt
    valid: bool


@dataclass
class BestFits:
    """Fits each model once, unless a later fit shows that its optimum was missed."""

    fitter: Fitter
    settings: SearchSettings
    known: dict[Variant, Attempt] = field(default_factory=dict)
    _outdated: set[Variant] = field(default_factory=set)

    @property
    def slack(self) -> float:
        return nesting_slack(self.settings, self.fitter.root.problem.control)

    def find(
        self,
        variant: Variant,
        parent: Attempt | None,
        *,
        candidate: bool = False,
        start: Mapping[str, float] = {},
        again: str = "",
        goal: Goal | None = None,
    ) -> Task[Found]:
        """Starts at the parent's estimates and `start`. `again` is a reason to refit a known model.

        maxDeltaOFV and profiles apply to a `candidate` only.
        """
        nested = self.best_nested(variant, parent)
        limits = self._limits(nested, parent, candidate, goal)
        tried = [self.known[variant]] if variant in self.known else []
        if variant in self._outdated:
            self._outdated.remove(variant)
            again = again or "a later fit found a lower basin"
        if again or not _good(tried, limits):
            alike = parent is not None and parent.variant.edits == variant.edits
            new = self._terms_beyond(variant, parent) if candidate and alike else []
            reason = again or (limits.fault(tried[0].result)[1] if tried else "")
            values, warm = self._first_start(variant, parent, nested)
            first = FitRequest(
                variant, values | dict(start), reason, limits, warm=warm or bool(start), goal=goal
            )
            tried += yield from self._opening(first, new)
            if parent and first.warm and _has_strayed(tried[-1], parent, goal):
                reason = "from its parent's estimates, above which it ended with more parameters"
                cold = first._replace(start=self._start(variant, parent), reason=reason, warm=False)
                tried.append((yield cold))
            yield from self._retries(first, nested, tried)
        found = self._chosen(tried, limits)
        if found.valid:
            self.known[variant] = found.attempt
        return found

    def one(
        self,
        variant: Variant,
        parent: Attempt | None = None,
        start: Mapping[str, float] = {},
        again: str = "",
    ) -> Found:
        return self.fitter.run([self.find(variant, parent, start=start, again=again)])[0]

    def lower_from(self, smaller: Attempt, larger: Attempt) -> Attempt | None:
        """Refits the smaller model from the larger one's estimates. If it ends lower than it did,
        every fit so far may be in a higher basin, and is made again when it is next asked for."""
        added = Move(smaller.variant, larger.variant)
        reason = f"from the estimates with {added}, to test their basin"
        start = self._start(smaller.variant, larger)
        attempt = self.fitter.one(FitRequest(smaller.variant, start, reason, purpose="basin"))
        if attempt.cause or attempt.ofv > smaller.ofv - self.slack:
            return None
        self._outdated = set(self.known) - {smaller.variant, larger.variant}
        found = self.one(smaller.variant, attempt, again="its basin test ended lower")
        return found.attempt if found.valid else None

    def best_nested(self, variant: Variant, parent: Attempt | None) -> Attempt | None:
        """The best fit that the model must match: its parent, or one with a part less."""
        parts: list[Change] = [*(e for e in variant.edits if e.nested), *variant.relations]
        smaller = [self.known.get(variant.minus(part)) for part in parts]
        if parent and variant.nests(parent.variant):
            smaller.insert(0, parent)
        return min(filter(None, smaller), key=lambda attempt: attempt.ofv, default=None)

    def _limits(
        self, nested: Attempt | None, parent: Attempt | None, candidate: bool, goal: Goal | None
    ) -> Limits:
        ceiling = nested.ofv if nested else inf
        limits = Limits(ceiling, self.slack + (goal.leeway(ceiling) if goal else 0.0))
        if parent and candidate:
            return limits._replace(parent=parent.ofv, max_delta=self.settings.max_delta_ofv)
        return limits

    def _terms_beyond(self, variant: Variant, other: Attempt | None) -> list[Term]:
        terms, had = self.fitter.structure(variant).terms, other.relations if other else ()
        return [terms[relation] for relation in variant.relations if relation not in had]

    def _start(self, variant: Variant, parent: Attempt | None) -> dict[str, float]:
        structure = self.fitter.structure(variant)
        start = structure.start_of(variant)
        return inherited(start, structure, parent) if parent else start

    def _first_start(
        self, variant: Variant, parent: Attempt | None, nested: Attempt | None
    ) -> tuple[dict[str, float], bool]:
        """The values, and whether they are near an optimum.

        A form that is new to the search is not. One that was fitted before, with other relations
        or etas, takes its thetas from there.
        """
        if parent is None or variant.has_form_of(parent.variant):
            return self._start(variant, parent), parent is not None
        if nested:
            return self._start(variant, nested), True
        start, structure = self._start(variant, parent), self.fitter.structure(variant)
        relatives = (fit for other, fit in self.known.items() if variant.has_form_of(other))
        if not (relative := min(relatives, key=lambda fit: fit.ofv, default=None)):
            return start, False
        own = self._start(variant, relative)
        return start | {t.name: own[t.name] for t in structure.problem.model.thetas}, True

    def _opening(self, first: FitRequest, new: Sequence[Term]) -> Task[list[Attempt]]:
        if new and self.settings.profile_init:
            return [(yield from self._from_profile(first, new, "profileInit"))]
        attempt = yield first
        if new and self.settings.profile_on_stall and attempt.result.ofv is not None:
            gain = first.limits.parent - attempt.ofv
            if gain <= self.settings.stall_tol:
                cause = f"stalled with a gain of {gain:.3f}"
                return [attempt, (yield from self._from_profile(first, new, cause))]
        return [attempt]

    def _from_profile(self, first: FitRequest, new: Sequence[Term], cause: str) -> Task[Attempt]:
        free = [name for term in new for name in term.start]
        frozen = frozenset(first.start).difference(free)
        reason = f"{cause}: profile of {', '.join(free)}"
        profile = yield FitRequest(
            first.variant, first.start, reason, purpose="profile", frozen=frozen
        )
        found = first.start if profile.result.ofv is None else profile.result.estimates
        start = {**first.start, **{name: found[name] for name in free}}
        return (yield first._replace(start=start, reason=f"{cause}: start from the profile"))

    def _retries(
        self, first: FitRequest, nested: Attempt | None, tried: list[Attempt]
    ) -> Task[None]:
        for retry in range(1, self.settings.max_retries + 1):
            if _good(tried, first.limits):
                break
            start, how = self._other_start(first, nested, retry)
            reason = f"retry {retry} with {how}, after {tried[-1].cause}: {tried[-1].message}"
            tried.append((yield first._replace(start=start, reason=reason)))

    def _other_start(
        self, first: FitRequest, nested: Attempt | None, retry: int
    ) -> tuple[Mapping[str, float], str]:
        variant, settings = first.variant, self.settings
        problem = self.fitter.structure(variant).problem
        optimum = self._start(first.variant, nested) if nested else first.start
        new = self._terms_beyond(first.variant, nested)
        small = near_zero(optimum, problem.model, new, settings.small_init)
        if nested:
            entries = {edit.name for edit in variant.minus(*nested.variant.edits).edits}
            small |= {name: FAINT * optimum[name] for name in entries & optimum.keys()}
        elif retry == 2 and variant.edits != self.fitter.root.edits:
            return self._start(variant, None), "the values of ini"
        if retry == 2 and small != first.start:
            return small, "a start near zero"
        # A factor cannot move a coefficient from 0, and the same start would end the same way.
        origin = {k: value or small[k] for k, value in first.start.items()} if retry % 2 else small
        identity = crc32(str(first.variant).lower().encode())
        rng = np.random.default_rng([problem.control.seed, identity, retry])
        terms = self._terms_beyond(first.variant, None)
        start = perturbed(origin, problem.model, terms, settings.perturb_sd, rng)
        return start, "a perturbed start"

    def _chosen(self, tried: Sequence[Attempt], limits: Limits) -> Found:
        usable = _good(tried, limits)
        if not usable and not self.settings.fail_on_exhaustion:
            usable = _good(tried, limits._replace(max_delta=inf))
        if not usable:
            return Found(tried[-1], False)
        return Found(min(usable, key=lambda attempt: attempt.ofv), True)


def _has_strayed(attempt: Attempt, parent: Attempt, goal: Goal | None) -> bool:
    """A form that only adds parameters need not nest its parent. But if it ends well above it,
    the earlier fit that it started from may have left it in a higher basin."""
    level = parent.ofv + ASTRAY + (goal.leeway(parent.ofv) if goal else 0.0)
    if attempt.variant.has_form_of(parent.variant) or attempt.ofv < level:
        return False
    return set(attempt.result.estimated) > set(parent.result.estimated)


def _good(attempts: Sequence[Attempt], limits: Limits) -> list[Attempt]:
    return [attempt for attempt in attempts if not limits.fault(attempt.result)[0]]
