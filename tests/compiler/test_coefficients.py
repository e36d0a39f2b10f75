import pytest

from covaria.compiler.model.coefficients import coefficients, parameters_reading
from covaria.compiler.spec import read_spec


@pytest.mark.parametrize(
    ("lines", "thetas", "parameters"),
    [
        ("cl <- exp(a + b * log(WT / 70) + e)", {"b"}, ["cl"]),
        ("cl <- exp(a + 0.75 * log(WT / 70) + e) + b", set(), ["cl"]),
        ("w <- WT / 70; tv <- a * w^b; cl <- tv * exp(e)", {"b"}, ["cl"]),
        ("tv <- a; if (WT > 70) tv <- b; cl <- tv * exp(e)", {"b"}, ["cl"]),
        ("cl <- a * exp(e) * WT / (b + WT)", {"a", "b"}, ["cl"]),
        ("w <- (WT / 70)^b; cl <- a * w * exp(e); q <- 2 * w; k <- k + q / cl", {"b"}, ["cl", "q"]),
        ("slope <- b; age <- slope * (WT - 70); cl <- a * exp(age + e)", {"b"}, ["cl"]),
        ("cl <- a * exp(e); f(x) <- 1 + b * WT", {"b"}, ["f(x)"]),
        ("cl <- a * exp(e); share <- expit(b * WT); f(x) <- share", {"b"}, ["share"]),
        ("c <- a * exp(e); cl <- c * WT^b", {"b"}, ["cl"]),
        ("cl <- a * exp(e); k <- b * WT * x", {"b"}, []),
    ],
)
def test_what_a_covariate_does_is_found_however_it_is_written(lines, thetas, parameters):
    model = read_spec(
        "ini({ a <- 1; b <- 1; e ~ 1; s <- 1 })\n"
        f"model({{ k <- 1; {lines}; ke <- k * cl / 9; d/dt(x) <- -ke * x; x ~ add(s) }})"
    ).model
    assert set(coefficients(model)) == thetas
    assert parameters_reading(model, "WT") == parameters
