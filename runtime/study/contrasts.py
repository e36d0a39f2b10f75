"""A selected relation's coefficients, on the centre and reference level of the truth."""

from collections.abc import Sequence

import numpy as np

from covaria.runtime.estimate.intervals import Ends, Intervals
from covaria.runtime.estimate.job import Effect

Estimates = dict[str, tuple[float, Ends | None]]
"""By name: the value, and its 95% interval if there is one."""
_ROUNDING = 1e-10


def merged_levels(fitted: Sequence[Effect], true: Sequence[Effect]) -> set[str]:
    """The true levels that the fitted model does not tell from the usual reference subject."""
    levels = np.column_stack([effect.term for effect in true]) != 0
    patterns = np.column_stack([effect.term for effect in fitted])
    usual, counts = np.unique(patterns[~levels.any(axis=1)], axis=0, return_counts=True)
    if not counts.size:
        return set()
    same = (patterns == usual[counts.argmax()]).all(axis=1)
    return {effect.name for effect, rows in zip(true, levels.T, strict=True) if same[rows].all()}


def re_expressed(fitted: Sequence[Effect], true: Sequence[Effect], found: Intervals) -> Estimates:
    """Writes the fitted curve as a constant and the true terms, by least squares over the rows.

    That is exact for a change of centre or of reference level, and the closest match for another
    knot or shape. The constant belongs to the typical value. Intervals are by the delta method.
    """
    beta = np.array([found.estimates[effect.name] for effect in fitted])
    slopes = np.column_stack([effect.term for effect in fitted])
    curve = slopes @ beta
    if fitted[0].proportional:
        curve, slopes = np.log1p(slopes * beta).sum(axis=1), slopes / (1 + slopes * beta)
    if true[0].proportional:
        curve, slopes = np.exp(curve), np.exp(curve)[:, None] * slopes
    basis = np.column_stack([np.ones(curve.size), *(effect.term for effect in true)])
    solved, _, rank, _ = np.linalg.lstsq(basis, np.column_stack([curve, slopes]))
    if rank < basis.shape[1]:
        return {}
    coefficients, jacobian = solved[1:, 0], solved[1:, 1:]
    if true[0].proportional:
        coefficients = coefficients / solved[0, 0]
        jacobian = (jacobian - np.outer(coefficients, solved[0, 1:])) / solved[0, 0]
    estimates: Estimates = {}
    for effect, value, row in zip(true, coefficients.tolist(), jacobian.tolist(), strict=True):
        gradient = {e.name: x for e, x in zip(fitted, row, strict=True) if abs(x) > _ROUNDING}
        estimates[effect.name] = value, found.around(value, gradient)
    return estimates
