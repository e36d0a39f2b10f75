"""Shapes that replace one another, and shapes written as whole factors, as in PsN."""

import numpy as np
import pytest
from made_up_search import moves, scope_of, search, table_of, texts
from scipy.stats import chi2

from covaria.compiler.errors import Refusal
from covaria.compiler.text.arrays import evaluate_arrays

LADDER = 'list(var = "v", covar = "wt", shapes = c(%s)); shapeOrder <- "%s"\n'
THREE = '"proportional", "hockey", "power"'


def gains(linear, hockey, power):
    halves = {"wt_hockeyLow_v": hockey / 2, "wt_hockeyHigh_v": hockey / 2}
    return {"wt_proportional_v": linear, "wt_power_v": power} | halves


def steps(result):
    return [
        (c.phase, c.step, c.relation.shape, c.df, round(c.delta_ofv)) for c in result.candidates
    ]


def test_a_later_shape_is_tested_against_the_one_that_is_in():
    result = search(LADDER % (THREE, "sequential"), gains(20, 25, 0))
    assert steps(result) == [
        ("forward", 1, "proportional", 1, 20),
        ("forward", 2, "hockey", 1, 5),
        ("forward", 3, "power", 0, -25),
        ("backward", 1, "hockey", 1, 5),
        ("backward", 2, "proportional", 1, 20),
    ]
    assert result.candidates[1].p == pytest.approx(chi2.sf(5, 1))
    assert texts(result.selected) == ["v ~ proportional(wt)"]
    assert {
        "forward 2 dropped v ~ proportional(wt)",
        "backward 1 included v ~ proportional(wt)",
    } < {*moves(result)}


def test_no_later_shape_is_tried_unless_the_first_enters():
    assert len(search(LADDER % (THREE, "sequential"), gains(1, 50, 50)).candidates) == 1


def test_in_parallel_all_later_and_all_earlier_shapes_are_tried():
    result = search(LADDER % (THREE, "parallel"), gains(1, 8, 2))
    assert [step[2:] for step in steps(result)] == [
        *[("hockey", 2, 8), ("power", 1, 2), ("proportional", 1, 1)],
        *[("power", 0, -6), ("hockey", 2, 8)],
    ]
    assert not result.selected


def test_any_gain_that_costs_no_coefficient_comes_first():
    plan = LADDER % ('"proportional", "power"', "sequential") + "cl ~ lin(age)"
    result = search(plan, gains(50, 0, 50.5) | {"age_lin_cl": 30})
    assert "forward 2 added v ~ power(wt)" in moves(result)
    assert {c.p for c in result.candidates if not c.df} == {None}
    assert texts(result.selected) == ["cl ~ lin(age)", "v ~ power(wt)"]


def test_base_relations_are_in_from_the_start_and_may_leave():
    plan = (
        LADDER % (THREE, "sequential") + "baseRelations <- c(v ~ proportional(wt), cl ~ lin(age))"
    )
    result = search(plan, gains(20, 40, 0))
    assert texts(result.base.relations) == ["cl ~ lin(age)", "v ~ proportional(wt)"]
    assert texts(result.selected) == ["v ~ hockey(wt)"]


def test_forward_steps_can_be_limited():
    result = search("v ~ lin(wt); cl ~ lin(age); maxSteps <- 1", {"wt_lin_v": 30, "age_lin_cl": 20})
    assert texts(result.selected) == ["v ~ lin(wt)"]


X = np.array([2.0, 3.004, 3.004, 7.0, 11.0])


@pytest.mark.parametrize(
    ("formula", "factor"),
    [
        ("(cov / center)^beta", lambda a, b: (X / 3) ** a),
        ("exp(-beta * (cov - mean) / 2)", lambda a, b: np.exp(-a * (X - 5.2) / 2)),
        ("1 + (cov - 3) * beta / (maximum - minimum)", lambda a, b: 1 + a * (X - 3) / 9),
        ("cov^beta1 / exp(beta2 * cov)", lambda a, b: X**a * np.exp(-b * X)),
        (
            "ifelse(cov > 5, 1 - beta2, ifelse(cov > 3, 1 + beta1 * cov, 1))",
            lambda a, b: np.where(X > 5, 1 - a, np.where(X > 3, 1 + b * X, 1)),
        ),
    ],
)
def test_a_shape_may_be_its_whole_factor(formula, factor):
    plan = f"v ~ own(x); customShapes <- list(own = {formula}); centerDigits <- 2"
    (term,) = scope_of(plan, table_of(1, x=X)).terms.values()
    found = np.ones(X.size)
    for effect, piece, beta in zip(term.effects, term.pieces, (0.3, 0.2), strict=False):
        np.testing.assert_allclose(evaluate_arrays(piece.expr, {"x": X}), piece.values)
        found *= 1 + beta * piece.values if effect.proportional else np.exp(beta * piece.values)
    np.testing.assert_allclose(found, factor(0.3, 0.2))


@pytest.mark.parametrize(
    "formula", ["beta * cov", "1 + cov / (beta + cov)", "1 + beta1 * cov + beta2", "2 * cov^beta"]
)
def test_a_factor_that_is_not_linear_in_its_coefficients_is_refused(formula):
    with pytest.raises(Refusal, match="no factor that a search can test"):
        scope_of(f"v ~ own(wt); customShapes <- list(own = {formula})")


def test_starts_and_bounds_may_be_formulas_for_each_coefficient():
    inits = "list(hockey = list(est = c(0.1 / center), upper = c(0.2, 1 / maximum)))"
    (term,) = scope_of(f"v ~ hockey(x); inits <- {inits}", table_of(1, x=X)).terms.values()
    assert list(term.start.values()) == [0.1 / 3.004, 0]
    assert [effect.upper for effect in term.effects] == [0.2, 1 / 11]


def test_a_token_that_the_data_kept_is_missing_to_relations():
    plan = "v ~ lin(x); cl ~ own(x); missingToken <- -99\n"
    plan += "customShapes <- list(own = ifelse(missing, 1, exp(beta * cov)))"
    own, lin = scope_of(plan, table_of(1, x=[1.0, 5.0, -99.0])).terms.values()
    assert (own.pieces[0].values.tolist(), lin.pieces[0].values.tolist()) == (
        [1, 5, 0],
        [-2, 2, 0],
    )
    assert lin.pieces[0].text == "ifelse(x == -99, 0, x - 3)"
