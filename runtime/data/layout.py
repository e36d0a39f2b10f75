"""Where a text file's table starts and what separates its cells, from its first lines."""

import csv
import re
from bisect import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import NamedTuple

from covaria.runtime.data.sheet import NUMBER, PADDING

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
SAMPLE_LINES = 300
COMMENT = "#"
_COMPARED = 30  # rows under a header
_LONG = 6  # characters of distinct cells for each row


@dataclass(frozen=True)
class TextLayout:
    line: int
    """Of the header, from 1."""
    separator: str
    names: tuple[str, ...]
    """One for each cell of a row; "" where the header has none."""
    varied: frozenset[int]
    """The columns of cells that seldom repeat, where looking for repeats would not pay."""


class _Merit(NamedTuple):
    """What speaks for a line and a separator as the header, the weightiest first."""

    heads_rows: bool
    known: int
    words: bool
    uncommented: bool
    earliness: int
    fitting_rows: int


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    rows = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(PADDING) for cell in next(rows, [])]


def find_layout(lines: Sequence[str], expected: Collection[str]) -> TextLayout:
    """`expected` holds some likely column names, in lower case."""
    filled = [i for i, line in enumerate(lines) if line.strip(PADDING)]
    uncommented = [i for i in filled if not _is_comment(lines[i])]

    def below(index: int, separator: str, count: int) -> list[list[str]]:
        first = bisect(uncommented, index)
        return [split(lines[i], separator) for i in uncommented[first : first + count]]

    def merit(index: int, separator: str) -> _Merit:
        names = _names(lines[index], separator)
        width, rows = _width(names), below(index, separator, _COMPARED)
        return _Merit(
            heads_rows=width > 1 and 2 * sum(len(row) > 1 for row in rows) >= len(rows),
            known=len({name.lower() for name in names}.intersection(expected)),
            words=not any(re.fullmatch(NUMBER, name) for name in names),
            uncommented=not _is_comment(lines[index]),
            earliness=-index,
            fitting_rows=sum(_width(row) <= width <= len(row) for row in rows),
        )

    naming = [i for i in filled if not _words(lines[i]).isdisjoint(expected)]
    choices = product(naming or filled[:_COMPARED], SEPARATORS)
    header, separator = max(choices, key=lambda choice: merit(*choice))
    names, rows = _names(lines[header], separator), below(header, separator, SAMPLE_LINES)
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    varied = frozenset(i for i, cells in columns if _varies(cells))
    return TextLayout(header + 1, separator, _as_wide_as(rows, names[: _width(names)]), varied)


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, list[str]]:
    """The index and names of the header, among the first rows of a worksheet."""

    def names(index: int) -> list[str]:
        cells = [cell.strip(PADDING) for cell in rows[index]] if rows else []
        return [cell if i else cell.lstrip("#@ ") for i, cell in enumerate(cells)]

    def merit(index: int) -> tuple[int, bool, bool]:
        filled = [name.lower() for name in names(index) if name]
        return len(set(filled).intersection(expected)), len(filled) > 1, bool(filled)

    header = max(range(len(rows)), key=merit, default=0)
    return header, names(header)


def _varies(cells: Sequence[str]) -> bool:
    distinct = set(cells)
    return len(distinct) == len(cells) or sum(map(len, distinct)) > _LONG * len(cells)


def _words(line: str) -> set[str]:
    return set(re.findall(r"[\w.]+", line.lower()))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENT)


def _names(line: str, separator: str) -> list[str]:
    first, *others = split(line.lstrip(" #@"), separator) or [""]
    return [first.lstrip("# "), *others]


def _width(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _as_wide_as(rows: list[list[str]], names: list[str]) -> tuple[str, ...]:
    """Names for R's row names, which write.table leaves out, and for trailing separators."""
    if len(rows) > 1 and all(len(row) == len(names) + 1 for row in rows):
        distinct = len({row[0] for row in rows}) == len(rows)
        if distinct and any(row[-1] for row in rows):
            return ("", *names)
    widths = sorted(len(row) for row in rows) or [0]
    return (*names, *[""] * (widths[len(widths) // 2] - len(names)))
