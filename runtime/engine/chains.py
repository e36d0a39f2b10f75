"""SAEM's simulation step: Metropolis moves on each subject's etas, then the chains' mean scores.

A censored row enters with its exact probability, which is the mean over every value it could have.
"""

import math

from covaria.runtime.engine.algebra import copy, forward, times
from covaria.runtime.engine.conditional import (
    direction_rate,
    expected_information,
    joint,
    set_root,
)
from covaria.runtime.engine.jets import slope
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import JOINT_MOVES, NO_FAULT, PRIOR_MOVES, Chains

ACCEPTANCE = 0.35


@compiled
def _move(c: Chains, subject: int, chain: int) -> None:
    """Leaves the chain's new state in `u`."""
    m, q = c.marginal, len(c.marginal.u)
    current, normals, widths = m.best, c.normals[subject, chain], c.widths[subject]
    copy(m.u, c.etas[subject, chain])
    forward(m.root, m.u)
    copy(current, m.u)
    g, drawn = joint(m, subject, 0, 0), 0
    for move in range(PRIOR_MOVES + JOINT_MOVES + q):
        axis, correction = move - PRIOR_MOVES - JOINT_MOVES, 0.0
        for i in range(q):
            m.u[i] = current[i]
            if move < PRIOR_MOVES:
                m.u[i] = normals[drawn]
                correction += m.u[i] ** 2 - current[i] ** 2
            elif axis < 0 or axis == i:
                m.u[i] += normals[drawn] * widths[i] * (widths[q] if axis < 0 else 1.0)
            drawn += axis < 0 or axis == i
        proposed = joint(m, subject, 0, 0)
        accepted = proposed - correction < g + c.thresholds[subject, chain, move]
        if accepted:
            g = proposed
            copy(current, m.u)
        if move >= PRIOR_MOVES:
            widths[axis if axis >= 0 else q] *= 1 + c.adaptation * (accepted - ACCEPTANCE)
    copy(m.u, current)


@compiled
def sample(c: Chains, first: int, last: int) -> None:
    m, n_chains = c.marginal, c.etas.shape[1]
    set_root(m)
    for subject in range(first, last):
        slopes, m.fault[subject] = c.slopes[subject], NO_FAULT
        for k in range(len(slopes)):
            slopes[k] = 0.0
        for k in range(c.sensitivity.shape[1]):
            c.sensitivity[subject, k] = direction_rate(m, subject, k)
        for chain in range(n_chains):
            if len(m.u):
                _move(c, subject, chain)
            times(c.etas[subject, chain], m.root, m.u)
            if joint(m, subject, m.walk.wiring.all_blocks, 0) == math.inf:
                m.fault[subject], m.fault_time[subject] = m.walk.fault, m.walk.fault_time
                break
            for k in range(len(slopes)):
                slopes[k] += slope(m.total, 0, k, 0) / n_chains
            if chain == 0 and c.informed:
                expected_information(m, c.information[subject])
