"""What a run stores of a file: the whole of it only if it holds nothing but what was read.

Otherwise an extract: the cells of the sheet that was read, as text in Parquet, without the ignored
columns. It reads as the file did, with the file's line numbers.
"""

import io
import json
from dataclasses import astuple

import pyarrow as pa
import pyarrow.parquet as pq

from covaria.runtime.data.sheet import Column, LeftOut, Reading, Sheet, arrow_indices, to_numpy

KEY = b"covaria.extract"
_LINES = "covaria.line"


def extract(readings: list[Reading]) -> bytes:
    """The columns that any of these readings of one sheet used."""
    sheet, used = readings[0].sheet, {name for reading in readings for name in reading.used}
    columns = [column for column in sheet.columns.values() if column.name.lower() in used - {""}]
    ignored = {name.lower() for name in (*sheet.names, *(sheet.withheld or ()))} - used
    about = {
        "header_line": sheet.header_line,
        "form": sheet.form,
        "decimal_commas": sheet.decimal_commas,
        "withheld": sorted(ignored),
        "left_out": [astuple(rows) for rows in sheet.left_out],
    }
    cells = [column.cells.take(arrow_indices(column.codes.astype("i8"))) for column in columns]
    table = pa.Table.from_arrays(
        [arrow_indices(sheet.lines), *cells],
        [_LINES, *(column.name for column in columns)],
        metadata={KEY: json.dumps(about)},
    )
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def read_extract(table: pa.Table, file: str) -> tuple[list[Column], Sheet]:
    about = json.loads(table.schema.metadata[KEY])
    about["left_out"] = tuple(LeftOut(reason, tuple(lines)) for reason, lines in about["left_out"])
    lines, *cells = (column.combine_chunks() for column in table.columns)
    columns = [
        Column.of(name, texts.dictionary_encode())
        for name, texts in zip(table.column_names[1:], cells, strict=True)
    ]
    return columns, Sheet(file, {}, to_numpy(lines), **about)
