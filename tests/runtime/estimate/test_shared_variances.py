"""Etas that share a covariance, and residual errors that are given as variances."""

import pytest
from pk_problems import dose, population, problem_of, samples, simulated

from covaria.compiler.errors import Refusal
from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob

ROWS = [dose(OCC=1), *samples((1, 4, 11), OCC=1), dose(12, OCC=2), *samples((13, 16, 23), OCC=2)]
INI = "tcl <- 0.7; tv <- 3; k1 + k2 ~ c(0.1, 0.02, 0.05)"
MODEL = "cl <- exp(tcl + {}); v <- exp(tv + {}); linCmt() ~ {}"
SAME = MODEL.format("ifelse(OCC == 1, k1, k3)", "ifelse(OCC == 1, k2, k4)", "{}")


def fitted(ini, model, table=None):
    problem = problem_of(ini, model, population(ROWS, 12))
    problem = simulated(problem) if table is None else problem.with_table(table)
    return problem.table, fit(problem, FitJob())


def test_same_blocks_chosen_by_a_column_are_occasions_and_a_variance_is_a_squared_sd():
    table, occasions = fitted(f"{INI} | OCC; b <- 0.2", MODEL.format("k1", "k2", "prop(b)"))
    ini = f"{INI}; k3 + k4 ~ same(k1); s <- c(0, 0.04)"
    _, same = fitted(ini, SAME.format("prop(sqrt(s))"), table)
    assert same.ofv == pytest.approx(occasions.ofv, abs=1e-3)
    assert same.estimates["k1:k2"] == pytest.approx(occasions.estimates["k1:k2"], abs=1e-3)
    assert same.estimates["s"] == pytest.approx(occasions.estimates["b"] ** 2, rel=1e-2)


def test_same_is_written_back_and_must_name_a_block_of_its_size():
    text = f"ini({{{INI}; k3 + k4 ~ same(k1)}})\nmodel({{{SAME.format('add(1)')}}})"
    model = read_spec(text).model
    assert read_spec(model_text(model)).model == model
    with pytest.raises(Refusal, match="no block to repeat"):
        read_spec(text.replace("same(k1)", "same(k2)"))
