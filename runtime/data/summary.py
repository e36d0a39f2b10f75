"""What was understood of a data set, for `covaria check`."""

from collections.abc import Mapping

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.settings.data import EVENT_COLUMNS
from covaria.runtime.data.load import Dataset
from covaria.runtime.data.sheet import listed, one_line
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import DOSE, OBSERVATION, Covariate, Flags


def summarise(dataset: Dataset, model: Model) -> list[tuple[str, str]]:
    """Labels, each with one line of text. A label may repeat."""
    table, sheet = dataset.table, dataset.sheet
    events, subjects = table.events, Subjects(table.subjects, table.starts)
    dose, scored, time = events["kind"] == DOSE, events["scored"], events["time"]
    lacking = {
        "without observations": ~subjects.any(scored),
        "without doses": ~subjects.any(dose) & bool(model.states),
    }
    clock = " hours since each subject's first row" * dataset.clock
    read = {*EVENT_COLUMNS, *table.covariates}
    covariates = [column for key, column in table.covariates.items() if key in sheet.columns]
    lines = [
        ("file", f"{one_line(table.file)} ({sheet.form})"),
        ("rows", _counted(len(sheet), {"resets": events["reset"]})),
        ("subjects", _counted(table.n_subjects, lacking)),
        ("time", f"{time.min():g} to {time.max():g}{clock}"),
        ("doses", _doses(dataset, model, dose)),
        ("observations", _observations(dataset, model)),
        *(("covariate", _covariate(column, subjects)) for column in covariates),
        ("other columns", listed(c.name for key, c in sheet.columns.items() if key not in read)),
        *(
            ("left out", f"{len(rows.lines):,} ({rows.reason}): line {listed(rows.lines, 5)}")
            for rows in dataset.left_out
        ),
    ]
    return [(label, text) for label, text in lines if text]


def _counted(total: int, parts: Mapping[str, Flags]) -> str:
    counts = [f"{rows.sum():,} {name}" for name, rows in parts.items() if rows.any()]
    return f"{total:,}" + f" ({', '.join(counts)})" * bool(counts)


def _doses(dataset: Dataset, model: Model, dose: Flags) -> str:
    doses = dataset.table.events[dose]
    if not doses.size:
        return "none"
    parts = {f"into {state}": doses["compartment"] == i for i, state in enumerate(model.states)}
    parts["infused"] = (doses["rate"] != 0) | (doses["duration"] > 0)
    parts["at steady state"] = doses["steady"] > 0
    repeats = doses["repeats"].sum()
    amounts = f", amounts {doses['amount'].min():g} to {doses['amount'].max():g}"
    return _counted(doses.size, parts) + f" and {repeats:,} repeats" * bool(repeats) + amounts


def _observations(dataset: Dataset, model: Model) -> str:
    events = dataset.table.events
    scored = events["scored"]
    parts = {
        f"of {e.name}": scored & (events["endpoint"] == i) for i, e in enumerate(model.endpoints)
    }
    parts = parts if len(parts) > 1 else {}
    parts["censored"] = scored & (events["censored"] != 0)
    unscored = np.count_nonzero((events["kind"] == OBSERVATION) & ~scored)
    more = f"; {unscored:,} more with MDV 1 or no DV, only predicted" * bool(unscored)
    return _counted(dataset.table.n_observations, parts) + more


def _covariate(covariate: Covariate, subjects: Subjects) -> str:
    values = covariate.values
    known = ~np.isnan(values)
    if not known.any():
        return f"{covariate.name}: always missing"
    span = listed(covariate.levels) or f"{values[known].min():g} to {values[known].max():g}"
    changes = (np.abs(values - subjects.at_start(values)) > 0).any()
    filled = 0 if covariate.gaps is None else np.count_nonzero(covariate.gaps & known)
    lacking = np.count_nonzero(~subjects.any(known))
    notes = {
        "changes in time": changes,
        f"{filled:,} gap(s) filled": filled,
        f"{lacking:,} subject(s) without it": lacking,
    }
    return "; ".join([f"{covariate.name}: {span}", *(n for n, holds in notes.items() if holds)])
