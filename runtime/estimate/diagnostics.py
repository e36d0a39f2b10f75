"""What a fit says of each subject and each row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from covaria.compiler.native.layout import PREDICTION, REPORT_WIDTH, STANDARDISED
from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import EXPLORE, FOCEI
from covaria.runtime.estimate.decorrelated import cwres, npde
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.predictions import PredictionError, Predictor
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.shared_modes import explored


@dataclass(frozen=True, eq=False)
class Individuals:
    modes: Floats
    """[subject, eta] as a `Predictor` takes them."""
    etas: dict[str, Floats]
    """`iov[2]` is that eta on the occasion whose value is 2; NaN for a subject that lacks it."""
    parameters: dict[str, Floats]
    """By subject. One that changes within a subject is `cl[first]`: its value on the first row.
    A mixture adds `mixest`, the likeliest subpopulation, and the chance of each: `pmix1`."""
    changing: dict[str, Floats]
    """Those that change within a subject, by row."""
    shrinkage: dict[str, float]
    """Percent, on the SD scale."""
    epsilon_shrinkage: dict[str, float]
    """Likewise, of each normal endpoint: 1 - SD(IWRES) (Karlsson and Savic 2007)."""


def _at_modes(problem: Problem, job: FitJob, result: FitResult) -> Objective:
    """Only a mixture needs the fit's own OFV, to weigh its subpopulations."""
    mixed, est = problem.model.subpopulations > 1, problem.control.est
    method = None if est == "foce" or (mixed and est != "fo") else FOCEI
    objective = explored(problem, job.at(result), method)
    if not objective.warm:
        objective(objective.parameters.start, EXPLORE)  # for the cause
        raise PredictionError(f"no etas can be found for {objective.failure}")
    if mixed:
        objective(objective.parameters.start)
    return objective


def _subpopulations(objective: Objective) -> dict[str, Floats]:
    chances = {f"pmix{k}": chance for k, chance in enumerate(objective.chances, 1)}
    return {"mixest": objective.etas[:, -1], **chances} if len(chances) > 1 else {}


def _by_name(problem: Problem, etas: Floats) -> Iterator[tuple[str, Floats]]:
    subject, table = problem.table.subject, problem.table
    occasions = [block.occasion for block in problem.model.omegas for _ in sum(block.sets, ())]
    for eta, occasion, places in zip(
        problem.model.etas, occasions, problem.arrays.eta_of.T, strict=True
    ):
        if occasion is None:
            yield eta, etas[:, places[0]]
            continue
        column = table.covariate(occasion)
        for value in np.unique(column.values):
            rows, values = column.values == value, np.full(table.n_subjects, np.nan)
            values[subject[rows]] = etas[subject[rows], places[rows]]
            yield f"{eta}[{column.levels[int(value)] if column.levels else f'{value:g}'}]", values


def individuals(problem: Problem, job: FitJob, result: FitResult) -> Individuals:
    objective = _at_modes(problem, job, result)
    etas, arrays = objective.etas, problem.arrays
    rows = Predictor(problem, job.effects, result.estimates).rows(etas).T
    parameters, changing = {}, {}
    for name, values in zip(problem.compiled.layout.parameters, rows[REPORT_WIDTH:], strict=True):
        first = values[problem.table.starts[:-1]]
        if not np.array_equal(values, first[problem.table.subject], equal_nan=True):
            changing[name] = values.copy()
        parameters[f"{name}[first]" if name in changing else name] = first
    shrinkage, scored = {}, problem.table.events["scored"]
    for alike in (names for b in problem.model.omegas for names in zip(*b.sets, strict=True)):
        eta, places = alike[0], [problem.model.etas.index(name) for name in alike]
        used = np.zeros(etas.shape, dtype=bool)  # an eta with no observations is 0, not shrunk
        used[problem.table.subject[scored, None], arrays.eta_of[scored][:, places]] = True
        if problem.model.subpopulations > 1 or alike[1:]:  # nor is one that the subject never uses
            used &= etas != 0
        if result.estimates[eta] > 0 and used.sum() > 1:
            shrinkage[eta] = 100 * (
                1 - float(etas[used].std(ddof=1) / result.estimates[eta] ** 0.5)
            )
    parameters |= _subpopulations(objective)
    epsilon = dict(_epsilon_shrinkage(problem, rows[STANDARDISED]))
    return Individuals(
        etas, dict(_by_name(problem, etas)), parameters, changing, shrinkage, epsilon
    )


def _epsilon_shrinkage(problem: Problem, iwres: Floats) -> Iterator[tuple[str, float]]:
    events = problem.table.events
    measured = events["scored"] & (events["censored"] == 0) & np.isfinite(iwres)
    for number, endpoint in enumerate(problem.model.endpoints):
        own = iwres[measured & (events["endpoint"] == number)]
        if problem.model.etas and (endpoint.family == "normal" or endpoint.when) and own.size > 1:
            yield endpoint.name, 100 * (1 - float(own.std(ddof=1)))


def residuals(problem: Problem, job: FitJob, result: FitResult) -> dict[str, Floats]:
    """Predictions for all rows, residuals for the scored. Censored ones have only NPDE.

    IWRES needs an error model, CWRES a normal one, and NPDE a continuous DV.
    """
    etas, events = _at_modes(problem, job, result).etas, problem.table.events
    predictor = Predictor(problem, job.effects, result.estimates)
    individual, measured = predictor.rows(etas), events["scored"] & (events["censored"] == 0)
    typical = etas.copy()  # in the subject's subpopulation
    typical[:, : len(predictor.omega)] = 0.0
    return {
        "PRED": predictor.rows(typical, strict=False)[:, PREDICTION],
        "IPRED": individual[:, PREDICTION],
        "IWRES": np.where(measured, individual[:, STANDARDISED], np.nan),
        "CWRES": cwres(predictor, etas, measured),
        "NPDE": npde(problem, job.effects, result.estimates),
    }
