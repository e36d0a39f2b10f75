"""Exposures against closed forms and scipy."""

import numpy as np
import pytest
from pk_problems import dose, population, problem_of, samples
from scipy.integrate import solve_ivp

from covaria.compiler.errors import Refusal
from covaria.compiler.model.observing import concentration
from covaria.runtime.estimate.exposure import Exposer, last_intervals

ORAL = "ka <- 1.2; cl <- 3 * exp(e); v <- 30; alag(depot) <- LAG; linCmt() ~ add(1)"
BOLUS = "cl <- 3 * exp(e); v <- 30; cp <- linCmt(); "
ETAS = np.array([[-2.0], [0.0], [0.7], [3.0]])
CL = 3 * np.exp(ETAS[:, 0])
K = CL / 30


def exposed(model, rows, windows=None, control=""):
    problem = problem_of("e ~ 0.1", model, population(rows, len(ETAS)), control)
    windows = windows and np.tile(windows, (len(ETAS), 1)).astype(float)
    curve = concentration(problem.model)
    return Exposer(problem.model, curve, problem.table, problem.control, windows)({}, ETAS)


@pytest.mark.parametrize("lag", [0, 30])
def test_a_single_dose_is_followed_to_infinity(lag):
    auc, cmax, tmax, trough = exposed(ORAL, [dose(5, LAG=lag), *samples([6, 9])]).metrics.T
    peak = np.log(1.2 / K) / (1.2 - K)
    np.testing.assert_allclose([auc, cmax], [100 / CL, 100 / 30 * np.exp(-K * peak)], rtol=1e-9)
    np.testing.assert_allclose(tmax, lag + peak, rtol=1e-5)
    assert not trough.any()


def test_oral_steady_state():
    auc, cmax, _, trough = exposed(ORAL, [dose(SS=1, II=12, LAG=0), *samples()]).metrics.T
    slow, fast = -np.expm1(-12 * K), -np.expm1(-12 * 1.2)

    def curve(t):
        return 100 / 30 * 1.2 / (1.2 - K) * (np.exp(-K * t) / slow - np.exp(-1.2 * t) / fast)

    peak = np.log(1.2 * slow / (K * fast)) / (1.2 - K)
    np.testing.assert_allclose([auc, cmax, trough], [100 / CL, curve(peak), curve(12)], rtol=1e-9)


def test_the_trough_of_a_window_comes_before_a_repeat_at_its_end():
    found = exposed(BOLUS + "cp ~ add(1)", [dose(ADDL=5, II=12), *samples([24])], (12, 24))
    peak = 100 / 30 * (1 + np.exp(-12 * K))
    expected = [peak * -np.expm1(-12 * K) / K, peak, 0 * K, peak * np.exp(-12 * K)]
    np.testing.assert_allclose(found.metrics.T, expected, rtol=1e-9)


def test_an_infusion_peaks_as_it_ends_and_a_logged_prediction_is_unlogged():
    found = exposed(BOLUS + "y <- log(cp); y ~ add(1)", [dose(DUR=1.7), *samples()])
    expected = [100 / CL, 100 / 1.7 / CL * -np.expm1(-1.7 * K), 1.7 + 0 * K]
    np.testing.assert_allclose(found.metrics.T[:3], expected, rtol=1e-9)
    with pytest.raises(Refusal, match="no endpoint of the model is a concentration"):
        exposed(
            BOLUS.replace("cp <- linCmt()", "d/dt(x) <- -cl / v * x; cp <- x / v") + "y ~ pois(cp)",
            [dose(), *samples()],
        )
    with pytest.raises(Refusal, match=r"(?s)y is a logarithm.*one of cp, y"):
        exposed(BOLUS + "y <- cp; y <- log(y); y ~ add(1)", [dose(), *samples()])


@pytest.mark.parametrize(("rule", "before"), [("locf", 1), ("nocb", 2)])
def test_covariates_change_within_the_window(rule, before):
    rows = [dose(V=1), *samples([5], V=2)]
    found = exposed(
        "d/dt(x) <- -0.1 * x; y <- x / V + 0 * e; y ~ add(1)",
        rows,
        None,
        f'covsInterpolation <- "{rule}"',
    )
    area = 1000 * (-np.expm1(-0.5) / before + np.exp(-0.5) / 2)
    assert found.metrics[:, 0] == pytest.approx([area] * 4)


def test_the_higher_of_two_peaks_under_saturable_elimination():
    model = (
        "d/dt(gut) <- -2 * gut; cp <- x / 30; cp ~ add(1); "
        "d/dt(x) <- 2 * gut + 40 * exp(-(t - 7)^2) - 20 * exp(e) * x / (50 + x)"
    )
    found = exposed(model, [dose(), *samples([3])], (0, 24)).metrics
    for eta, metrics in zip(ETAS[:, 0], found, strict=True):

        def rates(t, x, eta=eta):
            lost = 20 * np.exp(eta) * x[0] / (50 + x[0])
            return [200 * np.exp(-2 * t) + 40 * np.exp(-((t - 7) ** 2)) - lost, x[0] / 30]

        truth = solve_ivp(rates, (0, 24), [0, 0], "DOP853", None, True, rtol=1e-10, atol=1e-12).sol
        curve = truth(np.linspace(0, 24, 100_001))[0] / 30
        expected = [truth(24)[1], curve.max(), curve[-1]]
        np.testing.assert_allclose(metrics[[0, 1, 3]], expected, rtol=1e-5, atol=1e-9)


def test_a_baseline_has_no_finite_area_and_a_failure_is_named():
    model = "x(0) <- 10; d/dt(x) <- 1 - 0.1 * x; f(x) <- 1 + e; x ~ add(1)"
    found = exposed(model, [dose(), *samples()])
    assert np.isnan(found.metrics[0]).all() and "subject at line 2 " in found.failure
    assert found.metrics[1] == pytest.approx([np.inf, 110, 0, 10])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([dose(0, II=24)], (0, np.inf)),
        ([dose(0), dose(10), dose(22), dose(22)], (22, 34)),
        ([dose(0, ADDL=9, II=24), dose(239.5)], (239.5, 263)),
        ([dose(0, amt=200), dose(24, ADDL=3, II=12)], (60, 72)),
        ([dose(0, ADDL=4, II=24), dose(8, ADDL=4, II=24)], (104, 120)),
        ([dose(0, SS=1, II=24), dose(8, SS=2, II=24)], (8, 24)),
        ([dose(0, ADDL=9, II=24), dose(30, SS=1, II=12)], (30, 42)),
        ([dose(0, ADDL=9, II=24), dose(3, EVID=4), {"TIME": 9, "EVID": 3}], (3, np.inf)),
    ],
)
def test_the_last_dosing_interval(rows, expected):
    table = problem_of("e ~ 1", BOLUS + "cp ~ add(1)", [*rows, *samples([300])]).table
    assert tuple(last_intervals(table)[0]) == expected
