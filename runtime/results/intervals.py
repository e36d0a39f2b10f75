"""Other intervals of a final model's estimates: by bootstrap, SIR or likelihood profile."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from covaria.registry.records import Parameter
from covaria.runtime.display import Part, Table, figure, frame
from covaria.runtime.results.estimate_tables import interval_text
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.facts import Topic, jsonable
from covaria.runtime.runs.location import read
from covaria.runtime.runs.stored import Stored

if TYPE_CHECKING:
    from pandas import DataFrame

_UNITS = {"cv": ", CV%", "sd": ", SD", "exp": ", exp", "expit": ", expit"}


class ParameterInterval(NamedTuple):
    """The 95% interval of one estimate, on the scale of `ini`. An end that is None is infinite."""

    name: str
    """As in the fit's `estimates`."""
    parameter: str
    """As in the model's text. The two differ only for a control stream."""
    estimate: float
    median: float | None
    lower: float | None
    upper: float | None
    transform: str | None = None
    """How the next four come from those above: exp, expit, cv or sd. Without one they are equal."""
    back: float | None = None
    back_median: float | None = None
    back_lower: float | None = None
    back_upper: float | None = None

    @property
    def label(self) -> str:
        return self.parameter + _UNITS.get(self.transform or "", "")


INTERVALS = Topic("parameter_intervals", list[ParameterInterval])
METHOD = Topic("interval_method", str)
"""Its column's name in the table of estimates."""
COUNTS = Topic("counts", dict[str, int])
"""Of the fits or draws, and of those that failed."""
REMARKS = Topic("remarks", list[str])
"""What was done, and what failed."""


class IntervalsRun(RunResult):
    @staticmethod
    def can_show(stored: Stored) -> bool:
        return bool(stored[METHOD])

    @property
    def title(self) -> str:
        return f"Intervals by {self.stored[METHOD]}"

    @property
    def intervals(self) -> "DataFrame":
        return frame(self.stored[INTERVALS], ParameterInterval._fields)

    @property
    def notes(self) -> list[str]:
        return self.stored[REMARKS]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "intervals": jsonable(self.stored[INTERVALS]),
            "counts": self.stored[COUNTS],
            "notes": self.notes,
        }

    def findings(self) -> Iterator[Part]:
        yield f"{self.title}, for the final model of run {self.stored.run.parent_run_id}."
        found = self.stored[INTERVALS]
        header = "median (95% CI)" if any(row.median is not None for row in found) else "95% CI"
        rows = [(row.label, figure(row.back), _cell(row)) for row in found]
        yield Table("", ("parameter", "estimate", header), "<>>", rows)
        yield from self.notes


def side_by_side(stored: Stored) -> Table:
    """A run's own intervals, and the latest by each other method. Empty if there is no other."""
    methods: dict[str, dict[str, ParameterInterval]] = {}
    with read(stored.registry) as reader:
        for run_id in reader.children(stored.run_id):
            child = Stored.read(reader, run_id)
            if child.status == "completed" and child[INTERVALS]:
                methods.setdefault(child[METHOD], {row.parameter: row for row in child[INTERVALS]})
    names, rows = sorted(methods), list[Sequence[str]]()
    for own in stored.rows(Parameter):
        found = [methods[name].get(own.name) for name in names]
        if own.role == "final" and (first := next(filter(None, found), None)):
            rows.append((first.label, figure(first.back), _own(own, first), *map(_cell, found)))
    title = "95% intervals side by side, after the median where there is one"
    return Table(
        title, ("parameter", "estimate", "the run's", *names), "<><" + "<" * len(names), rows
    )


def _own(row: Parameter, other: ParameterInterval) -> str:
    ends = (row.back_lower, row.back_upper) if other.transform else (row.lower, row.upper)
    return "" if ends == (None, None) else interval_text(*ends)


def _cell(row: ParameterInterval | None) -> str:
    if row is None:
        return ""
    ends = interval_text(row.back_lower, row.back_upper)
    return ends if row.back_median is None else f"{figure(row.back_median, 3)} ({ends})"
