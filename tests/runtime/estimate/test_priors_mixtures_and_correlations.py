"""Models that are linear in their etas, whose likelihoods are multivariate normal densities."""

import numpy as np
import pytest
from pk_problems import population, problem_of, samples, simulated, with_events
from scipy import special, stats

from covaria.compiler.errors import Refusal
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec
from covaria.runtime.estimate.diagnostics import individuals, residuals
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import Effect, FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.uncertainty import uncertainty

T, Y = np.array([1.0, 2, 3, 4]), np.array([1.4, 0.3, 2.2, 1.9])
METHODS = ["fo", "foce", "focei", "laplace", "saem"]
LINE = (
    "a <- 1; b <- 0.2; s <- 0.5; e + g ~ c(0.3, 0.05, 0.1)",
    "y <- a + e + (b + g) * t; y ~ add(s)",
)
PRIORS = "; prior(a, b) ~ multiNormal(c(2, 0), c(0.5, 0.1, 0.2)); prior(s) ~ dnorm(0.4, 0.1)"
PRIORS += "; prior(g, e) ~ invWishart(6, c(0.2, -0.03, 0.4))"
MIXED = (
    "m1 <- 0; m2 <- 2; m3 <- 5; p <- c(0, 0.3, 1); lq <- -1; s <- 0.5; e ~ 0.3",
    "q <- expit(lq); y <- mix(m1, p, m2, q, m3) + mix(1, 2, 0) * e; y ~ add(s)",
)
PAIRED = (
    "a <- 1; s <- 0.5; r <- c(-1, 0.6, 1); own <- c(-1, 0.4, 1); e ~ 0.3",
    "y <- a + e; z <- 2 * y; y ~ add(s); z ~ add(2 * s) + cor(y, r) + cor(z, own)",
)
SAMPLE = [*samples([1], DVID=1), *samples([1, 1], DVID=2), *samples([2], DVID=1)]


def deviance(mean, covariance):
    return -2 * stats.multivariate_normal.logpdf(Y, mean, covariance) - 4 * np.log(2 * np.pi)


def subject(ini, model, rows=None, est="focei", **more):
    return with_events(problem_of(ini, model, rows or samples(T), f'est <- "{est}"', **more), dv=Y)


def ofv(problem, **values):
    return fit(problem, FitJob(start=values, evaluate_only=True)).ofv


def test_priors_add_their_deviances():
    def added(**values):
        return ofv(subject(LINE[0] + PRIORS, LINE[1]), **values) - ofv(subject(*LINE), **values)

    def truth(a, b, s, e):
        thetas = stats.multivariate_normal.logpdf([a, b], [2, 0], [[0.5, 0.1], [0.1, 0.2]])
        # With 3 fewer degrees of freedom, scipy's density of a 2 x 2 matrix has the same peak.
        scale = 6 * np.array([[0.4, -0.03], [-0.03, 0.2]])
        omega = stats.invwishart.logpdf([[e, 0.05], [0.05, 0.1]], 6 - 3, scale)
        return -2 * (thetas + stats.norm.logpdf(s, 0.4, 0.1) + omega)

    here, there = {"a": 1, "b": 0.2, "s": 0.5, "e": 0.3}, {"a": 3, "b": -1, "s": 0.2, "e": 0.9}
    assert added(**here) - added(**there) == pytest.approx(truth(**here) - truth(**there))


@pytest.mark.parametrize("covariance", ["r,s", "r", "s"])
def test_a_prior_counts_as_earlier_data_in_the_estimate_and_its_error(covariance):
    ini = "m <- 0; s <- fix(1); prior(m) ~ dnorm(3, 0.5)"
    data = population(samples([1]), 4).assign(DV=[-1, -1, 1, 1])
    problem = problem_of(ini, "y <- m; y ~ add(s)", data, f'covMethod <- "{covariance}"')
    result = fit(problem, FitJob())
    assert result.estimates["m"] == pytest.approx(1.5, abs=1e-3)
    assert uncertainty(problem, FitJob(), result).se["m"] == pytest.approx(8**-0.5, rel=1e-3)


@pytest.mark.parametrize("est", METHODS)
def test_a_mixtures_likelihood_is_the_sum_over_its_subpopulations(est):
    shares = np.array([0.3, special.expit(-1), 0.7 - special.expit(-1)])
    parts = [deviance([m] * 4, 0.25 * np.eye(4) + 0.3 * k**2) for m, k in [(0, 1), (2, 2), (5, 0)]]
    weights = shares * np.exp(-np.array(parts) / 2)
    problem = subject(*MIXED, est=est)
    result = fit(problem, FitJob(evaluate_only=True))
    assert result.ofv == pytest.approx(-2 * np.log(weights.sum()), abs=1e-6)
    found = individuals(problem, FitJob(), result).parameters
    assert [found[f"pmix{k}"][0] for k in (1, 2, 3)] == pytest.approx(weights / weights.sum())
    assert found["mixest"] == [2]
    assert residuals(problem, FitJob(), result)["PRED"] == pytest.approx([2] * 4)


def test_a_subpopulation_may_be_impossible_for_a_subject():
    ini, model = "m <- c(0, 1); p <- c(0, 0.5, 1)", "y ~ pois(mix(0, p, m))"
    counts = np.repeat([0, 1, 2, 3, 5], [12, 3, 4, 4, 1])
    result = fit(problem_of(ini, model, population(samples([1]), 24).assign(DV=counts)), FitJob())
    m, p = result.estimates.values()
    assert ((1 - p) * m, p + (1 - p) * np.exp(-m)) == pytest.approx((counts.mean(), 0.5), rel=2e-3)


@pytest.mark.parametrize("est", ["focei", "saem"])
def test_a_simulated_mixture_is_recovered(est):
    ini = "m1 <- 0; m2 <- 2.5; p <- c(0, 0.3, 1); s <- 0.5; e ~ 0.3"
    problem = simulated(
        problem_of(
            ini,
            "y <- mix(m1, p, m2) + e; y ~ add(s)",
            population(samples(T), 400),
            f'est <- "{est}"',
        )
    )
    result = fit(problem, FitJob(start={"m1": 1, "m2": 1.5, "p": 0.6, "e": 1}))
    assert result.status == "converged"
    assert result.estimates == pytest.approx(problem.model.start, abs=0.12)


@pytest.mark.parametrize("est", METHODS)
def test_correlated_residuals_have_their_joint_density(est):
    correlation = np.array([[1, 0.6, 0.6, 0], [0.6, 1, 0.4, 0], [0.6, 0.4, 1, 0], [0, 0, 0, 1]])
    size = np.array([1, 2, 2, 1])
    expected = deviance(size, np.outer(size, size) * (0.25 * correlation + 0.3))
    assert ofv(subject(*PAIRED, SAMPLE, est)) == pytest.approx(expected, abs=1e-6)


def test_a_column_can_say_which_rows_are_one_sample():
    rows = [{**row, "L2": sample} for row, sample in zip(samples(T), [7, 7, 7, 8], strict=True)]
    problem = subject("a <- 1; r <- 0.5", "y <- a; y ~ add(1) + cor(y, r, by = L2)", rows)
    covariance = 0.5 * np.eye(4) + 0.5 * np.equal.outer([7, 7, 7, 8], [7, 7, 7, 8])
    assert ofv(problem) == pytest.approx(deviance([1] * 4, covariance))


def test_simulated_correlations_are_recovered():
    problem = simulated(problem_of(*PAIRED, population(SAMPLE, 1000)))
    result = fit(problem, FitJob(start={"r": 0, "own": 0}))
    assert result.estimates == pytest.approx(problem.model.start, abs=0.06)


@pytest.mark.parametrize("est", METHODS[:4])
@pytest.mark.parametrize(
    ("ini", "model", "rows", "target"),
    [
        (LINE[0] + PRIORS, LINE[1], None, "y"),
        (*MIXED, None, "q"),
        (PAIRED[0], PAIRED[1].replace("add", "prop").replace("a + e", "exp(a + e)"), SAMPLE, "z"),
    ],
)
def test_the_gradient_is_that_of_the_ofv(ini, model, rows, target, est):
    problem = subject(ini, model, rows, est, targets=[target])
    job = FitJob((Effect("beta", target, np.full(4, 0.7)),), {"beta": 0.1})
    objective = Objective(problem, Parameters(problem.model, job))
    start = objective.parameters.start
    exact, steps = objective(start).scores.sum(axis=0), 1e-5 * np.eye(len(start))
    differences = [(objective(start + h).ofv - objective(start - h).ofv) / 2e-5 for h in steps]
    assert exact == pytest.approx(differences, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(("ini", "model"), [(LINE[0] + PRIORS, LINE[1]), MIXED, PAIRED])
def test_each_is_written_as_it_reads(ini, model):
    read = read_spec(f"ini({{{ini}}})\nmodel({{{model}}})").model
    assert read_spec(model_text(read)).model == read


@pytest.mark.parametrize(
    ("more", "model", "words"),
    [
        ("; prior(c) ~ dnorm(0, 1)", LINE[1], "c is not a theta"),
        ("; prior(a) ~ dnorm(0, 0)", LINE[1], "above 0"),
        ("; prior(a) ~ dcauchy(0, 1)", LINE[1], "not supported as a prior"),
        ("; prior(a, a) ~ multiNormal(c(0, 0), c(1, 0, 1))", LINE[1], "two priors"),
        ("; prior(a, b) ~ multiNormal(c(0, 0), c(1, 2, 1))", LINE[1], "not positive definite"),
        ("; prior(e) ~ invWishart(4)", LINE[1], r"whole block e \+ g"),
        ("", "y <- mix(a, b) + e + g; y ~ add(s)", "odd number"),
        ("", "y <- mix(a, b, e) + mix(a, s, g); y ~ add(s)", "other subpopulations"),
        ("", "y <- mix(a, expit(e), b) + g; y ~ add(s)", "depends on an eta"),
        ("", "y <- mix(e, a, g, b, 0); y ~ add(s)", "sum to more than 1"),
        ("", LINE[1] + " + cor(z, 0.5)", "cannot take z"),
        ("", LINE[1] + " + cor(y, b, by = DV)", "cannot go by DV"),
        ("", LINE[1] + " + cor(y, a)", "between -1 and 1"),
        ("", LINE[1] + " + dt(4) + cor(y, b)", "only normal residuals"),
    ],
)
def test_mistakes_are_refused(more, model, words):
    with pytest.raises(Refusal, match=words):
        subject(LINE[0] + more, model)
