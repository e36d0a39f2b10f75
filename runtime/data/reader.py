"""Any data file to a sheet: its columns under their new names, and the rows that are data."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.settings.data import EVENT_COLUMNS, DataSettings
from covaria.runtime.data import positional
from covaria.runtime.data.clock import DATE_COLUMNS
from covaria.runtime.data.delimited import has_decimal_commas, read_delimited, with_points
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.layout import COMMENT
from covaria.runtime.data.sheet import Column, Reading, Sheet, one_line
from covaria.runtime.data.source import Source, data_text
from covaria.runtime.data.values import MISSING_LIKE

_PARQUET, _TRANSPORT, _WORKBOOK = b"PAR1", b"HEADER RECORD*******LIB", b"PK\x03\x04"
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"\x1f\x8b": "compressed with gzip, as R's .rds and .RData files are",
    bytes(12) + b"\xc2\xea\x81\x60": "a SAS data set (.sas7bdat)",
}
_FORMATS = "Save the data as CSV, .xlsx, SAS transport (.xpt) or Parquet."
_USUAL = (-2, 99)
"""From the first up to the second, a number in a column such as TIME, RATE or CMT is no token."""


def read_sheet(
    source: Source,
    settings: DataSettings,
    expected: Collection[str] = (),
    faults: Faults | None = None,
    only: Collection[str] | None = None,
) -> Sheet:
    """`expected` names some columns, to tell the header from titles above it.

    Faults in single rows go to `faults`, so that the caller can add its own; else they are raised.
    With `only`, which is in lower case, a run stores no other column.
    """
    found = Faults() if faults is None else faults
    wanted = {name.lower() for name in (*expected, *settings.renames.values())}
    columns, sheet, alone = _read(source, settings, wanted, found)
    if settings.columns:
        columns, whole = positional.by_place(columns, sheet, settings)
        alone &= whole
    sheet = replace(sheet, columns={str(i): column for i, column in enumerate(columns)})
    if columns and sheet.withheld is None and not settings.columns:
        sheet = _without_units(_data_rows(sheet, found))
    columns = list(sheet.columns.values())
    if not len(sheet):
        found.add("there are no rows of data", "Put them under a header.", Position(source.name))
        found.refuse()
    written = {column.name.lower() for column in columns}
    used = written.intersection(only or written) - {name.lower() for name in settings.ignore}
    source.readings.append(Reading(sheet, frozenset(used), alone and used == written))
    if sheet.decimal_commas:
        columns = [with_points(column) for column in columns]
        sheet = replace(sheet, form=f"{sheet.form}, decimal commas")
    sheet = _with_missing(_named(columns, sheet, settings, found), settings, found)
    if settings.columns:
        sheet = positional.selected(sheet, settings, found)
    if faults is None:
        found.refuse()
    return sheet


def _read(
    source: Source, settings: DataSettings, expected: Collection[str], faults: Faults
) -> tuple[list[Column], Sheet, bool]:
    """The columns, a sheet that has all but them, and whether the file holds nothing else."""
    content, file = source.content, source.name
    for start, kind in _UNSUPPORTED.items():
        if content.startswith(start):
            raise Refusal(f"the file is {kind}", _FORMATS, Position(file))
    if content.startswith(_WORKBOOK):
        from covaria.runtime.data.workbook import read_workbook

        with _refusing_damage(file, "an Excel workbook"):
            columns, sheet = read_workbook(source, settings, expected, faults)
        return columns, replace(sheet, decimal_commas=has_decimal_commas(columns)), False
    if content.startswith(_TRANSPORT):
        from covaria.runtime.data.transport import read_transport

        with _refusing_damage(file, "SAS transport"):
            return read_transport(source, settings)
    if content.startswith(_PARQUET):
        from covaria.runtime.data.typed import read_parquet

        with _refusing_damage(file, "Parquet"):
            return *read_parquet(source.content, source.name), True
    text, encoding = data_text(source, settings.encoding)
    if settings.columns:
        columns, sheet = positional.read_items(text, file, settings)
    else:
        columns, sheet = read_delimited(text.encode(), file, expected, faults)
    return columns, replace(sheet, form=f"{sheet.form}, {encoding}"), True


@contextmanager
def _refusing_damage(file: str, form: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # each library has many kinds of error for a damaged file
        cause = f"the file cannot be read as {form}: {one_line(str(error))}"
        raise Refusal(cause, _FORMATS, Position(file)) from error


def _data_rows(sheet: Sheet, faults: Faults) -> Sheet:
    """Without blank rows, comments, and rows marked in NONMEM's C column."""
    blank = np.ones(len(sheet), bool)
    for column in sheet.columns.values():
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
    return sheet


def _without_units(sheet: Sheet) -> Sheet:
    """A first row that has no number, shares no cell with the next, and has words above numbers."""
    if len(sheet) < 2:
        return sheet
    columns = sheet.columns.values()
    first, second = ([column.cell(row) for column in columns] for row in (0, 1))
    if any(re.fullmatch(r"[-+.,:/ 0-9eE]*[0-9]", cell) for cell in first):
        return sheet
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if a not in Column.absent]
    units = all(a != b for a, b in pairs) and any(re.match(r"[-+.]*[0-9]", b) for _, b in pairs)
    return sheet.without((np.arange(len(sheet)) == 0) & units, "holds units")


def _with_missing(sheet: Sheet, settings: DataSettings, faults: Faults) -> Sheet:
    """The columns, knowing which of their cells are missing."""
    columns, token = dict(sheet.columns), settings.missing_token
    if token is not None:
        usual = _USUAL[0] <= token < _USUAL[1]
        spared = {*EVENT_COLUMNS, *DATE_COLUMNS} - {"dv", "limit"} if usual else {"id"}
        columns |= {key: replace(c, token=token) for key, c in columns.items() if key not in spared}
    for name in settings.na_level:
        if (key := name.lower()) in columns:
            columns[key] = replace(columns[key], absent=("", "."))
        else:
            faults.absent(sheet, name, "which naLevel names", nearest(name, sheet.names).strip())
    return replace(sheet, columns=columns)


def _named(
    columns: Sequence[Column], sheet: Sheet, settings: DataSettings, faults: Faults
) -> Sheet:
    """Columns by their lower-case names, after `rename` and `ignore`."""
    written = [column.name.lower() for column in columns]
    renamed = {old.lower(): new for new, old in settings.renames.items()}
    ignored = {name.lower() for name in settings.ignore}
    # In a table that Covaria wrote, the columns have been renamed and left out already.
    if not {"pred", "ipred"} <= {*written}:
        _check_named(sheet, settings, faults)
    named: dict[str, Column] = {}
    for place, (old, column) in enumerate(zip(written, columns, strict=True)):
        name = renamed.get(old, column.name)
        if not old and any(written[:place]):  # before the first name, they are row names
            remedy = "Name the column in the header, or remove the cell."
            cause = 'a ragged row: "{}" is in a column without a name'
            faults.rows(sheet, ~column.missing, str(place), cause, remedy)
        elif old and old not in ignored:
            if name.lower() in named:
                remedy = "Rename one, or list it under ignore in the data block."
                faults.add(f"two columns are called {one_line(name)}", remedy, sheet.header)
            named[name.lower()] = replace(column, name=name)
    return replace(sheet, columns=named)


def _check_named(sheet: Sheet, settings: DataSettings, faults: Faults) -> None:
    known = {name.lower() for name in (*sheet.names, *(sheet.withheld or ()))}
    for use, names in [("rename", settings.renames.values()), ("ignore", settings.ignore)]:
        for name in names:
            if name.lower() not in known:
                faults.absent(sheet, name, f"which {use} names", nearest(name, sheet.names).strip())
                faults.refuse()
