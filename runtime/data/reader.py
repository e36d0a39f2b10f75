"""Any data file to a sheet: its columns under their new names, and the rows that are data."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.settings.data import DataSettings
from covaria.runtime.data.decoding import utf8
from covaria.runtime.data.delimited import read_delimited
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.layout import COMMENT
from covaria.runtime.data.sheet import Column, Sheet, one_line
from covaria.runtime.data.source import Source
from covaria.runtime.data.values import MISSING_LIKE

_PARQUET, _TRANSPORT, _WORKBOOK = b"PAR1", b"HEADER RECORD*******LIB", b"PK\x03\x04"
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"\x1f\x8b": "compressed with gzip, as R's .rds and .RData files are",
    bytes(12) + b"\xc2\xea\x81\x60": "a SAS data set (.sas7bdat)",
}
_FORMATS = "Save the data as CSV, .xlsx, SAS transport (.xpt) or Parquet."


def read_sheet(
    source: Source,
    settings: DataSettings,
    expected: Collection[str] = (),
    faults: Faults | None = None,
) -> Sheet:
    """`expected` names some columns, to tell the header from titles above it.

    Faults in single rows go to `faults`, so that the caller can add its own; else they are raised.
    """
    found = Faults() if faults is None else faults
    wanted = {name.lower() for name in (*expected, *settings.renames.values())}
    columns, sheet = _read(source, settings, wanted, found)
    if columns:
        columns, sheet = _data_rows(columns, sheet, found)
    if not len(sheet):
        found.add("there are no rows of data", "Put them under a header.", Position(source.name))
        found.refuse()
    sheet = _named(columns, sheet, settings, found)
    if faults is None:
        found.refuse()
    return sheet


def _read(
    source: Source, settings: DataSettings, expected: Collection[str], faults: Faults
) -> tuple[list[Column], Sheet]:
    content, file = source.content, source.name
    for start, kind in _UNSUPPORTED.items():
        if content.startswith(start):
            raise Refusal(f"the file is {kind}", _FORMATS, Position(file))
    if not content.startswith((_PARQUET, _TRANSPORT, _WORKBOOK)):
        text, encoding = utf8(source, settings.encoding)
        columns, sheet = read_delimited(text, file, expected, faults)
        return columns, replace(sheet, form=f"{sheet.form}, {encoding.replace('_', '-')}")
    from covaria.runtime.data import typed

    if content.startswith(_WORKBOOK):
        with _refusing_damage(file, "an Excel workbook"):
            text, name = typed.workbook_text(source, settings.sheet, expected)
        columns, sheet = read_delimited(text, file, expected, faults)
        return columns, replace(sheet, form=f"Excel workbook, sheet {one_line(name)}")
    form = "Parquet" if content.startswith(_PARQUET) else "SAS transport"
    with _refusing_damage(file, form):
        if form == "Parquet":
            columns = typed.read_parquet(source)
        else:
            columns = typed.read_transport(source, settings.encoding)
    rows = columns[0].codes.size if columns else 0
    return columns, Sheet(file, {}, np.arange(rows) + 2, form=form)


@contextmanager
def _refusing_damage(file: str, form: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # each library has many kinds of error for a damaged file
        cause = f"the file cannot be read as {form}: {one_line(str(error))}"
        raise Refusal(cause, _FORMATS, Position(file)) from error


def _data_rows(
    columns: Sequence[Column], sheet: Sheet, faults: Faults
) -> tuple[list[Column], Sheet]:
    """Without blank rows, comments, and rows marked in NONMEM's C column."""
    sheet = replace(sheet, columns={str(i): column for i, column in enumerate(columns)})
    blank = np.ones(len(sheet), bool)
    for column in columns:
        if blank.any():
            blank &= column.where(column.matching("^$"))
    if blank.any():
        sheet = sheet.take(np.flatnonzero(~blank))
    first = sheet.columns["0"]
    comments = first.matching(f"^{COMMENT}") & ~first.matching(MISSING_LIKE)  # not Excel's #N/A
    sheet = sheet.without(first.where(comments), f"starts with {COMMENT}")
    first = sheet.columns["0"]
    if first.name.lower() == "c":
        sheet = sheet.without(first.where(first.matching("^[Cc]")), "marked in the C column")
        text = sheet.columns["0"].is_text
        if not text.all():  # NONMEM's IGNORE=@ would leave these rows out, and IGNORE=C would not
            remedy = "Write C to leave the row out, or nothing to keep it."
            faults.rows(sheet, text, "0", 'the C column holds "{}"', remedy)
    return list(sheet.columns.values()), sheet


def _named(
    columns: Sequence[Column], sheet: Sheet, settings: DataSettings, faults: Faults
) -> Sheet:
    """Columns by their lower-case names, after `rename` and `ignore`."""
    whole = replace(sheet, columns={str(i): column for i, column in enumerate(columns)})
    written = [column.name.lower() for column in columns]
    renamed = {old.lower(): new for new, old in settings.renames.items()}
    ignored = {name.lower() for name in settings.ignore}
    for use, names in [("rename", settings.renames.values()), ("ignore", settings.ignore)]:
        for name in names:
            if name.lower() not in written:
                faults.absent(whole, name, f"which {use} names", nearest(name, whole.names).strip())
                faults.refuse()
    named: dict[str, Column] = {}
    for place, (old, column) in enumerate(zip(written, columns, strict=True)):
        name = renamed.get(old, column.name)
        if not old and any(written[:place]):  # before the first name, they are row names
            remedy = "Name the column in the header, or remove the cell."
            cause = 'a ragged row: "{}" is in a column without a name'
            faults.rows(whole, ~column.missing, str(place), cause, remedy)
        elif old and old not in ignored:
            if name.lower() in named:
                remedy = "Rename one, or list it under ignore in the data block."
                faults.add(f"two columns are called {one_line(name)}", remedy, whole.header)
            named[name.lower()] = replace(column, name=name)
    return replace(sheet, columns=named)
