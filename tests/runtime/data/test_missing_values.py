import numpy as np
import pytest
from data_samples import events, load, refusal


def observed(*values):
    return "\n".join(["ID,TIME,AMT,DV", "1,0,5,.", *(f"1,{t},0,{v}" for t, v in enumerate(values))])


def weighed(*values):
    rows = (f"{i},0,5,.,{v}\n{i},1,0,2,{v}" for i, v in enumerate(values))
    return "\n".join(["ID,TIME,AMT,DV,X", *rows])


@pytest.mark.parametrize("token", [-99, -1, 0, 9, 9999])
def test_a_declared_token_is_missing_in_dv_whatever_else_is_there(token):
    found = events(observed(2, token, -0.02, f"{token}.0"), f"missingToken <- {token}")
    assert found["dv"][found["scored"]].tolist() == [2, -0.02]
    assert found["time"].tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize("token", [-99, 9999])
def test_a_token_is_missing_in_the_columns_of_doses_and_limits(token):
    text = "ID,TIME,AMT,RATE,II,ADDL,CMT,LIMIT,DV / 1,0,5,?,?,?,?,?,? / 1,1,?,?,?,?,?,?,2"
    found = events(text.replace("?", str(token)), f"missingToken <- {token}")
    assert found.tobytes() == events(text.replace("?", ".")).tobytes()
    lost = f"ID,TIME,AMT,DV / 1,{token},5,. / 1,1,0,2"
    assert "TIME is missing" in refusal(lost, f"missingToken <- {token}")


def test_a_censored_row_needs_more_than_a_token():
    text = "ID,TIME,AMT,DV,CENS / 1,0,5,.,0 / 1,1,0,2,0 / 1,2,0,-99,1"
    assert "censored has no DV" in refusal(text, "missingToken <- -99")


@pytest.mark.parametrize(
    "values", [(70, -99, -9), (2, -99, -0.02), (70, -9), (70, -999, -88), (-3, -9999), (-99, -98)]
)
def test_an_undeclared_code_is_refused_beside_other_negative_values(values):
    assert "missingToken <- -9" in refusal(observed(*values))
    assert "missingToken <- -9" in refusal(weighed(*values), covariates=["X"])


def test_a_second_code_is_refused_beside_the_declared_one():
    message = refusal(weighed(70, -99, -9), "missingToken <- -99", covariates=["X"])
    assert "X is -9," in message
    assert "as -99, the missingToken" in message


@pytest.mark.parametrize("values", [(-120, -99, -80.5, 5), (-9, -3, 4)])
def test_a_code_among_measurements_like_it_is_one_of_them(values):
    assert events(observed(*values))["dv"][1:].tolist() == list(values)


def test_na_can_be_a_level():
    text, lines = weighed("EU", "NA", "."), 'if (!is.na(X) & X == "NA") z <- 1'
    assert 'naLevel <- "X"' in refusal(text, lines=lines)
    assert 'naLevel <- "X"' in refusal(text, lines='if (X == "EU") z <- 1')
    region = load(text, 'naLevel <- "x"', covariates=["X"]).table.covariate("X")
    assert region.levels == ("EU", "NA")
    np.testing.assert_array_equal(region.values[::2], [0, 1, np.nan])
    assert "no column Y, which naLevel names" in refusal(text, 'naLevel <- "Y"')
