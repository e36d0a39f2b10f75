"""One worksheet of an Excel workbook, as columns of text."""

import io
from collections.abc import Collection, Mapping
from itertools import islice, zip_longest
from typing import Any
from zipfile import ZipFile

import numpy as np
from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell

from covaria.compiler.errors import Position
from covaria.compiler.settings.data import DataSettings
from covaria.runtime.data.faults import SHOWN, Faults
from covaria.runtime.data.layout import SAMPLE_LINES, find_header
from covaria.runtime.data.limits import check_size
from covaria.runtime.data.sheet import Column, Sheet, one_line
from covaria.runtime.data.source import Source, chosen_sheet
from covaria.runtime.data.typed import cell_text


def read_workbook(
    source: Source, settings: DataSettings, expected: Collection[str], faults: Faults
) -> tuple[list[Column], Sheet]:
    archive = ZipFile(io.BytesIO(source.content))
    check_size(source.name, size=sum(part.file_size for part in archive.infolist()))
    sheets = _worksheets(source, formulas=False)
    filled = [name for name, s in sheets.items() if any(map(any, s.values))] or list(sheets)
    filled = [name for name in filled if _has_header(sheets[name], expected)] or filled
    name = chosen_sheet(source, settings.sheet, sheets, filled)
    # A program that cannot calculate stores no value, or 0, and asks Excel to do so on opening.
    stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    rows, doubtful, width = list[list[str]](), [], 0
    for cells in sheets[name].rows:
        rows.append([_text(cell) for cell in cells])
        doubtful += [cell for cell in cells if _may_lack_a_value(cell, stale)]
        width = max(width, len(cells))
        check_size(source.name, rows=len(rows), columns=width)
    header, names = find_header(rows[:SAMPLE_LINES], expected)
    names += [""] * (width - len(names))
    ignored = {name.lower() for name in settings.ignore}
    read = [c for c in doubtful if c.row > header and names[c.column - 1].lower() not in ignored]
    _check_formulas(source, name, read, faults)
    texts = zip_longest(names, *rows[header + 1 :], fillvalue="")
    columns = [Column.of_texts(name, cells) for name, *cells in texts]
    lines, form = np.arange(header + 1, len(rows)) + 1, f"Excel workbook, sheet {one_line(name)}"
    return columns, Sheet(source.name, {}, lines, header + 1, form)


def _worksheets(source: Source, formulas: bool) -> Mapping[str, Any]:
    book = load_workbook(io.BytesIO(source.content), read_only=True, data_only=not formulas)
    for worksheet in book.worksheets:
        worksheet.reset_dimensions()  # some programs misstate them
    return {worksheet.title: worksheet for worksheet in book.worksheets}


def _has_header(worksheet: Any, expected: Collection[str]) -> bool:
    return any(
        len({str(value).strip().lower() for value in row}.intersection(expected)) > 1
        for row in islice(worksheet.values, SAMPLE_LINES)
    )


def _text(cell: Any) -> str:
    """A format such as 0000 is how Excel keeps the zeros in front of an ID."""
    text = cell_text(cell.value)
    if text.isdigit() and cell.data_type == "n" and not cell.number_format.strip("0"):
        return text.zfill(len(cell.number_format))
    return text


def _may_lack_a_value(cell: Any, stale: bool) -> bool:
    """A formula that gave empty text has another type."""
    stored = isinstance(cell, ReadOnlyCell) and cell.data_type == "n"
    return stored and (cell.value is None or (stale and cell.value == 0))


def _check_formulas(source: Source, sheet: str, doubtful: list[Any], faults: Faults) -> None:
    if not doubtful:
        return
    places = {(cell.row, cell.column) for cell in doubtful}
    found = [
        cell
        for cells in _worksheets(source, formulas=True)[sheet].rows
        for cell in cells
        if cell.data_type == "f" and (cell.row, cell.column) in places
    ]
    first = [
        (f"the formula in {cell.coordinate} has no stored value", Position(source.name, cell.row))
        for cell in found[:SHOWN]
    ]
    if first:
        remedy = "Open the workbook in Excel and save it, which stores what each formula gives."
        faults.add_kind(first, len(found), remedy)
