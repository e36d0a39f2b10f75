"""Rules for integrating over q etas, against a function that is near a standard normal density.

Posteriors have heavier tails than their curvature suggests, so every rule is a little wider than
the normal density would call for.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from covaria.runtime.data.table import Floats

GAUSS_POINTS = {0: 1, 1: 31, 2: 13, 3: 7}
"""Along each eta. With more etas a full grid is too large, and shells take its place."""
STRETCH = 0.75
"""The argument of sinh at a grid's outermost point, which thereby moves out by a tenth."""
SHELLS, FEWEST_SHELLS = {4: 8, 5: 6, 6: 5, 7: 5}, 4
NODES = 256
"""About so many, on all shells together."""
WIDENING = 0.2
"""About how far the shells move out, in standard deviations."""
MOST_FOR_EDGES = 7
"""With more etas, the spherical rule of degree 5 has negative weights."""
TURNS = 256


class Rule(NamedTuple):
    """Fields of `Marginal`."""

    nodes: Floats
    """[node, q]"""
    node_weights: Floats
    """Logs. The sum of weight * exp(-|node|² / 2) is 1."""
    turns: Floats
    """[turn, q, q] Subjects take these rotations of the nodes in turn, so that their errors tend
    to cancel rather than add up."""
    nodes_scored: bool
    """Whether the gradient is wanted too."""


@cache
def integration_rule(q: int, check: bool = False) -> Rule:
    """A `check` has other nodes, and serves only to measure the OFV's error."""
    rng = np.random.default_rng(int(check))
    if q in GAUSS_POINTS:
        (nodes, log_weights), turns = _grid(q, GAUSS_POINTS[q] + check), np.eye(q)[None]
    else:
        shells = SHELLS.get(q, FEWEST_SHELLS) + check
        (nodes, log_weights), turns = _shells(q, shells, rng), _turns(q, TURNS, rng)
    log_weights -= np.logaddexp.reduce(log_weights - 0.5 * (nodes**2).sum(axis=1))
    return Rule(np.ascontiguousarray(nodes), log_weights, turns, not check)


def _grid(q: int, count: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite quadrature in z, where a node is sinh(c z) / c."""
    z, weights = np.polynomial.hermite_e.hermegauss(count)
    c, index = STRETCH / max(z[-1], 1.0), np.indices((count,) * q).reshape(q, count**q).T
    log_weights = np.log(weights * np.cosh(c * z)) + 0.5 * z**2
    return (np.sinh(c * z) / c)[index], log_weights[index].sum(axis=1)


def _shells(q: int, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A spherical-radial rule (Genz and Monahan, 1999): Gauss-Laguerre quadrature in radius² / 2,
    from its Jacobi matrix, with random rotations of a spherical rule on each shell."""
    k = np.arange(count)
    jacobi = np.diag(2 * k + q / 2) + np.diag(np.sqrt(k * (k + q / 2 - 1))[1:], -1)
    halves, vectors = np.linalg.eigh(jacobi)
    directions, shares = _sphere(q)
    copies = max(1, round(NODES / (count * len(directions))))
    turned = (directions @ _turns(q, count * copies, rng)).reshape(count, -1, q)
    radii = np.sqrt(2 * halves) * (1 + WIDENING / math.sqrt(q))
    log_weights = np.add.outer(np.log(vectors[0] ** 2) + halves, np.tile(np.log(shares), copies))
    return (radii[:, None, None] * turned).reshape(-1, q), log_weights.ravel()


def _sphere(q: int) -> tuple[Floats, Floats]:
    """Directions and their relative weights: the corners of a regular simplex and their opposites,
    which is of degree 3; with the middles of its edges, of degree 5 (Mysovskikh, 1981)."""
    corners = np.linalg.eigh(np.eye(q + 1) - 1 / (q + 1))[1][:, 1:]
    points, shares = corners, np.ones(q + 1)
    if q <= MOST_FOR_EDGES:
        i, j = np.triu_indices(q + 1, 1)
        points = np.vstack([corners, corners[i] + corners[j]])
        shares = np.repeat([q * q * (7 - q), 4 * (q - 1) ** 2], [q + 1, len(i)])
    points = points[shares > 0] / np.linalg.norm(points[shares > 0], axis=1, keepdims=True)
    return np.vstack([points, -points]), np.tile(shares[shares > 0], 2)


def _turns(q: int, count: int, rng: np.random.Generator) -> Floats:
    """Uniformly random orthogonal matrices."""
    turns, triangles = np.linalg.qr(rng.standard_normal((count, q, q)))
    return np.ascontiguousarray(turns * np.sign(triangles.diagonal(0, 1, 2))[:, None])
