"""What nlmixr2's users write beyond the plain language."""

import math
import re

import numpy as np
import pytest
from model_texts import model_of, run, spec_of
from pk_problems import dose, predicted, problem_of, samples
from scipy.stats import gamma

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Theta
from covaria.compiler.model.describe import describe
from covaria.compiler.model.writing import model_text
from covaria.compiler.native.layout import STANDARDISED
from covaria.compiler.spec import read_spec
from covaria.runtime.estimate.predictions import Predictor

ODES = "d/dt(gut) <- -gut; d/dt(blood) <- gut; y <- blood"


def checked(statements):
    model = model_of("a <- 1", statements + "\ny ~ add(a)")
    assert read_spec(model_text(model)).model == model
    return model


def test_notes_around_the_blocks_have_no_effect():
    blocks = spec_of("a <- 1", "y <- t; y ~ add(a)")
    notes = '"A title"\ndosing <- "gut"\ncovariateData <- list(WT = list(units = "kg"))\n'
    notes += 'depends <- c("WT"); ddmore_id <- paste("DD", 1L, sep = ""); replicate_of <- NULL\n'
    pasted = f"library(nlmixr2)\nf <- function() {{\n{notes}{blocks}}}"
    assert read_spec(pasted.replace("add(a)", "add(a) + dnorm()")).model == read_spec(blocks).model
    with pytest.raises(Refusal, match=r"line 1: source\(\) holds no block"):
        read_spec(f'source("more.R")\n{blocks}')
    with pytest.raises(Refusal, match="covsInterpolation is set outside"):
        read_spec(f'f <- function() {{\ncovsInterpolation <- "nocb"\n{blocks}}}')


def test_a_modelled_time_is_a_variable_at_which_the_solver_stops():
    model = "mtime(change) <- 2 * a; d/dt(x) <- ifelse(t < change, -0.1, -0.5) * x; x ~ add(1)"
    problem = problem_of("a <- 1.25", model, [dose(), *samples((1, 4))])
    np.testing.assert_allclose(predicted(problem), 100 * np.exp([-0.1, -1.0]), rtol=1e-6)


@pytest.mark.parametrize("line", ["e ~ 0", "e ~ sd(0)", "e ~ 0 | occ", "k + e ~ c(0.1, 0, 0)"])
def test_an_eta_of_variance_zero_is_switched_off(line):
    model = model_of(f"a <- 1; {line}", f"y <- e + {'k' if 'k' in line else 1}; y ~ add(a)")
    assert "e" not in model.etas and Theta("e", 0.0, fixed=True) in model.thetas


def test_halves_round_away_from_zero_as_in_rxode2():
    values, expected = [0.5, 2.5, -2.5, 0.49999999999999994, 1.4], [1, 3, -3, 0, 1]
    rows = [row for x in values for row in samples([1], X=x)]
    problem = problem_of("a <- 1", "y <- round(X); y ~ add(a)", rows)
    assert predicted(problem).tolist() == expected
    assert [
        model_of(f"a <- round({x})", "y <- a; y ~ add(1)").start["a"] for x in values
    ] == expected


@pytest.mark.parametrize(
    ("lines", "numbers"),
    [
        ("y ~ add(a) | blood; z ~ add(a) | gut", [2, 1]),
        ("y ~ add(a) | blood; z ~ add(a)", [2, 3]),
        ("z ~ add(a); blood ~ add(a)", [3, 2]),
    ],
)
def test_an_endpoint_named_after_a_state_takes_its_number(lines, numbers):
    rows = [dose(CMT=1), *(row for cmt in numbers for row in samples([1], CMT=cmt))]
    problem = problem_of("a <- 1", f"{ODES}; z <- gut; {lines}", rows)
    assert problem.table.events["endpoint"][1:].tolist() == [0, 1]
    assert re.findall(r"CMT (\d)", describe(problem.model)["endpoints"]) == list(map(str, numbers))


def test_a_number_past_the_last_compartment_is_refused_where_counting_is_ambiguous():
    rows = [dose(CMT=1), *samples([1], CMT=3), *samples([1], CMT=4)]
    with pytest.raises(Refusal, match=r"CMT \(2 blood, 3 y\)"):
        problem_of("a <- 1", f"{ODES}; blood ~ add(a); y ~ add(a)", rows)


def test_combined1_grows_with_the_size_of_a_negative_prediction():
    model = "y <- -t; y ~ add(a) + prop(0.5) + combined1()"
    problem = problem_of("a <- 1", model, samples([2, 4], DV=0.0))
    iwres = Predictor(problem, (), {}).rows(np.zeros((1, 0)))[:, STANDARDISED]
    np.testing.assert_allclose(iwres, [2 / 2, 4 / 3])


@pytest.mark.parametrize(
    ("statements", "states"),
    [
        (f"cmt(blood); {ODES}", ("blood", "gut")),
        (f"cmt(gut); cmt(blood); {ODES}; cmt(y)", ("gut", "blood")),
        ("cl <- 1; v <- 1; cmt(central); y <- linCmt(); cmt(y)", ("central",)),
        (f"cl <- 1; v <- 1; z <- linCmt(); cmt(blood); {ODES}", ("central", "blood", "gut")),
    ],
)
def test_cmt_lines_number_the_states(statements, states):
    assert checked(statements).states == states


@pytest.mark.parametrize(
    "statements",
    [
        f"cmt(y); {ODES}",
        f"{ODES}; cmt(urine)",
        f"{ODES}; z <- gut; z ~ add(a); cmt(y)",
        "ka <- 1; cl <- 1; v <- 1; cmt(central); y <- linCmt()",
    ],
)
def test_cmt_lines_that_would_number_otherwise_are_refused(statements):
    with pytest.raises(Refusal, match=r"line 5: cmt\(\) cannot give"):
        checked(statements)


@pytest.mark.parametrize(
    ("statements", "given", "expected"),
    [
        ("WT <- WT / 70; WT <- WT + 1; y <- WT", {"wt": 35}, 1.5),
        ("if (is.na(wt)) wt <- 70; y <- wt", {"WT": math.nan}, 70),
        ("if (is.na(wt)) wt <- 70; y <- wt", {"WT": 50}, 50),
        ("if (LB == 1) { WT <- WT / 2; WT <- WT - 1 }; y <- WT", {"LB": 1, "wt": 50}, 24),
        ("if (LB == 1) WT <- WT / 2; y <- WT", {"LB": 0, "wt": 50}, 50),
    ],
)
def test_a_column_is_recoded_under_its_own_name(statements, given, expected):
    model = checked(statements)
    assert set(model.covariates) == set(given) and run(model, **given)["y"] == expected


@pytest.mark.parametrize(
    "recoding",
    [
        'SEX <- ifelse(SEX == "m", 1, 2)',
        'if (SEX == "m") SEX <- 1 else if (SEX == "f") SEX <- 2 else SEX <- 3',
    ],
)
def test_a_factor_is_recoded_under_its_own_name(recoding):
    rows = samples([1], SEX="m") + samples([2], SEX="f")
    problem = problem_of("a <- 1", f"{recoding}; y <- SEX; y ~ add(a)", rows)
    assert predicted(problem).tolist() == [1, 2]


def test_transit_delivers_a_gamma_distributed_dose():
    model = "d/dt(x) <- transit(n, mtt, 0.8); f(x) <- 0; x ~ add(1)"
    times = np.array([1, 2.5, 3, 6, 100])
    rows = [*samples(times[:1]), dose(2, 20), *samples(times[1:])]
    expected = 0.8 * 20 * gamma.cdf(times - 2, 3.5, scale=1.5 / 3.5)
    problem = problem_of("n <- 2.5; mtt <- 1.5", model, rows)
    np.testing.assert_allclose(predicted(problem), expected, rtol=1e-5)


@pytest.mark.parametrize(("n", "mtt"), [(0.5, 30), (3, 2), (60, 40)])
def test_transit_delivers_all_of_doses_that_overlap(n, mtt):
    model = "d/dt(x) <- 0.5 * a * transit(n, mtt); f(x) <- 0; alag(x) <- 1; x ~ add(1)"
    times = np.array([5, 13, 30, 45, 70, 900])
    rows = [dose(0, 20, ADDL=3, II=12), dose(0, 20), *samples(times)]
    expected = 20 * gamma.cdf(times[:, None] - [1, 1, 13, 25, 37], n + 1, scale=mtt / (n + 1))
    problem = problem_of(f"n <- {n}; mtt <- {mtt}; a <- 2", model, rows)
    np.testing.assert_allclose(predicted(problem), expected.sum(axis=1), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "rate", ["sqrt(transit(3, 2))", "x * transit(3, 2)", "sumDoses(exp(-tad()))"]
)
def test_an_input_that_cannot_be_summed_over_doses_is_refused(rate):
    with pytest.raises(Refusal, match=r"line 2: .*doses"):
        problem_of("", f"d/dt(x) <- {rate}; f(x) <- 0; x ~ add(1)", [dose(), *samples()])


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("d/dt(y) <- transit(3, 2)", r"(?s)count twice.*Add f\(y\) <- 0"),
        ("d/dt(y) <- transit(3); f(y) <- 0", "these arguments"),
        ("d/dt(y) <- transit(transit(3, 2), 2); f(y) <- 0", "these arguments"),
    ],
)
def test_transit_refusals(statements, words):
    with pytest.raises(Refusal, match=words):
        checked(statements)
