import numpy as np
import pytest
from numpy.random import default_rng
from recorded_runs import project  # noqa: F401
from study_specs import BLOCKS, search_text, study_text

import covaria
from covaria.registry.records import Metric
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.request import Request
from covaria.runtime.study.replicate import Log
from covaria.runtime.study.resampled import Bootstrap, Permutation

SCM = "cl ~ power(WT); cl ~ power(LEAN); v ~ cat(SEX); saveModels <- FALSE"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    registry = tmp_path_factory.mktemp("data") / "a.duckdb"
    people = BLOCKS["population"] + "; LEAN ~ lognormal(50, 0.25); cor(WT, LEAN) <- 0.97"
    text = study_text(population=people, truth="cl ~ 1.2 * power(WT)")
    covaria.study(text, set=["study.replicates=1"], registry=registry)
    return covaria.replicate_data(registry=registry)


def search(data, *changes, **blocks):
    return covaria.scm(search_text(**{"scm": SCM} | blocks), data=data, set=changes)


def null_selections(run):
    return [bool(selected) for selected in run.replicates.query("scenario == 1").selected]


def test_a_calibrated_threshold_holds_its_rate_on_fresh_null_data(data):
    null = {"scm": "cl ~ power(LEAN); v ~ power(LEAN); cl ~ cat(SEX); v ~ cat(SEX)"}
    subjects = data.assign(LEAN=data.ID % 7 + 1.0)
    search(subjects, "scm.pVal=list(fwd = 1e-9)", **null)
    found = covaria.calibrate(replicates=300, target=0.2, permutation=False, workers=1)
    p = found.threshold.value
    assert 0.02 < p < 0.07 and found.to_dict()["final"] is None
    assert found.family_wise.value == 0
    fresh = covaria.study(
        study_text(population=None, design=None, truth=None, **null),
        data=subjects,
        set=[
            f"scm.pVal=list(fwd = {p}, bck = {p})",
            "study.replicates=300",
            'control.covMethod=""',
        ],
        workers=1,
    )
    error = np.sqrt(2 * 0.2 * 0.8 / 300)  # of the threshold and of the fresh rate
    assert fresh.metric(1, "scm", "any_false_inclusion").value == pytest.approx(0.2, abs=2 * error)


@pytest.mark.parametrize("strategy", ["scm", "backward", "exhaustive"])
@pytest.mark.parametrize("criterion", ["lrt", "aic"])
def test_a_threshold_lets_through_exactly_its_share_of_its_own_replicates(
    data, strategy, criterion
):
    def calibrated(*changes):
        search(
            data, f'scm.searchType="{strategy}"', *changes, scm=SCM.replace("cl ~ power(WT)", "")
        )
        return covaria.calibrate(replicates=9, target=0.4, permutation=True, workers=1)

    value = calibrated(f'scm.criterion="{criterion}"').threshold.value
    p = value * 1.01
    change = (
        f"scm.pVal=list(fwd={p}, bck={p})"
        if criterion == "lrt"
        else f"scm.criterion={value * 0.99}"
    )
    assert sum(null_selections(calibrated(change))) == 4


def test_the_final_model_is_found_again_and_the_calibration_replays(data):
    run = search(data)
    found = covaria.calibrate(run.run, replicates=12, workers=1)
    (again,) = found.to_dict()["final"]["found_again"]
    (relation,) = run.selected
    count = sum(relation in s for s in found.replicates.query("scenario == 2").selected)
    assert again["rate"] == pytest.approx(count / 12) and count > 6
    query = f"""SELECT avg(value) AS mean FROM replicates r JOIN estimates USING (fit_id)
    WHERE r.scenario = 2 AND name LIKE 'cov_{relation[11:-1]}_%'"""
    true = next(x for name, x in run.final.estimates.items() if name.startswith("cov_"))
    bias = found.metric(2, "scm", "bias_selected", relation).value
    assert bias == pytest.approx(covaria.sql(query)["mean"][0] - true)
    assert "the case where no candidate has an effect" in " ".join(repr(found).split())
    assert repr(covaria.show(found.run)) == repr(found) and covaria.show().run == run.run
    assert covaria.replay(found.run, workers=1).identical


def test_fixed_relations_are_true_and_written_ones_are_null(data):
    search(
        data,
        ini=BLOCKS["ini"] + "; cov_LEAN_power_cl <- 0.5",
        model=BLOCKS["model"].replace("tcl +", "tcl + cov_LEAN_power_cl * log(LEAN / 50) +"),
        scm="v ~ cat(SEX); fixedRelations <- list(v ~ 0.2 * power(WT)); saveModels <- FALSE",
    )
    found = covaria.calibrate(replicates=10, workers=1)
    assert set(found.by_relation(1, "scm", "false_inclusion")) == {"cl ~ LEAN", "v ~ SEX"}
    assert found.family_wise.value < 0.3
    assert found.metric(2, "scm", "found_again", "cl ~ LEAN").value > 0.7
    assert abs(found.metric(2, "scm", "bias_selected", "cl ~ power(LEAN)").value) < 0.3


def scope_of(data, scm):
    inputs = Inputs.of(Request.of(search_text(scm=scm), {"data": data}), search=True)
    return inputs.scope, inputs.control


def test_a_permutation_moves_candidates_together_and_leaves_the_base_model_alone(data):
    scope, control = scope_of(data, f"{SCM}; fixedRelations <- list(v ~ power(WT))")
    log, halves = Log(), [np.arange(15), np.arange(15, 30)]
    Permutation(scope, control, halves).run(default_rng(1), log)
    before, after = (
        {str(r): term.effects[0].term[::4] for r, term in terms.items()}
        for terms in (scope.terms, log.results["scm"].scope.terms)
    )
    donors = [before["cl ~ power(WT)"].tolist().index(x) for x in after["cl ~ power(WT)"]]
    assert sorted(donors[:15]) == [*range(15)] != donors[:15]
    assert (after["cl ~ power(LEAN)"] == before["cl ~ power(LEAN)"][donors]).all()
    assert (after["v ~ power(WT)"] == before["v ~ power(WT)"]).all()


def test_a_bootstrap_replicate_is_the_search_of_its_subjects(data):
    scope, control = scope_of(data, SCM)
    log, strata = Log(), [np.arange(10), np.arange(10, 30)]
    Bootstrap(scope, control, strata, ()).run(default_rng(1), log)
    result = log.results["scm"]
    drawn = [int(name) for name in result.scope.table.subjects]
    assert sum(subject <= 10 for subject in drawn) == 10 and len(set(drawn)) < 30
    rows = np.concatenate([np.flatnonzero(subject == data.ID) for subject in drawn])
    again = search(data.iloc[rows].assign(ID=np.arange(30).repeat(4)))
    expected = [test.ofv for test in result.candidates]
    assert again.candidates.ofv.tolist() == pytest.approx(expected, abs=1e-3)


def test_a_bootstrap_counts_relations_models_and_stand_ins(data):
    run = search(data)
    found = covaria.bootstrap(replicates=60, strata="sex", workers=1)
    selections = found.replicates.selected
    for row in found.inclusion.itertuples():
        assert row.rate == sum(row.relation in s for s in selections) / 60
    assert found.models.rate[0] == selections.value_counts().iloc[0] / 60
    stand_in = found.stand_ins.iloc[0]
    assert (stand_in["first"], stand_in["second"]) == ("cl ~ power(LEAN)", "cl ~ power(WT)")
    name = next(name for name in run.final.estimates if name.startswith("cov_"))
    query = f"SELECT value FROM replicates JOIN estimates USING (fit_id) WHERE name = '{name}'"
    values, row = covaria.sql(query).value, found.intervals.set_index("name").loc[name]
    everyone = np.pad(values, (0, 60 - len(values)))
    assert [row.lower, row.upper] == pytest.approx(np.percentile(everyone, [2.5, 97.5]))
    assert [row.selected_lower, row.selected_upper] == pytest.approx(
        np.percentile(values, [2.5, 97.5])
    )
    assert row.lower == 0 < row.naive_lower < row.estimate == run.final.estimates[name]
    assert repr(covaria.show(found.run)) == repr(found)
    assert max(map(len, repr(found).splitlines())) <= 80
    fewer = covaria.bootstrap(replicates=8, strata=["sex"], workers=1)
    assert fewer.to_dict()["reused_replicates"] == 8
    assert "blank if under 20 replicates" in str(fewer) and "blank" not in str(found)
    assert covaria.replay(fewer.run, workers=1).identical
    other = covaria.bootstrap(replicates=8, seed=2, workers=1)
    assert other.to_dict()["reused_replicates"] == 0
    assert other.stored.rows(Metric) != fewer.stored.rows(Metric)


def test_what_cannot_be_examined_is_refused(data):
    search(data.assign(WT=data.WT + data.TIME / 10, PAIR=data.ID // 2))
    for call, words in [
        (lambda: covaria.calibrate(permutation=True), "WT changes in time"),
        (lambda: covaria.calibrate(target=5), "between 0 and 1"),
        (lambda: covaria.calibrate(strata="SEX", permutation=False), "only to a permutation"),
        (lambda: covaria.bootstrap(replicates=0), "replicates is 0"),
        (lambda: covaria.bootstrap(strata="sexx"), "Did you mean SEX"),
        (lambda: covaria.bootstrap(strata="WT"), "changes within a subject"),
        (lambda: covaria.bootstrap(strata="LEAN"), "too few in a stratum"),
        (lambda: covaria.calibrate(strata="PAIR"), "too few in a stratum"),
        (
            lambda: covaria.calibrate(covaria.fit(search_text(), data=data)),
            "no finished search",
        ),
    ]:
        with pytest.raises(covaria.Refusal, match=words):
            call()


def test_a_calibration_takes_the_stricter_null_and_says_why_they_differ(data):
    model = "cl <- exp(tcl); v <- exp(tv + eta.v); linCmt() ~ prop(prop.sd)"
    ini = BLOCKS["ini"].replace("eta.cl ~ 0.09; ", "")
    scm = "cl ~ lin(X); pVal <- list(fwd = 0.1, bck = 0.1); saveModels <- FALSE"
    rich = data.loc[data.index.repeat(1 + 2 * (data.EVID == 0))].assign(X=lambda d: d.ID % 2)
    assert "on cl, with no eta" in search(rich, ini=ini, model=model, scm=scm).notes[0]
    found = covaria.calibrate(replicates=40, target=0.2, workers=1)
    simulated, permuted = found.to_dict()["nulls"]
    assert found.threshold.value == permuted["threshold"] < simulated["threshold"] / 10
    assert "lacks its eta" in " ".join(repr(found).split())


def test_a_kind_of_null_data_that_does_not_apply_is_left_out_and_named(data):
    search(data.assign(WT=data.WT + data.TIME / 10))
    found = covaria.calibrate(replicates=2, workers=1)
    assert [null.label for null in found.nulls] == ["base model"]
    assert "WT changes in time" in " ".join(repr(found).split())


def test_a_bootstrap_does_not_mix_typical_values_of_different_subjects(data):
    run = search(data, scm="cl ~ log(WT); cl ~ power(LEAN); saveModels <- FALSE")
    found = covaria.bootstrap(replicates=12, workers=1)
    alike = sum(list(selected) == run.selected for selected in found.replicates.selected)
    counts = found.intervals.set_index("name").n_selected
    assert counts["tcl"] == alike < counts["eta.cl"] == 12
