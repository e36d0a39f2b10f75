"""The estimates that the data do not determine: run off, without effect, or tangled with others.

The expected information names the suspects, at no cost to a healthy fit. It knows nothing of a
theta's scale, so the OFV itself then says whether a suspect is on a plateau, and on which side.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import QUADRATURE
from covaria.runtime.estimate.coordinates import on_limits
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.scaled import unit_diagonal

FLAT = 10.0
"""A standard error of this many times an estimate's size, or of this much on a log scale."""
NEARLY_SINGULAR, TANGLED = 3e-3, 1e-4
"""Eigenvalues of the information, scaled to a unit diagonal: correlations of 0.997 and 0.9999."""
TRAVELLED = 10.0
"""A factor from `ini` that shows an undetermined estimate to have run along a ridge."""
LEVEL = 0.1
"""A change of the OFV that still counts as none."""
LOG_PROBES, PLAIN_PROBES = (3.0, 10.0, 30.0), (0.999, 30.0, 1000.0)


@dataclass
class Weakness:
    limited: list[str] = field(default_factory=list)
    runaway: dict[str, str] = field(default_factory=dict)
    """With where each has gone."""
    idle: list[str] = field(default_factory=list)
    """Those on which the OFV does not depend."""
    tangled: list[str] = field(default_factory=list)
    """Those of which the data determine only a combination."""
    nearly_singular: bool = False
    """Among the estimates that have an effect."""

    @property
    def undetermined(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.runaway, *self.idle, *self.tangled]))

    @property
    def notes(self) -> list[str]:
        listed = {
            "on a limit: {}": self.limited,
            "run off: {}": [f"{name} to {end}" for name, end in self.runaway.items()],
            "the OFV does not depend on {}": self.idle,
            "the data cannot tell apart {}": self.tangled,
        }
        return [note.format(", ".join(names)) for note, names in listed.items() if names]


def weakness(objective: Objective, values: Floats, information: Floats) -> Weakness:
    """The objective has its modes at these values."""
    parameters = objective.parameters
    found = Weakness(on_limits(parameters, values))
    known, sizes, inside = np.abs(information.diagonal()).tolist(), _sizes(parameters, values), {}
    for k in parameters.places:
        name, error = parameters.names[k], math.sqrt(2 / known[k]) if known[k] else math.inf
        if name in found.limited:
            continue
        error /= sizes[k]
        end = None if error < FLAT else _plateau(objective, values, k, sizes[k], error)
        if end:
            found.runaway[name] = end
        elif end is not None:
            found.idle.append(name)
        elif error < math.inf:
            inside[k] = error
    if inside:
        _untangle(found, parameters, values, information, inside)
    return found


def _sizes(parameters: Parameters, values: Floats) -> list[float]:
    """What counts as a large change of each parameter. An eta is mostly on a log scale."""
    return [
        own.log_unit or max(abs(value), abs(own.ini), k >= parameters.n_means) or 1.0
        for k, (own, value) in enumerate(zip(parameters.each, values.tolist(), strict=True))
    ]


def _plateau(objective: Objective, values: Floats, k: int, size: float, error: float) -> str | None:
    """Where a parameter has run to; "" if it has no effect; None if it is merely near 0."""
    parameters, value = objective.parameters, values[k]
    if k >= parameters.n_means:
        return ""
    objective = objective.unintegrated() if objective.method == QUADRATURE else objective
    logged, here = parameters.log_unit[k] > 0, objective(values).ofv
    steps = [size * step for step in (LOG_PROBES if logged else PLAIN_PROBES)]
    if logged:  # One step leads back to `ini`, since one far past it may meet stiff equations.
        steps = sorted({*steps, min(max(abs(parameters.ini[k] - value), steps[0]), steps[-1])})
    else:  # its size may be nearly 0 by chance
        steps += [step for step in (1.0, 3 * error * size) if steps[-1] < step < math.inf]
    below, above = (
        _level_for(objective, values, k, [sign * step for step in steps], here) for sign in (-1, 1)
    )
    if math.inf not in (below, above):
        # As with a square at 0, the OFV may be far steeper than its slope here suggests.
        steep = max(below, above) < 0.01 * error * size and not logged
        return "0" if steep and abs(value) < 0.01 * abs(parameters.ini[k]) else None
    if end := _travelled(parameters, values, k):
        return end
    if below == above:
        return ""
    if above == math.inf:
        return "infinity" if logged or value >= 0 else "0"
    return "minus infinity" if logged or value < 0 else "0"


def _travelled(parameters: Parameters, values: Floats, k: int) -> str:
    """Which way a theta or a coefficient has gone, if it is far from `ini`."""
    unit, value, ini = parameters.log_unit[k], values[k], parameters.ini[k]
    if unit:
        far = abs(value - ini) > unit * math.log(TRAVELLED)
    else:
        far = abs(value) > TRAVELLED * abs(ini) > 0
    return "" if not far else "infinity" if value > ini else "minus infinity"


def _level_for(
    objective: Objective, values: Floats, k: int, steps: list[float], here: float
) -> float:
    """The length of the first of these steps that changes the OFV; infinity if none does."""
    parameters, moved = objective.parameters, values.copy()
    for step in steps:
        moved[k] = np.clip(values[k] + step, parameters.floors[k], parameters.upper[k])
        change = abs(objective(moved).ofv - here)
        if change == math.inf and step != steps[0]:  # far out, the model may overflow
            break
        if change > LEVEL:
            return abs(step)
    return math.inf


def _untangle(
    found: Weakness,
    parameters: Parameters,
    values: Floats,
    information: Floats,
    errors: dict[int, float],
) -> None:
    """`errors` are by place: each one's as a share of its size, if all others were known."""
    places = np.array([*errors])
    scaled, _ = unit_diagonal(information.take(places, 0).take(places, 1))
    eigenvalues, axes = np.linalg.eigh(scaled)
    eigenvalues = np.maximum(np.abs(eigenvalues), 1e-16)  # censored rows can weigh less than 0
    found.nearly_singular = min(eigenvalues.tolist()) < NEARLY_SINGULAR
    shares = axes * axes
    parts = (shares @ (eigenvalues < TANGLED)).tolist(), (shares @ (1 / eigenvalues)).tolist()
    for (k, error), share, inflation in zip(errors.items(), *parts, strict=True):
        if share > 0.01:
            found.tangled.append(parameters.names[k])
        flat = error * math.sqrt(inflation) > FLAT and k < parameters.n_means
        if flat and (end := _travelled(parameters, values, k)):
            found.runaway[parameters.names[k]] = end
