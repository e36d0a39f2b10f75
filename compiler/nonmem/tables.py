"""What the $TABLE records ask for."""

import re
from collections.abc import Container, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from covaria.compiler.errors import Refusal
from covaria.compiler.nonmem.parser import unquoted
from covaria.compiler.nonmem.records import Record, full_name, named

APPENDED = ("DV", "PRED", "RES", "WRES")
_FLAGS = (
    *("NOPRINT", "PRINT", "ONEHEADER", "ONEHEADERALL", "ONEHEADERPERFILE", "NOHEADER", "NOTITLE"),
    *("NOLABEL", "NOAPPEND", "APPEND", "FIRSTONLY", "FIRSTRECORDONLY", "FIRSTRECONLY", "LASTONLY"),
    *("FIRSTLASTONLY", "FORWARD", "NOFORWARD", "CONDITIONAL", "UNCONDITIONAL", "OMITTED"),
)
_VALUED = (
    *("FILE", "FORMAT", "LFORMAT", "RFORMAT", "IDFORMAT", "ESAMPLE", "SEED", "CLOCKSEED", "NOSUB"),
    *("RANMETHOD", "VARCALC", "NPDTYPE", "INTERPTYPE", "PARAFILE", "FIXEDETAS"),
)
_UNSUPPORTED = ("BY", "EXCLUDE_BY", "WRESCHOL")
_WORD = r"""(?:"[^"]*"|'[^']*'|\([^()]*\)|[^\s,=()])+"""
_OPTION = re.compile(rf"({_WORD})(?:\s*=\s*(,?{_WORD}))?")
_FORMAT = re.compile(r"([SQT,])(?:1P)?([EFG])([0-9]{1,2})\.([0-9]{1,2})(?:E[0-9])?(?::[0-9]+)?")


class TableRecord(NamedTuple):
    file: str
    """Without its folder."""
    items: tuple[tuple[str, str], ...]
    """Each label, and the item under it. Either side of `A=B` may be the item."""
    flags: frozenset[str]
    separator: str
    number: str
    """The format of a number, as Python writes it."""

    def given(self, known: Container[str]) -> list[tuple[str, str]]:
        return [
            pair[::-1] if pair[1] not in known and pair[0] in known else pair for pair in self.items
        ]


def read_tables(records: Sequence[Record], etas: int) -> Iterator[TableRecord]:
    """Those that go to a file."""
    for record in named(records, "TABLE"):
        items, flags, values = list[tuple[str, str]](), set[str](), dict[str, str]()
        pending = _OPTION.findall(" ".join(line.text for line in record.lines))[::-1]
        while pending:
            word, value = pending.pop()
            word = word.upper()
            if word in _UNSUPPORTED:
                raise Refusal(f"{word} in $TABLE is not supported", "Remove it.", record.at)
            if option := full_name(word, _VALUED, shortest=3 if value else 20):
                values[option] = unquoted(value or (pending.pop()[0] if pending else ""))
            elif not value and (flag := full_name(word, _FLAGS, shortest=5)):
                flags.add(flag)
            else:
                items += [(value.upper() or label, item) for label, item in _items(word, etas)]
        if "NOAPPEND" not in flags:
            items = [item for item in items if item[1] not in APPENDED[1:]]
            items += [(item, item) for item in APPENDED]
        form = _FORMAT.fullmatch(values.get("FORMAT", "s1PE11.4").upper())
        if not form:
            remedy = "Write one such as FORMAT=s1PE11.4 or FORMAT=,F12.4."
            raise Refusal(f"FORMAT={values['FORMAT']} is not supported", remedy, record.at)
        if values.get("FILE") and "OMITTED" not in flags:
            separator = {"S": " ", "T": "\t"}.get(form[1], ",")
            number = f"{form[3] * (form[1] != 'Q')}.{form[4]}{form[2]}"
            file = PureWindowsPath(values["FILE"]).name
            yield TableRecord(file, tuple(items), frozenset(flags), separator, number)


def _items(word: str, etas: int) -> list[tuple[str, str]]:
    """ETA(1) is ETA1, and ETAS(1:LAST) all of them."""
    found = re.fullmatch(r"ETAS?\(([0-9:, ]*(?:LAST)? *)\)", word)
    if not found:
        return [(word, word)]
    numbers: list[int] = []
    for part in found[1].replace("LAST", str(etas)).split(","):
        ends = [min(int(end[:9]), etas + 1) for end in re.findall("[0-9]+", part)]
        numbers += range(ends[0], ends[-1] + 1) if ends else []
    return [(f"ETA{n}" if n < 10 else f"ET{n}", f"ETA{n}") for n in numbers]
