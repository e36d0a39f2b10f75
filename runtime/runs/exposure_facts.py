"""What a run of `exposure` records. A number that is infinite or unknown is None."""

from typing import NamedTuple

from covaria.runtime.runs.facts import Topic

PERCENTILES = (5, 25, 50, 75, 95)


class Spread(NamedTuple):
    """Between subjects. `lower` and `upper` are the 95% confidence interval of the median."""

    p5: float | None
    p25: float | None
    median: float | None
    p75: float | None
    p95: float | None
    lower: float | None = None
    upper: float | None = None


class Share(NamedTuple):
    target: str
    share: float | None
    lower: float | None = None
    upper: float | None = None


class Group(NamedTuple):
    regimen: str
    subgroup: str
    window: str
    subjects: int
    failed: int
    """Those of them for whom the model cannot be solved. They take no part in the rest."""
    auc: Spread
    cmax: Spread
    tmax: Spread
    ctrough: Spread
    targets: list[Share]


class Subject(NamedTuple):
    id: str
    start: float | None
    end: float | None
    auc: float | None
    cmax: float | None
    tmax: float | None
    ctrough: float | None


QUANTITY = Topic("exposure_of", str)
NOTES = Topic("exposure_notes", list[str])
SIMULATED_GROUPS = Topic("exposure_groups", list[Group])
SUBJECT_GROUPS = Topic("exposure_subject_groups", list[Group], of_subjects=True)
SUBJECTS = Topic("exposure_subjects", list[Subject], of_subjects=True)
SUBJECT_NOTES = Topic("exposure_subject_notes", list[str], of_subjects=True)
