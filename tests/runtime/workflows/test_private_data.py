"""What a run keeps of subjects' data, who can read it, and what it says of gaps in them."""

import html
import io
import math
import os
import stat
from pathlib import Path

import pandas as pd
import pytest
from recorded_runs import NO_FILES, SPEC, SPECS, project, rows  # noqa: F401

import covaria
from covaria.compiler.settings.data import DataSettings
from covaria.runtime.data.reader import read_sheet
from covaria.runtime.data.source import Source, source_of
from covaria.runtime.workflows.simulate import save_simulation

FRAME = pd.read_csv(SPECS / "warfarin.csv")
NAMED = FRAME.assign(name="Roe")
posix = pytest.mark.skipif(os.name != "posix", reason="modes are POSIX")


def exported():
    covaria.export("tables", "csv")
    (file,) = Path("tables/data").iterdir()
    return file


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_only_the_sheet_and_columns_that_were_read_are_stored():
    with pd.ExcelWriter("a.xlsx") as book:
        NAMED.to_excel(book, sheet_name="pk", index=False, startrow=3)
        NAMED[["id", "name"]].to_excel(book, sheet_name="key")
    fit = covaria.fit(SPEC, data="a.xlsx", set=['data.ignore="name"', 'data.sheet="pk"'])
    assert rows("select data_sha256 from runs") == [[source_of("a.xlsx").sha256]]
    Path("a.xlsx").unlink()
    assert list(pd.read_parquet(exported())) == ["covaria.line", *FRAME]
    assert covaria.replay(fit.run).ok


def test_a_file_with_nothing_to_withhold_is_stored_as_it_is():
    covaria.fit(SPEC)
    assert exported().read_bytes() == Path("warfarin.csv").read_bytes()


def test_an_extract_reads_as_its_file_did():
    text = "Roe\nC;ID;X;Name;\nC;1;1,5;Roe;\n# Roe\n.;1;1.000;Roe;\n\n.;2;2,5;Roe;\n"
    source, settings = Source("a", text.encode()), DataSettings(ignore=("name", "c"))
    sheet, stored = read_sheet(source, settings, ["id"]), source.stored()
    again = read_sheet(stored, settings)
    assert "Roe" not in pd.read_parquet(io.BytesIO(stored.content)).to_csv()
    assert again.lines.tolist() == sheet.lines.tolist() == [5, 7]
    assert (again.left_out, again.form, again.header) == (sheet.left_out, sheet.form, sheet.header)
    assert again.columns["x"].is_text.tolist() == [True, False]
    assert again.columns["x"].numbers[1] == 2.5
    assert stored.stored().content == stored.content


def test_a_refusal_shows_a_row_to_the_analyst_alone():
    with pytest.raises(covaria.Refusal, match="Roe"):
        covaria.fit(SPEC, data=NAMED.astype({"dv": object}).replace({"dv": {1.9: "BLQ"}}))
    [[run, message]] = rows("select run_id, message from failures")
    page = Path(covaria.report(run).save("a.html")).read_text(encoding="utf-8")
    for text in (message, page):
        assert "where a number belongs" in text
        assert "Roe" not in text


@posix
def test_a_registry_is_no_more_readable_than_its_data():
    seen = set()

    def look(*_):
        seen.update(map(mode, Path().glob("*.journal")))

    Path("warfarin.csv").chmod(0o644)
    covaria.fit(SPEC, progress=look)
    covaria.export("copy.duckdb")
    assert {mode("covaria.duckdb"), mode("copy.duckdb"), *seen} == {0o600}
    Path("covaria.duckdb").chmod(0o664)
    for data, registry in [(0o644, 0o664), (0o640, 0o660), (0o600, 0o600)]:
        Path("warfarin.csv").chmod(data)
        seen.clear()
        covaria.fit(SPEC, progress=look, restart=True)
        assert {mode("covaria.duckdb")} == seen == {registry}
    Path("closed").mkdir(0o700)
    FRAME.to_csv("closed/a.csv", index=False)
    Path("covaria.duckdb").chmod(0o644)
    covaria.fit(SPEC, data="closed/a.csv")
    assert mode("covaria.duckdb") == 0o600


@pytest.mark.parametrize("other", [{"data": "part.csv"}, {"set": ['data.file="part.csv"']}])
def test_no_output_replaces_the_data_that_the_spec_names(other, project, monkeypatch):  # noqa: F811
    FRAME[FRAME.id > 20].to_csv("part.csv", index=False)
    os.link("warfarin.csv", "link.csv")
    fit = covaria.fit(SPEC, **other)
    for save in (fit.save, fit.save_spec, covaria.report(fit).save):
        for name in ("warfarin.csv", "link.csv"):
            with pytest.raises(covaria.Refusal, match="overwrite an input"):
                save(name)
    with pytest.raises(covaria.Refusal, match="overwrite an input"):
        save_simulation(SPEC, "warfarin.csv", **other)
    monkeypatch.chdir(project.parent)
    with pytest.raises(covaria.Refusal, match="overwrite an input"):
        fit.save(project / "warfarin.csv")


def test_a_search_tells_of_what_it_imputed_and_counts_only_observed_subjects():
    data = FRAME[(FRAME.id > 2) | (FRAME.evid == 1)]
    data = data.assign(wt=data.wt.where(data.id > 10), sex=data.sex.where(data.id != 33, "NA"))
    search = covaria.scm(SPEC, data=data, set=[NO_FILES, 'scm.criterion="bicSubjects"'])
    found = search.to_dict()
    assert found["final"]["n_subjects"] == 30
    assert rows("select critical from candidates")[0][0] == pytest.approx(math.log(30))
    sex, weight = sorted(note for note in found["notes"] if "imputed" in note)
    assert "wt is missing for 8 of 30 subjects" in weight
    assert 'naLevel <- "sex"' in sex
    assert "missing for 8 of 30" in " ".join(str(search).split())
    page = Path(covaria.report(search).save("a.html")).read_text(encoding="utf-8")
    assert weight in html.unescape(page)


@pytest.mark.usefixtures("undrawn")
def test_a_fit_tells_of_what_its_fixed_relations_imputed():
    data = FRAME.assign(wt=FRAME.wt.where(FRAME.id > 10))
    fit = covaria.fit(SPEC, data=data, set=["scm.fixedRelations=c(v ~ power(wt))"])
    (note,) = fit.to_dict()["notes"]
    assert "wt is missing for 10 of 32" in note
    assert note in " ".join(str(fit).split())
    page = Path(covaria.report(fit).save("a.html")).read_text(encoding="utf-8")
    assert note in html.unescape(page)


def test_a_failed_fit_names_no_subject_in_an_export_without_them():
    data = FRAME.assign(id="Roe" + FRAME.id.astype(str)).query('evid == 0 & dvid == "cp"')
    model = "ini({ m <- 30; a <- 1 }); model({ y <- log(m - t); y ~ add(a) })"
    line = 2 + (data.time > 30).argmax()
    fit = covaria.fit(model, data=data)
    assert fit.status == "failed" and f"line {line} of the data" in fit.to_dict()["message"]
    covaria.export("copy.duckdb", subject_data=False)
    covaria.export("tables", "csv", subject_data=False)
    for file in (Path("copy.duckdb"), *Path("tables").iterdir()):
        assert b"Roe" not in file.read_bytes()
