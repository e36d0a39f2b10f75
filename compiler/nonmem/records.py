"""A control stream as its records, and the problem among them that is run."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.text.decoding import lines_of

READ = (
    *("PROBLEM", "INPUT", "DATA", "SUBROUTINES", "MODEL", "ABBREVIATED", "PK", "DES", "ERROR"),
    *("PRED", "MIX", "INFN", "THETA", "OMEGA", "SIGMA", "ESTIMATION", "COVARIANCE", "SIMULATION"),
    *("PRIOR", "THETAP", "THETAPV", "OMEGAP", "OMEGAPD", "SIGMAP", "SIGMAPD", "NONPARAMETRIC"),
)
IDLE = (
    *("TABLE", "SCATTERPLOT", "SIZES", "TOL", "WARNINGS", "DEFAULT", "ANNEAL", "ETAS", "PHIS"),
    *("CONTR", "SUPER", "FORMAT"),
)
"""They steer NONMEM's printing or numerics."""
_OWN_VALUES = "Write the values in $THETA, $OMEGA and $SIGMA, or give --start FILE.ext."
_REMOVE = "Write the model without it."
REFUSED = {
    "MSFI": f"It reads one of NONMEM's own files. {_OWN_VALUES}",
    "CHAIN": f"It draws or reads other starting values. {_OWN_VALUES}",
    "INCLUDE": "A stream may read no file but its data. Paste that file's lines here.",
    "AES": "Solve the equilibrium by hand, and write it in $DES.",
    "AESINITIAL": "Solve the equilibrium by hand, and write it in $DES.",
    "THETAI": "Transform the thetas in the model's code.",
    "THETAR": "Transform the thetas in the model's code.",
    "LEVEL": "Etas can vary between subjects and between occasions only.",
    "DESIGN": "To judge a design, write a simulation study.",
    **dict.fromkeys(("BIND", "INDEX", "OMIT", "RCOV", "RCOVI", "TTDF"), _REMOVE),
    **dict.fromkeys(("OLKJDF", "SLKJDF", "OVARF", "SVARF"), _REMOVE),
}
_KNOWN = (*READ, *IDLE, *REFUSED)
_SYNONYMS = {"INFILE": "DATA", "SUBS": "SUBROUTINES", "THTA": "THETA", "INPT": "INPUT"}
_SYNONYMS |= {"ESTM": "ESTIMATION", "ESTIMATE": "ESTIMATION", "COVR": "COVARIANCE"}
_SYNONYMS |= {"SIML": "SIMULATION", "SIMULATE": "SIMULATION", "THI": "THETAI", "THR": "THETAR"}
_SYNONYMS |= {"SCATTERS": "SCATTERPLOT", "SCATTERGRAMS": "SCATTERPLOT", "TABLES": "TABLE"}
_SYNONYMS |= {"THETAS": "THETA", "OMEGAS": "OMEGA", "SIGMAS": "SIGMA", "ERRORS": "ERROR"}

_OPENING = re.compile(r"\s*\$([A-Za-z]*)")
_BEFORE_COMMENT = re.compile(r"""(?:[^;'"]|'[^' ]*'|"[^"]*"|['"])*""")


class Line(NamedTuple):
    text: str
    """Without its comment. A record's name is blanked, so that columns stay in place."""
    comment: str
    at: Position


@dataclass(frozen=True)
class Record:
    name: str
    lines: tuple[Line, ...]

    @property
    def at(self) -> Position:
        return self.lines[0].at


@dataclass
class Remarks:
    """What a user should know of how a stream was read."""

    notes: list[str] = field(default_factory=list)
    """Where a run differs from NONMEM's. Every run says so."""
    idle: list[tuple[int, str]] = field(default_factory=list)
    """What has no effect, with its line. `check` lists it."""

    def no_effect(self, what: str, at: Position) -> None:
        self.idle.append((at.line, what))


def is_stream(text: str) -> bool:
    """Whether a line starts with a record's name, which no line of a spec can."""
    return bool(re.search(r"(?im)(?:^|\r)[ \t\ufeff]*\$(?:PRO|INP|DAT|PK\b|PRED\b|THE)", text))


def listed_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def full_name(word: str, names: Collection[str], shortest: int = 3) -> str | None:
    """NM-TRAN takes the start of a name for the name. The first that fits wins."""
    word = word.upper()
    if word in names:
        return word
    return next((n for n in names if len(word) >= shortest and n.startswith(word)), None)


def split(text: str, file: str = "") -> list[Record]:
    found: list[tuple[str, list[Line]]] = []
    for number, source in enumerate(lines_of(text), 1):
        at, line = Position(file, number, 0, source), source.replace("\x1a", " ")
        if opening := _OPENING.match(line):
            found.append((_record_name(opening[1], at), []))
            line = " " * opening.end() + line[opening.end() :]
        code = _BEFORE_COMMENT.match(line)
        assert code
        if found:
            comment = " ".join(line[code.end() :].strip("; \t").split())
            found[-1][1].append(Line(code[0], comment, at))
        elif code[0].strip():
            remedy = "Start the stream with $PROBLEM, and a comment with a semicolon."
            raise Refusal("this text stands before the first record", remedy, at)
    return [Record(name, tuple(lines)) for name, lines in found]


def first_problem(records: Sequence[Record], remarks: Remarks) -> list[Record]:
    starts = [i for i, record in enumerate(records) if record.name == "PROBLEM"]
    if later := starts[1:]:
        lines = ", ".join(str(records[i].at.line) for i in later[:10])
        remarks.notes.append(f"Only the first $PROBLEM is run, and none from line {lines}.")
    problem = list(records[: later[0]] if later else records)
    for record in problem:
        if record.name in REFUSED:
            raise Refusal(f"${record.name} is not supported", REFUSED[record.name], record.at)
        if record.name in IDLE:
            remarks.no_effect(f"${record.name}", record.at)
        if record.name == "NONPARAMETRIC":
            remarks.notes.append(f"$NONPARAMETRIC on line {record.at.line} is not run.")
    return problem


def named(records: Iterable[Record], *names: str) -> list[Record]:
    return [record for record in records if record.name in names]


def _record_name(word: str, at: Position) -> str:
    name = full_name(word, (*_KNOWN, *_SYNONYMS))
    if name is None:
        remedy = nearest(word, _KNOWN) + "A line that starts with $ opens a record."
        raise Refusal(f"${word} is not a record of NONMEM", remedy, at)
    return _SYNONYMS.get(name, name)
