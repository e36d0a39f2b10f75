"""The full model and FREM, on trials whose subjects are normal on the log scale."""

import numpy as np
import pandas as pd
import pytest
from recorded_runs import project  # noqa: F401
from scipy import optimize, stats

import covaria

N = 60
SPEC = """
ini({ m <- 1; e ~ 0.3; sd <- fix(0.001) })
model({ y <- exp(m + e); y ~ lnorm(sd) })
scm({ varsVec <- "y"; covarsVec <- c("A", "B"); shapes <- "lin"; saveModels <- FALSE })
"""
NAMES = ["cov_A_lin_y", "cov_B_lin_y"]


def subjects(r=0.6):
    rng = np.random.default_rng(4)
    a, b = rng.multivariate_normal([5, 0], [[1, r], [r, 1]], N).T
    logs = 0.4 * a - 0.2 * b + rng.normal(0, 0.3, N)
    return pd.DataFrame({"ID": range(N), "TIME": 1, "A": a, "B": b, "DV": np.exp(logs)})


def searched(kind, data, spec=SPEC):
    return covaria.scm(spec, data=data, set=[f"scm.searchType={kind}"])


def test_the_full_model_is_the_multiple_regression_and_tests_nothing():
    data = subjects()
    found = searched("full", data)
    slopes = np.linalg.lstsq(data[["A", "B"]].assign(one=1), np.log(data.DV))[0]
    assert [found.final.estimates[name] for name in NAMES] == pytest.approx(slopes[:2], abs=1e-3)
    assert len(found.selected) == 2 and found.candidates.empty and not found.notes
    assert found.final.parameters["adjusted"].isna().all()
    assert "too correlated" in searched("full", subjects(r=0.95)).notes[0]
    with pytest.raises(covaria.Refusal, match="selects nothing"):
        covaria.calibrate()


def test_frem_gives_the_regressions_on_one_covariate_and_on_all():
    data = subjects()
    table, logs = searched("frem", data).frem, np.log(data.DV)
    for row, name in zip(table.itertuples(), "AB", strict=True):
        alone = stats.linregress(data[name], logs)
        assert row.given_one == pytest.approx(alone.slope, abs=1e-3)
        assert row.explained == pytest.approx(100 * alone.rvalue**2, abs=0.2)
        width = row.given_one_upper - row.given_one_lower
        assert width == pytest.approx(2 * 2.0 * alone.stderr, rel=0.12)
    slopes, (left,), *_ = np.linalg.lstsq(data[["A", "B"]].assign(one=1), logs)
    assert list(table.given_all) == pytest.approx(slopes[:2], abs=1e-3)
    assert table.explained_by_all[0] == pytest.approx(100 - 100 * left / N / logs.var(ddof=0), 2e-3)


def test_frem_integrates_missing_covariates_out():
    data = subjects()
    data.loc[:19, "A"], data.loc[12:29, "B"] = np.nan, np.nan
    x, logs = data[["A", "B"]].to_numpy(), np.log(data.DV.to_numpy())

    def deviance(values, mean, covariance):
        seen = ~np.isnan(values)
        groups = ((kept, (seen == kept).all(axis=1)) for kept in np.unique(seen, axis=0))
        return -2 * sum(
            stats.multivariate_normal(mean[k], covariance[k][:, k]).logpdf(values[rows][:, k]).sum()
            for k, rows in groups
            if k.any()
        )

    def normal(p):
        factor = np.array([[p[2], 0], [p[3], p[4]]])
        return p[:2], factor @ factor.T

    mean, s = normal(optimize.minimize(lambda p: deviance(x, *normal(p)), [5, 0, 1, 0, 1]).x)

    def joint(p):
        b = p[2:]
        covariance = np.block([[s, (s @ b)[:, None]], [s @ b, b @ s @ b + p[1] ** 2]])
        return deviance(np.column_stack([x, logs]), np.append(mean, p[0]), covariance)

    found = searched("frem", data)
    expected = optimize.minimize(joint, [2, 0.3, 0.4, -0.2]).x[2:]
    assert list(found.frem.given_all) == pytest.approx(expected, abs=2e-3)
    assert "as unknown" in found.notes[0] and covaria.replay(found).identical
    again = covaria.fit(found.final.spec, data=data)
    assert again.ofv == pytest.approx(found.final.ofv, abs=0.01)
    assert len(covaria.show(found).final.residuals) == N


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("exp(m + e)", "m + e", "to have one eta"), ('"lin"', '"hockey"', "cannot take the shape")],
)
def test_frem_refuses_what_is_no_part_of_an_eta(old, new, words):
    with pytest.raises(covaria.Refusal, match=words):
        searched("frem", subjects(), SPEC.replace(old, new))


def test_the_lasso_reports_its_shrunken_estimates_with_the_errors_of_their_free_fit():
    data, changes = subjects(), ["scm.searchType=lasso", "scm.lassoSteps=4", "scm.lassoFolds=3"]
    data["DV"] = np.exp(0.1 * np.log(data.DV) + np.random.default_rng(1).normal(0, 0.1, N))
    shrunk = covaria.scm(SPEC, data=data, set=changes).final
    free = covaria.fit(shrunk.spec, data=data)
    assert shrunk.ofv > free.ofv + 0.01
    assert 0 < shrunk.estimates[NAMES[0]] < free.estimates[NAMES[0]]
    assert shrunk.se[NAMES[0]] == pytest.approx(free.se[NAMES[0]], rel=0.01)


@pytest.mark.parametrize("kind", ["full", "frem"])
def test_a_model_of_all_candidates_is_not_spoken_of_as_a_selection(kind):
    found = searched(kind, subjects())
    assert "Selected: y ~ lin(A); y ~ lin(B)." in str(found)
    resampled = covaria.bootstrap(found, replicates=20, workers=1)
    assert set(NAMES) < set(resampled.intervals["name"]) and "selected" not in str(resampled)


def test_a_saved_model_does_not_differ_from_its_search():
    data = subjects()
    found = searched("full", data)
    saved = covaria.compare(found, covaria.fit(found.final.spec, data=data)).rows[1]
    assert (saved.changes, saved.note) == ([], "")
