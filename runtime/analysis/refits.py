"""A final model fitted again: to resampled subjects, without one of them, or with a value held.

Each function that takes a number, a generator and a log is the work of an `Examination`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.compiler.search.relation import Relation
from covaria.compiler.search.settings import SearchSettings
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.profile import Profile
from covaria.runtime.estimate.uncertainty import uncertainty
from covaria.runtime.search.fitter import FitRequest, Fitter
from covaria.runtime.search.results import Attempt
from covaria.runtime.search.retries import BestFits
from covaria.runtime.study.replicate import Log
from covaria.runtime.study.resampled import drawn_subjects

_SETTINGS = SearchSettings()


class WithoutSubject(NamedTuple):
    """The model without one subject."""

    estimates: dict[str, float]
    log_volume: float | None
    """Of the estimates' covariance: the log of its determinant."""
    gains: list[float | None]
    """The OFV that each tested relation still explains."""


class Ends(NamedTuple):
    """Of a profile's interval. None is infinite."""

    lower: float | None
    upper: float | None
    fits: int
    failed: int
    lowest: float | None
    """The lowest OFV that it met."""


def require_unpenalised(final: Attempt) -> None:
    if final.purpose == "penalised":
        cause = "the lasso's estimates are shrunken, and are no optimum of the likelihood"
        raise Refusal(cause, "Save its model with show --out-model, fit that, and name that run.")


def require_optimum(final: Attempt) -> None:
    require_unpenalised(final)
    if not (final.result.converged and final.result.estimated):
        cause = "the run estimated nothing, so its model cannot be fitted again"
        raise Refusal(cause, "Fit it without maxOuterIterations <- 0, and name that run.")


def resampled(
    final: Attempt, strata: Sequence[Integers], _: int, rng: Generator, log: Log
) -> dict[str, float]:
    """The estimates, less those of which the subjects that were drawn say nothing."""
    subjects = drawn_subjects(strata, rng)
    return _determined(_refitted(final, _fits_of(final, subjects, log)))


def left_out(
    final: Attempt,
    tested: Sequence[Relation],
    names: Sequence[str],
    number: int,
    _: Generator,
    log: Log,
) -> WithoutSubject:
    """A number past the last subject's leaves nobody out. `names` are those of the covariance."""
    everyone = np.arange(final.structure.problem.table.n_subjects)
    fits = _fits_of(final, everyone[everyone != number - 1], log)
    fit = _refitted(final, fits)
    without = [fits.one(fit.variant.minus(relation), fit) for relation in tested]
    found = uncertainty(fit.structure.problem, fit.job, fit.result)
    volume = None
    if names and found.covariance is not None and set(names) <= set(found.names):
        at = [found.names.index(name) for name in names]
        volume = log_volume(found.covariance[np.ix_(at, at)])
    gains = [smaller.ofv - fit.ofv if valid else None for smaller, valid in without]
    return WithoutSubject(_determined(fit), volume, gains)


def log_volume(covariance: Floats) -> float | None:
    sign, size = np.linalg.slogdet(covariance)
    return float(size) if sign > 0 else None


def profiled(final: Attempt, names: Sequence[str], number: int, _: Generator, log: Log) -> Ends:
    name, fitter = names[number - 1], Fitter(final.structure, log)

    def refit(job: FitJob) -> FitResult:
        reason = f"profile of {name}"
        request = FitRequest(final.variant, job.start, reason, purpose="profile", frozen=job.frozen)
        return fitter.one(request).result

    lower, upper = Profile(final.structure.problem, final.job, final.result, refit).interval(name)
    fits = fitter.attempts
    lowest = min((fit.ofv for fit in fits), default=None)
    return Ends(lower, upper, len(fits), sum(bool(fit.cause) for fit in fits), lowest)


def _fits_of(final: Attempt, subjects: Integers, log: Log) -> BestFits:
    structure = final.structure
    own = structure.problem
    rows = own.table.rows_of(subjects)
    terms = {term.relation: term.take(rows) for term in structure.terms_of(final.variant)}
    problem = Problem(own.model, own.table.take(subjects), own.control, own.targets, checked=True)
    return BestFits(Fitter(replace(structure, problem=problem, terms=terms), log), _SETTINGS)


def _refitted(final: Attempt, fits: BestFits) -> Attempt:
    fit, valid = fits.one(final.variant, start=final.result.estimates)
    if not valid:
        raise Refusal(f"the model has no valid fit: {fit.message}")
    return fit


def _determined(fit: Attempt) -> dict[str, float]:
    """An estimate that ran off counts. One that nothing moved from its start would mislead."""
    found, start = fit.result.estimates, fit.job.start
    flat = {effect.name for effect in fit.job.effects if not effect.span}
    flat |= {name for name in fit.result.undetermined if np.isclose(found[name], start[name])}
    return {name: found[name] for name in fit.result.estimated if name not in flat}
