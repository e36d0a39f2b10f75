"""What a reviewer looks for in the figures, and the tables as files."""

from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
from recorded_runs import project, rows  # noqa: F401
from report_pages import Page, trial
from study_specs import search_text

import covaria
from covaria.runtime.analysis.vpc import Bin
from covaria.runtime.report.vpc_charts import View, predictive_check

FIT = search_text(scm=None)
UNITS = 'data.units=c(time = "h", DV = "mg/L", WT = "kg")'


def repeated(subjects=12):
    """Two doses of 1 or of 1,000."""
    first = trial(subjects)
    data = pd.concat([first, first.assign(TIME=first["TIME"] + 24)]).sort_values(["ID", "TIME"])
    data[["AMT", "DV"]] = data[["AMT", "DV"]].mul(np.where(data["ID"] % 2, 0.01, 10), axis=0)
    return data


def test_units_log_scales_and_time_after_dose():
    fit = covaria.fit(FIT, data=repeated(), set=[UNITS])
    figures = covaria.report(fit).figures
    panels = {(a.get_xlabel(), a.get_ylabel()): a for a in figures["goodness-of-fit"].axes}
    first = panels["Population prediction (mg/L)", "Observation (mg/L)"]
    assert first.get_xscale() == first.get_yscale() == "log"
    observed = fit.residuals.dropna(subset="DV")
    for name in ("CWRES", "NPDE"):
        x, y = panels["Time after dose (h)", name].lines[0].get_data()
        assert (
            x.tolist() == (observed["TIME"] % 24).tolist() and y.tolist() == observed[name].tolist()
        )
    assert ("Time (h)", "NPDE") in panels
    assert figures["individual-fits"].axes[0].get_yscale() == "log"
    assert "WT (kg)" in [axes.get_xlabel() for axes in figures["etas"].axes]
    r = fit.individuals[["eta.cl", "eta.v"]].corr().iloc[0, 1]
    assert [text.get_text() for text in figures["eta-pairs"].texts] == [f"r = {r:.2f}"]
    with pytest.raises(covaria.Refusal, match=r"WGT.*units"):
        covaria.check(FIT, data=repeated(), set=['data.units=c(WGT = "kg")'])


def test_every_subject_on_request():
    covaria.fit(FIT, data=trial(72))
    names = [covaria.report(all_subjects=asked).figures for asked in (False, True)]
    assert [sum("individual" in name for name in found) for found in names] == [1, 3]


def test_long_levels_become_letters_with_a_key():
    long = {"a": "Black or African American", "b": "Native Hawaiian or Other Pacific Islander"}
    covaria.fit(FIT, data=trial(12).replace({"GROUP": long}))
    report = covaria.report()
    axes = next(axes for axes in report.figures["etas"].axes if axes.get_xlabel() == "GROUP")
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["A", "B", "C"]
    assert f"GROUP: A, {long['a']}; B, {long['b']}; C, c." in Page(report.html).text


def test_the_data_are_drawn_before_any_fit_and_nothing_is_recorded():
    data = repeated()
    data.to_csv("trial.csv", index=False)
    page = covaria.explore(FIT, "data.html", data="trial.csv")
    linear, log, after_dose, _ = page.figures["observations"].axes
    x, y = linear.lines[0].get_data()
    own = data[data["ID"] % 2 == 1].dropna()
    assert y[~np.isnan(y)] == pytest.approx(own["DV"].to_numpy()) and np.isnan(x).sum() == 5
    assert log.get_yscale() == "log" and np.nanmax(after_dose.lines[0].get_xdata()) == 16
    assert Path("data.html").exists() and not Path("covaria.duckdb").exists()
    with pytest.raises(covaria.Refusal, match="overwrite an input"):
        page.save("trial.csv")


def test_tables_save_as_csv_word_and_latex():
    level = "=50% \\input{x} & <y>"
    trial(12).replace({"GROUP": {"a": level}}).to_csv("data.csv", index=False)
    fit = covaria.fit(FIT, data="data.csv")
    report = covaria.report()
    shown = report.tables["estimates"]
    assert shown["estimate"].astype(float)[0] == pytest.approx(fit.estimates["tcl"], rel=1e-3)
    for format in ("csv", "docx", "tex"):
        assert [path.stem for path in report.save_tables("out", format)] == [*report.tables]
    assert pd.read_csv("out/estimates.csv", dtype=str)["estimate"].equals(shown["estimate"])
    (table,) = docx.Document("out/estimates.docx").tables
    assert [[c.text for c in row.cells] for row in table.rows] == [[*shown], *shown.values.tolist()]
    assert f"'{level}" in Path("out/data.csv").read_text("utf-8")
    latex = Path("out/data.tex").read_text("utf-8")
    assert r"=50\% \textbackslash{}input\{x\} \& \textless{}y" in latex
    with pytest.raises(covaria.Refusal, match="overwrite an input"):
        report.save_tables(".")
    assert len(pd.read_csv("data.csv")) == 48


def test_epsilon_shrinkage_is_that_of_the_residuals_and_is_recorded():
    search = covaria.scm(search_text(scm="cl ~ power(WT); saveModels <- FALSE"), data=trial())
    again = covaria.show(search)
    for model in (again.base, again.final):
        (found,) = model.to_dict()["epsilon_shrinkage"].values()
        assert found == pytest.approx(100 * (1 - model.residuals["IWRES"].std()))
    assert f"Epsilon shrinkage: {found:.1f}%." in repr(again.final)


def test_a_predictive_check_shows_whole_titles_and_whole_bands():
    stratum = "WT 45.12 to 60.33, Dose 50 to 200, later doses"
    bins = [Bin(stratum, "p5", 0, 2, 1, 3, 20, 2, 10, 900)]
    view = View(stratum, {"p5": bins}, (np.ones(3), np.array([20.0, 50, 400])), log=True)
    (axes,) = predictive_check([view], "time", "y").axes
    assert axes.get_title() == "WT 45.12 to 60.33,\nDose 50 to 200,\nlater doses"
    assert axes.get_ylim() == pytest.approx((0.7 * 2, 1.3 * 900))
