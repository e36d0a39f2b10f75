"""The rows in which a study or a bootstrap is summed up. Reading them back loads no engine."""

from typing import NamedTuple

LEAST_FOR_INTERVAL = 20
PROCEDURE = "scm"
"""The one procedure of a calibration or a bootstrap."""


class Diagnostic(NamedTuple):
    scenario: int
    quantity: str
    name: str
    value: float
    target: float | None
    se: float | None
    n: int
    flagged: bool = False


class StandIn(NamedTuple):
    first: str
    second: str
    either: float
    both: float
    correlation: float


class Interval(NamedTuple):
    """95% intervals of one estimate of the run."""

    name: str
    relation: str | None
    estimate: float | None
    naive_lower: float | None
    naive_upper: float | None
    """From the final model's standard error, as if that model had been given."""
    median: float | None
    lower: float | None
    upper: float | None
    """Over all replicates; a relation that was not selected counts as 0."""
    selected_median: float | None
    selected_lower: float | None
    selected_upper: float | None
    n_selected: int
