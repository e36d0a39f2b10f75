"""How residuals and etas move with something else."""

from statistics import NormalDist

import numpy as np

from covaria.runtime.data.table import Floats
from covaria.runtime.search.covariates import Summary, pearson


def local_regression(x: Floats, y: Floats) -> tuple[Floats, Floats] | None:
    """Cleveland's, linear, with tricube weights over three quarters of the data. None for few."""
    if np.unique(x).size < 4 or x.size < 10:
        return None
    along, smooth = np.unique(np.quantile(x, np.linspace(0, 1, 30), method="nearest")), []
    for centre in along:
        distance = np.abs(x - centre)
        reach = np.quantile(distance, 0.75) * 1.001 or distance.max()
        weights = (1 - (distance / reach).clip(max=1) ** 3) ** 3
        mean_x, mean_y = np.average(x, weights=weights), np.average(y, weights=weights)
        spread = weights @ (x - mean_x) ** 2
        slope = weights @ ((x - mean_x) * y) / spread if spread > 1e-9 * reach**2 else 0
        smooth.append(mean_y + slope * (centre - mean_x))
    return along, np.array(smooth)


def explained(summary: Summary, eta: Floats) -> float:
    """The share of the eta's variance that a line, or the levels' means, account for."""
    known = ~np.isnan(summary.by_subject)
    x, y = summary.by_subject[known], eta[known] - eta[known].mean()
    if summary.factor:
        index = np.unique(x, return_inverse=True)[1]
        x = (np.bincount(index, y) / np.bincount(index))[index]
    return (pearson(x, y) or 0.0) ** 2


def normal_quantiles(count: int) -> Floats:
    """Where so many sorted values are expected, if they are standard normal."""
    return np.array([NormalDist().inv_cdf((k + 0.5) / count) for k in range(count)])
