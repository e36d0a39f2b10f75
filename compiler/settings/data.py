"""The `data` block: which file, which of its rows, and what its columns are called."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from covaria.compiler.settings.table import setting
from covaria.compiler.text.syntax import Expr

EVENT_COLUMNS = (
    *("id", "time", "dv", "amt", "evid", "mdv", "cmt", "dvid"),
    *("rate", "dur", "ss", "ii", "addl", "cens", "limit"),
)
DROP = "DROP"
ROW_TIME, ROW_DV, ROW_CMT = "row.time", "row.dv", "row.cmt"
"""Under `columns`: the TIME and DV of any row, and the compartment that it predicts."""


@dataclass(frozen=True)
class DataSettings:
    file: str | None = setting("file", None, "The data file, relative to the spec.")
    keep: Expr | None = setting(
        "keep", None, 'A condition on the columns that a row must meet: `dvid == "cp"`.'
    )
    renames: Mapping[str, str] = setting(
        "rename", {}, 'New names for columns of the file: `c(DV = "conc", ID = "subject")`.'
    )
    ignore: tuple[str, ...] = setting("ignore", (), "Columns to treat as if they were absent.")
    modelled: Mapping[str, Literal["dur", "rate"]] = setting(
        "modelled",
        {},
        'States whose doses take `dur()` or `rate()` if they have no RATE: `c(depot = "dur")`.',
    )
    encoding: str | None = setting(
        "encoding", None, 'The file\'s text encoding, such as `"cp1252"`; detected if not given.'
    )
    missing_token: float | None = setting(
        "missingToken", None, "The number that stands for a missing value, such as -99."
    )
    na_level: tuple[str, ...] = setting(
        "naLevel", (), "Columns in which NA is a level, such as a region, and no missing value."
    )
    sheet: str | None = setting(
        "sheet", None, "The worksheet or SAS member, if the file has several."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(
        "dateOrder", None, "The order of day, month and year, where the dates do not show it."
    )
    units: Mapping[str, str] = setting(
        "units", {}, 'For the axes of figures, by column or endpoint: `c(TIME = "h", DV = "mg/L")`.'
    )
    columns: tuple[str, ...] = setting(
        "columns", (), "Names for the columns in order. The file is then read by NM-TRAN's rules."
    )
    comment: str = setting(
        "comment",
        "#",
        'With `columns`: what a row that is no data starts with; "@" for any letter.',
    )
    leave_out: Expr | None = setting(
        "leaveOut", None, "With `columns`: the conditions of IGNORE, joined by `|`."
    )
    translate: Mapping[str, tuple[float, ...]] = setting(
        "translate",
        {},
        "With `columns`: a divisor and decimals, as in `list(TIME = c(24, 2))`.",
        minimum=0,
        maximum=1e9,
    )
    default_dose: int = setting(
        "defaultDose", 1, "With `columns`: the compartment of a dose without CMT.", minimum=1
    )
    default_observation: int = setting(
        "defaultObservation", 1, "With `columns`: `row.cmt` where there is no CMT.", minimum=1
    )
    initially_off: tuple[str, ...] = setting(
        "initiallyOff", (), "With `columns`: states that stay empty until a row turns them on."
    )
    relation_token: float | None = None
    """With `columns`: the `missingToken` of the search. To the model it stays a number."""
