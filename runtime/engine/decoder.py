"""The parameters' values at a point of the optimiser's coordinates, and their derivatives."""

import math

from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import BASE, LINEAR_BELOW, SQUARED, Decoder


@compiled
def decode(c: Decoder, first: int, last: int) -> None:
    n = len(c.x)
    c.plain[n] = 1.0
    for k in range(n):
        c.plain[k], c.slope[k], below = c.x[k], 1.0, c.scales[LINEAR_BELOW, k]
        if below:
            rise = below * math.expm1(c.x[k])
            c.plain[k], c.slope[k] = c.scales[BASE, k] + rise, below + rise
        if c.scales[SQUARED, k]:
            c.plain[k] = math.sqrt(c.plain[k])
            c.slope[k] /= 2 * c.plain[k]
    for t in range(len(c.terms)):
        place = c.terms[t, 0]
        c.values[place] = 0.0
        for k in range(n):
            c.jacobian[place, k] = 0.0
    for t in range(len(c.terms)):
        place, a, b = c.terms[t, 0], c.terms[t, 1], c.terms[t, 2]
        c.values[place] += c.plain[a] * c.plain[b]
        c.jacobian[place, a] += c.slope[a] * c.plain[b]
        if b < n:
            c.jacobian[place, b] += c.plain[a] * c.slope[b]
    for place in range(len(c.values)):
        if c.values[place] > c.upper[place]:
            c.values[place] = c.upper[place]
