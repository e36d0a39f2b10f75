"""The faults of a data set, gathered so that one refusal lists them all."""

from collections.abc import Callable, Sequence

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.runtime.data.sheet import Sheet, listed, one_line
from covaria.runtime.data.table import Flags

SHOWN = 3  # of each kind


class Faults:
    def __init__(self) -> None:
        self._kinds: list[Refusal] = []

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def extend(self, other: "Faults") -> None:
        self._kinds += other._kinds

    def add(self, cause: str, remedy: str, at: Position) -> None:
        self._kinds.append(Refusal(cause, remedy, at))

    def add_kind(self, first: Sequence[tuple[str, Position]], count: int, remedy: str) -> None:
        """A kind of fault that occurs `count` times, from the causes and places of the first."""
        (cause, at), *others = first[:SHOWN]
        lines = [f"Also line {place.line}: {other}" for other, place in others]
        if count > SHOWN:
            lines.append(f"Also {count - SHOWN:,} more of this kind.")
        self.add(cause, "\n".join([*lines, remedy]), at)

    def rows(
        self, sheet: Sheet, bad: Flags, key: str, cause: str | Callable[[int], str], remedy: str
    ) -> None:
        """A fault in column `key` of these rows. In `cause`, {} stands for the row's cell."""
        if not bad.any():
            return

        def worded(row: int) -> str:
            if callable(cause):
                return one_line(cause(row))
            cell = sheet.columns[key].cell(row) if key in sheet.columns else ""
            return one_line(cause.replace("{}", cell[:40]))

        rows = np.flatnonzero(bad)
        first = [(worded(row), sheet.position(row, key)) for row in rows[:SHOWN].tolist()]
        self.add_kind(first, rows.size, remedy)

    def absent(self, sheet: Sheet, name: str, use: str, remedy: str) -> None:
        """A column that the sheet lacks."""
        known = f"The columns are {listed(sheet.names, 30)}."
        self.add(f"there is no column {name}, {use}", f"{remedy} {known}".strip(), sheet.header)

    def refuse(self) -> None:
        """Raise one refusal for all that was gathered, if anything was."""
        if not self._kinds:
            return
        first, *others = self._kinds
        remedy = "\n\n".join([first.remedy, *map(str, others)])
        raise Refusal(first.cause, remedy, first.at)
