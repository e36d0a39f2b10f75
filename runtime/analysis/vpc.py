"""The visual predictive check: statistics of the data beside those of simulated trials."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from covaria.runtime.analysis.panels import Plan
from covaria.runtime.estimate.event_times import event_rows
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.predictions import PredictionError
from covaria.runtime.estimate.simulate import Simulator
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.search.results import Attempt

MOST_VALUES = 2_000_000
"""In the trials of one batch."""

Trials = list[list[float]]
"""[trial, the statistics of every bin of every panel]. A trial that failed is left out."""


class Bin(NamedTuple):
    """One statistic of one bin."""

    stratum: str
    statistic: str
    """Such as `p50`, `censored`, `mean`, `share of 2` or `survival`."""
    x_from: float
    x_to: float
    x: float
    """The median."""
    n: int
    observed: float
    lower: float
    median: float
    upper: float
    """These three are the 2.5th, 50th and 97.5th percentiles over the trials."""

    @property
    def outside(self) -> bool:
        return not self.lower <= self.observed <= self.upper


class EndpointBins(NamedTuple):
    """Of one endpoint."""

    endpoint: str
    x: str
    correction: str | None
    left_out: dict[str, int]
    trials: int
    failed: int
    bins: list[Bin]


def batch_size(plan: Plan, trials: int) -> int:
    """The largest that holds few enough values and divides the trials about evenly."""
    batches = -(-trials * sum(len(panel.drawn) for panel in plan.panels) // MOST_VALUES)
    return -(-trials // batches)


def simulated(attempt: Attempt, plan: Plan, size: int, rng: np.random.Generator) -> Trials:
    problem, table = attempt.structure.problem, plan.design.table
    effects = plan.design.effects(attempt.job.effects)
    loaded = LoadedModel(problem.model, table, problem.control, problem.targets)
    simulator, trials = Simulator(loaded, effects, attempt.result.estimates), []
    drawn = [panel.drawn for panel in plan.panels]
    rows = np.concatenate(drawn)
    for _ in range(size):
        with suppress(PredictionError):
            trials.append(simulator(rng).dv[rows])
    dv = np.reshape(trials, (len(trials), len(rows)))
    dv = dv[(np.isfinite(dv) | event_rows(problem.model, table)[rows]).all(axis=1)]
    shares = np.split(dv, np.cumsum([*map(len, drawn[:-1])], dtype=np.int64), axis=1)
    pairs = zip(plan.panels, shares, strict=True) if len(dv) else ()
    found = [values for panel, own in pairs for _, _, values in panel.simulated(table, own)]
    return [*np.transpose(found).tolist()]


def compared(fitted: Fitted, plan: Plan, trials: Trials, asked: int) -> list[EndpointBins]:
    if not trials:
        raise PredictionError("no simulated trial can be solved")
    spreads = iter(np.percentile(trials, (2.5, 50, 97.5), axis=0).T.tolist())
    return [
        EndpointBins(
            fitted.model.endpoints[check.endpoint].name,
            check.x,
            check.correction,
            check.left_out,
            len(trials),
            asked - len(trials),
            [
                Bin(panel.stratum, name, *place, float(observed), *next(spreads))
                for panel in check.panels
                for name, place, (observed,) in panel.observed(fitted.inputs.problem.table)
            ],
        )
        for check in plan.checks
    ]
