"""Where a text file's table starts and what separates its cells, from its first lines."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from covaria.runtime.data.sheet import NUMBER, PADDING

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
SAMPLE_LINES = 300
COMMENT = "#"
_COMPARED = 30  # rows under a header
_LONG = 6  # characters of distinct cells for each row


@dataclass(frozen=True)
class Layout:
    line: int
    """Of the header, from 1."""
    separator: str
    names: tuple[str, ...]
    """One for each cell of a row; "" where the header has none."""
    varied: frozenset[int]
    """The columns of cells that seldom repeat, where looking for repeats would not pay."""


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    rows = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(PADDING) for cell in next(rows, [])]


def find_layout(lines: Sequence[str], expected: Collection[str]) -> Layout:
    """The header is the line with most of the expected names, which are in lower case."""
    filled = [i for i, line in enumerate(lines) if line.strip(PADDING)]

    def as_header(index: int) -> tuple[int, bool, bool, int]:
        names = max((_names(lines[index], s) for s in SEPARATORS), key=as_names)
        known, width = as_names(names)
        words = width > 1 and not any(re.fullmatch(NUMBER, name) for name in names)
        return known, known > 0 or words, not _is_comment(lines[index]), -index

    def as_names(names: list[str]) -> tuple[int, int]:
        return len({name.lower() for name in names}.intersection(expected)), _width(names)

    naming = [i for i in filled if not _words(lines[i]).isdisjoint(expected)]
    header = max(naming or filled, key=as_header)
    below = [lines[i] for i in filled if i > header and not _is_comment(lines[i])]

    def as_separator(separator: str) -> tuple[int, bool, int]:
        names = _names(lines[header], separator)
        known, width = as_names(names)
        rows = [split(line, separator) for line in below[:_COMPARED]]
        return known, width > 1, sum(_width(row) <= width <= len(row) for row in rows)

    separator = max(SEPARATORS, key=as_separator)
    names = _names(lines[header], separator)
    rows = [split(line, separator) for line in below]
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    varied = frozenset(i for i, cells in columns if _varies(cells))
    return Layout(header + 1, separator, _as_wide_as(rows, names[: _width(names)]), varied)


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
