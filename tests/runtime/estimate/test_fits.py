"""Fits find the optimum, or say why not."""

import gc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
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
from scipy import optimize
from warfarin_search import TEXT, search

from covaria.compiler.errors import Refusal
from covaria.compiler.model.edit import with_start
from covaria.compiler.model.writing import model_text
from covaria.compiler.settings.control import Control
from covaria.compiler.spec import read_spec
from covaria.runtime.engine.state import EXPLORE, FOCEI, Wiring
from covaria.runtime.estimate import threads
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import Bound, Effect, FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.saem import saem
from covaria.runtime.estimate.single import fit_once
from covaria.runtime.search.models import model_of

ONE_DOSE = [dose(), *samples()]
PROPORTIONAL = ORAL_INI + "b <- 0.15", ORAL + "linCmt() ~ prop(b)"
WARFARIN_OFV = 474.4903  # as nlmixr2 evaluates it at these estimates


@pytest.fixture(scope="module")
def warfarin():
    rows = pd.read_csv(Path(__file__).parents[3] / "specs/warfarin.csv").query("dvid == 'cp'")
    ini = "tka <- 0.1; tcl <- -2; tv <- 2; eta.ka ~ 0.4; eta.cl ~ 0.25; eta.v ~ 0.1; b <- 0.1"
    return problem_of(ini, PROPORTIONAL[1], rows)


def restarted(problem, start, **control):
    model = with_start(problem.model, start)
    return fit(Problem(model, problem.table, replace(problem.control, **control)), FitJob())


def refitted_from_text(problem, result):
    model = read_spec(model_text(with_start(problem.model, result.estimates))).model
    return fit(Problem(model, problem.table, problem.control), FitJob())


def test_poor_starts_reach_one_optimum(warfarin):
    rng, best = np.random.default_rng(3), fit(warfarin, FitJob())
    assert best.ofv == pytest.approx(WARFARIN_OFV, abs=1e-3)
    for _ in range(30):
        start = {
            name: value + np.log(5) * draw if name.startswith("t") else value * 10**draw
            for (name, value), draw in zip(
                best.estimates.items(), rng.uniform(-1, 1, 7), strict=True
            )
        }
        assert restarted(warfarin, start).ofv == pytest.approx(best.ofv, abs=1e-3)


def test_a_fit_frees_its_arrays_without_the_garbage_collector(warfarin):
    gc.collect()
    gc.disable()
    try:
        before = sum(type(item) is Wiring for item in gc.get_objects())
        fit(warfarin, FitJob())
        assert sum(type(item) is Wiring for item in gc.get_objects()) == before
    finally:
        gc.enable()


def test_a_fit_with_rival_modes_never_ends_above_its_start():
    text = TEXT.replace(
        "  linCmt() ~", "lg <- exp(tl + eta.l); alag(depot) <- lg; linCmt() ~ add(a) +"
    )
    text = text.replace("  eta.ka ~", "a <- 0.3; tl <- log(0.8); eta.l ~ 0.2; eta.ka ~")
    found = search('varsVec=c("cl", "v", "lg", "ka")', text=text)
    problem = Problem(model_of(found.final), found.scope.table, Control())
    assert fit(problem, FitJob()).ofv < found.final.ofv + 0.01


def test_a_start_with_slow_absorption_stays_so_and_tells_of_the_other_optimum(warfarin):
    result = restarted(warfarin, {"tka": -4, "tv": -1.5})
    assert result.estimates["tka"] < -4
    assert f"swapped the OFV is {result.ofv - WARFARIN_OFV:.2f} lower" in result.message


def test_a_fit_that_crosses_to_slow_absorption_comes_back(warfarin, monkeypatch):
    slow = [{"tka": -4, "tv": -1.5}]

    def crossing(problem, job, approach):
        return fit_once(problem, replace(job, start=slow.pop()) if slow else job, approach)

    monkeypatch.setattr("covaria.runtime.estimate.fit.fit_once", crossing)
    result = fit(warfarin, FitJob())
    assert result.ofv == pytest.approx(WARFARIN_OFV, abs=1e-3)
    assert "unlike the start" in result.message


@pytest.mark.parametrize("sd", [1, 1e7])
def test_an_unbounded_theta_reaches_any_size(sd):
    times = np.arange(1.0, 9)
    y = 1e8 * (times + np.random.default_rng(1).normal(0, 0.3, 8))
    rows = population(samples(times), 1).assign(DV=y)
    result = fit(problem_of(f"s <- 0; a <- {sd}", "y <- s * t; y ~ add(a)", rows), FitJob())
    assert result.estimates["s"] == pytest.approx(times @ y / (times @ times), rel=1e-4)


def test_a_threshold_that_the_gradient_cannot_see_is_not_called_converged():
    ini = "thr <- 30; k <- 0.1; a <- 0.5"
    model = "d/dt(x) <- -k * x * ifelse(x > thr, 3, 1); x ~ add(a)"
    problem = simulated(problem_of(ini, model, population(ONE_DOSE, 5), "maxStarts <- 1"))
    result = restarted(problem, {"thr": 20})
    assert (result.status, result.undetermined) == ("not_converged", ())


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_change_the_ofv_only_by_the_jacobian(scale):
    model = "d/dt(x) <- -vm * exp(e) * x / (km + x); x ~ add(a) + prop(b)"

    def ini(s):
        return f"vm <- c(0, {20 * s}); km <- c(0, {50 * s}); e ~ 0.1; a <- {0.5 * s}; b <- 0.1"

    plain = simulated(problem_of(ini(1), model, population(ONE_DOSE, 20)))
    events = plain.table.events
    scaled = problem_of(ini(scale), model, population(ONE_DOSE, 20))
    scaled = with_events(scaled, dv=events["dv"] * scale, amount=events["amount"] * scale)
    expected = fit(plain, FitJob()).ofv + 2 * 140 * np.log(scale)
    assert fit(scaled, FitJob()).ofv == pytest.approx(expected, abs=1e-4)


def balanced(values):
    """A random-intercept model, whose maximum likelihood has a closed form."""
    rows = population(samples(range(values.shape[1])), len(values)).assign(DV=values.ravel())
    return problem_of("m <- 0.5; e ~ 0.5; a <- 2", "y <- m + e; y ~ add(a)", rows)


def test_the_estimates_of_a_balanced_design_are_those_of_the_formula():
    rng = np.random.default_rng(0)
    y = 3 + rng.normal(0, 1, (30, 1)) + rng.normal(0, 0.5, (30, 4))
    within = y.var(axis=1, ddof=1).mean()
    expected = {"m": y.mean(), "a": within**0.5, "e": y.mean(axis=1).var() - within / 4}
    assert fit(balanced(y), FitJob()).estimates == pytest.approx(expected, rel=2e-3)


def test_a_variance_ends_at_zero_exactly_and_is_named():
    y = np.random.default_rng(0).normal(0, 1, (20, 4))
    result = fit(problem := balanced(y - y.mean(axis=1, keepdims=True)), FitJob())
    assert refitted_from_text(problem, result).ofv == pytest.approx(result.ofv, abs=1e-4)
    assert (result.status, result.message, result.estimates["e"]) == (
        "boundary",
        "on a limit: e",
        0,
    )


@pytest.mark.parametrize("start", [0, 1e-12])
def test_a_variance_leaves_zero(warfarin, start):
    result = fit(warfarin, FitJob(start={"eta.cl": start}))
    assert (result.status, result.ofv) == ("converged", pytest.approx(WARFARIN_OFV, abs=1e-3))


def test_a_correlation_of_one_is_a_boundary():
    ini = "m <- 0; s <- 1; e1 + e2 ~ c(1, 0.1, 1); a <- 1"
    rows = population(samples((-1, 0, 1, 2)), 20)
    noise = np.tile([1, -1, -1, 1], 20) * 0.3  # at right angles to the intercept and the slope
    rows["DV"] = np.repeat(np.linspace(-2, 2, 20), 4) * (1 + 0.5 * rows["TIME"]) + noise
    problem = problem_of(ini, "y <- m + e1 + (s + e2) * t; y ~ add(a)", rows)
    result = fit(problem, FitJob())
    estimates = result.estimates
    assert (result.status, result.message) == ("boundary", "on a limit: e1:e2")
    assert estimates["e1:e2"] ** 2 == pytest.approx(estimates["e1"] * estimates["e2"])
    assert refitted_from_text(problem, result).ofv == pytest.approx(result.ofv, abs=1e-4)


def test_bounds_hold_and_are_named():
    rows = samples((1, 2, 3), DV=5.0)
    result = fit(problem_of("m <- c(0, 1, 2); a <- 1", "m ~ add(a)", rows), FitJob())
    assert (result.status, result.message) == ("boundary", "on a limit: m")
    assert result.estimates == pytest.approx({"m": 2, "a": 3}, rel=2e-3)


def test_one_subject_with_no_etas_is_least_squares():
    problem = simulated(problem_of("cl <- 2; v <- 20; a <- 0.2", "linCmt() ~ add(a)", ONE_DOSE))
    rows = problem.table.events[1:]
    truth, _ = optimize.curve_fit(
        lambda t, cl, v: 100 / v * np.exp(-cl / v * t), rows["time"], rows["dv"], (2, 20)
    )
    estimates = restarted(problem, {"cl": 0.5, "v": 70}).estimates
    assert [estimates["cl"], estimates["v"]] == pytest.approx(truth, rel=1e-3)


def test_too_few_iterations_are_not_called_converged(warfarin):
    result = restarted(warfarin, {}, max_outer_iterations=2)
    assert result.status == "not_converged"
    assert "maxOuterIterations" in result.message


def test_a_failed_fit_names_the_line():
    model = "y <- log(m - t); y ~ add(a)"
    result = fit(problem_of("m <- 3; a <- 1", model, population(samples((1, 5)), 2)), FitJob())
    assert (result.status, result.ofv) == ("failed", None)
    assert "subject at line 3 of the data" in result.message


def test_the_optimiser_backs_away_from_a_lag_that_passes_a_sample():
    ini, model = "lag <- c(0, 0.3); " + PROPORTIONAL[0], "alag(depot) <- lag; " + PROPORTIONAL[1]
    problem = simulated(problem_of(ini, model, population(ONE_DOSE, 40)), values={"lag": 0.49})
    result = fit(problem, FitJob())
    assert (result.status, result.estimates["lag"]) == ("converged", pytest.approx(0.49, abs=0.002))


def test_a_zero_that_must_be_predicted_is_left_out_and_any_other_value_refused():
    rows = [dose(), *samples([0], DV=0.0), *samples()]
    assert problem_of(*PROPORTIONAL, rows).left_out.tolist() == [1]
    no_add = PROPORTIONAL[0] + "; a <- fix(0)", ORAL + "linCmt() ~ add(a) + prop(b)"
    assert problem_of(*no_add, rows).left_out.tolist() == [1]
    with pytest.raises(Refusal, match="line 3: DV is not 0 where the model must predict 0"):
        problem_of(*PROPORTIONAL, [dose(), *samples([0, 1])])
    with pytest.raises(Refusal, match="line 3: lnorm error needs a DV above 0"):
        problem_of(PROPORTIONAL[0], ORAL + "linCmt() ~ lnorm(b)", [dose(), *samples([1], DV=0.0)])


def test_the_lower_of_two_modes_is_found():
    model = "y <- (e - 0.2)^2 * (e + 1.6)^2 + 0.5 * e; y ~ add(a)"
    problem = problem_of("e ~ 1; a <- 0.1", model, samples([1], DV=-0.7))
    objective = Objective(problem, parameters := Parameters(problem.model, FitJob()))
    objective(parameters.start, EXPLORE)
    objective.accept()
    grid = np.linspace(-3, 3, 60001)
    joint = ((grid - 0.2) ** 2 * (grid + 1.6) ** 2 + 0.5 * grid + 0.7) ** 2 / 0.01 + grid**2
    assert objective.etas[0, 0] == pytest.approx(grid[joint.argmin()], abs=1e-3)


def test_a_mode_on_a_kink_has_a_continuous_ofv_and_its_gradient():
    ini = "td <- 0.6; tv <- 3; eta.d ~ 0.1; eta.v ~ 0.05; a <- 0.2"
    model = "k <- 0.1; v <- exp(tv + eta.v); dur(central) <- exp(td + eta.d); linCmt() ~ add(a)"
    rows = [dose(RATE=-2), *samples([1], DV=2.3), *samples([2], DV=5.2), *samples([4], DV=3.3)]
    problem = problem_of(ini, model, rows)
    objective = Objective(problem, parameters := Parameters(problem.model, FitJob()))
    exact = objective(parameters.start).scores[0].copy()
    objective.accept()
    assert np.exp(0.6 + objective.etas[0, 0]) == pytest.approx(2, abs=1e-4)
    for slope, step in zip(exact, 1e-3 * np.eye(len(exact)), strict=True):
        rise = objective(parameters.start + step).ofv - objective(parameters.start - step).ofv
        assert slope == pytest.approx(rise / 2e-3, rel=0.01, abs=0.01)


@pytest.mark.parametrize("est", ["focei", "saem"])
def test_threads_change_nothing(monkeypatch, est):
    monkeypatch.setattr(threads, "WORTH_SHARING", 0.0)
    problem = simulated(problem_of(*PROPORTIONAL, population(ONE_DOSE, 40)))
    one, three = (restarted(problem, {}, threads=n, est=est, n_burn=10, n_em=10) for n in (1, 3))
    assert (one.ofv, one.estimates) == (three.ofv, three.estimates)


@pytest.mark.parametrize("lower", [-np.inf, 0])
def test_the_lasso_soft_thresholds_at_every_bound_though_the_variance_is_free(lower):
    x, z = np.tile([-1.0, 1.0], 10), np.tile([1.0, 1, -1, -1], 5)
    rows = population(samples([1]), 20).assign(DV=np.exp(0.3 * x - 0.1 * z + 0.02 * x * z))
    ini, model = "m <- fix(0); a <- 1", "y <- exp(m); y ~ lnorm(a)"
    problem = problem_of(ini, model, rows, targets=["y"])
    effects = Effect("b", "y", x, lower=lower), Effect("c", "y", z)
    for total, expected in {0.1: (0.1, 0), 0.3: (0.25, -0.05), 9: (0.3, -0.1)}.items():
        found = fit(problem, FitJob(effects, bound=Bound({"b": 1, "c": 1}, total))).estimates
        assert (found["b"], found["c"]) == pytest.approx(expected, abs=2e-4)


def test_saem_alone_finds_the_optimum_for_every_kind_of_parameter():
    ini = (
        "tka <- 0.3; f0 <- fix(1); tvcl <- c(0, 2); tv <- 3; eta.cl + eta.v ~ c(0.1, 0.02, 0.05); "
    )
    model = "ka <- exp(tka); cl <- f0 * tvcl * exp(eta.cl); v <- exp(tv + eta.v); "
    problem = problem_of(ini + "b <- 0.15", model + "linCmt() ~ prop(b)", population(ONE_DOSE, 60))
    problem = censored(simulated(problem), 1.5)
    poor = {"tka": -0.7, "tvcl": 6, "tv": 2, "b": 0.5}
    refined = restarted(problem, poor, est="saem", n_burn=100, n_em=100)
    parameters = Parameters(problem.model, FitJob(start=poor))
    rough = parameters.named(saem(Objective(problem, parameters, FOCEI)))
    assert refined.status == "converged"
    assert 0 < refined.ofv_error < 0.01
    assert rough == pytest.approx(refined.estimates, rel=0.03, abs=0.003)
    assert refined.estimates == pytest.approx(
        restarted(problem, {}, est="laplace").estimates, rel=0.05, abs=0.003
    )
