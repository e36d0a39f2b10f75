"""A table of the data's rows or subjects, as a CSV file or a DataFrame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.settings.data import EVENT_COLUMNS
from covaria.runtime.data.load import Dataset
from covaria.runtime.data.table import Floats
from covaria.runtime.estimate.lengthened import Lengthened
from covaria.runtime.runs.outputs import save_rows

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Columns:
    cells: Mapping[str, Sequence[str | float | None]]
    """The data's columns are text, as its file has them."""
    numbers: Mapping[str, Floats] | None = None
    """The same as numbers, for those that hold nothing else."""

    def with_numbers(self, added: Mapping[str, Floats]) -> "Columns":
        """A column of the same name, in any case, is kept with `_data` added until it is free."""
        replaced = {name.lower() for name in added}
        taken = replaced | {name.lower() for name in self.cells}
        new = {name: values.tolist() for name, values in added.items()}

        def renamed(name: str) -> str:
            names = (name + "_data" * n for n in count(1))
            free = (other for other in names if other.lower() not in taken)
            return next(free) if name.lower() in replaced else name

        return Columns(
            {renamed(name): cells for name, cells in self.cells.items()} | new,
            {renamed(name): values for name, values in (self.numbers or {}).items()},
        )

    def lengthened(self, longer: Lengthened) -> "Columns":
        """With the rows that simulated events add."""
        if not longer.added.any():
            return self
        own = {name.lower(): longer.pattern for name in EVENT_COLUMNS}
        rows = {name: own.get(name.lower(), longer.source) for name in self.cells}
        cells = {name: [self.cells[name][k] for k in rows[name].tolist()] for name in rows}
        numbers = {name: values[rows[name]] for name, values in (self.numbers or {}).items()}
        time = next(name for name in cells if name.lower() == "time")
        numbers[time] = longer.table.events["time"]
        return Columns(cells | {time: numbers[time].tolist()}, numbers)

    def save(self, path: Path) -> Path:
        return save_rows(path, list(self.cells), zip(*self.cells.values(), strict=True))

    def frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame({**self.cells, **(self.numbers or {})})


def data_columns(dataset: Dataset) -> Columns:
    """IDs stay text, so that 1.1 is not 1.10."""
    columns = dataset.sheet.columns
    numeric = [c for key, c in columns.items() if key != "id" and not c.is_text.any()]
    return Columns(
        {column.name: column.to_list() for column in columns.values()},
        {column.name: column.numbers for column in numeric},
    )
