"""Standard errors: the sandwich, the Hessian or the score products, over all free parameters."""

import math
import time

import numpy as np

from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.coordinates import on_limits
from covaria.runtime.estimate.job import FitJob, FitResult, Uncertainty
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.priors import penalty
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.scaled import unit_diagonal
from covaria.runtime.estimate.shared_modes import at_estimates
from covaria.runtime.estimate.weakness import weakness

PROBE, SOLVER_PROBE, KINK_PROBE = 1e-4, 1e-3, 1e-2
"""The step for differences of the exact gradient, in rough standard errors. A step solver's own
error needs a longer one, and so does that of a mode on a kink."""
LEAST_EIGENVALUE = 1e-7
"""Of a matrix scaled to a unit diagonal. Below it, the differences' own error would decide."""
MOST_SHRUNK = 20.0
"""Where the OFV levels off, the scores vanish with it, and the sandwich gives a small error for an
estimate that could be anything. The Hessian's error is then more than this many times as large."""
ILL_CONDITIONED = 1000.0
"""The customary limit on a condition number."""
_UNSOUND = "too flat an OFV, or too few subjects, for a standard error"


class _Unavailable(Exception):
    pass


def uncertainty(problem: Problem, job: FitJob, result: FitResult) -> Uncertainty:
    """Estimates on a limit or a plateau are held there, and get no standard error. The condition
    number is of all estimates or of none: leaving those out would make it look healthy."""
    started, method = time.perf_counter(), problem.control.cov_method
    if not method or not result.converged:
        why = (
            "the fit did not converge" if result.status != "evaluated" else "nothing was estimated"
        )
        return Uncertainty(message=why if method else 'covMethod is ""')
    objective = at_estimates(problem, job, result)
    parameters = objective.parameters
    limited = _held(objective, result)
    for block in problem.model.omegas:
        if not set(limited).isdisjoint(block.entries):
            limited = list(dict.fromkeys([*limited, *block.entries]))
    names = tuple(name for name in parameters.estimated if name not in limited)
    places = np.array([parameters.index[name] for name in names], dtype=np.int64)
    try:
        covariance, by_curvature = _covariance(objective, places, method)
    except _Unavailable as reason:
        return Uncertainty(message=str(reason), seconds=time.perf_counter() - started)
    sound = by_curvature < MOST_SHRUNK**2 * covariance.diagonal()
    flat = [name for name, kept in zip(names, sound, strict=True) if not kept]
    notes = {"held, with no standard error or condition number": limited, _UNSOUND: flat}
    message = "; ".join(f"{note}: {', '.join(listed)}" for note, listed in notes.items() if listed)
    if not sound.any():
        return Uncertainty(message=message, seconds=time.perf_counter() - started)
    covariance = covariance[np.ix_(sound, sound)]
    names = tuple(name for name in names if name not in flat)
    condition, warning = _condition(covariance, names)
    return Uncertainty(
        names,
        covariance,
        None if limited or flat else condition,
        "; ".join(filter(None, [message, warning])),
        time.perf_counter() - started,
    )


def _held(objective: Objective, result: FitResult) -> list[str]:
    values = objective.parameters.start
    if result.undetermined and objective(values, informed=True).ofv < math.inf:
        weak = weakness(objective, values, objective.information)
        return [*weak.limited, *weak.runaway, *weak.idle]
    return on_limits(objective.parameters, values)


def _condition(covariance: Floats, names: tuple[str, ...]) -> tuple[float, str]:
    eigenvalues, axes = np.linalg.eigh(unit_diagonal(covariance)[0])
    condition = float(eigenvalues[-1] / max(eigenvalues[0], 1e-16))
    shares = (axes[:, eigenvalues < eigenvalues[-1] / ILL_CONDITIONED] ** 2).sum(axis=1)
    involved = [name for name, share in zip(names, shares, strict=True) if share > 0.04]
    warning = f"ill-conditioned, with errors that are strongly correlated: {', '.join(involved)}"
    return condition, warning if involved else ""


def _covariance(objective: Objective, places: Integers, method: str) -> tuple[Floats, Floats]:
    """With R and S the Hessian and the score products of -log L: R⁻¹ S R⁻¹, R⁻¹ or S⁻¹.

    Then the diagonal of R⁻¹, if that was needed.
    """
    parameters, subjects = objective.parameters, objective.problem.table.n_subjects
    if not len(places):
        raise _Unavailable("every estimate is on a limit")
    if "s" in method and subjects <= len(places):
        raise _Unavailable(
            f"score products need more subjects than the {len(places)} parameters; "
            'covMethod = "r" does not'
        )
    # The last step to each mode is taken by now, which one-sided differences need.
    scores = 0.5 * _scores(objective, parameters.start, places)
    # A prior stands for earlier subjects, whose score products would sum to its information.
    earlier = 0.5 * penalty(parameters, parameters.start).information[np.ix_(places, places)]
    products: Floats = scores.T @ scores + earlier
    names = [parameters.names[k] for k in places]
    if method == "s":
        return _inverse(products, names, "the matrix of score products"), np.zeros(len(names))
    hessian = _hessian(objective, places, scores.sum(axis=0), products.diagonal())
    inverse = _inverse(hessian, names, "the Hessian")
    return inverse if method == "r" else inverse @ products @ inverse, inverse.diagonal()


def _scores(objective: Objective, values: Floats, places: Integers) -> Floats:
    evaluation = objective(values)
    if evaluation.ofv == math.inf:
        raise _Unavailable(f"near the estimates, the OFV fails for {objective.failure}")
    return evaluation.scores[:, places]


def _hessian(objective: Objective, places: Integers, here: Floats, information: Floats) -> Floats:
    problem, parameters = objective.problem, objective.parameters
    values, hessian = parameters.start, np.empty((len(places),) * 2)
    room = np.minimum(values - parameters.lower, parameters.upper - values)
    for entries in parameters.free_blocks:
        omega = values[entries]
        sd = np.sqrt(omega.diagonal())
        if sd.all():
            room[entries] = 0.5 * np.outer(sd, sd) * np.linalg.eigvalsh(unit_diagonal(omega)[0])[0]
    solved = problem.compiled.layout.sinks and not problem.code.decay
    probe = KINK_PROBE if problem.arrays.kinked else SOLVER_PROBE if solved else PROBE
    for i, k in enumerate(places):
        size = probe / math.sqrt(information[i]) if information[i] else math.inf
        step = np.zeros(len(values))
        step[k] = min(size, probe * room[k], probe * max(abs(values[k]), 0.1))
        there = 0.5 * _scores(objective, values + step, places).sum(axis=0)
        hessian[i] = (there - here) / step[k]
    return (hessian + hessian.T) / 2


def _inverse(matrix: Floats, names: list[str], what: str) -> Floats:
    unit, scale = unit_diagonal(matrix)
    eigenvalues, axes = np.linalg.eigh(unit)
    if eigenvalues[0] < LEAST_EIGENVALUE:
        involved = [name for name, share in zip(names, axes[:, 0], strict=True) if abs(share) > 0.2]
        raise _Unavailable(
            f"{what} is not positive definite: the data do not determine {', '.join(involved)}"
        )
    scaled = axes / scale[:, None]
    return np.asarray(scaled / eigenvalues @ scaled.T)
