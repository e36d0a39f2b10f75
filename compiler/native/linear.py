"""The closed form of dx/dt = A x + b, for compartments that exchange in groups of up to three.

Without b, groups are solved from upstream to downstream. Each splits into modes z' = lambda z +
input(t), and every input is a sum of terms c t^k exp(mu t), so every solution is one too. Rates
that are the same expression (a transit chain) raise k. What b adds is the integral of the solution
that starts from b, and a steady state is the sum of a solution over all earlier intervals. Both
stay precise however slow a rate is. Rates that merely come close (ka near k) make terms cancel: the
formula measures that, and says when it cannot be trusted.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import NamedTuple

from covaria.compiler.native.eigen import Matrix, Mode, determinant, inverse_gap, modes
from covaria.compiler.native.graph import Node
from covaria.compiler.native.special import absolute, exp

LARGEST_LOSS = 1e8
"""The factor by which cancellation may magnify rounding errors."""
LEAST_DECAY = 1e-13
"""Of rate * span. Below it, the slope of expm1(rate * span) / rate is lost in rounding."""

Series = dict[tuple[Node, int], Node]
"""The coefficient of t^k exp(mu t), by (mu, k)."""
Groups = dict[tuple[int, ...], list[Mode]]
Basis = Callable[[Node, int, Node], list[Node]]
"""What stands for t^k exp(mu t), given mu, k and the span: terms to be summed."""


class Solution(NamedTuple):
    states: list[Node]
    trusted: Node


def closed_form(
    matrix: Matrix, inputs: list[Node], states: list[Node], span: Node
) -> Solution | None:
    """The states after `span`."""
    return _sum_of(matrix, {_at_end: states, _integral: inputs}, span)


def accumulated(matrix: Matrix, states: list[Node], span: Node) -> Solution | None:
    """The states, plus what is left of them after each whole number of spans: (I - exp(A span))⁻¹
    times the states. Those that only gain have no such limit, and are 0."""
    kept = [i for i in range(len(states)) if any(row[i].value != 0 for row in matrix)]
    if any(matrix[i][i].value == 0 for i in kept):
        return None
    part = [[matrix[i][j] for j in kept] for i in kept]
    if not (found := _sum_of(part, {_repeated: [states[i] for i in kept]}, span)):
        return None
    sums = dict(zip(kept, found.states, strict=True))
    leaks = [_leaks([[part[i][j] for j in g] for i in g]) for g in _groups(part) if len(g) > 1]
    trusted = math.prod(leaks, start=found.trusted)
    return Solution([sums.get(i, span.graph.zero) for i in range(len(states))], trusted)


def _leaks(m: Matrix) -> Node:
    """Without elimination, the slowest rate is a rounding error rather than 0."""
    diagonal = math.prod((m[i][i] for i in range(1, len(m))), start=m[0][0])
    return absolute(diagonal) < LARGEST_LOSS * absolute(determinant(m))


def _sum_of(matrix: Matrix, starts: dict[Basis, list[Node]], span: Node) -> Solution | None:
    """Of the solutions from these starts, each in its own basis."""
    graph, members, losses = span.graph, _groups(matrix), [span.graph.one]
    if any(len(group) > 3 for group in members):
        return None
    groups = {g: modes([[matrix[i][j] for j in g] for i in g], losses) for g in members}
    terms: dict[tuple[tuple[int, ...], int], list[Node]] = defaultdict(list)
    verdicts: dict[Node, None] = {}
    for basis, start in starts.items():
        for mode, series in _by_mode(matrix, groups, start, losses).items():
            for (rate, k), c in _combined([(graph.one, series)]).items():
                terms[mode] += [c * x for x in basis(rate, k, span)]
                verdicts[_holds(basis, rate, span)] = None
    states, sizes = [graph.zero for _ in matrix], [graph.zero for _ in matrix]
    for (group, number), found in terms.items():
        for i, share in zip(group, groups[group][number].shares, strict=True):
            states[i] += share * graph.total(found)
            sizes[i] += absolute(share) * graph.total(map(absolute, found))
    allowed = LARGEST_LOSS / graph.total(losses)
    precise = [size <= allowed * absolute(x) for size, x in zip(sizes, states, strict=True)]
    return Solution(states, math.prod([*verdicts, *precise], start=allowed > 1))


def _by_mode(
    matrix: Matrix, groups: Groups, start: list[Node], losses: list[Node]
) -> dict[tuple[tuple[int, ...], int], Series]:
    """The solution of dx/dt = A x, by group and by the number of the mode."""
    found = {}
    solution: list[Series] = [{} for _ in start]
    for group in groups:
        upstream = [j for j in range(len(start)) if j not in group]
        for number, mode in enumerate(groups[group]):
            graph, pairs = mode.rate.graph, list(zip(group, mode.weights, strict=True))
            drive = _combined(
                [(graph.total(w * matrix[i][j] for i, w in pairs), solution[j]) for j in upstream]
            )
            series = _solved(mode.rate, graph.total(w * start[i] for i, w in pairs), drive, losses)
            found[group, number] = series
            for i, share in zip(group, mode.shares, strict=True):
                solution[i] = _combined([(graph.one, solution[i]), (share, series)])
    return found


def _at_end(rate: Node, power: int, span: Node) -> list[Node]:
    growth = span.graph.one if rate.value == 0 else exp(rate * span)
    return [math.prod([span] * power, start=growth)]


def _integral(rate: Node, power: int, span: Node) -> list[Node]:
    """From 0 to the span, by parts."""
    if rate.value == 0:
        return [x * (1 / (power + 1)) for x in _at_end(rate, power + 1, span)]
    if power == 0:
        return [(rate * span).call("expm1") * (1 / rate)]
    lower = [x * -power for x in _integral(rate, power - 1, span)]
    return [x * (1 / rate) for x in (*_at_end(rate, power, span), *lower)]


def _repeated(rate: Node, power: int, span: Node) -> list[Node]:
    """Summed over t = n span. With n + 1 for n, each power's sum follows from the lower ones."""
    sums = [-1 / (rate * span).call("expm1")]
    for k in range(1, power + 1):
        lower = span.graph.total(math.comb(k, j) * sums[j] for j in range(k))
        sums.append(exp(rate * span) * sums[0] * lower)
    return [math.prod([span] * power, start=sums[power])]


def _holds(basis: Basis, rate: Node, span: Node) -> Node:
    if basis is _repeated:
        return rate < 0
    if basis is _integral and rate.value != 0:
        return absolute(rate * span) > LEAST_DECAY
    return span.graph.one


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
                carried = series[mu, k] = (c - (k + 1) * carried) * inverse_gap(mu, rate, losses)
        start -= carried
    series[rate, 0] = start
    return series


def _combined(parts: list[tuple[Node, Series]]) -> Series:
    total: Series = {}
    for factor, series in parts:
        for key, c in series.items():
            if (term := factor * c).value != 0:
                total[key] = total.get(key, 0.0) + term
    return total
