"""NM-TRAN's data items, as the columns that events and a model are read from."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import affected
from covaria.compiler.settings.data import ROW_CMT, ROW_DV, ROW_TIME, DataSettings
from covaria.compiler.text.syntax import Call, Name
from covaria.runtime.data.clock import DATE_COLUMNS, day_numbers
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.rows import Rows
from covaria.runtime.data.sheet import Column, Sheet
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.data.values import numbers

ADDED_ITEMS = ("newind", "evid", "mdv", ROW_TIME, ROW_DV, ROW_CMT)
"""What a model may read, though the file lacks it."""
_CLOCK = re.compile(r"([0-9]{0,9}):([0-9]{1,2})(?::([0-9]{1,2}))?")
_OUTPUT = (100, 1000)
"""Other numbers for NONMEM's output compartment, which is the last."""
_DECIMALS = 2
"""To which NM-TRAN rounds the hours that it works out from clock times."""
_MOST_OFF = 63


class Items:
    """Without states, as under $PRED, only ID, DV and MDV have a meaning."""

    def __init__(self, sheet: Sheet, model: Model, settings: DataSettings, faults: Faults) -> None:
        self.settings, self.model, self.faults = settings, model, faults
        literal = frozenset(name.lower() for name in (*model.covariates, "dv"))
        self.sheet = sheet = replace(
            sheet, without_codes=literal, relation_token=settings.relation_token
        )
        self.given = Rows(sheet, _subjects(sheet, faults), model, faults)
        self.evid, self.mdv = self._kinds()
        self.fresh = self.given.subjects.first | (self.evid == 3) | (self.evid == 4)
        self.time, self.clock = self._time()
        faults.refuse()

    @cached_property
    def rows(self) -> Rows:
        """For events: with no column that only Covaria gives a meaning, such as DVID or CENS."""
        given = self.sheet.columns
        keys = ("id", "time", "dv", *(["amt", "rate", "addl"] if self.model.states else []))
        made = {"EVID": self.evid, "MDV": self.mdv}
        if self.model.states:
            dosed = np.where(self.cmt == 0, self.settings.default_dose, self.cmt)
            steady = self.given.numbers("ss")  # 3 only gives NONMEM's search another start
            made |= {"SS": np.where(steady == 3, 1, steady)}
            made |= {"CMT": np.where(self.is_dose, dosed, 0), "II": self._interval()}
        columns = {key: given[key] for key in keys if key in given} | _columns(made)
        return replace(self.given, sheet=replace(self.sheet, columns=columns))

    @cached_property
    def covariates(self) -> Rows:
        """For the model: with the items that NM-TRAN adds, if the model reads them."""
        first = self.given.subjects.first
        makers = {
            "NEWIND": lambda: np.where(first, np.arange(first.size) > 0, 2.0),
            "EVID": lambda: self.given.numbers("evid") if self.given.has("evid") else self.evid,
            "MDV": lambda: self.mdv,
            "II": self._interval,
            ROW_TIME: lambda: self.time,
            ROW_DV: lambda: self.given.numbers("dv"),
            ROW_CMT: self._observed,
        }
        read = {name.lower() for name in self.model.covariates}
        made = _columns({name: make() for name, make in makers.items() if name.lower() in read})
        return replace(
            self.given, sheet=replace(self.sheet, columns={**self.sheet.columns, **made})
        )

    def complete(self, events: NDArray[np.void]) -> None:
        """NONMEM's states start at a subject's first row, not at time 0."""
        if self.model.states:
            events["reset"] |= self.given.subjects.first & (self.time > 0)
            events["off"] = self._off()

    @property
    def is_dose(self) -> Flags:
        return np.isin(self.evid, (1, 4))

    @cached_property
    def cmt(self) -> Floats:
        return self._compartment("cmt")

    def _compartment(self, key: str) -> Floats:
        given = self.given.numbers(key)
        return np.where(np.isin(np.abs(given), _OUTPUT), np.sign(given) * self._outside, given)

    @property
    def _outside(self) -> int:
        return len(self.model.states) + ("output" not in self.model.states)

    def _kinds(self) -> tuple[Floats, Floats]:
        rows = self.given
        mdv = rows.choice("mdv", (0, 1), "MDV is 1 for a row without an observation, else 0.")
        evid = np.zeros(mdv.size)
        if self.model.states and rows.has("evid"):
            evid = rows.choice("evid", range(5), "EVID is 0, 1, 2, 3 or 4.")
        elif self.model.states:
            dose = (rows.numbers("amt") != 0) | (rows.numbers("rate") != 0)
            evid = np.where(dose, 1.0, 2 * mdv)
        return evid, np.maximum(mdv, evid != 0)

    def _hours(self, key: str) -> tuple[Floats, bool]:
        """TIME or II, and whether any is written with a colon."""
        column = self.sheet.columns.get(key)
        if column is None or not column.where(column.matching(":")).any():
            return self.given.numbers(key), False
        clocks = [_CLOCK.fullmatch(text) for text in column.texts]
        parts = np.array(
            [[float(p or 0) for p in c.groups()] if c else [np.nan] * 3 for c in clocks]
        )
        hours = parts @ [1, 1 / 60, 1 / 3600]
        values = np.where(np.isnan(hours), column.cell_numbers, hours).take(column.codes)
        cause, remedy = f'{column.name} is "{{}}", which is no time', "Write 8.5 or 08:30."
        self.given.refuse(np.isnan(values), key, cause, remedy)
        return values, True

    def _interval(self) -> Floats:
        hours, clock = self._hours("ii")
        return self._translated("ii", hours.round(_DECIMALS) if clock else hours)

    def _translated(self, key: str, values: Floats) -> Floats:
        divisor, *decimals = self.settings.translate.get(key.upper(), [0])
        return (values / divisor).round(int([*decimals, _DECIMALS][0])) if divisor else values

    def _time(self) -> tuple[Floats, bool]:
        time, clock = self._hours("time")
        dated = next((key for key in DATE_COLUMNS if key in self.sheet.columns), None)
        if dated and self.given.has("time"):
            order = DATE_COLUMNS[dated] or self.settings.date_order or "mdy"
            time, clock = time + 24 * day_numbers(self.sheet, dated, order, self.faults), True
        if clock:
            time = (time - time[_latest(self.fresh)]).round(_DECIMALS)
        return self._translated("time", time), clock

    def _observed(self) -> Floats:
        """The compartment of F: by CMT on an observation, and by PCMT on any other row."""
        chosen = np.where(self.evid == 0, np.abs(self.cmt), self._compartment("pcmt"))
        size = len(self.model.states)
        unknown = ~np.isin(chosen, range(size + 1)) & (self.mdv == 0)
        remedy = f"There are {size}. To observe the output compartment, set its scale S0 in $PK."
        self.given.refuse(unknown, "cmt", "CMT {} is an unknown compartment", remedy)
        return np.where(chosen == 0, self.settings.default_observation, chosen)

    def _off(self) -> Integers:
        """For each row, a bit for each compartment that is off on the way to it."""
        bits, waits = np.zeros(self.time.size, np.int64), np.diff(self.time, prepend=0) > 0
        for i, state in enumerate(self.model.states):
            at_first = state in self.settings.initially_off
            at_first &= not self.model.sets("initial", state)
            closes = (self.cmt == -1 - i) & np.isin(self.evid, (0, 2))
            if not (at_first or closes.any()):
                continue
            opens = (self.cmt == i + 1) & (self.evid == 2)
            opens |= self.rows.numbers("cmt") == i + 1
            after = np.where(closes | opens, closes, at_first)[_latest(closes | opens | self.fresh)]
            off = np.where(self.fresh, at_first, np.roll(after, 1))
            if i >= _MOST_OFF or _passes_on(self.model, state):
                cause = f"{state} is off before this row, though it lies between other compartments"
                remedy = "Leave it on, and stop its inflow with a column that the rates read."
                self.given.refuse(
                    off & ((waits & ~self.fresh) | (i >= _MOST_OFF)), "cmt", cause, remedy
                )
            bits |= off.astype(np.int64) << i % _MOST_OFF
        return bits


def _passes_on(model: Model, state: str) -> bool:
    """Whether other states both feed this one and read it."""
    own, others = Call("d/dt", (Name(state),)), set(model.states) - {state}
    fed = any(line.target == own for line in affected(model.statements, others))
    readers = {line.target for line in affected(model.statements, {state})} - {own}
    return fed and any(isinstance(target, Call) for target in readers)


def _latest(marked: Flags) -> Integers:
    """For each row, the last marked one up to it."""
    return np.maximum.accumulate(np.where(marked, np.arange(marked.size), 0))


def _subjects(sheet: Sheet, faults: Faults) -> Subjects:
    """A subject lasts until ID changes, so that a number may serve several."""
    ids = numbers(sheet, "id", faults)
    faults.refuse()
    starts, seen, names = np.flatnonzero(np.diff(ids, prepend=np.nan) != 0), Counter[str](), []
    for name in (f"{value:.15g}" for value in ids[starts]):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return Subjects(tuple(names), np.append(starts, len(sheet)))


def _columns(made: Mapping[str, Floats]) -> dict[str, Column]:
    columns = {}
    for name, values in made.items():
        cells, codes = np.unique(np.asarray(values, float), return_inverse=True)
        array = pa.Array.from_buffers(pa.float64(), cells.size, [None, pa.py_buffer(cells)])
        columns[name.lower()] = Column(name, array.cast(pa.string()), codes)
    return columns
