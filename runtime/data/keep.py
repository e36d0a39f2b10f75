"""The `keep` filter, evaluated over whole columns. As in R, NaN stands for an unknown truth."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.constants import evaluate, items, number, numbers
from covaria.compiler.text.functions import CONSTANTS, is_plain
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import names
from covaria.runtime.data import values
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.sheet import Sheet, listed
from covaria.runtime.data.table import Flags, Floats


def _and(a: Floats, b: Floats) -> Floats:
    return np.where((a == 0) | (b == 0), 0.0, np.abs(np.sign(a * b)))


def _not(a: Floats) -> Floats:
    return _applied("!", a)


def _applied(function: str, *args: Floats) -> Floats:
    """A function of the model language, which is unknown where any argument is."""
    named = {str(i): arg for i, arg in enumerate(args)}
    result = evaluate_arrays(Call(function, tuple(map(Name, named))), named)
    return np.where(np.isnan(np.broadcast_arrays(*args)).any(axis=0), np.nan, result)


_LENIENT: dict[str, Callable[..., Floats]] = {
    "&&": _and,
    "||": lambda a, b: _not(_and(_not(a), _not(b))),
    "ifelse": lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test != 0, a, b)),
}
"""Calls that can be known although an argument is not."""


def kept(sheet: Sheet, keep: Expr, faults: Faults) -> Sheet:
    """The rows that meet the condition. A row for which it is unknown is a fault."""
    own = Faults()
    with np.errstate(all="ignore"):
        truth = np.broadcast_to(_Filter(sheet, own).value(keep), len(sheet))
    text = expression_text(keep)
    if not own:
        used = [name for name in names(keep) if name.lower() in sheet.columns] or [""]
        remedy = (
            f"Say what a missing value means, as in keep <- is.na({used[0]}) | {text}. "
            "Start a line that is not data with #."
        )
        cause = f"keep cannot tell whether {text}, because a value is missing"
        own.rows(sheet, np.isnan(truth), used[0].lower(), cause, remedy)
    faults.extend(own)
    meets = np.abs(truth) > 0
    if not meets.any():
        faults.add(f"no row meets keep <- {text}", "Loosen the condition.", keep.at)
        faults.refuse()
    return sheet.without(~meets, f"does not meet keep <- {text}")


class _Filter:
    def __init__(self, sheet: Sheet, faults: Faults) -> None:
        self.sheet, self.faults = sheet, faults
        self.read: dict[str, Floats] = {}
        self.checked: set[str] = set()

    def value(self, expr: Expr) -> Floats:
        match expr:
            case Name(name) if name not in CONSTANTS and name != "Inf":
                return self.numbers(self.key(expr))
            case Number() | Name():
                return np.array(number(expr))
            case Call("==", (Name() as name, Text(text)) | (Text(text), Name() as name)):
                return self.among(name, [text])
            case Call("!=", (Name() as name, Text(text)) | (Text(text), Name() as name)):
                return _not(self.among(name, [text]))
            case Call("%in%", (left, right)):
                return self.member(left, right)
            case Call("is.na", (Name() as name,)):
                return self.missing(self.key(name)).astype(float)
            case Call(function, args) if is_plain(expr):
                return _LENIENT.get(function, partial(_applied, function))(*map(self.value, args))
        remedy = "Use comparisons, &, |, !, %in%, is.na() and the arithmetic of a model."
        raise Refusal(f"keep does not support {expression_text(expr)}", remedy, expr.at)

    def key(self, name: Name) -> str:
        if name.name.lower() not in self.sheet.columns:
            known = self.sheet.names
            remedy = f"{nearest(name.name, known)}Text goes in quotes. The columns are "
            cause = f"keep names {name.name}, which is not a column of {self.sheet.file}"
            raise Refusal(cause, f"{remedy}{listed(known, 30)}.", name.at)
        return name.name.lower()

    def missing(self, key: str) -> Flags:
        return self.sheet.columns[key].missing

    def numbers(self, key: str) -> Floats:
        if key not in self.read:
            self.read[key] = values.numbers(self.sheet, key, self.faults, finite=False)
        return self.read[key]

    def member(self, left: Expr, right: Expr) -> Floats:
        choices = items(evaluate(right))
        texts = [choice for choice in choices if isinstance(choice, str)]
        if texts and len(texts) == len(choices) and isinstance(left, Name):
            return self.among(left, texts)
        found = self.value(left)
        return np.where(np.isnan(found), np.nan, np.isin(found, numbers(right)))

    def among(self, name: Name, texts: Collection[str]) -> Floats:
        key = self.key(name)
        column = self.sheet.columns[key]
        if key not in self.checked:
            self.checked.add(key)
            values.levels(self.sheet, key, self.faults)
        found = np.zeros(len(self.sheet), bool)
        for text in texts:
            rows = values.holding(column, text)
            if not rows.any():
                raise Refusal(*values.unknown_level(column, text), name.at)
            found |= rows
        return np.where(self.missing(key), np.nan, found)
