import json

import pandas as pd
import pytest
from recorded_runs import project  # noqa: F401
from study_specs import BLOCKS, search_text, study_text

import covaria
from covaria.registry.records import Metric
from covaria.runtime.display import as_text
from covaria.runtime.study import power

TWO = study_text(
    procedures='usual <- scm(); aic <- scm(criterion = "aic")',
    truth="cl ~ beta * power(WT)",
    scenarios="beta <- c(0, 1)",
)


@pytest.fixture(autouse=True)
def quick_power(monkeypatch):
    monkeypatch.setattr(power, "REFERENCE_SUBJECTS", 2000)


def study(text, *changes, **options):
    return covaria.study(text, set=changes, workers=1, **options)


def rows(view, run, columns):
    found = covaria.sql(f"SELECT {columns} FROM {view} WHERE run_id = '{run.run}' ORDER BY ALL")
    return found.to_csv()


def assert_same(one, other):
    assert one.stored.rows(Metric) == other.stored.rows(Metric)
    assert one.diagnostics.equals(other.diagnostics)
    for view, columns in {
        "replicates": "selected, seed",
        "fits": "ofv, relations",
        "candidates": "relation, delta_ofv",
        "decisions": "reason",
    }.items():
        keys = f"scenario, replicate, procedure, {columns}"
        assert rows(view, one, keys) == rows(view, other, keys)


def test_a_single_null_candidate_enters_at_the_nominal_rate():
    null = study_text(
        scm='cl ~ power(WT); searchType <- "forward"',
        design="subjects <- 100; dose(100); sample(1, 3, 6, 12, 24)",
        truth="",
        control='covMethod <- ""',
    )
    run = study(null, "study.replicates=400")
    assert run.metric(1, "scm", "any_false_inclusion").value == pytest.approx(0.05, abs=0.022)
    p = covaria.sql("SELECT p FROM candidates").p
    assert len(p) == 400 and p.mean() == pytest.approx(0.5, abs=0.04)
    assert not run.diagnostics.flagged.any()


def test_simulated_power_and_coverage_agree_with_theory():
    run = study(
        study_text(truth="cl ~ 0.35 * power(WT)"), "study.replicates=120", "design.subjects=60"
    )
    simulated = run.metric(1, None, "power_simulated", "cl ~ WT")
    analytical = run.metric(1, None, "power_analytical", "cl ~ WT").value
    assert 0.4 < analytical < 0.7
    assert simulated.value == pytest.approx(analytical, abs=2.5 * simulated.mc_se)
    true, selected = (
        run.metric(1, procedure, f"bias_{kind}", "cl ~ power(WT)")
        for procedure, kind in [(None, "true_model"), ("scm", "selected")]
    )
    assert abs(true.value) < 3 * true.mc_se and selected.value > 5 * selected.mc_se
    assert true.n == 120 > selected.n
    assert run.metric(1, None, "coverage_true_model", "cl ~ power(WT)").value > 0.86


def test_a_level_that_was_not_selected_has_no_estimate():
    text = study_text(
        population="G ~ categorical(a = 0.5, b = 0.25, c = 0.25)",
        scm="cl ~ cat(G)",
        truth='cl ~ 1.5 * cat(G, "b"); cl ~ 0.25 * cat(G, "c")',
    )
    run = study(text, "study.replicates=12", "design.subjects=60")
    for level, counts in ("b", [12]), ("c", range(1, 12)):
        relation = f'cl ~ cat(G, "{level}")'
        chosen = sum(relation in selected for selected in run.replicates.selected)
        assert run.metric(1, "scm", "bias_selected", relation).n == chosen
        assert chosen in counts


def test_a_true_model_that_differs_has_its_own_fit_though_it_starts_alike():
    true = BLOCKS["model"].replace("cl <- exp", "cl <- 3 * exp")
    run = study(study_text(truth="", truthModel=true))
    assert abs(run.metric(1, None, "bias_true_model", "tcl").value) < 0.1  # not log 3


def test_everything_is_recorded_and_procedures_share_their_fits():
    run = study(TWO)
    counts = covaria.sql(
        """SELECT (SELECT count(*) FROM replicates JOIN fits USING (fit_id)
                   WHERE selected = relations) AS finals,
        (SELECT count(*) FROM candidates c ANTI JOIN fits f USING (fit_id)) AS orphans,
        (SELECT count(*) FROM fits WHERE relations = [] AND procedure != 'true model'
         AND purpose = 'model') AS bases,
        (SELECT count(DISTINCT (scenario, replicate, procedure)) FROM decisions) AS searches,
        (SELECT count(*) FROM study_metrics) AS metrics"""
    ).iloc[0]
    assert counts.tolist() == [16, 0, 8, 16, len(run.metrics)]
    entry = json.loads(json.dumps(run.to_dict()))["scenarios"][2]
    assert (entry["factors"], entry["procedure"], entry["replicates"]) == ({"beta": 1}, "usual", 4)
    chosen = run.replicates.query("scenario == 2 and procedure == 'usual'").selected
    assert entry["exact_selection"]["rate"] == sum(s == ("cl ~ power(WT)",) for s in chosen) / 4
    assert run.scenarios.exact_selection[2] == entry["exact_selection"]["rate"]
    assert run.metrics.scenario.notna().all()
    assert repr(covaria.show()) == repr(run)
    assert "of 4 replicates under this scenario and rule" in as_text(run.parts(), 200)
    assert max(map(len, repr(run).splitlines())) <= 80
    assert covaria.replay(run.run, workers=1).identical


def test_an_extended_study_equals_one_that_ran_whole():
    study(TWO, "study.replicates=3", "scenarios.beta=1")
    extended = study(TWO, "study.replicates=5")
    whole = study(TWO, "study.replicates=5", restart=True)
    assert [run.to_dict()["reused_replicates"] for run in (extended, whole)] == [3, 0]
    assert covaria.sql("SELECT count(*) AS n FROM replicates WHERE reused").n[0] == 6
    assert_same(extended, whole)


def test_an_interrupted_study_resumes():
    def interrupt(_, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study(TWO, progress=interrupt)
    resumed = study(TWO)
    assert resumed.to_dict()["reused_replicates"] == 3
    assert_same(resumed, study(TWO, "study.restart=TRUE"))


def test_only_changes_that_leave_the_replicates_alone_reuse_them():
    def reused(change):
        run = study(study_text(truth=""), "study.replicates=1", change)
        return run.to_dict()["reused_replicates"]

    changes = [
        "study.seed=1",
        "study.seed=2",
        "design.subjects=31",
        "truth.tv=3",
        "scm.pVal.fwd=0.1",
    ]
    assert [*map(reused, changes)] == [0] * 5
    assert reused('study.failures="separate"') == 1


def test_a_replicate_written_out_gives_the_same_search(tmp_path):
    design = """subjects <- 30; arms <- c(a = 1, b = 1); dose(WT, dur = 1, ii = 12, addl = 1)
    sample(2, 11, 30, window = 0.5); loq <- 0.8; missedSamples <- 0.1; missing(WT) <- 0.1"""
    study(study_text(design=design))
    data = covaria.replicate_data("last", 1, 3)
    recorded = covaria.sql("SELECT ofv FROM candidates WHERE replicate = 3").ofv
    assert data.CENS.any() and data.WT.isna().any()
    again = covaria.scm(search_text(), data=data).candidates.ofv
    assert sorted(again) == pytest.approx(sorted(recorded), abs=1e-6)
    with pytest.raises(covaria.Refusal, match="not a study"):
        covaria.replicate_data()


def test_a_study_of_files_replays_without_them(tmp_path):
    study(study_text(truth=""), "study.replicates=1")
    covaria.replicate_data().drop(columns=["DV", "WT"]).to_csv("design.csv", index=False)
    (tmp_path / "people.csv").write_text("WT\n50\n70\n95\n")
    blocks = {"population": 'resample("people.csv", WT)', "design": None, "truth": ""}
    run = study(study_text(data='file <- "design.csv"', **blocks))
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    assert covaria.replay(run.run, workers=1).identical
    assert covaria.replicate_data().DV.count() == 90


def test_failed_searches_are_counted_or_set_apart_and_always_shown():
    negative = study_text(design=BLOCKS["design"] + "; WT ~ add(27)", truth="")
    counted = study(negative, "study.replicates=20", "study.seed=3")
    apart = study(negative, "study.replicates=20", "study.seed=3", 'study.failures="separate"')
    failed = covaria.sql(f"SELECT message FROM failures WHERE run_id = '{counted.run}'").message
    assert 0 < len(failed) < 20 and failed.str.contains("has no value where WT is -").all()
    for run, n in [(counted, 20), (apart, 20 - len(failed))]:
        assert run.metric(1, "scm", "failure").value == len(failed) / 20
        assert run.metric(1, "scm", "exact_selection").n == n
        assert "Failed searches," in repr(run)


def test_other_strategies_a_misspecified_model_and_weights():
    run = study(
        study_text(
            procedures="""lasso <- scm(searchType = "lasso", lassoSelect = "bic", lassoSteps = 4)
            plus <- scm(scopeReduction = TRUE); all <- scm(searchType = "exhaustive")""",
            truthModel=BLOCKS["model"].replace("prop(", "lnorm("),
            truth="cl ~ beta * power(WT)",
            scenarios="beta <- c(0, 2)",
        ),
        "study.replicates=2",
        "study.weights=c(1, 3)",
    )
    assert (run.scenarios.any_missed == 0).all()
    rates = [run.metric(scenario, "lasso", "exact_selection").value for scenario in (1, 2, None)]
    assert rates[2] == (rates[0] + 3 * rates[1]) / 4
    assert "generated with `linCmt() ~ lnorm(prop.sd)`" in as_text(run.parts(), 200)


def test_a_refused_study_fits_nothing():
    with pytest.raises(covaria.Refusal, match="no level boy"):
        study(study_text(truth='v ~ 1 * cat(SEX, "boy")'))
    assert covaria.sql("SELECT status FROM runs").status.tolist() == ["refused"]
    assert covaria.sql("SELECT * FROM fits").empty
    assert "16 searches in all, by usual, aic" in repr(covaria.check(TWO))


def test_a_replicate_keeps_the_gaps_of_a_changing_covariate():
    weights = [60, None, None, 90]
    rows = [
        {"ID": i, "TIME": t, "AMT": 100 * (t == 0), "DV": 1.0 if t else None, "WT": wt and wt + i}
        for i in range(12)
        for t, wt in zip((0, 1, 6, 16), weights, strict=True)
    ]
    text = study_text(population=None, design="", scm="cl ~ hockey(WT)", truth="")
    study(text, "study.replicates=1", data=pd.DataFrame(rows))
    assert covaria.replicate_data().WT.isna().tolist() == [False, True, True, False] * 12


@pytest.mark.parametrize(
    "blocks",
    [
        {"design": "subjects <- 30; dose(100); sample(1, 6, 16); WT ~ add(32)"},
        {"population": "WT ~ normal(70, 35); SEX ~ categorical(male = 0.6, female = 0.4)"},
    ],
)
def test_a_weight_that_is_negative_by_chance_fails_its_replicate_under_any_seed(blocks):
    text = study_text(**blocks)
    runs = [covaria.study(text, set=[f"study.seed={k}", "study.replicates=1"]) for k in range(5)]
    assert {run.metric(1, "scm", "failure").value for run in runs} == {0, 1}
