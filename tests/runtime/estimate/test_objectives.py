"""Each method's OFV, against its definition worked out with scipy for one subject and one eta."""

import numpy as np
import pytest
from pk_problems import censored, population, problem_of, samples, with_events
from scipy import integrate, optimize, stats

from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob

T, Y = np.array([0.5, 1, 2, 4]), np.array([8.9, 5.1, 4.4, 1.1])
OMEGA, A, B = 0.09, 0.3, 0.15
INI = f"k0 <- 0.5; e ~ {OMEGA}; a <- {A}; b <- {B}"
MODEL = "y <- 10 * exp(-k0 * exp(e) * t); y ~ add(a) + prop(b)"
CONSTANT = np.log(2 * np.pi)


def f(eta):
    return 10 * np.exp(-0.5 * np.exp(eta) * T)


def variance(prediction):
    return A**2 + (B * prediction) ** 2


def deviance(prediction, spread):
    return (Y - prediction) ** 2 / spread + np.log(spread)


def slope(function, x, h=1e-4):
    return (function(x + h) - function(x - h)) / (2 * h)


def curvature(function, x, h=1e-3):
    return (function(x + h) - 2 * function(x) + function(x - h)) / h**2


def mode(data):
    found = optimize.minimize_scalar(lambda e: data(e) + e * e / OMEGA, (-0.5, 0.5), tol=1e-12)
    return found.x, found.fun


def integrated(data):
    def density(eta):
        return np.exp(-data(eta) / 2) * stats.norm.pdf(eta, 0, OMEGA**0.5)

    return -2 * np.log(integrate.quad(density, -3, 3, epsabs=0)[0])


def subject(est, ini=INI, model=MODEL):
    return with_events(problem_of(ini, model, samples(T), f'est <- "{est}"'), dv=Y)


def ofv(problem):
    return fit(problem, FitJob(evaluate_only=True)).ofv


def interacting(eta):
    return deviance(f(eta), variance(f(eta))).sum()


def test_fo_is_the_normal_density_of_the_linearised_model():
    covariance = np.diag(variance(f(0))) + OMEGA * np.outer(slope(f, 0), slope(f, 0))
    truth = -2 * stats.multivariate_normal.logpdf(Y, f(0), covariance) - 4 * CONSTANT
    assert ofv(subject("fo")) == pytest.approx(truth, abs=1e-6)


def test_foce_takes_the_variance_at_eta_zero():
    eta, g = mode(lambda e: deviance(f(e), variance(f(0))).sum())
    truth = g + np.log1p(OMEGA * (slope(f, eta) ** 2 / variance(f(0))).sum())
    assert ofv(subject("foce")) == pytest.approx(truth, abs=1e-6)


def test_focei():
    eta, g = mode(interacting)
    weights = 1 / variance(f(eta)) + (slope(variance, f(eta)) / variance(f(eta))) ** 2 / 2
    truth = g + np.log1p(OMEGA * (weights * slope(f, eta) ** 2).sum())
    assert ofv(subject("focei")) == pytest.approx(truth, abs=1e-6)


def test_laplace():
    eta, g = mode(interacting)
    truth = g + np.log1p(OMEGA * curvature(interacting, eta) / 2)
    assert ofv(subject("laplace")) == pytest.approx(truth, abs=1e-5)


def test_saem_reports_the_integral():
    assert ofv(subject("saem")) == pytest.approx(integrated(interacting), abs=1e-6)


def censored_terms(prediction, side, bound, limit):
    normal = stats.norm(prediction, np.sqrt(variance(prediction)))
    beyond = normal.sf if side == 1 else normal.cdf
    kept = beyond(limit) if np.isfinite(limit) else 1.0
    hidden = side * (Y - bound) < 0
    terms = np.where(hidden, 0, deviance(prediction, variance(prediction))) + 2 * np.log(kept)
    with np.errstate(divide="ignore"):
        terms[hidden] -= 2 * np.log((kept - beyond(bound))[hidden])
    return terms


@pytest.mark.parametrize(
    ("side", "bound", "limit"), [(1, 2, np.nan), (1, 2, 0.5), (-1, 8, np.nan), (-1, 8, 9.5)]
)
def test_censored_rows(side, bound, limit):
    hidden = side * (Y - bound) < 0

    def terms(prediction):
        return censored_terms(prediction, side, bound, limit)

    def data(eta):
        return terms(f(eta)).sum()

    def ours(est):
        rows = {"dv": np.where(hidden, bound, Y), "censored": side * hidden, "limit": limit}
        return ofv(with_events(subject(est), **rows))

    eta, g = mode(data)
    spread = variance(f(eta))
    weights = 1 / spread + (slope(variance, f(eta)) / spread) ** 2 / 2
    weights[hidden] = curvature(terms, f(eta))[hidden] / 2
    focei = g + np.log1p(OMEGA * (weights * slope(f, eta) ** 2).sum())
    assert ours("focei") == pytest.approx(focei, abs=1e-5)
    assert ours("laplace") == pytest.approx(
        g + np.log1p(OMEGA * curvature(data, eta) / 2), abs=1e-5
    )
    assert ours("saem") == pytest.approx(integrated(data), abs=1e-5)


def test_a_censored_row_far_in_the_tail_keeps_its_exact_probability():
    problem = censored(
        with_events(problem_of("m <- 50; a <- 1", "m ~ add(a)", samples([1])), dv=0), 1
    )
    result = fit(problem, FitJob(evaluate_only=True))
    assert result.ofv == pytest.approx(-2 * stats.norm.logcdf(-49), rel=1e-10)
    assert result.aic == pytest.approx(result.ofv + 4)


@pytest.mark.parametrize(
    ("error", "transform"),
    [
        ("lnorm(a)", np.log),
        ("add(a) + boxCox(0.4)", lambda y: stats.boxcox(y, 0.4)),
        ("add(a) + yeoJohnson(0.4)", lambda y: stats.yeojohnson(y, 0.4)),
        ("logitNorm(a, -1, 12)", lambda y: np.log((y + 1) / (12 - y))),
    ],
)
def test_transformed_errors_include_the_jacobian(error, transform):
    model = f"y <- 10 * exp(-k0 * t); y ~ {error}"
    density = stats.norm.logpdf(transform(Y), transform(f(0)), A) + np.log(slope(transform, Y))
    truth = -2 * density.sum() - 4 * CONSTANT
    assert ofv(subject("focei", f"k0 <- 0.5; a <- {A}", model)) == pytest.approx(truth, abs=1e-6)


@pytest.mark.parametrize("est", ["fo", "foce", "focei", "laplace", "saem"])
def test_occasions_in_a_linear_model_are_a_normal_density(est):
    occasions = np.array([3, 3, 7, 3, 9])
    rows = [row for t, occ in enumerate(occasions) for row in samples([t], OCC=occ)]
    rows = population(rows, 2).iloc[:-1]  # the second subject lacks an occasion
    ini = "m <- 1; e ~ 0.3; o ~ 0.2 | OCC; a <- 0.5"
    y = np.random.default_rng(1).normal(1, 1, 9)
    problem = with_events(
        problem_of(ini, "y <- m + e + o; y ~ add(a)", rows, f'est <- "{est}"'), dv=y
    )
    covariance = 0.3 + 0.2 * (occasions == occasions[:, None]) + 0.25 * np.eye(5)
    density = stats.multivariate_normal.logpdf
    truth = -2 * (
        density(y[:5], np.ones(5), covariance) + density(y[5:], np.ones(4), covariance[:4, :4])
    )
    assert ofv(problem) == pytest.approx(truth - 9 * CONSTANT, abs=1e-6)
