import numpy as np
import pytest
from scipy.integrate import quad

from covaria.runtime.estimate.nodes import integration_rule


def integrals(q, function, check=False):
    """Of function * the standard normal density, for each subject's turn of the nodes."""
    rule = integration_rule(q, check)
    weights = np.exp(rule.node_weights - 0.5 * (rule.nodes**2).sum(axis=1))
    return function(rule.nodes @ rule.turns) @ weights


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("q", [1, 2, 3, 4, 5, 6, 7, 8, 20])
def test_every_turn_of_a_rule_has_the_normal_moments(q, check):
    assert integrals(q, lambda u: 1 + u[..., 0] ** 3, check) == pytest.approx(1)
    assert integrals(q, lambda u: u.sum(axis=-1) ** 2, check) == pytest.approx(q, rel=1e-3)
    if q <= 7:
        assert integrals(q, lambda u: u[..., 0] ** 4, check) == pytest.approx(3, rel=5e-3)


@pytest.mark.parametrize("q", [1, 2, 3, 4, 6, 12])
def test_errors_in_a_skewed_posterior_are_small_over_many_subjects(q):
    def skew(x):  # as a Poisson count of 4 gives, with 0.5 for its curvature's scale
        return np.exp(x**2 / 2 + 4 * (1 + x / 2 - np.exp(x / 2)))

    exact = quad(lambda x: skew(x) * np.exp(-(x**2) / 2), -20, 8)[0] / np.sqrt(2 * np.pi)
    assert integrals(q, lambda u: skew(u[..., 0])).mean() == pytest.approx(exact, rel=4e-3)
