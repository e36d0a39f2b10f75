"""The expected second derivatives of a subject's OFV, which guide the optimiser's first steps.

With J the expected information of the data in all directions, and C = (omega⁻¹ + J_eta,eta)⁻¹, what
the etas cannot absorb is S = J - J_.,eta C J_eta,. . Thetas and coefficients then have 2 S, and the
entries a and b of omega have trace(S E_a S E_b), where E_a is d(omega)/da. Of a subject's n
observations the etas use up trace(omega S), and only the rest tell of the residual error.
"""

import math

from covaria.runtime.engine.algebra import dot, forward, transposed_times, whitened_factor
from covaria.runtime.engine.conditional import direction_rate, expected_information
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import BATCH, Marginal
from covaria.runtime.engine.struct import Matrix

LEAST_SHARE = 0.2


@compiled
def _add_omega(m: Marginal, left: Matrix, total: Matrix) -> None:
    entry, q = m.walk.wiring.omega_entry, len(m.u)
    for a in range(q):
        for b in range(q):
            if entry[a, b] < 0:
                continue
            for c in range(q):
                for d in range(q):
                    if entry[c, d] >= 0:
                        total[entry[a, b], entry[c, d]] += left[b, c] * left[d, a]


@compiled
def _discount_errors(m: Marginal, left: Matrix) -> None:
    wiring, q, used = m.walk.wiring, len(m.u), 0.0
    for a in range(q):
        for b in range(q):
            if wiring.omega_entry[a, b] >= 0:
                used += wiring.values[wiring.omega_entry[a, b]] * left[a, b]
    root = math.sqrt(min(max(1 - used / max(m.walk.n_records, 1), LEAST_SHARE), 1.0))
    for a in range(q, len(left)):
        for b in range(len(left) if wiring.of_error[a] else 0):
            left[a, b] *= root
            left[b, a] *= root


@compiled
def keep_information(m: Marginal, subject: int) -> None:
    """S, from the records of the last walk."""
    left, absorbed, factor = m.unabsorbed[subject], m.absorbed, m.information_factor
    expected_information(m, left)
    usable = whitened_factor(factor, left, m.root, 1.0, m.line)
    for a in range(len(left)):
        transposed_times(absorbed[a], m.root, left[a])
        forward(factor, absorbed[a])
    for a in range(len(left)):
        for b in range(a + 1):
            left[a, b] = left[b, a] = left[a, b] - dot(absorbed[a], absorbed[b]) if usable else 0.0
    _discount_errors(m, left)


@compiled
def add_information(m: Marginal, subject: int) -> None:
    """From S to the sum of the subject's batch."""
    left, total = m.unabsorbed[subject], m.informations[subject // BATCH]
    direction = m.walk.wiring.direction
    for k in range(len(direction)):
        m.rates[k] = direction_rate(m, subject, k)
        for j in range(k + 1):
            if direction[k] >= 0 and direction[j] >= 0:
                total[k, j] += 2 * m.rates[k] * m.rates[j] * left[direction[k], direction[j]]
                total[j, k] = total[k, j]
    _add_omega(m, left, total)
