"""The parameters of one fit, in the engine's order: thetas, coefficients, omega entries."""

from collections.abc import Mapping
from math import inf

import numpy as np

from covaria.compiler.model import Model, Theta
from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.job import Effect, FitJob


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
        held = job.frozen | {theta.name for theta in model.thetas if theta.fixed}
        for block in model.omegas:
            if block.fixed or not held.isdisjoint(block.entries):
                held |= set(block.entries)
        self.free = np.array([name not in held for name in self.names], dtype=bool)
        self.start = self.vector({**model.start, **job.start}).clip(self.lower, self.upper)

    @property
    def estimated(self) -> tuple[str, ...]:
        return tuple(name for name, free in zip(self.names, self.free, strict=True) if free)

    def vector(self, values: Mapping[str, float]) -> Floats:
        return np.array([values.get(name, 0.0) for name in self.names], dtype=np.float64)

    def named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))

    def free_blocks(self) -> list[list[list[int]]]:
        """For each omega block that is estimated, the matrix of its entries' places."""
        blocks = []
        for block in self.model.omegas:
            places = [[0] * len(block.etas) for _ in block.etas]
            for name, (i, j) in block.entries.items():
                places[i][j] = places[j][i] = self.index[name]
            if self.free[places[0][0]]:
                blocks.append(places)
        return blocks
