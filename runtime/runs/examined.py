"""A finished search, rebuilt from the registry so that its replicates can be run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, cast

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.study.plan import MOST_REPLICATES
from covaria.registry import records
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.runs.batch import VERSIONS, Series
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File, read
from covaria.runtime.runs.request import Options, Progress, Request
from covaria.runtime.runs.session import Session, key_of
from covaria.runtime.runs.stored import Stored
from covaria.runtime.search.results import Attempt
from covaria.runtime.study.replicate import Experiment, Seeds

REPLICATES = 1000


class Running(TypedDict, total=False):
    """Keywords that have no bearing on the result."""

    workers: int | None
    scheduler: str | None
    registry: File | None
    restart: bool
    progress: Progress | None


def request_about(run: str, running: Running, **options: Any) -> Request:
    """The search's own request, with the options of the run that examines it."""
    asked = Request.of("", cast(Options, running))
    with read(asked.registry) as reader:
        stored = Stored.read(reader, reader.resolve(run))
        if stored.run.kind != "scm" or stored.status != "completed":
            cause = (
                f"run {stored.run_id} ({stored.run.kind}, {stored.status}) is no finished search"
            )
            raise Refusal(cause, "Name a search: `covaria runs` lists them.")
        own = Request.again(reader, stored)
    if not 1 <= options["replicates"] <= MOST_REPLICATES:
        raise Refusal(f"replicates is {options['replicates']}", f"Give 1 to {MOST_REPLICATES:,}.")
    if options["seed"] is None:
        options["seed"] = stored.settings["control"]["seed"]
    if options["seed"] < 0:
        raise Refusal("the seed is negative", "Give 0 or more.")
    asked = replace(asked, file=own.file, text=own.text, overrides=own.overrides, files=own.files)
    return replace(asked, parent=stored.run_id, options=options)


@dataclass(frozen=True, eq=False)
class Examined:
    request: Request
    inputs: Inputs
    final: Attempt
    parameters: Sequence[records.Parameter]
    """Of the final model."""

    @classmethod
    def of(cls, session: Session) -> "Examined":
        request = session.request
        assert request.parent
        with read(request.registry) as reader:
            model = reader.one(records.Model, request.parent, role="final")
            fit = model and reader.one(records.Fit, request.parent, fit=model.fit)
            stored = Stored.read(reader, request.parent, records.Structure)
            parameters = reader.rows(records.Parameter, request.parent, role="final")
        assert fit
        inputs = Inputs.of(request, search=True)
        with session.timing("compile"):
            final = Fitted.of(inputs, fit, stored).attempt
        return cls(request, inputs, final, parameters)

    def series(self, number: int, name: str, experiment: Experiment, *more: object) -> Series:
        """`more` is what its replicates depend on, beside the search and the seed."""
        request, factors = self.request, {"data": name}
        seeds = Seeds.of(request.options["seed"], factors)
        search = self.inputs.key, request.spec_text, request.overrides
        key = key_of(VERSIONS, *search, seeds.text(0), *more)
        replicates = request.options["replicates"]
        return Series(number, name, factors, key, seeds, replicates, experiment)

    def accept(self, session: Session, series: Sequence[Series]) -> None:
        key = key_of([(one.key, one.replicates) for one in series])
        session.accept(self.inputs.setup._replace(key=key, seed=self.request.options["seed"]))

    def strata(self) -> list[Integers]:
        """The subjects that share a value in each of the columns that `strata` names."""
        count = self.inputs.dataset.table.n_subjects
        levels = [np.zeros(count), *map(self._levels, self.request.options["strata"])]
        _, stratum = np.unique(np.array(levels), axis=1, return_inverse=True)
        strata = [np.flatnonzero(stratum.ravel() == k) for k in range(stratum.max() + 1)]
        if 2 * sum(members.size == 1 for members in strata) > count:
            cause = "most subjects are alone in their stratum, so little would be resampled"
            raise Refusal(cause, "Stratify by a column with few values, such as a study or an arm.")
        return strata

    def _levels(self, name: str) -> Floats:
        """Each subject's; subjects without a value form a stratum too."""
        sheet, table = self.inputs.dataset.sheet, self.inputs.dataset.table
        if name.lower() not in sheet.columns:
            remedy = f"{nearest(name, sheet.names)}Name a column to stratify by."
            raise Refusal(f"the data have no column {name}", remedy)
        index = sheet.columns[name.lower()].levels()[1]
        highest = np.maximum.reduceat(index, table.starts[:-1])
        if ((index >= 0) & (index != highest[table.subject])).any():
            raise Refusal(f"{name} changes within a subject", "Stratify by a column that does not.")
        return highest.astype(np.float64)
