"""The rows of a sheet while they are being read as events."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.sheet import Sheet
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import Flags, Floats
from covaria.runtime.data.values import numbers


@dataclass(frozen=True, eq=False)
class Rows:
    sheet: Sheet
    subjects: Subjects
    model: Model
    faults: Faults

    def has(self, key: str) -> bool:
        return key in self.sheet.columns

    def numbers(self, key: str, missing: float = 0.0, *, finite: bool = True) -> Floats:
        """A column's values, with `missing` for a missing cell or column; NaN after a fault."""
        if not self.has(key):
            return np.broadcast_to(missing, len(self.sheet))
        values = numbers(self.sheet, key, self.faults, finite=finite)
        values[self.sheet.columns[key].missing] = missing
        return values

    def choice(self, key: str, allowed: Collection[int], remedy: str) -> Floats:
        """A column of codes, with 0 for a missing one."""
        values = self.numbers(key)
        if self.has(key):
            column = self.sheet.columns[key]
            cells = column.cell_numbers
            others = (cells[:, None] != list(allowed)).all(axis=1)
            unknown = column.where(np.isfinite(cells) & others)
            self.refuse(unknown, key, f"{key.upper()} is {{}}", remedy)
            values[unknown | np.isnan(values)] = 0
        return values

    def refuse(self, bad: Flags, key: str, cause: str | Callable[[int], str], remedy: str) -> None:
        self.faults.rows(self.sheet, bad, key, cause, remedy)
