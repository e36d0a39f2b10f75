"""A mode that lies on a kink: a lag, or the end of an infusion, that falls exactly on a sample.

There the deviance is the larger of two smooth pieces, and Newton's steps only jump between them.
Each piece is modelled by its quadratic at the last point seen on its side, and each step goes to
the minimum of the larger model. At that minimum a weighted mean of the two gradients vanishes.
"""

import math

from covaria.runtime.engine.algebra import (
    backward,
    copy,
    dot,
    forward,
    transposed_times,
    whitened_factor,
)
from covaria.runtime.engine.conditional import joint, unpack
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import Marginal

SETTLED = 1e-8
SHARP = 1e-4
"""Pieces whose whitened slopes differ by less than the root of this are one smooth function."""
ASIDE = 1e-5
"""How far from the kink its sides are sampled, in posterior standard deviations."""


@compiled
def keep_piece(m: Marginal, side: int, deviance: float) -> None:
    for i in range(len(m.u)):
        copy(m.piece_curvature[side, i], m.curvature[i])
    copy(m.piece_eta[side], m.walk.eta)
    copy(m.piece_slope[side], m.slope)
    m.piece_deviance[side] = deviance


@compiled
def _model(m: Marginal, side: int) -> float:
    """A piece's deviance at the walk's etas; its slope there goes to `piece_slope_here`."""
    eta, seen_at, slope = m.walk.eta, m.piece_eta[side], m.piece_slope_here[side]
    deviance = m.piece_deviance[side]
    copy(slope, m.piece_slope[side])
    for i in range(len(eta)):
        for k in range(len(slope)):
            slope[k] += (eta[i] - seen_at[i]) * m.piece_curvature[side, i, k]
    for i in range(len(eta)):
        deviance += 0.5 * (eta[i] - seen_at[i]) * (m.piece_slope[side, i] + slope[i])
    return float(deviance)


@compiled
def _side(m: Marginal) -> int:
    """The piece that better predicts the slope that was just seen."""
    q, contrast = len(m.u), 0.0
    for side in range(2):
        _model(m, side)
        for i in range(q):
            m.gap[i] = m.slope[i] - m.piece_slope_here[side, i]
        transposed_times(m.scaled_gap, m.root, m.gap)
        contrast = dot(m.scaled_gap, m.scaled_gap) - contrast
    return int(contrast < 0)


@compiled
def _blend(m: Marginal, weight: float) -> None:
    slopes, curvatures = m.piece_slope_here, m.piece_curvature
    for k in range(len(m.slope)):
        m.slope[k] = (1 - weight) * slopes[0, k] + weight * slopes[1, k]
        for i in range(len(m.u)):
            m.curvature[i, k] = (1 - weight) * curvatures[0, i, k] + weight * curvatures[1, i, k]


@compiled
def _plan(m: Marginal, weight: float) -> float:
    """Returns piece 1's weight. Sets `step` and the kink's `normal`, both whitened."""
    q, gap = len(m.u), _model(m, 1) - _model(m, 0)
    _blend(m, weight)
    if not whitened_factor(m.factor, m.curvature, m.root, 0.5, m.step):
        return math.nan
    own, normal = m.near_slope, m.normal
    transposed_times(own, m.root, m.piece_slope_here[0])
    transposed_times(normal, m.root, m.piece_slope_here[1])
    for i in range(q):
        normal[i], own[i] = 0.5 * (normal[i] - own[i]), 0.5 * own[i] + m.u[i]
    forward(m.factor, own)
    forward(m.factor, normal)
    weight = max(0.0, min(1.0, (0.5 * gap - dot(own, normal)) / dot(normal, normal)))
    for i in range(q):
        m.step[i] = -own[i] - weight * normal[i]
    m.decrement = dot(m.step, m.step)
    return weight


@compiled
def slide(m: Marginal, subject: int, g: float) -> float:
    """From the point just evaluated, with piece 0 kept from the other side.

    Returns the value on the kink, with the last walk on side 0; or infinity if none is found.
    """
    q, blocks, side, weight = len(m.u), m.walk.wiring.all_blocks, 1, 0.5
    alternations = 0
    unpack(m, blocks)
    for _ in range(20):
        keep_piece(m, side, g - dot(m.u, m.u))
        weight = _plan(m, weight)
        if math.isnan(weight):
            break
        alternations = alternations if m.decrement < 100 * SETTLED else 0
        if m.decrement < SETTLED and not (0 < weight < 1 and dot(m.normal, m.normal) > SHARP):
            break
        if m.decrement < SETTLED and alternations > 1 and side == 0:
            _blend(m, weight)
            backward(m.factor, m.step)
            m.far_weight = weight
            return g + weight * (_model(m, 1) - _model(m, 0)) - m.decrement
        normal = m.normal
        aside = (1 - 2 * side) * (ASIDE + 0.05 * math.sqrt(m.decrement))
        for i in range(q):
            m.step[i] += aside * normal[i] / math.sqrt(dot(normal, normal))
        backward(m.factor, m.step)
        for i in range(q):
            m.u[i] += m.step[i]
        g = joint(m, subject, blocks, q)
        if g == math.inf:
            break
        unpack(m, blocks)
        last, side = side, _side(m)
        alternations += side != last
    return math.inf
