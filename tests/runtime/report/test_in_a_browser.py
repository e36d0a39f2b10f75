import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from recorded_runs import NO_FILES, SPEC, project, rows  # noqa: F401
from report_pages import Page
from study_specs import study_text

import covaria
from covaria.runtime.report.page import as_page

CHROMIUM = shutil.which("chromium")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


def opened(html):
    """The page as the browser built it, and what it wrote to the console."""
    path = Path("page.html").resolve()
    path.write_text(html, encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={path.parent / 'profile'}", "--dump-dom"]
    done = subprocess.run(
        [*command, path.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True
    )
    return Page(done.stdout), re.findall(r":CONSOLE.*", done.stderr)


def shown(run):
    report = covaria.report(run)
    page, console = opened(report.html)
    assert not console
    assert [found["id"] for tag, found in page.tags if tag == "figure"] == [*report.figures]
    [[run, sha256]] = rows(f"select run_id, data_sha256 from runs where run_id = '{report.run}'")
    assert page.has_row("run", run) and (not sha256 or page.has_row("data SHA-256", sha256))
    digest = next(row[1] for row in page.rows if row[0] == "registry digest")
    assert covaria.verify(digest).ok
    return page


def assert_estimates(page):
    for name, estimate, se in rows(
        "select name, estimate, se from parameters where role = 'final'"
    ):
        cells = next(row for row in page.rows if row[0] == name)
        assert [float(cell) for cell in cells[1:3]] == pytest.approx([estimate, se], rel=5e-3)


def test_the_page_would_be_refused_a_file_and_the_console_would_show_it():
    _, console = opened(
        as_page("Empty", "1", [], bytes).replace("<header>", '<img src="other.png"><header>')
    )
    assert "Content Security Policy" in console[0]


def test_a_fit():
    page = shown(covaria.fit(SPEC).run)
    [[ofv]] = rows("select ofv from fits")
    assert f"OFV {ofv:.3f}" in page.text
    assert_estimates(page)


def test_a_search_with_its_calibration_and_bootstrap():
    run = covaria.scm(SPEC, set=[NO_FILES]).run
    covaria.calibrate(run, replicates=5, workers=1)
    page = shown(covaria.bootstrap(run, replicates=5, workers=1).run)
    assert_estimates(page)
    tests = rows(
        f"select relation, ofv, delta_ofv, decision from candidates where run_id = '{run}'"
    )
    for relation, ofv, change, decision in tests:
        assert page.has_row(relation, f"{ofv:.3f}", f"{change:.3f}", decision)
    for r in covaria.relevance(run).itertuples():
        plain = f"{r.ratio:.2f} ({r.lower:.2f} to {r.upper:.2f})"
        adjusted = f"{r.adjusted:.2f} ({r.adjusted_lower:.2f} to {r.adjusted_upper:.2f})"
        assert page.has_row(plain)
        assert page.has_row(adjusted if r.selected else plain, r.verdict)
    rates = rows(
        "select relation, value, mc_se from study_metrics join runs using (run_id) "
        "where scenario = 1 and metric = if(kind = 'bootstrap', 'inclusion', 'false_inclusion')"
    )
    for relation, value, se in rates:
        assert page.has_row(relation, f"{100 * value:.1f} ({100 * se:.1f})")
    assert len(tests) == 15 and len(rates) > 4


def test_a_study():
    page = shown(covaria.study(study_text(), workers=1).run)
    cells = next(row for row in page.rows if row[:2] == ["1", "scm"])[2:]
    metrics = dict(rows("select metric, value from study_metrics"))
    names = ["exact_selection", "any_false_inclusion", "any_missed", "failure"]
    assert [float(cell.split()[0]) for cell in cells] == [100 * metrics[name] for name in names]
    for metric, fit in (("bias_true_model", "true model"), ("bias_selected", "selected by scm")):
        query = (
            f"select value from study_metrics where metric = '{metric}' and relation like 'cl ~%'"
        )
        cells = next(row for row in page.rows if row[1:3] == [fit, "cl ~ power(WT)"])
        assert float(cells[4].split()[0]) == pytest.approx(rows(query)[0][0], rel=0.05)
