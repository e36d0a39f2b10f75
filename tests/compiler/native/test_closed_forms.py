"""The formulas themselves, in floating point, against 60 digits. The engine is not involved, so the
matrix exponential cannot stand in for them."""

import math
import operator

import mpmath
import numpy as np
import pytest

from covaria.compiler.native.derive import derivative
from covaria.compiler.native.graph import ARITHMETIC, Graph, ancestors
from covaria.compiler.native.linear import closed_form

OPERATIONS = ARITHMETIC | {
    "div": operator.truediv,
    "select": lambda condition, yes, no: yes if condition else no,
    "finite": math.isfinite,
    "acos": np.arccos,
}


def evaluated(roots, values):
    values = dict(values)
    with np.errstate(all="ignore"):
        for node in ancestors(roots, values.__contains__):
            if node.args and node not in values:
                operation = OPERATIONS.get(node.op) or getattr(np, node.op)
                values[node] = np.float64(operation(*(values[a] for a in node.args)))
            values.setdefault(node, node.value)
    return np.array([values[root] for root in roots])


def oral(zero, ka, k, k12, k21, k13=None, k31=None):
    if k13 is None:
        return [[-ka, zero, zero], [ka, -k - k12, k21], [zero, k12, -k21]]
    return [
        [-ka, zero, zero, zero],
        [ka, -k - k12 - k13, k21, k31],
        [zero, k12, -k21, zero],
        [zero, k13, zero, -k31],
    ]


def exact(rates, inputs, start, span):
    rows = [[*row, b] for row, b in zip(oral(0, *rates), inputs, strict=True)]
    flow = mpmath.expm(mpmath.matrix([*rows, [0] * (len(rows) + 1)]) * span)
    return (flow * mpmath.matrix([*start, 1]))[: len(rows)]


RATES = {
    "ordinary": (1.3, 0.1, 0.4, 0.2, 0.05, 0.01),
    "a huge volume": (1.3, 0.1, 0.4, 1e-10),
    "a tiny flow": (1.3, 0.1, 1e-6, 3e-6),
    "one huge volume of two": (1.3, 0.1, 0.4, 0.2, 0.05, 1e-10),
    "two huge volumes": (1.3, 0.1, 0.4, 1e-7, 0.05, 1e-10),
    "one tiny flow of two": (1.3, 0.1, 0.4, 0.2, 1e-6, 3e-6),
    "a tiny volume": (1.3, 0.1, 0.4, 1e7, 0.05, 0.01),
}


@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize("infused", [0, 5])
def test_rates_far_apart_cost_neither_trust_nor_digits(name, infused):
    graph, rates, span = Graph(), RATES[name], 6.0
    n = len(oral(0, *rates))
    inputs = [infused] + [0] * (n - 1)
    start = [10, 20, *(20 * into / out for into, out in zip(rates[2::2], rates[3::2], strict=True))]
    leaves = [graph.leaf("k", static=True) for _ in rates]
    states, time = [graph.leaf("x") for _ in start], graph.leaf("span")
    after, trusted = closed_form(
        oral(graph.zero, *leaves), [*map(graph.node, inputs)], states, time
    )
    values = dict(zip([*leaves, *states, time], np.array([*rates, *start, span]), strict=True))
    slopes = derivative(after, {leaves[-1]: leaves[-1]})
    with mpmath.workdps(60):
        precise = [mpmath.mpf(rate) for rate in rates]
        here = exact(precise, inputs, start, span)
        there = exact([*precise[:-1], precise[-1] * (1 + mpmath.mpf(1e-20))], inputs, start, span)
        expected = [float((b - a) / a * 1e20) for a, b in zip(here, there, strict=True)]
    assert evaluated([trusted], values)
    np.testing.assert_allclose(evaluated(after, values), [*map(float, here)], rtol=1e-13)
    relative = evaluated(slopes, values) / evaluated(after, values)
    np.testing.assert_allclose(relative, expected, atol=1e-12)
