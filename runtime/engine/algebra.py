"""Small dense matrices, in place. The size is that of the first argument's rows."""

import math

from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.struct import Bank, Indices, Matrix, Vector


@compiled
def copy(target: Vector, source: Vector) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def dot(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def times(result: Vector, a: Matrix, x: Vector) -> None:
    """result = a x"""
    for i in range(len(result)):
        total = 0.0
        for j in range(len(result)):
            total += a[i, j] * x[j]
        result[i] = total


@compiled
def transposed_times(result: Vector, a: Matrix, x: Vector) -> None:
    """result = a' x"""
    for i in range(len(result)):
        total = 0.0
        for j in range(len(result)):
            total += a[j, i] * x[j]
        result[i] = total


@compiled
def cholesky(a: Matrix, singular: bool) -> bool:
    """The lower factor. With `singular`, a direction with no variance gets a column of 0."""
    for j in range(len(a)):
        pivot = a[j, j]
        for k in range(j):
            pivot -= a[j, k] * a[j, k]
            a[k, j] = 0.0
        if not 1e-14 * a[j, j] < pivot < math.inf or pivot <= 0:
            if not singular:
                return False
            pivot = 0.0
        a[j, j] = math.sqrt(pivot)
        inverse = 1 / a[j, j] if pivot else 0.0
        for i in range(j + 1, len(a)):
            total = a[i, j]
            for k in range(j):
                total -= a[i, k] * a[j, k]
            a[i, j] = total * inverse
    return True


@compiled
def forward(lower: Matrix, x: Vector) -> None:
    """x = lower⁻¹ x, with 0 for a direction that has no variance."""
    for i in range(len(lower)):
        total = x[i]
        for k in range(i):
            total -= lower[i, k] * x[k]
        x[i] = total / lower[i, i] if lower[i, i] else 0.0


@compiled
def backward(lower: Matrix, x: Vector) -> None:
    """x = lower'⁻¹ x, likewise."""
    for i in range(len(lower) - 1, -1, -1):
        total = x[i]
        for k in range(i + 1, len(lower)):
            total -= lower[k, i] * x[k]
        x[i] = total / lower[i, i] if lower[i, i] else 0.0


@compiled
def whitened_factor(result: Matrix, a: Matrix, root: Matrix, scale: float, row: Vector) -> bool:
    """The Cholesky factor of I + scale root' a root, where root is lower triangular."""
    n = len(result)
    for j in range(n):
        for k in range(j, n):
            total = 0.0
            for m in range(j, n):
                total += a[k, m] * root[m, j]
            row[k] = scale * total
        for i in range(j, n):
            total = 1.0 if i == j else 0.0
            for k in range(i, n):
                total += root[k, i] * row[k]
            result[i, j] = total
    return cholesky(result, False)


@compiled
def log_determinant(factor: Matrix) -> float:
    total, product = 0.0, 1.0
    for i in range(len(factor)):
        product *= factor[i, i]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return 2 * (total + math.log(product))


@compiled
def lu_factor(a: Matrix, pivots: Indices) -> None:
    """With partial pivoting, and the diagonal inverted. If singular, solutions are not finite."""
    n = len(a)
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            if abs(a[i, j]) > abs(a[best, j]):
                best = i
        pivots[j] = best
        for k in range(n if best != j else 0):
            a[j, k], a[best, k] = a[best, k], a[j, k]
        a[j, j] = 1 / a[j, j]
        for i in range(j + 1, n):
            a[i, j] = factor = a[i, j] * a[j, j]
            for k in range(j + 1, n if factor else 0):
                a[i, k] -= factor * a[j, k]


@compiled
def lu_solve(a: Matrix, pivots: Indices, x: Bank, slabs: int, stride: int) -> None:
    """Solves for the values of a bank, and for every `stride`-th slab of its derivatives."""
    n = len(a)
    for step in range(1 - stride, slabs, stride):
        row = x[max(step, 0)]
        for i in range(n):
            row[i], row[pivots[i]] = row[pivots[i]], row[i]
    for i in range(1, n):
        for step in range(1 - stride, slabs, stride):
            row = x[max(step, 0)]
            total = row[i]
            for k in range(i):
                total -= a[i, k] * row[k]
            row[i] = total
    for i in range(n - 1, -1, -1):
        for step in range(1 - stride, slabs, stride):
            row = x[max(step, 0)]
            total = row[i]
            for k in range(n - 1, i, -1):
                total -= a[i, k] * row[k]
            row[i] = a[i, i] * total
