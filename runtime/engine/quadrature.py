"""A subject's OFV by integration, on nodes around the mode that are scaled by its curvature.

Gradients are posterior means (Fisher's identity). The gradient of the joint in u has mean 0, so
the multiple of it that follows the moving mode is subtracted, which removes most of the noise.
"""

import math

from covaria.runtime.engine.algebra import (
    backward,
    copy,
    forward,
    log_determinant,
    times,
    transposed_times,
)
from covaria.runtime.engine.conditional import joint
from covaria.runtime.engine.jets import slope
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.laplace import approximate
from covaria.runtime.engine.state import Marginal

NEGLIGIBLE = 1e-9
FAINT = 1e-3
"""An eta's information, as a share of its prior's."""


@compiled
def _sum_nodes(m: Marginal, subject: int, g: float) -> float:
    """The total weight, with weighted sums of D' in `gradient`, u in `mean`, u u' in `moment`."""
    q, centre, mean, moment, mass = len(m.u), m.centre, m.mean, m.moment, 0.0
    for i in range(q):
        centre[i], mean[i] = m.u[i] + m.step[i], 0.0
        for j in range(q):
            moment[i, j] = 0.0
        copy(m.axes[i], m.turns[subject % len(m.turns), i])
        backward(m.factor, m.axes[i])
    for k in range(len(m.gradient)):
        m.gradient[k] = 0.0
    for node in range(len(m.nodes)):
        transposed_times(m.u, m.axes, m.nodes[node])
        for i in range(q):
            m.u[i] += centre[i]
        height = joint(m, subject, m.walk.wiring.all_blocks * m.nodes_scored, 0)
        weight = math.exp(m.node_weights[node] + 0.5 * (g - height))
        if weight > NEGLIGIBLE * mass:
            mass += weight
            for k in range(len(m.gradient)):
                m.gradient[k] += weight * slope(m.total, 0, k, 0)
            for i in range(q):
                mean[i] += weight * m.u[i]
                for j in range(q):
                    moment[i, j] += weight * m.u[i] * m.u[j]
    return mass


@compiled
def _omega_gradient(m: Marginal, mass: float) -> None:
    """root'⁻¹ (I - E[u u']) root⁻¹, which for a variance near 0 is rounding error over 0. There
    FOCEi's gradient is left in place."""
    q, moment, row = len(m.u), m.moment, m.line
    for i in range(q):
        for j in range(q):
            moment[i, j] = (i == j) - moment[i, j] / mass
        backward(m.root, moment[i])
    for i in range(q):
        for j in range(q):
            row[j] = moment[j, i]
        backward(m.root, row)
        for j in range(q):
            if (
                min(
                    m.root[i, i] ** 2 * m.information[i, i], m.root[j, j] ** 2 * m.information[j, j]
                )
                > FAINT
            ):
                m.omega_gradient[i, j] = row[j]


@compiled
def integrate_etas(m: Marginal, subject: int, g: float) -> float:
    """The OFV around a mode of value g; sets `gradient` and `omega_gradient`."""
    approximate(m, subject, g)
    mass, q = _sum_nodes(m, subject, g), len(m.u)
    if not 0 < mass < math.inf:
        return math.inf
    mean, pull, shift = m.mean, m.pull, m.shift
    transposed_times(pull, m.root, m.gradient)
    for i in range(q):
        pull[i] = 0.5 * pull[i] + mean[i]
    forward(m.factor, pull)
    backward(m.factor, pull)
    times(shift, m.root, pull)
    for k in range(len(m.gradient)):
        for i in range(q):
            m.gradient[k] -= shift[i] * m.curvature[i, k]
        m.gradient[k] /= mass
    _omega_gradient(m, mass)
    return g + log_determinant(m.factor) - 2 * math.log(mass)
