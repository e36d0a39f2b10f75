"""Generated code: every function's value and derivative, the cache, and the listing."""

import numpy as np
import pytest
from pk_problems import ORAL, ORAL_INI, dose, predicted, problem_of, samples
from scipy import special

from covaria.compiler.cache import cached
from covaria.compiler.native.listing import listing
from covaria.compiler.text.functions import FUNCTIONS
from covaria.runtime.estimate.predictions import Predictor

OF_ONE = [name for name, f in FUNCTIONS.items() if 1 in f.arities and f.value]
FORMULAS = {f"{name}(x)": FUNCTIONS[name].value for name in OF_ONE} | {
    "x^x": lambda x: x**x,
    "-x^2": lambda x: -(x**2),
    "x^-3": lambda x: x**-3,
    "log(x, 3)": lambda x: np.log(x) / np.log(3),
    "max(x, 0.5, 0.1) - min(2 * x, 1)": lambda x: max(x, 0.5) - min(2 * x, 1),
    "expit(x, 2, 5) + logit(x, -1, 3)": lambda x: (
        2 + 3 * special.expit(x) + np.log((x + 1) / (3 - x))
    ),
    "(10 * x) %% 4": lambda x: 10 * x % 4,
    "ifelse(x > 0.5 && !(x >= 1) || x == 7, x, log(0.5 - x))": lambda x: (
        x if x > 0.5 else np.log(0.5 - x)
    ),
    "x * (t %in% c(2, 1))": lambda x: x,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_values_and_slopes_of_the_language(formula):
    model = f"x <- start + e; y <- {formula}; y ~ add(a)"
    problem = problem_of("start <- 0; e ~ 1; a <- 1", model, samples([1]))
    truth = FORMULAS[formula]
    for x in (0.33, 0.71):
        residual, _, slope = Predictor(problem, (), {}).linearised(np.array([[x]]))[0]
        assert 1 - residual == pytest.approx(truth(x), abs=1e-12)
        assert -slope == pytest.approx((truth(x + 1e-6) - truth(x - 1e-6)) / 2e-6, abs=1e-7)


def test_any_name_or_text_is_only_data():
    level = '"); system("x'
    model = (
        "gamma <- lambda; define <- gamma; if (G == '" + level + "') define <- 7; define ~ add(S)"
    )
    rows = samples([1], G=level) + samples([2], G="other")
    assert predicted(problem_of("lambda <- 2; S <- 1", model, rows)).tolist() == [7, 2]


def test_starting_values_are_not_code():
    first, second = (
        problem_of(ORAL_INI + f"a <- {a}", ORAL + "linCmt() ~ add(a)", [dose(), *samples()])
        for a in (1, 2)
    )
    assert first.code_hash == second.code_hash


def test_the_listing_uses_the_models_names():
    problem = problem_of(ORAL_INI + "a <- 1", ORAL + "linCmt() ~ add(a)", [dose(), *samples()])
    assert "cl <- exp((tcl + eta.cl))" in listing(problem.model)


def test_a_damaged_cache_entry_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("COVARIA_CACHE", str(tmp_path))
    assert cached("entry", lambda: b"code") == cached("entry", lambda: b"unused") == b"code"
    (tmp_path / "entry").write_bytes((tmp_path / "entry").read_bytes()[:-1])
    assert cached("entry", lambda: b"rebuilt") == b"rebuilt"
