"""The pages whose examples no test of their own subject runs. Replicates are cut to a few."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from recorded_runs import SPEC, SPECS, project, rows  # noqa: F401

import covaria
from covaria.cli.main import execute

EXAMPLES = re.compile(r"^    covaria (.*)$|^```(\w*)\n((?s:.*?))^```", re.MULTILINE)


def examples(page):
    """In order: a command, or a block's language and text."""
    return EXAMPLES.findall((SPECS.parent / "docs" / f"{page}.md").read_text("utf-8"))


def printed(line, capsys):
    words = shlex.split(line, comments=True)
    few = ["--replicates", "2", "--workers", "1"] if words[0] in ("bootstrap", "calibrate") else []
    with pytest.raises(SystemExit) as ended:
        execute(words + few)
    output = capsys.readouterr()
    assert ended.value.code == 0, output.err
    return output.out


def test_the_tutorial_prints_what_it_shows(capsys):
    SPEC.unlink()
    for line, language, text in examples("tutorial"):
        if line:
            output = printed(line, capsys)
        elif language == "text":
            assert [shown for shown in text.splitlines() if shown not in output] == []
        elif text.startswith("scm"):
            SPEC.write_text(SPEC.read_text() + text)
        elif text.startswith("scenarios"):
            Path("doses.model").write_text(text)
        else:
            assert text in SPEC.read_text()
    assert "ootstrap" in Path("report.html").read_text("utf-8")
    assert covaria.fit("warfarin_scm_1/final.model").ofv == pytest.approx(398.218, abs=1e-3)


def test_the_examples_of_calibration_run(capsys):
    shutil.copytree(".", "specs")
    for line, language, text in examples("calibration"):
        if line:
            printed(line, capsys)
        elif language == "python":
            exec(text.replace("replicates=200", "replicates=3, workers=1"), {"covaria": covaria})
        else:
            covaria.check(SPEC, set=["scm." + text.strip().replace(" <- ", "=")])
    assert rows("SELECT count(*) FROM runs WHERE status = 'completed'") == [[6]]


def test_the_examples_of_exposures_run(capsys):
    printed("run warfarin.model", capsys)
    for line, language, text in examples("exposure"):
        if line:
            printed(line.replace("--uncertainty 200", "--uncertainty 20 --workers 1"), capsys)
        elif language == "python":
            exec(text, {"covaria": covaria})
        else:
            Path("doses.model").write_text(text)
    assert rows("SELECT count(*) FROM runs WHERE status = 'completed'") == [[5]]


def test_the_examples_of_data_are_read():
    import pandas as pd

    (_, _, table), (_, _, block) = examples("data")
    Path("rows.csv").write_text(table)
    model = "ini({cl <- 1; v <- 9; a <- 1})\nmodel({linCmt() ~ add(a)})\n"
    sheet = pd.read_csv("rows.csv").rename(columns={"ID": "Subject", "DV": "Conc (mg/L)"})
    sheet.assign(EVID=[1, 0, 0], ANALYTE="parent").to_excel("study12.xlsx", index=False)
    plain, workbook = covaria.simulate(model, data="rows.csv"), covaria.simulate(model + block)
    assert plain["PRED"].tolist() == workbook["PRED"].tolist() and len(plain) == 3
