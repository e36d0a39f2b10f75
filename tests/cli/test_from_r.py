"""The manual's page for R, where R has reticulate and duckdb."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from recorded_runs import SPECS, project, rows  # noqa: F401

RSCRIPT = shutil.which("Rscript")
PACKAGES = 'cat(all(c("reticulate", "duckdb") %in% rownames(installed.packages())))'


def in_r(code):
    Path("script.R").write_text(code, encoding="utf-8")
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    done = subprocess.run([RSCRIPT, "script.R"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_search_and_a_query_from_r():
    if not RSCRIPT or in_r(PACKAGES) != "TRUE":
        pytest.skip("needs Rscript on PATH, with reticulate and duckdb")
    page = (SPECS.parent / "docs" / "r.md").read_text("utf-8")
    printed = in_r("".join(re.findall(r"```r\n(.*?)```", page, re.DOTALL)))
    assert "447.76" in printed and re.search(r"female +-?0\.\d+", printed)
    assert re.search(r"1 +linCmt\(\) sex female +p5", printed)
    for relation, decision in rows("select relation, decision from candidates"):
        assert re.search(rf"{re.escape(relation)} .* {decision}", printed)
