"""The optimiser's view of the free parameters: a box in which the OFV is close to quadratic.

Positive quantities are log(1 + value / knee): a log scale down to the knee and a linear one below
it. So a variance can reach 0 exactly, and its gradient there does not vanish, as it would on a log
scale or as a standard deviation. Omega blocks are their Cholesky factors.
"""

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.parameters import Parameters

KNEE = 0.03
"""As a share of the starting value, or of a few standard errors if that is more."""
REACH = 1.5
"""The longest step on a log scale."""
LEAST_SD = 1e-10
"""As a share of the `ini` value. It stands for 0, where d(sd)/d(variance) is infinite."""
SINGULAR = 1e-6


class Coordinates:
    """An entry of x is `base + knee * expm1(x)` where `logged`, and the square root of that for a
    residual standard deviation. In a block, the last diagonal entry is the factor's square."""

    def __init__(
        self, parameters: Parameters, values: Floats, information: Floats | None = None
    ) -> None:
        self.parameters, self.values = parameters, values
        self.places = places = np.flatnonzero(parameters.free)
        model, n = parameters.model, len(values)
        plain, ini = values.copy(), parameters.ini.copy()
        lower, upper = parameters.lower.copy(), parameters.upper.copy()
        reach = np.maximum(REACH, 0.7 * np.abs(values))
        for k, effect in enumerate(parameters.effects, len(model.thetas)):
            reach[k] = 2 * REACH / (np.ptp(effect.term) or 1.0)
        self.blocks = []
        for block in parameters.free_blocks():
            lower[block[-1][-1]] = 0.0
            if len(block) > 1:
                self.blocks.append(entries := np.array(block))
                triangle = np.tril_indices(len(block))
                factor = _cholesky(values[entries])
                plain[entries[triangle]] = factor[triangle]
                plain[block[-1][-1]] = factor[-1, -1] ** 2
                spread = np.sqrt(np.maximum(values, 0.1 * ini)[entries.diagonal()])
                reach[entries[triangle]] = 0.6 * spread[triangle[0]]
        rooted = parameters.residual & parameters.free
        lower[rooted] = _least_sd(parameters)[rooted]
        # How far from 0 a value must be for the data to tell: a log scale below that would stall.
        known = np.zeros(n) if information is None else np.abs(information.diagonal())
        visible = 3 / np.sqrt(known + 1e-300) * np.where(rooted, 2 * values, 1.0)
        visible = np.minimum(
            visible,
            np.where(np.arange(n) < parameters.n_means, ini, 1 + ini),
            where=~rooted | (known == 0),
            out=visible,
        )
        self.floor = lower[places]
        for array in (plain, ini, lower, upper):
            array[rooted] **= 2
        plain, ini, lower, upper = plain[places], ini[places], lower[places], upper[places]
        self.rooted, self.logged = np.flatnonzero(rooted[places]), lower >= 0
        self.base = np.where(self.logged, lower, 0.0)
        size = np.where(plain > self.base * (1 + 1e-9), plain, ini) - self.base
        size = np.maximum(size, visible[places])
        self.knee = KNEE * np.where(size > 0, size, 1.0)
        self.lower, self.upper = self._scaled(lower), self._scaled(upper)
        self.start = self._scaled(plain.clip(lower, upper))
        self.reach = np.where(self.logged, REACH, reach[places])

    def _scaled(self, plain: Floats) -> Floats:
        above = np.where(self.logged, plain - self.base, 0.0)
        return np.where(self.logged, np.log1p(above / self.knee), plain)

    def decode(self, x: Floats) -> tuple[Floats, Floats]:
        """All parameters' values at x, and d(values)/dx."""
        rise = self.knee * np.expm1(x * self.logged)
        plain = np.where(self.logged, self.base + rise, x)
        slope = np.where(self.logged, self.knee + rise, 1.0)
        plain[self.rooted] = sd = np.sqrt(plain[self.rooted])
        slope[self.rooted] /= 2 * sd
        values, jacobian = self.values.copy(), np.zeros((len(self.values), len(x)))
        values[self.places] = plain
        jacobian[self.places, np.arange(len(x))] = slope
        for entries in self.blocks:
            _multiply_out(entries.tolist(), values, jacobian)
        return np.minimum(values, self.parameters.upper), jacobian

    def on_limits(self, values: Floats) -> list[str]:
        """The parameters that are at a bound, and the blocks that are singular."""
        parameters, free = self.parameters, values[self.places]
        upper = parameters.upper[self.places]
        limited = (free <= self.floor + 1e-9 * np.abs(self.floor).clip(max=1e100)) | (
            free >= upper - 1e-9 * np.abs(upper).clip(max=1e100)
        )
        places = set(self.places[limited].tolist())
        for entries in self.blocks:
            omega = values[entries]
            vanished = omega.diagonal() <= SINGULAR * parameters.ini[entries.diagonal()]
            left = _cholesky(omega).diagonal() ** 2
            for i in np.flatnonzero(vanished | (left <= SINGULAR * omega.diagonal())):
                places.update((entries[i] if vanished[i] else entries[i, :i]).tolist())
        return [parameters.names[k] for k in sorted(places)]


def movable(parameters: Parameters, values: Floats) -> Floats:
    """The values, moved off the points at which every gradient vanishes by symmetry."""
    rooted = parameters.residual & parameters.free
    values = np.where(rooted, np.maximum(values, _least_sd(parameters)), values)
    for entries in (np.array(block) for block in parameters.free_blocks() if len(block) > 1):
        variances = entries.diagonal()[:-1]
        least = 1e-3 * np.maximum(parameters.ini[variances], values[entries].diagonal().max())
        values[variances] += least * (_cholesky(values[entries]).diagonal()[:-1] ** 2 < least)
    return values


def _least_sd(parameters: Parameters) -> Floats:
    return np.maximum(
        parameters.lower, LEAST_SD * np.where(parameters.ini > 0, parameters.ini, 1.0)
    )


def _cholesky(omega: Floats) -> Floats:
    """Of a matrix that may be singular."""
    factor = np.zeros_like(omega)
    for j in range(len(omega)):
        column = omega[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > 1e-14 * omega[j, j]:
            factor[j:, j] = column / np.sqrt(column[0])
    return factor


def _multiply_out(entries: list[list[int]], values: Floats, jacobian: Floats) -> None:
    """Turns a block's factor into its covariances, in both arrays."""
    factor, slopes = values.tolist(), jacobian.copy()
    last = entries[-1][-1]
    for i, row in enumerate(entries):
        for j in range(i + 1):
            pairs = [(row[k], entries[j][k]) for k in range(j + 1) if row[k] != last]
            total, slope = (factor[last], slopes[last]) if row[j] == last else (0.0, 0.0)
            for a, b in pairs:
                total += factor[a] * factor[b]
                slope = slope + factor[a] * slopes[b] + factor[b] * slopes[a]
            values[row[j]], jacobian[row[j]] = total, slope
