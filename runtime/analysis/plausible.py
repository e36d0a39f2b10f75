"""Values of the parameters, drawn from the covariance of their estimates."""

from collections.abc import Mapping

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.runtime.analysis.importance import SdScale
from covaria.runtime.estimate.job import FitJob, Uncertainty
from covaria.runtime.estimate.parameters import Parameters

MOST_TRIES, STEP = 1000, 1e-6


def drawn_values(
    model: Model, estimates: Mapping[str, float], found: Uncertainty, rng: np.random.Generator
) -> dict[str, float]:
    """Normal in thetas, the etas' SDs and their correlations, within what is possible."""
    assert found.covariance is not None
    held = frozenset(estimates.keys() - found.names)
    parameters = Parameters(model, FitJob(start=estimates, frozen=held))
    scale, covariance = SdScale(parameters), np.nan_to_num(found.covariance)
    centre = scale.point(parameters.start)
    for _ in range(MOST_TRIES):
        drawn = rng.multivariate_normal(0 * covariance[0], covariance, check_valid="ignore")
        shift = parameters.vector(dict(zip(found.names, drawn, strict=True)))
        change = (scale.point(parameters.start + STEP * shift) - centre) / STEP
        (values,), (possible,) = scale.values((centre + change)[None])
        if possible:
            return parameters.named(values)
    cause = "the estimates' covariance gives hardly any values within their bounds"
    raise Refusal(cause, "Fix the parameters that the data do not determine.")
