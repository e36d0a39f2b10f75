"""New observations for the rows of a data set, as often as is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.model.observing import observing, quantity
from covaria.compiler.native.layout import PREDICTION
from covaria.compiler.settings.control import Control
from covaria.runtime.data.load import Dataset
from covaria.runtime.data.table import OBSERVATION, Floats
from covaria.runtime.estimate.decorrelated import quantification_limits
from covaria.runtime.estimate.event_times import simulate_timed
from covaria.runtime.estimate.lengthened import Lengthened
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.simulate import Simulation
from covaria.runtime.runs.columns import Columns, data_columns

MOST_ROWS = 10_000_000


class Wanted(NamedTuple):
    replicates: int = 1
    variables: Sequence[str] = ()
    censor: bool = False
    """At the limits that the data show."""
    loq: Mapping[str, float] = {}
    """By endpoint; the name "" stands for the only one."""


class DrawnRows(NamedTuple):
    rows: Lengthened
    numbers: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class SimulatedRows:
    dataset: Dataset
    replicates: Sequence[DrawnRows]

    @classmethod
    def of(
        cls, model: Model, dataset: Dataset, control: Control, wanted: Wanted
    ) -> "SimulatedRows":
        """At the model's starting values. Raises PredictionError if a subject cannot be solved."""
        if wanted.replicates * len(dataset.table.events) > MOST_ROWS:
            cause = f"the simulation would have over {MOST_ROWS:,} rows"
            raise Refusal(cause, "Make fewer replicates at a time, each lot with its own seed.")
        shown = observing(model, [quantity(model, name) for name in wanted.variables])
        limits, columns = _limits(model, dataset, wanted), dataset.sheet.columns
        events = dataset.table.events.copy()
        events["dv"], events["censored"], events["limit"] = np.nan, 0, np.nan
        loaded = LoadedModel(model, replace(dataset.table, events=events), control)
        rng, replicates = np.random.default_rng(control.seed), []
        for number in range(1, wanted.replicates + 1):
            rows, drawn = simulate_timed(loaded, (), model.start, rng)
            low, high = limits[:, rows.pattern]
            numbers = {"REP": np.full(len(low), number)} if wanted.replicates > 1 else {}
            numbers |= dict(
                zip(wanted.variables, _values(shown, rows, drawn, control), strict=True)
            )
            numbers |= {"PRED": drawn.pred, "IPRED": drawn.ipred, "DV": drawn.dv.clip(low, high)}
            # The data's own CENS and LIMIT would mislabel the new values.
            if "cens" in columns or wanted.loq:
                numbers["CENS"] = 1 * (drawn.dv < low) - (drawn.dv > high)
            if "limit" in columns:
                numbers["LIMIT"] = np.full(len(low), np.nan)
            replicates.append(DrawnRows(rows, numbers))
        return cls(dataset, replicates)

    def __len__(self) -> int:
        return sum(len(replicate.numbers["DV"]) for replicate in self.replicates)

    def columns(self) -> Iterator[Columns]:
        """One table for each replicate."""
        data = data_columns(self.dataset)
        return (data.lengthened(rows).with_numbers(numbers) for rows, numbers in self.replicates)

    def of_endpoint(self, endpoint: int, column: str) -> Floats:
        """A column's values on the endpoint's observations, in all replicates."""
        found = []
        for rows, numbers in self.replicates:
            events, values = rows.table.events, numbers.get(column, 0 * numbers["DV"])
            own = (events["kind"] == OBSERVATION) & (events["endpoint"] == endpoint)
            found.append(values[own & ~np.isnan(numbers["DV"])])
        return np.concatenate(found)


def _values(
    shown: Model, rows: Lengthened, drawn: Simulation, control: Control
) -> Iterator[Floats]:
    """Each endpoint's prediction on every row."""
    for number in range(len(shown.endpoints)):
        events = rows.table.events.copy()
        events["endpoint"], events["dv"] = number, drawn.dv
        predictor = Predictor(
            LoadedModel(shown, replace(rows.table, events=events), control), (), {}
        )
        yield predictor.rows(drawn.eta_matrix)[:, PREDICTION].copy()


def _limits(model: Model, dataset: Dataset, wanted: Wanted) -> Floats:
    """[low or high, row]"""
    table, names = dataset.table, [endpoint.name for endpoint in model.endpoints]
    limits = np.outer([-np.inf, np.inf], np.ones(len(table.events)))
    if wanted.censor:
        limits = np.array([quantification_limits(table, side) for side in (1, -1)])
        if np.isinf(limits).all():
            cause = "no row of the data is censored, so they show no limit"
            raise Refusal(cause, "Give the limit of quantification with `loq`.")
    for name, limit in wanted.loq.items():
        if name not in names and (name or len(names) > 1):
            cause = f"loq names {f'the unknown endpoint {name}' if name else 'no endpoint'}"
            raise Refusal(cause, f"{nearest(name, names)}The model has {', '.join(names)}.")
        number = names.index(name) if name else 0
        if model.endpoints[number].family != "normal":
            raise Refusal(f"{names[number]} cannot be censored", "Name a continuous endpoint.")
        limits[0, table.events["endpoint"] == number] = limit
    return limits
