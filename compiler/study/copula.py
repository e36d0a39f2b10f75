"""Correlated covariates from correlated normal scores (a Gaussian copula).

Transforming normal scores weakens their correlation, so the scores need a stronger one than the
covariates are to have. By Mehler's formula, f(Z1) and g(Z2) with cor(Z1, Z2) = r have the
covariance sum(a_k b_k r^k), where a and b expand f and g in orthonormal Hermite polynomials.
That sum rises with r, so bisection inverts it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.study.distributions import SCORES, WEIGHTS, Distribution

TERMS = 300
ROUNDING = 1e-9


@dataclass(frozen=True)
class Correlation:
    first: str
    second: str
    pearson: float
    at: Position = field(default=NOWHERE, compare=False, repr=False)


def score_factor(
    distributions: Mapping[str, Distribution], correlations: Sequence[Correlation]
) -> NDArray[np.float64]:
    """The matrix L for which L z, with z independent normal, gives the stated correlations."""
    index = {name: i for i, name in enumerate(distributions)}
    stated, scores = np.eye(len(index)), np.eye(len(index))
    for pair in correlations:
        cells = [index[pair.first], index[pair.second]]
        stated[cells, cells[::-1]] = pair.pearson
        scores[cells, cells[::-1]] = _score_correlation(
            distributions[pair.first], distributions[pair.second], pair
        )
    for matrix, cause in (
        (stated, "no population can have these correlations together"),
        (scores, "these distributions cannot be given these correlations together"),
    ):
        if clash := _smallest_clash(matrix):
            names = [name for name, i in index.items() if i in clash]
            raise Refusal(
                f"{cause}: the correlation matrix of {', '.join(names)} is not positive definite",
                "Weaken them, or state the pairs that are left out, which count as 0.",
                next(c.at for c in correlations if {c.first, c.second} <= set(names)),
            )
    return np.linalg.cholesky(scores).astype(np.float64)


def _score_correlation(first: Distribution, second: Distribution, pair: Correlation) -> float:
    if pair.pearson == 0:
        return 0.0
    f, g = _standardised(first), _standardised(second)
    least, most = (WEIGHTS * f * g[::-1]).sum(), (WEIGHTS * f * g).sum()
    if not least + ROUNDING < pair.pearson < most - ROUNDING:
        raise Refusal(
            f"no population can have a correlation of {pair.pearson:g} between {pair.first} and "
            f"{pair.second}: their distributions allow only {least:.3g} to {most:.3g}",
            "State a correlation between those limits, or derive one covariate from the other.",
            pair.at,
        )
    series = _expansion(first) * _expansion(second)
    low, high = -1.0, 1.0
    while high - low > ROUNDING:
        middle = (low + high) / 2
        if series @ middle ** np.arange(TERMS) < pair.pearson:
            low = middle
        else:
            high = middle
    return low


@lru_cache
def _standardised(distribution: Distribution) -> NDArray[np.float64]:
    centred = distribution.values(SCORES) - (WEIGHTS * distribution.values(SCORES)).sum()
    return np.asarray(centred / np.sqrt((WEIGHTS * centred**2).sum()))


@lru_cache
def _expansion(distribution: Distribution) -> NDArray[np.float64]:
    return np.asarray(np.einsum("ki,i", _hermite(), _standardised(distribution)))


@cache
def _hermite() -> NDArray[np.float64]:
    """Row k holds He_k / sqrt(k!) at the scores, times their weights."""
    rows = np.empty((TERMS, SCORES.size))
    rows[:2] = WEIGHTS, WEIGHTS * SCORES
    for k in range(1, TERMS - 1):
        rows[k + 1] = (SCORES * rows[k] - k**0.5 * rows[k - 1]) / (k + 1) ** 0.5
    return rows


def _smallest_clash(matrix: NDArray[np.float64]) -> list[int]:
    """Covariates whose correlations are impossible together, none of which can be spared."""

    def clashes(among: list[int]) -> bool:
        return bool(among) and np.linalg.eigvalsh(matrix[np.ix_(among, among)])[0] < ROUNDING

    kept = list(range(len(matrix)))
    if not clashes(kept):
        return []
    for spare in range(len(matrix)):
        if clashes(rest := [i for i in kept if i != spare]):
            kept = rest
    return kept
