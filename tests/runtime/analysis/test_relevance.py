import numpy as np
import pytest
from recorded_runs import NO_FILES, SPEC, project, rows  # noqa: F401
from report_pages import trial
from scipy.special import expit
from scipy.stats import norm
from study_specs import BLOCKS, search_text

import covaria
from covaria.runtime.analysis.relevance import verdict

DATA = trial()
WEIGHTS = DATA.groupby("ID")["WT"].first()
MEDIAN, ENDS = WEIGHTS.median(), WEIGHTS.quantile([0.05, 0.95]).to_numpy()
SIDES = norm.ppf(0.975) * np.array([0, -1, 1])
NUMBERS = ["ratio", "lower", "upper"]


def search(scm, **blocks):
    return covaria.scm(search_text(scm=f"{scm}; saveModels <- FALSE", **blocks), data=DATA)


def test_a_model_may_list_levels_and_read_rates():
    model = """cl <- exp(tcl + eta.cl) + (GROUP %in% c("a", "b")) + 9 * (WT %in% c(1, 2))
    v <- exp(tv + eta.v); d/dt(x) <- -cl / v * x; out <- d/dt(x); cp <- x / v; cp ~ prop(prop.sd)"""
    beta = search("fixedRelations <- list(v ~ lin(WT)); v ~ lin(AGE)", model=model).final.estimates
    expected = np.exp(beta["cov_WT_lin_v"] * (ENDS - MEDIAN))
    assert covaria.relevance().ratio[:2].tolist() == pytest.approx(expected)
    page = covaria.report().html
    assert "The base model held" in page and "when the backward phase began" not in page


def coefficients(model, name):
    """The estimate and the ends of its interval."""
    return model.parameters.loc[name, ["estimate", "lower", "upper"]].to_numpy(float)


def assert_ratios(row, expected):
    assert [row[name] for name in NUMBERS] == pytest.approx([expected[0], *sorted(expected[1:])])


@pytest.mark.parametrize(
    ("shape", "ratio"),
    [
        ("power", lambda beta, x: (x / MEDIAN) ** beta),
        ("log", lambda beta, x: (x / MEDIAN) ** beta),
        ("lin", lambda beta, x: np.exp(beta * (x - MEDIAN))),
        ("identity", lambda beta, x: np.exp(beta * (x - MEDIAN))),
        ("proportional", lambda beta, x: 1 + beta * (x - MEDIAN)),
    ],
)
def test_ratios_follow_each_shape(shape, ratio):
    final = search(f"cl ~ {shape}(WT)").final
    table = covaria.relevance()
    assert list(table["value"]) == pytest.approx(ENDS) and table["selected"].all()
    assert list(table["reference"]) == pytest.approx([MEDIAN] * 2)
    for (_, row), x in zip(table.iterrows(), ENDS, strict=True):
        assert_ratios(row, ratio(coefficients(final, f"cov_WT_{shape}_cl"), x))


def test_a_hockey_stick_has_a_slope_for_each_percentile():
    final, table = search("cl ~ hockey(WT)").final, covaria.relevance()
    for k, side in enumerate(["Low", "High"]):
        slopes = coefficients(final, f"cov_WT_hockey{side}_cl")
        assert_ratios(table.iloc[k], 1 + slopes * (ENDS[k] - MEDIAN))


def test_each_level_is_compared_with_the_reference():
    final, table = search('v ~ cat(GROUP); catTest <- "joint"').final, covaria.relevance()
    assert table[["value", "reference"]].to_numpy().tolist() == [["b", "a"], ["c", "a"]]
    for _, row in table.iterrows():
        assert_ratios(row, np.exp(coefficients(final, f"cov_GROUP_{row['value']}_v")))
    assert list(table["verdict"]) == ["outside the band", "within the band"]


def test_the_most_frequent_level_is_not_compared_with_itself():
    final, table = (
        search('v ~ cat(GROUP, "a"); pVal <- list(fwd = 1, bck = 1)').final,
        covaria.relevance(),
    )
    assert table[["value", "reference"]].to_numpy().tolist() == [["a", "b"]]
    assert_ratios(table.iloc[0], np.exp(coefficients(final, "cov_GROUP_a_v")))


def test_a_rejected_relation_is_estimated_beside_the_selected_ones():
    both = search(
        "fixedRelations <- list(cl ~ power(WT)); cl ~ lin(AGE); pVal <- list(fwd = 1, bck = 1)"
    )
    assert search("cl ~ power(WT); cl ~ lin(AGE)").selected == ["cl ~ power(WT)"]
    rejected = covaria.relevance().query("not selected")
    row = rejected.iloc[1]
    expected = np.exp(
        coefficients(both.final, "cov_AGE_lin_cl") * (row["value"] - row["reference"])
    )
    assert list(row[NUMBERS]) == pytest.approx(expected, rel=2e-3)
    [[relations]] = rows(f"select relations from fits where fit_id = '{row['fit_id']}'")
    assert sorted(relations) == ["cl ~ lin(AGE)", "cl ~ power(WT)"]


def test_a_logit_normal_parameter_has_its_own_ratio_and_no_odds_ratio():
    model = "cl <- expit(tcl + eta.cl, 0, 4); v <- exp(tv + eta.v); linCmt() ~ prop(prop.sd)"
    final, row = search("cl ~ power(WT)", model=model).final, covaria.relevance().iloc[1]
    names, term = ["tcl", "cov_WT_power_cl"], np.log(ENDS[1] / MEDIAN)
    theta, beta = (final.estimates[name] for name in names)
    assert row["ratio"] == pytest.approx(expit(theta + beta * term) / expit(theta))
    reach = np.diff([np.sort(coefficients(final, name)) for name in names], axis=1) / SIDES[2]
    errors = np.array([final.se[name] for name in names])
    correlation = final.covariance.loc[names, names].to_numpy() / np.outer(errors, errors)
    z = np.random.default_rng(1).multivariate_normal([0, 0], correlation, 100_000)
    thetas, betas = ([theta, beta] + z * np.where(z < 0, *reach.T)).T
    ends = np.quantile(expit(thetas + betas * term) / expit(thetas), [0.025, 0.975])
    assert [row["lower"], row["upper"]] == pytest.approx(ends.tolist(), rel=0.005)


def test_a_saved_model_gives_the_ratios_of_its_search():
    found = search("cl ~ power(WT); v ~ cat(GROUP)")
    first = covaria.relevance().query("selected")
    covaria.fit(found.final.spec, data=DATA)
    again = covaria.relevance()
    assert list(again["relation"]) == list(first["relation"]) and len(again) == 3
    assert again[NUMBERS].to_numpy() == pytest.approx(first[NUMBERS].to_numpy(), rel=2e-3)


def test_a_held_coefficient_has_a_ratio_and_no_interval():
    search("fixedRelations <- list(cl ~ 0.75 * power(WT)); v ~ cat(GROUP)")
    held = covaria.relevance().iloc[:2]
    assert list(held["ratio"]) == pytest.approx((ENDS / MEDIAN) ** 0.75)
    assert held["lower"].isna().all() and set(held["verdict"]) == {"no interval"}


def test_a_fit_that_served_despite_max_delta_ofv_gives_its_ratio():
    rule = "cl ~ lin(AGE); maxRetries <- 0"
    search(rule)
    expected = covaria.relevance()[NUMBERS].to_numpy()
    search(f"{rule}; maxDeltaOFV <- 0")
    assert covaria.relevance()[NUMBERS].to_numpy() == pytest.approx(expected)


def test_a_dropped_term_of_the_models_text_is_a_rejected_relation():
    ini = f"{BLOCKS['ini']}; cov_AGE_lin_v <- 0.001"
    model = BLOCKS["model"].replace("eta.v)", "eta.v + cov_AGE_lin_v * (AGE - 30))")
    model = f'if (GROUP == "b") {{m <- 1.6}} else {{m <- 1}}\n{model}'.replace(
        "v <- e", "v <- m * e"
    )
    found = search('searchType <- "backward"', ini=ini, model=model)
    row = covaria.relevance().query("relation != 'v ~ GROUP'").iloc[0]
    assert (row["relation"], row["selected"]) == ("v ~ lin(AGE)", False)
    slopes = coefficients(found.base, "cov_AGE_lin_v")
    assert_ratios(row, np.exp(slopes * (row["value"] - row["reference"])))


def test_the_band_decides_the_verdict():
    covaria.scm(SPEC, set=[NO_FILES])
    assert set(covaria.relevance()["verdict"]) == {"inconclusive", "within the band"}
    assert set(covaria.relevance(band=(0.5, 2))["verdict"]) == {"within the band"}
    assert verdict(1.26, 2, (0.8, 1.25)) == verdict(0.1, 0.79, (0.8, 1.25)) == "outside the band"
    assert verdict(0.7, 1.3, (0.8, 1.25)) == "inconclusive"
    for band in [(1.25, 0.8), (0, 2), (0.8, np.nan), (80, 125), (0.8,)]:
        with pytest.raises(covaria.Refusal, match="the band is"):
            covaria.relevance(band=band)


ALLOMETRY = """size <- WT / 70; tvcl <- exp(tcl) * size^0.75; cl <- tvcl * exp(eta.cl)
v <- exp(tv + eta.v); if (GROUP == "b") v <- v * more; k <- cl / v
d/dt(x) <- -k * x; cp <- x / v; cp ~ prop(prop.sd)"""


def written():
    text = search_text(ini=f"{BLOCKS['ini']}; more <- 1", model=ALLOMETRY, scm=None)
    return covaria.fit(text, data=DATA)


def test_any_fit_has_the_ratios_of_what_its_text_reads_and_why_says_so():
    fit, table = written(), covaria.relevance(at={"wt": [35, 140]}, reference={"WT": 70})
    assert list(table.relation) == ["cl ~ WT"] * 2 + ["v ~ GROUP"] * 2 and table.selected.all()
    assert list(table.ratio) == pytest.approx([0.5**0.75, 2**0.75, fit.estimates["more"], 1])
    assert_ratios(table.iloc[2], coefficients(fit, "more"))
    assert fit.parameters.method["more"] == "profile"
    assert "already makes cl depend on WT" in covaria.why("last", "cl ~ wt").written


def test_exposures_under_a_regimen_follow_their_closed_forms():
    found = written().estimates
    asked = {"at": {"WT": 140, "GROUP": "b"}, "reference": {"WT": 70}}
    table = covaria.relevance(
        quantity=["auc", "ctrough", "k"], regimen="dose(2 * WT, ii = 12, ss = 1)", **asked
    ).set_index("relation")
    k, more = np.exp(found["tcl"] - found["tv"]), found["more"]
    expected = {
        "auc ~ WT": 2**0.25,
        "auc ~ GROUP": 1,
        "ctrough ~ WT": 2 * np.expm1(12 * k) / np.expm1(12 * k * 2**0.75),
        "ctrough ~ GROUP": np.expm1(12 * k) / np.expm1(12 * k / more) / more,
        "k ~ WT": 2**0.75,
        "k ~ GROUP": 1 / more,
    }
    assert table.ratio.to_dict() == pytest.approx(expected, rel=1e-5)
    trough = table.loc["ctrough ~ WT"]
    assert 0.7 * trough.ratio < trough.lower < trough.ratio < trough.upper < 1.4 * trough.ratio


def test_a_verdict_allows_for_selection_and_the_full_model_needs_none():
    found = search("cl ~ power(WT); v ~ lin(AGE)")
    beta, row = found.final.parameters.loc["cov_WT_power_cl"], covaria.relevance().iloc[1]
    ends = beta[["adjusted", "adjusted_lower", "adjusted_upper"]].to_numpy(float)
    assert list(row[["adjusted", "adjusted_lower", "adjusted_upper"]]) == pytest.approx(
        (ENDS[1] / MEDIAN) ** ends
    )
    between = (0.5, (row.lower + row.adjusted_lower) / 2)
    assert covaria.relevance(band=between).verdict[1] == "inconclusive"
    full = covaria.relevance(full=True)
    assert full.selected.all() and len(full) == 4 and full.adjusted.isna().all()
    assert "full-forest" in covaria.report().figures


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"at": {"WTT": 3}}, "no covariate wtt"),
        ({"at": {"WT": "heavy"}}, "no value of WT"),
        ({"reference": {"GROUP": "z"}}, "no level z"),
        ({"quantity": "cp"}, "no parameter cp"),
        ({"quantity": "auc"}, "go together"),
        ({"quantity": "auc", "regimen": "dose(0)"}, "doses nothing"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, words):
    written()
    with pytest.raises(covaria.Refusal, match=words):
        covaria.relevance(**options)
