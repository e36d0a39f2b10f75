"""A file's cells as named columns with line numbers, before any meaning is given to them.

A column holds its cells, repeated ones usually once, and a code per row, so that cleaning and
conversion cost time per cell rather than per row.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from covaria.compiler.errors import Position
from covaria.runtime.data.table import Flags, Floats, Integers

NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
PADDING = " \t\r\n\0\x1a\u00a0\u200b\u202f\u3000\ufeff"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pa.Array
    """Strings without padding, which `codes` index."""
    codes: NDArray[np.int32] | Integers
    doubtful: Flags | None = None
    """Cells that are not taken for numbers: among decimal commas, 1.234 may stand for 1234."""
    token: float | None = None
    """A number that stands for a missing value."""
    absent: tuple[str, ...] = ("", ".", "NA")
    """The texts that do."""

    @classmethod
    def of(cls, name: str, encoded: pa.DictionaryArray) -> "Column":
        cells = pc.utf8_trim(encoded.dictionary, characters=PADDING)
        return cls(name, cells, to_numpy(encoded.indices))

    @classmethod
    def of_texts(cls, name: str, texts: Sequence[str]) -> "Column":
        return cls.of(name, pa.array(texts, pa.string()).dictionary_encode())

    @cached_property
    def texts(self) -> list[str]:
        """The cells with accents composed, and "" for a missing one."""
        texts: list[str] = self.cells.to_pylist()
        if not "".join(texts).isascii():
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        for i in np.flatnonzero(self.blank):
            texts[i] = ""
        return texts

    @cached_property
    def cell_numbers(self) -> Floats:
        """The number in each cell; NaN for a missing cell or text."""
        numbers = self._numbers
        return numbers if self.token is None else np.where(numbers == self.token, np.nan, numbers)

    @property
    def numbers(self) -> Floats:
        return self.cell_numbers.take(self.codes)

    @property
    def missing(self) -> Flags:
        return self.where(self.blank)

    @property
    def is_text(self) -> Flags:
        """The rows that hold something other than a number."""
        return self.where(np.isnan(self.cell_numbers) & ~self.blank)

    def where(self, cells: Flags) -> Flags:
        """The rows that hold one of these cells."""
        return cells.take(self.codes) if cells.any() else np.zeros(self.codes.size, bool)

    def matching(self, pattern: str) -> Flags:
        """The cells in which this regular expression is found."""
        found = pc.match_substring_regex(self.cells, pattern=pattern)
        return to_numpy(found.cast(pa.uint8())).view(bool)

    def levels(self) -> tuple[tuple[str, ...], Integers]:
        """The sorted texts that occur, and each row's index into them; -1 where it is missing."""
        occurs = np.flatnonzero(np.bincount(self.codes))
        levels = sorted({self.texts[cell] for cell in occurs.tolist()} - {""})
        index = {level: i for i, level in enumerate(levels)}
        return tuple(levels), np.array([index.get(t, -1) for t in self.texts]).take(self.codes)

    def cell(self, row: int) -> str:
        return str(self.cells[int(self.codes[row])].as_py())

    def to_list(self) -> list[str]:
        """Every row's cell, as the file has it."""
        return list(np.array(self.cells.to_pylist(), object).take(self.codes))

    def take(self, rows: Integers) -> "Column":
        return replace(self, codes=self.codes.take(rows))

    @cached_property
    def blank(self) -> Flags:
        """The cells that are missing."""
        return self._empty if self.token is None else self._empty | (self._numbers == self.token)

    @cached_property
    def _empty(self) -> Flags:
        short = to_numpy(pc.binary_length(self.cells)) <= max(map(len, self.absent))
        empty, words = np.zeros(len(self.cells), bool), "|".join(map(re.escape, self.absent))
        empty[short] = replace(self, cells=self._only(short)).matching(f"^(?:{words})$")
        return empty

    @cached_property
    def _numbers(self) -> Floats:
        numbers = np.full(len(self.cells), np.nan)
        try:
            numbers[~self._empty] = self._converted(~self._empty)
        except pa.ArrowInvalid:
            numeric = self.matching(f"^{NUMBER}$|^[+-]?(?i:inf)$")
            numbers[numeric] = self._converted(numeric)
        if self.doubtful is not None:
            numbers[self.doubtful] = np.nan
        return numbers

    def _converted(self, cells: Flags) -> Floats:
        return to_numpy(self._only(cells).cast(pa.float64()))

    def _only(self, cells: Flags) -> pa.Array:
        return self.cells.take(arrow_indices(np.flatnonzero(cells)))


@dataclass(frozen=True)
class LeftOut:
    reason: str
    lines: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Sheet:
    file: str
    columns: Mapping[str, Column]
    """By lower-case name, in the file's order."""
    lines: Integers
    """The line that each row starts on."""
    header_line: int = 1
    form: str = ""
    """What kind of file it was found to be, in words."""
    left_out: tuple[LeftOut, ...] = ()
    decimal_commas: bool = False
    withheld: Sequence[str] | None = None
    """Of an extract: the lower-case names of the file's other columns."""
    without_codes: frozenset[str] = frozenset()
    """The columns in which -99 is a number like any other."""
    relation_token: float | None = None
    """A number that no column refuses as a code, since relations take it for missing."""

    def __len__(self) -> int:
        return self.lines.size

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    @property
    def header(self) -> Position:
        return Position(self.file, self.header_line, 0, one_line(",".join(self.names)))

    def take(self, rows: Integers) -> "Sheet":
        columns = {key: column.take(rows) for key, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def without(self, rows: Flags, reason: str) -> "Sheet":
        """The other rows, with a record of these."""
        if not rows.any():
            return self
        left_out = (*self.left_out, LeftOut(reason, tuple(self.lines[rows].tolist())))
        return replace(self.take(np.flatnonzero(~rows)), left_out=left_out)

    def position(self, row: int, key: str = "") -> Position:
        """A row's cells, with the caret under one column."""
        cells = [one_line(column.cell(row)) for column in self.columns.values()]
        caret = 0
        if key in self.columns:
            caret = 1 + sum(len(cell) + 1 for cell in cells[: list(self.columns).index(key)])
        return Position(self.file, int(self.lines[row]), caret, ",".join(cells))


class Reading(NamedTuple):
    sheet: Sheet
    """With all of its columns, as the file names them."""
    used: frozenset[str]
    """The lower-case names of those that were not ignored."""
    whole: bool
    """The file holds no other column, sheet or member."""


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Arrow's own conversions import pandas, which takes longer than a whole fit."""
    return np.from_dlpack(array)


def arrow_indices(indices: Integers) -> pa.Array:
    """The other way, for the same reason."""
    return pa.Array.from_buffers(pa.int64(), indices.size, [None, pa.py_buffer(indices)])


def one_line(text: str) -> str:
    """Text from a file, without the characters that would steer a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\t", " "))


def listed(words: Iterable[object], most: int = 12) -> str:
    """The first few of many words, for a message."""
    shown = [one_line(str(word))[:40] for word in words]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" * (len(shown) > most))
