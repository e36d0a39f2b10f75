"""The numpy module beside the machine code, with which it shares no solver or derivative."""

import ast
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy_modules import imported, module_of
from pk_problems import ORAL, ORAL_INI, TIMES, censored, dose, problem_of, samples, with_events
from scipy.integrate import solve_ivp

from covaria.compiler.spec import load_spec
from covaria.compiler.symbolic.module import module_text
from covaria.compiler.symbolic.typeset import latex
from covaria.compiler.text.functions import FUNCTIONS
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.predictions import Predictor

SPECS = sorted((Path(__file__).parents[3] / "specs").glob("*.model"))


def assert_same_value_and_slope(formula):
    problem = problem_of(
        "a <- 0.2; e ~ 1; s <- 1", f"x <- a + e; y <- {formula}; y ~ add(s)", samples([1], W=1)
    )
    m = module_of(problem.model)
    for e in (0.13, 0.51):
        residual, _, slope = Predictor(problem, (), {}).linearised(np.array([[e]]))[0]
        x = m.THETAS | {"e": e, "t": 1.0, "W": 1}
        with np.errstate(all="ignore"):
            found = m.prediction(x)["y"], m.d_prediction(x, {"e": 1})["y"]
        assert found == pytest.approx((1 - residual, -slope), rel=1e-9, abs=1e-10)


def test_every_function_of_the_language():
    calls = [f"{name}(x)" for name, f in FUNCTIONS.items() if 1 in f.arities and f.value]
    calls += ["log(x, 3)", "expit(x, 2, 5)", "logit(x, -1, 3)", "pow(x, x)", "(10 * x) %% 4"]
    calls += ["x * (t %in% c(2, 1))", "x * is.na(W)", "max(x, 0.5, 0.1)", "min(2 * x, 1)"]
    calls += ["round(9 * x)", "ifelse(x > 0.5, x, log(0.5 - x))"]
    assert_same_value_and_slope(" + ".join(f"{1 + i / 7} * {c}" for i, c in enumerate(calls)))


def joined(parts):
    shapes = [
        *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "<", ">=", "==", "!=", "&&", "||")),
        *("{} / (2 + ({})^2)", "-(2 + abs({}))^-2 * {}", "(1 + expit({}))^-sin({})"),
        *(
            "ifelse({}, x, {})",
            "max({}, -{})",
            "(!{}) - {}",
            "-({} - {})",
            "sqrt(3 + cos({} * {}))",
        ),
    ]
    return st.builds(str.format, st.sampled_from(shapes), parts, parts)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.recursive(st.sampled_from(["x", "a", "x^3", "2", "(-1.5)", "1", "0"]), joined, max_leaves=12)
)
def test_any_formula(formula):
    assert_same_value_and_slope(f"x + {formula}")


STRUCTURES = {
    "oral": ORAL + "cp <- linCmt()",
    "three compartments": ORAL + "q <- 1; vp <- 30; q2 <- 0.3 * cl; vp2 <- 90; cp <- linCmt()",
    "equal rates": ORAL + "d/dt(g) <- -ka * g; d/dt(c) <- ka * (g - c) + cl; cp <- c / v",
    "saturable": ORAL + "cp <- c / v; d/dt(g) <- -ka * g; "
    "d/dt(c) <- ka * g - cl * 5 * cp^1.5 / (2 + cp^1.5) * (1 + sin(t) / 3)",
}


def solved(m, x, dx, times):
    """The amounts and their derivatives after one dose of 100."""
    start = dict.fromkeys(m.STATES, 0.0) | {m.STATES[0]: 100.0}
    if hasattr(m, "advance"):
        return m.advance(x | start, times), m.d_advance(x | start, dx, times)

    def named(y):
        return (dict(zip(m.STATES, half, strict=True)) for half in np.split(y, 2))

    def rates(t, y):
        amounts, slopes = named(y)
        at = x | {"t": t} | {state: max(amount, 0) for state, amount in amounts.items()}
        return [*m.rates(at).values(), *m.d_rates(at, dx | slopes).values()]

    y = [*start.values(), *[0.0] * len(start)]
    with np.errstate(all="ignore"):
        return named(solve_ivp(rates, (0, times[-1]), y, "DOP853", times, rtol=1e-9, atol=1e-9).y)


@pytest.mark.parametrize("name", STRUCTURES)
def test_predictions_variances_and_their_slopes(name):
    model = STRUCTURES[name] + "; cp ~ add(a) + prop(b)"
    problem = problem_of(ORAL_INI + "a <- 0.1; b <- 0.2", model, [dose(), *samples()])
    m, etas = module_of(problem.model), np.array([0.3, -0.2, 0.1])
    assert hasattr(m, "advance") == (name != "saturable")
    residual, variance, *slopes = Predictor(problem, (), {}).linearised(etas[None])[1:].T
    x = m.THETAS | dict(zip(m.ETAS, etas, strict=True))
    for eta, slope in zip(m.ETAS, slopes, strict=True):
        amounts, changes = solved(m, x, {eta: 1}, np.array(TIMES))
        assert m.prediction(x | amounts)["cp"] == pytest.approx(1 - residual, rel=1e-5)
        assert m.variance(x | amounts)["cp"] == pytest.approx(variance, rel=1e-5)
        found = m.d_prediction(x | amounts, {eta: 1} | changes)["cp"]
        assert found == pytest.approx(-slope, rel=1e-4, abs=1e-6)


def test_an_infusion_in_closed_form():
    rows = [dose(RATE=4, CMT=2), *samples()]
    problem = problem_of(ORAL_INI + "a <- 1", ORAL + "linCmt() ~ add(a)", rows)
    m = module_of(problem.model)
    x = m.THETAS | dict.fromkeys(m.ETAS + m.STATES, 0)
    residual = Predictor(problem, (), {}).linearised(np.zeros((1, 3)))[1:, 0]
    amounts = m.advance(x, np.array(TIMES), {"central": 4})
    assert m.prediction(x | amounts)["linCmt()"] == pytest.approx(1 - residual)


ERRORS = [
    *("add(a) + prop(b)", "add(a) + pow(b, c) + combined1()", "lnorm(a * b)"),
    *("logitNorm(a, 0, 9)", "add(a) + boxCox(c)", "prop(b) + yeoJohnson(c)"),
    "add(a) + boxCox(c - 0.7)",
]


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("limits", [False, True])
def test_without_etas_the_ofv_and_its_gradient_are_sums_of_log_likelihoods(error, limits):
    model = f"y <- (2 + a + b + c) * exp(-k * t); y ~ {error}"
    problem = problem_of("k <- 0.1; a <- 0.4; b <- 0.3; c <- 0.7", model, samples())
    problem = with_events(problem, dv=[3.5, 2.9, 3, 2, 1.2, 0.9, 0.2])
    if limits:
        problem = with_events(censored(problem, 1), limit=[np.nan, 1, 8, 0.5, np.nan, np.nan, 0.1])
    m, events = module_of(problem.model), problem.table.events
    x = m.THETAS | {"t": events["time"], "DV": events["dv"]}
    x |= {"CENS": events["censored"], "LIMIT": events["limit"]}
    name = "censored_" * limits + "log_likelihood"
    parameters = Parameters(problem.model, FitJob())
    ofv, scores, _ = Objective(problem, parameters)(parameters.start)
    constant = (events["censored"] == 0).sum() * math.log(2 * math.pi)
    with np.errstate(all="ignore"):
        assert -2 * getattr(m, name)(x)["y"].sum() == pytest.approx(ofv + constant, rel=1e-9)
        slopes = [getattr(m, "d_" + name)(x, {theta: 1})["y"].sum() for theta in m.THETAS]
    assert -2 * np.array(slopes) == pytest.approx(scores[0], rel=1e-7)


FAMILIES = {
    "y ~ pois(m)": [0, 1, 4],
    "y ~ nbinomMu(b, m)": [0, 1, 4],
    "y ~ nbinom(m, b)": [0, 1, 4],
    "y ~ binom(5, b)": [0, 5, 2],
    "y ~ bern(expit(m + lag0(DV)))": [0, 1, 1],
    "y ~ c(b / m, b)": [1, 2, 3],
    "y ~ beta(m, b)": [0.1, 0.5, 0.9],
    "y <- m; y ~ lnorm(b) + dt(m + 2)": [1, 2, 9],
    "y <- m; y ~ add(b) + ll(log(phi(DV - m)), when = t > 1)": [1, 2, 3],
    "y ~ hazard(a * b, repeated = TRUE)": [1, 0, 2],
}


@pytest.mark.parametrize("endpoint", FAMILIES)
def test_the_other_families_likewise(endpoint):
    dv, times = np.array(FAMILIES[endpoint], dtype=float), np.array([1.0, 2, 5])
    model = f"m <- a + b * t; {endpoint}"
    rows = [row | {"DV": y} for row, y in zip(samples(times), dv, strict=True)]
    problem = problem_of("a <- 1.2; b <- 0.3", model, rows)
    m, parameters = module_of(problem.model), Parameters(problem.model, FitJob())
    ofv, scores, _ = Objective(problem, parameters)(parameters.start)
    x = m.THETAS | {"t": times, "DV": dv, "previous_DV": [np.nan, *dv[:-1]]}
    x, spans = x | dict.fromkeys(m.STATES, 0), np.diff(times, prepend=0)
    along = [{theta: 1} for theta in m.THETAS]
    if m.STATES:
        x, along = x | m.advance(x, spans), [dx | m.d_advance(x, dx, spans) for dx in along]
    constants = (3 if "dt(" in endpoint else "when" in endpoint) * math.log(2 * math.pi)
    with np.errstate(all="ignore"):
        assert -2 * m.log_likelihood(x)["y"].sum() == pytest.approx(ofv + constants, rel=1e-9)
        slopes = [m.d_log_likelihood(x, dx)["y"].sum() for dx in along]
    assert -2 * np.array(slopes) == pytest.approx(scores[0], rel=1e-7)


def test_a_value_is_carried_from_row_to_row_with_its_slope():
    model = "y <- previous(y) * exp(e) + a; y ~ add(1)"
    problem = problem_of("a <- 2; e ~ 1", model, samples([1, 2, 3]))
    m = module_of(problem.model)
    x, dx = m.THETAS | {"e": 0.3, "previous_y": 0}, {"e": 1}
    for residual, _, slope in Predictor(problem, (), {}).linearised(np.array([[0.3]])):
        x["previous_y"], dx["previous_y"] = m.carried(x)["y"], m.d_carried(x, dx)["y"]
        assert (x["previous_y"], dx["previous_y"]) == pytest.approx((1 - residual, -slope))
    assert m.INPUTS[0] == "previous_y" and slope != 0


def test_a_mixture_is_the_sum_over_its_shares():
    problem = problem_of("a <- 1.2; p <- 0.3", "y <- mix(a, p, 2 * a); y ~ add(1)", samples([1]))
    m, parameters = module_of(problem.model), Parameters(problem.model, FitJob())
    each = m.log_likelihood(m.THETAS | {"DV": 1, "subpopulation": [1, 2]})["y"]
    likelihood = np.exp(each) @ [*m.shares(m.THETAS).values()] * math.sqrt(2 * math.pi)
    assert Objective(problem, parameters)(parameters.start).ofv == pytest.approx(
        -2 * np.log(likelihood)
    )


def test_any_name_or_text_is_only_data():
    level = '"""); import os #\\\\'
    model = f"""
        lambda <- np * `x y`; x <- lambda + `x.y` + d_np; value <- x * `'); 1 / 0 #`
        if (G == '{level}') value <- 7
        np <- np + 1; `体重` <- value + np; `体重` ~ add(dx)
    """
    ini = "np <- 2; `x y` <- 3; x.y <- 4; d_np <- 5; `'); 1 / 0 #` <- 6; dx <- 1"
    m = module_of(problem_of(ini, model, samples([1], G=level[:-1])).model)
    x = m.THETAS | {"G": ["a", level[:-1]]}
    assert m.prediction(x)["体重"].tolist() == [93, 10]
    assert m.d_prediction(x, {"np": 1})["体重"].tolist() == [19, 1]


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_every_example_gives_a_module_that_needs_only_numpy_and_scipy(path):
    model = load_spec(path).model
    text = module_text(model)
    imports = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Import | ast.ImportFrom)]
    assert [getattr(n, "module", n.names[0].name) for n in imports] == ["numpy", "scipy"]
    m = imported(text)
    x = m.THETAS | dict.fromkeys(m.ETAS, 0) | dict.fromkeys(m.STATES + m.INPUTS, 1)
    assert np.isfinite([*m.log_likelihood(x).values()]).all()
    assert "loglik" in latex(model)


def test_a_long_chain_of_changes_stays_in_proportion():
    steps = "".join(f"if (y > {i}) y <- y * y / (1 + y); " for i in range(60))
    model = problem_of(
        "a <- 2", f"y <- a; {steps} y <- {'sin(' * 90}y{')' * 90}; y ~ add(1)", samples([1])
    ).model
    assert len(module_text(model)) < 200_000
