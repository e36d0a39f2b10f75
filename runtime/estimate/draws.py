"""Each row's noise: a standardised residual, or the DV itself where there is no error model."""

from __future__ import annotations

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.families import family_of, formula
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.arrays import equal_groups
from covaria.runtime.estimate.predictions import Details, Predictor


def check_drawable(model: Model) -> None:
    for endpoint in model.endpoints:
        if endpoint.family == "ll":
            raise Refusal(
                f"{endpoint.name} cannot be simulated: ll() gives no way to draw a value",
                "Use a named family, such as pois(), bern(), c() or hazard(), or the column CENS.",
                endpoint.arguments[0].at,
            )


def noise_of(
    predictor: Predictor, etas: Floats, normals: Floats, rng: np.random.Generator
) -> Floats:
    """From a standard normal draw for each row. NaN where no value can be drawn."""
    problem, normals = predictor.problem, _truncated(predictor, etas, normals)
    if problem.model.normal and not problem.model.correlated:
        return normals
    details, endpoints = predictor.details(etas), problem.table.events["endpoint"]
    noise, sample = normals.copy(), problem.arrays.sample
    for rows in equal_groups(sample, (sample >= 0) & ~details.other):
        noise[rows] = (correlation_roots(predictor, details, rows) @ normals[rows, None])[..., 0]
    for number, endpoint in enumerate(problem.model.endpoints):
        family, rows = family_of(endpoint), np.flatnonzero(details.other & (endpoints == number))
        noise[rows] = np.nan
        if family.draw:
            values = dict(zip(family.parameters, details.parameters[rows].T, strict=False))
            valid = evaluate_arrays(formula(family.valid.formula), values) == 1
            noise[rows[valid]] = family.draw(rng, *(value[valid] for value in values.values()))
    return noise


def _truncated(predictor: Predictor, etas: Floats, normals: Floats) -> Floats:
    """A row with LIMIT is drawn on the side of it where its DV lies, as the likelihood assumes."""
    events = predictor.problem.table.events
    rows = np.flatnonzero(np.isfinite(events["limit"]) & ~np.isnan(events["dv"]))
    if not rows.size:
        return normals
    from scipy.special import log_ndtr, ndtri_exp

    side = np.where(events["limit"][rows] > events["dv"][rows], 1, -1)
    ends, drawn = side * predictor.standardised_limits(etas)[rows], normals.copy()
    shares = log_ndtr(side * normals[rows]) + log_ndtr(np.where(np.isfinite(ends), ends, np.inf))
    drawn[rows] = side * ndtri_exp(shares)
    return drawn


def correlation_roots(predictor: Predictor, details: Details, rows: Integers) -> Floats:
    """For rows [group, member]: the symmetric square root of each group's correlations."""
    problem, identity = predictor.problem, np.eye(rows.shape[1])
    if not problem.model.correlated:
        return identity
    sample, endpoint = problem.arrays.sample[rows], problem.table.events["endpoint"][rows]
    together = (sample[:, :, None] == sample[:, None]) & (sample[:, None] >= 0)
    stated = np.nan_to_num(details.correlations[rows])
    if problem.model.shared_errors:
        stated = stated @ stated.transpose(0, 2, 1)
    else:
        stated = np.take_along_axis(stated, endpoint[:, None], axis=2)
    pairs = np.tril(stated * together, -1)
    variances, axes = np.linalg.eigh(identity + pairs + pairs.transpose(0, 2, 1))
    spread = np.sqrt(np.where(variances > -1e-9, np.abs(variances), np.nan))
    return np.asarray(axes * spread[:, None] @ axes.transpose(0, 2, 1))
