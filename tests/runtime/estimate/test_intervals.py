"""Profiles and intervals, against the closed forms of a regression on subjects' means."""

import numpy as np
import pytest
from pk_problems import population, problem_of, samples, simulated
from scipy import optimize, stats

from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.intervals import Intervals, intervals
from covaria.runtime.estimate.job import FitJob, Uncertainty
from covaria.runtime.estimate.profile import Profile
from covaria.runtime.estimate.uncertainty import uncertainty

N, JOB = 40, FitJob()


def two_of_forty(seed=1, b="0.3", model="y <- m + b * G + e", control=""):
    rows = population(samples(range(4)), N)
    rows["G"] = (rows["ID"] <= 2) * 1
    ini = f"m <- 3; b <- {b}; e ~ 1; a <- 0.5"
    problem = simulated(problem_of(ini, f"{model}; y ~ add(a)", rows, control), seed)
    means = problem.table.events["dv"].reshape(N, 4).mean(axis=1)
    return problem, fit(problem, JOB), means


def test_a_profile_is_that_of_the_regression():
    problem, result, means = two_of_forty()

    def rise(b):
        best = means - (means[:2].mean() - means[2:].mean()) * (np.arange(N) < 2)
        return N * np.log((means - b * (np.arange(N) < 2)).var() / best.var())

    b, profile = result.estimates["b"], Profile(problem, JOB, result)
    assert profile.rise("b", b + 1) == pytest.approx(rise(b + 1), abs=2e-3)
    ends = [optimize.brentq(lambda x: rise(x) - 3.8415, b, b + far) for far in (-9, 9)]
    assert profile.interval("b") == pytest.approx(ends, abs=2e-3)
    lower, upper = profile.interval("e")
    assert upper - result.estimates["e"] > result.estimates["e"] - lower > 0
    assert profile.rise("e", upper) == pytest.approx(3.8415, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_group_gets_students_interval_or_a_wider_sandwich(seed):
    problem, result, means = two_of_forty(seed)
    found = uncertainty(problem, JOB, result)
    lower, upper = stats.ttest_ind(means[:2], means[2:]).confidence_interval()
    half, b = max((upper - lower) / 2, 1.96 * found.se["b"]), result.estimates["b"]
    ends = intervals(problem, JOB, result, found).ends
    assert ends["b"] == pytest.approx((b - half, b + half), abs=0.015 * half)
    assert np.diff(ends["m"]) == pytest.approx(2 * 1.96 * found.se["m"], rel=1e-4)


def test_an_end_stops_at_a_bound_or_is_infinite_where_the_ofv_levels_off():
    problem, result, _ = two_of_forty(b="c(-0.1, 0.3, 9)")
    assert Profile(problem, JOB, result).interval("b")[0] == -0.1
    problem, result, _ = two_of_forty(model="y <- m + 0.5 * expit(b * G) + e")
    assert intervals(problem, JOB, result, Uncertainty()).ends["b"] == (-np.inf, np.inf)


def test_no_interval_is_sought_where_no_errors_are_wanted():
    problem, result, _ = two_of_forty(control='covMethod <- ""')
    assert not intervals(problem, JOB, result, uncertainty(problem, JOB, result)).ends


def test_a_function_of_estimates_takes_each_one_s_own_side():
    covariance = Uncertainty(("a", "b"), np.array([[4.0, 1], [1, 1]]))
    found = Intervals({"a": 0, "b": 0, "c": 0}, {"a": (-1, 3), "b": (-2, 5)}, covariance)
    assert found.around(10, {"a": -2}) == pytest.approx((4, 12))
    assert found.around(0, {"a": 1, "b": -1}) == pytest.approx((-(21**0.5), 7**0.5))
    assert found.around(0, {"a": 1, "c": 1}) is None
