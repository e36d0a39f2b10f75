"""What PREDPP does around $PK, $DES and $ERROR, as statements of one model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from covaria.compiler.errors import Refusal
from covaria.compiler.model.dependence import dependents
from covaria.compiler.nonmem.algebra import ONE, ZERO, call, total
from covaria.compiler.nonmem.compartments import OUTPUT, Compartments, rates
from covaria.compiler.nonmem.liveness import own_reads
from covaria.compiler.nonmem.symbols import Symbols
from covaria.compiler.settings.data import ROW_CMT, ROW_TIME
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    compartments,
    expressions,
    flattened,
    mapped,
    nodes,
    substituted,
)

_OF_DOSES = {"F": "f", "ALAG": "alag", "R": "rate", "D": "dur"}


class Predpp:
    def __init__(
        self, given: Compartments, symbols: Symbols, pk: Sequence[Statement], others: set[Expr]
    ) -> None:
        """`others` holds every part of every expression in the code."""
        self.given, self.symbols, self.pk = given, symbols, pk
        self.defined, outside = set(assigned(pk)), len(given.states) + 1
        self.chooses = bool({"CMT", "PCMT"} & symbols.items.keys())
        """Whether the data say which compartment is observed."""
        hinted = self._parameter("S0", "F0", "FO", f"S{outside}", f"F{outside}") is not None
        hinted |= Call("==", (Name("CMT"), Number(outside))) in others
        has_output = Name(OUTPUT) in others or (self.chooses and hinted)
        self.states = (*given.states, *[OUTPUT] * has_output)

    def statements(self, des: Sequence[Statement], error: Sequence[Statement]) -> list[Statement]:
        if bool(des) != self.given.differential:
            cause = f"ADVAN{self.given.advan} {'takes no' if des else 'needs'} $DES"
            raise Refusal(cause, "Differential equations go with ADVAN6, 8 or 13.", self.given.at)
        middle = [*self._called(), *self._dosing(), *self._rates(des), *self._prediction()]
        order = [Call("cmt", (Name(state),)) for state in self.states]
        if tuple(compartments(middle)) == self.states:
            order = []
        return [*order, *middle, *error]

    def _parameter(self, *synonyms: str) -> Name | None:
        return next((Name(name) for name in synonyms if name in self.defined), None)

    def _called(self) -> Iterator[Statement]:
        """$PK. Where CALLFL skips a record, it sees the columns of its last call."""
        flag = calling_flag(self.pk)
        read = {name for statement in flattened(self.pk) for name in own_reads(statement)}
        held = {name: Name(f"{name}.held") for name in sorted(read & self.symbols.columns)}
        if flag not in (0, 1) or not held:
            yield from self.pk
            return
        due = call("!=", self.symbols.column("NEWIND"), 2)
        if flag == 0:
            time = self.symbols.column(ROW_TIME)
            due = call("||", due, call("!=", time, call("previous", time)))
        yield If(due, tuple(Assign(copy, Name(name)) for name, copy in held.items()))
        yield from mapped(self.pk, lambda expr: substituted(expr, held))

    def _dosing(self) -> Iterator[Assign]:
        for i, state in enumerate(self.given.states, 1):
            for prefix, function in _OF_DOSES.items():
                if name := self._parameter(f"{prefix}{i}"):
                    at = next(s.at for s in assignments(self.pk) if s.target == name)
                    if prefix in "RD" and "RATE" not in self.symbols.items:
                        self.symbols.remarks.no_effect(f"{name.name}, as there is no RATE", at)
                    else:
                        yield Assign(Call(function, (Name(state),), at=at), name, at=at)
            if start := self._parameter(f"{state}.start"):
                yield Assign(Call(state, (ZERO,)), start)

    def _rates(self, des: Sequence[Statement]) -> Iterator[Statement]:
        states, at = self.given.states, self.given.at
        targets = [Call("d/dt", (Name(state),), at=at) for state in states]
        if des:
            always = {statement.target for statement in des if isinstance(statement, Assign)}
            yield from (Assign(target, ZERO, at=at) for target in targets if target not in always)
            yield from des
            leaving = call("-", total(targets))
        else:
            flows = self.given.flows(self.defined)
            yield from (Assign(*p, at=at) for p in zip(targets, rates(flows, states), strict=True))
            leaving = total(
                call("*", k, Name(states[i - 1])) for (i, j), k in flows.items() if not j
            )
        if OUTPUT in self.states:
            share = self._parameter("F0", "FO", f"F{len(self.states)}") or ONE
            yield Assign(Call("d/dt", (Name(OUTPUT),), at=at), call("*", share, leaving), at=at)

    def _prediction(self) -> Iterator[Statement]:
        """F: the amount in the row's compartment, over that compartment's scale."""

        def scaled(i: int) -> Assign:
            state = self.states[i - 1]
            synonyms = {"central": ["SC"], OUTPUT: ["S0"]}.get(state, [])
            value = call("/", Name(state), self._parameter(f"S{i}", *synonyms) or ONE)
            return Assign(Name("F"), value, at=self.given.at)

        yield scaled(self.given.observed)
        if not self.chooses:
            return
        for i in range(1, len(self.states) + 1):
            if i != self.given.observed:
                yield If(call("==", self.symbols.column(ROW_CMT), i), (scaled(i),))


def calling_flag(code: Iterable[Statement]) -> float:
    values = [s.value for s in assignments(code) if s.target == Name("CALLFL")]
    return values[-1].value if values and isinstance(values[-1], Number) else -1


def on_observations(
    code: Iterable[Statement], kept: Iterable[str], evid: Expr
) -> Iterator[Statement]:
    """$ERROR under CALLFL=0: on other records it leaves these carried variables alone."""
    for statement in code:
        match statement:
            case Assign(Name(name)) if name in kept:
                yield If(call("==", evid, 0), (statement,), at=statement.at)
            case If(_, then, otherwise):
                then, otherwise = (tuple(on_observations(b, kept, evid)) for b in (then, otherwise))
                yield replace(statement, then=then, otherwise=otherwise)
            case _:
                yield statement


def remembered(des: Sequence[Statement], states: Iterable[str]) -> set[str]:
    """The variables in which $DES would keep a value from one solver step to the next."""
    moving, seen, found = dependents(des, {"t", *states}), set[str](), set[str]()
    for statement in flattened(des):
        found |= (own_reads(statement) & moving) - seen
        seen.update(assigned([statement] if isinstance(statement, Assign) else []))
    return found


def parts(code: Iterable[Statement]) -> set[Expr]:
    """The names in code, and its comparisons of one with a number."""
    found = (node for expr in expressions(code) for node in nodes(expr))
    return {n for n in found if not (isinstance(n, Call) and Call in map(type, n.args))}
