import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from recorded_runs import NO_FILES, SPECS, project  # noqa: F401
from study_specs import study_text

from covaria.cli.main import execute


@pytest.fixture
def output(capsys):
    def of(line, status=0):
        with pytest.raises(SystemExit) as ended:
            execute(shlex.split(line))
        assert ended.value.code == status
        return capsys.readouterr()[status != 0]

    return of


def test_the_manual_s_blocks_make_a_study_whose_data_can_be_written(output):
    manual = (SPECS.parent / "docs/studies.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"(?s)```r\n(\w+)\(\{(.*?)\}\)\n```", manual))
    assert set(blocks) == {"population", "design", "truth", "procedures", "scenarios"}
    grid = blocks.pop("scenarios")
    Path("a.model").write_text(study_text(**blocks))
    found = json.loads(output("study a.model --replicates 1 --workers 1 --json"))
    assert [entry["failure"]["rate"] for entry in found["scenarios"]] == [0] * 6
    output("replicate last --out data.csv")
    with open("data.csv", newline="") as file:
        assert len({row["ID"] for row in csv.DictReader(file)}) == 90
    assert "overwrite an input" in output("replicate last --out a.model", 2)
    assert "no replicate 2" in output("replicate last --replicate 2 --out data.csv", 2)
    design = "subjects <- n; dose(amount); sample(times)"
    Path("a.model").write_text(
        study_text(scenarios=grid, design=design, truth="cl ~ effect * power(WT)")
    )
    assert "Scenario 12: n = 80, amount = 100, effect = 0.75, times = sparse" in output(
        "check a.model"
    )


def test_a_search_is_calibrated_and_bootstrapped(output):
    search = json.loads(output(f"scm warfarin.model --set {NO_FILES} --json"))
    options = "last --replicates 3 --workers 1 --json"
    calibration = json.loads(output(f"calibrate {options} --permutation --target 0.25"))
    assert calibration["search"] == search["run"] and calibration["null"]["data"] == "permutation"
    assert 0 < calibration["threshold"]["value"] < 1
    bootstrap = json.loads(output(f"bootstrap {options} --strata sex"))
    assert bootstrap["selected"] == search["selected"]
    assert sum(model["rate"] for model in bootstrap["models"]) == pytest.approx(1)
    assert "declares no study" in output("study warfarin.model", 2)
