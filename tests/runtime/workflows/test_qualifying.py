"""Intervals and influence, against a model whose answers are known in closed form.

With one observation of each subject and no eta, y ~ N(a + b x, sd^2) is a linear regression.
"""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from recorded_runs import NO_FILES, SPEC, project, rows  # noqa: F401
from scipy import optimize, stats

import covaria

N = 40
LINE = "ini({ a <- 1; b <- 1; sd <- 1 })\nmodel({ y <- a + b * x; y ~ add(sd) })"
RNG = np.random.default_rng(5)
X = RNG.normal(size=N)
DATA = pd.DataFrame(
    {"ID": np.arange(N) + 101, "TIME": 1, "x": X, "DV": 3 + 2 * X + RNG.normal(size=N)}
)
OLS = stats.linregress(X, DATA["DV"])
SQUARES = float(((DATA["DV"] - OLS.intercept - OLS.slope * X) ** 2).sum())


def ends(run, name):
    return tuple(run.intervals.set_index("name").loc[name, ["lower", "upper"]])


@pytest.fixture
def line():
    return covaria.fit(LINE, data=DATA, set=["control.covMethod=r"])


def test_a_profile_ends_where_the_likelihood_ratio_does(line):
    found, rise = covaria.profile(line, workers=1), stats.chi2.ppf(0.95, 1)
    half = OLS.stderr * np.sqrt((N - 2) * np.expm1(rise / N))
    assert ends(found, "b") == approx((OLS.slope - half, OLS.slope + half), abs=2e-3)

    def excess(sd):
        return N * np.log(N * sd**2 / SQUARES) + SQUARES / sd**2 - N - rise

    best = line.estimates["sd"]
    roots = optimize.brentq(excess, 0.1, best), optimize.brentq(excess, best, 9)
    assert ends(found, "sd") == approx(roots, abs=2e-3)
    assert rows("SELECT count(*) FROM fits WHERE purpose = 'profile'")[0][0] >= 6


def test_sir_gives_the_posterior_under_flat_priors(line):
    found, df = covaria.sir(line, samples=4000, workers=1), N - 3
    half = stats.t.ppf(0.975, df) * OLS.stderr * np.sqrt((N - 2) / df)
    assert ends(found, "b") == approx((OLS.slope - half, OLS.slope + half), abs=0.03)
    assert ends(found, "sd") == approx(np.sqrt(SQUARES / stats.chi2.ppf([0.975, 0.025], df)), 0.025)


def test_a_bootstrap_of_a_fit_is_that_of_least_squares_and_resumes(line):
    covaria.bootstrap(line, replicates=100, workers=1)
    found = covaria.bootstrap(line, replicates=400, workers=1)
    draws = np.random.default_rng(1).integers(N, size=(4000, N))
    slopes = [np.polyfit(X[k], DATA["DV"].to_numpy()[k], 1)[0] for k in draws]
    assert ends(found, "b") == approx(np.quantile(slopes, [0.025, 0.975]), abs=0.06)
    assert rows(f"SELECT count(*) FROM replicates WHERE reused AND run_id = '{found.run}'") == [
        [100]
    ]
    assert covaria.show().run == line.run
    assert (
        covaria.show(found).to_dict() == found.to_dict() and found.to_dict()["kind"] == "bootstrap"
    )


def test_influence_is_that_of_refitted_least_squares(line):
    found = covaria.influence(line, workers=1).subjects.set_index("id")
    inverse, whole = np.linalg.inv(line.covariance), np.array([*line.estimates.values()])
    for k in (0, 17):
        x, y = np.delete(X, k), np.delete(DATA["DV"], k)
        (b, a), (squares,), *_ = np.polyfit(x, y, 1, full=True)
        sd = np.sqrt(squares / (N - 1))
        shift, design = np.array([a, b, sd]) - whole, np.vander(x, 2)
        volume = sd**6 / np.linalg.det(design.T @ design) / (2 * (N - 1))
        row = found.loc[str(101 + k)]
        assert row["cook"] == approx(np.sqrt(shift @ inverse @ shift), abs=0.01)
        assert row["covariance_ratio"] == approx(np.sqrt(volume * np.linalg.det(inverse)), 0.01)


def test_a_relation_that_rests_on_one_subject_is_named_but_not_exported():
    data = DATA.assign(DV=20 + DATA["DV"] - 2 * X, w=np.cos(np.arange(N)))
    data.loc[7, ["w", "DV"]] = 9, 31
    spec = "ini({ a <- 20; sd <- 1 })\nmodel({ y <- a; y ~ add(sd) })\nscm({ y ~ lin(w) })"
    search = covaria.scm(spec, data=data, set=[NO_FILES])
    found = covaria.influence(search, workers=1)
    (support,) = found.to_dict()["relations"]
    assert support["rests_on"] == ["108"] and "without ID 108" in repr(found)
    assert support["delta_ofv"] == approx(search.base.ofv - search.final.ofv, abs=0.01)
    assert "influence" in covaria.report(search).figures
    covaria.export("copy.duckdb", subject_data=False)
    assert covaria.show(found.run, registry="copy.duckdb").subjects.empty


@pytest.mark.usefixtures("undrawn")
def test_every_method_is_replayed_and_stands_in_the_report_whoever_computed_it():
    search = covaria.scm(SPEC, set=[NO_FILES])
    runs = [
        covaria.bootstrap(search, replicates=20, final=True, workers=2),
        covaria.sir(search, samples=500, workers=1),
        covaria.profile(search, parameters=["tv", "eta.v"], workers=1),
    ]
    assert all(covaria.replay(run, workers=1).identical for run in runs)
    row = runs[2].intervals.set_index("name").loc["tv"]
    assert row["back_lower"] == approx(np.exp(row["lower"]))
    page = covaria.report(search).html
    assert all(f">{name}</th>" in page for name in ("bootstrap", "SIR", "profile"))


def test_what_cannot_be_qualified_is_refused_before_any_fit(line):
    with pytest.raises(covaria.Refusal, match="Did you mean sd"):
        covaria.profile(line, parameters="sdd")
    with pytest.raises(covaria.Refusal, match="no column arm"):
        covaria.bootstrap(line, strata="arm")
    evaluated = covaria.fit(LINE, data=DATA, set=["control.maxOuterIterations=0"])
    for method in (covaria.bootstrap, covaria.profile, covaria.influence):
        with pytest.raises(covaria.Refusal, match="estimated nothing"):
            method(evaluated)
    assert rows("SELECT count(*) FROM replicates") == [[0]]


def test_the_lassos_shrunken_estimates_are_not_taken_for_an_optimum():
    spec = "ini({ a <- 20; sd <- 1 })\nmodel({ y <- a; y ~ add(sd) })\nscm({ y ~ lin(x) })"
    data, lasso = DATA.assign(DV=20 + DATA["DV"]), [NO_FILES, "scm.searchType=lasso"]
    with pytest.raises(covaria.Refusal, match="shrunken"):
        covaria.sir(covaria.scm(spec, data=data, set=lasso))


def test_a_level_that_a_sample_lacks_has_no_say_in_its_interval():
    spec = "ini({ a <- 20; b <- 1; sd <- 1 })\nmodel({ y <- a + b * rare; y ~ add(sd) })"
    data = DATA.assign(rare=1.0 * (np.arange(N) == 3))
    found = covaria.bootstrap(covaria.fit(spec, data=data), replicates=40, workers=1)
    assert any("say nothing of b" in note for note in found.notes)


def test_only_nested_models_of_the_same_data_and_method_get_a_p_value():
    text = SPEC.read_text().partition("scm({")[0]

    def fit(*overrides, old="", new="", ini=""):
        spec = text.replace(old, new).replace("prop.err <- 0.1", f"prop.err <- 0.1; {ini}")
        return covaria.fit(spec, set=overrides)

    base, volume = fit(), "exp(tv + eta.v)"
    others = {
        "weight": fit(old=volume, new=f"{volume} * (wt / 70)^b", ini="b <- 1"),
        "factor": fit(old=volume, new=f'{volume} * ifelse(sex == "male", b, 1)', ini="b <- 1.1"),
        "scaled": fit(old=volume, new=f"{volume} * (wt / 70) * (age / 30)^b", ini="b <- 0.1"),
        "no eta": covaria.fit(text.replace("eta.ka ~ 0.4", "").replace(" + eta.ka", "")),
        "method": fit("control.est=foce"),
        "data": fit('data.keep=dvid == "cp" & id != 1'),
    }
    table = covaria.compare(base, *others.values()).models.set_axis(["base", *others])
    gain = {name: abs(run.ofv - base.ofv) for name, run in others.items()}
    for name, share in {"weight": 1, "factor": 1, "no eta": 0.5}.items():
        assert table.loc[name, "p"] == approx(share * stats.chi2.sf(gain[name], 1))
    assert table.loc[["scaled", "method", "data"], "p"].isna().all()
    assert table["ofv_change"].isna().tolist() == [True, *[False] * 4, True, True]
    assert table.loc["no eta", "changes"] == ["- eta.ka"]
    assert covaria.runs()["ofv"].tolist() == table["ofv"].tolist()[::-1]


def test_a_word_needs_no_quotes_and_an_id_from_a_nonmem_table_reads_as_a_number():
    data = pd.read_csv("warfarin.csv")
    data["id"] = [f"{1000 + number:.4E}" for number in data["id"]]
    data.to_csv("table.csv", index=False)
    search = covaria.scm(SPEC, data="table.csv", set=["scm.outputDir=o1", "scm.shapes=lin"])
    assert search.folder.name == "o1" and search.final.individuals["ID"][0] == "1001"


def test_a_comparison_names_a_fit_that_did_not_converge():
    stopped = covaria.fit("warfarin.model", set=["control.maxOuterIterations=1"])
    text = str(covaria.compare(covaria.fit("warfarin.model"), stopped))
    assert text.count("has the status") == 1 and f"{stopped.run} has the status not_conv" in text
