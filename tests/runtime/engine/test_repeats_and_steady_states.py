"""Repeats and steady states against the same doses written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pk_problems import TIMES, dose, predicted, problem_of, samples

from covaria.runtime.estimate.predictions import PredictionError, Predictor

T = np.array(TIMES)
DECAY = "d/dt(x) <- -0.1 * x; "


def predict(model, rows, control=""):
    return predicted(problem_of("a <- 1", f"{model}; y <- x; y ~ add(a)", rows, control))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.sampled_from(range(1, 50)), st.sampled_from([0.5, 1, 2, 9]), min_size=1),
    st.sampled_from([0, -1, -2]),
    st.sampled_from([0, 1, 15]),
    st.sampled_from(["locf", "nocb"]),
    st.sampled_from(["1", "(2 + cos(t) + tafd() / 50)"]),
)
def test_repeats_equal_the_doses_written_out(changes, rate, lag, rule, clock):
    model = f"{DECAY}f(x) <- W * {clock}; rate(x) <- 10 * W; dur(x) <- 3 * W; alag(x) <- LAG"
    values = dict(sorted({0: 1, **changes, 70: 1}.items()))
    seen = [samples([time], W=w, LAG=lag)[0] for time, w in values.items() if time]

    def at(time):
        earlier, later = (t for t in values if t <= time), (t for t in values if t >= time)
        return dose(
            time, RATE=rate, LAG=lag, W=values[max(earlier) if rule == "locf" else min(later)]
        )

    written = sorted([*map(at, range(0, 43, 6)), *seen], key=lambda row: row["TIME"])
    repeated, expected = (
        predict(model, rows, f'covsInterpolation <- "{rule}"')
        for rows in ([at(0) | {"ADDL": 7, "II": 6}, *seen], written)
    )
    np.testing.assert_allclose(repeated, expected, rtol=1e-9)


def test_a_repeat_has_its_own_occasion_and_the_first_rows_lag():
    model = "d/dt(x) <- -1e-12 * x; f(x) <- exp(e); alag(x) <- OCC; x ~ add(1)"
    rows = [dose(ADDL=1, II=24, OCC=1), *samples((24, 24.5, 25.5), OCC=2)]
    predictor = Predictor(problem_of("e ~ 0.1 | OCC", model, rows), (), {})
    assert predictor.rows(np.log([[2.0, 3.0]]))[1:, 0] == pytest.approx([200, 200, 500])


def test_too_many_different_repeats_under_way_are_a_fault():
    with pytest.raises(PredictionError, match="under way at once"):
        predict(f"{DECAY}dur(x) <- 1000 + t", [dose(ADDL=500, II=1, RATE=-2), *samples([600])])


def test_the_time_after_dose_follows_the_doses_that_were_given():
    rows = [*samples([0]), dose(0, ADDL=9, II=0.1), *samples((0.25, 0.3))]
    rows += [dose(0.35, SS=1, II=5), *samples([2]), {"TIME": 3, "EVID": 3}]
    rows += [dose(4, amt=0, ADDL=1, II=2), *samples([7])]
    problem = problem_of("a <- 1", f"{DECAY}alag(x) <- 0.02; x ~ add(a)", rows)
    expected = [np.nan, 0, 0.05, 0, 0, 1.65, np.nan, 0, 1]
    predictor = Predictor(problem, (), {})
    np.testing.assert_allclose(predictor.time_after_dose(), expected)
    assert np.flatnonzero(predictor.in_lag(predictor.no_etas)).tolist() == [1, 3, 4]


RHYTHMS = [
    "d/dt(x) <- -0.1 * x * (1 + 0.5 * cos(2 * pi * t / 24))",
    "hour <- t - 24 * floor(t / 24); d/dt(x) <- -ifelse(hour < 9, 0.03, 0.2) * x",
    "d/dt(x) <- 2 * ((t + 48) %% 168 < 48) - 0.02 * x",
    "d/dt(x) <- -ifelse(t %% 24 < 9, 3, 20) * x / (90 + x) - 0.02 * x",
    "d/dt(x) <- -ifelse(tad() < 5, 0.03, 0.2) * x",
    f"{DECAY}f(x) <- 1 + 0.5 * sin(2 * pi * t / 24)",
]


@pytest.mark.parametrize("model", RHYTHMS)
@pytest.mark.parametrize(("start", "rate", "lag"), [(8, 0, 0), (20, 5, 14), (0, 0, 12)])
def test_steady_state_under_a_rhythm_is_that_of_real_doses(model, start, rate, lag):
    model, given = f"{model}; alag(x) <- LAG", {"II": 12, "RATE": rate, "LAG": lag}
    steady = predict(model, [dose(start, SS=1, **given), *samples(start + T)])
    many = predict(model, [dose(start, ADDL=140, **given), *samples(start + 1680 + T)])
    np.testing.assert_allclose(steady, many, rtol=1e-5)


def test_an_added_steady_state_and_a_constant_infusion_follow_the_rhythm_too():
    steady = [dose(0, amt=0, SS=1, RATE=3), dose(0, SS=2, II=12), *samples()]
    many = [dose(0, amt=3 * 480, RATE=3), dose(0, ADDL=40, II=12), *samples(480 + T)]
    np.testing.assert_allclose(*(predict(RHYTHMS[0], rows) for rows in (steady, many)), rtol=1e-5)


@pytest.mark.parametrize("start", [0, 12, 240])
def test_a_drift_is_held_before_time_zero(start):
    induced = "d/dt(x) <- -0.1 * (2 - exp(-0.05 * {})) * x"
    steady = predict(induced.format("t"), [dose(start, SS=1, II=12), *samples(start + T)])
    rows = [dose(ADDL=40 + start // 12, II=12), *samples(480 + start + T)]
    np.testing.assert_allclose(steady, predict(induced.format("max(t - 480, 0)"), rows), rtol=1e-5)


def test_the_time_after_the_first_dose_is_held_at_a_steady_states_row():
    rows = [dose(30, SS=1, II=12), *samples([30])]
    got = predict("d/dt(x) <- -0.1 * (2 - exp(-0.05 * tafd())) * x", rows)
    assert got == pytest.approx(100 / -np.expm1(-1.2), rel=1e-5)


@pytest.mark.parametrize("rhythm", ["", " * (2 + cos(pi * t / 12))"])
def test_steady_states_hold_the_doses_that_are_still_in_transit(rhythm):
    model = f"d/dt(x) <- transit(3, 20) - 0.1 * x{rhythm}; f(x) <- 0"
    many = predict(model, [dose(ADDL=41, II=12), *samples(492 + T)])
    for doses in [dose(12, SS=1, II=12)], [dose(SS=1, II=24), dose(12, SS=2, II=24)]:
        np.testing.assert_allclose(predict(model, [*doses, *samples(12 + T)]), many, rtol=1e-5)


THREE = "ka <- 1.1; cl <- 2; v <- 20; q <- 3; q2 <- 1; vp <- 1; vp2 <- 1; a <- 1"


@pytest.mark.parametrize("rate", [0, 20])
@pytest.mark.parametrize("volume", [1e10, 1e15, 1e25])
def test_a_steady_state_stays_precise_as_volumes_run_off(rate, volume):
    """Their concentrations then stand still, at the mean of the central one."""
    rows = [dose(SS=1, II=12, RATE=rate), *samples()]
    problem = problem_of(THREE, "y <- linCmt(); y ~ add(a)", rows)
    limit = (
        "d/dt(depot) <- -ka * depot; "
        "d/dt(x) <- ka * depot - (cl + q + q2) * x / v + (q + q2) * 100 / 12 / cl; y <- x / v"
    )
    got = predicted(problem, {"vp": volume, "vp2": 3 * volume})
    ini = THREE.replace("vp <- 1; vp2 <- 1; ", "")
    np.testing.assert_allclose(got, predicted(problem_of(ini, limit + "; y ~ add(a)", rows)), 1e-8)


def test_compartments_that_only_exchange_have_no_steady_state():
    problem = problem_of(THREE, "y <- linCmt(); y ~ add(a)", [dose(SS=1, II=12), *samples()])
    with pytest.raises(PredictionError, match="no steady state"):
        predicted(problem, {"cl": 0, "vp": 37, "vp2": 91})


def test_a_chain_of_equal_rates_and_its_area_at_steady_state():
    model = (
        "d/dt(x0) <- -k * x0; d/dt(x1) <- k * (x0 - x1); d/dt(x2) <- k * (x1 - x2); "
        "d/dt(x3) <- k * (x2 - x3); d/dt(area) <- x3; y <- x3; y ~ add(a)"
    )
    steady, many = (
        predicted(problem_of("k <- 0.2; a <- 1", model, [first, *samples(start + np.arange(9))]))
        for first, start in ((dose(SS=1, II=12, RATE=30), 0), (dose(ADDL=50, II=12, RATE=30), 600))
    )
    np.testing.assert_allclose(steady, many, rtol=1e-10)
