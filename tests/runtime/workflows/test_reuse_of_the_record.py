import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from recorded_runs import NO_FILES, SPEC, findings, project, rows  # noqa: F401
from study_specs import study_text

import covaria
from covaria.registry import database, streak


def edit(statement):
    with duckdb.connect("covaria.duckdb") as connection:
        assert connection.execute(statement).fetchone()[0]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE stored_fits SET ofv = ofv - 3 WHERE fit = 9",
        "INSERT INTO stored_fits SELECT * REPLACE (ofv - 3 AS ofv, 99 AS link) FROM stored_fits",
        "UPDATE stored_links SET content = 'x' WHERE table_name = 'stored_fits'",
    ],
)
def test_nothing_of_an_edited_search_is_reused_or_passed_on(statement, caplog):
    first = covaria.scm(SPEC, set=[NO_FILES])
    edit(statement)
    assert findings(covaria.scm(SPEC, set=[NO_FILES])) == findings(first)
    assert rows("SELECT count(*) FROM fits WHERE reused") == [[0]] and first.run in caplog.text
    for use in (covaria.bootstrap, covaria.report):
        with pytest.raises(covaria.RegistryError, match="was changed"):
            use(first)


def test_an_edited_replicate_is_computed_again():
    first = covaria.study(study_text(), workers=1)
    edit("""UPDATE stored_replicates SET details = replace(details, '"cl"', '"v"')""")
    again = covaria.study(study_text(), workers=1)
    assert again.metrics.equals(first.metrics) and again.to_dict()["reused_replicates"] == 0
    assert covaria.study(study_text(), workers=1).to_dict()["reused_replicates"] == 4


def test_edited_data_are_not_used():
    covaria.fit(SPEC)
    edit("UPDATE stored_data SET content = replace(decode(content), '66.7', '76.7')::BLOB")
    with pytest.raises(covaria.RegistryError, match="were changed"):
        covaria.replay("last")


def test_a_loop_of_fits_seldom_opens_the_registry_and_misses_nothing(monkeypatch):
    monkeypatch.setattr(streak, "SECONDS", 600.0)
    starts = [2.0, 2.1, 2.2, 2.3, 2.4, 2.4, 2.5, 2.6, 2.6]
    fits = [covaria.fit(SPEC, set=[f"ini.tv={start}"]) for start in starts[:4]]
    with monkeypatch.context() as closed:
        closed.setattr(database, "opened", None)
        fits += [covaria.fit(SPEC, set=[f"ini.tv={start}"]) for start in starts[4:]]
    fits.append(covaria.fit(SPEC, set=["ini.tv=2.5"]))
    origins = [fit.fit.reused_from for fit in fits]
    assert origins == [*[None] * 5, fits[4].run, None, None, fits[7].run, fits[6].run]
    assert covaria.show().run == fits[-1].run and covaria.verify().ok
    assert rows("SELECT status, count(*) FROM runs GROUP BY 1") == [["completed", 10]]


def test_a_loop_leaves_no_journal_when_python_ends():
    loop = f"import covaria\nfor _ in range(8): covaria.fit({str(SPEC)!r}, restart=True)"
    subprocess.run([sys.executable, "-c", loop], check=True)
    assert [path.name for path in Path().glob("covaria.*")] == ["covaria.duckdb"]
    assert rows("SELECT count(*) FROM fits") == [[8]]
