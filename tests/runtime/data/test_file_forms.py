"""Each ordinary form of a file gives the clean file's table, and so its OFV."""

import io
import re
import subprocess
import sys

import pandas as pd
import pyreadstat
import pytest
from data_samples import WARFARIN, assert_same, events, load, refusal
from hypothesis import given, settings
from hypothesis import strategies as st

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.spec import load_spec
from covaria.runtime.data import delimited, limits
from covaria.runtime.data.reader import read_sheet
from covaria.runtime.data.source import Source
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.problem import Problem

CLEAN = WARFARIN.read_text()
HEADER, *LINES = CLEAN.splitlines()
BODY = "\n".join(LINES) + "\n"
FRAME = pd.read_csv(WARFARIN)


def warfarin(data, more=""):
    return load(data, f'keep <- dvid == "cp"\n{more}', covariates=["wt", "sex"])


def cells(change, separator=","):
    return "\n".join(separator.join(map(change, line.split(","))) for line in [HEADER, *LINES])


def below(header, change):
    return "\n".join([header, *(change(i, line) for i, line in enumerate(LINES))])


def missing_as(token):
    return re.sub(r",0,(cp,1|[\d.]+,\w+,0),", rf",{token},\1,", CLEAN)


TEXTS = {
    "tabs": cells(str, "\t"),
    "semicolons": cells(str, ";"),
    "bars": cells(str, "|"),
    "decimal commas": cells(lambda cell: cell.replace(".", ","), ";"),
    "decimal commas and tabs": cells(lambda cell: cell.replace(".", ","), "\t"),
    "quoted decimal commas": cells(lambda cell: f'"{cell}"'.replace(".", ",")),
    "aligned right": cells(lambda cell: cell.rjust(8), ""),
    "aligned left": cells(lambda cell: cell.ljust(8), ""),
    "aligned with tabs": cells(lambda cell: cell + "\t" * (len(cell) < 3), "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 40) + "\x1a",
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,,,,,\n,,\n", 5) + "\n\n",
    "titles": 'Study 12, ID and time\n\nExported;1 May;"by me\n' + CLEAN,
    "comments": "# id time dv\n" + CLEAN.replace("\n", '\n# 5" tube, "new\n#,,,,,,,,\n', 3),
    "a legend": "Columns: id time amt dv dvid evid wt sex and no rate\n" + CLEAN,
    "separator line": "sep=;\n" + cells(str, ";"),
    "# header": "# A comment\n#" + CLEAN,
    "# header, aligned": "# " + cells(str, "  "),
    "C column": below(f"C,{HEADER}", lambda i, line: f"C,9,x,,,,,,,\nC a note\n.,{line}"),
    "write.csv": below(f'"",{HEADER}', lambda i, line: f'"{i + 1}",{line}'),
    "write.table": below(HEADER, lambda i, line: f'"{i + 1}",{line}').replace(",", " "),
    "quotes": cells(lambda cell: f'"{cell}"'),
    "quotes after spaces": cells(lambda cell: f'"{cell}"', ", "),
    "a quoted note": below(f"{HEADER},note", lambda i, line: f'{line},"a, ""b""\nc"'),
    "spaces": cells(lambda cell: f" {cell}\u00a0"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators on rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separators on some": below(HEADER, lambda i, line: line + "," * (i % 3)),
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "exponents": re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):+E}", CLEAN),
    "dots": missing_as("."),
    "NA": missing_as("NA"),
    "empty cells": missing_as(""),
    "units": f"{HEADER}\n,h,mg,mg/L,,-,kg,years,\n{BODY}",
    "units in brackets": f"{HEADER}\n[-],[h],[mg],[1/L],[-],[-],[kg],[y],M/F\n{BODY}",
}


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return content.getvalue()


@pytest.fixture(scope="module")
def clean():
    return warfarin(WARFARIN).table


def test_the_clean_file_agrees_with_pandas(clean):
    kept = FRAME[FRAME.dvid == "cp"]
    assert (clean.n_subjects, clean.n_observations) == (32, 251)
    assert clean.events["time"].tolist() == kept.time.tolist()
    assert clean.events["amount"].tolist() == kept.amt.tolist()
    assert clean.events["dv"][clean.events["scored"]].tolist() == kept.dv[kept.evid == 0].tolist()
    assert clean.events["line"].tolist() == (kept.index + 2).tolist()
    assert clean.covariate("WT").values.tolist() == kept.wt.tolist()
    assert clean.covariate("sex").equals("male").tolist() == (kept.sex == "male").tolist()


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("threaded", [False, True])
def test_text_forms(form, threaded, clean, monkeypatch):
    if threaded:
        monkeypatch.setattr(delimited, "_THREADED_BYTES", 0)
    assert TEXTS[form] != CLEAN
    assert_same(warfarin(TEXTS[form].encode()).table, clean)


def test_a_form_gives_the_clean_ofv(clean):
    spec = load_spec(WARFARIN.with_suffix(".model"))
    other = warfarin(TEXTS["decimal commas"]).table
    ofvs = [fit(Problem(spec.model, table, spec.control), FitJob()).ofv for table in (clean, other)]
    assert ofvs[0] == ofvs[1] == pytest.approx(474.49, abs=0.01)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(encoding, clean):
    assert_same(warfarin(f"Étude\n{CLEAN}".encode(encoding)).table, clean)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", word) for word in ("Niño", "São Paulo", "µg/L", "Søren", "Genève", "Größe")]
    + [("utf-8", word) for word in ("Niño", "жен", "女", "Łódź", "Sië Götô", "Digi ✅")],
)
def test_short_files_with_few_accents(encoding, word):
    text = f"ID,TIME,AMT,DV,SITE\n{word},0,1,,{word}\n{word},1,0,2,{word}\n"
    table = load(text.encode(encoding), covariates=["site"]).table
    assert table.subjects == table.covariate("site").levels == (word,)


def test_a_named_encoding_decides():
    text = "ID,TIME,AMT,DV\nΞάλθη,0,1,\nΞάλθη,1,0,2\n".encode("cp1253")
    assert load(text, 'encoding <- "cp1253"').table.subjects == ("Ξάλθη",)
    assert "line 2: the text is not in" in refusal(text, 'encoding <- "utf-8"')
    assert "not a known encoding" in refusal(text, 'encoding <- "rot13"')


def test_parquet_and_excel(clean):
    assert_same(warfarin(FRAME.to_parquet()).table, clean)
    excel = warfarin(workbook(notes=pd.DataFrame({"column": ["id", "time"]}), pk=FRAME)).table
    assert_same(excel, clean)
    assert excel.events["line"][0] == 4


def test_a_workbook_of_several_sheets_needs_a_name(clean):
    content = workbook(old=FRAME[:1], pk=FRAME)
    assert "old, pk" in refusal(content)
    assert_same(warfarin(content, 'sheet <- "pk"').table, clean)


def test_an_excel_error_is_not_a_missing_value():
    frame = pd.DataFrame({"ID": 1, "TIME": [0, 1, 2], "AMT": [1, 0, 0], "DV": [0, 1, "#DIV/0!"]})
    assert 'line 6: DV is "#DIV/0!"' in refusal(workbook(pk=frame))


@pytest.mark.parametrize("version", [5, 8])
def test_sas_transport(version, clean, tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "pk.xpt", file_format_version=version)
    assert_same(warfarin(tmp_path / "pk.xpt").table, clean)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index(["id", "time"]),
        FRAME.convert_dtypes(),
        FRAME.assign(group=pd.cut(FRAME.age, 3), other=[[1]] * len(FRAME)),
        FRAME.astype({"sex": "category", "wt": "float32", "dvid": object}),
        FRAME.assign(dv=FRAME.dv.astype(object).where(FRAME.evid == 0, "."), note=None),
        FRAME.assign(amt=FRAME.amt.where(FRAME.evid == 1), mdv=FRAME.evid == 1),
        FRAME.assign(time=pd.to_timedelta(FRAME.time, "h")),
    ],
)
def test_data_frames_and_their_stored_bytes(frame, clean):
    dataset = warfarin(frame)
    assert_same(dataset.table, clean)
    again = warfarin(Source("stored", dataset.source.content))
    assert_same(again.table, clean)
    assert again.sha256 == dataset.sha256 == warfarin(frame.copy()).sha256


def test_other_names(clean):
    text = "Subject;Time (h);DOSE;conc;dvid;evid;wt;DV;sex\n" + BODY.replace(",", ";")
    names = 'rename <- c(ID = "subject", TIME = "Time (h)", AMT = "dose", DV = "conc")'
    assert_same(warfarin(text, f'{names}\nignore <- "DV"').table, clean)
    assert "two columns are called DV" in refusal(text, names)
    assert 'rename <- c(ID = "Subject")' in refusal(text)
    assert "Did you mean conc?" in refusal(text, 'ignore <- "conk"')


def test_lines_are_counted_through_titles_blanks_and_quoted_breaks():
    text = 'Title\nID,TIME,AMT,DV,NOTE\n1,0,5,,"a\nb"\n\n# note\n1,1,0,2,,,\n1,2,0,3,c\n'
    assert events(text)["line"].tolist() == [3, 7, 8]


def test_all_columns_stay_available():
    sheet = load("ID;TIME;AMT;DV;Note / 01;0;1;.;a, b / 01;0,5;0;2;").sheet
    assert sheet.names == ["ID", "TIME", "AMT", "DV", "Note"]
    assert [column.to_list() for column in sheet.columns.values()] == [
        ["01", "01"], ["0", "0.5"], ["1", "0"], [".", "2"], ["a, b", ""]
    ]  # fmt: skip


def test_a_file_of_covariates_alone():
    sheet = read_sheet(Source("people", b"People\nwt,sex\n70,f\n81.5,m\n"), DataSettings())
    assert sheet.columns["wt"].numbers.tolist() == [70, 81.5]
    assert sheet.lines.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"ID,TIME,DV\n", "no rows"),
        (b"#\n#\n", "no rows"),
        ('ID,TIME,AMT,X,DV / 1,0,1,a, / 1,1,0,"b,2 / 1,2,0,"c,3', "line 3: a quote in X"),
        ("ID;TIME;AMT;DV / 1;0;1.000; / 1;1;0;2", "thousands"),
        (b"PK\x03\x04 cut short", "cannot be read as an Excel workbook"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        (b"HEADER RECORD*******LIBRARY", "cannot be read as SAS transport"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected Excel"),
        ("ID,TIME,AMT,DV / 1,0,1,0 / 1,1,0 / 1,2,0,2", "line 3: a ragged row"),
        ("ID,TIME,AMT,DV / 1,0,1,0 / 1,1,0,1,5 / 1,2,0,2", "line 3: a ragged row"),
        ("ID,TIME,AMT,DV / 1,0,1,0,0 / 1,1,0,1,5", "line 2: a ragged row"),
        ("ID,TIME,AMT,DV, / 1,0,1,0, / 1,1,2, / 1,2,0,2,", "line 3: a ragged row"),
        ("ID TIME AMT DV / 1 0 1 0 / 1 1   2 / 1 2 0 2", "line 3: a ragged row"),
        ('ID,TIME,AMT,DV,X / 1,0,1,0,a / 1,1,0,2,"b / 1,2,0,2,c', "line 3: a quote in X"),
        ("ID;TIME;AMT;DV / 1;0;1.000; / 1;0,5;0;2,5", 'line 2: AMT is "1.000"'),
        ("ID;TIME;AMT;DV / 1;0;1,000; / 1;0.5;0;2.5", "thousands"),
        ("ID\tTIME\tAMT\tDV / 1\t0\t1,000\t / 1\t1\t0\t2", "thousands"),
    ],
)
def test_unreadable_or_ambiguous_files(data, words):
    assert words in refusal(data)


def test_a_missing_file(tmp_path):
    (tmp_path / "study.csv").touch()
    assert "Did you mean study.csv?" in refusal(tmp_path / "stduy.csv")


@pytest.mark.parametrize("limit", ["FILE_BYTES", "ROWS", "COLUMNS", "CELLS"])
def test_limits(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 5)
    assert "the limit is 5" in refusal(WARFARIN)


PIECES = [*',,,;\t "\n\n\r#.-:\0é', "1", "2", "-99", "1e999", "NA", "x", "08:30", "1/2/2020"]
COLUMNS = [
    "EVID",
    "MDV",
    "CMT",
    "DVID",
    "RATE",
    "DUR",
    "SS",
    "II",
    "ADDL",
    "CENS",
    "LIMIT",
    "DATE",
    "WT",
    "C",
]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_damage_gives_a_table_or_a_refusal(data):
    extra = data.draw(st.lists(st.sampled_from(COLUMNS), max_size=4))
    rows = [["ID", "TIME", "AMT", "DV", *extra]]
    rows += [[*row, *"0" * len(extra)] for row in ("1010", "1102", "2010", "2103")]
    for _ in range(data.draw(st.integers(1, 4))):
        row = data.draw(st.sampled_from(rows))
        cell = "".join(data.draw(st.lists(st.sampled_from(PIECES), max_size=3)))
        row[data.draw(st.integers(0, len(row) - 1))] = cell
    try:
        table = load("\n".join(map(",".join, rows)), covariates={"WT"} & set(extra)).table
    except Refusal as error:
        assert "test.csv" in str(error)
    else:
        assert table.n_observations > 0
        assert pd.Series(table.events["time"]).notna().all()


def test_reading_a_text_file_does_not_import_pandas():
    script = (
        "import sys; from covaria.compiler.spec import load_spec;"
        "from covaria.runtime.data.load import load_data; spec = load_spec(sys.argv[1]);"
        "load_data(spec.data_path, spec.model, spec.data, ['wt', 'sex']);"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, WARFARIN.with_suffix(".model")], check=True)
