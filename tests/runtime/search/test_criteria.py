from math import log

import numpy as np
import pytest
from made_up_search import moves, search, texts
from scipy import integrate, stats

from covaria.runtime.search.criterion import chi_square_critical, chi_square_log_p


@pytest.mark.parametrize("df", [1, 2, 3, 4, 9, 30, 99])
def test_chi_square_agrees_with_scipy(df):
    for x in np.geomspace(1e-8, 1400, 60).tolist():
        assert chi_square_log_p(x, df) == pytest.approx(stats.chi2.logsf(x, df), 1e-10, 1e-13)
    for p in (1, 0.5, 0.05, 0.01, 1e-3, 1e-12):
        assert chi_square_critical(p, df) == pytest.approx(stats.chi2.isf(p, df), rel=1e-10)


@pytest.mark.parametrize("df", [1, 2, 5])
def test_log_p_holds_where_p_underflows(df):
    x, density = 5000.0, stats.chi2(df).logpdf
    tail, _ = integrate.quad(lambda u: np.exp(density(u) - density(x)), x, x + 200)
    assert chi_square_log_p(x, df) == pytest.approx(density(x) + log(tail), abs=1e-8)


@pytest.mark.parametrize(
    ("setting", "needed"),
    [
        ('searchType <- "forward"', 3.8415),
        ('searchType <- "forward"; pVal <- list(fwd = 0.001)', 10.8276),
        ("", 6.6349),
        ("pVal <- list(bck = 0.001)", 10.8276),
        ('criterion <- "aic"', 2),
        ('criterion <- "bic"', log(240)),
        ('criterion <- "bicSubjects"', log(60)),
        ("criterion <- 9", 9),
    ],
)
def test_the_criterion_sets_the_gain_that_a_relation_needs(setting, needed):
    scm = f"v ~ lin(wt); {setting}"
    assert search(scm, {"wt_lin_v": needed + 0.001}).selected
    assert not search(scm, {"wt_lin_v": needed - 0.001}).selected


@pytest.mark.parametrize(("criterion", "first"), [("lrt", "lin(age)"), ("aic", "hockey(wt)")])
def test_degrees_of_freedom_count_in_the_ranking(criterion, first):
    gains = {"wt_hockeyLow_v": 11, "wt_hockeyHigh_v": 11.5, "age_lin_v": 20}
    result = search(f'v ~ hockey(wt); v ~ lin(age); criterion <- "{criterion}"', gains)
    assert moves(result)[0] == f"forward 1 added v ~ {first}"
    assert [test.df for test in result.candidates[:2]] == [2, 1]


def test_huge_effects_are_told_apart():
    result = search("v ~ lin(wt); v ~ power(wt)", {"wt_lin_v": 5000, "wt_power_v": 5001})
    assert texts(result.selected) == ["v ~ power(wt)"]


@pytest.mark.parametrize("noise", [-1e-6, 0, 1e-6])
def test_a_tie_goes_to_the_relation_s_text(noise):
    result = search("v ~ power(wt); v ~ log(wt)", {"wt_log_v": 20, "wt_power_v": 20 + noise})
    assert texts(result.selected) == ["v ~ log(wt)"]
