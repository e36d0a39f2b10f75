"""What each column of event data means, and what is refused."""

import numpy as np
import pytest
from data_samples import PKPD, events, load, refusal

from covaria.runtime.data.table import DOSE, OBSERVATION, OTHER

ALGEBRAIC = "ini({k <- 1; s <- 1})\nmodel({y <- exp(-k * t); y ~ add(s)})"
TURNOVER = "ini({k <- 1; s <- 1})\nmodel({d/dt(x) <- k - x; x ~ add(s)})"


def test_kinds_of_row():
    rows = events(
        "ID,TIME,EVID,AMT,DV,MDV / 1,0,1,5,9,0 / 1,1,0,,2,0 / 1,2,0,,2,1 / 1,3,0,,,0"
        " / 1,4,2,,, / 1,0,3,,, / 1,-1,4,6,, / 1,2,201,7,,"
    )
    assert rows["kind"].tolist() == [DOSE, *[OBSERVATION] * 3, OTHER, OTHER, DOSE, DOSE]
    assert np.flatnonzero(rows["scored"]).tolist() == [1]
    assert np.flatnonzero(rows["reset"]).tolist() == [5, 6]
    assert rows["amount"].tolist() == [5, 0, 0, 0, 0, 0, 6, 7]
    assert rows["compartment"][[0, 6, 7]].tolist() == [0, 0, 1]


def test_dose_columns_without_evid():
    rows = events(
        "ID,TIME,AMT,CMT,RATE,DUR,SS,II,ADDL,DV / 1,0,5,Central,2,,1,12,3, / 1,1,0,2,4,,1,,,"
        " / 1,2,5,,,3,2,8,, / 1,3,5,1,-2,,,,, / 1,4,,2,9,,,12,,1",
        lines="if (t > 1) { dur(depot) <- 2 } else { dur(depot) <- 1 }",
    )
    fields = ["kind", "compartment", "rate", "duration", "steady", "interval", "repeats"]
    assert rows[fields].tolist() == [
        (DOSE, 1, 2, 0, 1, 12, 3),
        (DOSE, 1, 4, 0, 1, 0, 0),
        (DOSE, 0, 0, 3, 2, 8, 0),
        (DOSE, 0, -2, 0, 0, 0, 0),
        (OBSERVATION, 0, 0, 0, 0, 0, 0),
    ]


def test_ids_are_text():
    table = load("ID,TIME,AMT,DV / 1.1,0,1, /  1.1 ,1,,2 / 1.10,0,1, / 1.10,1,,2").table
    assert table.subjects == ("1.1", "1.10")
    assert table.starts.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("column", "dose", "first", "second"),
    [
        ("DVID", "0", "1", "2"),
        ("DVID", ".", "CP", "effect"),
        ("CMT", "1", "3", "4"),
        ("CMT", "gut", "cp", "effect"),
        ("CMT", "1", "3", "2"),
        ("DVID,CMT", "0,1", "1,1", ".,4"),
    ],
)
def test_endpoints_by_name_or_number(column, dose, first, second):
    text = f"ID,TIME,AMT,DV,{column} / 1,0,5,,{dose} / 1,1,,2,{second} / 1,1,,3,{first}"
    assert events(text, model=PKPD)["endpoint"].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("column", "cell"), [("DVID", "3"), ("DVID", "pk"), ("CMT", "1"), ("X", 1)]
)
def test_an_observation_must_choose_an_endpoint(column, cell):
    message = refusal(f"ID,TIME,AMT,DV,{column} / 1,0,5,,1 / 1,1,,2,{cell}", model=PKPD)
    assert "line 3" in message
    assert "DVID (1 cp, 2 effect) or in CMT (3 cp, 2 effect)" in message


def test_one_endpoint_takes_any_state_and_any_one_dvid():
    text = "ID,TIME,AMT,DV,CMT,DVID / 1,0,5,,1,0 / 1,1,,2,1,2 / 1,2,,2,central,2.0 / 1,3,,2,3,2"
    assert events(text)["scored"].sum() == 3


def test_censoring():
    rows = events("ID,TIME,AMT,DV,CENS,LIMIT / 1,0,5,,1, / 1,1,,2,1,0 / 1,2,,9,-1,Inf / 1,3,,4,,1")
    assert rows["censored"].tolist() == [0, 1, -1, 0]
    np.testing.assert_array_equal(rows["limit"], [np.nan, 0, np.nan, 1])


def test_a_simulation_needs_no_dv():
    text = "ID,TIME,AMT / 1,0,5 / 1,1,0"
    assert events(text, need_dv=False)["kind"].tolist() == [DOSE, OBSERVATION]
    assert "no column DV" in refusal(text)


def test_which_models_need_doses():
    text = "ID,TIME,DOSE,DV / 1,0,5, / 1,1,0,2"
    assert events(text, model=ALGEBRAIC).size == events(text, model=TURNOVER).size == 2
    assert "no doses" in refusal(text, model=PKPD.replace("  effect ~ add(s)\n", ""))
    assert 'rename <- c(AMT = "DOSE")' in refusal(text)
    assert "line 2: this row is a dose" in refusal(text.replace("DOSE", "AMT"), model=ALGEBRAIC)


def test_the_missing_token_in_dv():
    text = "ID,TIME,AMT,DV / 1,0,5,-99 / 1,1,0,-99 / 1,2,0,0"
    assert "line 3: DV is -99" in refusal(text)
    assert events(text, "missingToken <- -99")["scored"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"TIME": "0.5"}, "TIME runs back from 1 to 0.5"),
        ({"TIME": ""}, "TIME is missing"),
        ({"TIME": "inf"}, "not finite"),
        ({"ID": ""}, "ID is missing"),
        ({"ID": "Total"}, "does not name a subject"),
        ({"ID": "1.0", "EVID": 0, "AMT": 0}, "only one of the two has doses"),
        ({"ID": "C1", "EVID": 0, "AMT": 0}, "start it with #"),
        ({"EVID": 7}, "EVID is 7"),
        ({"EVID": 0}, "AMT is 5 on an observation"),
        ({"EVID": 3}, "not a dose"),
        ({"EVID": 301}, "unknown compartment"),
        ({"EVID": 101, "RATE": 2}, "is a bolus"),
        ({"AMT": -5}, "AMT is negative"),
        ({"AMT": ""}, "no AMT"),
        ({"AMT": "5 mg"}, 'AMT is "5 mg"'),
        ({"DV": "NaN"}, 'DV is "NaN"'),
        ({"DV": "<0.1"}, "CENS"),
        ({"MDV": 2}, "MDV is 2"),
        ({"CMT": 3}, "unknown compartment"),
        ({"CMT": -1}, "unknown compartment"),
        ({"CMT": 1.5}, "unknown compartment"),
        ({"CMT": "gut"}, "1 depot, 2 central"),
        ({"EVID": 0, "AMT": 0, "CMT": 4}, "unknown compartment"),
        ({"RATE": -1}, "no rate(depot)"),
        ({"RATE": -2}, "no dur(depot)"),
        ({"RATE": -3}, "RATE is -3"),
        ({"RATE": 1, "DUR": 1}, "both RATE and DUR"),
        ({"DUR": -1}, "DUR is negative"),
        ({"SS": 1}, "SS is 1 without II"),
        ({"SS": 3, "II": 1}, "SS is 3"),
        ({"II": -1}, "II is negative"),
        ({"ADDL": 2}, "ADDL is 2 without II"),
        ({"ADDL": 1.5, "II": 1}, "whole number"),
        ({"ADDL": "1e9", "II": 1}, "limit is 100,000"),
        ({"ADDL": 1, "SS": 1, "RATE": 1, "AMT": 0}, "constant infusion"),
        ({"EVID": 0, "AMT": 0, "CENS": 2}, "CENS is 2"),
        ({"EVID": 0, "AMT": 0, "CENS": 1, "DV": ""}, "has no DV"),
        ({"EVID": 0, "AMT": 0, "CENS": 1, "LIMIT": 2}, "no room"),
    ],
)
def test_a_bad_row_is_refused_once_by_its_line(cells, words):
    row = {"ID": 1, "TIME": 2, "EVID": 1, "AMT": 5, "DV": 2} | cells
    rest = "," * (len(row) - 5)
    lines = [",".join(row), f"1,0,1,5,{rest}", f"1,1,0,0,2{rest}", ",".join(map(str, row.values()))]
    message = refusal("\n".join(lines), lines="dur(central) <- 1")
    assert message.startswith("test.csv, line 4: ")
    assert message.count("test.csv") == 1
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ID,TIME,AMT,DV / 1,0,5, / 2,0,5, / 1,1,0,2", "line 4: the subject with ID 1 is split"),
        ("ID,TIME,AMT,DV,DVID / 1,0,5,,1 / 1,1,0,2,0 / 1,1,0,2,1", "several DVIDs (0, 1)"),
        ("ID,TIME,AMT,DV / 1,0,5, / 1,1,0,", "no observations"),
        ("ID,TIME,AMT,DV,II,ADDL" + " / 1,0,5,,1,100000" * 501, "line 502: ADDL adds up"),
    ],
    ids=["split", "dvids", "no observations", "repeats"],
)
def test_bad_data_sets(text, words):
    assert words in refusal(text)


def test_all_faults_are_listed_with_the_first_few_of_each_kind():
    text = "ID,TIME,AMT,DV / 1,0,-5, / 1,2,0" + " / 1,3,0,BLQ" * 10 + " / 1,1,0,\x1b[2J"
    message = refusal(text)
    for words in ["line 2: AMT", "line 3: a ragged", "line 6: DV", "8 more", "line 14: TIME"]:
        assert words in message
    assert "    1,3,0,BLQ\n          ^" in message
    assert "line 7" not in message
    assert "\x1b" not in message


def test_turning_a_compartment_off_is_refused():
    message = refusal("ID,TIME,EVID,AMT,CMT,DV / 1,0,1,5,1, / 1,1,0,,2,3 / 1,2,2,,-2,")
    assert "line 4" in message and "turning a compartment off" in message


def test_a_subject_that_nonmem_would_take_for_a_comment_is_refused():
    rows = "ID,TIME,AMT,DV / %s,0,5, / %s,1,,3 / C2,0,5, / C2,1,,3"
    assert 'line 4: ID is "C2" among numbers' in refusal(rows % ("1", "1"))
    assert load(rows % ("A1", "A1")).table.n_subjects == 2


def test_a_measurement_on_a_dose_row_is_not_dropped_in_silence():
    rows = "ID,TIME,AMT,DV,MDV / 1,0,5,2,%d / 1,1,,3,0"
    assert "line 2: AMT is 5 on an observation" in refusal(rows % 0)
    assert events(rows % 1)["scored"].tolist() == [False, True]


def test_rxode2s_default_compartments():
    rows = events("id,time,amt,dv,cmt / 1,0,5,,(default) / 1,1,,3,(obs)")
    assert rows["compartment"][0] == 0 and rows["scored"][1]


def test_another_mark_in_the_c_column_is_refused():
    rows = "C,ID,TIME,AMT,DV / .,1,0,5, / C,1,1,,3 / X,1,2,,3 / .,1,3,,3"
    assert 'line 4: the C column holds "X"' in refusal(rows)


def test_two_compartments_at_one_time_are_not_one_endpoint():
    text = "ID,TIME,AMT,CMT,DV / 1,0,5,1,. / 1,1,0,2,3 / 1,1,0,2,4 / %s,1,0,1,9"
    assert "line 5: CMT is 1, and another at the same time" in refusal(text % 1)
    clock = "ID,TIME,AMT,CMT,DV / 1,8:00,5,1,. / 1,9:30,0,2,3 / 1,09:30,0,1,9"
    assert "line 4: CMT is 1, and another at the same time" in refusal(clock)
    assert events(text % 2)["scored"].sum() == 3
    assert events(text % 1, lines="z <- CMT")["scored"].sum() == 3
