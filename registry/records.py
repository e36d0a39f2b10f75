"""What the registry stores: one type per table. The writer adds the run's id to every row.

Names and values are text and numbers whose meaning belongs to the caller. A number that is not
finite is stored as NULL. In a run of replicates (a study, a calibration, a bootstrap), rows carry
`scenario`, `replicate` and `procedure`, and fits are numbered within their replicate, so that
procedures can share them and no worker waits for a number.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple


def now() -> datetime:
    """Every time in the registry is in UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


class Run(NamedTuple):
    """The start of a run: all that is needed to ask for it again."""

    kind: str
    started_at: datetime
    spec_file: str
    spec_text: str
    overrides: tuple[str, ...]
    covaria_version: str
    python_version: str
    engine_version: str
    libraries: Mapping[str, str]
    platform: str
    parent_run_id: str | None = None
    options: str | None = None
    """JSON: the arguments that a spec cannot state, such as a bootstrap's replicates."""
    author: str | None = None


class Setup(NamedTuple):
    """What a run's spec and data came to, once they were accepted."""

    key: str
    """Runs with the same key may reuse each other's results."""
    settings: str
    """JSON: every setting by block and name, defaults included."""
    seed: int
    model_text: str
    code_hash: str | None = None
    data_file: str | None = None
    data_sha256: str | None = None
    n_subjects: int | None = None
    n_observations: int | None = None


class Ending(NamedTuple):
    status: str
    """completed, failed, refused or interrupted."""
    ended_at: datetime | None
    """None for a run that was killed."""
    seconds: Mapping[str, float]


class Data(NamedTuple):
    """A data file. The registry keeps one row for each hash, however many runs add it."""

    sha256: str
    content: bytes


class Fact(NamedTuple):
    """A finding of a run that has no table of its own, such as a generator's diagnostics."""

    name: str
    value: str
    """JSON."""


class SubjectFact(NamedTuple):
    """A fact that tells of single subjects, such as their exposures."""

    name: str
    value: str


class Covariate(NamedTuple):
    """How a search read one covariate."""

    covariate: str
    centre: float | None = None
    reference: str | None = None
    levels: tuple[str, ...] = ()
    merged: tuple[str, ...] = ()
    """The rare levels that joined the reference."""
    missing: int = 0


class Structure(NamedTuple):
    """A model before any relation is added to it. A run stores each of its structures once."""

    structure: str
    """A hash of its text."""
    model_text: str


class Fit(NamedTuple):
    """One attempt at a fit."""

    fit: int
    """Its number within the run, or within the replicate."""
    status: str
    ofv: float | None
    aic: float | None
    bic: float | None
    relations: tuple[str, ...]
    start: Mapping[str, float]
    estimates: Mapping[str, float]
    fixed: tuple[str, ...]
    """The names in `estimates` that were not free."""
    n_observations: int
    n_censored: int = 0
    ofv_error: float = 0.0
    evaluations: int = 0
    seconds: float = 0.0
    purpose: str = "model"
    attempt: int = 1
    reason: str | None = None
    """Why it was made, if it is a retry."""
    message: str | None = None
    """What the optimiser said."""
    cause: str | None = None
    """Why the attempt is not valid. A fit with a cause is also a row of `failures`."""
    explanation: str | None = None
    """The cause, as a sentence."""
    key: str | None = None
    """Fits with the same key, in runs with the same key, have the same result."""
    reused_from: str | None = None
    """The run that computed it, if this one did not."""
    scenario: int | None = None
    replicate: int | None = None
    procedure: str | None = None
    variant: str | None = None
    """A hash of the model that was fitted, which is its structure with its terms."""
    structure: str | None = None
    terms: Mapping[str, str] | None = None
    """By relation, JSON: each coefficient, and what it multiplies. A relation that is not in
    `relations` is one of the structure's text, whose coefficients were held at 0."""
    edits: Mapping[str, str] | None = None
    """What led from the spec's own structure to this one: values by name."""
    undetermined: tuple[str, ...] | None = None
    """The estimates that ran off, have no effect, or cannot be told apart."""
    n_other: int | None = None
    """The observations that are neither normal nor t."""


class Covariance(NamedTuple):
    """The uncertainty of one fit's estimates, or in `message` why there is none."""

    fit: int
    se: Mapping[str, float]
    matrix: tuple[float, ...] = ()
    """By rows, in the order of `se`."""
    condition_number: float | None = None
    message: str | None = None
    seconds: float = 0.0
    scenario: int | None = None
    replicate: int | None = None


class Model(NamedTuple):
    """A model that a run ends with."""

    role: str
    """base or final."""
    fit: int
    spec_text: str
    """The model with its relations written in and its estimates as starting values."""


class Parameter(NamedTuple):
    """One line of a `Model`'s table of estimates. Percentages run from 0 to 100."""

    role: str
    name: str
    kind: str
    """theta, coefficient, residual, variance or covariance."""
    estimate: float
    fixed: bool = False
    label: str | None = None
    se: float | None = None
    rse: float | None = None
    lower: float | None = None
    upper: float | None = None
    """The 95% confidence interval."""
    transform: str | None = None
    """How `back` comes from the estimate: exp, expit, cv, sd or correlation."""
    back: float | None = None
    back_lower: float | None = None
    back_upper: float | None = None
    shrinkage: float | None = None
    method: str | None = None
    """Of the interval: wald, or profile. An end that is None beside it is infinite."""
    adjusted: float | None = None
    adjusted_lower: float | None = None
    adjusted_upper: float | None = None
    """The estimate and its interval, allowing for the search that selected the relation."""


class Candidate(NamedTuple):
    """One test of a relation."""

    phase: str
    step: int
    relation: str
    status: str
    ofv: float | None
    delta_ofv: float | None
    df: int
    p: float | None
    decision: str
    fit: int
    parent_fit: int
    log_p: float | None = None
    critical: float | None = None
    """The `delta_ofv` that the criterion asked for."""
    scenario: int | None = None
    replicate: int | None = None
    procedure: str | None = None
    edits: Mapping[str, str] | None = None
    """Of a change that is no relation, whose text `relation` then holds."""

    @property
    def outcome(self) -> str:
        return outcome_of(self.decision, self.delta_ofv, self.critical)


def outcome_of(decision: str, delta_ofv: float | None, critical: float | None) -> str:
    """What a test came to, whichever way the step went. The view `candidates` has the same rule."""
    if delta_ofv is None or critical is None:
        return "failed"
    if decision == "added" or (decision == "retained" and delta_ofv >= critical):
        return "selected"
    return "outranked" if delta_ofv > critical else "not significant"


class Decision(NamedTuple):
    phase: str
    step: int
    relation: str | None
    decision: str
    threshold: float | None
    reason: str
    fit: int | None = None
    """The model that the search stands on afterwards."""
    scenario: int | None = None
    replicate: int | None = None
    procedure: str | None = None
    edits: Mapping[str, str] | None = None
    """As a candidate's."""


class Failure(NamedTuple):
    """Why a run, or one replicate's search, could not finish."""

    cause: str
    message: str
    scenario: int | None = None
    replicate: int | None = None
    procedure: str | None = None


class Scenario(NamedTuple):
    scenario: int
    """From 1."""
    label: str
    factors: str
    """JSON: the value of each factor."""
    key: str | None = None
    """Scenarios with the same key have the same replicates."""


class Replicate(NamedTuple):
    """The outcome of one procedure on one simulated or resampled data set."""

    scenario: int
    replicate: int
    procedure: str
    status: str
    selected: tuple[str, ...]
    fit: int | None = None
    """The final model."""
    seed: str | None = None
    seconds: float = 0.0
    details: str | None = None
    """JSON: whatever the metrics need of this replicate, so that a resumed run can count it."""
    reused_from: str | None = None


class Metric(NamedTuple):
    scenario: int | None
    """None for a weighted average over scenarios."""
    procedure: str | None
    metric: str
    relation: str | None
    value: float | None
    mc_se: float | None
    n: int | None


class Note(NamedTuple):
    kind: str
    """note or tag."""
    text: str
    added_at: datetime
    author: str | None = None


Record = (
    Run
    | Setup
    | Ending
    | Data
    | Fact
    | SubjectFact
    | Covariate
    | Structure
    | Fit
    | Covariance
    | Model
    | Parameter
    | Candidate
    | Decision
    | Failure
    | Scenario
    | Replicate
    | Metric
    | Note
)
