from math import exp, log, pi, sqrt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from recorded_runs import NO_FILES, SPEC, project, rows  # noqa: F401

import covaria
from covaria.compiler.spec import read_spec
from covaria.runtime.estimate.intervals import Intervals, wald_ends
from covaria.runtime.estimate.job import FitResult, Uncertainty
from covaria.runtime.runs.inputs import spans
from covaria.runtime.runs.parameters import parameter_records

AT_START = "control.maxOuterIterations=0"


def test_a_fit_reports_and_records_the_same_numbers():
    fit = covaria.fit(SPEC)
    assert (fit.status, fit.ofv) == ("converged", approx(474.490, abs=0.005))
    assert fit.aic == approx(fit.ofv + 251 * log(2 * pi) + 2 * 7)
    assert fit.bic == approx(fit.ofv + 251 * log(2 * pi) + log(251) * 7)
    stored = covaria.sql("SELECT * FROM estimates").set_index("name")
    assert (stored["value"].to_dict(), stored["se"].to_dict()) == (fit.estimates, fit.se)
    assert stored["start"]["tv"] == log(7)
    assert np.sqrt(fit.covariance.loc["tv", "tv"]) == approx(fit.se["tv"])
    assert covaria.show().to_dict() == fit.to_dict()


def test_the_table_of_estimates_follows_the_formulas():
    model = read_spec("""
        ini({ a <- 1; b <- 0; c <- fix(3); e1 + e2 ~ c(1, 0.1, 1); e3 ~ 1; s <- 1 })
        model({ y <- exp(a + e1) * exp(e2) * expit(b) + c + e3; y ~ add(s) })""").model
    values = {"a": 2, "b": 0, "c": 3, "s": 1, "e1": 0.09, "e2": 0.04, "e1:e2": 0.03, "e3": 400}
    result = FitResult("converged", 0.0, values, tuple(set(values) - {"c"}), 10)
    se = {"a": 0.5, "b": 1.0, "e1": 0.09}
    found = Uncertainty(tuple(se), np.diag([*se.values()]) ** 2)
    plain = Intervals(values, wald_ends(model, values, se), found)
    records = parameter_records("final", model, result, plain, Intervals({}), {"e1": 12})
    table = {row.name: row for row in records}
    a, b, e1 = table["a"], table["b"], table["e1"]
    assert (a.rse, a.back, a.back_lower) == approx((25, exp(2), exp(2 - 0.979982)))
    assert (b.rse, b.back, b.back_upper) == (None, 0.5, approx(1 / (1 + exp(-1.959964))))
    assert (e1.back, e1.shrinkage) == approx((100 * sqrt(exp(0.09) - 1), 12))
    assert e1.lower == approx(0.09 / exp(1.959964))
    assert table["e1:e2"].back == approx(0.5)
    assert (table["e3"].transform, table["e3"].back) == ("sd", 20)
    assert table["c"].fixed and table["c"].se is None


def test_a_data_frame_and_spec_text_give_the_files_result():
    from_files = covaria.fit(SPEC)
    from_memory = covaria.fit(SPEC.read_text(), data=pd.read_csv("warfarin.csv"))
    assert from_memory.ofv == from_files.ofv
    assert "file <-" not in from_memory.spec
    assert covaria.replay("last").identical


def test_a_written_final_model_gives_its_ofv_from_any_folder():
    final = covaria.scm(SPEC, set=[NO_FILES]).final
    Path("elsewhere").mkdir()
    again = covaria.fit(final.save_spec("elsewhere/final.model"), set=[AT_START])
    assert (again.status, again.ofv) == ("evaluated", approx(final.ofv, abs=1e-6))
    assert rows("SELECT * FROM failures") == []


def test_rows_and_subjects_come_from_the_registry_once_the_files_are_gone():
    final = covaria.scm(SPEC, set=[NO_FILES]).final
    by_row, by_subject = final.residuals, final.individuals
    scored = by_row[by_row["evid"] == 0]
    sd = final.estimates["prop.err"] * scored["IPRED"]
    np.testing.assert_allclose(scored["IWRES"], (scored["dv"] - scored["IPRED"]) / sd)
    clearance = np.exp(final.estimates["tcl"] + by_subject["eta.cl"])
    np.testing.assert_allclose(by_subject["cl"], clearance)
    SPEC.unlink()
    Path("warfarin.csv").unlink()
    pd.testing.assert_frame_equal(covaria.show().final.residuals, by_row)


def test_an_output_never_replaces_an_input():
    fit = covaria.fit(SPEC)
    for name in ("warfarin.csv", "warfarin.model", "covaria.duckdb"):
        with pytest.raises(covaria.Refusal, match="overwrite"):
            fit.save(name)


@pytest.mark.parametrize("name", ["warfarin.csv", "warfarin.model"])
def test_an_input_is_known_from_another_folder_too(name, monkeypatch):
    fit = covaria.fit("warfarin.model")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    with pytest.raises(covaria.Refusal, match="overwrite"):
        fit.save(f"../{name}")
    assert fit.save("rows.csv") == fit.save("rows.csv")


def test_a_simulation_of_a_simulation_keeps_the_measured_values():
    first = covaria.simulate(SPEC)
    second = covaria.simulate(SPEC, data=first, set=["control.seed=2"])
    pd.testing.assert_series_equal(second["dv_data"], first["dv_data"])
    np.testing.assert_array_equal(second["DV_data_data"], first["DV"])


def test_a_simulation_is_seeded_and_keeps_every_column():
    first, again, other = (covaria.simulate(SPEC, set=[f"control.seed={n}"]) for n in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert first["PRED"].equals(other["PRED"]) and not first["DV"].equals(other["DV"])
    assert {"age", "dv_data", "IPRED"} <= set(first)
    assert first["DV"].isna().equals(first["evid"] == 1)


def test_users_text_stays_text_in_a_notebook_and_at_a_terminal():
    text = SPEC.read_text().replace("# volume (L)", "# <script>\x1b[2J")
    fit = covaria.fit(text)
    assert "&lt;script&gt;" in fit._repr_html_() and "<script>" not in fit._repr_html_()
    assert "<script>" in repr(fit) and "\x1b" not in repr(fit)


def test_line_numbers_are_stored_as_runs():
    assert spans([2, 3, 4, 9, 11, 12]) == ["2-4", "9", "11-12"]
    assert spans([]) == []


def test_every_public_name_loads():
    assert all(getattr(covaria, name) for name in dir(covaria))
    with pytest.raises(TypeError, match="worker"):
        covaria.fit(SPEC, worker=2)


def test_a_test_has_the_same_outcome_in_the_result_and_in_sql():
    search = covaria.scm(SPEC, set=[NO_FILES, "scm.pVal.fwd=0.5"])
    tests = search.candidates
    passed = tests.p < np.where(tests.phase == "forward", 0.5, 0.01)
    taken = tests.decision.isin(["added", "retained"])
    expected = np.select([~passed, taken], ["not significant", "selected"], "outranked").tolist()
    assert list(tests.outcome) == expected and len(set(expected)) == 3
    assert ((tests.decision == "retained") & ~passed).any()
    assert [outcome for (outcome,) in rows("select outcome from candidates")] == expected
