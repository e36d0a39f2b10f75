"""Searches over choices whose OFVs are made up, so that nothing is compiled or fitted."""

from itertools import product
from math import log
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from made_up_search import table_of
from scipy import stats

from covaria.compiler.model.writing import model_text
from covaria.compiler.spec import read_spec
from covaria.runtime.estimate.job import FitResult
from covaria.runtime.search.criterion import boundary_log_p
from covaria.runtime.search.moves import neighbours
from covaria.runtime.search.run import run_search

SPEC = """
choices({
  peripherals <- 0:1
  delayed <- c(FALSE, TRUE)
  optional(eta.ka, eta.lag)
  correlated(eta.cl, eta.v)
})
ini({
  tka <- 0; tcl <- 1; tv <- 3; tq <- 1; tvp <- 3; tlag <- -1; sd <- 0.2
  eta.cl ~ 0.1; eta.v ~ 0.2; eta.ka ~ 0.3; eta.lag ~ 0.1
})
model({
  ka <- exp(tka + eta.ka); cl <- exp(tcl + eta.cl); v <- exp(tv + eta.v)
  if (peripherals == 1) { q <- exp(tq); vp <- exp(tvp) }
  if (delayed) alag(depot) <- exp(tlag + eta.lag)
  linCmt() ~ prop(sd)
})
scm({ %s })
"""
SECOND = "if (peripherals == 2) { q2 <- exp(tq2); vp2 <- exp(tvp2) }"
LARGER = (
    SPEC.replace("0:1", "0:2")
    .replace("tlag <- -1", "tlag <- -1; tq2 <- 0; tvp2 <- 4")
    .replace("if (peripherals == 1)", SECOND + "\n  if (peripherals >= 1)")
)
STEPWISE = "enumerateUpTo <- 0; criterion <- 10; "
PARTS = ("tq", "tlag", "eta.ka", "eta.lag", "eta.cl:eta.v", "cov_wt_power_cl", "cov_wt_power_q")


def problem(model, table, control, targets=()):
    made = SimpleNamespace(model=model, table=table, control=control, left_out=())
    made.model_hash, layout = model_text(model), SimpleNamespace(plain_oral=False)
    made.compiled = SimpleNamespace(layout=layout)
    return made


def search(scm, gains, failing=(), vague=(), spec=SPEC):
    """`gains` maps names, joined by spaces, to the OFV that a model loses by having them all."""

    def fit(problem, job):
        has = job.start.keys()
        ofv = 1000.0 - sum(x for names, x in gains.items() if has >= {*names.split()})
        status = "failed" if has & {*failing} else "converged"
        estimates = {name: value + 0.001 for name, value in job.start.items()}
        found = FitResult(status, None if status == "failed" else ofv, estimates, tuple(has), 240)
        return FitResult(**vars(found) | {"undetermined": tuple(has & {*vague})})

    spec = read_spec(spec % scm)
    with (
        patch("covaria.runtime.search.fitter.fit", fit),
        patch("covaria.runtime.search.structures.Problem", problem),
        patch("covaria.runtime.search.structures.check_comparable"),
    ):
        return run_search(problem(spec.model, table_of(), spec.control), spec.search)


def taken(result):
    moves = (d for d in result.decisions if d.decision in ("added", "dropped"))
    return [f"{d.phase}: {d.decision} {d.relation}" for d in moves]


def first_tests(result):
    return {str(test.change): test for test in result.candidates if test.step == 1}


def test_the_best_single_change_is_taken_whatever_its_kind_and_may_be_undone():
    gains = {"eta.ka": 50, "tq": 65, "cov_wt_power_cl": 30, "tq eta.ka": -45, "tlag": 0}
    gains |= {"tq cov_wt_power_cl": 40}
    assert taken(search(STEPWISE + "cl ~ power(wt)", gains | {"eta.ka": 60, "tq eta.ka": -55})) == [
        "single: added eta.ka",
        "single: added cl ~ power(wt)",
        "single: added peripherals = 1",
        "single: dropped eta.ka",
    ]


@pytest.mark.parametrize(
    ("names", "move"),
    [
        ("tq tlag", "delayed = TRUE; peripherals = 1"),
        ("eta.lag", "delayed = TRUE; eta.lag"),
        ("cov_wt_power_q", "peripherals = 1; q ~ power(wt)"),
    ],
)
def test_what_pays_only_beside_another_change_is_found_as_a_pair(names, move):
    assert taken(search(STEPWISE + "q ~ power(wt)", {names: 40})) == [f"pair: added {move}"]


def test_pairs_beyond_the_limit_are_set_aside_on_the_record():
    result = search(STEPWISE + "maxPairs <- 0", {"tq tlag": 40})
    aside = [str(d.relation) for d in result.decisions if d.decision == "set_aside"]
    assert (taken(result), aside) == ([], ["delayed = TRUE; peripherals = 1"])


def steps_of(result, change):
    return [test.step for test in result.candidates if str(test.change) == change]


def test_a_form_that_lost_waits_while_etas_enter_and_is_tested_on_the_last_of_them():
    result = search(STEPWISE, {"eta.ka": 50, "eta.cl:eta.v": 30})
    assert steps_of(result, "delayed = TRUE") == [1, 4]
    assert steps_of(result, "eta.cl:eta.v") == [1, 2, 3]
    late = search(STEPWISE, {"eta.ka": 50, "eta.cl:eta.v": 30, "tlag eta.ka": 25})
    assert taken(late)[-1] == "single: added delayed = TRUE"


def test_another_form_ends_the_wait_of_what_lost_less_than_that_gained():
    assert steps_of(search(STEPWISE, {"tq": 90}), "delayed = TRUE") == [1, 2]
    assert steps_of(search(STEPWISE, {"tq": 90, "tlag": -200}), "delayed = TRUE") == [1, 3]


def test_a_form_that_skips_a_smaller_one_waits_for_it():
    result = search(STEPWISE, {"tq": 90, "tq2": 25}, spec=LARGER)
    assert taken(result) == ["single: added peripherals = 1", "single: added peripherals = 2"]
    alone = search(STEPWISE, {"tq2": 60}, spec=LARGER)
    assert taken(alone) == ["single: added peripherals = 2"]


@pytest.mark.parametrize("seed", range(5, 9))
def test_no_single_change_improves_the_final_variant_and_each_was_tested_on_it(seed):
    rng, parts = np.random.default_rng(seed), (*PARTS, "tq2")
    sets = [" ".join(rng.choice(parts, size, replace=False)) for size in (1, 1, 1, 1, 2, 2, 2, 3)]
    gains = dict(zip(sets, rng.uniform(0, 80, 8), strict=True))
    result = search(STEPWISE + "cl ~ power(wt); q ~ power(wt)", gains, spec=LARGER)
    last = {t.fit.variant: t for t in result.candidates if t.parent is result.final}
    assert all(last[other].gain <= 0 for other in neighbours(result.scope, result.final.variant))


@pytest.mark.parametrize(("alone", "found"), [(2, 1), (0, 0)])
def test_of_too_many_pairs_only_those_with_a_change_that_explains_something_are_fitted(
    alone, found
):
    result = search(STEPWISE + "maxPairs <- 1", {"tq": alone, "tq tlag": 40}, spec=LARGER)
    assert taken(result) == ["pair: added delayed = TRUE; peripherals = 1"][:found]


def test_a_pair_that_was_fitted_far_behind_is_not_fitted_again():
    def refitted(gain):
        result = search(STEPWISE, {"tq": gain, "eta.ka": 20})
        return bool(steps_of(result, "delayed = TRUE; peripherals = 0"))

    assert refitted(60) and not refitted(600)


def test_only_another_form_has_a_goal_which_is_its_parent_and_its_charge():
    tests = first_tests(search(STEPWISE, {}))
    assert tests["peripherals = 1"].fit.job.goal == (1000, 20)
    assert tests["eta.ka"].fit.job.goal is None


@pytest.mark.parametrize("seed", range(4))
def test_a_small_space_is_fitted_whole_and_its_lowest_score_wins(seed):
    rng = np.random.default_rng(seed)
    sets = [" ".join(rng.choice(PARTS, size, replace=False)) for size in (1, 1, 1, 2, 2, 3, 3, 4)]
    gains = dict(zip(sets, rng.uniform(0, 40, 8), strict=True))
    result = search("criterion <- 10; enumerateUpTo <- 72; cl ~ power(wt); q ~ power(wt)", gains)

    scores = []
    for flags in product([0, 1], repeat=len(PARTS)):
        has = {name for name, flag in zip(PARTS, flags, strict=True) if flag}
        if ("tlag" in has or "eta.lag" not in has) and ("tq" in has or PARTS[-1] not in has):
            lost = sum(x for names, x in gains.items() if has >= {*names.split()})
            scores.append(1000 - lost + 10 * (6 + len(has) + ("tq" in has)))
    assert [entry.score for entry in result.ranking] == pytest.approx(sorted(scores))
    assert result.ranking[0].fit is result.final
    assert len(first_tests(result)) + 1 == result.scope.size == len(scores)


def test_a_new_form_is_fitted_with_care_once_and_all_start_from_their_parents():
    result = search(STEPWISE, {"eta.ka": 50})
    lagged = [a for a in result.attempts if "tlag" in a.job.start and "tq" not in a.job.start]
    assert [attempt.job.warm for attempt in lagged] == [False, True, True]
    assert lagged[0].job.start["tcl"] == result.base.result.estimates["tcl"]
    assert lagged[1].job.start["tlag"] == lagged[0].result.estimates["tlag"]
    joined = first_tests(result)["eta.cl:eta.v"].fit.job
    assert (joined.warm, joined.start["eta.cl:eta.v"]) == (True, 0)


def test_a_larger_form_that_ends_above_its_parent_is_also_fitted_from_that_parent():
    result = search(STEPWISE, {"eta.ka": 50, "tq eta.ka": -20})
    both = [a for a in result.attempts if {"tq", "eta.ka"} <= a.job.start.keys()]
    assert [attempt.job.warm for attempt in both[:2]] == [True, False]
    assert both[1].job.start["tcl"] == result.final.result.estimates["tcl"]


def test_the_default_charges_subjects_for_what_varies_between_them():
    tests = first_tests(search("enumerateUpTo <- 0; cl ~ power(wt)", {}))
    assert {name: test.critical for name, test in tests.items()} == pytest.approx(
        {
            "peripherals = 1": 2 * log(240),
            "delayed = TRUE": log(60),
            "eta.ka": log(60),
            "eta.cl:eta.v": log(60),
            "cl ~ power(wt)": log(60),
        }
    )


def test_a_test_of_a_variance_allows_for_its_boundary_and_forms_have_no_p():
    result = search('enumerateUpTo <- 0; criterion <- "lrt"', {"eta.ka": 6, "eta.cl:eta.v": 6})
    tests = first_tests(result)
    assert tests["eta.ka"].p == pytest.approx(stats.chi2.sf(6, 1) / 2)
    assert tests["eta.ka"].critical == pytest.approx(stats.chi2.isf(0.02, 1))
    assert tests["eta.cl:eta.v"].p == pytest.approx(stats.chi2.sf(6, 1))
    assert tests["peripherals = 1"].p is None
    assert tests["peripherals = 1"].critical == pytest.approx(2 * log(240))
    assert taken(result) == ["single: added eta.ka"]


def test_the_boundary_p_is_that_of_normal_estimates_cut_off_at_zero():
    z = np.random.default_rng(1).standard_normal((400_000, 3))
    statistic = (z[:, :2].clip(min=0) ** 2).sum(axis=1) + z[:, 2] ** 2
    assert np.exp(boundary_log_p(4.0, 3, 2)) == pytest.approx((statistic > 4).mean(), rel=0.02)


def test_a_variant_without_a_fit_is_failed_and_never_worse():
    result = search(STEPWISE, {"tq": 90}, failing=["tq"])
    assert first_tests(result)["peripherals = 1"].outcome == "failed"
    assert any("failed" in note and "peripherals = 1" in note for note in result.notes)
    assert all("tq" not in entry.fit.result.estimates for entry in result.ranking)


def test_a_winner_with_an_undetermined_estimate_is_named_beside_the_best_sound_one():
    (note,) = search(STEPWISE, {"tq": 90}, vague=["tvp"]).notes
    assert "do not determine tvp" in note
    assert "70.0 behind, and differs by: peripherals = 0" in note


def test_a_relation_on_a_parameter_that_the_winner_lacks_is_accounted_for():
    last = search(STEPWISE + "q ~ power(wt)", {}).decisions[-1]
    assert (str(last.relation), last.decision) == ("q ~ power(wt)", "excluded")


def test_a_fixed_relation_is_in_wherever_its_parameter_is():
    result = search(STEPWISE + "fixedRelations <- q ~ 0.75 * power(wt)", {"tq": 25})
    assert (result.base.relations, [*map(str, result.selected)]) == ((), ["q ~ power(wt)"])
