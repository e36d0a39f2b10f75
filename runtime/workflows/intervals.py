"""What a bootstrap, SIR and a likelihood profile record alike: intervals of the estimates."""

from collections.abc import Mapping, Sequence
from math import inf

from covaria.runtime.results.intervals import (
    COUNTS,
    INTERVALS,
    METHOD,
    REMARKS,
    ParameterInterval,
)
from covaria.runtime.runs.examination import Examination
from covaria.runtime.runs.parameters import back_function

SHARES = (0.5, 0.025, 0.975)

Found = Mapping[str, Sequence[float | None]]
"""By parameter: the median, the lower end and the upper end."""


def record_intervals(
    run: Examination, method: str, found: Found, remarks: Sequence[str] = (), **counts: int
) -> None:
    rows = []
    for row in run.parameters:
        if row.name in found:
            median, lower, upper = found[row.name]
            transform, back = back_function(run.final.model, row)
            ends = -inf if lower is None else lower, inf if upper is None else upper
            shown = back(row.estimate), None if median is None else back(median), *map(back, ends)
            names = run.parent.keyed(row.name), row.name
            rows.append(
                ParameterInterval(*names, row.estimate, median, lower, upper, transform, *shown)
            )
    run.session.add(
        METHOD.of(method), INTERVALS.of(rows), REMARKS.of([*remarks]), COUNTS.of(counts)
    )
