"""Input past a limit is refused by the real command, within caps on memory and processor time."""

import subprocess
import sys
from pathlib import Path

import pytest
from recorded_runs import project  # noqa: F401
from study_specs import study_text

resource = pytest.importorskip("resource")

MEGABYTES, SECONDS = 1500, 15
SPEC = "ini({cl <- %s; v <- 9; a <- 1})\nmodel({%s; linCmt() ~ add(a)})"
ROWS = "ID,TIME,AMT,II,ADDL,DV\n1,0,5,1,%s,\n1,1,,,,3\n"
PLAIN = SPEC % ("1", "")
GRID = "; ".join(f"{name} <- 1:1000" for name in "nmp")
CASES = {
    "brackets": (SPEC % ("(" * 10_000 + "1" + ")" * 10_000, ""), "", "nests more than"),
    "powers": (SPEC % ("9^9^9^9", ""), "", "no finite value"),
    "size": ("# a long spec\n" * 500_000, "", "200,000 characters"),
    "states": (SPEC % ("1", ";".join(f"d/dt(x{i}) <- 1" for i in range(5000))), "", "100 comp"),
    "repeats": (PLAIN, ROWS % "1e9", "the limit is 100,000"),
    "rows": (PLAIN, "ID,TIME,DV\n" + "1,0,1\n" * 5_000_001, "5,000,000"),
    "columns": (PLAIN, "ID,TIME,DV" + ",x" * 100_000 + "\n1,0,1\n", "5,000"),
    "scenarios": (
        study_text(scenarios=GRID, design="subjects <- n; dose(m); sample(p)"),
        "",
        "10,000 scenarios",
    ),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEGABYTES * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS,) * 2)


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_needs_little_memory_and_time(case):
    spec, data, words = CASES[case]
    Path("a.model").write_text(spec)
    Path("a.csv").write_text(data)
    command = [sys.executable, "-m", "covaria.cli", "run", "a.model"]
    command += ["--data", "a.csv"] if data else []
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    assert done.returncode == 2 and words in done.stderr and len(done.stderr) < 2000, done.stderr
