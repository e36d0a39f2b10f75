"""What is asked of one fit, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, log, sqrt
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from covaria.compiler.model.families import LOG_2_PI
from covaria.runtime.data.table import Floats, Integers

Status = Literal["converged", "boundary", "evaluated", "not_converged", "failed"]
ROUGH_OFV = "the OFV jumps close to the estimates"
"""In the message of a fit that ended against a change of modes."""
Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, eq=False)
class Effect:
    """One coefficient of a relation, as data for a model that is already compiled."""

    name: str
    parameter: str
    term: Floats
    """One value per row of the event table, none missing."""
    proportional: bool = False
    """The parameter's factor is 1 + beta * term, in place of exp(beta * term)."""
    lower: float = -inf
    upper: float = inf

    def take(self, rows: Integers) -> "Effect":
        """For a table that is made of these rows."""
        return replace(self, term=self.term[rows])

    @cached_property
    def span(self) -> float:
        return float(self.term.max() - self.term.min())

    @cached_property
    def identity(self) -> tuple[str, bool, int]:
        """Effects that share it do the same, whatever their names."""
        return self.parameter, self.proportional, hash(self.term.tobytes())


class Bound(NamedTuple):
    """The lasso's: the sum of weight * |coefficient| is at most `total`."""

    weights: Mapping[str, float]
    total: float


class Goal(NamedTuple):
    """A fit matters only if it ends `charge` below the OFV of the model that it would replace."""

    rival: float
    charge: float

    def shortfall(self, ofv: float) -> float:
        return ofv + self.charge - self.rival

    def leeway(self, ofv: float) -> float:
        """A gain that decides nothing at this OFV: a twentieth of what is missing, or a smaller
        share of much, since a fit from a poor start may be slow at first."""
        missing = max(self.shortfall(ofv), 0.0)
        return min(missing / 20, sqrt(missing) / 4)

    def adds_nothing(self, ofv: float) -> bool:
        """Whether a larger model has ended about where its rival did."""
        return self.charge / 2 < self.shortfall(ofv) < 2 * self.charge


class Modes(NamedTuple):
    """Of the subjects' etas, as the engine holds them, at these values of the parameters."""

    known: Floats
    values: Mapping[str, float]


@dataclass(frozen=True)
class FitJob:
    """A fit is a pure function of its job, model, data and control."""

    effects: tuple[Effect, ...] = ()
    start: Mapping[str, float] = field(default_factory=dict)
    """On the scale of `ini`. Names left out start as in `ini`, coefficients at 0; names that
    the model lacks are ignored, so a parent's estimates can be passed whole."""
    frozen: frozenset[str] = frozenset()
    """Held at their start, beside those that `ini` fixes. One omega entry holds its block."""
    bound: Bound | None = None
    evaluate_only: bool = False
    warm: bool = False
    """The start is near an optimum, such as a parent's, and needs less care than a guess."""
    goal: Goal | None = None
    """A fit that stays well short of it ends once it crawls, and says so."""
    modes: Modes | None = field(default=None, compare=False)
    """At an optimum nearby. They replace a wide search at the start. No recorded job has any."""

    def at(self, result: "FitResult") -> "FitJob":
        """From where that fit of it ended."""
        return replace(self, start=result.estimates, warm=True, goal=None)


@dataclass(frozen=True)
class FitResult:
    status: Status
    ofv: float | None
    """None when the fit failed."""
    estimates: Mapping[str, float]
    """Every parameter on the scale of `ini`, fixed ones and coefficients included."""
    estimated: tuple[str, ...]
    """The names that were free."""
    n_observations: int
    n_censored: int = 0
    message: str = ""
    """Why it failed or did not converge, or which estimates are on a limit."""
    ofv_error: float = 0.0
    """The standard error of an OFV that was found by sampling."""
    evaluations: int = 0
    seconds: float = 0.0
    undetermined: tuple[str, ...] = ()
    """The estimates that ran off, have no effect, or cannot be told apart; `message` says which."""
    start: Mapping[str, float] | None = field(default=None, compare=False)
    reason: str = field(default="", compare=False)
    """Where it started and why, if that was not the job's start."""
    others: tuple["FitResult", ...] = field(default=(), compare=False)
    """From the starts that were tried too, and not kept."""
    n_other: int = 0
    """The observations that are neither normal nor t, whose terms leave out no constant."""

    @property
    def converged(self) -> bool:
        return self.status in ("converged", "boundary")

    @property
    def aic(self) -> float | None:
        return self._penalised(2.0)

    @property
    def bic(self) -> float | None:
        return self._penalised(log(self.n_observations))

    def _penalised(self, per_parameter: float) -> float | None:
        if self.ofv is None:
            return None
        constant = (self.n_observations - self.n_censored - self.n_other) * LOG_2_PI
        return self.ofv + constant + per_parameter * len(self.estimated)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The covariance of the estimates, or the reason why there is none."""

    names: tuple[str, ...] = ()
    covariance: Floats | None = None
    condition_number: float | None = None
    message: str = ""
    seconds: float = 0.0

    @property
    def correlation(self) -> Floats:
        assert self.covariance is not None
        sd = np.sqrt(self.covariance.diagonal())
        return np.asarray(self.covariance / np.outer(sd, sd))

    @property
    def se(self) -> dict[str, float]:
        if self.covariance is None:
            return {}
        return dict(zip(self.names, (self.covariance.diagonal() ** 0.5).tolist(), strict=True))
