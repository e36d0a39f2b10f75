"""Data frames, Parquet, SAS and Excel files, brought to the cells that a text file would hold."""

import csv
import io
from collections.abc import Collection
from datetime import timedelta
from itertools import islice
from typing import Any
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.runtime.data.layout import SAMPLE_LINES
from covaria.runtime.data.sheet import Column, listed
from covaria.runtime.data.source import Source, check_size


def frame_bytes(frame: Any) -> bytes:
    """A data frame as Parquet. A named index counts as columns."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        cause = f"the data is a {type(frame).__name__}"
        raise Refusal(cause, "Pass the path of a file, or a pandas DataFrame.")
    check_size("DataFrame", rows=len(frame), columns=frame.shape[1])
    sink = io.BytesIO()
    pq.write_table(_frame_table(frame), sink)
    return sink.getvalue()


def read_parquet(source: Source) -> list[Column]:
    file = pq.ParquetFile(pa.BufferReader(source.content))
    check_size(source.name, rows=file.metadata.num_rows, columns=file.metadata.num_columns)
    return _columns(file.read())


def read_transport(source: Source, encoding: str | None) -> list[Column]:
    """A SAS transport file of version 5 or 8."""
    import pyreadstat

    frame, _ = pyreadstat.read_xport(io.BytesIO(source.content), encoding=encoding)
    check_size(source.name, rows=len(frame), columns=frame.shape[1])
    return _columns(_frame_table(frame))


def workbook_text(
    source: Source, sheet: str | None, expected: Collection[str]
) -> tuple[bytes, str]:
    """A worksheet as CSV with one line for each row, and that worksheet's name."""
    from openpyxl import load_workbook

    content = io.BytesIO(source.content)
    check_size(source.name, size=sum(part.file_size for part in ZipFile(content).infolist()))
    sheets = {s.title: s for s in load_workbook(content, read_only=True, data_only=True).worksheets}
    for worksheet in sheets.values():
        worksheet.reset_dimensions()  # some programs misstate them
    filled = [name for name, s in sheets.items() if any(map(any, s.values))] or list(sheets)
    filled = [name for name in filled if _has_header(sheets[name], expected)] or filled
    if sheet not in sheets and (sheet or len(filled) != 1):
        cause = (
            f"there is no sheet {sheet}"
            if sheet
            else "the workbook has several sheets that could be the data"
        )
        remedy = f'Name one in the data block, as sheet <- "...". They are {listed(filled)}.'
        raise Refusal(cause, nearest(sheet or "", sheets) + remedy, Position(source.name))
    name = sheet or filled[0]
    rows, width = [], 0
    for row in sheets[name].values:
        rows.append([_excel_text(value) for value in row])
        width = max(width, len(row))
        check_size(source.name, rows=len(rows), columns=width)
    text = io.StringIO()
    csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode(), name


def _has_header(worksheet: Any, expected: Collection[str]) -> bool:
    return any(
        len({str(value).strip().lower() for value in row}.intersection(expected)) > 1
        for row in islice(worksheet.values, SAMPLE_LINES)
    )


def _excel_text(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else " ".join(str(value).splitlines())


def _frame_table(frame: Any) -> pa.Table:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    arrays = [pa.array(_plain(cells), from_pandas=True) for _, cells in frame.items()]
    return pa.Table.from_arrays(arrays, [str(name) for name in frame.columns])


def _plain(cells: Any) -> Any:
    """Objects and categories as text: they may mix 1.5 with ".", or be intervals."""
    if cells.dtype.kind in "biufmM" or cells.dtype in ("str", "string"):
        return cells
    return cells.astype(object).map(str, na_action="ignore")


def _columns(table: pa.Table) -> list[Column]:
    return [
        _column(name.strip(), cells.combine_chunks())
        for name, cells in zip(table.column_names, table.columns, strict=True)
    ]


def _column(name: str, values: pa.Array) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_duration(values.type):
        values = pc.divide(values, pa.scalar(timedelta(hours=1), values.type))
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    if pa.types.is_boolean(values.type):
        values = pc.if_else(values, "TRUE", "FALSE")
    if pa.types.is_null(values.type):
        values = values.cast(pa.string())
    encoded = values.dictionary_encode(null_encoding="encode")
    cells = encoded.dictionary.cast(pa.string()).fill_null("")
    return Column.of(name, pa.DictionaryArray.from_arrays(encoded.indices, cells))
