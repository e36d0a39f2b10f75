"""One member of a SAS transport file of version 5 or 8, whose layout SAS gives in TS-140."""

import io
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyreadstat

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.settings.data import DataSettings
from covaria.runtime.data.limits import check_size
from covaria.runtime.data.sheet import Column, Sheet, one_line
from covaria.runtime.data.source import Source, chosen_sheet, data_text
from covaria.runtime.data.typed import cell_text, typed_column

_RECORD = 80  # bytes
_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(?:ER|V8)  HEADER RECORD!{7}")
_ROWS = re.compile(rb"HEADER RECORD\*{7}OBS(?:  |V8)   HEADER RECORD!{7}(?P<count>.{15}).{17}")
_BYTES = "ISO-8859-1"  # leaves each byte as it is, to be decoded like any other text
_EPOCH = datetime(1960, 1, 1)
_FORMATS: dict[str, Callable[[float], object]] = {
    r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|(E|B|IS)8601D[TZN]": lambda x: _EPOCH + timedelta(seconds=x),
    r"TIME|HHMM|HOUR|MMSS|TOD|NLTIM|(E|B|IS)8601T[MZ]": lambda x: timedelta(seconds=x),
    r"(NL|WEEK|WORD)?DAT[EX]|YYMMDD|DDMMYY|MMDDYY|(E|B|IS)8601DA": lambda x: (
        _EPOCH + timedelta(days=x)
    ).date(),
}
"""What a number means, by how its format's name starts. pyreadstat wraps times at 24 hours."""


def read_transport(source: Source, settings: DataSettings) -> tuple[list[Column], Sheet, bool]:
    """Also whether it is the only member."""
    members = _members(source.content)
    name = chosen_sheet(source, settings.sheet and settings.sheet.upper(), members, list(members))
    frame, about = pyreadstat.read_xport(
        io.BytesIO(members[name]), encoding=_BYTES, disable_datetime_conversion=True
    )
    check_size(source.name, rows=len(frame), columns=frame.shape[1])
    _check_whole(source, members[name], sum(about.variable_storage_width.values()))
    texts = {key: cells.tolist() for key, cells in frame.items() if cells.dtype.kind != "f"}
    words = _decoded(set(frame.columns).union(*texts.values()), source, settings)
    columns = [
        Column.of_texts(words[key], [words[text] for text in texts[key]])
        if key in texts
        else _numbers(words[key], cells.tolist(), about.original_variable_types.get(key) or "")
        for key, cells in frame.items()
    ]
    form = f"SAS transport, member {one_line(name)}" if len(members) > 1 else "SAS transport"
    return columns, Sheet(source.name, {}, np.arange(len(frame)) + 2, form=form), len(members) == 1


def _members(content: bytes) -> dict[str, bytes]:
    """Each as a file of its own. pyreadstat would read a second one as rows of the first."""
    starts = [found.start() for found in _MEMBER.finditer(content) if not found.start() % _RECORD]
    if not starts:
        raise ValueError("it holds no data set")
    members = {}
    for start, end in pairwise([*starts, len(content)]):
        name = content[start + 2 * _RECORD + 8 :][: 32 if b"V8" in content[:_RECORD] else 8]
        members[name.decode(_BYTES).strip().upper()] = content[: starts[0]] + content[start:end]
    return members


def _check_whole(source: Source, member: bytes, width: int) -> None:
    """Blanks fill the last record after the last row. Version 8 also counts the rows."""
    header = _ROWS.search(member)
    assert header, "it has no rows"
    rows, rest = divmod(len(member) - header.end(), width)
    partial = member[len(member) - rest :].strip(b" \0")
    if partial or len(source.content) % _RECORD or rows < int(header["count"].strip() or 0):
        remedy = "Copy or export it again, as a binary file."
        raise Refusal("the SAS transport file is cut short", remedy, Position(source.name))


def _decoded(raw: Iterable[str], source: Source, settings: DataSettings) -> dict[str, str]:
    words = sorted(raw)
    lines = "\n".join(" ".join(word.split("\n")) for word in words).encode(_BYTES)
    try:
        text, _ = data_text(Source(source.name, lines), settings.encoding)
    except Refusal as error:  # Its line is none of the file's.
        raise Refusal(error.cause, error.remedy, Position(source.name)) from None
    return dict(zip(words, text.split("\n"), strict=True))


def _numbers(name: str, values: list[float], format: str) -> Column:
    for start, meaning in _FORMATS.items():
        if re.match(start, format.upper()):
            return Column.of_texts(name, [cell_text(meaning(x)) if x == x else "" for x in values])
    return typed_column(name, pa.array(values, pa.float64()))
