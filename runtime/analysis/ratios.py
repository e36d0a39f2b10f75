"""A typical subject's quantity at values of one covariate, over that at its reference."""

from collections.abc import Callable, Mapping
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import LINCMT_AMOUNTS, dependents
from covaria.compiler.model.outcomes import ratio_scale
from covaria.compiler.study.regimens import read_regimens
from covaria.runtime.analysis.cohorts import cohort, curve_of
from covaria.runtime.analysis.comparisons import Comparisons
from covaria.runtime.analysis.typical import Values, typical
from covaria.runtime.data.table import Covariate, EventTable, Floats
from covaria.runtime.estimate.exposure import METRICS, Exposer
from covaria.runtime.estimate.intervals import Intervals
from covaria.runtime.runs.fitted import Fitted

Quantity = Callable[[Mapping[str, Floats]], Floats]
"""From columns of thetas, [subject, column]. The first subject is the reference."""

_SCALES: dict[str, Callable[[Floats], Floats]] = {
    "value": lambda x: x,
    "exp": np.exp,
    "odds": lambda x: x / (1 - x),
}
_STEP = 1e-3
_ROUNDING = 1e-12


class Factor(NamedTuple):
    ratio: float | None = None
    lower: float | None = None
    upper: float | None = None


def parameter(model: Model, table: EventTable, name: str, covariates: Values) -> Quantity:
    """Of one that reads the prediction, such as an error's SD, at a prediction of 1."""
    moving = dependents(model.statements, {*model.states, LINCMT_AMOUNTS})
    held, scale = moving - {name}, _SCALES[ratio_scale(model, name).of]
    columns = {key: np.reshape(values, (-1, 1)) for key, values in covariates.items()}
    return lambda thetas: scale(
        np.asarray(typical(model, table, thetas, columns, held).get(name, np.nan))
    )


def exposure(
    fitted: Fitted, name: str, covariates: Mapping[str, Floats], asked: Comparisons
) -> Quantity:
    """A column that only the doses read is held at its median."""
    model, count = fitted.model, len(next(iter(covariates.values())))
    regimen, *others = read_regimens(f"design({{ {asked.regimen} }})", "the regimen", model)
    if others or not regimen.design.visits:
        raise Refusal("ratios need one regimen", "Give dose() lines, without arms.")
    subjects, columns = cohort(fitted, regimen), []
    for column in subjects.baseline:
        usual = np.full(count, np.nanquantile(column.values, 0.5, method="lower"))
        columns.append(
            Covariate(column.name, covariates.get(column.name.lower(), usual), column.levels)
        )
    table, windows = subjects.enrolled(count, np.random.default_rng(0), columns)
    expose = Exposer(model, curve_of(fitted, asked.curve), table, fitted.inputs.control, windows)

    def each(thetas: Mapping[str, Floats]) -> Floats:
        sets = (
            dict(zip(thetas, values, strict=True)) for values in zip(*thetas.values(), strict=True)
        )
        found = [expose(values).metrics[:, METRICS.index(name)] for values in sets]
        return np.reshape(found, (-1, count)).T

    return each


def factors(quantity: Quantity, points: int, model: Model, found: Intervals) -> list[Factor]:
    """For each subject but the first: the ratio at the estimates, and at its interval's ends."""
    names = [theta.name for theta in model.thetas]
    start = np.array([found.estimates[name] for name in names])[:, None]

    def ratios(shifts: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = quantity(dict(zip(names, start + shifts, strict=True)))
            values = np.broadcast_to(values, (1 + points, shifts.shape[1]))
            return np.asarray(values[1:] / values[0])

    free = [i for i, name in enumerate(names) if name in found.ends]
    sizes = _STEP * np.abs(start[free, 0]).clip(min=0.01)
    steps = np.eye(len(names))[:, free] * sizes
    with np.errstate(invalid="ignore"):  # A reference of 0 gives infinite ratios.
        estimates, changes, results = ratios(0 * start)[:, 0], ratios(steps) - ratios(-steps), []
    for k, estimate in enumerate(estimates.tolist()):
        if not (isfinite(estimate) and estimate > 0):
            results.append(Factor())
            continue
        moved = zip(free, changes[k] / estimate, sizes, strict=True)
        gradient = {names[i]: x / (2 * size) for i, x, size in moved if abs(x) > _ROUNDING}
        down, up = found.shift(gradient, -1), found.shift(gradient, 1)
        if down is None or up is None:
            results.append(Factor(estimate))
            continue
        # A proportional factor's interval can reach past 0, where the model has no value.
        shifts = np.array([(down.get(name, 0.0), up.get(name, 0.0)) for name in names])
        lower, upper = ratios(shifts)[k].tolist()
        lower, upper = lower if lower > 0 else 0.0, upper if upper > 0 else inf
        results.append(Factor(estimate, min(lower, estimate), max(upper, estimate)))
    return results
