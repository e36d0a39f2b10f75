"""Fits whose first descent ends in the wrong place, or in one that says little."""

from dataclasses import replace

import numpy as np
import pytest
from pk_problems import dose, population, problem_of, samples, simulated, with_events

from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob, Goal
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.shared_modes import explored
from covaria.runtime.estimate.uncertainty import uncertainty

TIMES = (0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48)
ROWS = population([dose(), *samples(TIMES)], 20)
INI = "tcl <- log(4); tv <- log(30); eta.cl ~ 0.09; eta.v ~ 0.09; b <- 0.15; "
PK = "cl <- exp(tcl + eta.cl); v <- exp(tv + eta.v); "
END = "; linCmt() ~ prop(b)"


def with_data_of(truth, ini, model, control=""):
    return with_events(problem_of(ini, model, ROWS, control), dv=truth.table.events["dv"])


@pytest.fixture(scope="module")
def bolus():
    return simulated(problem_of(INI, PK + END[2:], ROWS))


@pytest.fixture(scope="module")
def lagged():
    model = PK + "ka <- exp(tka); alag(depot) <- exp(tlag); linCmt() ~ add(a) + prop(b)"
    return simulated(problem_of(INI + "tka <- 0; tlag <- log(0.6); a <- 0.02", model, ROWS))


@pytest.mark.parametrize("lag", [0.05, 0.25, 0.49, 0.5, 1.2, 2.5])
def test_a_lag_is_found_from_either_side_of_any_sample(lagged, lag):
    result = fit(lagged, FitJob(start={"tlag": np.log(lag), "tka": 2.0, "tcl": 2.5}))
    assert result.status == "converged"
    assert result.ofv == pytest.approx(fit(lagged, FitJob()).ofv, abs=0.01)
    assert np.exp(result.estimates["tlag"]) == pytest.approx(0.6, abs=0.05)


@pytest.fixture(scope="module", params=range(6))
def varying_lag(request):
    ini = INI + "tka <- 0; tlag <- log(0.6); eta.lag ~ 0.09; a <- 0.02"
    model = PK + "ka <- exp(tka); alag(depot) <- exp(tlag + eta.lag); linCmt() ~ add(a) + prop(b)"
    problem = simulated(problem_of(ini, model, ROWS), request.param)
    return problem, fit(problem, FitJob())


def test_a_new_search_for_modes_at_the_estimates_finds_no_lower_ofv(varying_lag):
    problem, result = varying_lag
    again = fit(problem, FitJob(start=result.estimates, evaluate_only=True))
    assert again.ofv > result.ofv - 0.1


def test_modes_on_kinks_leave_the_standard_errors_close_to_the_expected_ones(varying_lag):
    problem, result = varying_lag
    problem = Problem(problem.model, problem.table, replace(problem.control, cov_method="r"))
    objective = explored(problem, FitJob().at(result))
    information = objective(objective.parameters.start, informed=True).information
    expected = np.sqrt(2 * np.linalg.inv(information).diagonal())
    found = uncertainty(problem, FitJob(), result).se
    for name in ("tka", "tcl", "tv"):
        assert found[name] == pytest.approx(expected[objective.parameters.index[name]], rel=0.3)


@pytest.mark.parametrize("start", [1.0, 3.0])
def test_a_duration_is_tried_on_both_sides_of_a_sample(start):
    """The prediction at 2 h peaks for a duration of 2 h, and the data lie under that peak."""
    rows = population([dose(RATE=-2), *samples((1, 2, 4, 8, 24))], 20)
    ini = INI.replace("log(30)", "log(8)") + "td <- log(2)"
    problem = simulated(problem_of(ini, PK + "dur(central) <- exp(td)" + END, rows))
    events = problem.table.events
    problem = with_events(problem, dv=events["dv"] * np.where(events["time"] == 2, 0.7, 1))
    sides = [fit(problem, FitJob(start={"td": np.log(d)}, warm=True)).ofv for d in (1.8, 2.2)]
    assert abs(sides[0] - sides[1]) > 0.5
    result = fit(problem, FitJob(start={"td": np.log(start)}))
    assert result.ofv == pytest.approx(min(sides), abs=0.01)


def test_a_start_with_no_likelihood_is_left_for_one_that_has():
    ini, model = (
        INI + "tka <- 0; tlag <- log(0.15)",
        PK + "ka <- exp(tka); alag(depot) <- exp(tlag)",
    )
    problem = simulated(problem_of(ini, model + END, ROWS))
    result = fit(problem, FitJob(start={"tlag": np.log(0.25)}))
    assert result.ofv == pytest.approx(fit(problem, FitJob()).ofv, abs=0.01)
    assert result.others[0].status == "failed" and "infeasible" in result.reason


@pytest.mark.parametrize(("ka", "v", "start"), [(1.5, 30, (0.4, 8)), (0.4, 8, (2.0, 40))])
def test_absorption_is_tried_on_both_sides_of_distribution(ka, v, start):
    ini = INI + "tka <- 0; q <- 6; vp <- 60"
    truth = {"tka": np.log(ka), "tv": np.log(v)}
    problem = simulated(problem_of(ini, PK + "ka <- exp(tka)" + END, ROWS), values=truth)
    result = fit(problem, FitJob(start=dict(zip(truth, np.log(start), strict=True))))
    assert result.ofv == pytest.approx(fit(problem, FitJob(start=truth)).ofv, abs=0.01)
    assert result.estimates["tka"] == pytest.approx(truth["tka"], abs=0.2)
    assert any("swapped" in end.reason for end in (result, *result.others))
    if result.reason:  # the first start ended on the other side
        assert "another optimum is" in result.message and "tka" in result.message


@pytest.mark.parametrize(
    ("ini", "ka"),
    [
        ("x <- 0", "exp(x)"),
        ("x <- 25", "exp(x)"),
        ("x <- c(0, 1)", "x"),
        ("x <- 2", "x^2"),
        ("x <- 0.3", "10^x"),
        ("x <- 0", "1 / exp(x)"),
    ],
)
def test_a_rate_that_runs_off_is_a_boundary_however_it_is_written(bolus, ini, ka):
    early = bolus.table.events["time"] < 0.3
    truth = with_events(bolus, dv=bolus.table.events["dv"] * (1 + 0.2 * early))
    problem = with_data_of(truth, INI + ini, f"{PK}ka <- {ka}{END}")
    result = fit(problem, FitJob())
    assert (result.status, result.undetermined) == ("boundary", ("x",))
    assert "run off: x to" in result.message
    errors = uncertainty(problem, FitJob(), result)
    assert errors.condition_number is None and "x" not in errors.se and "tcl" in errors.se


def test_parameters_that_act_only_together_are_named(bolus):
    problem = with_data_of(bolus, INI + "tf <- -0.2", PK + "f(central) <- exp(tf)" + END)
    result = fit(problem, FitJob())
    assert result.ofv == pytest.approx(fit(bolus, FitJob()).ofv, abs=0.01)
    assert set(result.undetermined) == {"tcl", "tv", "tf"}
    assert "cannot tell apart" in result.message


def test_a_coefficient_near_zero_has_not_run_off(bolus):
    """Each subject is there twice, once with each value, so the estimate is 0 by symmetry."""
    twice = bolus.table.take(np.tile(np.arange(20), 2)).events["dv"]
    rows = population([dose(), *samples(TIMES)], 40).assign(x=lambda r: (r.ID > 20) - 0.5)
    model = PK + "cl <- cl * (1 + beta * x)" + END
    result = fit(with_events(problem_of(INI + "beta <- 1e-3", model, rows), dv=twice), FitJob())
    assert abs(result.estimates["beta"]) < 1e-3
    assert (result.status, result.undetermined, result.others) == ("converged", (), ())


@pytest.mark.parametrize("change", [{"amount": 0.0}, {"censored": 1, "dv": 50.0}])
def test_an_ofv_that_no_structural_parameter_moves_is_no_optimum(bolus, change):
    problem = with_data_of(bolus, INI, PK + "linCmt() ~ add(b)")
    assert fit(with_events(problem, **change), FitJob()).status == "not_converged"


def test_more_starts_are_tried_on_request_and_follow_the_seed(bolus):
    assert fit(bolus, FitJob()).others == ()
    starts = []
    for seed in (1, 1, 2):
        problem = with_data_of(bolus, INI, PK + END[2:], f"minStarts <- 4; seed <- {seed}")
        result = fit(problem, FitJob())
        assert [other.ofv for other in result.others] == pytest.approx([result.ofv] * 3, abs=0.01)
        starts.append([other.start for other in result.others])
    assert starts[0] == starts[1] != starts[2]


def test_one_start_is_all_that_max_starts_of_one_allows(lagged):
    problem = lagged.with_table(lagged.table)
    problem.control = replace(problem.control, max_starts=1)
    assert fit(problem, FitJob()).others == ()


def test_a_spare_part_is_fitted_briefly_and_a_needed_one_to_its_optimum(bolus, lagged):
    ini, spare = INI + "tq <- 1; tvp <- 2", PK + "q <- exp(tq); vp <- exp(tvp)" + END
    larger = with_data_of(bolus, ini, spare, "ofvTol <- 1e-6")
    whole, goal = fit(larger, FitJob()), Goal(fit(bolus, FitJob()).ofv, 12.0)
    brief = fit(larger, FitJob(goal=goal))
    assert whole.others and not brief.others
    assert brief.converged and "above the search's target" in brief.message
    assert whole.ofv - 0.01 < brief.ofv < whole.ofv + 2

    best = fit(lagged, FitJob())
    barely = fit(lagged, FitJob(start={"tka": 2.0, "tcl": 2.5}, goal=Goal(best.ofv + 5.1, 5.0)))
    assert barely.ofv == pytest.approx(best.ofv, abs=0.01)
