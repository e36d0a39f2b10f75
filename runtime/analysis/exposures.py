"""Exposures of many subjects: the data's own, or new ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.settings.control import Control
from covaria.compiler.text.syntax import Expr
from covaria.runtime.analysis.cohorts import Cohort
from covaria.runtime.data.table import DOSE, Covariate, EventTable, Floats
from covaria.runtime.estimate.exposure import Exposer

AT_ONCE = 2000
"""Subjects whose rows are in memory together."""


class Exposed(NamedTuple):
    """The subjects of one regimen."""

    label: str
    windows: Floats
    metrics: Floats
    covariates: Mapping[str, Covariate]
    """Of each subject's first row."""
    last_dose: Floats | None
    """Its amount, if the subjects have the data's doses."""
    failure: str


@dataclass(frozen=True, eq=False)
class NewSubjects:
    """The same seed gives every regimen the same subjects."""

    model: Model
    curve: Expr
    control: Control
    cohorts: Sequence[tuple[Cohort, int]]
    """Each with its number of subjects."""
    seed: int

    def exposed(self, values: Mapping[str, float], draw: int = 0) -> Iterator[Exposed]:
        """Each `draw` has etas of its own, so that an interval holds the simulation's error too."""
        for cohort, count in self.cohorts:
            parts = (range(n, min(n + AT_ONCE, count)) for n in range(0, count, AT_ONCE))
            yield _joined([self._part(cohort, part, values, draw) for part in parts])

    def _part(self, cohort: Cohort, part: range, values: Mapping[str, float], draw: int) -> Exposed:
        first, count = part.start, len(part)
        covariates, etas = (np.random.default_rng([self.seed, first, k]) for k in (0, 1 + draw))
        table, windows = cohort.enrolled(count, covariates)
        names = tuple(map(str, range(first + 1, part.stop + 1)))
        table = EventTable(table.events, table.starts, names, table.covariates, table.file)
        exposer = Exposer(self.model, self.curve, table, self.control, windows)
        found = exposed(exposer, values, exposer.drawn_etas(values, etas))
        return found._replace(
            label=cohort.label, last_dose=None if cohort.stated else found.last_dose
        )


def exposed(exposer: Exposer, values: Mapping[str, float], etas: Floats) -> Exposed:
    table, (metrics, failure) = exposer.loaded.table, exposer(values, etas)
    firsts, events = table.starts[:-1], table.events
    covariates = {key: column.take(firsts) for key, column in table.covariates.items()}
    last = np.maximum.reduceat(np.arange(len(events)) * (events["kind"] == DOSE), firsts)
    return Exposed("", exposer.windows, metrics, covariates, events["amount"][last], failure)


def _joined(parts: Sequence[Exposed]) -> Exposed:
    first = parts[0]
    covariates = {
        key: Covariate(c.name, np.concatenate([p.covariates[key].values for p in parts]), c.levels)
        for key, c in first.covariates.items()
    }
    doses = [part.last_dose for part in parts if part.last_dose is not None]
    return Exposed(
        first.label,
        np.concatenate([part.windows for part in parts]),
        np.concatenate([part.metrics for part in parts]),
        covariates,
        np.concatenate(doses) if doses else None,
        next((part.failure for part in parts if part.failure), ""),
    )
