"""What every kind of replicate has: a seed, a log of its fits, and searches that share them."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from numpy.linalg import LinAlgError
from numpy.random import Generator, SeedSequence, default_rng

from covaria.compiler.choices.block import label_texts
from covaria.compiler.errors import Refusal
from covaria.compiler.search.plan import SearchPlan
from covaria.runtime.estimate.intervals import Intervals, intervals
from covaria.runtime.estimate.job import Uncertainty
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.uncertainty import uncertainty
from covaria.runtime.search.results import Attempt, Memory, SearchResult
from covaria.runtime.search.run import run_search
from covaria.runtime.search.scope import Scope
from covaria.runtime.study.findings import Findings, Searched

T = TypeVar("T")


@dataclass(frozen=True)
class Seeds:
    """A scenario's random streams. They depend on its values, not on its place in the grid."""

    seed: int
    scenario: int

    @classmethod
    def of(cls, seed: int, factors: Mapping[str, object]) -> "Seeds":
        digest = sha256(json.dumps(factors, sort_keys=True).encode()).digest()
        return cls(seed, int.from_bytes(digest[:8]))

    def rng(self, replicate: int) -> Generator:
        """Replicates count from 1. Stream 0 is for the population that power is worked out on."""
        return default_rng(SeedSequence(self.seed, spawn_key=(self.scenario, replicate)))

    def text(self, replicate: int) -> str:
        return f"{self.seed}:{self.scenario}:{replicate}"


@dataclass
class Log(Memory):
    """Each fit of a replicate once, under the first procedure that asked for it."""

    procedure: str = ""
    attempts: list[tuple[str, Attempt]] = field(default_factory=list)
    results: dict[str, SearchResult] = field(default_factory=dict)
    uncertainties: dict[str, Uncertainty] = field(default_factory=dict)
    """By the attempt's key."""
    _intervals: dict[str, Intervals] = field(default_factory=dict)

    def attempt(self, attempt: Attempt) -> None:
        if attempt.key not in self.fits:
            self.attempts.append((self.procedure, attempt))
        super().attempt(attempt)

    def search(
        self, procedure: str, problem: Problem, scope: Scope, adjusting: bool = False
    ) -> SearchResult:
        self.procedure = procedure
        self.results[procedure] = run_search(
            problem, scope.plan, self, scope=scope, adjusting=adjusting
        )
        return self.results[procedure]

    def intervals(self, attempt: Attempt) -> Intervals:
        if attempt.key not in self._intervals:
            fitted = attempt.structure.problem, attempt.job, attempt.result
            self.uncertainties[attempt.key] = found = uncertainty(*fitted)
            self._intervals[attempt.key] = intervals(*fitted, found)
        return self._intervals[attempt.key]


class Experiment(Protocol):
    """Travels to the workers by pickle, so it holds nothing compiled."""

    def run(self, rng: Generator, log: Log) -> Findings: ...

    def failed(self, reason: str) -> Findings:
        """The findings of a replicate that could not be run."""


def replicate(experiment: Experiment, rng: Generator, log: Log) -> Findings:
    return survived(lambda: experiment.run(rng, log), experiment.failed)


def survived(run: Callable[[], T], failed: Callable[[str], T]) -> T:
    """One awkward data set is a failure to count. It must not stop the thousand others."""
    try:
        return run()
    except Refusal as refusal:
        return failed(refusal.cause)
    except (ArithmeticError, LinAlgError) as error:
        return failed(f"the arithmetic broke down: {error}")


def quiet(plan: SearchPlan) -> SearchPlan:
    """The plan as one of many: on one thread, silent, and sharing its fits."""
    return replace(plan, settings=replace(plan.settings, workers=1, verbose=False, restart=False))


def outcome_of(result: SearchResult, **more: Any) -> Searched:
    if (choices := result.scope.plan.choices) and not result.failure:
        more["choices"] = label_texts(choices.values(result.final.variant.edits))
    return Searched(
        result.failure,
        () if result.failure else result.selected,
        dict(Counter[str](a.result.status for a in result.attempts if a.purpose != "start")),
        sum(candidate.decision == "failed" for candidate in result.candidates),
        **more,
    )
