"""Predictions against formulas, matrix exponentials and scipy's solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pk_problems import TIMES, dose, predicted, problem_of, samples
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.stats import gamma

from covaria.compiler.errors import Refusal
from covaria.runtime.engine import tableaux
from covaria.runtime.estimate.predictions import PredictionError

T = np.array(TIMES)
ONE_DOSE = [dose(), *samples()]
ERROR = "; y ~ add(a)"


def predict(model, rows=ONE_DOSE, ini="", control="", linear=None, values=None):
    problem = problem_of(f"a <- 1; {ini}", model + ERROR, rows, control)
    assert linear in (None, problem.compiled.layout.linear)
    return predicted(problem, values)


def linear_model(matrix):
    """Each distinct rate is one theta, so that equal rates are the same expression."""
    rates = sorted({abs(rate) for rate in np.ravel(matrix)} - {0})
    lines = [
        f"d/dt(x{i}) <- "
        + " + ".join(
            f"{np.sign(r)} * k{rates.index(abs(r))} * x{j}" for j, r in enumerate(row) if r
        )
        for i, row in enumerate(matrix)
    ]
    ini = "; ".join(f"k{i} <- {rate}" for i, rate in enumerate(rates))
    return ini, "; ".join([*lines, f"y <- x{len(matrix) - 1}"])


MATRICES = {
    "two compartments and a depot": [[-1.3, 0, 0], [1.3, -0.5, 0.2], [0, 0.4, -0.2]],
    "three compartments": [[-1.0, 0.3, 0.02], [0.6, -0.3, 0], [0.1, 0, -0.02]],
    "transit": (np.diag([-2.0] * 7 + [-0.1]) + np.diag([2.0] * 7, -1)).tolist(),
    "area under the curve": [[-0.3, 0], [0.3, 0]],
    "a cycle, with complex eigenvalues": [[-1.0, 0, 0.9], [1.0, -1.1, 0], [0, 1.1, -0.9]],
    "four compartments that all exchange, one of them fast": [
        [-900.6, 0.1, 0.05, 700],
        [0.2, -0.1, 0, 0],
        [0.3, 0, -0.05, 0],
        [900, 0, 0, -700],
    ],
    "parent and metabolite": [
        [-0.9, 0.2, 0, 0],
        [0.4, -0.2, 0, 0],
        [0.5, 0, -0.7, 0.1],
        [0, 0, 0.3, -0.1],
    ],
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("rate", [0, 2])
def test_linear_systems_follow_the_matrix_exponential(name, rate):
    matrix, times = np.array(MATRICES[name]), (0.01, *TIMES)
    n = len(matrix)
    augmented = np.zeros((n + 1, n + 1))
    augmented[:n, :n], augmented[0, n] = matrix, rate
    start = np.eye(n + 1)[n] if rate else 100 * np.eye(n + 1)[0]
    ini, model = linear_model(matrix)
    got = predict(model, [dose(RATE=rate), *samples(times)], ini, linear=True)
    np.testing.assert_allclose(
        got, [(expm(augmented * t) @ start)[n - 1] for t in times], 1e-7, 1e-12
    )


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8, 1e-4, 1e-2])
def test_absorption_is_smooth_where_ka_meets_k(gap):
    got = predict("y <- linCmt()", ini="ka <- 1; k <- 0.2; v <- 10", values={"ka": 0.2 + gap})
    ratio = -np.expm1(-gap * T) / gap if gap else T
    np.testing.assert_allclose(got, 10 * (0.2 + gap) * np.exp(-0.2 * T) * ratio, rtol=1e-8)


EVENTS = st.one_of(
    st.fixed_dictionaries({"EVID": st.sampled_from([0, 0, 0, 2, 3])}),
    st.fixed_dictionaries(
        {
            "EVID": st.sampled_from([1, 1, 4]),
            "AMT": st.floats(10, 200),
            "CMT": st.sampled_from([1, 2]),
            "RATE": st.sampled_from([0, 0, 7, 60, -1, -2]),
            "II": st.sampled_from([6, 12, 24]),
            "ADDL": st.integers(0, 3),
            "SS": st.sampled_from([0, 0, 1, 2]),
        }
    ),
)
DOSING = (
    "f(depot) <- 0.7; alag(depot) <- lag; rate(depot) <- 20; dur(depot) <- 3; "
    "alag(central) <- 0.1; rate(central) <- 9; dur(central) <- 15; y <- linCmt()"
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.5, 3, 12, 30]), st.floats(40, 90), EVENTS), max_size=12
    ),
    st.sampled_from([0, 0.5, 14]),
)
def test_closed_form_and_solver_agree_on_any_dosing_history(history, lag):
    time, rows = 0, [dose(CMT=1, WT=70)]
    for gap, weight, event in [*history, (2, 70, {"EVID": 0})]:
        time += gap
        rows.append({"TIME": time, "WT": weight, "DV": 1, **event})
    ini = "ka <- 1.1; v <- 20; q <- 3; vp <- 50; lag <- 1"
    closed, solved = (
        predict(f"cl <- WT / 30 {more}; {DOSING}", rows, ini, "", not more, {"lag": lag})
        for more in ("", "+ 1e-300 * t")
    )
    np.testing.assert_allclose(solved, closed, rtol=2e-5, atol=1e-7)


SATURABLE = "d/dt(x) <- -30 * x / (200 + x); y <- x"


@pytest.mark.parametrize("model", [SATURABLE, "d/dt(x) <- -0.05 * x; y <- x"])
@pytest.mark.parametrize(("rate", "lag"), [(0, 0), (0, 5), (20, 9), (3, 0), (3, 30)])
def test_steady_state_is_the_limit_of_many_doses(model, rate, lag):
    model += f"; alag(x) <- {lag}"
    steady = predict(model, [dose(SS=1, II=12, RATE=rate), *samples()])
    many = predict(model, [dose(ADDL=100, II=12, RATE=rate), *samples(1200 + T)])
    np.testing.assert_allclose(steady, many, rtol=1e-5)


def test_an_added_steady_state_does_not_double_a_baseline():
    model = "x(0) <- 50; d/dt(x) <- 5 - 0.1 * x; d/dt(area) <- x; y <- x"
    both = predict(model, [dose(SS=1, II=12), dose(SS=2, II=12), *samples()])
    np.testing.assert_allclose(both, 50 + 200 * np.exp(-0.1 * T) / -np.expm1(-1.2))


def test_doses_that_outrun_elimination_have_no_steady_state():
    with pytest.raises(PredictionError, match=r"subject at line 2 of the data: .* no steady state"):
        predict(SATURABLE, [dose(amt=1000, SS=1, II=12), *samples()])


def test_target_mediated_disposition_is_solved_in_few_steps():
    def rates(_, x):
        binding = 5000 * x[0] * x[1] - 50 * x[2]
        return [-0.1 * x[0] - binding, 2 - 0.2 * x[1] - binding, binding - 0.5 * x[2]]

    model = (
        "b <- 5000 * y0 * r - 50 * bound; d/dt(y0) <- -0.1 * y0 - b; r(0) <- 10; "
        "d/dt(r) <- 2 - 0.2 * r - b; d/dt(bound) <- b - 0.5 * bound; y <- y0"
    )
    truth = solve_ivp(rates, (0, 24), [100, 10, 0], "Radau", T, rtol=1e-11, atol=1e-14).y[0]
    np.testing.assert_allclose(predict(model, control="maxsteps <- 1000"), truth, rtol=1e-5)


def test_the_step_limit_names_the_line():
    with pytest.raises(PredictionError, match=r"subject at line 2 of the data: .*maxsteps"):
        predict("d/dt(x) <- x * cos(1000 * t); y <- x", control="maxsteps <- 20")


def test_a_solution_that_blows_up_fails_and_does_not_hang():
    with pytest.raises(PredictionError, match="subject at line 2"):
        predict("d/dt(x) <- x^2; y <- x")


EITHER_SOLVER = pytest.mark.parametrize("more", ["", " - 1e-20 * x^2"])


@EITHER_SOLVER
def test_a_short_pulse_in_time_is_not_stepped_over(more):
    model = f"d/dt(x) <- ifelse(t > 8 && t < 8.001, 1000, 0){more}; y <- x"
    np.testing.assert_allclose(predict(model, linear=not more), 100 + (T > 8))


@EITHER_SOLVER
def test_a_daily_window_is_met_every_day(more):
    model = f"d/dt(x) <- ifelse(t %% 24 > 8 && t %% 24 < 8.5, 2, 0) + round(t / 50){more}; y <- x"
    np.testing.assert_allclose(predict(model, [dose(), *samples((20, 100))]), [101, 204])


@pytest.mark.parametrize("factor", [0, 1, 3])
@pytest.mark.parametrize("rate", [0, 2])
def test_rates_that_switch_in_time_follow_one_exponential_after_another(factor, rate):
    model = (
        "k <- ifelse(t < 3, f, 1); d/dt(x0) <- -1.3 * k * x0; "
        "d/dt(x1) <- 1.3 * k * x0 - (0.1 + 0.4 * k) * x1 + 0.2 * x2; "
        "d/dt(x2) <- 0.4 * k * x1 - 0.2 * x2; y <- x1"
    )

    def carried(k, span):
        rows = [[-1.3 * k, 0, 0, rate], [1.3 * k, -0.1 - 0.4 * k, 0.2, 0], [0, 0.4 * k, -0.2, 0]]
        return expm(span * np.array([*rows, [0] * 4]))

    start = [0, 0, 0, 1] if rate else [100, 0, 0, 0]
    expected = [(carried(1, max(t - 3, 0)) @ carried(factor, min(t, 3)) @ start)[1] for t in T]
    got = predict(model, [dose(RATE=rate), *samples()], f"f <- {factor}", linear=True)
    np.testing.assert_allclose(got, expected, 1e-9, 1e-12)


def test_a_jump_at_unknown_times_is_refused():
    with pytest.raises(Refusal, match="line 2: a rate jumps at times"):
        predict("d/dt(x) <- ifelse(sin(t) > 0.99, 1, 0); y <- x")


@pytest.mark.parametrize("n", [0.5, 3.7, 20])
def test_an_input_made_from_the_time_after_dose_delivers_every_dose(n):
    model = (
        "ktr <- (n + 1) / 2; f(x) <- 0; y <- x; "
        "d/dt(x) <- exp(log(podo() * ktr) + n * log(ktr * tad()) - ktr * tad() - lgamma(n + 1))"
    )
    got = predict(model, [dose(ADDL=3, II=168), *samples((2, 671))], f"n <- {n}")
    np.testing.assert_allclose(got, [100 * gamma.cdf(n + 1, n + 1), 400], rtol=1e-5)


def test_steady_state_leaves_no_trace_in_totals_or_in_the_time_after_the_first_dose():
    model = "d/dt(x) <- -0.1 * x; d/dt(out) <- 0.1 * x; y <- out + 1000 * tafd()"
    np.testing.assert_allclose(
        predict(model, [dose(5, SS=1, II=12), *samples((5, 17))]), [0, 12100]
    )


def test_a_negative_bioavailability_is_a_fault():
    with pytest.raises(PredictionError, match="negative"):
        predict("d/dt(x) <- -x; f(x) <- -0.5; y <- x")


def test_time_after_dose_and_the_last_amount():
    rows = [dose(amt=5, ADDL=1, II=10), *samples((4, 12))]
    model = "d/dt(x) <- -x; y <- tad() + 100 * podo(x) + 1000 * tafd()"
    np.testing.assert_allclose(predict(model, rows), [4504, 12502])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("f(x) <- podo(x)", [100, 500, 2100]),  # these four as rxode2 5.0 gives them
        ("share <- podo(); f(x) <- share", [100, 500, 2100]),
        ("f(x) <- 1 + tad(x)", [10, 30, 70]),
        ("f(x) <- 1 + tafd(x)", [10, 90, 410]),
        ("alag(x) <- podo() / 15", [10, 10, 30]),
    ],
)
def test_the_properties_of_a_dose_read_that_dose_as_the_last(line, expected):
    doses = [(5, 10), (8, 20), (12, 40)]
    rows = [row for t, amt in doses for row in (dose(t, amt=amt), *samples([t + 1]))]
    np.testing.assert_allclose(predict(f"d/dt(x) <- -1e-12 * x; {line}; y <- x", rows), expected)


def test_initial_conditions_hold_at_time_zero():
    got = predict("x(0) <- 3; d/dt(x) <- 0.1 * x; y <- x", samples((5, 10)))
    np.testing.assert_allclose(got, 3 * np.exp([0.5, 1]))


@pytest.mark.parametrize(("rule", "decays"), [("locf", [1, 3]), ("nocb", [2, 5])])
def test_covariates_are_carried_by_the_chosen_rule(rule, decays):
    rows = [dose(K=1), *samples([1], K=2), *samples([2], K=3)]
    got = predict("d/dt(x) <- -K * x; y <- x", rows, control=f'covsInterpolation <- "{rule}"')
    np.testing.assert_allclose(got, 100 * np.exp(-np.array(decays)))


def test_a_repeat_comes_before_a_sample_at_the_same_decimal_time():
    rows = [dose(ADDL=3, II=0.1), *samples([0.3])]
    assert predict("d/dt(x) <- -1e-12 * x; y <- x", rows) == pytest.approx([400])


def tableau_orders():
    explicit, radau = tableaux.WEIGHTS[:-1], np.pad(tableaux.RADAU_WEIGHTS, (1, 0))
    embedded = radau[-1] + np.append(tableaux.GAMMA, tableaux.RADAU_ERROR @ radau[1:, 1:])
    yield from [(explicit, explicit[-1], 5), (explicit, explicit[-1] - tableaux.WEIGHTS[-1], 4)]
    yield from [(radau, radau[-1], 5), (radau, embedded, 3)]


@pytest.mark.parametrize(("a", "weights", "order"), list(tableau_orders()))
def test_the_tableaux_meet_their_order_conditions(a, weights, order):
    rounding = 1e-14 * max(1, np.abs(a).max())  # of entries that are published to 16 digits
    for k in range(order):
        assert weights @ a.sum(axis=1) ** k == pytest.approx(1 / (k + 1), abs=rounding)
        tall = weights @ np.linalg.matrix_power(a, k).sum(axis=1)
        assert tall == pytest.approx(1 / np.prod(np.arange(1.0, k + 2)), abs=rounding)
