"""Names, numbers and lines as Fortran."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, groupby
from operator import attrgetter

from covaria.compiler.fortran.lines import NATIVE, GuardedLine
from covaria.compiler.text.syntax import Call, Expr, Name, Number

VERBATIM = "$"
"""Starts a name that is NONMEM's own, such as $F1 or $DADT(2)."""

_LONGEST = 20
_RESERVED = re.compile(
    r"[AFGHIPTWY]|KA?|K\d+T?\d*|(S|F|R|D|ALAG|ETA|THETA|EPS|MU_|XVID|DAT|L|A_|VECTR|FUNC)\d+|S[CO]|FO"
    r"|ID|TIME|DV|MDV|EVID|AMT|RATE|SS|II|ADDL|P?CMT|CALL|CONT|DATE|DVID|CENS|DUR|LIMIT|DROP|SKIP"
    r"|(C?I?|N|E)(PRED|W?RES)I?|NPDE?|OBJI|THETA|ETA|EPS|ERR|OMEGA|SIGMA|COM|DADT|DA|DP|DT|IR|GG|HH"
    r"|ICALL|NEWIND|NEWL2|N?EVENT|EVTREC|NVNT|INDXS|IDEF|IREV|NETAS|CALLFL|COMACT|COMSAV|F_FLAG"
    r"|[XT]SCALE|MIX(NUM|EST|P)|NSPOP|M(TIME|NOW|NEXT|PAST|TDIFF)|DOS(TIM|REC)|TSTATE|A_0(FLG)?|I_SS"
    r"|N[ID]REC|I?REP|NREP|Y(LO|UP)|CT(LO|UP)|IF|THEN|ELSE(IF)?|END(IF|DO)?|DO|WHILE|EXIT|RETURN"
    r"|WRITE|PRINT|[DP]?(EXP|LOG|LOG10|SQRT|SIN|COS|TAN|ABS|INT|MIN|MAX|MOD)|A(SIN|COS|TAN)|PHI|GAMLN"
)
_LEVELS = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 3}
_COMPARISONS = {"==": "EQ", "!=": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}


@dataclass
class Spelling:
    """Gives each name a word of its own, which NM-TRAN allows and gives no meaning."""

    words: dict[str, str] = field(default_factory=dict)

    def __call__(self, name: str) -> str:
        if name not in self.words:
            self.words[name] = name[1:] if name.startswith(VERBATIM) else self._free(name)
        return self.words[name]

    def _free(self, name: str) -> str:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().upper()
        stem = "_".join(re.findall("[A-Z0-9]+", plain))
        stem = (stem if stem[:1].isalpha() else f"X{stem}")[:_LONGEST]
        taken = set(self.words.values())
        words = (f"{stem[: _LONGEST - 5]}_V{i}" if i else stem for i in count())
        return next(word for word in words if word not in taken and not _RESERVED.fullmatch(word))


def number_text(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0").upper()


def code_lines(lines: Iterable[GuardedLine], spelt: Callable[[str], str]) -> Iterator[str]:
    """Neighbours share their IF. A variable that NONMEM's name was given to needs no copy."""
    for guard, group in groupby(lines, attrgetter("guard")):
        sides = [(spelt(line.target), _text(line.value, spelt, 0)) for line in group]
        texts = [f"{target} = {value}" for target, value in sides if target != value]
        tests = ".AND.".join(
            f".{_COMPARISONS[test.function]}.".join(_text(side, spelt, 0) for side in test.args)
            for test in guard
        )
        if tests and texts[1:]:
            yield from (f"IF ({tests}) THEN", *(f"  {text}" for text in texts), "ENDIF")
        else:
            yield from (f"IF ({tests}) {text}" if tests else text for text in texts)


def _text(expr: Expr, spelt: Callable[[str], str], least: int) -> str:
    """In brackets if it binds less tightly than `least`. No sign may follow an operator."""
    match expr:
        case Name(name):
            return spelt(name)
        case Number(value):
            text, level = number_text(value), 1 if value < 0 else 4
        case Call("-", (operand,)):
            text, level = "-" + _text(operand, spelt, 2), 1
        case Call("^", (base, power)):
            text, level = f"{_text(base, spelt, 4)}**{_text(power, spelt, 4)}", 3
        case Call(symbol, (left, right)) if symbol in _LEVELS:
            level = _LEVELS[symbol]
            joint = f" {symbol} " if level == 1 else symbol
            text = _text(left, spelt, level) + joint + _text(right, spelt, level + 1)
        case _:
            assert isinstance(expr, Call)
            return f"{NATIVE[expr.function]}({','.join(_text(a, spelt, 0) for a in expr.args)})"
    return text if level >= least else f"({text})"


def comment(text: str) -> str:
    """On one line. A final & would join the next line to it."""
    return " ".join(text.split()).rstrip("& ")
