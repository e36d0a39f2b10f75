"""Rules for integrating over q etas, against a function that is near a standard normal density."""

from functools import cache
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats

GAUSS_POINTS = {0: 1, 1: 31, 2: 15, 3: 9}
"""Along each eta. With more etas a full grid is too large, and a seeded sample takes its place."""
SAMPLES = 1024
WIDE, WIDE_SHARE = 2.0, 4
"""One sample in WIDE_SHARE is this much wider, which keeps the weights of heavy tails bounded."""


class Rule(NamedTuple):
    nodes: Floats
    """[node, q]"""
    log_weights: Floats
    """With these, the sum of weight * exp(-|node|² / 2) is 1."""


@cache
def integration_rule(q: int, variant: int = 0) -> Rule:
    """Rules of different `variant` have independent errors, so their spread measures the error."""
    nodes, log_weights = _grid(q, variant) if q in GAUSS_POINTS else _sample(q, variant)
    total = np.exp(log_weights - 0.5 * (nodes**2).sum(axis=1)).sum()
    return Rule(np.ascontiguousarray(nodes), log_weights - np.log(total))


def _grid(q: int, variant: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.hermite_e.hermegauss(GAUSS_POINTS[q] + variant)
    index = np.indices((len(points),) * q).reshape(q, len(points) ** q).T
    return points[index], (np.log(weights) + 0.5 * points**2)[index].sum(axis=1)


def _sample(q: int, variant: int) -> tuple[Floats, Floats]:
    """Scrambled Sobol points and their mirror images, as a mixture of two normal distributions."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(q, seed=variant).random(SAMPLES // 2) + 2.0**-31)
    half[: len(half) // WIDE_SHARE] *= WIDE
    nodes = np.vstack([half, -half])
    square = (nodes**2).sum(axis=1)
    narrow = np.log(WIDE_SHARE - 1) - 0.5 * square
    return nodes, -np.logaddexp(narrow, -0.5 * square / WIDE**2 - q * np.log(WIDE))
