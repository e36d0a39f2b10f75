"""Text files of any separator, read as text: no type is guessed and no row is dropped unseen."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from covaria.compiler.errors import Position, Refusal
from covaria.runtime.data.faults import SHOWN, Faults
from covaria.runtime.data.layout import (
    COMMENT,
    SAMPLE_LINES,
    SEPARATORS,
    TextLayout,
    find_layout,
    split,
)
from covaria.runtime.data.limits import check_size
from covaria.runtime.data.sheet import PADDING, Column, Sheet, arrow_indices, one_line, to_numpy
from covaria.runtime.data.table import Integers

_SAMPLE_BYTES = 1_000_000
_SAMPLE_CELLS = 500
_THREADED_BYTES = 8_000_000
_TEXT = pa.dictionary(pa.int32(), pa.string())
_GUARDED = "^'('*[=+@\uff1d\uff0b\uff0d\uff20-])"
_RAGGED = (
    "Give each row one cell for each column, with . for a missing value, and quotes around a "
    "cell that holds the separator. Start a line that is not data with #."
)


def read_delimited(
    text: bytes, file: str, expected: Collection[str], faults: Faults
) -> tuple[list[Column], Sheet]:
    """The columns of UTF-8 text, and a sheet that has all but them."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    sample = text[:_SAMPLE_BYTES].split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]
    lines = [line.decode(errors="ignore") for line in sample]
    if not "".join(lines).strip(PADDING):
        raise Refusal("the data file is empty", "Save or export it again.", Position(file))
    layout = find_layout(lines, expected)
    if not any(layout.names):
        return [], Sheet(file, {}, np.empty(0, np.int64))
    breaks = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    check_size(file, rows=int(breaks) - layout.line, columns=len(layout.names))
    columns, numbers = _rows(_tidied(text, layout), layout, file, faults)
    form = f"text separated by {SEPARATORS[layout.separator]}"
    commas = has_decimal_commas(columns, likely=layout.separator == ";")
    if b"'" in text:
        columns = [_unguarded(column) for column in columns]
    return columns, Sheet(file, {}, numbers, layout.line, form, decimal_commas=commas)


def _unguarded(column: Column) -> Column:
    """Without the ' that Covaria, like others, puts before text that looks like a formula."""
    cells = pc.replace_substring_regex(column.cells, pattern=_GUARDED, replacement=r"\1")
    return replace(column, name=re.sub(_GUARDED, r"\1", column.name), cells=cells)


def _tidied(text: bytes, layout: TextLayout) -> bytes:
    """Arrow knows neither runs of separators, nor spaces before a quote, nor comments."""
    if b'"' in text:
        if COMMENT.encode() in text:
            text = re.sub(rb"(?m)^ *#.*", lambda line: line[0].replace(b'"', b"'"), text)
        if layout.separator != " " and b' "' in text:
            separator = re.escape(layout.separator.encode())
            text = re.sub(rb'(?m)(^|%b) +"' % separator, rb'\1"', text)
    if layout.separator == " ":
        letters = np.frombuffer(b"\n" + text.replace(b"\t", b" "), np.uint8)
        repeated = (letters[1:] == ord(" ")) & (letters[:-1] <= ord(" "))
        text = letters[1:][~repeated].tobytes().replace(b" \n", b"\n").rstrip(b" ")
    return text if text.endswith(b"\n") else text + b"\n"


def _parsed(text: bytes, skipped: int, layout: TextLayout) -> tuple[pa.Table, dict[int, str]]:
    """The rows with the expected number of cells, and the text of the others by row index."""
    start = 0
    for _ in range(skipped):
        start = text.find(b"\n", start) + 1
    body = pa.py_buffer(text)[min(start, len(text) - 1) :]  # Arrow needs at least a line end
    others: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.number - 1] = row.text
        return "skip"

    keys = [str(i) for i in range(len(layout.names))]
    types = {key: pa.string() if i in layout.varied else _TEXT for i, key in enumerate(keys)}
    conversion = csv.ConvertOptions(check_utf8=False, column_types=types)
    parsing = csv.ParseOptions(
        delimiter=layout.separator, newlines_in_values=b'"' in text, ignore_empty_lines=False
    )
    if len(body) > _THREADED_BYTES:
        with suppress(pa.ArrowInvalid):  # Arrow numbers the odd rows only without threads
            reading = csv.ReadOptions(column_names=keys)
            table = csv.read_csv(pa.BufferReader(body), reading, parsing, conversion)
            return table.combine_chunks(), others
    parsing.invalid_row_handler = set_aside
    reading = csv.ReadOptions(use_threads=False, block_size=len(body) + 1, column_names=keys)
    return csv.read_csv(pa.BufferReader(body), reading, parsing, conversion), others


def _rows(
    text: bytes, layout: TextLayout, file: str, faults: Faults
) -> tuple[list[Column], Integers]:
    table, others = _parsed(text, layout.line, layout)
    whole = np.ones(table.num_rows + len(others), bool)
    whole[list(others)] = False
    breaks = np.zeros(whole.size, np.int64)
    if b'"' in text:
        breaks[whole] = _line_breaks(table)
        breaks[~whole] = [row.count("\n") for row in others.values()]
    starts = layout.line + (breaks + 1).cumsum() - breaks
    lines = starts[whole]
    mended = _mended({int(starts[i]): row for i, row in others.items()}, layout, file, faults)
    if mended:
        more, _ = _parsed("".join(mended.values()).encode(), 0, layout)
        lines = np.append(lines, list(mended))
        table = pa.concat_tables([table, more]).take(arrow_indices(lines.argsort()))
        lines.sort()
    if not lines.size:
        return [], lines
    columns = [
        Column.of(name, _one_chunk(cells))
        for name, cells in zip(layout.names, table.columns, strict=True)
    ]
    if breaks.any():
        _check_quotes(columns, lines, layout, file)
    return columns, lines


def _one_chunk(cells: pa.ChunkedArray) -> pa.DictionaryArray:
    array = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if array.type == _TEXT:
        return array
    return pa.DictionaryArray.from_arrays(arrow_indices(np.arange(len(array))), array, safe=False)


def _line_breaks(table: pa.Table) -> Integers:
    """The line breaks inside each row's quoted cells."""
    breaks = np.zeros(table.num_rows, np.int64)
    for cells in map(_one_chunk, table.columns if table.num_rows else ()):
        counts = to_numpy(pc.count_substring(cells.dictionary, pattern="\n"))
        if counts.any():
            breaks += counts.take(to_numpy(cells.indices))
    return breaks


def _check_quotes(
    columns: Sequence[Column], lines: Integers, layout: TextLayout, file: str
) -> None:
    """A quote that is never closed would swallow the rows under it."""
    for column in columns:
        separators = to_numpy(pc.count_substring(column.cells, pattern=layout.separator))
        swallows = column.where(column.matching(r"\n") & (separators >= len(layout.names) - 1))
        if swallows.any():
            cause = f"a quote in {column.name} is not closed, so that its cell holds whole rows"
            at = Position(file, int(lines[swallows.argmax()]))
            raise Refusal(cause, "Close the quote, or remove it.", at)


def _mended(rows: dict[int, str], layout: TextLayout, file: str, faults: Faults) -> dict[int, str]:
    """Of rows with too few or too many cells, those that differ only in trailing separators."""
    width, named = len(layout.names), len(np.trim_zeros(list(map(len, layout.names)), "b"))
    comments = (COMMENT, "C", "c") if layout.names[0].lower() == "c" else (COMMENT,)
    mended, ragged = {}, []
    for line, text in rows.items():
        cells = split(text, layout.separator)
        if not any(cells) or cells[0].startswith(comments):
            continue
        if (
            len(cells) < named
            or any(cells[width:])
            or (len(cells) < width and not cells[named - 1])
        ):
            ragged.append((line, len(cells)))
        else:
            quoted = ['"' + cell.replace('"', '""') + '"' for cell in [*cells, *[""] * width]]
            mended[line] = layout.separator.join(quoted[:width]) + "\n"
    if ragged:
        first = [
            (
                f"a ragged row: it has {count} cell(s), and the header has {named}"
                + ", or a quote is not closed" * (rows[line].count('"') % 2),
                Position(file, line, 0, one_line(rows[line].partition("\n")[0])),
            )
            for line, count in ragged[:SHOWN]
        ]
        faults.add_kind(first, len(ragged), _RAGGED)
    return mended


def _decimal(mark: str) -> str:
    return rf"^([+-]?[0-9]*){re.escape(mark)}([0-9]+(?:[eE][+-]?[0-9]+)?)$"


def _thousands(mark: str) -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}{re.escape(mark)}[0-9]{{3}}$"


def has_decimal_commas(columns: Sequence[Column], likely: bool = False) -> bool:
    """Columns vote with the numbers that cannot be thousands, such as 12,5 but not 1,250."""
    heads = [replace(column, cells=column.cells[:_SAMPLE_CELLS]) for column in columns]
    if not likely and not any(head.matching(_decimal(",")).any() for head in heads):
        return False

    def votes(mark: str) -> int:
        clear = [h.matching(_decimal(mark)) & ~h.matching(_thousands(mark)) for h in heads]
        return sum(map(any, clear))

    return votes(",") + likely > votes(".")


def with_points(column: Column) -> Column:
    """Numbers with a decimal point in place of the comma."""
    cells = pc.replace_substring_regex(column.cells, pattern=_decimal(","), replacement=r"\1.\2")
    return replace(column, cells=cells, doubtful=column.matching(_thousands(".")))
