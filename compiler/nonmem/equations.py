"""A stream's abbreviated code as one `model` block."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.dependence import dependents
from covaria.compiler.nonmem.algebra import call
from covaria.compiler.nonmem.carrying import with_first_values
from covaria.compiler.nonmem.code import VERBATIM, read_code
from covaria.compiler.nonmem.compartments import Compartments
from covaria.compiler.nonmem.liveness import folded, needed, own_reads
from covaria.compiler.nonmem.parameters import Numbering
from covaria.compiler.nonmem.predpp import Predpp, calling_flag, on_observations, parts, remembered
from covaria.compiler.nonmem.records import Record, Remarks, named
from covaria.compiler.nonmem.replacements import Replacements
from covaria.compiler.nonmem.residual import F_FLAG, Residual, Y, endpoint, flag_values
from covaria.compiler.nonmem.symbols import EXITED, Symbols
from covaria.compiler.settings.data import ROW_DV
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    carried,
    expressions,
    flattened,
    names,
    nodes,
)

_CODE = ("INFN", "MIX", "PK", "DES", "ERROR", "PRED")
_PARAMETER = re.compile(r"(?:THETA|ETA|EPS|SIGMA)[0-9.]+")
_MOST_SUBPOPULATIONS = 20


class Translator:
    def __init__(
        self,
        records: Sequence[Record],
        columns: Mapping[str, str],
        parameters: Numbering,
        compartments: Compartments | None,
        remarks: Remarks,
    ) -> None:
        self.parameters, self.remarks = parameters, remarks
        self.at = _check_records(records, compartments)
        replaced = Replacements(named(records, "ABBREVIATED"), columns, remarks)
        written = {name: read_code(named(records, name), replaced) for name in _CODE}
        every = [statement for name in _CODE[1:] for statement in written[name]]
        self.symbols = Symbols(every, columns, parameters, compartments, replaced, remarks)
        self._initialise(written.pop("INFN"))
        self.code = {name: self.symbols.translated(name, code) for name, code in written.items()}
        self.predpp = compartments and Predpp(
            compartments, self.symbols, self.code["PK"], parts(sum(self.code.values(), ()))
        )
        self.states = self.predpp.states if self.predpp else ()
        self.statements: tuple[Statement, ...] = ()
        self.used: set[str] = set()
        """The parameters that the block reads."""
        self.interaction = False
        """Whether the variance depends on an eta."""
        self.has_likelihood = False
        self.undrawn: Refusal | None = None

    def block(self, flag: int, wanted: Collection[str], constants: Mapping[str, float]) -> Block:
        """`flag` says what Y is throughout, if it is not 0."""
        values = self.parameters.switched_off | {n: Number(v) for n, v in constants.items()}
        results = [Y.name, EXITED, *[F_FLAG.name] * (not flag), *wanted]
        live = self._live(self.code["ERROR"], results, values)
        if calling_flag(self.code["ERROR"]) == 0 and (kept := carried(expressions(live))):
            error = on_observations(self.code["ERROR"], kept, self.symbols.column("EVID"))
            live = self._live(tuple(error), results, values)
        if calling_flag(self.code["ERROR"]) == 1:
            raise Refusal("CALLFL=1 in $ERROR is not supported", "Remove it.", self.at)
        self._check(live)
        flags = {float(flag)} if flag else flag_values(live)
        residual = Residual(live, self.parameters, "L2" in self.symbols.items)
        terms = residual.error_terms() if 0 in flags else []
        tail: list[Statement] = [endpoint(terms, flags, self.at)]
        if EXITED in assigned(live):
            tail.insert(0, If(Name(EXITED), (Assign(Y, call("log", -1)),)))
        self.statements = needed([*self._with_dv(residual.statements), *tail], wanted)
        read = {name for expr in expressions(self.statements) for name in names(expr)}
        self.used = set(filter(_PARAMETER.fullmatch, read))
        self.interaction = self._is_random([*terms, *[Y] * ("prop" in _functions(terms))])
        self.has_likelihood = flags != {0}
        self.undrawn = self._undrawn(residual.curved)
        self._remark_on_unused()
        return Block("model", self.statements, at=self.at)

    @property
    def etas(self) -> set[str]:
        return {name for name in self.used if name.startswith("ETA")}

    def _is_random(self, read: Sequence[Expr]) -> bool:
        random = {*self.etas, *self.states} if self.etas else set()
        random |= dependents(self.statements, random)
        return any(name in random for expr in read for name in names(expr))

    def _undrawn(self, curved: Position | None) -> Refusal | None:
        read = {*assigned(self.statements), *self.symbols.items}
        for line in self.symbols.simulated:
            draws = isinstance(line, Call) and line.function.startswith("CALL SIM")
            if isinstance(line, Assign):
                draws = bool(read.intersection(assigned([line]))) or "ETA" in _functions(
                    [line.target]
                )
            if draws:
                remedy = "Remove the block. For censoring, use --loq."
                return Refusal("code that runs at ICALL 4 is not supported", remedy, line.at)
        if not curved:
            return None
        cause = "NONMEM would draw from a Y that is not linear in EPS, which is not supported"
        return Refusal(cause, "Simulate LOG(F) + EPS(1), or F*(1+EPS(1)).", curved)

    def _initialise(self, code: Sequence[Statement]) -> None:
        """$INFN runs before and after the estimation. Only what it leaves behind can matter."""
        for statement in code:
            if statement != Call(VERBATIM) and "ICALL" not in own_reads(statement):
                self.symbols.prepare([statement])
            else:
                self.symbols.translated("INFN", [statement])

    def _live(
        self, error: Sequence[Statement], results: Sequence[str], values: Mapping[str, Expr]
    ) -> tuple[Statement, ...]:
        body = self.predpp.statements(self.code["DES"], error) if self.predpp else self.code["PRED"]
        recoded = [Assign(Name(name), Name(item)) for name, item in self.symbols.recoded.items()]
        code = [*recoded, *self._mixture(), *body]
        if Y.name not in assigned(code):
            raise Refusal("the code never sets Y", "Set it in $ERROR or $PRED.", self.at)
        random = [*filter(re.compile("E(TA|PS)[0-9]+").fullmatch, _read(code)), *self.states]
        end = Call("results", tuple(map(Name, results)))
        code = list(with_first_values([*code, end], random, [Y.name, F_FLAG.name, EXITED]))
        return needed(list(folded(code[:-1], values)), results)

    def _mixture(self) -> Iterator[Statement]:
        code = self.code["MIX"]
        sizes = [s.value for s in assignments(code) if s.target == Name("NSPOP")]
        match sizes:
            case [] if not code:
                pass
            case [Number(size)] if size in range(1, _MOST_SUBPOPULATIONS + 1):
                at = code[0].at
                pairs = [(Number(i), Name(f"share.{i}", at=at)) for i in range(1, int(size) + 1)]
                value = Call("mix", sum(pairs, ())[:-1], at=at) if size > 1 else sizes[0]
                yield from (*code, Assign(Name("MIXNUM"), value, at=at))
            case _:
                remedy = f"Set it once, to a number up to {_MOST_SUBPOPULATIONS}."
                raise Refusal("$MIX needs a fixed NSPOP", remedy, code[0].at)

    def _with_dv(self, statements: Sequence[Statement]) -> Sequence[Statement]:
        """The model's DV belongs to an observation. Code that remembers needs that of any row."""
        if "DV" not in _read(statements):
            return statements
        if carried(expressions(statements)) or "DV" in _read(self.code["PK"] + self.code["DES"]):
            return tuple(folded(statements, {"DV": Name(ROW_DV)}))
        return statements

    def _check(self, live: Sequence[Statement]) -> None:
        variables, kept = set(assigned(live)), carried(expressions(live))
        known = {"t", *variables, *self.symbols.columns, *self.states}
        for name, at in self.symbols.prepared.items():
            if name in (*kept, *self.symbols.items.values()) or name in _read(live) - known:
                cause = f"setting {name} in $INFN, or at ICALL 0 or 1, is not supported"
                raise Refusal(cause, "Set it for every record, or in the data.", at)
        for node in (node for expr in expressions(live) for node in nodes(expr)):
            if isinstance(node, Name) and node.name not in known:
                if not _PARAMETER.fullmatch(node.name):
                    remedy = nearest(node.name, known) + "Set it, or list it in $INPUT."
                    raise Refusal(f"{node.name} is not defined, or not supported", remedy, node.at)
            elif isinstance(node, Call) and node.function.isupper():
                remedy = "Write the formula out; for an estimated OMEGA, with a theta."
                raise Refusal(f"{node.function}() is not supported", remedy, node.at)
        des = self.code["DES"]
        moving = dependents(des, {"t", *self.states}).intersection(kept)
        for name in sorted((remembered(des, self.states) & variables) | moving):
            at = next(s.at for s in assignments(des) if s.target == Name(name))
            cause = f"$DES keeps {name} from one of the solver's steps to the next"
            raise Refusal(cause, "Set it at the top of $DES, or make it a compartment.", at)

    def _remark_on_unused(self) -> None:
        variables = set(assigned(self.statements))
        for name, code in self.code.items():
            idle = [v for v in dict.fromkeys(assigned(code)) if v not in variables]
            if idle := [v for v in idle if v not in ("CALLFL", "NSPOP", F_FLAG.name)]:
                what = f"{', '.join(idle)} in ${name}, on which Y does not depend"
                self.remarks.no_effect(what, code[0].at)


def _read(statements: Sequence[Statement]) -> set[str]:
    return {name for statement in flattened(statements) for name in own_reads(statement)}


def _functions(calls: Sequence[Expr]) -> set[str]:
    return {term.function for term in calls if isinstance(term, Call)}


def _check_records(records: Sequence[Record], compartments: Compartments | None) -> Position:
    """That the code is in $PRED, or else goes with an ADVAN. Returns where Y is computed."""
    for record in named(records, *(["PRED"] if compartments else ["PK", "DES", "ERROR"])):
        cause = f"${record.name} {'cannot go with' if compartments else 'needs'} an ADVAN"
        raise Refusal(cause, "Use $SUBROUTINES, $PK and $ERROR together, or $PRED.", record.at)
    for record in named(records, "ERROR", "PRED"):
        return record.at
    raise Refusal("the stream has no $PRED or $ERROR", "Add one that sets Y.", records[0].at)
