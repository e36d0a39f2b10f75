"""The exact gradient of the OFV, against central differences of the OFV itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pk_problems import (
    ORAL,
    ORAL_INI,
    censored,
    dose,
    population,
    problem_of,
    samples,
    simulated,
    with_events,
)

from covaria.runtime.estimate.job import Effect, FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters

ADD, BOTH = "a <- 0.3", "a <- 0.2; b <- 0.15"
ONE_DOSE = [dose(), *samples()]
DEPOT = "d/dt(depot) <- -ka * depot; "
SATURABLE = DEPOT + "cp <- central / v; d/dt(central) <- ka * depot - 8 * cl * cp / (km + cp); "
LINEAR = "cp <- central / v; d/dt(central) <- ka * depot - cl * cp; "
TWO = "tq <- 0.5; tvp <- 3.5; eta.q ~ 0.1; ", "q <- exp(tq + eta.q); vp <- exp(tvp); "
LAG = "tlag <- -1.6; eta.lag ~ 0.05; ", "alag(depot) <- exp(tlag + eta.lag); "
OCCASIONS = [dose(OCC=1), *samples((1, 4, 11), OCC=1), dose(12, OCC=2), *samples((13, 20), OCC=2)]

# name: what follows the one-compartment oral model in ini and in model, and one subject's rows
MODELS = {
    "combined": (BOTH, "linCmt() ~ add(a) + prop(b)", ONE_DOSE),
    "combined1": (BOTH, "linCmt() ~ add(a) + prop(b) + combined1()", ONE_DOSE),
    "power error": ("b <- 0.2; c <- 0.7", "linCmt() ~ pow(b, c)", ONE_DOSE),
    "lnorm": (ADD, "linCmt() ~ lnorm(a)", ONE_DOSE),
    "boxCox": ("a <- 0.1; l <- 0.3", "linCmt() ~ add(a) + boxCox(l)", ONE_DOSE),
    "boxCox at 0": ("a <- 0.1; l <- 0", "linCmt() ~ add(a) + boxCox(l)", ONE_DOSE),
    "yeoJohnson": ("a <- 0.6; l <- 0.5", "linCmt() ~ add(a) + yeoJohnson(l)", ONE_DOSE),
    "logitNorm": (ADD, "linCmt() ~ logitNorm(a, 0, 30)", ONE_DOSE),
    "eta on the error": (ADD + "; e ~ 0.1", "w <- a * exp(e); linCmt() ~ add(w)", ONE_DOSE),
    "two compartments": (TWO[0] + ADD, TWO[1] + "linCmt() ~ add(a)", ONE_DOSE),
    "three compartments": (
        TWO[0] + "q2 <- 0.4; vp2 <- 90; " + ADD,
        TWO[1] + "linCmt() ~ add(a)",
        [dose(RATE=40, CMT=2), dose(CMT=1), *samples(CMT=2)],
    ),
    "block, not mu-referenced": (
        "s <- c(0, 1.2); e1 + e2 ~ c(0.1, 0.03, 0.05); " + ADD,
        "f(depot) <- s * (1 + 0.3 * e1); y <- linCmt() + e2; y ~ add(a)",
        ONE_DOSE,
    ),
    "lag at steady state": (
        LAG[0] + ADD,
        LAG[1] + "linCmt() ~ add(a)",
        [dose(SS=1, II=12, ADDL=1), *samples((0.02, 1, 3, 11, 14))],
    ),
    "modelled duration": (
        "td <- 0.4; eta.d ~ 0.005; " + ADD,
        "dur(depot) <- exp(td + eta.d); linCmt() ~ add(a)",
        [dose(RATE=-2, SS=1, II=12), dose(6, RATE=-2, SS=2, II=24), *samples((7, 9, 12, 20))],
    ),
    "bioavailability sets the duration": (
        "tf <- 1; eta.f ~ 0.05; " + ADD,
        "f(depot) <- expit(tf + eta.f); linCmt() ~ add(a)",
        [dose(RATE=25, ADDL=1, II=8), *samples()],
    ),
    "transit chain": (
        ADD,
        DEPOT + "d/dt(t1) <- ka * (depot - t1); d/dt(t2) <- ka * (t1 - t2); "
        "d/dt(central) <- ka * t2 - cl / v * central; cp <- central / v; cp ~ add(a)",
        ONE_DOSE,
    ),
    "four exchanging compartments": (
        "s <- 400; " + LAG[0] + ADD,
        LAG[1] + DEPOT + "d/dt(central) <- ka * depot - (cl / v + s + 0.3) * central + s * x + z; "
        "d/dt(x) <- s * (central - x); d/dt(y) <- 0.3 * central - y; d/dt(z) <- y - z; "
        "cp <- central / v; cp ~ add(a)",
        ONE_DOSE,
    ),
    "saturable": ("km <- 4; " + BOTH, SATURABLE + "cp ~ add(a) + prop(b)", ONE_DOSE),
    "saturable, lagged, at steady state": (
        "km <- 4; " + LAG[0] + ADD,
        SATURABLE + LAG[1] + "cp ~ add(a)",
        [dose(SS=1, II=24), *samples()],
    ),
    "a rate that switches on": (
        "km <- 4; ton <- 3; " + ADD,
        "if (t < ton) ka <- 0.2 * ka; " + SATURABLE + "cp ~ add(a)",
        ONE_DOSE,
    ),
    "a daily window that moves": (
        "km <- 4; ton <- 2.6; " + ADD,
        "if (t %% 5 > ton) cl <- 2 * cl; " + SATURABLE + "cp ~ add(a)",
        ONE_DOSE,
    ),
    "linear, with a switch that moves": (
        "ton <- 2.6; " + ADD,
        f"if (t < ton) ka <- 0; {DEPOT}{LINEAR}cp ~ add(a)",
        ONE_DOSE,
    ),
    "linear, with a switch after each dose, at steady state": (
        "ton <- 2.6; " + ADD,
        f"if (tad() > ton) cl <- 2 * cl; {DEPOT}{LINEAR}cp ~ add(a)",
        [dose(SS=1, II=24, RATE=30), *samples()],
    ),
    "an input made from the time after dose": (
        "n <- 3.7; " + ADD,
        "f(central) <- 0; cp <- central / v; d/dt(central) <- -cl * cp + "
        "exp(log(podo() * ka) + n * log(ka * tad()) - ka * tad() - lgamma(n + 1)); cp ~ add(a)",
        ONE_DOSE,
    ),
    "turnover with a Hill term": (
        "te <- 3; h <- 1.5; eta.e ~ 0.02; p <- 1; " + ADD,
        "cp <- linCmt(); e0 <- exp(te + eta.e); r(0) <- e0; "
        "d/dt(r) <- 0.2 * (e0 * (1 - cp^h / (2^h + cp^h)) - r); cp ~ add(a); r ~ add(p)",
        [dose(), *samples((1, 3), DVID=1), *samples((4, 9, 20), DVID=2)],
    ),
    "stiff binding": (
        "kon <- 300; " + ADD,
        DEPOT + "cp <- central / v; bind <- kon * cp * (1 - bound) - 100 * bound; "
        "d/dt(central) <- ka * depot - cl * cp - v * bind; d/dt(bound) <- bind; cp ~ add(a)",
        ONE_DOSE,
    ),
    "occasions": (
        "o ~ 0.04 | OCC; " + ADD,
        "cl <- cl * exp(o); linCmt() ~ add(a)",
        OCCASIONS,
    ),
    "doses that overlap in transit": (
        "n <- 2.5; " + LAG[0] + ADD,
        LAG[1] + "d/dt(depot) <- transit(n, 8 / ka) - depot; f(depot) <- 0; cp <- central / v; "
        "d/dt(central) <- depot - cl * cp; cp ~ add(a)",
        [dose(SS=1, II=6, ADDL=1), *samples((1, 3, 7, 14))],
    ),
    "repeats on two occasions": (
        "o ~ 0.04 | OCC; " + LAG[0] + ADD,
        LAG[1] + "f(depot) <- exp(o); linCmt() ~ add(a)",
        [dose(OCC=1, ADDL=2, II=6, RATE=12), *samples((1, 4), OCC=1), *samples((6, 9, 16), OCC=2)],
    ),
    "steady state under a rhythm and a drift": (
        "s <- 0.4; " + LAG[0] + ADD,
        LAG[1] + DEPOT + "cl <- cl * (2 + s * cos(t * pi / 12) - exp(-s * t)); cp <- central / v; "
        "d/dt(central) <- ka * depot - cl * cp; f(depot) <- 1 + s * sin(t * pi / 12); cp ~ add(a)",
        [dose(SS=1, II=12, ADDL=1), *samples((0.02, 1, 3, 11, 14))],
    ),
    "a covariate that changes": (
        "s <- 0.3; " + ADD,
        "cl <- cl * OCC^s; linCmt() ~ add(a)",
        OCCASIONS,
    ),
}


def problem_for(name, est="focei", targets=()):
    ini, model, rows = MODELS[name]
    control = f'est <- "{est}"; rtol <- 1e-9'
    return simulated(
        problem_of(ORAL_INI + ini, ORAL + model, population(rows, 3), control, targets)
    )


def assert_exact_gradient(problem, job=FitJob(), tolerance=2e-3):  # noqa: B008
    parameters = Parameters(problem.model, job)
    objective, values = Objective(problem, parameters), parameters.start
    exact = objective(values).scores.sum(axis=0)
    objective.accept()
    numerical = np.zeros(len(values))
    for k in np.flatnonzero(parameters.free):
        step = np.zeros(len(values))
        step[k] = 1e-3 * max(abs(values[k]), 0.02)
        numerical[k] = (objective(values + step).ofv - objective(values - step).ofv) / (2 * step[k])
    assert np.isfinite(numerical).all()
    assert np.abs(numerical).max() > 0.1
    np.testing.assert_allclose(exact, numerical, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_focei(name):
    assert_exact_gradient(problem_for(name))


@pytest.mark.parametrize("est", ["fo", "foce", "laplace"])
@pytest.mark.parametrize("name", ["combined", "boxCox", "saturable", "occasions"])
def test_other_methods(name, est):
    assert_exact_gradient(problem_for(name, est))


def test_the_integrated_likelihood():
    assert_exact_gradient(problem_for("combined", "saem"), tolerance=0.02)


@pytest.mark.parametrize("est", ["focei", "foce", "laplace"])
@pytest.mark.parametrize("limit", [np.nan, -0.2])
def test_censored_rows(est, limit):
    problem = with_events(censored(problem_for("combined", est), 2.0), limit=limit)
    assert problem.arrays.n_censored > 2
    assert_exact_gradient(problem)


@pytest.mark.parametrize("gap", [0, 1e-9, 1e-5, 1e-4, 1e-3, 1e-2])
def test_where_ka_equals_k(gap):
    ini = f"tka <- {-1.5 + gap}; tk <- -1.5; tv <- 3; e ~ 0.1; eta.v ~ 0.1; " + ADD
    model = "ka <- exp(tka + e); k <- exp(tk + e); v <- exp(tv + eta.v); linCmt() ~ add(a)"
    assert_exact_gradient(simulated(problem_of(ini, model, population(ONE_DOSE, 3))))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(["lag at steady state", "modelled duration", "occasions", "saturable"]),
    st.lists(
        st.tuples(st.sampled_from(["cl", "v", "ka"]), st.booleans(), st.booleans()), max_size=5
    ),
    st.integers(0, 1000),
)
def test_relations_that_are_constant_or_change_in_time(name, relations, seed):
    problem, rng = problem_for(name, targets=("cl", "v", "ka")), np.random.default_rng(seed)
    subject = problem.table.subject
    effects = tuple(
        Effect(
            f"b{k}", target, rng.uniform(-1, 1, len(subject))[... if varies else subject], factor
        )
        for k, (target, varies, factor) in enumerate(relations)
    )
    start = {effect.name: rng.uniform(-0.2, 0.2) for effect in effects}
    assert_exact_gradient(problem, FitJob(effects, start))
