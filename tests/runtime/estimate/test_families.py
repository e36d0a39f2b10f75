"""Endpoints that are not normal, against scipy's distributions."""

import numpy as np
import pytest
from numpy_modules import module_of
from pk_problems import dose, population, problem_of, samples, simulated, with_events
from scipy import integrate, optimize, special, stats

from covaria.compiler.errors import Refusal
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec
from covaria.runtime.estimate.diagnostics import residuals
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.simulate import Simulator

T, OMEGA, S = np.array([1.0, 2, 3, 4]), 0.3, 2.5
INI = f"a <- 0.4; b <- -0.2; s <- c(0, {S}); e ~ {OMEGA}"
LINEAR = "x <- a + b * t + e + 0 * s; "
CATEGORIES = "p0 <- expit(x); p1 <- expit(x + s) - p0; "
LOG_2_PI = np.log(2 * np.pi)


def categories(x, y):
    below = [0 * x, special.expit(x), special.expit(x + S), 1 + 0 * x]
    return np.log(np.diff(below, axis=0)[y, np.arange(4)])


def markov(x, y):
    return stats.bernoulli.logpmf(y, special.expit(x + S * np.append(0, y[:-1])))


def flagged(x, y):
    return np.where(T > 2, stats.norm.logcdf(y, x, S), stats.norm.logpdf(y, x, S) + LOG_2_PI / 2)


COUNTS, BINARY, REAL = [2, 0, 5, 1], [1, 0, 0, 1], [0.3, -4.0, 1.2, 0.1]
# name: the endpoint, a subject's DV, and their log densities at x
CASES = {
    "pois": ("y ~ pois(exp(x))", COUNTS, lambda x, y: stats.poisson.logpmf(y, np.exp(x))),
    "nbinomMu": (
        "y ~ dnbinomMu(s, exp(x))",
        COUNTS,
        lambda x, y: stats.nbinom.logpmf(y, S, S / (S + np.exp(x))),
    ),
    "nbinom": (
        "y ~ nbinom(s, expit(x))",
        COUNTS,
        lambda x, y: stats.nbinom.logpmf(y, S, special.expit(x)),
    ),
    "binom": (
        "y ~ dbinom(5, expit(x))",
        COUNTS,
        lambda x, y: stats.binom.logpmf(y, 5, special.expit(x)),
    ),
    "bern": ("y ~ bern(pnorm(x))", BINARY, lambda x, y: stats.bernoulli.logpmf(y, special.ndtr(x))),
    "beta": (
        "y ~ beta(s * exp(x), s)",
        [0.2, 0.7, 0.5, 0.1],
        lambda x, y: stats.beta.logpdf(y, S * np.exp(x), S),
    ),
    "named categories": (CATEGORIES + "y ~ c(p0 = 0, p1 = 1, 2)", [0, 2, 1, 1], categories),
    "numbered": (CATEGORIES + "y ~ c(p0, p1)", [1, 3, 2, 2], lambda x, y: categories(x, y - 1)),
    "t": (
        "x ~ add(1.5) + dt(s)",
        REAL,
        lambda x, y: stats.t.logpdf(y, S, x, 1.5) + LOG_2_PI / 2,
    ),
    "log t": (
        "y <- exp(x); y ~ lnorm(1.5) + dt(s)",
        np.exp(REAL),
        lambda x, y: stats.t.logpdf(np.log(y), S, x, 1.5) - np.log(y) + LOG_2_PI / 2,
    ),
    "markov": ("y ~ bern(expit(x + s * lag0(DV)))", BINARY, markov),
    "ll": (
        "r <- exp(x); ll(y) ~ log(r) - r * DV",
        [0.2, 3, 1, 0.7],
        lambda x, y: stats.expon.logpdf(y, scale=np.exp(-x)),
    ),
    "ll on some rows": ("x ~ add(s) + ll(log(phi((DV - x) / s)), when = t > 2)", REAL, flagged),
}


def unfilled(line, subjects=1, ini=INI, control=""):
    return problem_of(ini, LINEAR + line, population(samples(T, DV=np.nan), subjects), control)


def subject(line, dv, control=""):
    rows = [{"TIME": t, "DV": y} for t, y in zip(T, dv, strict=True)]
    return problem_of(INI, LINEAR + line, rows, control)


def ofv(problem):
    return fit(problem, FitJob(evaluate_only=True)).ofv


@pytest.mark.parametrize("name", CASES)
def test_the_ofv_is_laplaces_by_default_and_the_integral_with_saem(name):
    line, dv, density = CASES[name]

    def data(eta):
        return -2 * density(0.4 - 0.2 * T + eta, np.array(dv)).sum()

    mode = optimize.minimize_scalar(lambda e: data(e) + e * e / OMEGA, (-0.5, 0.5), tol=1e-12)
    curvature = (data(mode.x + 1e-3) - 2 * data(mode.x) + data(mode.x - 1e-3)) / 1e-6
    assert ofv(subject(line, dv)) == pytest.approx(
        mode.fun + np.log1p(OMEGA * curvature / 2), abs=1e-5
    )
    eta = np.linspace(-4, 4, 81)
    heights = np.exp([-data(e) / 2 for e in eta]) * stats.norm.pdf(eta, 0, OMEGA**0.5)
    integral = -2 * np.log(integrate.trapezoid(heights, eta))
    assert ofv(subject(line, dv, 'est <- "saem"')) == pytest.approx(integral, abs=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_that_of_the_ofv(name):
    problem = subject(*CASES[name][:2])
    objective = Objective(problem, Parameters(problem.model, FitJob()))
    start = objective.parameters.start
    exact = objective(start).scores.sum(axis=0)
    steps = 1e-4 * np.eye(len(start))
    differences = [(objective(start + h).ofv - objective(start - h).ofv) / 2e-4 for h in steps]
    assert exact == pytest.approx(differences, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_numpy_module_has_each_density(name):
    line, dv, density = CASES[name]
    module, dv = module_of(subject(line, dv).model), np.array(dv)
    x = module.THETAS | {"e": 0.2, "t": T, "DV": dv, "previous_DV": np.append(np.nan, dv[:-1])}
    left_out = LOG_2_PI / 2 * {"t": 1, "log t": 1, "ll on some rows": T <= 2}.get(name, 0)
    (found,) = module.log_likelihood(x).values()
    assert found == pytest.approx(density(0.6 - 0.2 * T, dv) - left_out)


@pytest.mark.parametrize("name", CASES)
def test_each_line_is_written_as_it_reads(name):
    model = read_spec(f"ini({{{INI}}})\nmodel({{{LINEAR + CASES[name][0]}}})").model
    assert read_spec(model_text(model)).model == model


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("ll")])
def test_simulated_data_have_a_score_of_zero_at_the_truth(name):
    design = unfilled(CASES[name][0], 1500, INI.replace(f"e ~ {OMEGA}", "e ~ fix(0)"))
    dv = Simulator(design, (), {})(np.random.default_rng(3)).dv
    problem = with_events(design, dv=dv, scored=True)
    parameters = Parameters(problem.model, FitJob())
    scores = Objective(problem, parameters)(parameters.start).scores
    assert (np.abs(scores.sum(axis=0)) <= 3.5 * np.sqrt((scores**2).sum(axis=0))).all()


@pytest.mark.parametrize("est", ["laplace", "saem"])
def test_a_binary_response_is_fitted_beside_its_concentrations(est):
    ini = "tcl <- 0.7; tv <- 3; eta.cl ~ 0.1; p.sd <- 0.1; b0 <- -2; b1 <- 0.8"
    model = "cl <- exp(tcl + eta.cl); v <- exp(tv); cp <- linCmt(); cp ~ prop(p.sd); "
    rows = [dose(), *(samples([t], DVID=k)[0] for t in (1, 6, 12, 24) for k in (1, 2))]
    control = f'est <- "{est}"; nBurn <- 40; nEm <- 40'
    line = "ae ~ bern(expit(b0 + b1 * cp))"
    problem = simulated(problem_of(ini, model + line, population(rows, 150), control))
    result = fit(problem, FitJob(start={"tcl": 0.2, "b0": 0, "b1": 0.1}))
    assert result.status == "converged"
    assert result.estimates == pytest.approx(problem.model.start, rel=0.25)
    assert result.aic == pytest.approx(result.ofv + 600 * LOG_2_PI + 12)
    found, binary = residuals(problem, FitJob(), result), problem.table.events["endpoint"] == 1
    for name in ("IWRES", "CWRES", "NPDE"):
        assert np.isnan(found[name][binary]).all()
        assert np.nanstd(found[name]) == pytest.approx(1, abs=0.2)


def test_an_outcome_that_is_all_but_impossible_keeps_its_likelihood():
    assert ofv(subject("y ~ bern(expit(100 + 0 * x))", BINARY)) == pytest.approx(400)


def test_a_certain_outcome_adds_nothing_and_an_impossible_one_is_infeasible():
    line = "y ~ pois(exp(x) * (t != 2))"
    others = with_events(subject(line, COUNTS), scored=T != 2)
    assert ofv(subject(line, COUNTS)) == pytest.approx(ofv(others))
    result = fit(subject(line, [1, 1, 1, 1]), FitJob())
    assert (result.status, result.ofv) == ("failed", None)
    assert "at line 3" in result.message


@pytest.mark.parametrize(
    ("line", "dv", "words"),
    [
        ("y ~ pois(exp(x))", [1, -2, 0, 0], "line 3.*whole number"),
        ("y ~ pois(exp(x))", [1, 2, 0.5, 0], "line 4.*whole number"),
        ("y ~ binom(3, expit(x))", [1, 2, 3, 4], "line 5.*from 0 to n"),
        ("y ~ beta(s, exp(x))", [0.5, 1, 0.5, 0.5], "line 3.*below 1"),
        (CATEGORIES + "y ~ c(p0, p1)", [1, 0, 2, 3], "line 3.*among 1, 2, 3"),
        (CATEGORIES + "y ~ c(p0 = 0, p1 = 1)", BINARY, "line 2.*sum to 1"),
        ("y ~ c(0.7, expit(x))", [1, 1, 2, 3], "line 2.*sum to 1"),
        ("y ~ bern(x)", BINARY, "probability from 0 to 1.*-0.2 for line 4"),
        ("y ~ pois(x, s)", COUNTS, r"pois\(lambda\)"),
        ('y ~ pois(x * "a")', COUNTS, "line 2.*text, not a number"),
        ("y ~ poiss(x)", COUNTS, "pois"),
        ("y ~ c(x = 1, s = 1, 2)", COUNTS, "number of its own"),
        ("x ~ add(s) + ll(x)", COUNTS, "which rows"),
        ("ll(y) ~ x * lag(a)", COUNTS, "previous DV"),
        ("d/dt(z) <- DV; ll(y) ~ x * z", COUNTS, "cannot depend on DV"),
    ],
)
def test_what_a_family_cannot_take_is_refused_with_its_line(line, dv, words):
    with pytest.raises(Refusal, match="(?s)" + words):
        subject(line, dv)


def test_censoring_a_first_order_method_and_drawing_from_ll_are_refused():
    with pytest.raises(Refusal, match="cannot take CENS"):
        with_events(subject("y ~ pois(exp(x))", COUNTS), censored=1)
    with pytest.raises(Refusal, match="focei needs normal residuals"):
        subject("y ~ pois(exp(x))", COUNTS, 'est <- "focei"')
    with pytest.raises(Refusal, match="y cannot be simulated"):
        Simulator(subject(*CASES["ll"][:2]), (), {})
