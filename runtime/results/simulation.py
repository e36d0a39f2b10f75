"""What a recorded simulation drew."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from covaria.runtime.display import Part, Table, counted, figure
from covaria.runtime.results.run import RunResult
from covaria.runtime.results.vpc import shown_name
from covaria.runtime.runs.facts import FILES, Topic, jsonable


class Drawn(NamedTuple):
    endpoint: str
    observations: int
    censored: int
    p5: float
    median: float
    p95: float


ENDPOINTS = Topic("simulated_endpoints", list[Drawn])
ROWS = Topic("simulated_rows", int)
NEW_DATA = "new data"
"""Among the run's files."""


class SimulationTable(RunResult):
    @property
    def title(self) -> str:
        new = self.stored[FILES].get(NEW_DATA)
        return "Simulation" + (f" of {new.name}" if new else "")

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "rows": self.stored[ROWS],
            "endpoints": jsonable(self.stored[ENDPOINTS]),
        }

    def findings(self) -> Iterator[Part]:
        options = self.stored.options
        changes = f", with {'; '.join(options['changes'])}" if options["changes"] else ""
        yield (
            f"{counted(options['replicates'], 'replicate')} at the final estimates{changes}: "
            f"{counted(self.stored[ROWS], 'row')}, from the seed {options['seed']}. "
            "They are not stored, but covaria show writes them again with --out."
        )
        rows = [
            (shown_name(row.endpoint), *(f"{n:,}" for n in row[1:3]), *map(figure, row[3:]))
            for row in self.stored[ENDPOINTS]
        ]
        header = "endpoint", "observations", "censored", "5th percentile", "median", "95th"
        yield Table("", header, "<>>>>>", rows)
