"""$INPUT and $DATA as the settings of a `data` block."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.nonmem.code import operator
from covaria.compiler.nonmem.parser import Option, number, options, unquoted, words
from covaria.compiler.nonmem.records import Record, Remarks
from covaria.compiler.settings.data import DROP
from covaria.compiler.text.constants import literal
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import chained

_DATES = ("DATE", "DAT1", "DAT2", "DAT3")
_RESERVED = (
    *("ID", "L2", "DV", "MDV", "TIME", "EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT", "PCMT"),
    *("CALL", "CONT", *_DATES),
)
_OF_PREDPP = ("CALL", "CONT", "XVID1")
_UNSUPPORTED = ("RAW_", "MRG_", "RPT_", "REPL_")
"""Data items that change how NONMEM goes through the rows."""
_IDLE = ("WIDE", "NOWIDE", "REWIND", "NOREWIND", "NOOPEN", "NOFDATACSV", "FDATACSV", "CHECKOUT")
_VALUED = ("IGNORE", "ACCEPT", "NULL", "TRANSLATE", "LRECL", "LAST20")
_CONDITION = re.compile(
    r"""([A-Z]\w*) *(\.(?:EQN?|NEN?|[LG][TE])\.|[=/]=|[<>]=?|=| ) *("[^"]*"|'[^']*'|[^ ,]+)[ ,]*""",
    re.IGNORECASE | re.ASCII,
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[ED][+-]?[0-9]+)?", re.IGNORECASE)
_DIVISION = re.compile(r"(TIME|II)/([0-9]{1,9}(?:\.([0-9]{0,12}))?)(?:/([0-9]{1,2}))?")
_MOST_CONDITIONS = 100  # as in NM-TRAN


@dataclass(frozen=True)
class InputItems:
    """The data items of $INPUT."""

    columns: tuple[str, ...]
    """As the `columns` setting lists them."""
    kept: dict[str, str]
    """The column that each label and synonym stands for."""
    dropped: dict[str, str]


def read_items(records: Sequence[Record], predpp: bool) -> InputItems:
    written = [({o.name.upper(), o.value.upper()} - {""}, o) for o in words(records)]
    kept: dict[str, str] = {}
    for labels, option in written:
        if labels.isdisjoint({"DROP", "SKIP"}):
            name = _item_name(labels, option, predpp)
            if name in kept.values():
                remedy = f"Rename one, or write {name}=DROP."
                raise Refusal(f"$INPUT has two items called {name}", remedy, option.at)
            kept |= dict.fromkeys([*labels, name], name)
    columns, dropped = [], dict[str, str]()
    for labels, _ in written:
        name = min(labels - {"DROP", "SKIP"}, default="")
        if labels == {name} or (name and labels <= kept.keys()):
            columns.append(kept[name])
        elif name and name not in kept and name not in dropped:
            columns.append(f"{name}={DROP}")
            dropped[name] = name
        else:
            columns.append(DROP)
    return InputItems(tuple(columns), kept, dropped)


def _item_name(labels: set[str], option: Option, predpp: bool) -> str:
    for label in labels.intersection((*_UNSUPPORTED, *_OF_PREDPP * predpp)):
        remedy = f"If the model does not depend on it, write {label}=DROP."
        raise Refusal(f"the data item {label} is not supported", remedy, option.at)
    if "L1" in labels:
        return "ID"
    return next((label for label in _RESERVED if label in labels), option.name.upper())


def data_settings(
    records: Sequence[Record], items: InputItems, remarks: Remarks
) -> dict[str, Expr]:
    written = list(words(records))
    if not written or written[0].value:
        raise Refusal("$DATA names no file", "Write its name first.", records[0].at)
    file = unquoted(written[0].name).replace("\\", "/")
    settings: dict[str, Expr] = {"file": Text(file), "columns": literal(items.columns)}
    lists: dict[str, list[Expr]] = {"IGNORE": [], "ACCEPT": []}
    for option in options(written[1:], "DATA", (*_IDLE, "BLANKOK"), _VALUED):
        if option.name in lists and option.value.startswith("("):
            lists[option.name] += _conditions(option, items)
        elif option.name == "IGNORE" and len(option.value) == 1:
            settings["comment"] = Text(option.value)
        elif option.name == "TRANSLATE":
            settings["translate"] = literal(dict(_divisions(option)))
        elif option.name in lists or (option.name == "NULL" and option.value not in "0. +-"):
            remedy = "Write IGNORE=@, a list such as IGNORE=(BLQ.EQ.1), or NULL=0."
            raise Refusal(f"{option} is not supported", remedy, option.at)
        else:
            remarks.no_effect(f"$DATA {option}", option.at)
    ignored, accepted = lists["IGNORE"], lists["ACCEPT"]
    if len(ignored) + len(accepted) > _MOST_CONDITIONS:
        cause = f"$DATA has more than {_MOST_CONDITIONS} conditions"
        raise Refusal(cause, "Mark the rows in a column.", records[0].at)
    if conditions := ignored + [Call("!", (chained("||", accepted),)) for _ in accepted[:1]]:
        settings["leaveOut"] = chained("||", conditions)
    return settings


def _conditions(option: Option, items: InputItems) -> Iterator[Expr]:
    """.EQ. and .NE. compare text, so that 1.0 is not 1. All others compare numbers."""
    rest, at = " ".join(option.value[1:-1].split()), option.at
    while rest:
        found = _CONDITION.match(rest)
        if not found:
            remedy = "Write conditions such as (BLQ.EQ.1, TIME.GT.24). Any one of them suffices."
            raise Refusal(f"{rest[:40]} is not a condition", remedy, at)
        label, word, value = found[1].upper(), found[2].upper(), unquoted(found[3])
        column = items.kept.get(label) or items.dropped.get(label)
        if column is None:
            remedy = nearest(label, items.kept) + "Name a data item."
            raise Refusal(f"{label} is not in $INPUT", remedy, at)
        if re.search(r"\.(?:AND|OR)\.", value.upper()):
            remedy = "Separate conditions by commas. For AND, negate them in the opposite list."
            raise Refusal(f"{option.name} cannot join conditions with {value}", remedy, at)
        symbol = "==" if word in "= " else operator(word)
        as_text = symbol in ("==", "!=") and not word.endswith("N.")
        right = Text(value) if as_text else _number(value, at)
        yield Call(symbol, (Name(column, at=at), right), at=at)
        rest = rest[found.end() :]


def _number(text: str, at: Position) -> Number:
    if not _NUMBER.fullmatch(text):
        raise Refusal(f"{text[:40]} is not a number", "Compare text with .EQ. or .NE.", at)
    return Number(number(text, at))


def _divisions(option: Option) -> Iterator[tuple[str, tuple[float, float]]]:
    for part in option.value.upper().strip("()").replace(",", " ").split():
        found = _DIVISION.fullmatch(part)
        if not found or not float(found[2]):
            raise Refusal(f"{option} is not supported", "Write TRANSLATE=(TIME/24).", option.at)
        yield found[1], (float(found[2]), min(int(found[4] or len(found[3] or "")) or 2, 12))
