import logging

import numpy as np
import pytest
from made_up_search import moves, texts
from warfarin_search import SPECS, TEXT, frame, problem_of, search, shuffled, spec_with

import covaria
from covaria.compiler.errors import Refusal
from covaria.compiler.search.relation import Relation
from covaria.compiler.spec import load_spec, spec_text
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.runs.search_files import save_files
from covaria.runtime.search.models import model_of
from covaria.runtime.search.run import fit_terms, run_search
from covaria.runtime.search.terms import Terms


@pytest.fixture(scope="module")
def vignette():
    return search()


def ofvs(result):
    return [test.ofv for test in result.candidates]


def test_the_search_of_run_scm_s_vignette(vignette):
    assert moves(vignette) == [
        "forward 1 added v ~ power(wt)",
        "forward 2 added cl ~ power(wt)",
        'forward 3 rejected v ~ cat(sex, "female")',
        "backward 1 dropped cl ~ power(wt)",
        "backward 2 retained v ~ power(wt)",
    ]
    assert (vignette.base.ofv, vignette.final.ofv) == pytest.approx((474.490, 447.761), abs=0.005)
    assert (len(vignette.candidates), len(vignette.attempts)) == (15, 15)


@pytest.mark.parametrize("changes", [["control.est=laplace"], ["ini.tka=-4", "ini.tv=-1.5"]])
def test_the_base_model_is_fitted_with_the_care_of_a_single_fit(changes, tmp_path):
    changes = [*changes, "scm.saveModels=FALSE", "scm.searchType=forward"]
    options = {"set": changes, "registry": tmp_path / "r.duckdb"}
    base = covaria.scm(SPECS / "warfarin.model", **options).base.fitted.attempt.result
    alone = covaria.fit(SPECS / "warfarin.model", **options).fitted.attempt.result
    assert (base.estimates, base.message) == (pytest.approx(alone.estimates), alone.message)


def test_the_clock_is_no_covariate():
    with pytest.raises(Refusal, match="cannot read Time"):
        search('covarsVec="Time"', 'shapes="lin"')


def test_workers_and_the_order_of_candidates_change_nothing(vignette, monkeypatch):
    monkeypatch.setattr("covaria.runtime.search.fitter.HEAVY_SECONDS", 0)
    result = search("workers=2", 'varsVec=c("v", "cl")', 'shapes=c("lin", "power")')
    assert (moves(result), ofvs(result)) == (moves(vignette), ofvs(vignette))


def test_the_order_of_subjects_changes_nothing(vignette):
    result = search(data=shuffled())
    assert moves(result) == moves(vignette)
    assert ofvs(result) == pytest.approx(ofvs(vignette), abs=1e-6)


def test_the_exhaustive_search_agrees_with_the_stepwise_one(vignette):
    result = search('searchType="exhaustive"')
    assert len(result.ranking) == 3 * 3 * 2 * 2
    assert result.final.ofv == pytest.approx(vignette.final.ofv, abs=1e-3)


def test_a_profile_start_reaches_the_same_optima(vignette):
    assert ofvs(search("profileInit=TRUE")) == pytest.approx(ofvs(vignette), abs=1e-3)


def test_given_relations_are_fitted_on_a_stated_centre(vignette):
    problem = problem_of(spec_with())
    term = Terms(problem.table).term(Relation("v", "power", "wt"), center=50)
    attempt, valid = fit_terms(problem, [term])
    found, usual = attempt.result.estimates, vignette.final.result.estimates
    assert valid
    assert attempt.ofv == pytest.approx(vignette.final.ofv, abs=1e-3)
    shift = usual["cov_wt_power_v"] * np.log(50 / 71.65)
    assert found["tv"] == pytest.approx(usual["tv"] + shift, abs=1e-3)


def test_a_saved_model_can_be_searched_backward(vignette):
    both = model_of(vignette.decisions[1].fit)
    result = search(text=spec_text(spec_with(), both) + 'scm({ searchType <- "backward" })')
    assert moves(result) == moves(vignette)[3:]
    assert ofvs(result) == pytest.approx(ofvs(vignette)[-3:], abs=1e-3)


def test_saved_models_give_the_same_ofv(tmp_path, monkeypatch):
    """With missing and changing covariates, every kind of shape, a lag and a logit-normal F."""
    monkeypatch.chdir(tmp_path)
    data = frame()
    data["wt"] = np.where(data.id % 7, data.wt * (1 + data.time / 500), -99)
    data["sex"] = data.sex.where(data.id != 3)
    data["site"] = data.id % 3
    data.to_csv("data.csv", index=False)
    text = TEXT.replace("  prop.err <-", "  tf <- fix(1); tlag <- fix(-2)\n  prop.err <-").replace(
        "  linCmt()",
        "  bio <- expit(tf); f(depot) <- bio\n  wait <- exp(tlag); alag(depot) <- wait\n  linCmt()",
    )
    spec = spec_with(
        "pairsVec=c(v ~ hockey(wt), cl ~ proportional(wt), bio ~ cat(sex), v ~ cat(site),"
        "cl ~ square(age))",
        "fixedRelations=wait ~ 0.5 * power(age)",
        "customShapes=list(square = (cov / center - 1)^2)",
        *('catTest="joint"', 'searchType="forward"', "pVal$fwd=1", "missingToken=-99"),
        text=text,
    )
    problem = problem_of(spec, tmp_path / "data.csv")
    result = run_search(problem, spec.search)
    folder = save_files(result, spec, tmp_path / "data.csv")
    assert len(result.selected) == 6
    for decision in result.decisions[-5::2]:
        saved = load_spec(folder / f"forward_step_{decision.step}.model")
        again = fit(problem_of(saved, saved.data_path), FitJob())
        assert again.ofv == pytest.approx(decision.fit.ofv, abs=1e-3)
        assert set(again.estimated) == set(decision.fit.result.estimated)


def test_an_undeclared_missing_code_is_refused():
    data = frame()
    data.loc[data.id == 1, "wt"] = -99
    with pytest.raises(Refusal, match="missingToken"):
        search(data=data)
    result = search("missingToken=-99", data=data)
    assert result.scope.summaries["wt", False].missing == 1
    assert "v ~ power(wt)" in texts(result.selected)


def test_print_shows_the_optimiser_s_progress(caplog):
    with caplog.at_level(logging.INFO, "covaria"):
        search()
        assert "OFV" not in caplog.text
        search("print=1")
    assert "OFV" in caplog.text


def test_rx_threads_reach_each_fit():
    assert problem_of(spec_with("rxThreads=2")).control.threads == 2


def test_a_search_without_iterations_is_refused():
    with pytest.raises(Refusal, match="maxOuterIterations"):
        search("control.maxOuterIterations=0")


def test_confirm_shows_the_plan_and_a_no_stops_the_search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = []
    options = {"registry": tmp_path / "covaria.duckdb", "confirm": asked.append}
    assert covaria.scm(SPECS / "warfarin.model", **options).selected == ["v ~ power(wt)"]
    assert not asked
    with pytest.raises(KeyboardInterrupt):
        covaria.scm(SPECS / "warfarin.model", set=["scm.confirm=TRUE"], **options)
    assert "Candidates (6)" in asked[0]
    assert [path.name for path in tmp_path.glob("*_scm_*")] == ["warfarin_scm_1"]
