"""What each row is, and the order of a subject's rows."""

import re

import numpy as np
from numpy.typing import NDArray

from covaria.runtime.data.doses import DOSE_COLUMNS, Fields, read_doses
from covaria.runtime.data.observations import read_observations
from covaria.runtime.data.rows import Rows
from covaria.runtime.data.table import DOSE, EVENT, OBSERVATION, OTHER, Flags, Floats
from covaria.runtime.data.values import folded

_EVIDS = (0, 1, 2, 3, 4, *range(101, 10_000, 100))
_BLOCK = 4096  # rows that fit in the processor's cache


def read_events(rows: Rows, time: Floats, need_dv: bool, ordered: bool = True) -> NDArray[np.void]:
    """The events. They mean nothing if a fault was found."""
    values = {key: rows.numbers(key) for key in DOSE_COLUMNS if key != "ss"}
    values["ss"] = rows.choice("ss", (0, 1, 2), "SS is 1 or 2 for steady state, else 0.")
    amount = values["amt"]
    if rows.has("evid"):
        remedy = "EVID is 0 (observation), 1 (dose), 2 (other), 3 (reset) or 4 (reset and dose)."
        evid = rows.choice("evid", _EVIDS, remedy)
    else:
        evid = ((amount > 0) | ((values["ss"] > 0) & (values["rate"] > 0))).astype(float)
        if rows.has("mdv") and rows.has("dv"):
            mdv, dv = (rows.sheet.columns[key].numbers for key in ("mdv", "dv"))
            cause = "AMT is {} on an observation: the row has a DV, and MDV is 0"
            remedy = "Give the dose a row of its own, with MDV 1."
            rows.refuse((amount > 0) & (mdv == 0) & (np.abs(dv) > 0), "amt", cause, remedy)
    observed, dose = evid == 0, (evid == 1) | (evid >= 4)
    reset = (evid == 3) | (evid == 4)
    _check_amounts(rows, amount, observed, dose)
    if ordered:
        _check_order(rows, time, reset)
    if rows.has("cmt"):
        column = rows.sheet.columns["cmt"]
        cause = "CMT is {}, and turning a compartment off is not supported"
        remedy = "Give each collection interval a state of its own, or empty all with EVID 3."
        rows.refuse(column.where(column.cell_numbers < 0) & ~dose, "cmt", cause, remedy)
    _check_lookalikes(rows, time, dose)
    dosed = np.flatnonzero(dose)
    doses = read_doses(rows, dosed, values, np.floor(evid[dosed] / 100))
    fields = read_observations(rows, time, observed, need_dv)
    kind = np.where(observed, np.int8(OBSERVATION), np.where(dose, np.int8(DOSE), np.int8(OTHER)))
    fields |= {"time": time, "kind": kind, "reset": reset, "line": rows.sheet.lines}
    return np.zeros(time.size, EVENT) if rows.faults else _packed(fields, dosed, doses)


def _packed(fields: Fields, dosed: NDArray[np.intp], doses: Fields) -> NDArray[np.void]:
    events = np.zeros(fields["time"].size, EVENT)
    for start in range(0, events.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        for name, values in fields.items():
            events[name][block] = values[block]
    for name, values in doses.items():
        if values.any():
            events[name][dosed] = values
    return events


def _check_amounts(rows: Rows, amount: Floats, observed: Flags, dose: Flags) -> None:
    rows.refuse(amount < 0, "amt", "AMT is negative: {}", "Give the amount of the dose.")
    stray = (amount > 0) & ~dose
    if stray.any():
        evid = rows.sheet.columns["evid"]
        observed = observed & ((evid.numbers == 0) | evid.missing)  # not where EVID is at fault
        remedy = "Set EVID to 1 for a dose, on a row of its own. Elsewhere set AMT to 0."
        rows.refuse(stray & observed, "amt", "AMT is {} on an observation", remedy)
        other = stray & np.isin(evid.numbers, (2, 3))
        rows.refuse(other, "amt", "AMT is {} on a row whose EVID is not a dose", remedy)


def _check_order(rows: Rows, time: Floats, reset: Flags) -> None:
    back = np.append(False, time[1:] < time[:-1]) & ~rows.subjects.first & ~reset
    column = rows.sheet.columns["time"]

    def cause(row: int) -> str:
        return (
            f"TIME runs back from {column.cell(row - 1)} to {column.cell(row)} "
            f"for subject {rows.subjects.name_at(row)}"
        )

    remedy = (
        "Sort each subject's rows by time, or mark a new start with EVID 3 or 4. "
        "Clock times on different days need a DATE column."
    )
    rows.refuse(back, "time", cause, remedy)


def _check_lookalikes(rows: Rows, time: Floats, dose: Flags) -> None:
    """IDs are text, so 1 and 1.0 are two subjects. Refuse where that parts rows from their dose."""
    subjects = rows.subjects
    dosed, starts = subjects.any(dose), subjects.starts[1:-1]
    parted = np.append(False, (dosed[1:] != dosed[:-1]) & (time[starts] >= time[starts - 1]))
    for i in np.flatnonzero(parted).tolist():
        before, name = (
            re.sub(r"^c(?=\D)|^0*|\.0*$", "", folded(n)) for n in subjects.names[i - 1 : i + 1]
        )
        parted[i] = before == name

    def cause(row: int) -> str:
        before, name = subjects.name_at(row - 1), subjects.name_at(row)
        return f'ID changes from "{before}" to "{name}", and only one of the two has doses'

    remedy = "Spell a subject's ID in one way. To leave a row out, start it with #, not C."
    rows.refuse(subjects.first_rows(parted), "id", cause, remedy)
