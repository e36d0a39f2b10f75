from dataclasses import replace
from math import log

import numpy as np
import pytest
from made_up_search import texts
from warfarin_search import frame, search, shuffled

from covaria.runtime.estimate.fit import fit
from covaria.runtime.search import fitter

LASSO = 'searchType="lasso"', "lassoSteps=6", "lassoFolds=3"
BY_BIC = (*LASSO, 'lassoSelect="bic"')


@pytest.fixture(scope="module")
def validated():
    return search(*LASSO)


def made_for(result, purpose):
    return [attempt for attempt in result.attempts if attempt.purpose == purpose]


def scores(result):
    return [entry.score for entry in result.ranking]


def test_the_path_runs_from_no_relation_to_one_shape_of_each_pair(validated):
    sizes = [len(entry.relations) for entry in validated.ranking]
    assert (len(sizes), sizes[0], sizes[1], sizes[-1]) == (7, 0, 1, 4)
    assert "v ~ power(wt)" in texts(validated.selected)
    assert len(validated.candidates) == 6
    added = [test.relation for test in validated.candidates if test.decision == "added"]
    assert tuple(added) == validated.selected


def test_every_fit_of_the_path_keeps_to_its_bound_on_standardised_coefficients(validated):
    subjects, fits = frame().drop_duplicates("id"), made_for(validated, "training")[3:]
    weights = fits[0].job.bound.weights
    assert weights["cov_wt_power_v"] == pytest.approx(np.log(subjects.wt).std(ddof=0))
    assert weights["cov_sex_female_cl"] == pytest.approx((subjects.sex == "female").std(ddof=0))
    for one in fits:
        total = sum(w * abs(one.result.estimates[name]) for name, w in weights.items())
        assert total < one.job.bound.total + 1e-3
        assert total > 0.2 or total == pytest.approx(one.job.bound.total, abs=1e-3)


def test_the_final_model_keeps_its_shrinkage_and_a_margin_can_empty_it(validated):
    final, free = (
        a.result.estimates["cov_wt_power_v"] for a in (validated.final, validated.unshrunk)
    )
    assert 0 < final < free and validated.final.relations == validated.unshrunk.relations
    gain = scores(validated)[0] - min(scores(validated))
    assert not search(*LASSO, f"lassoMargin={gain + 0.1}").selected


def test_every_subject_is_held_out_once_and_the_lowest_sum_wins(validated):
    folds = made_for(validated, "validation")[:3]
    assert sum(fold.result.n_observations for fold in folds) == 251
    for held_out, trained in zip(folds, made_for(validated, "training"), strict=False):
        assert held_out.result.n_observations + trained.result.n_observations == 251
    assert sum(fold.ofv for fold in folds) == pytest.approx(validated.ranking[0].score)
    assert min(validated.ranking, key=lambda entry: entry.score).relations == validated.selected


def test_the_folds_follow_the_seed_and_not_the_order_of_subjects(validated):
    assert scores(search(*LASSO, data=shuffled())) == pytest.approx(scores(validated), abs=1e-3)
    assert scores(search(*LASSO, "control.seed=2")) != pytest.approx(scores(validated), abs=0.1)


def test_bic_chooses_among_the_path_s_models():
    result = search(*BY_BIC)
    assert (texts(result.selected), made_for(result, "validation")) == (["v ~ power(wt)"], [])
    assert min(scores(result)) == pytest.approx(447.761 + log(251), abs=0.005)
    by_subjects = search(*LASSO, 'lassoSelect="bicSubjects"')
    assert min(scores(by_subjects)) < 447.761 + log(32) + 0.005


def test_a_covariate_s_units_do_not_matter():
    grams = frame().assign(wt=lambda data: data.wt * 1000)
    one, other = (search(*BY_BIC, 'shapes="lin"', data=data) for data in (None, grams))
    assert [(entry.relations, entry.bound) for entry in one.ranking] == [
        (entry.relations, entry.bound) for entry in other.ranking
    ]


def test_the_adaptive_lasso_divides_by_the_full_model_s_coefficients():
    result = search(*BY_BIC, "lassoAdaptive=TRUE")
    first = made_for(result, "penalised")[0]
    full = next(a for a in made_for(result, "model") if a.relations == first.relations)
    products = [w * abs(full.result.estimates[name]) for name, w in first.job.bound.weights.items()]
    assert products == pytest.approx([products[0]] * 4)


@pytest.mark.parametrize("lost", [1, 6])
def test_a_bound_whose_fit_fails_takes_no_part(lost, monkeypatch):
    left = list(range(lost))

    def failing(problem, job):
        result = fit(problem, job)
        fails = job.bound and left and left.pop() >= 0
        return replace(result, status="not_converged") if fails else result

    monkeypatch.setattr(fitter, "fit", failing)
    result = search(*BY_BIC)
    assert f"{lost} of the models compared failed" in result.notes[0]
    assert bool(result.failure) == (lost == 6)
    assert texts(result.selected) == ([] if result.failure else ["v ~ power(wt)"])
