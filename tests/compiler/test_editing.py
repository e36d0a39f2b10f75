from math import exp, log

import pytest
from model_texts import model_of, run
from scipy.special import expit, logit

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Theta
from covaria.compiler.model.edit import with_start, with_term, with_thetas
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.model.parameters import back_transform, eta_of
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.printer import statement_text

TERM = 0.3 * log(90 / 70)


def model_with(statements):
    return model_of("a <- 0.7; e ~ 0.1", f"{statements}\ny <- p + 0 * a * e; y ~ add(1)")


def related(model, parameter="p"):
    model = with_term(model, parameter, parse_expression("b * log(wt / 70)"))
    model = with_thetas(model, [Theta("b", 0.3)])
    assert read_spec(model_text(model)).model == model
    return model


@pytest.mark.parametrize("x", [0, 1])
@pytest.mark.parametrize(
    "statements",
    [
        "p <- exp(a + e)",
        "p <- a",
        "p <- a + e",
        "p <- a / exp(e)",
        "p <- -exp(a) + 5",
        "p <- exp(a)^2",
        "p <- exp(a + e) * expit(x)",
        "p <- a * expit(x)",
        "p <- ifelse(x, exp(a), 2)",
        "if (x) p <- exp(a + e) else p <- 2",
        "p <- exp(a); if (x) p <- p * 2; p <- p * exp(e) / 3",
        "p <- exp(a); if (x) p <- 3",
        "p <- exp(a); if (x) p <- p + 2",
        "p <- exp(a); p <- p * p",
        "p <- exp(a); p <- p / (1 + p)",
        "p <- exp(a); old <- p; p <- 2 * old",
        "p <- exp(a); old <- p; p <- p * old",
        "p <- 1; if (p > 1.01) p <- 5",
        "p <- 1; z <- 1; if (p > 1.01) z <- 5; p <- p * z",
    ],
)
def test_a_term_multiplies_the_final_value(statements, x):
    model = model_with(statements)
    expected = run(model, x=x)["p"] * exp(TERM)
    assert run(related(model), x=x, wt=90)["y"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("value", "top"),
    [
        ("expit(a + e)", 1),
        ("expit(a)", 1),
        ("100 * expit(a)", 100),
        ("expit(a + e, 0, 5)", 5),
        ("1 / (1 + exp(-(a + e)))", 1),
        ("exp(a + e) / (exp(a + e) + 1)", 1),
    ],
)
def test_a_term_goes_inside_the_expit(value, top):
    model = model_with(f"p <- {value}")
    expected = top * expit(logit(run(model)["p"] / top) + TERM)
    assert run(related(model), wt=90)["p"] == pytest.approx(expected)


def test_the_term_stands_beside_the_eta():
    model = related(model_with("p <- exp(a) * (WT / 70)^0.75 * exp(e) / 2"))
    assert model.covariates == ("WT",)
    assert statement_text(model.statements[0]) == (
        "p <- exp(a) * (WT / 70)^0.75 * exp(e + b * log(WT / 70)) / 2"
    )


def test_a_column_is_not_captured_by_a_variable_of_its_name():
    model = related(model_with("wt <- 1; p <- wt"))
    assert run(model, WT=90)["p"] == pytest.approx(exp(TERM))


def test_a_theta_that_lincmt_reads_takes_a_term_and_keeps_its_name():
    model = related(model_of("cl <- 2; v <- 10", "linCmt() ~ add(1)"), "cl")
    assert list(model.start) == ["cl", "v", "b"]
    assert run(expanded(model), central=5, wt=90)["d/dt(central)"] == pytest.approx(-exp(TERM))


def test_bioavailability_takes_a_term_through_its_variable():
    model = model_of("a <- 0.5", "bio <- a; d/dt(x) <- -x; f(x) <- bio; x ~ add(1)")
    assert run(related(model, "bio"), x=1, wt=90)["f(x)"] == pytest.approx(0.5 * exp(TERM))


@pytest.mark.parametrize(
    ("statements", "parameter", "words"),
    [
        ("p <- 1", "P", "Did you mean p"),
        ("d/dt(x) <- 1; p <- x", "p", "depends on the states"),
        ("cl <- 1; v <- 1; p <- linCmt()", "p", "depends on the states"),
        ("p <- 1; half <- 2 * p", "half", "no effect"),
        ("k <- 1; z <- k; k <- k + 1; p <- z * k", "k", "used, and then changed"),
    ],
)
def test_refusals(statements, parameter, words):
    with pytest.raises(Refusal, match=words):
        related(model_with(statements), parameter)


def test_new_estimates_become_the_start():
    model = model_of("a <- c(0, 1); e + f ~ c(1, 0.1, 1)", "y <- a + e + f; y ~ add(1)")
    moved = with_start(model, {"a": 2, "e:f": -0.5, "f": 3, "other": 9})
    assert moved.thetas == (Theta("a", 2, 0),)
    assert moved.omegas[0].start == ((1, -0.5), (-0.5, 3))


@pytest.mark.parametrize(
    ("statements", "natural"),
    [
        ("y <- exp(e + a - 1) * wt", exp(0.7)),
        ("l <- a + e; y <- exp(l)", exp(0.7)),
        ("y <- expit(a + e, 1, 5)", 1 + 4 * expit(0.7)),
        ("y <- 1 / (1 + exp(-(a + e)))", expit(0.7)),
        ("y <- a * exp(e)", 0.7),
        ("y <- exp(e + a * wt)", 0.7),
        ("y <- exp(e - a)", 0.7),
        ("y <- exp(a + e) * a", 0.7),
    ],
)
def test_back_transforms(statements, natural):
    model = model_of("a <- 0.7; e ~ 1", statements + "; y ~ add(1)")
    assert back_transform(model, "a").apply(0.7) == pytest.approx(natural)


def test_a_parameter_has_its_own_eta_or_the_one_it_inherits():
    model = model_of(
        "e1 ~ 1; e2 ~ 1; iov ~ 1 | occ",
        "a <- exp(e1 + iov); b <- a * exp(e2); c <- 2 * a; d <- 1; y <- b * c * d; y ~ add(1)",
    )
    assert [eta_of(model, name) for name in "abcdy"] == ["e1", "e2", "e1", None, None]


def test_a_relation_may_act_on_a_standard_deviation_that_reads_the_prediction():
    model = model_of("a <- 0.2", "d/dt(x) <- -x; cp <- x / 2; w <- a * cp; cp ~ add(w)")
    edited = with_term(model, "w", parse_expression("log(WT)"))
    assert run(edited, x=10, WT=3)["w"] == pytest.approx(0.2 * 5 * 3)
    with pytest.raises(Refusal, match="cp depends on the states"):
        with_term(model, "cp", parse_expression("log(WT)"))
