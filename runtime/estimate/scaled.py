"""Symmetric matrices whose rows have different units, by way of a unit diagonal."""

import numpy as np

from covaria.runtime.data.table import Floats


def unit_diagonal(matrix: Floats, least: float = 1e-150) -> tuple[Floats, Floats]:
    """The scaled matrix, and the scale of each row, which is at least `least`."""
    scale = np.maximum(np.sqrt(np.abs(matrix.diagonal())), least)
    return matrix / scale / scale[:, None], scale


def pseudo_inverse(matrix: Floats, cut: float) -> Floats:
    """Without the eigenvalues that are under this share of the largest, once scaled."""
    scaled, scale = unit_diagonal(matrix)
    return np.asarray(np.linalg.pinv(np.nan_to_num(scaled), cut, True) / scale / scale[:, None])


def inverse_root(information: Floats, least_scale: float, least_size: float) -> Floats:
    """R, with R R' the inverse. A direction that the data say nothing of gets a large variance,
    and not an infinite one."""
    scaled, scale = unit_diagonal(np.nan_to_num(information), least_scale)
    sizes, axes = np.linalg.eigh(scaled)
    return np.asarray(axes / np.sqrt(np.abs(sizes).clip(min=least_size)) / scale[:, None])
