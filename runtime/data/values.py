"""A column read as numbers or as levels, with the faults that either reading can have."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from covaria.compiler.errors import nearest
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.sheet import NUMBER, Column, Sheet, listed
from covaria.runtime.data.table import Flags, Floats, Integers

MISSING_LIKE = r"^(?i:n[./]?a\.?|nan|null|<na>|#[a-z/0]+[!?]?|\?+|-+)$"
MISSING_CODES = (-99.0, -999.0, -9999.0)
_OTHER_CODES = (-9, -66, -77, -88, -96, -97, -98, -666, -777, -888, -996, -997, -998)
_TRUE, _FALSE = "^(?i:true)$", "^(?i:false)$"
_ADVICE = {
    r"(?i)^[<>]|b[lq]o?[lq]|lo[qd]": "For a value beyond a limit of quantification, put the limit "
    "in DV and 1 (below) or -1 (above) in a column CENS, or leave DV empty.",
    r"^[+-]?[\d.,' ]*[.,' ]\d+$": "Write numbers with one kind of decimal mark, and with no "
    "separator of thousands.",
    "": "Write a number, or for a missing value nothing, . or NA. "
    "Start a line that is not data with #.",
}


def numbers(sheet: Sheet, key: str, faults: Faults, *, finite: bool = True) -> Floats:
    """NaN where a value is missing or at fault. TRUE is 1 and FALSE is 0."""
    column = sheet.columns[key]
    values, text = column.numbers, column.is_text
    if text.any():
        true, false = (column.where(column.matching(word)) for word in (_TRUE, _FALSE))
        if (true | false | column.missing).all():
            return np.where(column.missing, np.nan, true)
        refuse_text(sheet, key, text, faults)
    if finite and np.isinf(column.cell_numbers).any():
        cause = f"{column.name} is {{}}, which is not finite"
        faults.rows(sheet, np.isinf(values), key, cause, _ADVICE[""])
        values[np.isinf(values)] = np.nan
    return values


def refuse_codes(sheet: Sheet, key: str, found: Floats, faults: Faults) -> None:
    """A code for a missing value, unless measurements lie around it: within a factor of two."""
    if not (found < 0).any():
        return
    negative = np.unique(found[(found < 0) & (found != sheet.relation_token)])
    measured = negative[~np.isin(negative, (*MISSING_CODES, *_OTHER_CODES))]
    codes = [c for c in MISSING_CODES if not ((measured > 2 * c) & (measured < c / 2)).any()]
    coded = np.isin(found, np.intersect1d(codes, negative) if measured.size else negative)
    if coded.any() and key not in sheet.without_codes:
        column = sheet.columns[key]
        cause = (
            f"{column.name} is {{}}, far from its other values, which looks like a missing value"
        )
        remedy = f"Set missingToken <- {found[coded][0]:g} in the data block."
        if column.token is not None:
            remedy = f"Write every missing value as {column.token:g}, the missingToken."
        faults.rows(sheet, coded, key, cause, remedy)


def refuse_text(sheet: Sheet, key: str, rows: Flags, faults: Faults) -> None:
    column = sheet.columns[key]
    first = column.cell(int(rows.argmax()))[:100]
    remedy = next(advice for pattern, advice in _ADVICE.items() if re.search(pattern, first))
    faults.rows(sheet, rows, key, f'{column.name} is "{{}}", where a number belongs', remedy)


def levels(sheet: Sheet, key: str, faults: Faults) -> tuple[tuple[str, ...], Integers]:
    """Levels that differ only in case or spacing may be one group or two, so they are faults."""
    column = sheet.columns[key]
    names, index = column.levels()
    counts = np.bincount(index + 1, minlength=len(names) + 1)[1:]
    usual: dict[str, int] = {}
    for level in np.argsort(-counts, kind="stable").tolist():
        usual.setdefault(folded(names[level]), level)
    if len(usual) < len(names):
        meant = np.array([*(usual[folded(name)] for name in names), -1])[index]

        def cause(row: int) -> str:
            other = sheet.lines[(index == meant[row]).argmax()]
            return (
                f'{column.name} is "{names[index[row]]}" here and "{names[meant[row]]}" on line '
                f"{other}, which differ only in case, spacing or punctuation"
            )

        remedy = "Spell one group in one way, and two groups in clearly different ways."
        faults.rows(sheet, meant != index, key, cause, remedy)
    return names, index


def folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def holding(column: Column, text: str) -> Flags:
    """The rows that hold this text. In a column of numbers, "1" is also found as 1.0."""
    text = unicodedata.normalize("NFC", text)
    rows = column.where(np.array([cell == text for cell in column.texts]) & bool(text))
    if not rows.any() and re.fullmatch(NUMBER, text) and not column.is_text.any():
        return np.equal(column.numbers, float(text))
    return rows


def unknown_level(column: Column, text: str) -> tuple[str, str]:
    """The cause and the way out, for text that is compared with a column that never holds it."""
    known: Sequence[str] = column.levels()[0]
    remedy = f"{nearest(text, known[:1000])}Its values are {listed(known) or 'all missing'}."
    remedy += f" {na_advice(column.name)}" * (text == "NA")
    return f'{column.name} is never "{text}" in the data', remedy


def na_advice(name: str) -> str:
    return f'NA is read as missing. If it is a level, set naLevel <- "{name}" in the data block.'
