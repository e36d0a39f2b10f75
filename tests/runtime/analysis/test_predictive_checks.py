"""`vpc` against closed forms and pandas, and the choices that it makes by itself."""

import json
import re
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recorded_runs import SPEC, SPECS, project, rows  # noqa: F401
from report_pages import trial
from scipy.stats import CensoredData, ecdf, norm
from study_specs import search_text

import covaria
from covaria.cli.main import execute
from covaria.compiler.spec import read_spec
from covaria.runtime.analysis import bins, vpc
from covaria.runtime.analysis.panels import correction_of

FIT = search_text(scm=None)
RNG = np.random.default_rng(3)
AT_START = "control({ maxOuterIterations <- 0; covMethod <- '' })"


def evaluated(model, data, ini="k <- 0.1; e ~ 0.09; s <- 0.4"):
    return covaria.fit(f"ini({{{ini}}})\nmodel({{{model}}})\n{AT_START}", data=data)


def decays(doses=(10,), subjects=400):
    """log DV is normal about log(DOSE) - t / 10, with a standard deviation of 0.5."""
    data = pd.DataFrame({"ID": np.repeat(range(subjects), 3), "TIME": [1, 5, 20] * subjects})
    data["DOSE"] = np.array(doses)[data["ID"] % len(doses)]
    noise = RNG.normal(0, 0.3, subjects)[data["ID"]] + RNG.normal(0, 0.4, len(data))
    return data.assign(DV=data["DOSE"] * np.exp(-0.1 * data["TIME"] + noise))


DECAY = "y <- DOSE * exp(-k * t + e); y ~ lnorm(s)"


def test_bins_keep_a_visit_whole():
    visit = np.tile([0.5, 1, 2, 4, 8, 24], 25)
    groups = bins.by_gaps(visit * RNG.uniform(0.9, 1.1, visit.size))
    assert [set(visit[members]) for members in groups] == [{time} for time in np.unique(visit)]


@pytest.mark.parametrize("size", [1, 2, 7, 50, 3000])
def test_bins_hold_each_observation_once_and_split_no_tie(size):
    x = RNG.exponential(5, size).round(1)
    groups = bins.by_gaps(x)
    assert sorted(np.concatenate(groups)) == list(range(size)) and len(groups) <= 2 * bins.MOST_BINS
    assert all(x[a].max() < x[b].min() for a, b in pairwise(groups))


def test_bins_by_count_and_by_edges():
    x = np.array([5, 1, 1, 1, 2, 3, 4, 9.0])
    assert [x[m].tolist() for m in bins.by_count(x, 2)] == [[1, 1, 1, 2], [5, 3, 4, 9]]
    assert [x[m].tolist() for m in bins.by_edges(x, [1, 2, 2.5, 4, 9])] == [
        [1, 1, 1, 2],
        [3, 4],
        [5, 9],
    ]


def test_percentiles_and_their_bands_are_those_of_theory():
    data = decays()
    found = covaria.vpc(evaluated(DECAY, data), percentiles=[90, 50], replicates=600).bins
    assert found["n"].eq(400).all() and found["x"].unique().tolist() == [1, 5, 20]
    for row in found.itertuples():
        p, centre = float(row.statistic[1:]) / 100, np.log(10) - 0.1 * row.x
        assert row.observed == pytest.approx(data["DV"][data["TIME"] == row.x].quantile(p))
        z = norm.ppf(p)
        error = 0.5 * np.sqrt(p * (1 - p) / 400) / norm.pdf(z)
        expected = centre + 0.5 * z + 1.96 * error * np.array([-1, 0, 1])
        assert np.log([row.lower, row.median, row.upper]) == pytest.approx(expected, abs=error / 2)


def test_unlike_doses_are_corrected_unless_each_has_its_own_stratum():
    data = decays(doses=(5, 50, 200), subjects=90)
    fit = evaluated(DECAY, data)
    pooled = covaria.vpc(fit, by=(), replicates=20)
    corrected = (50 * data["DV"] / data["DOSE"]).groupby(data["TIME"]).quantile(0.95)
    assert pooled.bins.query("statistic == 'p95'")["observed"].tolist() == pytest.approx(
        corrected.tolist()
    )
    apart = covaria.vpc(fit, by="dose", replicates=20)
    assert apart.to_dict()["endpoints"][0]["correction"] is None
    medians = data.groupby(["DOSE", "TIME"])["DV"].median()
    assert apart.bins.query("statistic == 'p50'")["observed"].tolist() == pytest.approx(
        medians.tolist()
    )
    assert apart.bins["stratum"].unique().tolist() == ["DOSE 5", "DOSE 50", "DOSE 200"]
    assert "Prediction-corrected visual predictive check of y against time." in repr(pooled)


def test_wide_doses_get_strata_for_the_first_dose_and_for_later_ones():
    first = trial(80)
    first["AMT"] *= np.where(first["ID"] % 2, 0.05, 2)
    data = pd.concat([first, first.assign(TIME=first["TIME"] + 24)]).sort_values(["ID", "TIME"])
    fit = covaria.fit(FIT, data=data, set=["control.maxOuterIterations=0"])
    found = covaria.vpc(fit, replicates=2).bins.query("statistic == 'p50'")
    expected = [f"Dose {d}, {which}" for d in (5, 200) for which in ("first dose", "later doses")]
    assert found.groupby("stratum", sort=False)["n"].sum().to_dict() == dict.fromkeys(expected, 120)
    assert covaria.vpc(fit, by=["ID", "dosing"], replicates=2).bins["stratum"].nunique() == 16
    assert covaria.vpc(fit, by=(), replicates=2).bins["stratum"].eq("").all()


def test_logged_values_are_shifted_and_none_is_lost():
    data = decays(doses=(0.1, 1, 9), subjects=30)
    fit = evaluated(
        "y <- log(DOSE * exp(-k * t + e)); y ~ add(s)", data.assign(DV=np.log(data["DV"]))
    )
    found = covaria.vpc(fit, percentiles=[50], replicates=5).bins
    shifted = np.log(data["DV"] / data["DOSE"]).groupby(data["TIME"]).median()
    assert found["observed"].tolist() == pytest.approx(shifted.tolist()) and found["n"].sum() == 90


@pytest.mark.parametrize(
    ("lines", "lowest", "correction"),
    [
        ("y <- linCmt()", 0, "ratio"),
        ("y <- linCmt()", -1e-12, "ratio"),
        ("y <- exp(log(linCmt()))", 1, "ratio"),
        ("y <- log(linCmt())", 1, "shift"),
        ("y <- log(linCmt() + 0.01) / log(10) + 3", 1, "shift"),
        ("c <- linCmt(); y <- 0; if (c > 0) y <- log10(c); y <- 2 * y", 1, "shift"),
        ("y <- linCmt() - 2", -1, "shift"),
    ],
)
def test_the_correction_suits_the_scale_of_the_endpoint(lines, lowest, correction):
    text = "ini({ cl <- 1; v <- 1; sd <- 1 })\nmodel({ %s; y ~ add(sd) })"
    model = read_spec(text % lines).model
    assert correction_of(model, 0, np.array([lowest, 5.0])) == correction


@pytest.mark.parametrize(("response", "axis"), [("c / 10", "time after dose"), ("r", "time")])
def test_repeated_doses_are_drawn_after_the_dose_unless_the_response_is_slow(response, axis):
    doses = [{"ID": i, "TIME": 0, "AMT": 100, "ADDL": 40, "II": 24} for i in range(30)]
    visits = [(i, 24 * day + RNG.choice([1, 6, 22])) for i in range(30) for day in (1, 8, 20, 39)]
    data = pd.DataFrame([*doses, *({"ID": i, "TIME": t, "DV": 1} for i, t in visits)])
    model = f"d/dt(c) <- -k * exp(e) * c; d/dt(r) <- (c - r) / 900; y <- {response}; y ~ add(s)"
    found = covaria.vpc(evaluated(model, data.sort_values(["ID", "TIME"])), replicates=2)
    assert found.to_dict()["endpoints"][0]["x"] == axis


def test_trials_are_censored_as_the_data_are():
    data = decays()
    data = data.assign(CENS=(data["DV"] < 1) * 1, DV=data["DV"].clip(lower=1))
    last = covaria.vpc(evaluated(DECAY, data), replicates=200).bins.query("x == 20")
    low, censored = (last.set_index("statistic").loc[name] for name in ("p5", "censored"))
    assert low["observed"] == low["lower"] == low["upper"] == 1
    assert censored["observed"] == data["CENS"][data["TIME"] == 20].mean()
    assert censored["median"] == pytest.approx(norm.cdf((2 - np.log(10)) / 0.5), abs=0.01)


def test_shares_of_categories_are_the_models_chances():
    data = pd.DataFrame(
        {"ID": range(300), "TIME": 0, "X": [0, 1] * 150, "DV": RNG.integers(0, 3, 300)}
    )
    fit = evaluated("p <- a + X / 5; q <- 0.1; y ~ c(p = 0, q = 1, 2)", data, "a <- 0.3")
    found = covaria.vpc(fit, x="X", replicates=300).bins
    assert found["median"].tolist() == pytest.approx([0.3, 0.1, 0.6, 0.5, 0.1, 0.4], abs=0.015)
    shares = pd.crosstab(data["X"], data["DV"], normalize="index").to_numpy().ravel()
    assert found["observed"].tolist() == pytest.approx(shares)
    assert {name[:3] for name in covaria.report(fit).figures} == {"vpc", "for"}  # X has its forest


def test_counts_show_the_spread_that_a_poisson_model_lacks():
    data = decays(subjects=100).assign(DV=RNG.negative_binomial(1, 1 / 3, 300))
    check = covaria.vpc(evaluated("y ~ pois(a)", data, "a <- 2"), replicates=300)
    found = check.bins.groupby("statistic")
    expected = {"SD": 2**0.5, "mean": 2, "share of 0": np.exp(-2)}
    assert found["median"].mean().to_dict() == pytest.approx(expected, rel=0.05)
    assert found["outside"].all()["SD"] and len(check.figures["vpc"].axes) == 3


def test_survival_is_kaplan_and_meiers_and_its_band_is_centred_on_the_models():
    event, leaving = 10 * RNG.weibull(2, 400), RNG.uniform(2, 14, 400)
    data = pd.DataFrame(
        {"ID": range(400), "TIME": np.fmin(event, leaving), "DV": (event < leaving) * 1}
    )
    fit = evaluated("h <- 2 * t / a^2; e ~ hazard(h)", data, "a <- 10")
    found = covaria.vpc(fit, replicates=200).bins.query("x < 12")
    estimate = ecdf(CensoredData.right_censored(data["TIME"], data["DV"] == 0)).sf
    assert found["observed"].to_numpy() == pytest.approx(estimate.evaluate(found["x"]))
    assert found["median"].to_numpy() == pytest.approx(np.exp(-((found["x"] / 10) ** 2)), abs=0.008)
    assert found["n"].tolist() == [(data["TIME"] >= x).sum() for x in found["x"]]


def test_a_likelihood_that_cannot_be_drawn_from_is_refused_and_the_report_says_so():
    fit = evaluated("ll(y) ~ -(DV - a)^2", decays(subjects=3), "a <- 2")
    with pytest.raises(covaria.Refusal, match="cannot be simulated"):
        covaria.vpc(fit)
    assert "There is none: y cannot be simulated" in covaria.report(fit).html


def test_the_check_tells_a_wrong_model_from_the_right_one():
    def outside(**options):
        fit = covaria.fit(FIT, data=trial(200), **options)
        return covaria.vpc(fit, replicates=200).bins["outside"].mean()

    assert outside() < 0.35
    assert outside(set=["ini.tcl=2", "control.maxOuterIterations=0"]) > 0.8


def test_it_is_a_run_of_its_own_that_resumes_and_replays(monkeypatch):
    monkeypatch.setattr(vpc, "MOST_VALUES", 1000)
    fit = covaria.fit(FIT, data=trial())
    options = {"by": ["GROUP"], "x": "WT", "bins": 2, "replicates": 30}
    first = covaria.vpc(workers=1, **options)
    again = covaria.vpc(fit, **options)
    assert covaria.show().run == fit.run and first.to_dict()["endpoints"][0]["trials"] == 30
    assert rows("select count(*) from stored_replicates where reused_from is not null") == [[4]]
    for other in (again, covaria.show(first.run), covaria.vpc(workers=2, restart=True, **options)):
        assert other.bins.equals(first.bins)
    assert covaria.replay(first, workers=1).identical
    report = covaria.report(first)
    assert "visual-predictive-check-against-wt-by-group-3" in report.tables
    titles = [axes.get_title() for axes in report.figures[f"vpc-run-{first.run}"].axes]
    assert titles == ["GROUP a", "GROUP b", "GROUP c"]


def test_the_command_writes_its_figure_or_its_numbers(capsys):
    covaria.fit(FIT, data=trial())
    for out in ("check.png", "check.csv"):
        with pytest.raises(SystemExit) as ended:
            execute(
                [
                    "vpc",
                    "last",
                    "--by",
                    "WT",
                    "--bins",
                    "0,2,8",
                    "--replicates",
                    "9",
                    "--json",
                    "--out",
                    out,
                ]
            )
        found = json.loads(capsys.readouterr().out)
        assert ended.value.code == 0 and found["endpoints"][0]["left_out"] == {
            "outside the bins": 40
        }
    assert Path("check.png").read_bytes().startswith(b"\x89PNG")
    saved = pd.read_csv("check.csv")
    assert saved["upper"].tolist() == pytest.approx([row["upper"] for row in found["bins"]])
    assert saved["stratum"].nunique() == 4


def test_an_export_without_subject_data_withholds_the_bins():
    check = covaria.vpc(covaria.fit(FIT, data=trial(8)), bins=np.int64(2), replicates=3)
    covaria.export("copy.duckdb", subject_data=False)
    assert covaria.show(check.run, registry="copy.duckdb").bins.empty and len(check.bins) == 6
    assert "and so without these" in covaria.report(check.run, registry="copy.duckdb").html


def test_bad_input_is_refused_before_any_trial():
    covaria.fit(FIT, data=trial())
    for options, words in [
        ({"by": "GROUPS"}, "no column GROUPS"),
        ({"by": ["WT", "AGE", "GROUP", "TIME"]}, "over 36 strata"),
        ({"x": "GROUP"}, "holds text"),
        ({"bins": [3, 2]}, "rising order"),
        ({"bins": 2.5}, "number of bins"),
        ({"bins": 0}, "number of bins"),
        ({"bins": [50, 60]}, "every observation is outside the bins"),
        ({"percentiles": [0, 50]}, "between 0 and 100"),
        ({"out": "check.gif"}, "End its name in"),
    ]:
        with pytest.raises(covaria.Refusal, match=words):
            covaria.vpc(**options)
    assert rows("select count(*) from stored_replicates") == [[0]]


def test_the_examples_of_the_manual_run():
    covaria.fit(SPEC)
    manual = (SPECS.parent / "docs" / "vpc.md").read_text("utf-8")
    for line in re.findall(r"^    covaria (.*)", manual, re.MULTILINE):
        with pytest.raises(SystemExit) as ended:
            execute([*shlex.split(line), "--replicates", "20"])
        assert ended.value.code == 0
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert all(Path(name).stat().st_size for name in ("vpc.png", "vpc.csv", "by-sex.pdf"))
