"""The closed form of dx/dt = A x + b, for compartments that exchange in groups of up to three.

Groups are solved from upstream to downstream. Each splits into modes z' = lambda z + input(t),
and every input is a sum of terms c t^k exp(mu t), so every solution is one too. Rates that are
the same expression (a transit chain) raise k. Rates that merely come close (ka near k) make terms
cancel: the formula measures that, and says when it cannot be trusted.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from graphlib import TopologicalSorter

from covaria.compiler.native.graph import Node
from covaria.compiler.native.special import absolute, exp, larger

LARGEST_LOSS = 1e8
"""The factor by which cancellation may magnify rounding errors."""

Matrix = list[list[Node]]
Series = dict[tuple[Node, int], Node]
"""The coefficient of t^k exp(mu t), by (mu, k)."""


@dataclass(frozen=True)
class Mode:
    rate: Node
    weights: list[Node]
    """The mode is weights . x"""
    shares: list[Node]
    """and adds shares * mode to x."""


def closed_form(
    matrix: Matrix, inputs: list[Node], states: list[Node], span: Node
) -> tuple[list[Node], Node] | None:
    """The states after `span`, and whether they can be trusted."""
    graph, groups = span.graph, _groups(matrix)
    if any(len(group) > 3 for group in groups):
        return None
    solution: list[Series] = [{} for _ in states]
    after, size = [graph.zero for _ in states], [graph.zero for _ in states]
    losses = [graph.one]
    for group in groups:
        upstream = [j for j in range(len(states)) if j not in group]
        for mode in _modes([[matrix[i][j] for j in group] for i in group], losses):
            pairs = list(zip(group, mode.weights, strict=True))
            drive = _combined(
                [(graph.total(w * matrix[i][j] for i, w in pairs), solution[j]) for j in upstream]
                + [(w, {(graph.zero, 0): inputs[i]}) for i, w in pairs]
            )
            series = _solved(mode.rate, graph.total(w * states[i] for i, w in pairs), drive, losses)
            terms = [c * _basis(rate, k, span) for (rate, k), c in series.items()]
            for i, share in zip(group, mode.shares, strict=True):
                solution[i] = _combined([(graph.one, solution[i]), (share, series)])
                after[i] += share * graph.total(terms)
                size[i] += absolute(share) * graph.total(map(absolute, terms))
    allowed = LARGEST_LOSS / graph.total(losses)
    verdicts = [total <= allowed * absolute(x) for total, x in zip(size, after, strict=True)]
    return after, math.prod(verdicts, start=allowed > 1)


def _basis(rate: Node, power: int, span: Node) -> Node:
    growth = span.graph.one if rate.value == 0 else exp(rate * span)
    return math.prod([span] * power, start=growth)


def _groups(matrix: Matrix) -> list[tuple[int, ...]]:
    """The strongly connected sets of compartments, upstream first."""
    everything = range(len(matrix))
    sources = [{i} | {j for j in everything if matrix[i][j].value != 0} for i in everything]
    for k in everything:
        for feeding in sources:
            if k in feeding:
                feeding |= sources[k]
    group = [tuple(sorted(j for j in sources[i] if i in sources[j])) for i in everything]
    before = {group[i]: sorted({group[j] for j in sources[i]} - {group[i]}) for i in everything}
    return list(TopologicalSorter(before).static_order())


def _eigenvalues(m: Matrix) -> list[Node]:
    """Complex ones come out as NaN, which is not trusted."""
    if len(m) == 1:
        return [m[0][0]]
    graph = m[0][0].graph
    mean = graph.total(m[i][i] for i in range(len(m))) / len(m)
    if len(m) == 2:
        root = ((m[0][0] - mean) ** 2 + m[0][1] * m[1][0]).call("sqrt")
        return [mean - root, mean + root]
    # Viète's trigonometric solution of the characteristic cubic of m - mean.
    c = _shifted(m, mean)
    square = _product(c, c)
    radius = (graph.total(square[i][i] for i in range(3)) / 6).call("sqrt")
    determinant = graph.total(square[i][j] * c[j][i] for i in range(3) for j in range(3)) / 3
    angle = (determinant / (2 * radius**3)).call("acos") / 3
    return [mean + 2 * radius * (angle + 2 * math.pi * k / 3).call("cos") for k in range(3)]


def _modes(m: Matrix, losses: list[Node]) -> list[Mode]:
    """From Sylvester's formula: each projector is a product of shifted matrices, of rank one."""
    one, rates = m[0][0].graph.one, _eigenvalues(m)
    if len(m) == 1:
        return [Mode(rates[0], [one], [one])]
    modes = []
    for rate in rates:
        others = [other for other in rates if other is not rate]
        projector = reduce(_product, [_shifted(m, other) for other in others])
        scale = math.prod([_inverse_gap(rate, other, losses) for other in others], start=one)
        weights = [entry * scale for entry in projector[0]]
        losses.append(1 / absolute(weights[0]))
        pivot = 1 / projector[0][0]
        modes.append(Mode(rate, weights, [one] + [row[0] * pivot for row in projector[1:]]))
    return modes


def _solved(rate: Node, start: Node, drive: Series, losses: list[Node]) -> Series:
    """z' = rate z + drive with z(0) = start, by undetermined coefficients."""
    zero = rate.graph.zero
    series: Series = defaultdict(lambda: zero)
    for mu in dict.fromkeys(mu for mu, _ in drive):
        carried = zero
        for k in range(max(k for other, k in drive if other is mu), -1, -1):
            c = drive.get((mu, k), zero)
            if mu is rate:
                series[mu, k + 1] = c * (1 / (k + 1))
            else:
                carried = series[mu, k] = (c - (k + 1) * carried) * _inverse_gap(mu, rate, losses)
        start -= carried
    series[rate, 0] = start
    return series


def _inverse_gap(a: Node, b: Node, losses: list[Node]) -> Node:
    """1 / (a - b). Each of two derivatives loses as much again as the value does."""
    inverse = 1 / (a - b)
    loss = (0.1 * larger(absolute(a), absolute(b)) * inverse) ** 2
    if loss not in losses:
        losses.append(loss)
    return inverse


def _combined(parts: list[tuple[Node, Series]]) -> Series:
    total: Series = {}
    for factor, series in parts:
        for key, c in series.items():
            if (term := factor * c).value != 0:
                total[key] = total.get(key, 0.0) + term
    return total


def _shifted(m: Matrix, by: Node) -> Matrix:
    return [[x - by if i == j else x for j, x in enumerate(row)] for i, row in enumerate(m)]


def _product(a: Matrix, b: Matrix) -> Matrix:
    total = a[0][0].graph.total
    columns = list(zip(*b, strict=True))
    return [[total(map(Node.__mul__, row, column)) for column in columns] for row in a]
