"""One replicate's data set, drawn again from its seed."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.runtime.data.table import DOSE, OBSERVATION, OTHER, EventTable, Flags, Floats
from covaria.runtime.engine.version import ENGINE
from covaria.runtime.runs.columns import Columns
from covaria.runtime.runs.location import AnyRun, File, read_run
from covaria.runtime.runs.outputs import output_of_run
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.stored import Stored
from covaria.runtime.runs.study_inputs import StudyInputs
from covaria.runtime.study.simulator import ROW

if TYPE_CHECKING:
    from pandas import DataFrame

_EVID = {(OBSERVATION, 0): 0, (DOSE, 0): 1, (OTHER, 0): 2, (OTHER, 1): 3, (DOSE, 1): 4}
_OF_A_DOSE = {
    "RATE": "rate",
    "DUR": "duration",
    "SS": "steady",
    "II": "interval",
    "ADDL": "repeats",
}


def replicate_data(
    run: AnyRun = "last", scenario: int = 1, replicate: int = 1, *, registry: File | None = None
) -> "DataFrame":
    """The data that a study's searches were given, from the registry alone."""
    return _redrawn(*_study(run, registry), scenario, replicate).frame()


def save_replicate(
    run: AnyRun, scenario: int, replicate: int, out: File, registry: File | None
) -> None:
    stored, request = _study(run, registry)
    path = output_of_run(out, stored)
    _redrawn(stored, request, scenario, replicate).save(path)


def _study(run: AnyRun, registry: File | None) -> tuple[Stored, Request]:
    with read_run(run, registry) as (reader, run_id):
        stored = Stored.read(reader, run_id)
        if stored.run.kind != "study" or not stored.settings:
            raise Refusal(
                f"run {stored.run_id} is not a study that ran", "`covaria runs` lists them."
            )
        return stored, Request.again(reader, stored)


def _redrawn(stored: Stored, request: Request, scenario: int, replicate: int) -> Columns:
    if stored.run.engine_version != ENGINE or stored.run.libraries["numpy"] != np.__version__:
        message = "That study ran on other versions, so these data may differ from its own."
        logging.getLogger("covaria").warning(message)
    inputs = StudyInputs(request)
    _check("scenario", scenario, len(inputs.simulators))
    series = inputs.series(scenario)
    _check("replicate", replicate, series.replicates)
    return _columns(inputs.simulators[scenario - 1].trial(series.seeds.rng(replicate)).table)


def _check(what: str, number: int, count: int) -> None:
    if not 1 <= number <= count:
        raise Refusal(f"the study has no {what} {number}", f"Give one from 1 to {count}.")


def _columns(table: EventTable) -> Columns:
    """Columns that would say nothing are left out."""
    events = table.events
    dose, sample = events["kind"] == DOSE, events["kind"] == OBSERVATION
    evid = [_EVID[pair] for pair in events[["kind", "reset"]].tolist()]
    columns = {
        "ID": (table.subject + 1).tolist(),
        "TIME": events["time"].tolist(),
        "EVID": evid,
        "AMT": _only(dose, events["amount"]),
        "DV": _only(events["scored"], events["dv"]),
    }
    optional = {"CMT": ("compartment", dose, 1), "DVID": ("endpoint", sample, 1)}
    optional |= {name: (field, dose, 0) for name, field in _OF_A_DOSE.items()}
    optional["CENS"] = ("censored", sample, 0)
    for name, (field, rows, first) in optional.items():
        if events[field][rows].any():
            columns[name] = _only(rows, events[field] + first)
    if (limited := np.isfinite(events["limit"])).any():
        columns["LIMIT"] = _only(limited, events["limit"])
    for column in table.covariates.values():
        own = True if column.gaps is None else ~column.gaps
        values = _only(own & ~np.isnan(column.values), column.values)
        texts = [x if x is None or not column.levels else column.levels[int(x)] for x in values]
        if column.name.upper() not in columns and column.name != ROW:
            columns[column.name] = texts
    return Columns(columns)


def _only(rows: Flags, values: Floats) -> list[float | None]:
    return [x if kept else None for kept, x in zip(rows.tolist(), values.tolist(), strict=True)]
