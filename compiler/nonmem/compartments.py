"""$SUBROUTINES and $MODEL: the compartments of an ADVAN, and the flows between them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.algebra import call, total
from covaria.compiler.nonmem.code import read_code
from covaria.compiler.nonmem.parser import options, unquoted, words
from covaria.compiler.nonmem.records import Line, Record, Remarks, full_name, named
from covaria.compiler.text.functions import FUNCTIONS, RESERVED
from covaria.compiler.text.syntax import Assign, Expr, Name
from covaria.compiler.text.walk import assignments, names, substituted

Flows = dict[tuple[int, int], Expr]
"""The rate constant from one compartment to another, both from 1. To 0 is to the outside."""

OUTPUT = "output"
_BUILT_IN = {1: (0, 0), 2: (1, 0), 3: (0, 1), 4: (1, 1), 10: (0, 0), 11: (0, 2), 12: (1, 2)}
"""How many depots and peripheral compartments each ADVAN has."""
_LINEAR, _DIFFERENTIAL = (5, 7), (6, 8, 9, 13, 14, 15, 18)
_ATTRIBUTES = ("INITIALOFF", "NOOFF", "NODOSE", "DEFOBSERVATION", "DEFDOSE")
_ATTRIBUTES_OF_AES = ("EQUILIBRIUM", "EXCLUDE")
_FROM_ROOTS = "OUT=ALPHA*BETA/FROM1 TO1=ALPHA+BETA-FROM1-OUT"
_TRANS = {
    (0, 1): "OUT=K",
    (0, 2): "OUT=CL/V",
    (1, 1): "OUT=K TO1=K{c}{p} FROM1=K{p}{c}",
    (1, 3): "OUT=CL/V TO1=Q/V FROM1=Q/(VSS-V)",
    (1, 4): "OUT=CL/V{c} TO1=Q/V{c} FROM1=Q/V{p}",
    (1, 5): "FROM1=(AOB*BETA+ALPHA)/(AOB+1) " + _FROM_ROOTS,
    (1, 6): "FROM1=K{p}{c} " + _FROM_ROOTS,
    (2, 1): "OUT=K TO1=K{c}{p} FROM1=K{p}{c} TO2=K{c}{q} FROM2=K{q}{c}",
    (2, 4): "OUT=CL/V{c} TO1=Q{p}/V{c} FROM1=Q{p}/V{p} TO2=Q{q}/V{c} FROM2=Q{q}/V{q}",
    (2, 6): "FROM1=K{p}{c} FROM2=K{q}{c} OUT=ALPHA*BETA*GAMMA/(FROM1*FROM2) "
    "TO1=(FROM1-ALPHA)*(FROM1-BETA)*(FROM1-GAMMA)/(FROM1*(FROM2-FROM1)) "
    "TO2=(FROM2-ALPHA)*(FROM2-BETA)*(FROM2-GAMMA)/(FROM2*(FROM1-FROM2))",
}
"""By peripheral compartments and TRANS: the rate constants out of the central compartment (number
c), and to and from the peripheral ones (p and q)."""


@dataclass(frozen=True)
class Compartments:
    advan: int
    trans: int
    states: tuple[str, ...]
    labels: tuple[str, ...]
    """The names that $MODEL gives, which the code may write in place of numbers."""
    dosed: int
    observed: int
    """The default compartments, from 1."""
    off: tuple[str, ...]
    """Those that are off at first."""
    at: Position

    @property
    def differential(self) -> bool:
        return self.advan in _DIFFERENTIAL

    def flows(self, defined: Collection[str]) -> Flows:
        """Of an ADVAN without $DES, given the variables of $PK."""
        if self.advan in _LINEAR:
            return dict(self._named_flows(defined))
        depots, peripherals = _BUILT_IN[self.advan]
        central, places = depots + 1, {"OUT": (depots + 1, 0)}
        for i in range(1, peripherals + 1):
            places |= {f"TO{i}": (central, central + i), f"FROM{i}": (central + i, central)}
        text = "OUT=VM/(KM+A)" if self.advan == 10 else _TRANS[peripherals, self.trans]
        found = _formulas(text.format(c=central, p=central + 1, q=central + 2), self.at)
        flows: Flows = {(1, 2): Name("KA", at=self.at)} if depots else {}
        flows |= {place: found[name] for name, place in places.items()}
        needed = {name for rate in flows.values() for name in names(rate)} - {"A"}
        if missing := ", ".join(sorted(needed.difference(defined))):
            cause = f"ADVAN{self.advan} TRANS{self.trans} needs {missing}, which $PK does not set"
            raise Refusal(cause, "Set it, or choose the TRANS that fits.", self.at)
        return {key: substituted(rate, {"A": Name("central")}) for key, rate in flows.items()}

    def _named_flows(self, defined: Collection[str]) -> Iterator[tuple[tuple[int, int], Expr]]:
        size = len(self.states)
        meanings: dict[str, list[tuple[int, int]]] = {}
        for i, j, joint in product(range(1, size + 1), range(size + 2), ("", "T")):
            if i != j and (name := f"K{i}{joint}{j}") in defined:
                meanings.setdefault(name, []).append((i, j % (size + 1)))
        for name, places in meanings.items():
            if places[1:]:
                remedy = "Put T between the two numbers, as in K1T12."
                raise Refusal(f"{name} can mean two rate constants", remedy, self.at)
            yield places[0], Name(name, at=self.at)


def rates(flows: Flows, states: Sequence[str]) -> list[Expr]:
    moved = {(i, j): call("*", rate, Name(states[i - 1])) for (i, j), rate in flows.items()}
    found = []
    for here in range(1, len(states) + 1):
        net = total(amount for (_, j), amount in moved.items() if j == here)
        for amount in (amount for (i, _), amount in moved.items() if i == here):
            net = call("-", net, amount)
        found.append(net)
    return found


def _formulas(text: str, at: Position) -> dict[str, Expr]:
    found: dict[str, Expr] = {}
    record = Record("PK", tuple(Line(formula, "", at) for formula in text.split()))
    for statement in assignments(read_code([record], lambda line: line.text)):
        assert isinstance(statement, Assign) and isinstance(statement.target, Name)
        found[statement.target.name] = substituted(statement.value, found)
    return found


def read_compartments(records: Sequence[Record], remarks: Remarks) -> Compartments | None:
    """None for a model in $PRED."""
    chosen = _subroutines(named(records, "SUBROUTINES"), remarks)
    if "ADVAN" not in chosen:
        return None
    (advan, at), trans = chosen["ADVAN"], chosen.get("TRANS", (1,))[0]
    if advan not in (*_BUILT_IN, *_LINEAR, *_DIFFERENTIAL):
        raise Refusal(f"ADVAN{advan} is not supported", "Write the model for ADVAN13.", at)
    depots, peripherals = _BUILT_IN.get(advan, (0, 0))
    if (peripherals, trans) not in _TRANS or (trans > 1 and advan not in (1, 2, 3, 4, 11, 12)):
        raise Refusal(f"ADVAN{advan} has no TRANS{trans}", "Choose another.", at)
    if advan not in _BUILT_IN:
        return _declared(named(records, "MODEL"), advan, at, remarks)
    outer = ["peripheral"] if peripherals == 1 else [f"peripheral{i}" for i in (1, 2)]
    states = (*["depot"] * depots, "central", *outer[:peripherals])
    return Compartments(advan, trans, states, (), 1, depots + 1, (), at)


def _subroutines(records: Sequence[Record], remarks: Remarks) -> dict[str, tuple[int, Position]]:
    chosen = {}
    for line in (line for record in records for line in record.lines):
        text = re.sub(r"\b(?:ADVAN|TRANS|SUB\w*)\s*=\s*(?=[AT])", "", line.text.upper())
        for name, value in re.findall(r"([^\s,=0-9]+)\s*=?\s*([0-9]+|(?<=[=])\S+)?", text):
            if (whole := full_name(name, ("ADVAN", "TRANS"))) and re.fullmatch("[0-9]+", value):
                chosen[whole] = int(value[:9]), line.at
            elif name in ("TOL", "ATOL", "SSTOL", "SSATOL", "TOLC", "ATOLC", "SS", "DP", "DOUBLE"):
                if not re.fullmatch("[0-9]*", value):
                    raise _own_subroutine(name, line.at)
                remarks.no_effect(f"$SUBROUTINES {name}={value}".rstrip("="), line.at)
            else:
                raise _own_subroutine(name, line.at)
    return chosen


def _own_subroutine(name: str, at: Position) -> Refusal:
    remedy = "Nothing in a stream runs as code. Write the model in abbreviated code."
    return Refusal(f"the user subroutine {name} is not supported", remedy, at)


def _declared(
    records: Sequence[Record], advan: int, at: Position, remarks: Remarks
) -> Compartments:
    given: list[tuple[str, set[str]]] = []
    size, counts = 0, ("NCOMPARTMENTS", "NCM", "NCOMPS")
    valued = ("COMPARTMENT", *counts, "NPARAMETERS", "NPARAMS")
    for option in options(words(records), "MODEL", ["COMPARTMENT"], valued):
        if option.name == "COMPARTMENT":
            given.append(_compartment(option.value, option.at))
        elif option.name in counts and option.value.isdecimal():
            size = int(option.value[:9])
        else:
            remarks.no_effect(f"$MODEL {option}", option.at)
    size = max(size, len(given))
    if not 0 < size < limits.STATES:
        cause = f"ADVAN{advan} needs a $MODEL of 1 to {limits.STATES - 1} compartments"
        raise Refusal(cause, "List them: $MODEL COMP=(DEPOT) COMP=(CENTRAL).", at)
    given += [("", set())] * (size - len(given))
    labels, states = tuple(label for label, _ in given), list[str]()
    for i, label in enumerate(labels, 1):
        word = label.lower()
        free = word not in (*states, *RESERVED, *FUNCTIONS, OUTPUT, "if", "else", "function", "f")
        usable = re.fullmatch(r"(?!comp\d)[a-z][a-z0-9_]*", word) and free
        states.append(word if usable else f"comp{i}")

    def default(attribute: str, label: str, unfit: str = "") -> int:
        fit = [(i, *entry) for i, entry in enumerate(given, 1) if unfit not in entry[1]]
        marked = [i for i, _, attributes in fit if attribute in attributes]
        return [*marked, *(i for i, name, _ in fit if name == label), *(f[0] for f in fit), 1][0]

    dosed, observed = default("DEFDOSE", "DEPOT", "NODOSE"), default("DEFOBSERVATION", "CENTRAL")
    off = tuple(s for s, (_, marks) in zip(states, given, strict=True) if "INITIALOFF" in marks)
    return Compartments(advan, 1, tuple(states), labels, dosed, observed, off, at)


def _compartment(text: str, at: Position) -> tuple[str, set[str]]:
    label, attributes = "", set()
    for word in re.findall(r""""[^"]*"|'[^']*'|[^\s,()]+""", text.upper()):
        attribute = full_name(word, (*_ATTRIBUTES, *_ATTRIBUTES_OF_AES), shortest=4)
        if attribute in _ATTRIBUTES_OF_AES:
            raise Refusal(f"{attribute} compartments are not supported", "Use $DES alone.", at)
        if attribute:
            attributes.add(attribute)
        else:
            label = label or unquoted(word)
    return label, attributes
