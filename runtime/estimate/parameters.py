"""The parameters of one fit, in the engine's order: thetas, coefficients, omega entries."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.model.definition import Model, OmegaBlock, Theta
from covaria.compiler.model.parameters import back_transform
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.job import Effect, FitJob

LEAST_SD = 1e-10
"""As a share of the `ini` value. It stands for 0, where d(sd)/d(variance) is infinite."""


Triangle = list[list[int]]
"""The places of a block's entries, by rows as far as the diagonal."""


class Parameter(NamedTuple):
    ini: float
    lower: float = -inf
    upper: float = inf
    floor: float = -inf
    """The lower bound, or that of a residual SD or of a block's last variance."""
    log_unit: float = 0.0
    """The change that multiplies its effect by e; 0 if it is in its own units."""
    residual: bool = False
    free: bool = True


def _column(field: str, kind: type) -> "cached_property[NDArray[Any]]":
    return cached_property(lambda self: np.array([getattr(p, field) for p in self.each], kind))


class Parameters:
    """`each` has them one by one, and an array holds each of their fields."""

    ini, lower, upper = _column("ini", float), _column("lower", float), _column("upper", float)
    floors, log_unit = _column("floor", float), _column("log_unit", float)
    residual, free = _column("residual", bool), _column("free", bool)

    def __init__(self, model: Model, job: FitJob) -> None:
        self.model, self.effects, self.bound = model, job.effects, job.bound
        thetas, omegas, blocks = _declared(model)
        each = thetas | {effect.name: _coefficient(effect) for effect in job.effects} | omegas
        for name in _held(model, job.frozen) & each.keys() if job.frozen else ():
            each[name] = each[name]._replace(free=False)
        self.names, self.each = list(each), list(each.values())
        self.index = {name: i for i, name in enumerate(each)}
        self.n_means = len(each) - len(omegas)
        self.places = [k for k, parameter in enumerate(self.each) if parameter.free]
        """Of the free ones."""
        self.estimated = tuple(self.names[k] for k in self.places)
        self._blocks = [places for name, places in blocks if each[name].free]
        self.covarying = [_triangle(b, self.n_means) for b in self._blocks if len(b) > 1]
        """Those of `free_blocks` that have covariances."""
        starts = [min(max(job.start.get(k, p.ini), p.lower), p.upper) for k, p in each.items()]
        self.start = np.array(starts, dtype=np.float64)

    @cached_property
    def free_blocks(self) -> list[Integers]:
        """For each omega block that is estimated, the matrix of its entries' places."""
        return [places + self.n_means for places in self._blocks]

    @property
    def weights(self) -> Floats:
        """In the lasso's bound."""
        return self.vector(self.bound.weights if self.bound else {})

    def vector(self, values: Mapping[str, float]) -> Floats:
        return np.array([values.get(name, 0.0) for name in self.names], dtype=np.float64)

    def named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))


@lru_cache(maxsize=16)
def _declared(
    model: Model,
) -> tuple[dict[str, Parameter], dict[str, Parameter], list[tuple[str, Integers]]]:
    """The thetas; the omega entries; and each block's first name, with its places among those."""
    omegas: dict[str, Parameter] = {}
    blocks = []
    for block in model.omegas:
        blocks.append((block.etas[0], _places(block) + len(omegas)))
        for name, (i, j) in block.entries.items():
            floor = 0.0 if i == j == len(block.etas) - 1 else -inf
            omegas[name] = Parameter(block.start[i][j], floor=floor, free=not block.fixed)
    return {theta.name: _theta(model, theta) for theta in model.thetas}, omegas, blocks


def _theta(model: Model, theta: Theta) -> Parameter:
    residual = theta.residual and theta.lower >= 0
    least = LEAST_SD * (theta.start if theta.start > 0 else 1.0) if residual else -inf
    logged = back_transform(model, theta.name).kind != "none"
    bounds = theta.lower, theta.upper, max(theta.lower, least)
    return Parameter(theta.start, *bounds, float(logged), residual, not theta.fixed)


def _coefficient(effect: Effect) -> Parameter:
    log_unit = 0.0 if effect.proportional else 1 / (effect.span or 1.0)
    return Parameter(0.0, effect.lower, effect.upper, effect.lower, log_unit)


def _held(model: Model, frozen: frozenset[str]) -> frozenset[str]:
    """One omega entry holds its block."""
    blocks = (block.entries for block in model.omegas if not frozen.isdisjoint(block.entries))
    return frozen.union(*blocks)


def _triangle(places: Integers, first: int) -> Triangle:
    return [[first + k for k in row[: i + 1]] for i, row in enumerate(places.tolist())]


def _places(block: OmegaBlock) -> Integers:
    places = np.empty((len(block.etas),) * 2, dtype=np.int64)
    for place, (i, j) in enumerate(block.entries.values()):
        places[i, j] = places[j, i] = place
    return places
