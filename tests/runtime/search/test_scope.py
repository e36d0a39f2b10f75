from dataclasses import replace

import numpy as np
import pytest
from made_up_search import COLUMNS, scope_of, table_of, texts

from covaria.compiler.errors import Refusal
from covaria.runtime.search.covariates import subject_medians
from covaria.runtime.search.listing import correlations, scope_lines


def only_term(scm, **columns):
    (term,) = scope_of(scm, table_of(1, **columns)).terms.values()
    return term


def reasons(scope):
    return {str(relation): reason for relation, reason in scope.excluded.items()}


WT = np.array([40.0, 70.0, 100.0])


@pytest.mark.parametrize(
    ("scm", "text", "values"),
    [
        ("v ~ power(wt)", "log(wt / 70)", np.log(WT / 70)),
        ("v ~ lin(wt)", "wt - 70", WT - 70),
        ("v ~ log(wt)", "log(wt)", np.log(WT)),
        ("v ~ identity(wt)", "wt", WT),
        ("v ~ proportional(wt)", "wt - 70", WT - 70),
        ("v ~ lin(wt); centers <- c(WT = 50)", "wt - 50", WT - 50),
        ("v ~ root(wt); customShapes <- list(root = sqrt(cov))", "sqrt(wt)", WT**0.5),
        ('v ~ lin(wt); customShapes <- list(lin = "cov / center")', "wt / 70", WT / 70),
    ],
)
def test_a_shape_gives_both_values_and_text(scm, text, values):
    term = only_term(scm, wt=WT)
    assert term.pieces[0].text == text
    assert term.effects[0].term == pytest.approx(values)


def test_hockey_has_a_slope_each_side_and_bounds_that_keep_it_positive():
    low, high = only_term("v ~ hockey(wt)", wt=[50, 70, 110]).effects
    assert (low.name, high.name) == ("cov_wt_hockeyLow_v", "cov_wt_hockeyHigh_v")
    assert (low.term.tolist(), high.term.tolist()) == ([-20, 0, 0], [0, 0, 40])
    assert low.proportional
    assert (low.lower, high.upper) == (-np.inf, np.inf)
    assert 0 < 1 - 20 * low.upper < 1e-5
    assert 0 < 1 + 40 * high.lower < 1e-5


def test_a_custom_shape_of_a_factor_reads_level_and_reference():
    scm = "v ~ contrast(sex); customShapes <- list(contrast = (cov == level) - (cov == center))"
    term = only_term(scm, sex=["f", "m", "m"])
    assert term.pieces[0].text == '(sex == "f") - (sex == "m")'
    assert term.effects[0].term.tolist() == [1, -1, -1]


def test_a_missing_value_takes_the_median_whatever_the_centre():
    term = only_term("v ~ lin(wt); centers <- c(wt = 50)", wt=[40, None, 70, 100])
    assert term.effects[0].term.tolist() == [-10, 20, 20, 50]
    assert term.pieces[0].text == "ifelse(is.na(wt), 20, wt - 50)"


def test_a_missing_level_takes_the_mode_and_is_not_counted():
    term = only_term("v ~ cat(sex); catCutoff <- 0.3", sex=["f", "m", "m", None, None, None])
    assert term.effects[0].term.tolist() == [1, 0, 0, 0, 0, 0]


def test_the_centre_is_the_median_of_the_subjects_medians():
    rng = np.random.default_rng(1)
    values = rng.uniform(40, 100, (9, 4))
    scope = scope_of("v ~ lin(wt)", table_of(wt=values.tolist()))
    assert scope.summaries["wt", False].center == pytest.approx(np.median(np.median(values, 1)))


def test_rows_that_were_filled_in_do_not_enter_a_median():
    table = table_of(wt=[[50, 50, 50, 80], None, [1, 2, 3, 9]])
    gaps = np.array([0, 1, 1, 0, 1, 1, 1, 1, 0, 0, 0, 0], bool)
    medians = subject_medians(replace(table.covariate("wt"), gaps=gaps), table.starts)
    np.testing.assert_equal(medians, [65, np.nan, 2.5])


def test_the_reference_is_the_first_of_the_most_frequent_levels():
    scope = scope_of("v ~ cat(dose)", table_of(dose=[10, 10, 2, 2, 0.5]))
    assert texts(scope.candidates) == ['v ~ cat(dose, "0.5")', 'v ~ cat(dose, "10")']


def test_a_level_counts_every_subject_that_ever_has_it():
    scope = scope_of("v ~ cat(fed)", table_of(fed=[[0, 0, 0, 1], [0, 1, 0, 0], 0]))
    assert scope.summaries["fed", True].counts == {"0": 3, "1": 2}


def test_levels_under_the_cutoff_join_the_reference():
    scope = scope_of("v ~ cat(race)")
    assert texts(scope.candidates) == ['v ~ cat(race, "b")', 'v ~ cat(race, "c")']
    assert "joins the reference, a" in reasons(scope)['v ~ cat(race, "d")']
    assert len(scope_of("v ~ cat(race); catCutoff <- 0").candidates) == 3
    assert len(scope_of("v ~ cat(race); catCutoff <- 0.2").candidates) == 2
    assert len(scope_of("v ~ cat(race); catCutoff <- 0.21").candidates) == 1


def test_a_joint_test_has_all_levels_in_one_term():
    (term,) = scope_of('v ~ cat(race); catTest <- "joint"').terms.values()
    assert (str(term.relation), *term.start) == ("v ~ cat(race)", "cov_race_b_v", "cov_race_c_v")


def test_a_model_admits_one_shape_of_a_pair_and_never_all_levels():
    scope = scope_of('v ~ lin(wt); v ~ log(wt); v ~ cat(sex); v ~ cat(sex, "male"); v ~ cat(race)')
    b, c, female, male, lin, log = scope.candidates
    assert scope.admits([b, lin], c)
    assert not scope.admits([lin], log)
    assert not scope.admits([female], male)
    assert not scope.admits([b], b)


@pytest.mark.parametrize(
    ("relation", "values", "reason"),
    [
        ("v ~ power(x)", [0, 0, None], "x does not vary"),
        ("v ~ cat(x)", ["a", "a", "a"], "x does not vary"),
        ("v ~ lin(x)", [None, None], "x is missing for every subject"),
        ("v ~ hockey(x)", [1, 1, 2], "its term min(x - 1, 0) does not vary"),
        ('v ~ cat(x, "3")', [1, 1, 2], "its term x == 3 does not vary"),
        ("v ~ cat(x)", list(range(30)), "every level of x but 0 is under catCutoff"),
    ],
)
def test_a_relation_that_the_data_say_nothing_of_is_left_out(relation, values, reason):
    scope = scope_of(relation, table_of(x=values))
    assert (scope.candidates, reasons(scope)) == ((), {relation: reason})


@pytest.mark.parametrize(
    ("scm", "values", "words"),
    [
        ("v ~ power(x)", [3, 0, 5], r"no value where x is 0 \(data.csv, line 6\)"),
        ("v ~ log(x)", [3, -1, 5], "no value where x is -1"),
        ("v ~ power(x)", [-3, -1, -5], "no value where x is -3"),
        ("v ~ power(x); centers <- c(x = 0)", [3, 1, 5], "positive centre"),
        ("v ~ lin(y)", [1, 2], "no column y"),
        ("v ~ lin(x)", ["a", "b"], "x holds text"),
        ("v ~ up(x); customShapes <- list(up = cov >= level)", ["a", "b"], "x holds text"),
        ('v ~ cat(x, "femal")', ["female", "male"], "no level femal.*Did you mean female"),
        ('v ~ cat(x, "female")', [0, 1], "levels are numbers"),
        ("v ~ cat(x); catCutoff <- 0", list(range(200)), "over 100 levels"),
        ("v ~ cat(x)", ["a b", "a.b", "c", "c"], "cov_x_a.b_v .* is taken"),
        ("v ~ proportional(x); inits <- list(proportional = 2)", [1, 2, 3], "not always positive"),
        ('v ~ lin(x); searchType <- "lasso"', [1, 2, 3], "lassoFolds"),
        ('v ~ cat(x); searchType <- "exhaustive"', list(range(15)), "over maxModels"),
    ],
)
def test_what_the_data_cannot_support_is_refused(scm, values, words):
    with pytest.raises(Refusal, match=f"(?s)plan.model, line .*{words}"):
        scope_of(scm, table_of(x=values))


@pytest.mark.parametrize(
    ("level", "name", "values"),
    [('"a b"', "cov_x_a.b_v", ["a b", "c", "c"]), ("-1", "cov_x_x2D1_v", [-1, 0, 0])],
)
def test_a_level_in_the_model_s_text_is_known_however_its_name_spells_it(level, name, values):
    parts = {"ini": f"{name} <- 0", "on_v": f"+ {name} * (x == {level})"}
    scope = scope_of("v ~ cat(x)", table_of(x=values), **parts)
    assert [relation.level for relation in scope.start] == [str(values[0])]
    assert (scope.candidates, scope.excluded) == ((), {})


def test_the_listing_shows_what_a_search_would_do():
    bmi = [None, *(COLUMNS["wt"][1:] / 3 + COLUMNS["age"][1:] / 10)]
    scope = scope_of(
        'varsVec <- "v"; covarsVec <- c("wt", "bmi", "age"); catvarsVec <- "race"\n'
        "fixedRelations <- cl ~ 0.75 * power(wt); centers <- c(wt = 70)",
        table_of(**COLUMNS, bmi=bmi),
    )
    found = {(first, second): r for first, second, r in correlations(scope)}
    assert found["bmi", "wt"] == pytest.approx(np.corrcoef(bmi[1:], COLUMNS["wt"][1:])[0, 1])
    assert ("age", "wt") not in found
    text = "\n".join(scope_lines(scope))
    for part in (
        'Candidates (5)\n  v ~ cat(race, "b")',
        "In every model\n  cl ~ power(wt), held at 0.75",
        "wt: centre 70 (stated; the median is 79.5); from 50 to 109; none missing",
        "race: levels a (30), b (16), c (12), d (2); reference a; merged with it: d",
        "missing for 1 of 60 subjects, who take the median",
        "bmi and wt: r = 0.9",
    ):
        assert part in text
