"""The parameters of one fit, in the engine's order: thetas, coefficients, omega entries."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from math import inf

import numpy as np

from covaria.compiler.model.definition import Model, OmegaBlock, Theta
from covaria.compiler.model.parameters import back_transform
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.job import Effect, FitJob

LEAST_SD = 1e-10
"""As a share of the `ini` value. It stands for 0, where d(sd)/d(variance) is infinite."""


class Parameters:
    def __init__(self, model: Model, job: FitJob) -> None:
        self.model, self.effects = model, job.effects
        bounded: list[Theta | Effect] = [*model.thetas, *job.effects]
        entries = [name for block in model.omegas for name in block.entries]
        self.names = [item.name for item in bounded] + entries
        self.index = {name: i for i, name in enumerate(self.names)}
        self.n_means = len(bounded)
        self.lower = np.array([item.lower for item in bounded] + [-inf] * len(entries))
        self.upper = np.array([item.upper for item in bounded] + [inf] * len(entries))
        residual = {theta.name for theta in model.thetas if theta.residual and theta.lower >= 0}
        self.residual = np.array([name in residual for name in self.names], dtype=bool)
        self.ini = self.vector(model.start)
        self.weights = self.vector(job.bound.weights if job.bound else {})
        held = job.frozen | {theta.name for theta in model.thetas if theta.fixed}
        for block in model.omegas:
            if block.fixed or not held.isdisjoint(block.entries):
                held |= set(block.entries)
        self.free = np.array([name not in held for name in self.names], dtype=bool)
        blocks = (_places(block, self.index) for block in model.omegas)
        self.free_blocks = [places for places in blocks if self.free[places[0, 0]]]
        """For each omega block that is estimated, the matrix of its entries' places."""
        self.floors = self._floors()
        self.start = self.vector({**model.start, **job.start}).clip(self.lower, self.upper)

    @property
    def estimated(self) -> tuple[str, ...]:
        return tuple(name for name, free in zip(self.names, self.free, strict=True) if free)

    @cached_property
    def log_unit(self) -> Floats:
        """The change that multiplies a parameter's effect by e; 0 if it is in its own units."""
        coefficients = [0.0 if e.proportional else 1 / (e.span or 1.0) for e in self.effects]
        omegas = [0.0] * (len(self.names) - self.n_means)
        return np.array([*_logged(self.model), *coefficients, *omegas], dtype=np.float64)

    def vector(self, values: Mapping[str, float]) -> Floats:
        return np.array([values.get(name, 0.0) for name in self.names], dtype=np.float64)

    def named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))

    def _floors(self) -> Floats:
        """The lower bounds, with those of residual SDs and of each last variance."""
        least_sd = LEAST_SD * np.where(self.ini > 0, self.ini, 1.0)
        floors = np.where(self.residual, np.maximum(self.lower, least_sd), self.lower)
        floors[[places[-1, -1] for places in self.free_blocks]] = 0.0
        return floors


@lru_cache(maxsize=16)
def _logged(model: Model) -> list[bool]:
    return [back_transform(model, theta.name).kind != "none" for theta in model.thetas]


def _places(block: OmegaBlock, index: Mapping[str, int]) -> Integers:
    places = np.empty((len(block.etas),) * 2, dtype=np.int64)
    for name, (i, j) in block.entries.items():
        places[i, j] = places[j, i] = index[name]
    return places
