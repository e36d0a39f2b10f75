"""The expected second derivatives of a subject's OFV, which guide the optimiser's first steps.

With J the expected information of the data in all directions, and C = (omega⁻¹ + J_eta,eta)⁻¹, what
the etas cannot absorb is S = J - J_.,eta C J_eta,. . Thetas and coefficients then have 2 S, and the
entries a and b of omega have trace(S E_a S E_b), where E_a is d(omega)/da.
"""

from covaria.runtime.engine.algebra import dot, forward, transposed_times, whitened_factor
from covaria.runtime.engine.conditional import direction_rate, expected_information
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import BATCH, Marginal
from covaria.runtime.engine.struct import Matrix


@compiled
def _add_omega(m: Marginal, total: Matrix) -> None:
    left, entry, q = m.all_information, m.walk.wiring.omega_entry, len(m.u)
    for a in range(q):
        for b in range(q):
            if entry[a, b] < 0:
                continue
            for c in range(q):
                for d in range(q):
                    if entry[c, d] >= 0:
                        total[entry[a, b], entry[c, d]] += left[b, c] * left[d, a]


@compiled
def add_information(m: Marginal, subject: int) -> None:
    """From the records of the last walk, to the sum of the subject's batch."""
    left, absorbed, total = m.all_information, m.absorbed, m.informations[subject // BATCH]
    direction, factor = m.walk.wiring.direction, m.information_factor
    expected_information(m, left)
    if not whitened_factor(factor, left, m.root, 1.0, m.line):
        return
    for a in range(len(left)):
        transposed_times(absorbed[a], m.root, left[a])
        forward(factor, absorbed[a])
    for a in range(len(left)):
        for b in range(len(left)):
            left[a, b] -= dot(absorbed[a], absorbed[b])
    for k in range(len(direction)):
        m.rates[k] = direction_rate(m, subject, k)
        for j in range(k + 1):
            if direction[k] >= 0 and direction[j] >= 0:
                total[k, j] += 2 * m.rates[k] * m.rates[j] * left[direction[k], direction[j]]
                total[j, k] = total[k, j]
    _add_omega(m, total)
