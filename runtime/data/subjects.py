"""Which rows belong to which subject."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from covaria.runtime.data.faults import Faults
from covaria.runtime.data.sheet import Sheet
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.data.values import MISSING_LIKE

_SUMMARY = r"^(?i:(?:grand )?totals?|sum|mean|average):?$"
_SCIENTIFIC = re.compile(r"\d\.\d+[Ee]\+\d\d")


@dataclass(frozen=True, eq=False)
class Subjects:
    names: tuple[str, ...]
    starts: Integers
    """Subject i has the rows from starts[i] to starts[i + 1]."""

    @cached_property
    def first(self) -> Flags:
        """The rows that start a subject."""
        first = np.zeros(self.starts[-1], bool)
        first[self.starts[:-1]] = True
        return first

    def name_at(self, row: int) -> str:
        return self.names[int(self.starts.searchsorted(row, "right")) - 1]

    def any(self, rows: Flags) -> Flags:
        """The subjects that have one of these rows."""
        return np.logical_or.reduceat(rows, self.starts[:-1])

    def first_rows(self, subjects: Flags) -> Flags:
        rows = np.zeros(self.starts[-1], bool)
        rows[self.starts[:-1][subjects]] = True
        return rows

    def at_start(self, values: Floats) -> Floats:
        """On each row, the value of its subject's first row."""
        return np.repeat(values[self.starts[:-1]], np.diff(self.starts))


def read_subjects(sheet: Sheet, faults: Faults) -> Subjects:
    column = sheet.columns["id"]
    remedy = "Give every row its subject's ID. Start a line that is not data with #."
    faults.rows(sheet, column.missing, "id", "ID is missing", remedy)
    unlikely = column.where(column.matching(f"{_SUMMARY}|{MISSING_LIKE}") & ~column.blank)
    faults.rows(sheet, unlikely, "id", 'ID is "{}", which does not name a subject', remedy)
    _refuse_commented(sheet, faults)
    runs = np.flatnonzero(np.append(True, column.codes[1:] != column.codes[:-1]))
    texts = np.array([*map(_plain, column.texts)], object)[column.codes[runs]]
    new = np.append(True, texts[1:] != texts[:-1])  # cells that differ in padding are one ID
    subjects = Subjects(tuple(texts[new]), np.append(runs[new], len(sheet)))
    if len(set(subjects.names)) < len(subjects.names):
        _refuse_split(sheet, subjects, faults)
    return subjects


def _plain(text: str) -> str:
    """NONMEM's tables write the ID 1009 as 1.0090E+03."""
    if _SCIENTIFIC.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return text


def _refuse_commented(sheet: Sheet, faults: Faults) -> None:
    """NONMEM's IGNORE=C leaves out the rows of an ID such as C12."""
    column = sheet.columns["id"]
    if column.is_text.any() and not column.is_text.all():
        marked = column.where(column.matching(r"^[Cc@] *[0-9.]+$"))
        if (marked == column.is_text).all():
            cause = 'ID is "{}" among numbers, which may mark a comment'
            remedy = "To leave a row out, start it with #. Otherwise give the subject a number."
            faults.rows(sheet, marked, "id", cause, remedy)


def _refuse_split(sheet: Sheet, subjects: Subjects, faults: Faults) -> None:
    earliest: dict[str, int] = {}
    again = np.zeros(len(subjects.names), bool)
    previous = ""
    for i, name in enumerate(subjects.names):
        again[i] = name not in ("", previous) and earliest.setdefault(name, i) != i
        previous = name or previous

    def cause(row: int) -> str:
        name = subjects.name_at(row)
        line = sheet.lines[subjects.starts[earliest[name]]]
        return f"the subject with ID {name} is split across the file: it began on line {line}"

    remedy = "Sort the rows by ID and then TIME, or give different subjects different IDs."
    faults.rows(sheet, subjects.first_rows(again), "id", cause, remedy)
