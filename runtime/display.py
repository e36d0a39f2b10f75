"""Results as parts, which are laid out as plain text or as HTML."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from math import floor, isfinite, log10
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pandas import DataFrame

WIDTH = 80
_NARROWEST = 16
_RULED = "    \n    \n -- \n    \n    \n    \n    \n    \n"
"""A box of rich's with no line but that under the header."""
_BARE: dict[str, Any] = {"show_edge": False, "pad_edge": False, "padding": (0, 1, 0, 0)}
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
            return _table_text(part, width) if part.rows else ""
        if isinstance(part, Verbatim):
            return part.text.rstrip()
        return _paragraph(part, width)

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


def _table_text(table: Table, width: int) -> str:
    """A table that cannot fit runs past the width: rich would cut its numbers short."""
    from rich.box import Box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    rows = [[*map(printable, row)] for row in (table.header, *table.rows) if row]
    sizes = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    least = [n if s == ">" else min(n, _NARROWEST) for n, s in zip(sizes, table.align, strict=True)]
    gaps = 2 * (len(sizes) - 1)
    room = min(width, sum(sizes) + gaps) if sum(least) + gaps <= width else sum(sizes) + gaps
    grid = Grid(box=Box(_RULED, ascii=True), show_header=bool(table.header), **_BARE)
    for name, side in zip(rows[0], table.align, strict=True):
        numbers = side == ">"
        grid.add_column(
            Text(name), justify="right" if numbers else "left", no_wrap=numbers, overflow="fold"
        )
    body = rows[bool(table.header) :]
    if room == sum(sizes) + gaps and all("".join(row).isprintable() for row in body):
        body = [[*map("\n".join, zip(*body, strict=True))]]  # rich's time goes by the cell.
    for row in body:
        grid.add_row(*map(Text, row))
    console = Console(width=room, height=1, legacy_windows=False, force_jupyter=False)
    lines = ("".join(part.text for part in line) for line in console.render_lines(grid, pad=False))
    return "\n".join([*filter(None, [table.title]), *map(str.rstrip, lines)])


def _paragraph(text: str, width: int) -> str:
    """A relation stays on one line."""
    joined = _INSIDE_RELATION.sub("\xa0", text)
    return fill(joined, width, break_long_words=False, break_on_hyphens=False).replace("\xa0", " ")
