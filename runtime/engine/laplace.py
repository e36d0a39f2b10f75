"""A subject's OFV and its exact gradient, from the mode of its etas.

With D the data's deviance, A the data's part of the eta Hessian (its expectation for FO, FOCE and
FOCEi, D''/2 for Laplace) and C = (omega⁻¹ + A)⁻¹:

    OFV = D + u'u + log|I + omega A|
    L_m = trace(C dA/dm)                     w = (D'' + 2 omega⁻¹)⁻¹ L_eta
    dOFV/dm     = D_m + L_m - w' D''_m       for each direction m
    dOFV/domega = A - A C A - b b' + p b' + b p',    b = -D_eta / 2,    p = (L_eta - D'' w) / 2

This is the gradient of Almquist, Leander and Jirstrand (2015), arranged so that omega is never
inverted: variances of 0 and correlations of 1 are ordinary points.
"""

import math

from covaria.compiler.native.layout import LANES, RESIDUAL, VARIANCE
from covaria.runtime.engine.algebra import (
    backward,
    copy,
    dot,
    forward,
    log_determinant,
    times,
    transposed_times,
    whitened_factor,
)
from covaria.runtime.engine.conditional import deviance, expected_information
from covaria.runtime.engine.jets import slab_of, slope, value
from covaria.runtime.engine.jit import compiled, everywhere, flat, numbers
from covaria.runtime.engine.state import LAPLACE, NO_MODE, Marginal
from covaria.runtime.engine.struct import Matrix

PROBE = 1e-3
"""For Laplace's third derivatives, in posterior standard deviations."""


@compiled
def _expected_trace(m: Marginal, spread: Matrix) -> None:
    """Adds up trace(C dA/dm), where A = sum weight a a' and C = spread spread'."""
    w, q, records, weights = m.walk, len(m.u), m.walk.records, m.weights
    for i in range(q):
        for k in range(i + 1):
            numbers(m.covariance)[i, k] = numbers(m.covariance)[k, i] = dot(spread[i], spread[k])
    for j in range(w.n_records):
        for field in range(VARIANCE + 1):
            square = everywhere(0.0)
            for block in range(m.covariance.shape[1]):
                ca = everywhere(0.0)
                for i in range(q):
                    ca += slope(records[j], field, i, q) * m.covariance[i, block]
                square += ca * records[j, 1 + block * (1 + q), field]
                m.pulled[j, field, block] = 2 * value(weights[j], field) * ca
            m.squares[j, field] = (square[0] + square[1]) + (square[2] + square[3])
    for block in range(w.blocks):
        first, of_mean, of_variance = 1 + block * (1 + q), everywhere(0.0), everywhere(0.0)
        for j in range(w.n_records):
            of_mean += m.squares[j, RESIDUAL] * weights[j, first, RESIDUAL]
            of_variance += m.squares[j, VARIANCE] * weights[j, first, VARIANCE]
        for i in range(q):
            for j in range(w.n_records):
                pulled, second = numbers(m.pulled[j]), records[j, first + 1 + i]
                of_mean += pulled[RESIDUAL, i] * second[RESIDUAL]
                of_variance += pulled[VARIANCE, i] * second[VARIANCE]
        m.sums[block, 0] += of_mean + of_variance


@compiled
def _exact_trace(m: Marginal, subject: int, spread: Matrix) -> bool:
    """The same for A = D''/2, by differences of exact second derivatives along C's axes."""
    w, q, mode, blocks = m.walk, len(m.u), m.mode, m.walk.wiring.all_blocks
    copy(mode, w.eta)
    for axis in range(q):
        for shift in (PROBE, -PROBE):
            for i in range(q):
                w.eta[i] = mode[i] + shift * spread[i, axis]
            if deviance(m, subject, blocks, q) == math.inf:
                return False
            for block in range(blocks):
                for i in range(q):
                    second = m.total[slab_of(block * LANES, q) + 1 + i, 0]
                    m.sums[block, 0] += spread[i, axis] / (4 * shift) * second
    return True


@compiled
def _log_determinant(m: Marginal, subject: int, weight: float) -> float:
    """At the last walk's etas. Adds weight * L to `log_det_slope`, and likewise A - A C A."""
    q, factor, spread, scaled = len(m.u), m.information_factor, m.spread, m.scaled_information
    if m.method == LAPLACE:
        for i in range(q):
            for j in range(q):
                m.information[i, j] = 0.5 * m.total[slab_of(j, q) + 1 + i, 0][j % LANES]
    else:
        expected_information(m, m.information)
    if not whitened_factor(factor, m.information, m.root, 1.0, m.line):
        m.walk.fault, m.walk.fault_time = NO_MODE, math.nan
        return math.inf
    for i in range(q):
        copy(spread[i], m.root[i])
        forward(factor, spread[i])
    for block in range(len(m.sums)):
        m.sums[block, 0] = everywhere(0.0)
    if m.method != LAPLACE:
        _expected_trace(m, spread)
    elif not _exact_trace(m, subject, spread):
        return math.inf
    for k in range(len(m.log_det_slope)):
        m.log_det_slope[k] += weight * numbers(flat(m.sums))[k]
    for i in range(q):
        transposed_times(scaled[i], spread, m.information[i])
        for j in range(i + 1):
            m.omega_gradient[i, j] += weight * (m.information[i, j] - dot(scaled[i], scaled[j]))
    return log_determinant(factor)


@compiled
def _gradients(m: Marginal, jump: float) -> float:
    """Returns what the Newton step that was not taken adds to the log determinant.

    On a kink the mode cannot leave it; the sides' weights move instead, and with them the log
    determinant, by its `jump` from side 0 to side 1.
    """
    q, trace, sides = len(m.u), m.log_det_slope, m.piece_slope_here
    shift, w, b, p = m.shift, m.w, m.b, m.p
    transposed_times(p, m.root, trace)
    forward(m.factor, p)
    multiplier = (dot(m.normal, p) - jump) / (2 * dot(m.normal, m.normal)) if m.far_weight else 0.0
    if multiplier:
        for i in range(q):
            p[i] -= 2 * multiplier * m.normal[i]
    backward(m.factor, p)
    times(w, m.root, p)  # twice the w of the formula: `factor` is of half the Hessian
    times(shift, m.root, m.step)
    for k in range(len(trace)):
        data, determinant = m.slope[k], trace[k]
        if multiplier:
            determinant -= multiplier * (sides[1, k] - sides[0, k])
        for i in range(q):
            data += shift[i] * m.curvature[i, k]
            determinant -= 0.5 * w[i] * m.curvature[i, k]
        m.gradient[k] = data + determinant
        if k < q:
            b[k], p[k] = -0.5 * data, 0.5 * determinant
    for i in range(q):
        for j in range(i + 1):
            m.omega_gradient[i, j] += p[i] * b[j] + b[i] * p[j] - b[i] * b[j]
            m.omega_gradient[j, i] = m.omega_gradient[i, j]
    return dot(shift, trace)


@compiled
def approximate(m: Marginal, subject: int, g: float) -> float:
    """The OFV at a mode of value g; sets `gradient` and `omega_gradient`.

    On a kink, the log determinant is the weighted mean of its sides', which keeps it continuous.
    """
    q, jump = len(m.u), 0.0
    for k in range(len(m.log_det_slope)):
        m.log_det_slope[k] = 0.0
    for i in range(q):
        for j in range(i + 1):
            m.omega_gradient[i, j] = 0.0
    near = _log_determinant(m, subject, 1 - m.far_weight)
    if m.far_weight:
        copy(m.walk.eta, m.piece_eta[1])
        deviance(m, subject, m.walk.wiring.all_blocks, q)
        jump = _log_determinant(m, subject, m.far_weight) - near
    return g + near + m.far_weight * jump + _gradients(m, jump)
