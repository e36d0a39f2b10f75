"""What SAS files, workbooks and data frames can hold that text cannot."""

import io
from datetime import timedelta
from zipfile import ZipFile

import pandas as pd
import pyreadstat
import pytest
from data_samples import assert_same, events, load, refusal
from openpyxl import Workbook

from covaria.registry.csv_text import save_csv

HOURS = [0, 1.5, 24, 120.25]
FRAME = pd.DataFrame({"ID": 1.0, "TIME": HOURS, "AMT": [5.0, 0, 0, 0], "DV": [None, 3, 2, 1]})
ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]


@pytest.fixture
def transport(tmp_path):
    def content(frame, **options):
        pyreadstat.write_xport(frame, tmp_path / "a.xpt", **options)
        return (tmp_path / "a.xpt").read_bytes()

    return content


def workbook(rows=ROWS, formats=(), edits=(), **cells):
    book, content, edited = Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    for name, format in formats:
        book.active[name].number_format = format
    book.save(content)
    with ZipFile(content) as old, ZipFile(edited, "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            for edit in edits:
                part = part.replace(*edit)
            new.writestr(name, part)
    return edited.getvalue()


@pytest.mark.parametrize("format", ["TIME8.", "TIME12.3", "HHMM6.", "E8601TM.", "DATETIME20."])
def test_sas_times_pass_24_hours(format, transport):
    content = transport(FRAME.assign(TIME=FRAME.TIME * 3600), variable_format={"TIME": format})
    assert events(content)["time"].tolist() == HOURS


def test_excel_durations_pass_24_hours_and_zero():
    times = {f"B{i}": timedelta(hours=t - 0.5) for i, t in enumerate(HOURS, 2)}
    assert events(workbook(**times))["time"].tolist() == HOURS


@pytest.mark.parametrize(("version", "unnoticed"), [(5, 1), (8, 0)])
def test_a_cut_sas_file_is_refused(version, unnoticed, transport):
    """Version 5 does not count its rows, so a cut between both rows and records leaves no trace."""
    frame = pd.concat([FRAME.assign(ID=float(i)) for i in (1, 2)])
    content = transport(frame, file_format_version=version)
    cuts = [refusal(content[:-n]) for n in (1, 33, 80, 240)]
    assert all("cut short" in message for message in cuts)
    assert len(events(content[:-160])) == 5 if unnoticed else "cut" in refusal(content[:-160])


@pytest.mark.parametrize("version", [5, 8])
def test_one_member_of_a_sas_library_is_read(version, transport):
    key = transport(pd.DataFrame({"NAME": ["x"]}), table_name="KEY", file_format_version=version)
    content = key + transport(FRAME, table_name="PK", file_format_version=version)[240:]
    assert "They are KEY, PK" in refusal(content)
    assert_same(load(content, 'sheet <- "pk"').table, load(FRAME).table)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_in_a_sas_file(encoding, transport):
    word = "Genève".encode(encoding)
    content = transport(FRAME.assign(SITE="x" * len(word))).replace(b"x" * len(word), word)
    assert load(content, covariates=["site"]).table.covariate("site").levels == ("Genève",)
    assert 'encoding <- "' in refusal(content, 'encoding <- "ascii"')


@pytest.mark.parametrize("edits", [[], [(b"<v/>", b"<v>0</v>")]])
def test_a_formula_that_was_never_calculated_is_refused_by_its_cell(edits):
    assert "line 4: the formula in D4 has no" in refusal(workbook(edits=edits, D4="=1+1"))
    assert len(events(workbook(edits=edits, E1="note", E3="=1+1"), 'ignore <- "note"')) == 4


def test_formulas_give_what_excel_stored():
    saved = (b'fullCalcOnLoad="1"', b"")
    zero = workbook(edits=[saved, (b"<v/>", b"<v>0</v>")], D4="=1-1")
    assert events(zero)["dv"][2] == 0
    empty = workbook(edits=[saved, (b'<c r="D4"', b'<c r="D4" t="str"')], D4='=""')
    assert events(empty)["scored"].tolist() == [False, True, False, True]


def test_a_workbook_with_units_and_decimal_commas_in_text():
    rows = [["Study 12"], ROWS[0], [None, "h", "mg", "mg/L"], *ROWS[1:]]
    dataset = load(workbook(rows, B5="1,5", B7="120,25", D5="2,5"))
    assert dataset.table.events["dv"][1] == 2.5
    assert [(rows.reason, rows.lines) for rows in dataset.left_out] == [("holds units", (3,))]


def test_a_first_row_of_data_is_not_taken_for_units():
    assert "where a number belongs" in refusal("ID,TIME,AMT,DV / a,pre,.,BLQ / a,0,5,. / a,1,0,2")


def test_long_ids_keep_their_digits(transport):
    frame = FRAME.assign(ID=100200300400501.0)
    excel = workbook([ROWS[0], *([100200300400501.0, *row[1:]] for row in ROWS[1:])])
    for data in (frame, frame.to_parquet(), transport(frame), excel):
        assert load(data).table.subjects == ("100200300400501",)
    padded = workbook(formats=[(f"A{i}", "0000") for i in range(2, 6)])
    assert load(padded).table.subjects == ("0001",)


@pytest.mark.parametrize("text", ["-/-", "+/-", "=a", "@b", "'-c", "'d", "e'", 'f,"g"', "\uff1dh"])
def test_what_we_write_reads_back(text, tmp_path):
    save_csv(tmp_path / "a.csv", [*ROWS[0], text], [[*row, text] for row in ROWS[1:]])
    assert load(tmp_path / "a.csv", covariates=[text]).table.covariate(text).levels == (text,)


def test_a_table_of_predictions_reads_back_under_the_spec_that_wrote_it():
    text = "ID,TIME,AMT,DV,PRED,IPRED / 1,0,5,.,0,0 / 1,1,0,2,2,2"
    assert len(events(text, 'rename <- c(DV = "conc")\nignore <- "name"')) == 2
