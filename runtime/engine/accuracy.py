"""The size of an error in the states and their derivatives, whatever their units."""

import math

from covaria.compiler.native.layout import LANES
from covaria.runtime.engine.jets import value
from covaria.runtime.engine.jit import compiled, everywhere, magnitude
from covaria.runtime.engine.state import Walk
from covaria.runtime.engine.struct import Bank

DERIVATIVE_SLACK = 300.0
"""Derivatives may be this much less exact, so they seldom choose the step. They must have some say:
a state can be at rest while its derivatives are not."""
TINY = 1e-300


@compiled
def set_scales(w: Walk, a: Bank, b: Bank) -> None:
    """The size that each state's errors are measured against, whatever its unit."""
    solver, largest = w.solver, 0.0
    for i in range(len(solver.scale)):
        solver.scale[i] = max(abs(value(a, i)), abs(value(b, i)))
        largest = max(largest, solver.scale[i], solver.peak[i])
    for i in range(len(solver.scale)):
        solver.scale[i] += w.code.floors[i] * max(solver.peak[i], 1e-6 * largest) + TINY


@compiled
def error_size(w: Walk, error: Bank, x: Bank, stride: int) -> float:
    """The largest error as a share of its scale; infinite if any is undefined. Of the
    derivatives, it looks at every `stride`-th slab."""
    worst = 0.0
    for i in range(x.shape[1]):
        scale, total = w.solver.scale[i], everywhere(0.0)
        for s in range(1, w.state_slabs, stride):
            total += magnitude(error[s, i]) / (magnitude(x[s, i]) + everywhere(scale))
        size = 0.0
        for lane in range(LANES):
            size += total[lane]
        if not size + abs(value(error, i)) / scale < math.inf:
            return math.inf
        worst = max(worst, abs(value(error, i)) / scale, size / DERIVATIVE_SLACK)
    return worst


@compiled
def relative_size(w: Walk, error: Bank, x: Bank) -> float:
    return error_size(w, error, x, 1)
