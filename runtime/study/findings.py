"""What the metrics need of a replicate. It is stored as JSON, so that a resumed run counts it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from covaria.compiler.search.relation import Relation
from covaria.runtime.study.contrasts import Estimates
from covaria.runtime.study.diagnostics import Check


@dataclass(frozen=True)
class Searched:
    """What one procedure's search came to."""

    failure: str = ""
    selected: Sequence[Relation] = ()
    fits: Mapping[str, int] = field(default_factory=dict)
    """Attempts, by status."""
    failed_candidates: int = 0
    estimates: Estimates = field(default_factory=dict)
    strongest: float | None = None
    """In a calibration, the strictest threshold that would have let a relation through."""
    adjusted: Estimates = field(default_factory=dict)
    overall: Mapping[str, float] = field(default_factory=dict)
    """Each true coefficient's estimate from whatever shape was selected; absent if none was."""
    choices: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reference:
    """Of the simulated data themselves, and of the true model fitted to them."""

    converged: bool = False
    estimates: Estimates = field(default_factory=dict)
    p_values: Mapping[str, float] = field(default_factory=dict)
    """Of the test of each true relation, where both of its fits are valid."""
    checks: Sequence[Check] = ()


@dataclass(frozen=True)
class Findings:
    outcomes: Mapping[str, Searched]
    reference: Reference | None = None

    def details(self) -> list[str]:
        """One text for each procedure. The first also holds the reference.

        The cause of a failure may quote subjects' data, so it is kept in `failures` alone.
        """
        outcomes = [replace(o, failure=o.failure and "failed") for o in self.outcomes.values()]
        parts = [{"outcome": vars(outcome)} for outcome in outcomes]
        if self.reference:
            parts[0]["reference"] = vars(self.reference)
        return [json.dumps(part, separators=(",", ":")) for part in parts]

    @classmethod
    def read(cls, details: Mapping[str, str]) -> "Findings":
        outcomes, reference = {}, None
        for procedure, text in details.items():
            part = json.loads(text)
            selected = [Relation(*relation) for relation in part["outcome"]["selected"]]
            outcomes[procedure] = Searched(**part["outcome"] | {"selected": selected})
            reference = Reference(**part["reference"]) if "reference" in part else reference
        return cls(outcomes, reference)
