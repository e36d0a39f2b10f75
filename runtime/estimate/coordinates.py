"""The optimiser's view of the free parameters: a box in which the OFV is close to quadratic.

Positive quantities are log(1 + value / linear_below): a log scale that turns linear near 0.
So a variance can reach 0 exactly, and its gradient there does not vanish, as it would on a log
scale or as a standard deviation. Omega blocks are their Cholesky factors.
"""

from functools import cached_property

import numpy as np

from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import Decoder
from covaria.runtime.estimate.parameters import Parameters

LINEAR_BELOW = 0.03
"""As a share of the starting value, or of a few standard errors if that is more."""
RUN_OFF = 10.0
REACH = 1.5
"""The longest step on a log scale."""
SINGULAR = 1e-6


class Coordinates:
    """Each free parameter has a *plain* form: itself, the square of a residual standard deviation,
    or an entry of its block's factor (squared, for the last diagonal entry). Its coordinate is the
    plain form, or where that cannot be negative, log(1 + (plain - base) / linear_below).
    """

    def __init__(
        self, parameters: Parameters, values: Floats, information: Floats | None = None
    ) -> None:
        self.parameters, self.values = parameters, values
        self.places = places = np.flatnonzero(parameters.free)
        self.blocks = _covarying(parameters)
        self.squared = squared = parameters.residual[places]
        plain, ini, lower, upper = (
            np.where(squared, array[places] ** 2, array[places])
            for array in (self._factored(), parameters.ini, parameters.floors, parameters.upper)
        )
        self.logged = (lower >= 0) & (parameters.weights[places] == 0)
        self.base = np.where(self.logged, lower, 0.0)
        size = np.where(plain > self.base * (1 + 1e-9), plain, ini) - self.base
        # From a value that has run off, one step on a linear scale would lead all the way to 0.
        usual = ini - self.base + (places >= parameters.n_means)
        size = np.where(squared | (usual <= 0), size, np.minimum(size, RUN_OFF * usual))
        known = np.zeros(len(values)) if information is None else np.abs(information.diagonal())
        errors = np.where(known > 0, 3 / np.sqrt(known + 1e-300), 0.0)
        size = np.maximum(size, self._visible(errors)[places])
        self.linear_below = LINEAR_BELOW * np.where(size > 0, size, 1.0)
        self.lower, self.upper = self._scaled(lower), self._scaled(upper)
        self.start = self._scaled(plain.clip(lower, upper))
        self.reach = np.where(self.logged, REACH, self._linear_reach(errors)[places])

    def _factored(self) -> Floats:
        plain = self.values.copy()
        for entries in self.blocks:
            factor = _cholesky(self.values[entries])
            factor[-1, -1] **= 2
            plain[entries] = factor + np.tril(factor, -1).T
        return plain

    def _visible(self, errors: Floats) -> Floats:
        """How large a plain value must be for the data to tell it from 0, within reason. A log
        scale below that would have a gradient too small to follow."""
        parameters = self.parameters
        most = parameters.ini + (np.arange(len(errors)) >= parameters.n_means)
        return np.where(parameters.residual, 2 * self.values * errors, np.minimum(errors, most))

    def _linear_reach(self, errors: Floats) -> Floats:
        parameters = self.parameters
        # The size of a logarithm depends on the units, and its distance from `ini` does not.
        origin = np.where(parameters.log_unit > 0, parameters.ini, 0.0)
        reach = np.maximum(REACH, 0.7 * np.abs(self.values - origin))
        for k in np.flatnonzero(parameters.log_unit[: len(parameters.model.thetas)] == 0).tolist():
            reach[k] = max(reach[k], 10 * errors[k])
        for k, effect in enumerate(parameters.effects, len(parameters.model.thetas)):
            reach[k] = 2 * REACH / (effect.span or 1.0)
        for entries in self.blocks:
            spread = np.sqrt(np.maximum(self.values, 0.1 * parameters.ini)[entries.diagonal()])
            for i, row in enumerate(entries):
                reach[row[: i + 1]] = 0.6 * spread[i]
        return reach

    def _scaled(self, plain: Floats) -> Floats:
        above = np.where(self.logged, plain - self.base, 0.0)
        return np.where(self.logged, np.log1p(above / self.linear_below), plain)

    @cached_property
    def _decoder(self) -> Decoder:
        n, terms = len(self.places), _terms(self.places.tolist(), self.blocks)
        return Decoder(
            {"coordinate": n, "coordinate + 1": n + 1, "p": len(self.values), "term": len(terms)},
            base=self.base,
            linear_below=self.linear_below * self.logged,
            squared=self.squared.astype(np.int64),
            terms=np.array(terms, dtype=np.int64),
            upper=self.parameters.upper,
            values=self.values.copy(),
        )

    def decode(self, x: Floats) -> tuple[Floats, Floats]:
        """All parameters' values at x, and d(values)/dx, which the next call overwrites."""
        decoder = self._decoder
        decoder.x[:] = x
        engine("decode")(decoder.address, 0, 0)
        return decoder.values.copy(), decoder.jacobian


def on_limits(parameters: Parameters, values: Floats) -> list[str]:
    """The free parameters that are at a bound, and the entries that make a block singular."""
    margin = 1e-9 * np.abs(values)
    limited = (values - margin <= parameters.floors) | (values + margin >= parameters.upper)
    for entries in _covarying(parameters):
        omega, limited[entries] = values[entries], False
        vanished = omega.diagonal() <= SINGULAR * parameters.ini[entries.diagonal()]
        explained = _cholesky(omega).diagonal() ** 2 <= SINGULAR * omega.diagonal()
        for i in np.flatnonzero(vanished | explained):
            limited[entries[i] if vanished[i] else entries[i, :i]] = True
    return [parameters.names[k] for k in np.flatnonzero(limited & parameters.free)]


def movable(parameters: Parameters, values: Floats) -> Floats:
    """The values, moved off the points at which every gradient vanishes by symmetry."""
    values = np.where(parameters.free, np.maximum(values, parameters.floors), values)
    for entries in _covarying(parameters):
        variances = entries.diagonal()[:-1]
        least = 1e-3 * parameters.ini[variances]
        values[variances] += least * (_cholesky(values[entries]).diagonal()[:-1] ** 2 < least)
    return values


def _covarying(parameters: Parameters) -> list[Integers]:
    return [places for places in parameters.free_blocks if len(places) > 1]


def _cholesky(omega: Floats) -> Floats:
    """Of a matrix that may be singular."""
    factor = np.zeros_like(omega)
    for j in range(len(omega)):
        column = omega[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > 1e-14 * omega[j, j]:
            factor[j:, j] = column / np.sqrt(column[0])
    return factor


def _terms(places: list[int], blocks: list[Integers]) -> list[tuple[int, int, int]]:
    """Each free parameter as a sum of products of two plain forms: a block is its factor times the
    transpose. The number after the last coordinate stands for 1."""
    one, of = len(places), {place: k for k, place in enumerate(places)}
    terms = {place: [(k, one)] for place, k in of.items()}
    for entries in (block.tolist() for block in blocks):
        for i, row in enumerate(entries):
            for j in range(i + 1):
                terms[row[j]] = [(of[row[k]], of[entries[j][k]]) for k in range(j + 1)]
        last = entries[-1][-1]
        terms[last][-1] = of[last], one  # its plain form is the square already
    return [(place, *pair) for place, pairs in terms.items() for pair in pairs]
