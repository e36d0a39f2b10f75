"""Data frames and Parquet, and any typed value, brought to the cells of a text file."""

import io
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from covaria.compiler.errors import Refusal
from covaria.runtime.data import extract
from covaria.runtime.data.limits import check_size
from covaria.runtime.data.sheet import Column, Sheet

_LONGEST = 1e18
"""Whole numbers below this are written in full, since they may be IDs."""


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


def read_parquet(content: bytes, name: str) -> tuple[list[Column], Sheet]:
    file = pq.ParquetFile(pa.BufferReader(content))
    check_size(name, rows=file.metadata.num_rows, columns=file.metadata.num_columns)
    table = file.read()
    if extract.KEY in (table.schema.metadata or {}):
        return extract.read_extract(table, name)
    columns = [
        typed_column(header.strip(), cells.combine_chunks())
        for header, cells in zip(table.column_names, table.columns, strict=True)
    ]
    return columns, Sheet(name, {}, np.arange(table.num_rows) + 2, form="Parquet")


def cell_text(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds(), 3), 60)
        sign = "-" * (value < timedelta())
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) < _LONGEST:
        return str(int(value))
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


def typed_column(name: str, values: pa.Array) -> Column:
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
    cells = _texts(encoded.dictionary).fill_null("")
    return Column.of(name, pa.DictionaryArray.from_arrays(encoded.indices, cells))


def _texts(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.string())
    if not pa.types.is_floating(values.type):
        return texts
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), _LONGEST))
    digits = pc.if_else(whole, values, None).cast(pa.int64(), safe=False).cast(pa.string())
    return pc.coalesce(digits, texts)
