"""An event table as NONMEM's data items, and the model as it reads those."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.fortran.observations import Scale
from covaria.compiler.fortran.spelling import number_text
from covaria.compiler.fortran.stream import Items, rewritten_model
from covaria.compiler.model.definition import Endpoint, Model
from covaria.compiler.model.dependence import affected
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.constants import number
from covaria.compiler.text.functions import DOSE_FUNCTIONS, TIME_NAMES
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Text
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    carried,
    expressions,
    names,
    substituted,
)
from covaria.runtime.data.table import DOSE, MODELLED_DURATION, OBSERVATION, Flags, Floats
from covaria.runtime.estimate.problem import Problem

_ESSENTIAL = ("$ID", "$TIME", "$DV", "$MDV")
_OF_ONE_ROW = ("$AMT", "$CMT", "$RATE", "$SS", "$II", "$ADDL", "$DV", "$CENS")
_SOONEST = 1e-12


@dataclass
class Rows:
    """`model` is the problem's, or one that has relations written in."""

    problem: Problem
    model: Model
    columns: dict[str, Floats] = field(default_factory=dict)
    forward: set[str] = field(default_factory=set)
    """The columns whose value holds from a row on. NONMEM's hold up to it."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.remembers = bool(carried(expressions(self.model.statements)))

    def items(self, file: str) -> Items:
        """Makes the columns, and the model that reads them."""
        if self.model.correlated:
            raise _untranslated("cor()", "Write the model without it.")
        self._check_memory()
        self._events()
        scales = [self._scale(i, endpoint) for i, endpoint in enumerate(self.model.endpoints)]
        self._hazards()
        self._covariates()
        occasions = self._occasions()
        self._durations()
        self._rewrite(self._dose_history)
        self._start_after_zero()
        self._insert_rows()
        self.columns = {
            name: values
            for name, values in self.columns.items()
            if name in _ESSENTIAL or values.any() or not name.startswith("$") or name == "$EVID"
        }
        return Items(file, list(self.columns), occasions, scales, self.notes)

    def text(self, header: list[str]) -> str:
        rows = zip(*(map(number_text, x.tolist()) for x in self.columns.values()), strict=True)
        return "\n".join([",".join(header), *map(",".join, rows), ""])

    def _check_memory(self) -> None:
        """NONMEM solves an interval with what was worked out at its end."""
        if self.remembers and self.problem.control.covs_interpolation == "locf":
            marker = Name("previous()")
            marked = rewritten_model(
                expanded(self.model), lambda node: marker if _recalls(node) else node
            )
            for line in affected(marked.statements, {marker.name}):
                if isinstance(line.target, Call) and line.target.function == "d/dt":
                    remedy = 'Set covsInterpolation <- "nocb".'
                    raise _untranslated("previous() in a rate, carried forward,", remedy, line.at)

    @property
    def _resets(self) -> Flags:
        """NONMEM starts afresh at a subject's first row in any case."""
        return np.asarray(self.problem.arrays.continues & self.problem.table.events["reset"])

    def _events(self) -> None:
        table = self.problem.table
        events, dose = table.events, table.events["kind"] == DOSE
        self._refuse(~np.isnan(events["limit"]) & events["scored"], "LIMIT")
        self._refuse(dose & (events["amount"] == 0) & (events["repeats"] > 0), "ADDL of no amount")
        self._refuse(events["off"] != 0, "a compartment that is turned off")
        given = dose & ((events["amount"] > 0) | (events["steady"] > 0))
        other = np.where(events["kind"] == OBSERVATION, 0, 2)
        repeated = (events["steady"] > 0) | (events["repeats"] > 0)
        found = {
            "$ID": self._numbers_of_subjects()[table.subject],
            "$TIME": events["time"],
            "$EVID": np.where(self._resets, 3 + given, np.where(given, 1, other)),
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
        self._refuse((found["$CENS"] != 0) & other_family, "a censored row with dt()")
        if found["$CENS"].any() and self.problem.control.est not in ("laplace", "saem"):
            self.notes.append('Censored rows need LAPLACIAN, whose OFV is that of est = "laplace".')

    def _numbers_of_subjects(self) -> Floats:
        ids = self.problem.table.subjects
        numbers = [int(name) for name in ids if name.isdecimal() and len(name) < 15]
        if len(set(numbers)) == len(ids):
            return np.array(numbers, np.float64)
        self.notes.append("ID numbers the subjects in the order of the data.")
        return np.arange(1, len(ids) + 1, dtype=np.float64)

    def _scale(self, index: int, endpoint: Endpoint) -> Scale:
        if endpoint.transform == "none":
            return Scale()
        fixed: dict[str, Expr] = {t.name: Number(t.start) for t in self.model.thetas if t.fixed}
        arguments = [substituted(argument, fixed) for argument in endpoint.transform_args]
        if any(map(names, arguments)):
            raise _untranslated(f"an estimated {endpoint.transform}()", "Fix its argument.")
        events, scale = self.problem.table.events, Scale(tuple(map(number, arguments)))
        rows = events["scored"] & (events["endpoint"] == index)
        y, slope = (
            evaluate_arrays(scale.transform(endpoint, Name("y"), d), {"y": events["dv"][rows]})
            for d in (False, True)
        )
        measured = slope[events["censored"][rows] == 0]
        factor = float(np.exp(-np.log(measured).mean())) if measured.size else 1.0
        self.columns["$DV"][rows] = factor * y
        self.notes.append(
            f"DV of {endpoint.name} is on the scale of {endpoint.transform}, times "
            f"{factor:.6g}, so that the OFV holds the transform's Jacobian."
        )
        return replace(scale, factor=factor)

    def _covariates(self) -> None:
        table, token = self.problem.table, -99.0
        columns = {name: table.covariate(name) for name in self.model.covariates}
        while any(token in column.values for column in columns.values()):
            token = 10 * token - 9
        for name, column in columns.items():
            self.columns[name] = np.nan_to_num(column.values, nan=token)
            codes = [f"{i} is {level}" for i, level in enumerate(column.levels)]
            codes += [f"{token:g} is missing"] * bool(np.isnan(column.values).any())
            self.notes += [f"In {name}, {', '.join(codes)}."] * bool(codes)
        self._follow_interpolation(*columns)
        variables = assigned(self.model.statements)

        def coded(node: Expr) -> Expr:
            match node:
                case Call("previous", (Name(name),)) if name in columns and name not in variables:
                    values = np.roll(self.columns[name], 1) * self.problem.arrays.continues
                    return self._column(f"{name} before", values)
                case Name("DV"):
                    return self._column("observed", np.nan_to_num(table.events["dv"]))
                case Call("lag" | "lag0" as function):
                    return self._earlier_dv(function, token if function == "lag" else 0.0)
                case Call("is.na", (column,)):
                    return Call("==", (column, Number(token)))
                case Call("==" | "!=" as symbol, (Name(name), Text(level))):
                    return Call(symbol, (Name(name), Number(columns[name].code(level))))
                case Call("%in%", (Name(name), Call("c", (Text(), *_) as texts))):
                    levels = [columns[name].code(t.value) for t in texts if isinstance(t, Text)]
                    return Call("%in%", (Name(name), Call("c", tuple(map(Number, levels)))))
            return node

        self._rewrite(coded)

    def _earlier_dv(self, name: str, first: float) -> Name:
        events = self.problem.table.events
        values = np.full(events.size, first)
        for endpoint in range(len(self.model.endpoints)):
            rows = np.flatnonzero(events["scored"] & (events["endpoint"] == endpoint))
            follows = np.diff(self.problem.table.subject[rows]) == 0
            values[rows[1:][follows]] = events["dv"][rows[:-1][follows]]
        return self._column(f"{name} DV", values)

    def _hazards(self) -> None:
        """The integrals between a subject's rows add up to the one at its last."""
        table, endpoints = self.problem.table, list(self.model.endpoints)
        events = table.events
        for i, endpoint in enumerate(endpoints):
            if endpoint.family != "hazard":
                continue
            rows = events["scored"] & (events["endpoint"] == i)
            self._refuse(rows & (events["dv"] > 1 - endpoint.interval), "an event between visits")
            restarts = self._resets | (events["steady"] > 0) | (events["time"] < 0)
            self._refuse(restarts, "a hazard through SS, a reset or negative times")
            last = np.zeros(rows.size)
            last[rows] = np.diff(table.subject[rows], append=-1) != 0
            state, (hazard,) = Name(f"{endpoint.name} cumulative"), endpoint.arguments
            total = Call("*", (state, self._column(f"{endpoint.name} last", last)))
            endpoints[i] = replace(endpoint, arguments=(hazard, total))
            self.model = replace(
                self.model,
                statements=(*self.model.statements, Assign(Call("d/dt", (state,)), hazard)),
                states=(*self.model.states, state.name),
                endpoints=tuple(endpoints),
            )

    def _start_after_zero(self) -> None:
        """A hazard in powers of the time, such as Weibull's, has no derivative at 0."""
        if any(endpoint.family == "hazard" for endpoint in self.model.endpoints):
            time = Name("time from 0")
            self._rewrite(lambda node: time if node in [*map(Name, TIME_NAMES)] else node)
            first = Assign(time, Call("max", (Name("t"), Number(_SOONEST))))
            self.model = replace(self.model, statements=(first, *self.model.statements))

    def _column(self, name: str, values: Floats) -> Name:
        self.columns[name] = values
        return Name(name)

    def _occasions(self) -> dict[str, tuple[str, int]]:
        found = {}
        for block in self.model.omegas:
            if block.occasion:
                etas = self.problem.arrays.eta_of[:, self.model.etas.index(block.etas[0])]
                distinct, index = np.unique(etas, return_inverse=True)
                name = f"{block.occasion} number"
                self.columns[name] = np.asarray(index + 1, np.float64)
                found[block.occasion] = name, distinct.size
                self._follow_interpolation(name)
        return found

    def _durations(self) -> None:
        """NONMEM has no DUR. A modelled duration is the same, whatever the bioavailability."""
        events = self.problem.table.events
        timed = (events["duration"] > 0) & (self.columns["$AMT"] > 0)
        self.columns["$RATE"][timed] = MODELLED_DURATION
        for state in np.unique(events["compartment"][timed]):
            into = (events["kind"] == DOSE) & (events["compartment"] == state)
            name = self._carried(f"duration {state + 1}", into, events["duration"], 0.0)
            target = Call("dur", (Name(self.model.states[state]),))
            line = If(Call(">", (name, Number(0.0))), (Assign(target, name),))
            self.model = replace(self.model, statements=(*self.model.statements, line))

    def _dose_history(self, node: Expr) -> Expr:
        """tad(), tafd() and podo() from columns, which hold only doses given at their rows."""
        if not (isinstance(node, Call) and node.function in DOSE_FUNCTIONS):
            return node
        table, what = self.problem.table, expression_text(node)
        events, doses = table.events, table.events["kind"] == DOSE
        for state in names(node):
            doses = doses & (events["compartment"] == self.model.states.index(state))
        targets = [s.target for s in assignments(self.model.statements)]
        if any(isinstance(target, Call) and target.function == "alag" for target in targets):
            raise _untranslated(f"{what} beside a lag", "Use one of the two.", node.at)
        hidden = doses & ((events["repeats"] > 0) | (events["steady"] > 0))
        self._refuse(hidden | self._resets, f"{what} with ADDL, SS or a reset")
        if node.function == "podo":
            return self._carried(what, doses, events["amount"], 0.0)
        if node.function == "tafd":
            before = (doses.cumsum() - doses)[table.starts[:-1]][table.subject]
            doses = doses & (doses.cumsum() - before == 1)
        start = np.minimum(events["time"][table.starts[:-1]], 0)[table.subject]
        return Call("-", (Name("t"), self._carried(f"{what} from", doses, events["time"], start)))

    def _carried(self, name: str, rows: Flags, values: Floats, first: Floats | float) -> Name:
        """A column of the value at the last of these rows."""
        table = self.problem.table
        last = np.maximum.accumulate(np.where(rows, np.arange(rows.size), -1))
        self.columns[name] = np.where(last >= table.starts[table.subject], values[last], first)
        self.forward.add(name)
        return Name(name)

    def _insert_rows(self) -> None:
        """Rows of EVID 2: for the time 0 at which states start, and to end a carried value."""
        if not self.model.states:
            return
        table, time = self.problem.table, self.columns["$TIME"]
        first = np.diff(table.subject, prepend=-1) > 0
        changes = np.any([np.diff(self.columns[name], prepend=0) for name in self.forward], axis=0)
        ending = changes & ~first & ~table.events["reset"] & (np.diff(time, prepend=0) > 0)
        targets = [s.target for s in assignments(self.model.statements)]
        moves = any(isinstance(t, Call) and t.function in ("d/dt", "initial") for t in targets)
        opening = first & ~table.events["reset"] & (time > 0) & moves
        if self.remembers:
            self._refuse(ending | opening, "previous() where a row of EVID 2 must be added")
        rows = np.flatnonzero(ending | opening)
        for name, values in self.columns.items():
            new = np.where(ending & (name in self.forward), np.roll(values, 1), values)
            new = {"$EVID": 2, "$MDV": 1, "$TIME": time * ending}.get(name, new)
            new = np.broadcast_to(0 if name in _OF_ONE_ROW else new, values.shape)
            self.columns[name] = np.insert(values, rows, new[rows])
        if rows.size:
            self.notes.append("Rows of EVID 2 were added, where states start or a value ends.")

    def _follow_interpolation(self, *columns: str) -> None:
        self.forward.update(columns if self.problem.control.covs_interpolation == "locf" else ())

    def _rewrite(self, change: Callable[[Expr], Expr]) -> None:
        self.model = rewritten_model(self.model, change)

    def _refuse(self, rows: Flags, what: str) -> None:
        if rows.any():
            table = self.problem.table
            at = Position(table.file, int(table.events["line"][rows.argmax()]))
            raise _untranslated(what, "Write the data without it.", at)


def _recalls(node: Expr) -> bool:
    return isinstance(node, Call) and node.function == "previous"


def _untranslated(what: str, remedy: str, at: Position = NOWHERE) -> Refusal:
    return Refusal(f"{what} has no translation to NONMEM", remedy, at)
