"""The columns that a model or a search reads, with gaps filled from the subject's other rows."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from covaria.compiler.errors import NOWHERE, Position, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.text.syntax import Call, Expr, Name, Text
from covaria.compiler.text.walk import expressions
from covaria.runtime.data import values
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.rows import Rows
from covaria.runtime.data.sheet import Column, Sheet
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import Covariate, Floats

_MOST_CODES = 8
"""A column with text and more distinct numbers than this is a measurement with a mistake in it."""


@dataclass
class Use:
    """How a column is used."""

    name: str
    user: str = "which the search tests"
    required: bool = False
    """Every subject needs a value."""
    numeric: bool = False
    texts: dict[str, Position] = field(default_factory=dict)
    """What it is compared with."""
    at: Position = NOWHERE


def uses(model: Model, searched: Iterable[str]) -> dict[str, Use]:
    """By lower-case name."""
    found = {name.lower(): Use(name) for name in searched}
    read = {name: Use(name, "which the model uses", required=True) for name in model.covariates}
    for expr in [*expressions(model.statements), *model.observed]:
        _note(expr, read)
    found |= {name.lower(): use for name, use in read.items()}
    for name in filter(None, (block.occasion for block in model.omegas)):
        found.setdefault(name.lower(), Use(name, "which holds the occasions")).required = True
    return found


def _note(expr: Expr, read: dict[str, Use]) -> None:
    match expr:
        case Name(name) if name in read:
            read[name].numeric = True
            read[name].at = expr.at if read[name].at == NOWHERE else read[name].at
        case Call("is.na", (Name(name),)) if name in read:
            read[name].required = False
        case Call("==" | "!=", (Name(name), Text() as t)):
            read[name].texts.setdefault(t.value, expr.at)
        case Call("%in%", (Name(name), Call("c", (Text(), *_) as texts))):
            read[name].texts |= {t.value: expr.at for t in texts if isinstance(t, Text)}
        case Call(_, args):
            for arg in args:
                _note(arg, read)


def check_present(
    sheet: Sheet, model: Model, wanted: Iterable[Use], faults: Faults, every_level: bool
) -> None:
    """That the columns exist and hold what they are compared with, in kept rows or others.

    A group that is simulated need not have `every_level`.
    """
    for use in wanted:
        column = sheet.columns.get(use.name.lower())
        if column is None:
            known = [*sheet.names, *model.start] if use.numeric else sheet.names
            remedy = nearest(use.name, known).strip() or "Add it, or correct the name."
            place = f" on line {use.at.line} of {use.at.file}" if use.at.file else ""
            faults.absent(sheet, use.name, use.user + place, remedy)
            continue
        for text, at in use.texts.items():
            if values.holding(column, text).any():
                continue
            cause, remedy = values.unknown_level(column, text)
            if every_level or _spelt_otherwise(column, text):
                faults.add(cause, remedy, at)
            else:
                logging.getLogger("covaria").warning(f"Note: {cause}.")


def _spelt_otherwise(column: Column, level: str) -> bool:
    """Whether the column may hold this level in another case, by its initial, or as a number."""
    word = values.folded(level)
    if not column.is_text.any():
        return not word.replace(".", "", 1).isdigit()
    pairs = (sorted([word, values.folded(text)], key=len) for text in column.levels()[0])
    # Roman numerals and codes such as G1 also start with one another.
    return any(
        short == long or (short == long[:1] and len(long) > 3 and long.isalpha())
        for short, long in pairs
    )


def read_column(sheet: Sheet, use: Use, faults: Faults) -> Covariate:
    """Numbers, or levels if it holds text and is not used as a number. Gaps remain."""
    key = use.name.lower()
    column = sheet.columns[key]
    text = column.is_text
    if use.numeric or not text.any():
        found = values.numbers(sheet, key, faults)
        values.refuse_codes(sheet, key, found, faults)
        return Covariate(column.name, found)
    if _is_measurement(column):
        values.refuse_text(sheet, key, text, faults)
    else:
        cause = f'{column.name} is "{{}}", which may be a level or a missing value'
        remedy = "For a missing value write nothing, . or NA. Give a level a plainer name."
        vague = column.matching(values.MISSING_LIKE) & ~column.matching("^NA$")
        vague |= np.isin(column.cell_numbers, values.MISSING_CODES)
        vague_rows = column.where(vague & ~column.blank)
        faults.rows(sheet, vague_rows, key, cause, f"{remedy} Declare a number as missingToken.")
    levels, index = values.levels(sheet, key, faults)
    return Covariate(column.name, np.where(index < 0, np.nan, index), levels)


def _is_measurement(column: Column) -> bool:
    cells = np.flatnonzero(np.bincount(column.codes))
    found = column.cell_numbers[cells]
    numeric = len({*found[~np.isnan(found)].tolist()})
    texts = {column.texts[cell] for cell in cells[np.isnan(found)]}
    return column.name.lower() != "id" and numeric > max(_MOST_CODES, len(texts))


def read_covariate(rows: Rows, use: Use, backward: bool) -> Covariate:
    own = Faults()
    covariate = read_column(rows.sheet, use, own)
    rows.faults.extend(own)
    gaps = np.isnan(covariate.values)
    if own or not gaps.any():
        return covariate
    if use.required:
        subjects, name = rows.subjects, covariate.name
        remedy = (
            f"Give it on one of the subject's rows, leave the subject out with keep, "
            f"or say what stands in for it in the model: ifelse(is.na({use.name}), ...)."
        ) + f" {values.na_advice(name)}" * bool(covariate.levels)
        rows.refuse(
            subjects.first_rows(~subjects.any(~gaps)),
            name.lower(),
            lambda row: f"subject {subjects.name_at(row)} has no {name}, {use.user}",
            remedy,
        )
    found = filled(covariate.values, rows.subjects, backward)
    return Covariate(covariate.name, found, covariate.levels, gaps)


def filled(found: Floats, subjects: Subjects, backward: bool = False) -> Floats:
    """Gaps take the last value, or with `backward` the next; those at an end take the other."""
    rows, known = np.arange(found.size), ~np.isnan(found)
    last = np.append(subjects.first[1:], True)
    earlier = found[np.maximum.accumulate(np.where(known | subjects.first, rows, 0))]
    later = found[np.minimum.accumulate(np.where(known | last, rows, found.size)[::-1])[::-1]]
    first, second = (later, earlier) if backward else (earlier, later)
    return np.where(np.isnan(first), second, first)
