"""Standard errors, shrinkage and residuals, on models whose answers are known."""

import numpy as np
import pytest
from pk_problems import (
    ORAL,
    ORAL_INI,
    dose,
    population,
    problem_of,
    samples,
    simulate,
    simulated,
    with_events,
)
from scipy import linalg, stats

from covaria.runtime.estimate.diagnostics import individuals, residuals
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.uncertainty import uncertainty

INI, MODEL = "m <- 3; e ~ 1; a <- 0.5", "y <- m + e; y ~ add(a)"
JOB = FitJob()


def intercepts(control="", subjects=40, ini=INI, model=MODEL, values=None):
    rows = population(samples(range(4)), subjects)
    problem = simulated(problem_of(ini, model, rows, control), values=values)
    return problem, fit(problem, JOB), problem.table.events["dv"].reshape(subjects, 4)


def test_an_estimate_that_runs_off_to_a_plateau_gets_no_tight_interval():
    ini, model = "b <- 1; e ~ 1; a <- 0.5", "y <- expit(b) + e; y ~ add(a)"
    problem = intercepts()[0]  # whose mean of 3 is out of reach
    problem = Problem(problem_of(ini, model, samples()).model, problem.table, problem.control)
    result = fit(problem, JOB)
    found = uncertainty(problem, JOB, result)
    assert result.estimates["b"] > 8 and set(found.se) == {"a", "e"}
    assert result.status == "boundary" and found.condition_number is None
    assert found.message == "held, with no standard error or condition number: b"


@pytest.mark.parametrize("method", ["r,s", "r", "s"])
@pytest.mark.parametrize("est", ["focei", "saem"])
def test_standard_errors_follow_the_normal_density(method, est):
    problem, result, y = intercepts(
        f'covMethod <- "{method}"; est <- "{est}"; nBurn <- 9; nEm <- 9'
    )
    found = uncertainty(problem, JOB, result)
    estimates, steps = np.array([result.estimates[k] for k in found.names]), 1e-4 * np.eye(3)

    def scores(values):
        def minus_log(m, a, e):
            return -stats.multivariate_normal.logpdf(y, [m] * 4, e + a * a * np.eye(4))

        return np.array([minus_log(*values + h) - minus_log(*values - h) for h in steps]) / 2e-4

    s = scores(estimates) @ scores(estimates).T
    r = np.linalg.inv(
        [(scores(estimates + h) - scores(estimates - h)).sum(1) / 2e-4 for h in steps]
    )
    truth = {"r,s": r @ s @ r, "r": r, "s": np.linalg.inv(s)}[method]
    np.testing.assert_allclose(found.covariance, truth, rtol=2e-3, atol=1e-6)
    sd = np.sqrt(truth.diagonal())
    assert found.condition_number == pytest.approx(np.linalg.cond(truth / np.outer(sd, sd)), 1e-2)


def test_a_fit_that_has_no_standard_errors_stands_and_says_why():
    problem, result, _ = intercepts(ini=INI + "; n <- 1", model="y <- m + n + e; y ~ add(a)")
    found = uncertainty(problem, JOB, result)
    assert (result.status, found.se) == ("converged", {})
    assert "the data do not determine m, n" in found.message


def test_an_estimate_on_a_limit_is_held_there():
    problem, result, _ = intercepts(ini="m <- c(0, 1, 2); e ~ 1; a <- 0.5", values={"e": 0.1})
    problem = simulated(problem.with_table(problem.table), values={"m": 2, "e": 0.1})
    problem.table.events["dv"] += 1
    result = fit(problem, JOB)
    found = uncertainty(problem, JOB, result)
    assert (set(found.se), found.message[-3:]) == ({"a", "e"}, ": m")


def test_etas_shrinkage_and_residuals_of_a_random_intercept():
    problem, result, y = intercepts()
    m, omega, a = (result.estimates[name] for name in "mea")
    etas = (y.mean(axis=1) - m) * omega / (omega + a * a / 4)
    found, rows = individuals(problem, JOB, result), residuals(problem, JOB, result)
    np.testing.assert_allclose(found.etas["e"], etas, atol=1e-6)
    np.testing.assert_allclose(found.parameters["y"], m + etas)
    assert found.shrinkage["e"] == pytest.approx(100 * (1 - etas.std(ddof=1) / omega**0.5))
    np.testing.assert_allclose(rows["PRED"], m)
    np.testing.assert_allclose(rows["IWRES"], ((y - m - etas[:, None]) / a).ravel(), atol=1e-6)
    root = linalg.sqrtm(omega + a * a * np.eye(4))
    np.testing.assert_allclose(rows["CWRES"], np.linalg.solve(root, (y - m).T).T.ravel(), atol=1e-6)
    white = np.linalg.solve(np.linalg.cholesky(omega + a * a * np.eye(4)), (y - m).T).T.ravel()
    assert np.abs(rows["NPDE"] - white).mean() < 0.1


def test_etas_are_named_by_occasion_and_unobserved_ones_are_not_shrunk():
    rows = population([*samples((1, 2), OCC=2), *samples((3, 4), OCC=5)], 30).iloc[2:]
    ini, model = "m <- 1; o ~ 1 | OCC; a <- 0.01", "y <- m + o; y ~ add(a)"
    problem = simulated(problem_of(ini, model, rows.assign(MDV=(rows["ID"] > 15).astype(int))))
    found = individuals(problem, JOB, fit(problem, JOB))
    assert np.isnan(found.etas["o[2]"][0])
    assert found.etas["o[5]"][0] == found.modes[0, 0] != 0
    assert abs(found.shrinkage["o"]) < 3
    assert set(found.parameters) == {"y[first]"}
    second = problem.table.rows_of(np.array([1]))
    np.testing.assert_allclose(np.diff(found.changing["y"][second])[1], np.diff(found.modes[1]))


def test_npde_is_standard_normal_under_the_true_model():
    rows = population([dose(), *samples()], 100)
    problem = simulated(problem_of(ORAL_INI + "b <- 0.2", ORAL + "linCmt() ~ prop(b)", rows), 5)
    npde = residuals(problem, JOB, fit(problem, FitJob(evaluate_only=True)))["NPDE"]
    assert np.isnan(npde).sum() == 100
    assert stats.kstest(npde[~np.isnan(npde)], "norm").pvalue > 0.01


@pytest.mark.parametrize("side", [1, -1])
def test_npde_is_standard_normal_at_every_time_under_censoring(side):
    rows = population([dose(), *samples()], 300)
    problem = simulated(problem_of(ORAL_INI + "b <- 0.2", ORAL + "linCmt() ~ prop(b)", rows), 5)
    events, limit = problem.table.events, 1.0 if side > 0 else 3.2
    beyond = events["scored"] & (side * events["dv"] < side * limit)
    problem = with_events(problem, dv=np.where(beyond, limit, events["dv"]), censored=side * beyond)
    npde = residuals(problem, JOB, fit(problem, FitJob(evaluate_only=True)))["NPDE"]
    by_time = npde.reshape(300, -1)[:, 1:]
    assert beyond.reshape(300, -1).mean(axis=0).max() > 0.5
    assert np.abs(by_time.mean(axis=0)).max() < 0.2 and np.abs(by_time.std(axis=0) - 1).max() < 0.15


@pytest.mark.parametrize(
    ("error", "transform"),
    [
        ("add(a)", lambda y: y),
        ("lnorm(a)", np.log),
        ("add(a) + boxCox(0.5)", lambda y: stats.boxcox(y, 0.5)),
        ("add(a) + yeoJohnson(0.5)", lambda y: stats.yeojohnson(y, 0.5)),
        ("logitNorm(a, 0, 20)", lambda y: np.log(y / (20 - y))),
    ],
)
def test_simulated_etas_and_errors_have_their_distributions(error, transform):
    ini = "m <- 9; e1 + e2 ~ c(0.4, 0.2, 0.3); a <- 0.3"
    problem = problem_of(ini, f"y <- m + e1 + e2; y ~ {error}", population(samples([1]), 4000))
    drawn = simulate(problem, (), {}, np.random.default_rng(2))
    covariance = np.cov(drawn.etas["e1"], drawn.etas["e2"])
    np.testing.assert_allclose(covariance, [[0.4, 0.2], [0.2, 0.3]], atol=0.03)
    assert stats.kstest((transform(drawn.dv) - transform(drawn.ipred)) / 0.3, "norm").pvalue > 0.01


@pytest.mark.parametrize("limit", [0.5, 2.0])
def test_a_simulated_value_lies_on_its_own_side_of_its_limit(limit):
    rows = population(samples([1], LIMIT=limit), 2000)  # whose DV is 1
    drawn = simulate(
        problem_of("m <- 1; a <- 2", "y <- m; y ~ add(a)", rows), (), {}, np.random.default_rng(2)
    )
    ends = sorted([(limit - 1) / 2, np.inf if limit < 1 else -np.inf])
    assert stats.kstest(drawn.dv, stats.truncnorm(*ends, 1, 2).cdf).pvalue > 0.01
