"""An event table as NONMEM's data items."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from covaria.compiler.errors import Position
from covaria.compiler.fortran.lines import untranslated
from covaria.compiler.fortran.spelling import number_text
from covaria.compiler.model.definition import Model
from covaria.compiler.text.syntax import Expr, Name
from covaria.compiler.text.walk import carried, expressions
from covaria.runtime.data.table import DOSE, OBSERVATION, Flags, Floats
from covaria.runtime.estimate.problem import Problem

_OF_ONE_ROW = ("$AMT", "$CMT", "$RATE", "$SS", "$II", "$ADDL", "$DV", "$CENS")


@dataclass
class StreamRows:
    """`model` is the problem's, or one that has relations written in."""

    problem: Problem
    model: Model
    columns: dict[str, Floats] = field(default_factory=dict)
    forward: set[str] = field(default_factory=set)
    """The columns whose value holds from a row on. NONMEM's hold up to it."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.remembers = bool(carried(expressions(self.model.statements)))

    def text(self, header: list[str]) -> str:
        rows = zip(*(map(number_text, x.tolist()) for x in self.columns.values()), strict=True)
        return "\n".join([",".join(header), *map(",".join, rows), ""])

    @property
    def resets(self) -> Flags:
        """NONMEM starts afresh at a subject's first row in any case."""
        return np.asarray(self.problem.arrays.continues & self.problem.table.events["reset"])

    def add_events(self) -> None:
        table = self.problem.table
        events, dose = table.events, table.events["kind"] == DOSE
        self.refuse(~np.isnan(events["limit"]) & events["scored"], "LIMIT")
        self.refuse(dose & (events["amount"] == 0) & (events["repeats"] > 0), "ADDL of no amount")
        self.refuse(events["off"] != 0, "a compartment that is turned off")
        given = dose & ((events["amount"] > 0) | (events["steady"] > 0))
        other = np.where(events["kind"] == OBSERVATION, 0, 2)
        repeated = (events["steady"] > 0) | (events["repeats"] > 0)
        found = {
            "$ID": self._numbers_of_subjects()[table.subject],
            "$TIME": events["time"],
            "$EVID": np.where(self.resets, 3 + given, np.where(given, 1, other)),
            "$AMT": events["amount"] * given,
            "$CMT": (events["compartment"] + 1) * given,
            "$RATE": events["rate"] * given,
            "$SS": events["steady"],
            "$II": events["interval"] * repeated,
            "$ADDL": events["repeats"],
            "$DV": np.where(events["scored"], events["dv"], 0),
            "$MDV": ~events["scored"],
            "$CENS": events["censored"] * events["scored"],
            "$DVID": (events["endpoint"] + 1) * (len(self.model.endpoints) > 1),
        }
        self.columns |= {name: values.astype(float) for name, values in found.items()}
        other_family = np.array([e.family == "t" for e in self.model.endpoints])[events["endpoint"]]
        self.refuse((found["$CENS"] != 0) & other_family, "a censored row with dt()")
        if found["$CENS"].any() and self.problem.control.est not in ("laplace", "saem"):
            self.notes.append('Censored rows need LAPLACIAN, whose OFV is that of est = "laplace".')

    def _numbers_of_subjects(self) -> Floats:
        ids = self.problem.table.subjects
        numbers = [int(name) for name in ids if name.isdecimal() and len(name) < 15]
        if len(set(numbers)) == len(ids):
            return np.array(numbers, np.float64)
        self.notes.append("ID numbers the subjects in the order of the data.")
        return np.arange(1, len(ids) + 1, dtype=np.float64)

    def add(self, name: str, values: Floats) -> Name:
        self.columns[name] = values
        return Name(name)

    def carried(self, name: str, rows: Flags, values: Floats, first: Floats | float) -> Name:
        """A column of the value at the last of these rows."""
        table = self.problem.table
        last = np.maximum.accumulate(np.where(rows, np.arange(rows.size), -1))
        self.columns[name] = np.where(last >= table.starts[table.subject], values[last], first)
        self.forward.add(name)
        return Name(name)

    def insert_rows(self) -> None:
        """Rows of EVID 2: for the time 0 at which states start, and to end a carried value."""
        if not self.model.states:
            return
        table, time = self.problem.table, self.columns["$TIME"]
        first = np.diff(table.subject, prepend=-1) > 0
        changes = np.any([np.diff(self.columns[name], prepend=0) for name in self.forward], axis=0)
        ending = changes & ~first & ~table.events["reset"] & (np.diff(time, prepend=0) > 0)
        moves = self.model.sets("d/dt") or self.model.sets("initial")
        opening = first & ~table.events["reset"] & (time > 0) & moves
        if self.remembers:
            self.refuse(ending | opening, "previous() where a row of EVID 2 must be added")
        rows = np.flatnonzero(ending | opening)
        for name, values in self.columns.items():
            new = np.where(ending & (name in self.forward), np.roll(values, 1), values)
            new = {"$EVID": 2, "$MDV": 1, "$TIME": time * ending}.get(name, new)
            new = np.broadcast_to(0 if name in _OF_ONE_ROW else new, values.shape)
            self.columns[name] = np.insert(values, rows, new[rows])
        if rows.size:
            self.notes.append("Rows of EVID 2 were added, where states start or a value ends.")

    def follow_interpolation(self, *columns: str) -> None:
        self.forward.update(columns if self.problem.control.covs_interpolation == "locf" else ())

    def rewrite(self, change: Callable[[Expr], Expr]) -> None:
        self.model = self.model.rewritten(change)

    def refuse(self, rows: Flags, what: str) -> None:
        if rows.any():
            table = self.problem.table
            at = Position(table.file, int(table.events["line"][rows.argmax()]))
            raise untranslated(what, "Write the data without it.", at)
