import numpy as np
import pandas as pd
import pytest
from data_samples import WARFARIN, load, refusal


def column(*cells, ids=None):
    ids = ids or "1" * len(cells)
    rows = [
        f"{who},{i},{int(i == 0)},1,{x}" for i, (who, x) in enumerate(zip(ids, cells, strict=True))
    ]
    return "\n".join(["ID,TIME,AMT,DV,X", *rows])


def covariate(text, *args, **options):
    return load(text, *args, covariates=["x"], **options).table.covariate("X")


@pytest.mark.parametrize("interpolation", ["locf", "nocb"])
def test_gaps_are_filled_as_pandas_fills_them(interpolation):
    rng = np.random.default_rng(1)
    ids = np.sort(rng.integers(0, 80, 300))
    values = pd.Series(rng.integers(1, 9, 300)).where(rng.random(300) < 0.4)
    first, second = ("ffill", "bfill") if interpolation == "locf" else ("bfill", "ffill")
    expected = values.groupby(ids).transform(first).groupby(ids).transform(second)
    text = column(*values.astype(object).fillna("."), ids=list(ids))
    found = covariate(text, interpolation=interpolation)
    np.testing.assert_array_equal(found.values, expected)
    assert found.gaps.tolist() == values.isna().tolist()
    assert expected.isna().any()


def test_only_a_guarded_covariate_may_be_missing_for_a_subject():
    text = column(70, "", "", "NA", ids="1122")
    assert "line 4: subject 2 has no X" in refusal(text, lines="f(depot) <- x")
    found = covariate(text, lines="f(depot) <- ifelse(is.na(x), 1, x)")
    np.testing.assert_array_equal(found.values, [70, 70, np.nan, np.nan])


def test_missing_codes():
    text = column(70, -99, -99, ids="112")
    assert "missingToken <- -99" in refusal(text, covariates=["x"])
    assert "X is -99" in refusal(text, "missingToken <- -999", covariates=["x"])
    np.testing.assert_array_equal(covariate(text, "missingToken <- -99").values, [70, 70, np.nan])
    assert covariate(column("f", -99, "m"), "missingToken <- -99").levels == ("f", "m")


def test_levels_are_sorted_and_come_from_kept_rows():
    found = covariate(column("m", "e\u0301", "", " é", "z"), "keep <- TIME < 4")
    assert (found.levels, found.values.tolist()) == (("m", "é"), [0, 1, 1, 1])


def test_true_and_false_are_numbers_to_a_model():
    assert covariate(column("TRUE", "FALSE"), lines="f(depot) <- x").values.tolist() == [1, 0]
    assert covariate(column("TRUE", "FALSE")).levels == ("FALSE", "TRUE")


def test_occasions_are_loaded():
    model = "ini({a <- 1; s <- 1; e ~ 0.1 | X})\nmodel({cl <- a + e; v <- 1; linCmt() ~ add(s)})"
    assert load(column(1, "", 2), model=model).table.covariate("x").values.tolist() == [1, 1, 2]
    assert "no column X, which holds the occ" in refusal(column(1).replace("X", "Y"), model=model)


@pytest.mark.parametrize(
    ("cells", "lines", "words"),
    [
        (["male", "Male", "male"], "", 'line 3: X is "Male" here and "male" on line 2'),
        (["a b", "a  b"], "", "differ only in case, spacing"),
        (["male", "N/A"], "", "may be a level or a missing value"),
        ([*range(60, 70), "7O"], "", 'line 12: X is "7O", where a number belongs'),
        (["1", "male"], "f(depot) <- x", 'line 3: X is "male", where a number belongs'),
        (["male", "male"], 'f(depot) <- x == "Male"', "Did you mean male?"),
        (["0", "1"], 'f(depot) <- x == "male"', 'X is never "male"'),
        (["a", "b"], 'f(depot) <- x %in% c("a", "c")', 'X is never "c"'),
        (["1", "2"], "f(depot) <- xx", "no column xx, which the model uses on line 6"),
    ],
)
def test_doubtful_covariates(cells, lines, words):
    assert words in refusal(column(*cells), lines=lines, covariates=["x"])


def test_a_model_may_compare_with_a_level_that_keep_leaves_out():
    found = covariate(column("m", "m", "f"), 'keep <- x == "m"', 'f(depot) <- x == "f"')
    assert found.equals("f").tolist() == [0, 0]


@pytest.mark.parametrize(
    ("keep", "query"),
    [
        ("TRUE", "id > 0"),
        ('!(WT > 70) & sex != "male"', "wt <= 70 and sex != 'male'"),
        ("time <= 24 || id %in% c(2, 5:7)", "time <= 24 or id in (2, 5, 6, 7)"),
        ('sex %in% c("female") & id != "3"', "sex == 'female' and id != 3"),
        ("abs(-wt / 2 + 30)^2 < 50 & id %% 2 == 0", "(wt / 2 - 30)**2 < 50 and id % 2 == 0"),
        ("ifelse(age > 30, log(wt), 0) < 4.2", "age <= 30 or wt < 66.69"),
    ],
)
def test_keep_agrees_with_pandas(keep, query):
    dataset = load(WARFARIN, f'keep <- dvid == "cp" & ({keep})')
    frame = pd.read_csv(WARFARIN)
    kept = frame.query(f"dvid == 'cp' and ({query})").index
    assert dataset.table.events["line"].tolist() == (kept + 2).tolist()
    assert dataset.left_out[0].lines == tuple(frame.index.difference(kept) + 2)


def test_keep_comes_before_the_checks():
    text = "ID,TIME,AMT,DV / 1,0,5,. / 1,2,0,BLQ / 1,1,0,2"
    assert load(text, 'keep <- is.na(DV) | DV != "BLQ"').table.n_observations == 1


@pytest.mark.parametrize(
    ("cells", "keep", "words"),
    [
        ([1, "", 2], "X > 0", "line 3: keep cannot tell"),
        ([1, -99, 2], "X < 5; missingToken <- -99", "line 3: keep cannot tell"),
        (["cp", "CP", "cp"], 'x == "cp"', "differ only in case"),
        (["cp", "pd"], 'x != "pdd"', "Did you mean pd?"),
        (["cp", "pd"], "x == 1", "where a number belongs"),
        (["cp", "pd"], "x == cp", "Text goes in quotes"),
        ([1, 2], "x > 5", "no row meets"),
        ([1, 2], "x == 2", "no doses"),
        ([1, 2], 'system("ls")', "does not support"),
    ],
)
def test_doubtful_filters(cells, keep, words):
    assert words in refusal(column(*cells), f"keep <- {keep}")
