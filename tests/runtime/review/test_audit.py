import json
import re
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pytest
from recorded_runs import NO_FILES, SPEC, SPECS, project, rows  # noqa: F401

import covaria
from covaria.runtime.estimate.fit import fit
from covaria.runtime.search import fitter


def search(*overrides, **options):
    return covaria.scm(SPEC, set=[NO_FILES, *overrides], **options)


def said(result):
    return " ".join(repr(result).split())


def with_fits(monkeypatch, change):
    """Passes the result of every fit with weight on clearance through `change`."""

    def changed(problem, job):
        result = fit(problem, job)
        return change(result) if "cov_wt_power_cl" in result.estimates else result

    monkeypatch.setattr(fitter, "fit", changed)


def test_a_run_stores_what_a_reviewer_needs():
    search()
    [run] = covaria.sql("SELECT * FROM runs").itertuples()
    assert (run.kind, run.status, run.spec_text) == ("scm", "completed", SPEC.read_text())
    assert run.data_sha256 == sha256(Path("warfarin.csv").read_bytes()).hexdigest()
    assert json.loads(run.settings)["scm"]["maxRetries"] == 3
    assert run.code_hash and run.engine_version and run.libraries["numpy"]
    assert rows("SELECT centre FROM covariates WHERE covariate = 'wt'") == [[71.65]]
    assert rows("SELECT reference FROM covariates WHERE covariate = 'sex'") == [["male"]]
    joined = """SELECT count(*) FROM candidates c JOIN fits f USING (fit_id)
        JOIN fits p ON p.fit_id = parent_fit_id WHERE abs(abs(f.ofv - p.ofv) - delta_ofv) < 1e-9"""
    assert rows(joined) == [[15]]


def test_a_refused_run_is_recorded_and_is_not_the_last():
    good = covaria.fit(SPEC)
    for options in ({"set": ["control.nonsense=1"]}, {"data": "absent.csv"}):
        with pytest.raises(covaria.Refusal) as refusal:
            covaria.run(SPEC, **options)
        [latest] = covaria.runs(limit=1).itertuples()
        assert latest.status == "refused"
        assert covaria.show(latest.run_id).to_dict()["failures"] == [str(refusal.value)]
    assert rows("SELECT cause FROM failures") == [["refused"]] * 2
    assert covaria.show("last").run == good.run


def test_why_gives_each_test_and_its_rule():
    search()
    text = said(covaria.why("last", "cl~power( WT )"))
    assert "cl ~ power(wt) is not in the final model" in text
    assert re.search(
        r"Forward step 1: rejected.*474\.490 to 470\.167.*v ~ power\(wt\) was str", text
    )
    assert re.search(r"Backward step 1: dropped.*5\.304.*6\.635 \(p < 0\.01\)", text)
    [history] = covaria.why("last", "v ~ power(wt)").to_dict()["relations"]
    assert history["selected"]
    assert [test["threshold"] for test in history["tests"]] == [0.05, 0.01, 0.01]
    assert len(covaria.why("last", "cl ~ wt").histories) == 2
    assert 'v ~ cat(sex, "female")' in said(covaria.why("last", "v ~ cat(sex)"))
    with pytest.raises(covaria.Refusal, match="never considered"):
        covaria.why("last", "ka ~ power(wt)")
    search('scm.criterion="aic"')
    assert "a penalty of 2 per coefficient" in said(covaria.why("last", "cl ~ power(wt)"))


def test_why_tells_a_failure_from_no_effect(monkeypatch):
    with_fits(monkeypatch, lambda result: replace(result, status="not_converged", message="lost"))
    search()
    text = said(covaria.why("last", "cl ~ power(wt)"))
    assert "says nothing of the relation" in text and re.search(r"Attempt 4 \(.*\): lost", text)
    assert rows("SELECT DISTINCT cause, message FROM failures") == [["not_converged", "lost"]]


def test_an_override_needs_a_reason_and_is_a_decision():
    with pytest.raises(covaria.Refusal, match="reason"):
        search("scm.forceOut=list(v ~ power(wt))")
    search('scm.forceOut=list(v ~ power(wt), reason = "the plan says linear")')
    assert rows("SELECT relation, decision, reason FROM decisions WHERE phase = 'override'") == [
        ["v ~ power(wt)", "forced_out", "the plan says linear"]
    ]
    assert "forced it out: the plan says linear" in said(covaria.why("last", "v ~ power(wt)"))


def test_diff_names_the_cause_and_the_first_decision_that_differed():
    first = search()
    assert "No difference in settings, data, versions, results, decisions" in said(
        covaria.diff(first.run, search().run)
    )
    SPEC.write_text(SPEC.read_text().replace("bck = 0.01", "bck = 0.05"))
    with Path("warfarin.csv").open("a") as data:
        data.write("\n")
    found = covaria.diff(first.run, search().run)
    assert re.search(r"^\+.*bck = 0\.05", found.spec, re.MULTILINE)
    assert found.settings == {"scm.pVal.bck": (0.01, 0.05)}
    assert list(found.data) == ["SHA-256 of data"]
    assert [row[3:] for row in found.decisions] == [
        ("backward step 1: cl ~ power(wt) dropped", "backward step 1: cl ~ power(wt) retained")
    ]


def test_a_replay_needs_only_the_registry_and_leaves_nothing(project):  # noqa: F811
    covaria.scm(SPEC, set=['scm.outputDir="out"', "scm.pVal.bck=0.05"])
    SPEC.unlink()
    Path("warfarin.csv").unlink()
    before = covaria.verify().digest, sorted(project.iterdir())
    replay = covaria.replay("last")
    assert replay.identical and {gap.quantity: gap.rows for gap in replay.gaps}["OFVs"] >= 13
    assert (covaria.verify().digest, sorted(project.iterdir())) == before


def test_a_replay_reports_the_largest_difference_and_a_changed_decision(monkeypatch):
    search()
    with_fits(monkeypatch, lambda result: replace(result, ofv=result.ofv + 1e-4))
    slight = covaria.replay("last")
    assert not slight.ok and not slight.decisions
    assert slight.largest_difference == pytest.approx(1e-4)
    assert covaria.replay("last", tolerance=1e-3).ok
    with_fits(monkeypatch, lambda result: replace(result, ofv=result.ofv - 2))
    [changed] = covaria.replay("last", tolerance=100).decisions
    assert changed.second == "backward step 1: cl ~ power(wt) retained"


def test_notes_and_tags_are_new_rows_of_the_chain():
    tagged = covaria.fit(SPEC).run
    before = covaria.verify()
    assert covaria.note("last", "it's agreed") == covaria.tag(tagged[:6], "final") == tagged
    assert covaria.verify(before.digest).rows == before.rows + 2
    covaria.fit(SPEC)
    assert list(covaria.runs(tag="final")["run_id"]) == [tagged]
    assert rows("SELECT text FROM notes WHERE kind = 'note'") == [["it's agreed"]]


def test_a_snapshot_replays_unless_it_leaves_out_the_data():
    covaria.fit(SPEC)
    assert covaria.replay("last", registry=covaria.export("whole.duckdb")).identical
    bare = covaria.export("bare.duckdb", subject_data=False)
    assert covaria.show(registry=bare).ofv == covaria.show().ofv
    with pytest.raises(covaria.Refusal, match="without subject-level data"):
        covaria.replay("last", registry=bare)
    with pytest.raises(covaria.Refusal, match="never overwritten"):
        covaria.export("covaria.duckdb")


def test_every_query_of_the_manual_finds_something(monkeypatch):
    manual = (SPECS.parent / "docs" / "registry.md").read_text("utf-8")
    search()
    search("scm.pVal.bck=0.05")
    search('scm.forceIn=list(cl ~ power(wt), reason = "allometry")')
    covaria.tag("last", "submitted")
    with pytest.raises(covaria.Refusal):
        covaria.fit(SPEC, data="absent.csv")
    with_fits(monkeypatch, lambda result: replace(result, status="not_converged", message="lost"))
    search(restart=True)
    queries = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert len(queries) >= 12
    for query in queries:
        assert rows(query), query
    columns = "SELECT table_name, column_name FROM duckdb_columns JOIN duckdb_views ON "
    for view, column in rows(columns + "view_oid = table_oid WHERE column_name != 'run_id'"):
        assert re.search(rf"^\| `{view}` .*`{column}`", manual, re.MULTILINE), (view, column)
