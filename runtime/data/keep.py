"""The `keep` filter, evaluated over whole columns. As in R, NaN stands for an unknown truth."""

from collections.abc import Callable, Collection

import numpy as np

from covaria.compiler.constants import evaluate, items, number, numbers
from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.functions import CONSTANTS, FUNCTIONS
from covaria.compiler.printer import expression_text
from covaria.compiler.syntax import Call, Expr, Name, Number, Text
from covaria.compiler.walk import names
from covaria.runtime.data import values
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.sheet import Sheet, listed
from covaria.runtime.data.table import Flags, Floats


def _compared(test: np.ufunc) -> Callable[[Floats, Floats], Floats]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


def _and(a: Floats, b: Floats) -> Floats:
    return np.where((a == 0) | (b == 0), 0.0, np.abs(np.sign(a * b)))


def _not(a: Floats) -> Floats:
    return np.where(np.isnan(a), np.nan, a == 0)


_CALLS: dict[tuple[str, int], Callable[..., Floats]] = {
    ("+", 2): np.add,
    ("-", 1): np.negative,
    ("-", 2): np.subtract,
    ("*", 2): np.multiply,
    ("/", 2): np.divide,
    ("^", 2): np.power,
    ("%%", 2): np.mod,
    ("<", 2): _compared(np.less),
    ("<=", 2): _compared(np.less_equal),
    (">", 2): _compared(np.greater),
    (">=", 2): _compared(np.greater_equal),
    ("==", 2): _compared(np.equal),
    ("!=", 2): _compared(np.not_equal),
    ("!", 1): _not,
    ("&&", 2): _and,
    ("||", 2): lambda a, b: _not(_and(_not(a), _not(b))),
    ("ifelse", 3): lambda c, a, b: np.where(np.isnan(c), np.nan, np.where(c != 0, a, b)),
    **{(name, 1): getattr(np, name) for name in ("abs", "ceil", "exp", "floor", "log", "log10")},
    **{(name, 1): getattr(np, name) for name in ("round", "sqrt")},
}


def kept(sheet: Sheet, keep: Expr, token: float | None, faults: Faults) -> Sheet:
    """The rows that meet the condition. A row for which it is unknown is a fault."""
    own = Faults()
    with np.errstate(all="ignore"):
        truth = np.broadcast_to(_Filter(sheet, token, own).value(keep), len(sheet))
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
    def __init__(self, sheet: Sheet, token: float | None, faults: Faults) -> None:
        self.sheet, self.token, self.faults = sheet, token, faults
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
            case Call(function, args, ()) if (function, len(args)) in _CALLS:
                return _CALLS[function, len(args)](*map(self.value, args))
        functions = ", ".join(sorted({name for name, _ in _CALLS} & FUNCTIONS.keys()))
        remedy = f"Use comparisons, &, |, !, %in%, arithmetic, is.na, {functions}."
        raise Refusal(f"keep does not support {expression_text(expr)}", remedy, expr.at)

    def key(self, name: Name) -> str:
        if name.name.lower() not in self.sheet.columns:
            known = self.sheet.names
            remedy = f"{nearest(name.name, known)}Text goes in quotes. The columns are "
            cause = f"keep names {name.name}, which is not a column of {self.sheet.file}"
            raise Refusal(cause, f"{remedy}{listed(known, 30)}.", name.at)
        return name.name.lower()

    def missing(self, key: str) -> Flags:
        column = self.sheet.columns[key]
        return column.missing | values.coded(column, self.token)

    def numbers(self, key: str) -> Floats:
        if key not in self.read:
            found = values.numbers(self.sheet, key, self.faults, finite=False)
            self.read[key] = np.where(self.missing(key), np.nan, found)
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
