"""The dose rows: AMT, CMT, RATE, DUR, SS, II and ADDL."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covaria.runtime.data import limits
from covaria.runtime.data.dosing_lines import RATE_CODES
from covaria.runtime.data.rows import Rows
from covaria.runtime.data.sheet import Column, listed
from covaria.runtime.data.table import Flags, Floats, Integers

Fields = dict[str, NDArray[Any]]
DOSE_COLUMNS = ("amt", "rate", "dur", "ss", "ii", "addl")


def read_doses(rows: Rows, dosed: Integers, values: dict[str, Floats], coded: Floats) -> Fields:
    """The event fields of the rows `dosed`. `coded` is the compartment in their EVID, or 0."""
    rows = replace(rows, sheet=rows.sheet.take(dosed))
    amount, rate, duration, steady, interval, repeats = (values[k][dosed] for k in DOSE_COLUMNS)
    if not rows.model.states:
        remedy = "Add linCmt() or d/dt lines to the model, or leave the doses out with keep."
        cause = "this row is a dose, and the model has no compartment"
        rows.refuse(np.ones(dosed.size, bool), "amt", cause, remedy)
        return {}
    compartment = _compartments(rows, coded)
    constant = (steady > 0) & (amount == 0) & (rate > 0)
    absent = rows.sheet.columns["amt"].missing if rows.has("amt") else np.ones(dosed.size, bool)
    rows.refuse(absent & ~constant, "amt", "a dose has no AMT", "Give its amount; 0 for placebo.")
    _check_infusions(rows, rate, duration, compartment, coded > 0)
    _check_repeats(rows, steady, interval, repeats, constant)
    return {
        "compartment": compartment,
        "amount": amount,
        "rate": rate,
        "duration": duration,
        "steady": steady,
        "interval": np.where(constant, 0.0, interval),
        "repeats": repeats,
    }


def numbered(column: Column, names: Sequence[str]) -> Floats:
    """Cells as numbers from 1, with names in their order; 0 if missing, NaN if unknown."""
    exact = {name: i + 1.0 for i, name in reversed(list(enumerate(names)))}
    folded = {name.lower(): number for name, number in exact.items()}
    by_name = np.array([exact.get(text) or folded.get(text.lower(), 0.0) for text in column.texts])
    unset = column.blank | column.matching(r"^\((default|obs)\)$")  # as rxode2's et() writes it
    cells = np.where(unset, 0.0, np.where(by_name > 0, by_name, column.cell_numbers))
    return np.where(cells == np.floor(cells), cells, np.nan).take(column.codes)


def numbering(names: Sequence[str]) -> str:
    return listed(f"{i} {name}" for i, name in enumerate(names, 1))


def _compartments(rows: Rows, coded: Floats) -> Integers:
    states = rows.model.states
    given = numbered(rows.sheet.columns["cmt"], states) if rows.has("cmt") else 0.0
    number = np.where(coded > 0, coded, np.where(given == 0, 1, given))
    unknown = ~((number >= 1) & (number <= len(states)))
    for key, bad in [("cmt", unknown & (coded == 0)), ("evid", unknown & (coded > 0))]:
        cause = f"{key.upper()} {{}} doses into an unknown compartment"
        rows.refuse(bad, key, cause, f"The model's compartments are {numbering(states)}.")
    return np.where(unknown, 0, number - 1).astype(np.int64)


def _check_infusions(
    rows: Rows, rate: Floats, duration: Floats, compartment: Integers, bolus: Flags
) -> None:
    remedy = "RATE is 0 for a bolus, a positive rate, -1 for rate() or -2 for dur()."
    rows.refuse((rate < 0) & ~np.isin(rate, [*RATE_CODES.values()]), "rate", "RATE is {}", remedy)
    rows.refuse(duration < 0, "dur", "DUR is negative: {}", "Give a duration, or 0 for a bolus.")
    both = (np.abs(rate) > 0) & (duration > 0)
    remedy = 'They treat bioavailability differently. Give one, or set ignore <- "DUR".'
    rows.refuse(both, "dur", "a dose has both RATE and DUR", remedy)
    infused = bolus & ((np.abs(rate) > 0) | (duration > 0))
    rows.refuse(infused, "evid", "EVID {} is a bolus, but has RATE or DUR", "Use EVID 1 and CMT.")
    for function, code in RATE_CODES.items():
        for number in np.flatnonzero(np.bincount(compartment[rate == code])):
            state = rows.model.states[number]
            if not rows.model.sets(function, state):
                cause = f"RATE is {{}}, and the model has no {function}({state})"
                remedy = f"Add {function}({state}) <- ... to the model, or give the rate in RATE."
                rows.refuse((rate == code) & (compartment == number), "rate", cause, remedy)


def _check_repeats(
    rows: Rows, steady: Floats, interval: Floats, repeats: Floats, constant: Flags
) -> None:
    remedy = "Give the time between doses in II."
    rows.refuse(interval < 0, "ii", "II is negative: {}", remedy)
    rows.refuse((steady > 0) & (interval == 0) & ~constant, "ss", "SS is {} without II", remedy)
    rows.refuse(
        (repeats > 0) & (interval == 0) & ~constant, "addl", "ADDL is {} without II", remedy
    )
    cause = "ADDL is {} on a constant infusion"
    rows.refuse((repeats > 0) & constant, "addl", cause, "Set ADDL to 0, or give AMT.")
    uncounted = (repeats < 0) | (repeats % 1 > 0)
    rows.refuse(uncounted, "addl", "ADDL is {}", "Give the whole number of additional doses.")
    remedy = "Use SS for a long run of equal doses."
    cause = f"ADDL is {{}}, and the limit is {limits.REPEATS:,}"
    rows.refuse(repeats > limits.REPEATS, "addl", cause, remedy)
    over = np.where(repeats <= limits.REPEATS, repeats, 0).cumsum() > limits.ALL_REPEATS
    cause = f"ADDL adds up to more than the limit of {limits.ALL_REPEATS:,} doses by this row"
    rows.refuse(over & (over.cumsum() == 1), "addl", cause, remedy)
