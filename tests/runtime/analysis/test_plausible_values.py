import numpy as np
import pytest
from model_texts import model_of

from covaria.runtime.analysis.plausible import drawn_values
from covaria.runtime.estimate.job import Uncertainty

MODEL = model_of("a <- c(0, 1); e + k ~ c(0.2, 0.1, 0.3)", "y <- a + e + k; y ~ add(1)")
NAMES = tuple(MODEL.start)


def draws(covariance):
    rng, found = np.random.default_rng(1), Uncertainty(NAMES, covariance)
    return np.array([[*drawn_values(MODEL, MODEL.start, found, rng).values()] for _ in range(1500)])


def test_small_errors_give_draws_of_their_covariance():
    covariance = 1e-5 * (np.eye(4) + 1)
    assert np.cov(draws(covariance).T) == pytest.approx(covariance, rel=0.15)


def test_large_errors_give_only_possible_values():
    a, e, between, k = draws(np.diag([1, 0.02, 0.02, 0.02])).T
    assert a.min() > 0 and e.min() > 0 and (between**2 < e * k).all()
    assert np.median(e) == pytest.approx(0.2, rel=0.1)
