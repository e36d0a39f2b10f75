"""Abbreviated code in the model's language: NONMEM's names, functions and special statements."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.algebra import ONE, ZERO, call, simplified
from covaria.compiler.nonmem.code import Loop
from covaria.compiler.nonmem.compartments import OUTPUT, Compartments
from covaria.compiler.nonmem.parameters import Numbering
from covaria.compiler.nonmem.records import Remarks, listed_names
from covaria.compiler.nonmem.replacements import Replacements
from covaria.compiler.settings.data import ROW_TIME
from covaria.compiler.text.constants import number
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import assigned, assignments, expressions, flattened, names, nodes

EXITED = "exited"
"""1 after an EXIT statement."""
_SMALLEST, _LARGEST_EXPONENT = 2.8e-103, 100
"""The limits of NONMEM's protected functions."""
_PLAIN = ("EXP", "LOG", "LOG10", "SQRT", "SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN", "ABS")
_OF_ONE: dict[str, Callable[[Expr], Expr]] = {
    **{name: partial(call, name.lower()) for name in (*_PLAIN, "SINH", "COSH", "TANH", "PHI")},
    "GAMLN": partial(call, "lgamma"),
    "INT": partial(call, "trunc"),
    "PEXP": lambda x: call("exp", call("min", x, _LARGEST_EXPONENT)),
    "PLOG": lambda x: call("log", call("max", x, _SMALLEST)),
    "PLOG10": lambda x: call("log10", call("max", x, _SMALLEST)),
    "PSQRT": lambda x: call("sqrt", call("max", x, 0)),
    "PNP": lambda x: call("max", x, _SMALLEST),
    "PNG": lambda x: call("max", x, 0),
    "PHE": lambda x: call("min", x, _LARGEST_EXPONENT),
}
_OF_ONE |= {f"D{name}": _OF_ONE[name] for name in _PLAIN} | {"ALOG": _OF_ONE["LOG"]}
_WHILE_ESTIMATING: dict[str, Expr] = {"ICALL": Number(2), "A_0FLG": ONE}
_WHILE_ESTIMATING |= dict.fromkeys(("COMACT", "NPDE_MODE", "IREP", "NREP"), ZERO)
_STEERING = listed_names("""
    YLO YUP CTLO CTUP CTLW I_SS TSCALE XSCALE RPTO RPTON PRDFL CORRL2 A_U MDVI1 MDVI2 MDVI3
    PRED_IGNORE_DATA
""")
"""Setting one of these changes NONMEM's result, though no code reads it."""
_EVENT_ITEMS = ("ID", "TIME", "DV", "MDV", "EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT")
_PRINTING = ("WRITE", "PRINT", "OPEN", "CLOSE", "REWIND", "INCLUDE NONMEM_RESERVED")
_PARAMETER = re.compile(r"(?:THETA|ETA|EPS|SIGMA)[0-9]+")
_MOST_STATEMENTS = 10_000


class Symbols:
    """A name that it cannot place stays as it is: it is refused only if Y depends on it."""

    def __init__(
        self,
        code: Iterable[Statement],
        columns: Mapping[str, str],
        parameters: Numbering,
        compartments: Compartments | None,
        abbreviated: Replacements,
        remarks: Remarks,
    ) -> None:
        self.items, self.parameters, self.abbreviated = columns, parameters, abbreviated
        self.compartments, self.remarks = compartments, remarks
        code = list(code)
        targets = [statement.target for statement in assignments(code)]
        self.variables = set(assigned(code))
        self.arrays = {target.function for target in targets if isinstance(target, Call)}
        read = [node for expr in expressions(code) for node in nodes(expr)]
        self.reads_initial = any(isinstance(n, Call) and n.function == "A_0" for n in read)
        self.columns: set[str] = set()
        """The model's names for the columns that were read."""
        self.recoded: dict[str, str] = {}
        """The variables that start as the column of their name."""
        self.prepared: dict[str, Position] = {}
        """The variables that are set once, before NONMEM goes through the data."""
        self.simulated: list[Statement] = []
        """What NONMEM runs only while it simulates."""
        self._known: dict[str, Expr] = {}
        self._record, self._count = "", 0

    def translated(self, record: str, code: Sequence[Statement]) -> tuple[Statement, ...]:
        self._record, self._known = record, {}
        return tuple(self._statements(code))

    def column(self, name: str) -> Name:
        """Another letter case keeps a column apart from a parameter or variable of its name."""
        apart = _PARAMETER.fullmatch(name) or name in RESERVED or name in self.variables
        self.columns.add(spelling := name.lower() if apart else name)
        return Name(spelling)

    def _statements(self, code: Iterable[Statement]) -> Iterator[Statement]:
        for statement in code:
            self._count += 1
            if self._count > _MOST_STATEMENTS:
                cause = f"the code has more than {_MOST_STATEMENTS:,} statements, loops written out"
                raise Refusal(cause, "Simplify the model.", statement.at)
            match statement:
                case Loop():
                    yield from self._loop(statement)
                case If():
                    yield from self._branches(statement)
                case Assign():
                    yield self._assignment(statement)
                case Call("EXIT"):
                    yield Assign(Name(EXITED), ONE, at=statement.at)
                case Call(word) if word in _PRINTING:
                    self.remarks.no_effect(word, statement.at)
                case Call(word):
                    remedy = "Nothing in a stream runs as code. Write it in assignments and IF."
                    raise Refusal(f"{word} is not supported", remedy, statement.at)

    def _assignment(self, statement: Assign) -> Assign:
        value, target = self._value(statement.value), self._target(statement.target)
        if isinstance(target, Name):
            value = call("trunc", value) if target.name in self.abbreviated.integers else value
            constant = self._constant(value)
            self._known.pop(target.name, None)
            self._known |= {} if constant is None else {target.name: Number(constant)}
        return replace(statement, target=target, value=value)

    def _branches(self, branch: If) -> Iterator[Statement]:
        condition = self._value(branch.condition)
        if isinstance(condition, Number):
            if "ICALL" in names(branch.condition) and not condition.value:
                self._set_aside(branch)
            yield from self._statements(branch.then if condition.value else branch.otherwise)
            return
        before = dict(self._known)
        then = tuple(self._statements(branch.then))
        after, self._known = self._known, before
        otherwise = tuple(self._statements(branch.otherwise))
        self._known = {name: n for name, n in self._known.items() if after.get(name) == n}
        yield If(condition, then, otherwise, at=branch.at)

    def _set_aside(self, branch: If) -> None:
        """A block for a simulation, or for before or after the estimation."""
        self.remarks.no_effect("the block for another ICALL than 2", branch.at)
        if simplified(branch.condition, {"ICALL": Number(4)}) != ZERO:
            self.simulated += flattened(branch.then)
        if any(simplified(branch.condition, {"ICALL": Number(n)}) != ZERO for n in (0, 1)):
            self.prepare(branch.then)

    def prepare(self, code: Iterable[Statement]) -> None:
        for statement in assignments(code):
            if isinstance(statement.target, Name):
                name = statement.target.name
                self.prepared[self.items.get(name, name)] = statement.at

    def _loop(self, loop: Loop) -> Iterator[Statement]:
        while goes_on := self._constant(self._value(loop.condition)):
            yield from self._statements(loop.then or [Call("an empty DO WHILE", at=loop.at)])
        if goes_on is None:
            remedy = "Only a loop that counts to a fixed number can be written out."
            raise Refusal("this DO WHILE is not supported", remedy, loop.at)

    def _constant(self, expr: Expr) -> float | None:
        if all(name in self._known for name in names(expr)):
            with suppress(Refusal):
                return number(simplified(expr, self._known))
        return None

    def _target(self, target: Expr) -> Expr:
        word = target.name if isinstance(target, Name) else getattr(target, "function", "")
        if word in (*_STEERING, "THETA", "ETA", "EPS", "ERR") and (
            isinstance(target, Call) or word in _STEERING
        ):
            raise Refusal(f"setting {word} is not supported", "Remove this line.", target.at)
        if self.compartments and self.items.get(word) in _EVENT_ITEMS:
            word = self.items[word]
        if word in self.items and word in _EVENT_ITEMS[: None if self.compartments else 4]:
            cause = f"changing the data item {word} is not supported"
            raise Refusal(cause, "Change the data, or set a variable of another name.", target.at)
        found = self._value(target)
        if isinstance(found, Call) and word == "A_0":
            return replace(found, args=(ZERO,))
        if not (isinstance(found, Name) or word == "DADT") or word in _WHILE_ESTIMATING:
            raise Refusal(f"{word} cannot be assigned", "Choose another name.", target.at)
        return found

    def _value(self, expr: Expr) -> Expr:
        found = expr
        if isinstance(expr, Name):
            found = self._name(expr.name)
        elif isinstance(expr, Call):
            found = self._element(expr) or self._function(expr)
        return replace(found, at=expr.at)

    def _name(self, name: str) -> Expr:
        item, predpp = self.items.get(name), self.compartments is not None
        if name == "T" and self._record == "DES":
            # PREDPP finds a steady state on a clock of its own, which runs from 0 to II.
            steady = call("==", self.column("SS"), 1) if "SS" in self.items else ZERO
            return call("ifelse", steady, call("tad"), Name("t"))
        if name in self.variables:
            word = name + "_" * bool(
                _PARAMETER.fullmatch(name) or name in (*RESERVED, "TIME", "DV")
            )
            self.recoded |= {word: self.column(item).name} if item else {}
            return Name(word)
        if item == "TIME":
            return self.column(ROW_TIME) if self._record in ("PK", "DES", "MIX") else Name("t")
        if item or name == "NEWIND" or (predpp and name in ("EVID", "MDV")):
            return self.column(item or name)
        if name == "TSTATE" and self._record == "PK":
            return call("previous", self.column(ROW_TIME))
        if name == "T" and self._record == "ERROR":
            return Name("t")
        return _WHILE_ESTIMATING.get(name, Name(name + "_" * bool(_PARAMETER.fullmatch(name))))

    def _element(self, element: Call) -> Expr | None:
        """An element of one of NONMEM's arrays, or of the stream's own."""
        array, at = element.function, element.at
        if array == "ERR":
            array = "EPS" if self.parameters.sigmas else "ETA"
        if array in self.parameters.counts:
            i = self._subscripts(element, array)[0]
            if not 0 < i <= self.parameters.counts[array]:
                record = {"ETA": "OMEGA", "EPS": "SIGMA"}.get(array, array)
                raise Refusal(f"{array}({i}) has no initial estimate", f"Add it to ${record}.", at)
            return Name(f"{array}{i}")
        if array in ("SIGMA", "OMEGA"):
            i, j = (self._subscripts(element, array) * 2)[:2]
            return self.parameters.element(array, i, j, at)
        if array in ("A", "A_0", "DADT") and self.compartments:
            return self._of_state(array, self._subscripts(element, "A")[0], at)
        if array == "MPAST":
            return call(">", Name("t"), Name(f"MTIME.{self._subscripts(element, array)[0]}", at=at))
        if array in self.arrays:
            word = "share" if (array, self._record) == ("P", "MIX") else array
            return Name(".".join([word, *map(str, self._subscripts(element, array))]))
        return None

    def _of_state(self, array: str, i: int, at: Position) -> Expr:
        assert self.compartments
        states = (*self.compartments.states, OUTPUT)
        if not 0 < i <= len(states) - (array != "A"):
            raise Refusal(f"{array}({i}) is not a compartment's", "Check $MODEL.", at)
        state = Name(states[i - 1], at=at)
        if array == "DADT":
            return Call("d/dt", (state,))
        if array == "A_0":
            return Name(f"{state.name}.start") if self.reads_initial else Call(state.name)
        return call("previous", state) if self._record == "PK" else state

    def _subscripts(self, element: Call, array: str) -> list[int]:
        labels = self.compartments.labels if self.compartments and array == "A" else ()
        found = []
        for arg in element.args[: limits.NESTING]:
            word = arg.name if isinstance(arg, Name) else "?"
            value: float | None = self.parameters.numbers.get((array, word))
            value = labels.index(word) + 1 if word in labels else value
            value = self._constant(self._value(arg)) if value is None else value
            if value is None or not 0 <= value < 1e6 or value % 1:
                cause = f"the subscript of {element.function} is not a fixed whole number"
                raise Refusal(cause, "Write the number, and choose among several with IF.", arg.at)
            found.append(int(value))
        return found

    def _function(self, written: Call) -> Expr:
        name, args = written.function, [self._value(arg) for arg in written.args]
        if self.abbreviated.protect and name.removeprefix("D") in ("EXP", "LOG", "LOG10", "SQRT"):
            name = "P" + name.removeprefix("D")
        if name in _OF_ONE and len(args) == 1:
            return _OF_ONE[name](*args)
        if (extreme := name.strip("D1").lower()) in ("min", "max") and 1 < len(args) < 20:
            return reduce(partial(call, extreme), args)
        if name in ("MOD", "DMOD") and len(args) == 2 and len(list(nodes(call("+", *args)))) < 500:
            return call("-", args[0], call("*", args[1], call("trunc", call("/", *args))))
        return call(name, *args)
