"""What a search does and finds, and the recorder that hears of it as it happens."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import exp, inf
from typing import Literal, NamedTuple, Protocol

from covaria.compiler.search.relation import Relation
from covaria.registry.records import outcome_of
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.variant import Structure, Tested, Variant, is_removal

Phase = Literal[
    "scope",
    "override",
    "forward",
    "backward",
    "single",
    "pair",
    "exhaustive",
    "lasso",
    "full",
    "frem",
]
Verdict = Literal["added", "rejected", "dropped", "retained", "failed"]
Action = Literal[
    Verdict, "excluded", "included", "set_aside", "refitted", "forced_in", "forced_out"
]
Purpose = Literal["model", "start", "basin", "profile", "penalised", "training", "validation"]
Cause = Literal["", "failed", "not_converged", "above_parent", "max_delta_ofv"]


@dataclass(frozen=True, eq=False)
class Attempt:
    """One fit. Only those whose purpose is `model` are free fits to all of the data.

    Each `start` that was tried and not kept follows the attempt that tried it.
    """

    id: int
    """Counts from 1 within the search."""
    key: str
    """Text that determines the result, given the problem's data, control and engine."""
    variant: Variant
    structure: Structure
    job: FitJob
    result: FitResult
    purpose: Purpose = "model"
    number: int = 1
    """Counts the attempts at this variant for this purpose, from 1."""
    reason: str = ""
    """Why it was made, unless it is a model's first attempt."""
    cause: Cause = ""
    """What is wrong with it, if anything."""
    message: str = ""
    reused: bool = False
    """The result came from the recorder."""

    @property
    def relations(self) -> tuple[Relation, ...]:
        return self.variant.relations

    @property
    def ofv(self) -> float:
        """Infinite if the fit failed."""
        return inf if self.result.ofv is None else self.result.ofv


@dataclass(frozen=True, eq=False)
class Candidate:
    """One test: `fit` is the parent with a relation added or taken out, or after a move."""

    phase: Phase
    step: int
    change: Tested
    fit: Attempt
    parent: Attempt
    df: int
    delta_ofv: float | None
    """The OFV without the change minus that with it; None without a valid attempt."""
    log_p: float | None
    """None too where neither model is nested in the other."""
    critical: float
    """The delta_ofv that the criterion asks of this relation."""
    decision: Verdict

    @property
    def relation(self) -> Relation:
        """For the strategies that test nothing else."""
        assert isinstance(self.change, Relation)
        return self.change

    @property
    def removes(self) -> bool:
        return is_removal(self.change, self.parent.variant)

    @property
    def gain(self) -> float:
        """How much better its fit is than its parent, by the criterion."""
        if self.delta_ofv is None:
            return -inf
        return (self.delta_ofv - self.critical) * (-1 if self.removes else 1)

    @property
    def status(self) -> str:
        return "failed" if self.delta_ofv is None else self.fit.result.status

    @property
    def ofv(self) -> float | None:
        return None if self.delta_ofv is None else self.fit.result.ofv

    @property
    def p(self) -> float | None:
        """One shape in place of another, with no coefficient more, has none."""
        return None if self.log_p is None or not self.df else exp(self.log_p)

    @property
    def outcome(self) -> str:
        return outcome_of(self.decision, self.delta_ofv, self.critical)

    @property
    def smaller(self) -> Attempt:
        return self.fit if self.removes else self.parent

    @property
    def larger(self) -> Attempt:
        return self.parent if self.removes else self.fit


@dataclass(frozen=True, eq=False)
class Decision:
    """The outcome of a step, or a change to what is searched. Step 0 precedes a phase's tests."""

    phase: Phase
    step: int
    relation: Tested | None
    decision: Action
    reason: str
    threshold: float | None = None
    """The p value, or the penalty per coefficient, that applied."""
    fit: Attempt | None = None
    """The model that the search stands on afterwards."""


@dataclass(frozen=True)
class Ranked:
    """A model that was compared whole with others. The lowest score wins."""

    relations: tuple[Relation, ...]
    score: float
    bound: float | None = None
    fit: Attempt | None = None
    """In a search over choices."""


class Margin(NamedTuple):
    """By how much a selected relation passed."""

    explained: float | None
    """Of OFV, in the final model; None without a valid fit that lacks it."""
    critical: float
    stand_in: Relation | None = None
    """A relation with another covariate that the data cannot tell from it."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    scope: Scope
    base: Attempt
    final: Attempt
    attempts: tuple[Attempt, ...]
    candidates: tuple[Candidate, ...]
    decisions: tuple[Decision, ...]
    ranking: tuple[Ranked, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for the run's summary: failed candidates, and doubts about the test."""
    failure: str = ""
    """Why the search could not finish. `final` is then the last model that it stood on."""
    margins: Mapping[Relation, Margin] = field(default_factory=dict)
    unshrunk: Attempt | None = None
    """The free fit of the selected relations, if `final` has the lasso's estimates."""

    @property
    def selected(self) -> tuple[Relation, ...]:
        """The final model's relations, fixed ones included."""
        return self.final.relations


def other_key(key: str, number: int) -> str:
    return f"{key} start {number}"


class Recorder(Protocol):
    """Called from the thread that runs the search, in an order that the workers do not change."""

    def lookup(self, key: str) -> FitResult | None:
        """The result of an earlier attempt with this key, on the same problem."""

    def attempt(self, attempt: Attempt) -> None: ...

    def candidate(self, candidate: Candidate) -> None: ...

    def decision(self, decision: Decision) -> None: ...


@dataclass
class Memory:
    """A recorder that only remembers fits. Searches of one problem that share it share fits."""

    fits: dict[str, FitResult] = field(default_factory=dict)

    def lookup(self, key: str) -> FitResult | None:
        return self.fits.get(key)

    def attempt(self, attempt: Attempt) -> None:
        self.fits[attempt.key] = attempt.result

    def candidate(self, candidate: Candidate) -> None:
        pass

    def decision(self, decision: Decision) -> None:
        pass
