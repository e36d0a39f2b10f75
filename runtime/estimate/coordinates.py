"""The optimiser's view of the free parameters: a box in which the OFV is close to quadratic.

Positive quantities are log(1 + value / linear_below): a log scale that turns linear near 0.
So a variance can reach 0 exactly, and its gradient there does not vanish, as it would on a log
scale or as a standard deviation. Omega blocks are their Cholesky factors.
"""

import math
from itertools import chain
from operator import mul
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import Decoder
from covaria.runtime.estimate.parameters import Parameters, Triangle

LINEAR_BELOW = 0.03
"""As a share of the starting value, or of a few standard errors if that is more."""
RUN_OFF = 10.0
REACH = 1.5
"""The longest step on a log scale."""
SINGULAR = 1e-6


class _Axis(NamedTuple):
    """The first three are the decoder's `scales`."""

    base: float
    linear_below: float
    squared: bool
    lower: float
    start: float
    upper: float
    reach: float


class Coordinates:
    """Each free parameter has a *plain* form: itself, the square of a residual standard deviation,
    or an entry of its block's factor (squared, for the last diagonal entry). Its coordinate is the
    plain form, or where that cannot be negative, log(1 + (plain - base) / linear_below).
    """

    def __init__(
        self, parameters: Parameters, values: Floats, information: Floats | None = None
    ) -> None:
        self.parameters, self.values, self.places = parameters, values, parameters.places
        known = [0.0] * len(values) if information is None else information.diagonal().tolist()
        errors = [3 / math.sqrt(abs(x)) if abs(x) > 0 else 0.0 for x in known]
        plain = _factored(parameters, values.tolist())
        axes = [self._axis(k, plain[k], errors[k]) for k in self.places]
        columns = [*zip(*axes, strict=True)] or [()] * len(_Axis._fields)
        base, self.linear_below, squared, self.lower, start, self.upper, reach = columns
        self.start, self.reach = np.array(start), np.array(reach)
        n, terms = len(axes), _terms(self.places, parameters.covarying)
        sizes = {"coordinate": n, "coordinate + 1": n + 1, "p": len(values), "term": len(terms)}
        self._decode = engine("decode")
        self._decoder = Decoder(
            sizes,
            scales=base + self.linear_below + squared,
            terms=[*chain(*terms)],
            upper=[own.upper for own in parameters.each],
            values=values.tolist(),
        )

    def decode(self, x: Floats) -> tuple[Floats, Floats]:
        """All parameters' values at x, and d(values)/dx, which the next call overwrites."""
        decoder = self._decoder
        decoder.x[:] = x
        self._decode(decoder.address, 0, 0)
        return decoder.values.copy(), decoder.jacobian

    def _axis(self, k: int, value: float, error: float) -> _Axis:
        """`error` is a few standard errors, or 0 if they are not known."""
        parameters = self.parameters
        own, bound = parameters.each[k], parameters.bound
        forms = value, own.ini, own.floor, own.upper
        plain, ini, lower, upper = [x * x for x in forms] if own.residual else forms
        start = min(max(plain, lower), upper)
        if lower < 0 or (bound and bound.weights.get(parameters.names[k])):
            return _Axis(0.0, 0.0, False, lower, start, upper, self._linear_reach(k, value, error))
        size = (plain if plain > lower * (1 + 1e-9) else ini) - lower
        usual = ini + (k >= parameters.n_means)
        # From a value that has run off, one step on a linear scale would lead all the way to 0.
        if usual > lower and not own.residual:
            size = min(size, RUN_OFF * (usual - lower))
        # Below what the data can tell from 0, a log scale's gradient would be too small to follow.
        size = max(size, 2 * value * error if own.residual else min(error, usual))
        below = LINEAR_BELOW * (size if size > 0 else 1.0)
        start, upper = math.log1p((start - lower) / below), math.log1p((upper - lower) / below)
        return _Axis(lower, below, own.residual, 0.0, start, upper, REACH)

    def _linear_reach(self, k: int, value: float, error: float) -> float:
        parameters = self.parameters
        own, thetas = parameters.each[k], len(parameters.model.thetas)
        if k >= parameters.n_means:  # an entry of a factor, in the row of this variance
            variance = next(row[-1] for rows in parameters.covarying for row in rows if k in row)
            return 0.6 * math.sqrt(max(self.values[variance], 0.1 * parameters.ini[variance]))
        if k >= thetas:
            return 2 * REACH / (parameters.effects[k - thetas].span or 1.0)
        if own.log_unit:  # its size depends on the units, and its distance from `ini` does not
            return max(REACH, 0.7 * abs(value - own.ini))
        return max(REACH, 0.7 * abs(value), 10 * error)


def on_limits(parameters: Parameters, values: Floats) -> list[str]:
    """The free parameters that are at a bound, and the entries that make a block singular."""
    x, each = values.tolist(), parameters.each
    limited = [
        value - 1e-9 * abs(value) <= own.floor or value + 1e-9 * abs(value) >= own.upper
        for value, own in zip(x, each, strict=True)
    ]
    for rows in parameters.covarying:
        for row, factor in zip(rows, _cholesky(rows, x), strict=True):
            explained = factor[-1] ** 2 <= SINGULAR * x[row[-1]]
            for k in row:
                limited[k] = explained and k != row[-1]
        for i, row in enumerate(rows):
            if x[row[-1]] <= SINGULAR * each[row[-1]].ini:
                for k in (*row, *(below[i] for below in rows[i:])):
                    limited[k] = True
    return [parameters.names[k] for k in parameters.places if limited[k]]


def movable(parameters: Parameters, values: Floats) -> Floats:
    """The values, moved off the points at which every gradient vanishes by symmetry."""
    pairs = zip(values.tolist(), parameters.each, strict=True)
    x = [max(value, own.floor) if own.free else value for value, own in pairs]
    for rows in parameters.covarying:
        for row, factor in zip(rows[:-1], _cholesky(rows, x), strict=False):
            least = 1e-3 * parameters.each[row[-1]].ini
            x[row[-1]] += least * (factor[-1] ** 2 < least)
    return np.array(x)


def _factored(parameters: Parameters, values: list[float]) -> list[float]:
    plain = values.copy()
    for rows in parameters.covarying:
        for k, entry in zip(chain(*rows), chain(*_cholesky(rows, values)), strict=True):
            plain[k] = entry
        plain[rows[-1][-1]] **= 2
    return plain


def _cholesky(rows: Triangle, values: list[float]) -> list[list[float]]:
    """Of a block, which may be singular."""
    factor: list[list[float]] = []
    for row in rows:
        line: list[float] = []
        for k, above in zip(row, factor, strict=False):
            rest = values[k] - sum(map(mul, line, above))
            line.append(rest / above[-1] if above[-1] else 0.0)
        rest = values[row[-1]] - sum(map(mul, line, line))
        factor.append([*line, math.sqrt(rest) if rest > 1e-14 * abs(values[row[-1]]) else 0.0])
    return factor


def _terms(places: list[int], blocks: list[Triangle]) -> list[tuple[int, int, int]]:
    """Each free parameter as a sum of products of two plain forms: a block is its factor times the
    transpose. The number after the last coordinate stands for 1."""
    one, of = len(places), {place: k for k, place in enumerate(places)}
    terms = {place: [(k, one)] for place, k in of.items()}
    for rows in blocks:
        for row in rows:
            for place, above in zip(row, rows, strict=False):
                terms[place] = [(of[a], of[b]) for a, b in zip(row, above, strict=False)]
        last = rows[-1][-1]
        terms[last][-1] = of[last], one  # its plain form is the square already
    return [(place, *pair) for place, pairs in terms.items() for pair in pairs]
