from data_samples import ORAL, load

from covaria.compiler.spec import read_spec
from covaria.runtime.data.summary import summarise


def test_the_summary():
    dataset = load(
        "C;ID;TIME;AMT;II;ADDL;DV;WT;NOTE / ;1;08:00;5;12;3;;70; / ;1;09:30;;;;2,5;;"
        " / C;1;10:00;;;;9;; / ;1;11:00;;;;;72; / ;2;07:00;10;;;;;",
        covariates=["wt"],
    )
    assert dict(summarise(dataset, read_spec(ORAL % "").model)) == {
        "file": "test.csv (text separated by semicolons, ASCII, decimal commas)",
        "rows": "4",
        "subjects": "2 (1 without observations)",
        "time": "0 to 3 hours since each subject's first row",
        "doses": "2 (2 into depot) and 3 repeats, amounts 5 to 10",
        "observations": "1; 1 more with MDV 1 or no DV, only predicted",
        "covariate": "WT: 70 to 72; changes in time; 1 gap(s) filled; 1 subject(s) without it",
        "other columns": "C, NOTE",
        "left out": "1 (marked in the C column): line 4",
    }
