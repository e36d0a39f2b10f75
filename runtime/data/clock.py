"""TIME as numbers, or from clock times and dates as hours since the subject's first row."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache

import numpy as np
import pyarrow as pa

from covaria.runtime.data.faults import Faults
from covaria.runtime.data.sheet import Column, Sheet, to_numpy
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import Floats
from covaria.runtime.data.values import numbers

# NONMEM tells the order of day, month and year by the column's name.
DATE_COLUMNS = {"date": None, "dat1": "dmy", "dat2": "ymd", "dat3": "ydm"}
_HOUR, _DAY = 3_600_000, 86_400_000  # in milliseconds, which floats add without rounding
_NUMERIC = {"dmy": "%d %m %y", "mdy": "%m %d %y", "ymd": "%y %m %d", "ydm": "%y %d %m"}
_NAMED = ("%d %b %y", "%b %d %y", "%d %B %y", "%B %d %y", "%Y %b %d", "%Y %B %d")
_CLOCK = re.compile(
    r"(?:(?P<date>.{6,30}?)[T :,]+)??(?P<hour>\d{1,5}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)
_DATE_LIKE = r"^\w+[-/. ]\w+[-/., ]+\w+$|^[0-9]{1,2}[A-Za-z]{3}[0-9]{2,4}$"
_FORMS = "Write all times in one way: as 8.5, as 08:30, or as 2024-03-31 08:30."


def read_time(
    sheet: Sheet, subjects: Subjects, order: str | None, faults: Faults
) -> tuple[Floats, bool]:
    """Each row's time, and whether it was worked out from clock times or dates."""
    column = sheet.columns["time"]
    dated = next((key for key in DATE_COLUMNS if key in sheet.columns), None)
    faults.rows(sheet, column.missing, "time", "TIME is missing", "Give every row its time.")
    if (moment := _iso_stamps(column)) is not None:
        return (moment - subjects.at_start(moment)) / _HOUR, True
    text = column.is_text
    if not text.any() or column.where(column.matching(f":|{_DATE_LIKE}")).mean() < 0.5:
        time = numbers(sheet, "time", faults)
        if dated:
            _check_elapsed(sheet, dated, time, subjects, faults)
        return time, False
    dates, of_day, zoned = zip(*map(_parts, column.texts), strict=True)
    moment = np.array(of_day).take(column.codes)
    has_date, has_zone = column.where(np.array(dates, bool)), column.where(np.array(zoned))
    if has_date.mean() >= 0.5:
        days = _days(sheet, "time", dates, order, faults)
        odd = np.isnan(moment) | ~has_date
    else:
        days, odd = np.zeros(len(sheet)), np.isnan(moment) | has_date
        if dated:
            days = day_numbers(sheet, dated, DATE_COLUMNS[dated] or order, faults)
    for form in (has_zone, column.where(column.matching(":"))):
        odd |= form != (form.mean() >= 0.5)
    cause = 'TIME is "{}", which is not a clock time like the others'
    faults.rows(sheet, odd & ~column.missing, "time", cause, _FORMS)
    moment = np.where(odd, np.nan, moment + days * _DAY)
    return (moment - subjects.at_start(moment)) / _HOUR, True


def _iso_stamps(column: Column) -> Floats | None:
    """Milliseconds, if all cells are ISO stamps without a zone. Arrow is ten times quicker."""
    if ":" not in column.cell(0) or not column.matching(":").all():
        return None
    try:
        microseconds = column.cells.cast(pa.timestamp("us")).cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return np.asarray(np.round(to_numpy(microseconds) / 1000)).take(column.codes)


def _parts(text: str) -> tuple[str, float, bool]:
    """The date, the milliseconds since its midnight in UTC, and whether a zone was given."""
    if re.match(r"-\d+:", text):  # a length of time, before the dose
        return "", -_parts(text[1:])[1], False
    found = _CLOCK.fullmatch(text)
    if not found:
        return (text, 0.0, False) if re.search(_DATE_LIKE, text) else ("", np.nan, False)
    hour, minute = int(found["hour"]), int(found["minute"])
    if hour > (12 if found["half"] else 24 if found["date"] else hour):
        return "", np.nan, False
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    if found["sign"]:
        ahead = 60 * int(found["zone_hour"]) + int(found["zone_minute"] or 0)
        minute -= ahead if found["sign"] == "+" else -ahead
    seconds = 3600 * hour + 60 * minute + float((found["second"] or "0").replace(",", "."))
    return found["date"] or "", round(1000 * seconds), bool(found["zone"])


def day_numbers(sheet: Sheet, key: str, order: str | None, faults: Faults) -> Floats:
    column = sheet.columns[key]
    cause = f"{column.name} is missing beside a clock time"
    faults.rows(sheet, column.missing, key, cause, "Give every row its date.")
    if (column.where(column.matching(r"^-?[0-9]{1,5}(?:\.0+)?$")) | column.missing).all():
        return column.numbers  # a count of days
    return _days(sheet, key, _dates(column), order, faults)


def _dates(column: Column) -> list[str]:
    """A date column's cells, less the midnight that Excel and pandas add."""
    return [re.sub(r"[T ]00:00(:00(\.0+)?)?Z?$", "", text) for text in column.texts]


def _days(
    sheet: Sheet, key: str, dates: Sequence[str], order: str | None, faults: Faults
) -> Floats:
    """Each row's day number, in the one order of day, month and year that fits every date."""
    column = sheet.columns[key]
    distinct = {text: i for i, text in enumerate(dict.fromkeys(dates))}
    index = np.array([distinct[text] for text in dates]).take(column.codes)
    readings = [
        np.array([_day(text, each) for text in distinct]).take(index)
        for each in ([order] if order else ["dmy", "mdy", "ymd"])
    ]
    unread = [np.isnan(days).sum() for days in readings]
    best, *rivals = [days for days, n in zip(readings, unread, strict=True) if n == min(unread)]
    cause = f'{column.name} is "{{}}", which is not a date like the others'
    remedy = "Write dates as 2024-03-31."
    faults.rows(sheet, np.isnan(best) & (index != distinct.get("", -1)), key, cause, remedy)
    doubtful = np.any([np.abs(days - best) > 0 for days in rivals], axis=0)
    if doubtful.any():
        cause = f'{column.name} is "{{}}", which is ambiguous: day and month could be swapped'
        remedy = f'Set dateOrder <- "dmy", "mdy" or "ymd" in the data block. Or: {remedy}'
        faults.rows(sheet, doubtful, key, cause, remedy)
        return np.full(len(sheet), np.nan)
    return best


def _day(text: str, order: str) -> float:
    """A date's day number. A year of four digits in front, or a month's name, sets the order."""
    words = re.sub(r"^([12]\d{3})(\d\d)(\d\d)$", r"\1 \2 \3", text[:40].lower())
    words = " ".join(re.findall(r"[0-9]+|[a-z]+", words)).replace("sept ", "sep ")
    for form in _forms(order):
        with suppress(ValueError):
            return datetime.strptime(words, form).toordinal()
    return np.nan


@cache
def _forms(order: str) -> list[str]:
    short = [_NUMERIC[order], *_NAMED]
    return [*(form.replace("%y", "%Y") for form in short), *["%Y %m %d"] * (order != "ydm"), *short]


def _check_elapsed(
    sheet: Sheet, key: str, time: Floats, subjects: Subjects, faults: Faults
) -> None:
    """NONMEM adds the date to a plain TIME, and nlmixr2 users often keep it as a label."""
    if (time > 24).any():
        return
    column = sheet.columns[key]
    _, index = column.levels()
    changes = np.append(False, index[1:] != index[:-1]) & ~subjects.first
    cause = f"{column.name} changes to {{}} while TIME, which is never over 24, is a plain number"
    remedy = (
        "If TIME is the time of day, write it as 08:30. "
        f'If it is elapsed time, set ignore <- "{column.name}" in the data block.'
    )
    faults.rows(sheet, changes, key, cause, remedy)
