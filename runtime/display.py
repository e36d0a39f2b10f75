"""Results as parts, which are laid out as plain text or as HTML."""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import zip_longest
from math import floor, isfinite, log10
from textwrap import wrap
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import combining, east_asian_width

if TYPE_CHECKING:
    from pandas import DataFrame

WIDTH = 80
_NARROWEST = 16
_LONG_RELATION = 40
_INSIDE_RELATION = re.compile(r' (?=~)|(?<=~) |(?<=,) (?=")')
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Table(NamedTuple):
    """`align` has `<` or `>` for each column. Columns on the left wrap when room is short."""

    title: str
    header: Sequence[str]
    align: str
    rows: Sequence[Sequence[str]]


class Verbatim(NamedTuple):
    text: str


Part = str | Table | Verbatim
"""A plain string is a paragraph."""


class Shown:
    """Prints as text, and displays as tables in a notebook."""

    def parts(self) -> Iterable[Part]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        raise NotImplementedError

    @property
    def ok(self) -> bool:
        """A command whose result is not ok exits with status 1."""
        return True

    def __repr__(self) -> str:
        return as_text(self.parts())

    def _repr_html_(self) -> str:
        return as_html(self.parts())


def fields(title: str, values: dict[str, str]) -> Table:
    """Names beside their texts. Those without a text are left out."""
    return Table(title, (), "<<", [pair for pair in values.items() if pair[1]])


def frame(rows: Iterable[Sequence[object]], columns: Sequence[str]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(list(rows), columns=list(columns))


def figure(value: float | None, digits: int = 4) -> str:
    """To so many significant digits, with an exponent only where that is shorter."""
    if value is None or not isfinite(value):
        return ""
    if not 1e-3 <= abs(value) < 1e6:
        return f"{value:.{digits - 1}e}" if value else "0"
    return f"{value:.{max(0, digits - 1 - floor(log10(abs(value))))}f}"


def decimals(value: float | None, places: int = 3) -> str:
    return figure(value) if value is None or abs(value) >= 1e9 else f"{value:z.{places}f}"


def plain(value: object) -> str:
    """Any value, with enough digits to tell two fits apart."""
    if isinstance(value, list):
        return "; ".join(map(plain, value))
    return "" if value is None else f"{value:.8g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Without the characters that would steer a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def as_text(parts: Iterable[Part], width: int = WIDTH) -> str:
    def text(part: Part) -> str:
        if isinstance(part, Table):
            return "\n".join(_table_lines(part, width))
        if isinstance(part, Verbatim):
            return part.text.rstrip()
        return "\n".join(_lines(part, width, break_words=False))

    return printable("\n\n".join(filter(None, map(text, parts))))


def as_html(parts: Iterable[Part]) -> str:
    def row(tag: str, cells: Sequence[str], align: str) -> str:
        sides = ("left" if side == "<" else "right" for side in align)
        pairs = zip(sides, map(escape, cells), strict=False)
        return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)

    def html(part: Part) -> str:
        if isinstance(part, Table):
            head = f"<caption>{escape(part.title)}</caption>"
            head += f"<thead><tr>{row('th', part.header, part.align)}</tr></thead>"
            body = "".join(f"<tr>{row('td', cells, part.align)}</tr>" for cells in part.rows)
            return f"<table>{head}<tbody>{body}</tbody></table>" if body else ""
        if isinstance(part, Verbatim):
            return f"<pre>{escape(part.text)}</pre>"
        return f"<p>{escape(part)}</p>"

    return "\n".join(map(html, parts))


def _table_lines(table: Table, width: int) -> Iterator[str]:
    if not table.rows:
        return
    rows = [table.header, *table.rows] if table.header else table.rows
    widths = _widths(rows, table.align, width)
    if table.title:
        yield table.title
    for number, row in enumerate(rows):
        for cells in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            yield "  ".join(map(_padded, cells, widths, table.align)).rstrip()
        if table.header and not number:
            yield "  ".join("-" * size for size in widths)


def _widths(rows: Sequence[Sequence[str]], align: str, width: int) -> list[int]:
    """Narrows the widest columns of text, if that can make the table fit."""
    widths = [
        max(_cells(line) for cell in column for line in cell.split("\n"))
        for column in zip(*rows, strict=True)
    ]
    for most in range(min(max(widths), width), _NARROWEST - 1, -1):
        narrow = [min(w, most) if side == "<" else w for w, side in zip(widths, align, strict=True)]
        if sum(narrow) + 2 * (len(narrow) - 1) <= width:
            return narrow
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    lines = cell.split("\n")
    return [x for line in lines for x in (_lines(line, width) if len(line) > width else [line])]


def _lines(text: str, width: int, break_words: bool = True) -> list[str]:
    """A relation stays on one line, if a line can hold it."""
    joined = _INSIDE_RELATION.sub("\xa0", text) if width >= _LONG_RELATION else text
    lines = wrap(joined, width, break_long_words=break_words, break_on_hyphens=False)
    return [line.replace("\xa0", " ") for line in lines]


def _padded(cell: str, width: int, side: str) -> str:
    padding = " " * (width - _cells(cell))
    return cell + padding if side == "<" else padding + cell


def _cells(text: str) -> int:
    """How many columns of a terminal the text fills."""
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))
