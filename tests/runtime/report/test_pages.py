import json
import re
import shlex
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from recorded_runs import NO_FILES, SPEC, SPECS, project, rows  # noqa: F401
from report_pages import Page, trial
from scipy.stats import binomtest
from study_specs import search_text, study_text

import covaria
from covaria.cli.main import execute
from covaria.registry.records import Candidate, Metric
from covaria.runtime.report import forest, search_sections
from covaria.runtime.report.intervals import rate_mark
from covaria.runtime.report.methods import fit_methods, search_methods

FIT, SMALL = search_text(scm=None), trial(8)
CANDIDATES = "cl ~ power(WT); v ~ cat(GROUP); saveModels <- FALSE"


def drawings(page):
    sources = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    return [ElementTree.fromstring(b64decode(source.partition(",")[2])) for source in sources]


def test_the_manuals_examples_run_from_the_registry_alone(capsys):
    run = covaria.scm(SPEC, set=[NO_FILES]).run
    for name in ("warfarin.model", "warfarin.csv"):
        Path(name).unlink()
    manual = (SPECS.parent / "docs" / "report.md").read_text("utf-8")
    with pytest.raises(SystemExit) as ended:
        execute([*shlex.split(re.findall(r"^    covaria (report .*)", manual, re.M)[-1]), "--json"])
    written = json.loads(capsys.readouterr().out)
    assert ended.value.code == 0 and written["run"] == run
    assert "Prediction-corrected" in Path(written["out"]).read_text("utf-8")
    assert len(written["figures"]) > 10
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in written["figures"])
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert Path("forest.png").read_bytes().startswith(b"\x89PNG")


def test_text_from_users_stays_text():
    level, name = "<u>$\\x$&", "<script>alert(1)</script>"
    data = SMALL.assign(GROUP=SMALL["GROUP"].replace({"b": level, "c": "_日本"}))
    data["ID"] = data["ID"].astype(str).replace({"1": "$^$<i>\x01"})
    data.rename(columns={"AGE": "$a^$<u>"}).to_csv("a&amp;'b.csv", index=False)
    ini = f"tcl <- 0.7 # {name}\ntv <- 3; eta.cl ~ 0.09; eta.v ~ 0.04; prop.sd <- 0.1"
    covaria.scm(search_text(ini=ini, scm=CANDIDATES), data="a&amp;'b.csv")
    covaria.note("last", name)
    with matplotlib.rc_context({"text.usetex": True}):
        report = covaria.report()
        page = Page(report.html)
    assert page.has_row("tcl", name) and page.has_row("note", name)
    assert level in page.text and "a&amp;'b.csv" in page.text
    assert not {"script", "i", "u", "link"} & {tag for tag, _ in page.tags}
    links = [
        value for _, found in page.tags for key, value in found.items() if key in ("src", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    drawn = {text for svg in drawings(page) for text in svg.itertext()}
    assert {level, "_日本", "$a^$<u>", "ID $^$<i>\ufffd"} <= drawn


def test_figures_hold_the_fits_numbers_and_pages_repeat_exactly():
    fit = covaria.fit(FIT, data=SMALL)
    report, observed = covaria.report(), fit.residuals.dropna(subset="DV")
    assert [*report.figures] == [
        "observations",
        "covariates",
        "goodness-of-fit",
        "vpc",
        "eta-pairs",
        "etas",
        "individual-fits",
    ]
    figure = report.figures["goodness-of-fit"]
    assert isinstance(figure, Figure) and figure is report.figures["goodness-of-fit"]
    for panel, columns in ((0, ["PRED", "DV"]), (1, ["IPRED", "DV"]), (4, ["TIME", "CWRES"])):
        assert figure.axes[panel].lines[0].get_xydata() == pytest.approx(
            observed[columns].to_numpy()
        )
    figure.axes[0].set_title("Edited")
    assert report.html == covaria.report().html and "<math " in report.html
    edited = [b"Edited" in path.read_bytes() for path in report.save_figures("figures")]
    assert edited == [name == "goodness-of-fit" for name in report.figures]


def test_the_page_of_a_large_trial_is_bounded():
    covaria.fit(FIT, data=trial(1000))
    html = covaria.report().html
    assert len(html) < 1_500_000 and "35 of 1,000 subjects are shown" in html


@pytest.mark.usefixtures("undrawn")
def test_long_lists_are_cut_and_say_so(monkeypatch):
    monkeypatch.setattr(search_sections, "MOST_IN_STEP", 2)
    monkeypatch.setattr(search_sections, "MOST_STEPS", 1)
    monkeypatch.setattr(forest, "MOST_REJECTED", 1)
    covaria.scm(search_text(scm=f"{CANDIDATES}; cl ~ lin(AGE)"), data=trial(30))
    text = Page(covaria.report().html).text
    assert "the 2 strongest of 4 tests" in text and "later steps are in the view" in text
    assert "Of 2 such relations, the 1 with the smallest p" in text


def test_two_endpoints_with_censoring_and_no_etas():
    first = SMALL.assign(DVID=1, CENS=(SMALL["DV"] < 1.2) * 1, DV=SMALL["DV"].clip(lower=1.2))
    second = SMALL.dropna().assign(DVID=2, CENS=0, DV=lambda data: 2 * data["DV"])
    data = pd.concat([first, second]).sort_values(["ID", "TIME"], kind="stable")
    model = "cl <- exp(tcl); v <- exp(tv); cp <- linCmt(); e <- 2 * cp; cp ~ add(a); e ~ add(b)"
    covaria.fit(
        search_text(scm=None, ini="tcl <- 1; tv <- 3; a <- 1; b <- 1", model=model), data=data
    )
    report = covaria.report(prediction_corrected=True, time_after_dose=True)
    text = Page(report.html).text
    assert {"vpc", "vpc-2", "goodness-of-fit-2", "individual-fits-2"} < set(report.figures)
    assert f"in the NPDE {first['CENS'].sum()} that are censored" in text
    assert "censored at 1.20" in text and "the model has no eta" in text


@pytest.mark.parametrize("job", [covaria.fit, covaria.scm])
def test_a_failed_run_says_so(job):
    model = (
        "cl <- exp(tcl + eta.cl); v <- exp(tv + eta.v); c <- linCmt() * log(-v); c ~ add(prop.sd)"
    )
    assert not job(search_text(scm=CANDIDATES, model=model), data=SMALL).ok
    report = covaria.report()
    assert "did not complete. Its status is: failed" in report.html
    assert [*report.figures] == ["observations", "covariates"]


def test_a_refused_run_has_its_message_and_provenance():
    with pytest.raises(covaria.Refusal):
        covaria.fit(FIT.replace("tv + eta.v", "tv + eta.w"), data=SMALL)
    [[run, message]] = rows("select run_id, message from failures")
    text = Page(covaria.report(run).html).text
    assert message in text and "Provenance" in text
    with pytest.raises(covaria.Refusal, match="no fitted model"):
        covaria.relevance(run)


def test_a_failed_candidate_is_shown_as_failed():
    scm = f"{CANDIDATES}; maxDeltaOFV <- 0; retryFailOnExhaustion <- TRUE; maxRetries <- 1"
    covaria.scm(search_text(scm=scm), data=SMALL)
    page = Page(covaria.report().html)
    assert "Tests without a valid fit: 3." in page.text and page.has_row("cl ~ power(WT)", "failed")
    for fit, message in rows("select split_part(fit_id, '-', 2), message from failures"):
        assert page.has_row(fit, message)
    assert set(covaria.relevance()["verdict"]) == {"no valid fit"}


def test_failed_replicates_are_counted():
    covaria.study(study_text(control="maxOuterIterations <- 1"), workers=1)
    page = Page(covaria.report().html)
    [[cause]] = rows("select distinct cause from failures where fit_id is null")
    assert "4 of 4 searches failed" in page.text and page.has_row(cause, "4")


def test_a_registry_without_subject_data_gives_the_rest():
    fit = covaria.fit(FIT, data=SMALL)
    covaria.export("copy.duckdb", subject_data=False)
    report = covaria.report(registry="copy.duckdb")
    assert "without subject-level data" in report.html and f"OFV {fit.ofv:.3f}" in report.html
    assert not report.figures


def test_no_input_is_overwritten():
    covaria.fit(SPEC)
    for out in ("warfarin.csv", "warfarin.model", "covaria.duckdb", "nowhere/report.html"):
        with pytest.raises(covaria.Refusal, match=r"overwrite an input|cannot write"):
            covaria.report("last", out)
    with pytest.raises(covaria.Refusal, match="cannot be saved as gif"):
        covaria.report().save_figures("figures", "gif")


@pytest.mark.parametrize(
    ("settings", "present", "absent"),
    [
        ("pVal <- list(fwd = 0.01, bck = 0.001)", "unless p < 0.001 (10.83 of OFV", "0.05"),
        ('searchType <- "forward"; scopeReduction <- TRUE', "set aside", "backward"),
        ('criterion <- "bic"; catTest <- "joint"', "number of observations (BIC)", "p <"),
        ('searchType <- "exhaustive"; criterion <- 4', "each coefficient 4.", "forward"),
        ('searchType <- "lasso"; lassoFolds <- 2; lassoSteps <- 3', "2-fold", "forward"),
        ("centers <- c(WT = 70); maxRetries <- 0", "as stated (70 for WT)", "retried up to"),
    ],
)
def test_the_methods_follow_the_settings(settings, present, absent):
    search = covaria.scm(search_text(scm=f"{CANDIDATES}; {settings}"), data=SMALL)
    words = search_methods(search.stored)
    assert present in words and absent not in words
    assert "forest" in covaria.report().figures


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_rates_interval_is_wilsons(hits):
    mark = rate_mark(Metric(1, "scm", "failure", None, hits / 20, None, 20))
    assert mark[1:] == pytest.approx(
        100 * np.array(binomtest(hits, 20).proportion_ci(method="wilson"))
    )


def test_the_methods_of_a_fit_count_its_starts():
    assert "starts" not in fit_methods(covaria.fit("warfarin.model").stored)
    fit = covaria.fit("warfarin.model", set=["control.minStarts=3"])
    assert "the best from 3 starts" in fit_methods(fit.stored)


def test_rows_that_only_have_a_likelihood_get_no_goodness_of_fit():
    spec = """
    ini({ m <- 1; a <- fix(1) })
    model({ y <- m; y ~ add(a) + ll(-(DV - m)^2, when = t >= 0) })
    """
    fit = covaria.fit(spec, data=pd.DataFrame({"ID": [1, 2, 3], "TIME": 1, "DV": [1.0, 2, 4]}))
    assert not {"goodness-of-fit", "individual-fits"} & set(covaria.report(fit).figures)


@pytest.mark.parametrize(("critical", "left"), [(0.0, -10), (-12.0, -24)])
def test_a_step_whose_changes_all_lose_shows_its_bars_and_threshold(critical, left):
    test = Candidate("pair", 1, "a = 1", "converged", 600.0, -500.0, 0, None, "rejected", 2, 1)
    (axes,) = search_sections._bars([test._replace(critical=critical)]).axes
    assert axes.get_xlim() == (left, 0)
