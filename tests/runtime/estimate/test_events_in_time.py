"""Times to event, against the closed forms of their hazards."""

import numpy as np
import pandas as pd
import pytest
from pk_problems import dose, population, problem_of, simulate
from scipy import integrate, stats

from covaria.compiler.errors import Refusal
from covaria.runtime.estimate.event_times import followed_up, with_event_times
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters

WEIBULL = "h <- k / s * (t / s)^(k - 1); e ~ hazard(h{})"
EXPOSED = "cl <- 2; v <- 20; h <- h0 * exp(b * linCmt() + frailty); e ~ hazard(h, repeated = TRUE)"


def rows(*pairs):
    return [{"TIME": time, "EVID": 0, "DV": dv} for time, dv in pairs]


def weibull(data, shape=1.5, options=""):
    return problem_of(f"k <- c(0, {shape}); s <- c(0, 10)", WEIBULL.format(options), data)


def ofv(problem):
    return fit(problem, FitJob(evaluate_only=True)).ofv


def timed(problem, seed=1):
    rng = np.random.default_rng(seed)
    longer, drawn = with_event_times(problem, (), {}, simulate(problem, (), {}, rng), rng)
    longer.table.events["dv"] = drawn.dv
    return longer.table


@pytest.mark.parametrize("shape", [0.3, 0.7, 1, 1.5, 6])
def test_exact_censored_and_interval_censored_times_have_their_likelihoods(shape):
    truth = stats.weibull_min(shape, scale=10)
    within = np.log(truth.cdf(7) - truth.cdf(3))
    for data, options, expected in [
        (rows((0, 0), (7, 1)), "", truth.logpdf(7)),
        (rows((3, 0), (12, 0)), "", truth.logsf(12)),
        (rows((3, 0), (7, 2)), "", within),
        (rows((3, 0), (7, 1)), ", interval = TRUE", within),
        (
            rows((7, 1), (9, 0)),
            ", repeated = TRUE",
            np.log(truth.pdf(7) / truth.sf(7) * truth.sf(9)),
        ),
        ([{"TIME": -4, "EVID": 2}, *rows((7, 1))], "", truth.logpdf(7)),
    ]:
        assert ofv(weibull(data, shape, options)) == pytest.approx(-2 * expected, abs=2e-6)


@pytest.mark.parametrize(
    ("second", "after"),
    [({}, 5 + 5 * np.exp(-0.8)), ({"EVID": 4}, 5), ({"SS": 1, "II": 8}, 5 / -np.expm1(-0.8))],
)
def test_a_hazard_follows_the_states_through_resets_and_steady_states(second, after):
    def hazard(t):
        return 0.02 * np.exp(
            0.3 * (5 * np.exp(-0.1 * t) if t < 8 else after * np.exp(0.8 - 0.1 * t))
        )

    data = [dose(), *rows((5, 1)), dose(8, **second), *rows((11, 1), (20, 0))]
    problem = problem_of("h0 <- 0.02; b <- 0.3; frailty ~ 0", EXPOSED, data)
    total = integrate.quad(hazard, 0, 20, points=[8])[0]
    assert ofv(problem) == pytest.approx(2 * total - 2 * np.log(hazard(5) * hazard(11)), abs=1e-5)


def test_the_gradient_is_that_of_the_ofv():
    data = [dose(), *rows((5, 1)), dose(8, SS=1, II=8), *rows((11, 2), (20, 0))]
    model = EXPOSED.replace("h0 *", "h0 * t^w *").replace("cl <- 2", "cl <- c0")
    ini = "h0 <- 0.2; b <- 0.3; w <- -0.4; c0 <- 2; frailty ~ 0.4"
    problem = problem_of(ini, model, data, "rtol <- 1e-10")
    objective = Objective(problem, Parameters(problem.model, FitJob()))
    start = objective.parameters.start
    exact, steps = objective(start).scores.sum(axis=0), 1e-4 * np.eye(len(start))
    differences = [(objective(start + h).ofv - objective(start - h).ofv) / 2e-4 for h in steps]
    assert exact == pytest.approx(differences, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("shape", [0.6, 2.5])
def test_simulated_times_have_the_hazards_distribution_and_give_it_back(shape):
    design = weibull(population(rows((4, np.nan), (12, np.nan)), 1000), shape)
    table, truth = timed(design), stats.weibull_min(shape, scale=10)
    times = table.events["time"][table.events["dv"] == 1]
    assert stats.binomtest(len(times), 1000, truth.cdf(12)).pvalue > 0.01
    assert stats.kstest(truth.cdf(times) / truth.cdf(12), "uniform").pvalue > 0.01
    result = fit(design.with_table(table), FitJob(start={"k": 1, "s": 100}))
    censored = stats.CensoredData(times, right=np.full(1000 - len(times), 12))
    k, _, s = stats.weibull_min.fit(censored, floc=0)
    assert result.status == "converged"
    assert result.estimates == pytest.approx({"k": k, "s": s}, rel=1e-3)


def test_repeated_events_are_a_poisson_process():
    table = timed(weibull(population(rows((9, np.nan), (20, np.nan)), 800), 2, ", repeated = TRUE"))
    happened = table.events["dv"] == 1
    counts = np.bincount(table.subject[happened], minlength=800)
    assert (counts.mean(), counts.var()) == pytest.approx((4, 4), rel=0.12)
    assert stats.kstest((table.events["time"][happened] / 20) ** 2, "uniform").pvalue > 0.01


def test_a_subject_that_an_event_stopped_is_followed_as_long_as_the_others():
    rng = np.random.default_rng(2)
    event, end = rng.exponential(10, 2000), rng.uniform(5, 15, 2000)
    data = pd.DataFrame(
        {"ID": range(2000), "TIME": np.minimum(event, end), "DV": 1 * (event < end)}
    )
    problem = weibull(data)
    table = followed_up(problem.model, problem.table).table
    ends = table.events["time"][table.starts[1:] - 1]
    assert stats.kstest(ends, stats.uniform(5, 10).cdf).statistic < 0.05
    assert (ends[event > end] == end[event > end]).all()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (rows((3, 1), (5, 0)), "line 3.*after its event"),
        (rows((3, 0), (5, 3)), "line 3.*a DV of 0"),
        (rows((-1, 0), (5, 0)), "line 2.*below 0"),
        (rows((3, 0), (3, 2)), "line 3.*same time"),
    ],
)
def test_impossible_rows_are_refused(data, words):
    with pytest.raises(Refusal, match="(?s)" + words):
        weibull(data)


def test_a_negative_hazard_is_refused_at_the_start():
    with pytest.raises(Refusal, match=r"(?s)line 2.*not negative.*-0\.4 for line 3"):
        problem_of("a <- 0.1", "e ~ hazard(a - 0.1 * t)", rows((0.5, 0), (5, 0)))
