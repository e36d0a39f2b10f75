"""The matrix exponential, for a linear system whose closed form is lacking or has lost precision.

Its cost grows with the logarithm of the fastest rate, where a step solver's grows with the rate.
Matrices are banks of n rows of n + 1 jets: span * [A b], whose last row would be 0.
"""

import math

from covaria.compiler.native.layout import LANES
from covaria.runtime.engine.jets import add, add_all, assign, move_all, value
from covaria.runtime.engine.jit import compiled, everywhere, flat, lanes, magnitude, run
from covaria.runtime.engine.state import Walk
from covaria.runtime.engine.struct import Bank

PLAIN_SQUARINGS = 12
"""Squaring exp(M) - I keeps slow rates precise; squaring exp(M) keeps what has decayed precise."""


@compiled
def _add_product(w: Walk, target: Bank, to: int, a: Bank, i: int, b: Bank, j: int) -> None:
    x, y = value(a, i), value(b, j)
    target[0, to] += lanes(x * y, 0)
    for block in range(w.state_blocks):
        first = 1 + block * (1 + w.n_etas)
        target[first, to] += x * b[first, j] + y * a[first, i]
        for eta in range(w.n_etas):
            along, s = 1 + eta // LANES * (1 + w.n_etas), first + 1 + eta
            target[s, to] += x * b[s, j] + y * a[s, i]
            target[s, to] += a[along, i][eta % LANES] * b[first, j]
            target[s, to] += b[along, j][eta % LANES] * a[first, i]


@compiled
def _is_zero(w: Walk, a: Bank, i: int) -> bool:
    if value(a, i):
        return False
    total = everywhere(0.0)
    for s in range(w.state_slabs):
        total += magnitude(a[s, i])
    return bool(total[0] + total[1] + total[2] + total[3] == 0)


@compiled
def _multiply(w: Walk, result: Bank, a: Bank, b: Bank) -> None:
    n = w.x.shape[1]
    for i in range(n * (n + 1)):
        assign(result, i, 0.0, w.state_slabs)
    for i in range(n):
        for k in range(n):
            if _is_zero(w, a, i * (n + 1) + k):
                continue
            for j in range(n + 1):
                _add_product(w, result, i * (n + 1) + j, a, i * (n + 1) + k, b, k * (n + 1) + j)


@compiled
def _scale(w: Walk, target: Bank, factor: float, source: Bank) -> None:
    for i in range(w.state_slabs * target.shape[1]):
        flat(target)[i] = factor * flat(source)[i]


@compiled
def load_matrix(w: Walk) -> float:
    """Returns its norm."""
    matrix, n, norm = w.system, w.x.shape[1], 0.0
    run(w.code.matrix, w.registers, w.x, matrix, w.state_blocks, w.n_etas)
    for i in range(n):
        row = 0.0
        for j in range(n):
            row += abs(value(matrix, i * (n + 1) + j))
        norm = max(norm, row) if row < math.inf else math.inf
    return norm


@compiled
def exponential(w: Walk, norm: float) -> None:
    """Carries the states across the span: a Taylor series of a fraction of it, squared back up."""
    matrix, total, term, scratch = w.system, w.series, w.series_term, w.product
    n, slabs, squarings = w.x.shape[1], w.state_slabs, int(math.log2(8 * norm + 1)) + 1
    _scale(w, matrix, 0.5**squarings, matrix)
    move_all(total, matrix, slabs)
    move_all(term, matrix, slabs)
    for k in range(2, 11):
        _multiply(w, scratch, matrix, term)
        _scale(w, term, 1 / k, scratch)
        add_all(total, 1.0, term, slabs)
    for _ in range(squarings - PLAIN_SQUARINGS):
        _multiply(w, scratch, total, total)
        _scale(w, total, 2.0, total)
        add_all(total, 1.0, scratch, slabs)
    for i in range(n):
        total[0, i * (n + 1) + i] += lanes(1.0, 0)
    for _ in range(min(squarings, PLAIN_SQUARINGS)):
        _multiply(w, scratch, total, total)
        for i in range(n):
            add(scratch, i * (n + 1) + n, 1.0, total, i * (n + 1) + n, slabs)
        move_all(total, scratch, slabs)
    for i in range(n):
        assign(w.y, i, 0.0, slabs)
        add(w.y, i, 1.0, total, i * (n + 1) + n, slabs)
        for j in range(n):
            _add_product(w, w.y, i, total, i * (n + 1) + j, w.x, j)
    move_all(w.x, w.y, slabs)
