"""One list of statements, shared out among $PK, $DES and $ERROR, or left whole in $PRED."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from covaria.compiler.fortran.lines import OWN, GuardedLine, flat, needed, untranslated
from covaria.compiler.fortran.spelling import VERBATIM, Spelling, code_lines
from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import dependents
from covaria.compiler.model.lincmt import RateConstants, expanded, structure
from covaria.compiler.text.functions import CONSTANTS, TIME_NAMES
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import assigned, assignments, mapped, substituted

SAVED = f"{OWN}last "
"""Starts the name of a variable that keeps a value for the next row."""

_TARGETS = {
    "f": ("F{}", 1.0),
    "alag": ("ALAG{}", 0.0),
    "rate": ("R{}", 0.0),
    "dur": ("D{}", 0.0),
    "initial": ("A_0({})", 0.0),
    "d/dt": ("DADT({})", 0.0),
}
"""NONMEM's name for each, and its value where no line sets it."""
_ADVANS = {(0, 0): 1, (1, 0): 2, (0, 1): 3, (1, 1): 4, (0, 2): 11, (1, 2): 12}
"""By depots and peripheral compartments."""
_LATE = ("DES", "ERROR", "MIX")
_DIGITS = 9  # of the solver


def code_records(
    model: Model, before: Sequence[Statement], after: Sequence[Statement], spelt: Spelling
) -> Iterator[str]:
    """`before` and `after` stand around the model's own statements. The latter set Y."""
    closed = _closed_form(model)
    own = _with_plain_targets(expanded(model).statements, model.states, not closed)
    rates = _rate_constants(closed) if closed else {}
    for word, rate in rates.items():
        if isinstance(rate, Name) and rate.name.upper() == word and rate.name not in spelt.words:
            spelt.words[rate.name] = word
    constants = [Assign(Name(VERBATIM + word), rate) for word, rate in rates.items()]
    numbers: dict[str, Expr] = {name: Number(float(x)) for name, x in CONSTANTS.items()}
    lines = flat(mapped([*before, *own, *constants, *after], lambda e: substituted(e, numbers)))
    shares = {name for name in assigned(after) if name.startswith("$P(")}
    saved = {name for name in assigned(after) if name.startswith(SAVED)}
    results = set(assigned(after)) - shares - saved
    spelt.words |= {state: f"A({i})" for i, state in enumerate(model.states, 1)}
    if not model.states:
        yield from _record("PRED", needed(lines, results | saved)[0], spelt)
        yield from _mixture(lines, shares, model, spelt)
        return
    yield from _subroutines(model, closed)
    theirs = {line.target for line in lines if line.target.startswith(VERBATIM)}
    changes = {name for name in theirs if "DADT" in name}
    timed = saved - _local(lines, set(model.states))  # $PK can save what needs no state.
    others = [line for line in lines if line.target not in timed]
    local = _local(others, {*model.states, *TIME_NAMES} | results | changes)
    late = [line for line in lines if line.target in local]
    (des, in_des), (error, in_error) = needed(late, changes), needed(late, results | saved & local)
    early = theirs - results - changes - shares | (in_des | in_error) - local
    pk, in_pk = needed(lines, early | saved - local)
    if late_values := sorted((in_pk | in_des) & saved & local):
        name = late_values[0].removeprefix(SAVED)
        what = f"previous({name}) in a dose or a rate"
        raise untranslated(what, "Compute it from previous() of the states.")
    yield from _record("PK", pk, spelt)
    yield from _record("DES", des, spelt, "T") if des else ()
    yield from _record("ERROR", error, spelt)
    yield from _mixture(lines, shares, model, spelt)


def _mixture(
    lines: Sequence[GuardedLine], shares: set[str], model: Model, spelt: Spelling
) -> Iterator[str]:
    own, given = needed(lines, shares)
    if any(not spelt(name).startswith("THETA(") for name in given):
        what = "a probability of mix() that reads a covariate"
        raise untranslated(what, "Make it a function of thetas.")
    if shares:
        yield from _record("MIX", own, spelt)
        yield f"  NSPOP = {model.subpopulations}"


def _closed_form(model: Model) -> RateConstants | None:
    """The structure of a model that is linCmt() alone, with constants between its rows."""
    found = structure(model)
    changing = dependents(model.statements, set(TIME_NAMES))
    whole = found and found.states == model.states and changing.isdisjoint(found.parameters)
    return found if whole else None


def _rate_constants(closed: RateConstants) -> dict[str, Expr]:
    central = 2 if closed.absorption else 1
    rates = {"K": closed.elimination} | ({"KA": closed.absorption} if closed.absorption else {})
    for outer, (into, back) in enumerate(closed.exchanges, central + 1):
        rates |= {f"K{central}{outer}": into, f"K{outer}{central}": back}
    return rates


def _subroutines(model: Model, closed: RateConstants | None) -> Iterator[str]:
    if closed:
        yield f"$SUBROUTINES ADVAN{_ADVANS[bool(closed.absorption), len(closed.exchanges)]} TRANS1"
        return
    yield f"$SUBROUTINES ADVAN13 TOL={_DIGITS}"
    yield "$MODEL"
    for i, state in enumerate(model.states, 1):
        yield f"  COMP=(COMP{i}) ; {' '.join(state.split())}"


def _with_plain_targets(
    statements: Sequence[Statement], states: Sequence[str], rates: bool
) -> list[Statement]:
    """Each of NONMEM's own variables is set once, outside any IF."""
    targets = [s.target for s in assignments(statements) if isinstance(s.target, Call)]
    direct = [s.target for s in statements if isinstance(s, Assign)]
    first, last, names = list[Statement](), list[Statement](), dict[Expr, Name]()
    for target in dict.fromkeys([*targets, *(Call("d/dt", (Name(state),)) for state in states)]):
        (state,), (word, usual) = target.args, _TARGETS[target.function]
        assert isinstance(state, Name)
        theirs = Name(VERBATIM + word.format(states.index(state.name) + 1))
        names[target] = Name(f"{OWN}{target.function[:4]} {state.name}")
        if target.function == "d/dt" and not rates:
            continue
        if targets.count(target) == 1 and target in direct:
            names[target] = theirs
        else:
            first.append(Assign(names[target], Number(usual)))
            last.append(Assign(theirs, names[target]))
    return [*first, *_renamed(statements, names), *last]


def _renamed(statements: Sequence[Statement], names: Mapping[Expr, Name]) -> tuple[Statement, ...]:
    def one(statement: Statement) -> Statement:
        if isinstance(statement, If):
            then, otherwise = (_renamed(s, names) for s in (statement.then, statement.otherwise))
            return replace(statement, then=then, otherwise=otherwise)
        assert isinstance(statement, Assign)
        return replace(statement, target=names.get(statement.target, statement.target))

    return tuple(map(one, statements))


def _local(lines: Sequence[GuardedLine], moving: set[str]) -> set[str]:
    """The variables that $DES and $ERROR cannot take from $PK, and so work out for themselves.

    They move with the states or the time, or are set again after such a variable has read them.
    """
    local, size = set(moving), (0, 0)
    while size != (size := (len(local), len(moving))):
        read: set[str] = set()
        for line in lines:
            if line.reads & moving:
                moving.add(line.target)
            if line.target in moving or line.target in read:
                local.add(line.target)
            if line.target in local:
                read |= line.reads - {line.target}
    return local


def _record(
    name: str, lines: Sequence[GuardedLine], spelt: Spelling, time: str = "TIME"
) -> Iterator[str]:
    """A variable that an earlier record has set takes another name."""
    again = {line.target for line in lines if line.target in spelt.words} if name in _LATE else ()

    def word(variable: str) -> str:
        if variable in TIME_NAMES:
            return time
        return spelt(f"{variable} {name[:3]}" if variable in again else variable)

    yield f"${name}"
    yield from (f"  {text}" for text in code_lines(lines, word))
