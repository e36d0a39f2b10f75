"""A data file as NM-TRAN reads it: columns by their place, and rows by its IGNORE rules."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.data import DROP, DataSettings
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import names, operands
from covaria.runtime.data.clock import DATE_COLUMNS
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.limits import check_size
from covaria.runtime.data.sheet import Column, LeftOut, Sheet, arrow_indices, to_numpy
from covaria.runtime.data.table import Floats

_FORTRAN = {
    r"^[-+.]?$": "0",
    r"^([-+]?[0-9.]+)(?:[dD]([-+]?[0-9]+)|([-+][0-9]+))$": r"\1E\2\3",
}
"""A null item is 0, and an exponent may follow a D, or only its sign."""
_GAP = re.compile(" *, *| +")
_NUMBER_ITEM = re.compile(r"(?:^|,)[-+.]*[0-9][-+.0-9eEdD]*,[-+.0-9eEdD:/]*(?:,|$)")
"""The lines above the first that has two such items in a row are titles and headers."""


def read_items(text: str, file: str, settings: DataSettings) -> tuple[list[Column], Sheet]:
    """Commas, tabs and runs of spaces all separate items. Missing ones at the end are null."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = [_with_commas(line) for line in text.rstrip("\x1a").split("\n")]
    check_size(file, rows=len(lines), columns=len(settings.columns))
    mark = re.compile("[A-Za-z@#]" if settings.comment == "@" else re.escape(settings.comment))
    header = _own_header(lines[0].split(","), settings)
    first = next((i for i, line in enumerate(lines) if _NUMBER_ITEM.search(line)), len(lines))
    filled = [i for i in range(first, len(lines)) if lines[i].strip(",")]
    comments = [i for i in filled if mark.match(lines[i])]
    rows = np.setdiff1d(np.array(filled, np.int64), comments, assume_unique=True)
    width = len(header) or len(settings.columns)
    columns = _columns([lines[i] for i in rows.tolist()], width + 1)
    left_out = (LeftOut("marked as a comment", tuple(i + 1 for i in comments)),)
    sheet = Sheet(file, {}, rows + 1, 1, "by NM-TRAN's rules", left_out if comments else ())
    if header:
        named = [replace(column, name=name) for column, name in zip(columns, header, strict=False)]
        return named, replace(sheet, withheld=())
    return columns, sheet


def _with_commas(line: str) -> str:
    line = line.strip(" ").replace("\t", ",")
    return _GAP.sub(",", line) if " " in line else line


def _own_header(cells: Sequence[str], settings: DataSettings) -> Sequence[str]:
    """A table that Covaria wrote from these data lacks the dropped items, and has a new DV."""
    kept = [name for name in _names(settings) if name and _is_kept(name, settings)]
    same = [cell.removesuffix("_data") for cell in cells[: len(kept)]] == kept
    return cells if same and ("IPRED" in cells or len(cells) == len(kept)) else ()


def _columns(lines: Sequence[str], width: int) -> list[Column]:
    """The last column holds all further items."""
    content = "\n".join(lines).encode()
    ends = pa.py_buffer(np.array([0, len(content)], np.int32))
    whole = pa.Array.from_buffers(pa.string(), 1, [None, ends, pa.py_buffer(content + b" ")])
    rows = pc.list_flatten(pc.split_pattern(whole, pattern="\n"))
    parts = pc.split_pattern(rows, pattern=",", max_splits=width - 1)
    starts, null = to_numpy(parts.offsets).astype(np.int64), pc.utf8_slice_codeunits(whole, 0, 0)
    cells = pa.concat_arrays([pc.list_flatten(parts), null])
    places = [
        np.where(starts[:-1] + i < starts[1:], starts[:-1] + i, starts[-1]) for i in range(width)
    ]
    return [
        Column.of("", cells.take(arrow_indices(place[: len(lines)])).dictionary_encode())
        for place in places
    ]


def by_place(
    columns: Sequence[Column], sheet: Sheet, settings: DataSettings
) -> tuple[list[Column], bool]:
    """The columns that are read, under their names, and whether the file holds no others."""
    if sheet.withheld is not None:
        return list(columns), True
    tested = {name.lower() for name in names(settings.leave_out or Number(0))}
    named, whole = [], True
    for column, name in zip(columns, [*_names(settings), *[""] * len(columns)], strict=False):
        if name and (_is_kept(name, settings) or name.lower() in tested):
            named.append(replace(column, name=name))
        else:
            whole &= bool(column.missing.all())
    return named, whole


def selected(sheet: Sheet, settings: DataSettings, faults: Faults) -> Sheet:
    """Without the rows of `leaveOut` and the dropped columns, and with 0 for null items."""
    dropped = {name.lower() for name in _names(settings) if not _is_kept(name, settings)}
    for part in operands(settings.leave_out, "||") if settings.leave_out else ():
        if not any(name.lower() in dropped - sheet.columns.keys() for name in names(part)):
            truth = _truth(part, sheet)
            sheet = sheet.without(truth == 1, expression_text(part))
            cause = f"{expression_text(part)} compares text with a number"
            remedy = "Leave these rows out by an earlier condition, or correct them."
            faults.rows(sheet, np.isnan(truth[truth != 1]), names(part)[0].lower(), cause, remedy)
    columns = {key: _numeric(c) for key, c in sheet.columns.items() if key not in dropped}
    return replace(
        sheet, columns=columns | {k: c for k, c in sheet.columns.items() if k in DATE_COLUMNS}
    )


def _names(settings: DataSettings) -> list[str]:
    return [
        entry.removesuffix(DROP).removesuffix("=") if _drops(entry) else entry
        for entry in settings.columns
    ]


def _drops(entry: str) -> bool:
    return entry.rpartition("=")[2] == DROP


def _is_kept(name: str, settings: DataSettings) -> bool:
    """A date is dropped only after it has served for the times."""
    return name in settings.columns or name.lower() in DATE_COLUMNS


def _numeric(column: Column) -> Column:
    cells = column.cells
    for pattern, replacement in _FORTRAN.items():
        cells = pc.replace_substring_regex(cells, pattern=pattern, replacement=replacement)
    return replace(column, cells=cells, absent=("",))


def _truth(condition: Expr, sheet: Sheet) -> Floats:
    """NaN where a number is compared with text."""
    match condition:
        case Call("!", (inner,)):
            return 1 - _truth(inner, sheet)
        case Call("||", sides):
            a, b = (_truth(side, sheet) for side in sides)
            return np.where((a == 1) | (b == 1), 1.0, a + b)
        case Call("==" | "!=" as op, (Name(name), Text(text))) if name.lower() in sheet.columns:
            column = sheet.columns[name.lower()]
            same = column.where(np.array([cell == text for cell in column.cells.to_pylist()]))
            return np.where(same == (op == "=="), 1.0, 0.0)
        case Call("==" | "!=" | "<" | "<=" | ">" | ">=", (Name(name), Number())) if (
            name.lower() in sheet.columns
        ):
            values = replace(_numeric(sheet.columns[name.lower()]), token=None).numbers
            return np.where(np.isnan(values), np.nan, evaluate_arrays(condition, {name: values}))
    remedy = "Compare a column with a number or a text, and join such conditions with | and !."
    raise Refusal(f"leaveOut does not support {expression_text(condition)}", remedy, condition.at)
