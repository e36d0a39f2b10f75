"""The eigenvalues and eigenvectors of a matrix of up to three rows, as formulas.

Rates may differ by many powers of ten, as when a volume runs off. So nothing small is taken as the
difference of two large numbers: a steady state would magnify that error by the slowest half-life.
`losses` collects the factors by which rounding errors may still be magnified.
"""

import math
from dataclasses import dataclass

from covaria.compiler.native.graph import Node
from covaria.compiler.native.special import absolute, larger

FAINT = 1e-40
"""A mode is scaled by its part in the first compartment. Far below this, derivatives overflow."""

Matrix = list[list[Node]]


@dataclass(frozen=True)
class Mode:
    rate: Node
    weights: list[Node]
    """The mode is weights . x"""
    shares: list[Node]
    """and adds shares * mode to x."""


def modes(m: Matrix, losses: list[Node]) -> list[Mode]:
    """Complex ones come out as NaN."""
    one = m[0][0].graph.one
    if len(m) == 1:
        return [Mode(m[0][0], [one], [one])]
    rates, found = _two_rates(m) if len(m) == 2 else _three_rates(m), []
    for rate in rates:
        # The mode's projector, of rank one, is the adjugate over the gaps to the other rates.
        row, column, pivot = _at_largest(_adjugate(_shifted(m, rate)))
        gaps = [inverse_gap(other, rate, losses) for other in rates if other is not rate]
        scale, inverse = math.prod(gaps, start=column[0] / pivot), 1 / column[0]
        weights = [entry * scale for entry in row]
        losses.append(FAINT / absolute(weights[0]))
        found.append(Mode(rate, weights, [one] + [entry * inverse for entry in column[1:]]))
    return found


def inverse_gap(a: Node, b: Node, losses: list[Node]) -> Node:
    """1 / (a - b). Each of two derivatives loses as much again as the value does."""
    inverse = 1 / (a - b)
    loss = (0.1 * larger(absolute(a), absolute(b)) * inverse) ** 2
    if loss not in losses:
        losses.append(loss)
    return inverse


def _two_rates(m: Matrix) -> list[Node]:
    mean = 0.5 * (m[0][0] + m[1][1])
    return _roots(mean, (m[0][0] - mean) ** 2 + m[0][1] * m[1][0], determinant(m))


def _roots(mean: Node, discriminant: Node, product: Node) -> list[Node]:
    larger_root = mean + _sign(mean) * discriminant.call("sqrt")
    return [larger_root, product / larger_root]


def _three_rates(m: Matrix) -> list[Node]:
    """The outermost by Viète's solution for m - mean; the others from their sum and product."""
    total, everything = m[0][0].graph.total, range(3)
    mean = total(m[i][i] for i in everything) * (1 / 3)
    c = _shifted(m, mean)
    square = total(c[i][j] * c[j][i] for i in everything for j in everything) * (1 / 6)
    radius = _sign(mean) * square.call("sqrt")
    outermost = mean + 2 * radius * _trisected(determinant(c) / (2 * radius * square))
    inverse, adjugate = 1 / outermost, _adjugate(m)
    product = determinant(m) * inverse
    half = 0.5 * (total(adjugate[i][i] for i in everything) - product) * inverse
    return [outermost, *_roots(half, half * half - product, product)]


def _trisected(cosine: Node) -> Node:
    """cos(acos(cosine) / 3), which is smooth at 1 though acos is not."""
    e = 1 - cosine
    series = 1 - e * (1 / 9 + e * (4 / 243 + e * (28 / 6561)))
    return (absolute(e) < 1e-4).choose(series, (cosine.call("acos") * (1 / 3)).call("cos"))


def _at_largest(m: Matrix) -> tuple[list[Node], list[Node], Node]:
    """The row and the column through the largest entry of the diagonal, and that entry."""
    row, column, pivot = m[0], [line[0] for line in m], m[0][0]
    for k in range(1, len(m)):
        better = absolute(pivot) < absolute(m[k][k])
        row = list(map(better.choose, m[k], row))
        column = list(map(better.choose, (line[k] for line in m), column))
        pivot = better.choose(m[k][k], pivot)
    return row, column, pivot


def _sign(x: Node) -> Node:
    return (x < 0).choose(-1, 1)


def _shifted(m: Matrix, by: Node) -> Matrix:
    return [[x - by if i == j else x for j, x in enumerate(row)] for i, row in enumerate(m)]


def _adjugate(m: Matrix) -> Matrix:
    if len(m) == 2:
        return [[m[1][1], -m[0][1]], [-m[1][0], m[0][0]]]
    others = (1, 2), (2, 0), (0, 1)
    return [[m[a][c] * m[b][d] - m[a][d] * m[b][c] for a, b in others] for c, d in others]


def determinant(m: Matrix) -> Node:
    return m[0][0].graph.total(x * row[0] for x, row in zip(m[0], _adjugate(m), strict=True))
