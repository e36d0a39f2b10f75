"""What priors add to the OFV, as NONMEM's NWPRI does when it optimises."""

import math
from typing import NamedTuple

import numpy as np

from covaria.compiler.model.definition import Prior
from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.parameters import Parameters


class Penalty(NamedTuple):
    value: float
    gradient: Floats
    information: Floats
    """The expected second derivatives."""


def penalty(parameters: Parameters, values: Floats) -> Penalty:
    size, total = len(values), 0.0
    gradient, information = np.zeros(size), np.zeros((size, size))
    for prior in parameters.model.priors:
        part = (_normal if prior.df is None else _wishart)(prior, parameters, values)
        total, gradient = total + part.value, gradient + part.gradient
        information += part.information
    return Penalty(total, gradient, information)


def _normal(prior: Prior, parameters: Parameters, values: Floats) -> Penalty:
    """d' V⁻¹ d, for the distance d from the means."""
    chosen = np.eye(len(values))[[parameters.index[name] for name in prior.names]]
    precision, distance = np.linalg.inv(prior.matrix), chosen @ values - prior.means
    pull = precision @ distance
    return Penalty(float(distance @ pull), 2 * pull @ chosen, 2 * chosen.T @ precision @ chosen)


def _wishart(prior: Prior, parameters: Parameters, values: Floats) -> Penalty:
    """df (trace(P omega⁻¹) + log|omega|), as if df more subjects had shown etas of covariance P
    (Gisleskog, Karlsson and Beal 2002)."""
    assert prior.df is not None
    n, peak = len(prior.names), np.array(prior.matrix)
    rates = np.zeros((len(values), n, n))  # d(omega)/d(parameter)
    for block in parameters.model.omegas:
        if block.etas[0] in prior.names:
            for name, place in block.entries.items():
                i, j = (prior.names.index(block.etas[k]) for k in place)
                rates[parameters.index[name], [i, j], [j, i]] = 1
    omega = np.tensordot(values, rates, 1)
    variances, axes = np.linalg.eigh(omega)
    if not variances[0] > 0:
        return Penalty(math.inf, np.zeros(len(values)), np.zeros((len(values),) * 2))
    inverse = axes / variances @ axes.T
    value = prior.df * (np.trace(peak @ inverse) + np.log(variances).sum())
    scaled = inverse @ rates
    return Penalty(
        float(value),
        prior.df * np.tensordot(rates, inverse - inverse @ peak @ inverse, 2),
        prior.df * np.einsum("aij,bji->ab", scaled, scaled),
    )
