"""The one path to a fit: look it up, else run it, then record it."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, TypeAlias, TypeVar

from covaria.compiler.choices.block import Edit
from covaria.runtime.data.table import Integers
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import Bound, FitJob, FitResult, Goal
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.results import Attempt, Cause, Purpose, Recorder, other_key
from covaria.runtime.search.variant import Structure, Variant

T = TypeVar("T")

HEAVY_SECONDS = 1e-3
"""Threads pay off once an evaluation of the OFV outweighs the Python around it."""


class Subset(NamedTuple):
    """Some of the subjects. The label determines which."""

    label: str
    problem: Problem
    rows: Integers


class Limits(NamedTuple):
    """The OFVs that an attempt is judged by."""

    nested: float = inf
    slack: float = 0.0
    parent: float = 0.0
    max_delta: float = inf

    def fault(self, result: FitResult) -> tuple[Cause, str]:
        if result.ofv is None:
            return "failed", result.message
        if result.status == "not_converged":
            return "not_converged", result.message
        excess, change = result.ofv - self.nested, result.ofv - self.parent
        if excess > self.slack:
            return "above_parent", f"the OFV ended {excess:.3f} above that of a nested model"
        if abs(change) > self.max_delta:
            return "max_delta_ofv", f"the OFV changed by {abs(change):.3f}, more than maxDeltaOFV"
        return "", ""


class FitRequest(NamedTuple):
    variant: Variant
    start: Mapping[str, float]
    reason: str = ""
    limits: Limits = Limits()
    purpose: Purpose = "model"
    frozen: frozenset[str] = frozenset()
    bound: Bound | None = None
    subset: Subset | None = None
    warm: bool = True
    goal: Goal | None = None


Task: TypeAlias = Generator[FitRequest, Attempt, T]
"""Asks for one fit after another, and returns what it makes of them."""


@dataclass
class Fitter:
    root: Structure
    recorder: Recorder
    restart: bool = False
    workers: int = 1
    edited: Callable[[tuple[Edit, ...]], Structure] | None = None
    """Builds the structure of variants whose edits are not the root's. Each is built once."""
    attempts: list[Attempt] = field(default_factory=list)
    _structures: dict[tuple[Edit, ...], Structure] = field(default_factory=dict)
    _counts: Counter[tuple[object, ...]] = field(default_factory=Counter)
    _quickest: float = inf
    """The seconds of one evaluation. A busy machine only ever adds to them."""

    def structure(self, variant: Variant) -> Structure:
        if variant.edits == self.root.edits:
            return self.root
        if variant.edits not in self._structures:
            assert self.edited
            self._structures[variant.edits] = self.edited(variant.edits)
        return self._structures[variant.edits]

    def adopt(self, structure: Structure) -> None:
        """Takes a structure that a strategy has built, for the variants with its edits."""
        self._structures[structure.edits] = structure

    def one(self, request: FitRequest) -> Attempt:
        (attempt,) = self._answer([request])
        return attempt

    def run(self, tasks: Sequence[Task[T]]) -> list[T]:
        """Advances all tasks by one fit at a time, so that the record's order never varies."""
        returned: dict[int, T] = {}
        answers: Mapping[int, Attempt | None] = dict.fromkeys(range(len(tasks)))
        while answers:
            requests = {}
            for index, answer in answers.items():
                try:
                    requests[index] = tasks[index].send(answer) if answer else next(tasks[index])
                except StopIteration as done:
                    returned[index] = done.value
            answers = dict(zip(requests, self._answer(list(requests.values())), strict=True))
        return [returned[index] for index in range(len(tasks))]

    def _answer(self, requests: list[FitRequest]) -> Iterator[Attempt]:
        jobs = [self._job(request) for request in requests]
        stored = [None if self.restart else self.recorder.lookup(key) for _, key in jobs]
        missing = [i for i, result in enumerate(stored) if result is None]
        problems = [(r.subset or self.structure(r.variant)).problem for r in requests]
        fresh = self._fits([problems[i] for i in missing], [jobs[i][0] for i in missing])
        try:
            for request, (job, key), result in zip(requests, jobs, stored, strict=True):
                yield self._record(request, job, key, result or next(fresh), result is not None)
        finally:
            fresh.close()

    def _fits(
        self, problems: list[Problem], jobs: list[FitJob]
    ) -> Generator[FitResult, None, None]:
        if min(self.workers, len(jobs)) > 1 and self._quickest > HEAVY_SECONDS:
            with ThreadPoolExecutor(self.workers) as pool:
                yield from pool.map(fit, problems, jobs)
        else:
            yield from map(fit, problems, jobs)

    def _job(self, request: FitRequest) -> tuple[FitJob, str]:
        variant, structure = request.variant, self.structure(request.variant)
        start, frozen = dict(request.start), set(request.frozen)
        for term in structure.dropped(variant):
            start |= dict.fromkeys(term.start, 0.0)
            frozen |= term.start.keys()
        for relation in variant.relations:
            if (term := structure.terms[relation]).held:
                start |= term.start
                frozen |= term.start.keys()
        effects = structure.effects_of(variant)
        if subset := request.subset:
            effects = tuple(effect.take(subset.rows) for effect in effects)
        evaluate = request.purpose == "validation"
        aims = evaluate, request.warm, request.goal
        job = FitJob(effects, start, frozenset(frozen), request.bound, *aims)
        fitted = structure.identity_of(variant), subset and subset.label
        how = sorted(start.items()), sorted(frozen), request.bound
        return job, repr((*fitted, *how, *aims))

    def _record(
        self, request: FitRequest, job: FitJob, key: str, result: FitResult, reused: bool
    ) -> Attempt:
        purpose, variant = request.purpose, request.variant
        kind = (
            variant,
            purpose,
            request.subset and request.subset.label,
            job.bound and job.bound.total,
        )
        self._counts[kind] += 1
        cause, message = request.limits.fault(result)
        attempt = Attempt(
            len(self.attempts) + 1,
            key,
            variant,
            self.structure(variant),
            job,
            result,
            purpose,
            number=self._counts[kind],
            reason=request.reason,
            cause=cause,
            message=message,
            reused=reused,
        )
        if result.converged:
            self._quickest = min(self._quickest, result.seconds / max(1, result.evaluations))
        self.attempts.append(attempt)
        self.recorder.attempt(attempt)
        for number, other in enumerate(result.others, 1):
            place = len(self.attempts) + 1, other_key(key, number), variant, attempt.structure
            self.attempts.append(Attempt(*place, job, other, "start", number, reused=reused))
            self.recorder.attempt(self.attempts[-1])
        return attempt
