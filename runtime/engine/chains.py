"""SAEM's simulation step: Metropolis moves on each subject's etas, then the chains' mean scores.

A chain makes two moves. The first proposes from the Laplace approximation at its state (as in the
f-SAEM of Karimi, Lavielle and Moulines, 2020, with one Newton step in place of the mode). With F F'
the expected Hessian in u, b = F⁻¹ times half the joint's gradient, and a stride a of at most 1:

    u* = u + F'⁻¹ (s z - a b),    s² = a (2 - a),    z standard normal

For a normal posterior this is always accepted, and at a = 1 it is an independent draw. The second
move proposes from the prior, which can reach other modes.

A censored row enters with its exact probability, which is the mean over every value it could have.
"""

import math

from covaria.runtime.engine.algebra import (
    backward,
    copy,
    dot,
    forward,
    times,
    transposed_times,
    whitened_factor,
)
from covaria.runtime.engine.conditional import (
    direction_rate,
    expected_information,
    joint,
    set_root,
)
from covaria.runtime.engine.jets import slope
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import NO_FAULT, NOT_FINITE, Chains
from covaria.runtime.engine.struct import Vector

ACCEPTANCE = 0.6
LONGEST_DRIFT = 3.0
"""In standard deviations, beyond the usual √q. At a steep wall the whole step would overshoot."""


@compiled
def _height(c: Chains, subject: int, slopes: Vector, drift: Vector) -> float:
    """The joint at `u`. Sets the data's slopes there, and b."""
    m, q = c.marginal, len(drift)
    g = joint(m, subject, m.walk.wiring.all_blocks, 0)
    for k in range(len(slopes)):
        slopes[k] = slope(m.total, 0, k, 0)
    transposed_times(drift, m.root, slopes)
    for i in range(q):
        drift[i] = 0.5 * drift[i] + m.u[i]
    forward(c.factor, drift)
    share = min(1.0, (math.sqrt(q) + LONGEST_DRIFT) / math.sqrt(dot(drift, drift)))
    for i in range(q):
        drift[i] *= share
    return g


@compiled
def _newton_move(c: Chains, subject: int, chain: int, g: float) -> float:
    """Each move returns the joint at `state`, whose slopes it leaves in `state_slopes`."""
    u, z, a = c.marginal.u, c.normals[subject, chain], c.strides[subject]
    s = math.sqrt(a * (2 - a))
    for i in range(len(u)):
        u[i] = s * z[i] - a * c.drift[i]
    backward(c.factor, u)
    for i in range(len(u)):
        u[i] += c.state[i]
    proposed, correction = _height(c, subject, c.trial_slopes, c.trial_drift), 0.0
    for i in range(len(u)):  # the z that would lead back, against the one that led here
        correction += (a / s * (c.drift[i] + c.trial_drift[i]) - z[i]) ** 2 - z[i] ** 2
    accepted = proposed + correction < g + c.thresholds[subject, chain, 0]
    c.strides[subject] = min(1.0, a * (1 + c.adaptation * (accepted - ACCEPTANCE)))
    if not accepted:
        return g
    copy(c.state, u)
    copy(c.state_slopes, c.trial_slopes)
    return proposed


@compiled
def _prior_move(c: Chains, subject: int, chain: int, g: float) -> float:
    u = c.marginal.u
    for i in range(len(u)):
        u[i] = c.normals[subject, chain, len(u) + i]
    proposed = joint(c.marginal, subject, 0, 0) - dot(u, u)
    if not proposed < g - dot(c.state, c.state) + c.thresholds[subject, chain, 1]:
        return g
    copy(c.state, u)
    return _height(c, subject, c.state_slopes, c.drift)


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
        if not whitened_factor(c.factor, c.precision[subject], m.root, 1.0, c.drift):
            whitened_factor(c.factor, m.root, m.root, 0.0, c.drift)  # the prior's alone
        for chain in range(n_chains):
            copy(m.u, c.etas[subject, chain])
            forward(m.root, m.u)
            copy(c.state, m.u)
            g = _height(c, subject, c.state_slopes, c.drift)
            if g < math.inf and chain == 0 and c.informed:
                expected_information(m, c.information[subject])
            if g < math.inf and len(m.u):
                g = _newton_move(c, subject, chain, g)
            g = _prior_move(c, subject, chain, g) if len(m.u) else g
            times(c.etas[subject, chain], m.root, c.state)
            if g == math.inf:
                m.fault[subject] = NOT_FINITE
                break
            for k in range(len(slopes)):
                slopes[k] += c.state_slopes[k] / n_chains
