import pytest
from model_texts import model_of

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.describe import describe
from covaria.compiler.text.printer import statement_text
from covaria.compiler.text.syntax import Name, Number

A, Y, ONE = Name("a"), Name("y"), Number(1)


def checked(statements):
    return model_of("a <- 1", statements + "\ny ~ add(a)")


def test_states_follow_their_d_dt_lines():
    model = checked("y <- z; z(0) <- 1; if (t > 1) d/dt(x) <- -x; d/dt(z) <- d/dt(x); d/dt(x) <- 0")
    assert (model.states, model.covariates) == (("x", "z"), ())


def test_targets_and_columns_get_one_spelling():
    model = checked('d/dt(y) <- WT + wt + TIME; lag(y) <- "f" == Sex; F(y) <- SEX %in% "m"')
    assert model.covariates == ("Sex", "WT")
    assert list(map(statement_text, model.statements)) == [
        "d/dt(y) <- WT + WT + time",
        'alag(y) <- Sex == "f"',
        'f(y) <- Sex %in% c("m")',
    ]


@pytest.mark.parametrize(
    ("statements", "covariates"),
    [
        ("lambda <- 1; S <- lambda; gamma <- gamma(S); y <- gamma", ()),
        ("if (x > 1) y <- 1 else if (x > 0) y <- 2 else y <- 3", ("x",)),
        ("y <- 1; if (x) { z <- 2; y <- y * z }", ("x",)),
        ("wt <- WT / 70; y <- wt", ("WT",)),
        ("d/dt(y) <- -y; f(y) <- exp(-tad(y))", ()),
        ("d/dt(y) <- -y; z <- y; z <- 2; f(y) <- z", ()),
    ],
)
def test_accepted(statements, covariates):
    assert checked(statements).covariates == covariates


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        ("prop(a) + add(1)", {"add": ONE, "prop": A}),
        ("add(1) + prop(a) + combined1()", {"add": ONE, "prop": A, "combined1": True}),
        ("pow(a, 1)", {"prop": A, "power": ONE}),
        ("lnorm(a)", {"add": A, "transform": "lnorm"}),
        ("add(a) + yeoJohnson(1)", {"add": A, "transform": "yeoJohnson", "transform_args": (ONE,)}),
        ("logitNorm(a)", {"add": A, "transform": "logitNorm", "transform_args": (Number(0), ONE)}),
    ],
)
def test_error_models(error, fields):
    assert model_of("a <- 1", f"y <- t; y ~ {error} | cp").endpoints == (
        Endpoint("cp", Y, **fields),
    )


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("if (x) y <- 1", "y is set in one branch only"),
        ("if (x) z <- 1 else y <- z", "z is set in one branch only"),
        ("y <- z; z <- 1", "z is read before it is set"),
        ("y <- exq(1)", "Did you mean exp"),
        ("y <- exp(1, 2)", "takes 1 argument"),
        ("y <- transit(3, 2)", r"transit\(\) is not supported"),
        ("dvid(1); y <- 1", r"dvid\(\) is not supported"),
        ('y <- "a"', "is text"),
        ('z <- 1; y <- z == "a"', "z is not a data column"),
        ("y <- is.na(a)", "a is not a data column"),
        ('y <- x %in% c(1, "a")', "vector of numbers"),
        ("y <- NA", "NA is not supported"),
        ("t <- 1", "reserved"),
        ("a <- 2; y <- a", "replaces it before it is read"),
        ("d/dt(y) <- 1; y <- 2", "is a state"),
        ("d/dt(depot) <- 1; f(depto) <- 1", "Did you mean depot"),
        ("y <- tad(x)", "x is not a state"),
        ("y <- 1; log(y) <- 1", "cannot be assigned"),
        ("d/dt(y) <- 1; z <- 2 * y; alag(y) <- z", r"alag\(y\) depends on a state"),
        ("d/dt(y) <- 1; if (y > 1) y(0) <- 1", r"y\(0\) depends on a state"),
        ("cl <- 1; v <- 1; y <- linCmt(); f(central) <- y", "depends on a state"),
        ("z <- 1; z ~ add(a); z <- 2; y <- z", "z changes after the endpoint on line 5"),
        ("y <- 1; if (x) y ~ add(a)", "inside `if`"),
        ("y <- 1; y ~ prop(a)", "two endpoints named y"),
        ("yy <- 1", "prediction y is not defined"),
        ("y <- 1; y ~ gamma(a)", r"gamma\(a\) is not a supported error model"),
        ("y <- 1; y ~ add(a) + lnorm(a)", "conflicts"),
        ("y <- 1; y ~ boxCox(a)", "no standard deviation"),
        ("y <- 1; y ~ logitNorm(a, 2, 1)", "in order"),
        ("y <- 1; log(y) ~ a", r"log\(y\) is not supported"),
    ],
)
def test_refusals(statements, words):
    with pytest.raises(Refusal, match=words) as refusal:
        checked(statements)
    assert refusal.value.at.line in (5, 6)


def test_an_unused_name_is_shown_beside_its_misspelling():
    with pytest.raises(Refusal, match=r"(?s)line 2: tcl .* tlc"):
        model_of("tcl <- 1", "y <- exp(tlc); y ~ add(1)")


def test_a_parameter_cannot_be_a_state():
    with pytest.raises(Refusal, match="line 2: a is both a parameter and a state"):
        checked("d/dt(a) <- 1")


def test_a_negative_standard_deviation_is_refused():
    with pytest.raises(Refusal, match="standard deviation"):
        model_of("a <- -1", "y <- t; y ~ add(a)")


def test_the_description_gives_structure_and_numbers():
    model = model_of(
        "ka <- fix(1); cl <- 1; v2 <- 1; v3 <- 1; q <- 1; e ~ 1 | occ",
        "cp <- linCmt(); d/dt(pd) <- cp * wt; pd(0) <- e; cp ~ prop(1); pd ~ add(1)",
    )
    assert describe(model) == {
        "structure": "linCmt(): two compartments with first-order absorption, from ka, cl, v2, v3, "
        "q (central volume v2), and 1 differential equation",
        "compartments": "1 depot, 2 central, 3 peripheral1, 4 pd",
        "dosing": "pd(0)",
        "thetas": "ka (fixed), cl, v2, v3, q",
        "etas": "e (between occasions of occ)",
        "covariates": "wt",
        "endpoints": "cp ~ prop(1) (DVID 1, CMT 5); pd ~ add(1) (DVID 2, CMT 4)",
    }
