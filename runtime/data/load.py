"""From a file or a data frame to a checked event table."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from covaria.compiler.errors import Position, closest, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.settings.data import EVENT_COLUMNS, DataSettings
from covaria.runtime.data.clock import read_time
from covaria.runtime.data.covariates import check_present, read_covariate, uses
from covaria.runtime.data.dosing_lines import check_dosing_lines, needs_doses, with_modelled
from covaria.runtime.data.events import read_events
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.items import ADDED_ITEMS, Items
from covaria.runtime.data.keep import kept
from covaria.runtime.data.reader import read_sheet
from covaria.runtime.data.rows import Rows
from covaria.runtime.data.sheet import LeftOut, Sheet
from covaria.runtime.data.source import Source, source_of
from covaria.runtime.data.subjects import read_subjects
from covaria.runtime.data.table import DOSE, EventTable

if TYPE_CHECKING:
    from pandas import DataFrame

OTHER_NAMES = {
    "ID": ("subject", "subj", "subjid", "usubjid", "patient", "sid", "pid"),
    "TIME": ("t", "tafd", "afrlt", "hours", "hour", "time_h", "datetime"),
    "DV": ("conc", "concentration", "cp", "aval", "obs", "y"),
    "AMT": ("dose", "amount"),
}
"""What the essential columns are often called. They are suggested, never assumed."""


@dataclass(frozen=True, eq=False)
class Dataset:
    table: EventTable
    sheet: Sheet
    """Every column of the table's rows, as the file has it."""
    source: Source
    """`load_data(source.stored(), ...)` gives this data set again."""
    clock: bool = False
    """TIME was worked out from clock times or dates."""

    @property
    def sha256(self) -> str:
        return self.source.sha256

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        return self.sheet.left_out


def load_data(
    source: "Source | PathLike[str] | str | DataFrame",
    model: Model,
    settings: DataSettings,
    covariates: Iterable[str] = (),
    need_dv: bool = True,
    interpolation: str = "locf",
) -> Dataset:
    """`covariates` are those of a search, which a subject may lack.

    `interpolation` is the model's `covsInterpolation`: gaps in a covariate are filled likewise.
    """
    source, faults = source_of(source), Faults()
    wanted = uses(model, covariates)
    sheet = read_sheet(source, settings, [*EVENT_COLUMNS, *wanted], faults)
    timed = bool(model.states) or not settings.columns
    _require(sheet, ["ID", *["TIME"] * timed, *["DV"] * need_dv], faults)
    given = [use for key, use in wanted.items() if not (settings.columns and key in ADDED_ITEMS)]
    check_present(sheet, model, given, faults, every_level=need_dv)
    named = {*sheet.columns, *(endpoint.name.lower() for endpoint in model.endpoints)}
    for name in settings.units if need_dv else ():
        if name.lower() not in named:
            faults.absent(sheet, name, "which units names", nearest(name, sheet.names).strip())
    if settings.keep is not None:
        sheet = kept(sheet, settings.keep, faults)
    if items := settings.columns and Items(sheet, model, settings, faults):
        rows, all_rows, time, clock = items.rows, items.covariates, items.time, items.clock
    else:
        rows = all_rows = Rows(sheet, read_subjects(sheet, faults), model, faults)
        time, clock = read_time(sheet, rows.subjects, settings.date_order, faults)
    columns = {
        key: read_covariate(all_rows, use, interpolation == "nocb")
        for key, use in wanted.items()
        if all_rows.has(key)
    }
    events = read_events(rows, time, need_dv, ordered=timed)
    if items:
        items.complete(events)
    faults.refuse()
    table = EventTable(events, rows.subjects.starts, rows.subjects.names, columns, source.name)
    table = with_modelled(table, model, settings.modelled)
    _check_whole(table, rows, need_dv)
    if need_dv and not items:  # NONMEM lets such lines pass, and `check` lists them
        check_dosing_lines(model, table)
    return Dataset(table, sheet, source, clock)


def likely_column(name: str, sheet: Sheet) -> str | None:
    """The column that may be the essential column `name` under another name."""
    others = {key: column.name for key, column in sheet.columns.items() if key not in EVENT_COLUMNS}
    with_unit = [key for key in others if key.startswith(tuple(name.lower() + c for c in " ([_"))]
    return next((others[key] for key in (*with_unit, *OTHER_NAMES[name]) if key in others), None)


def _require(sheet: Sheet, names: Iterable[str], faults: Faults) -> None:
    absent = [name for name in names if name.lower() not in sheet.columns]
    for name in absent:
        other = likely_column(name, sheet) or closest(name, sheet.names) or "..."
        remedy = f'If it has another name, set rename <- c({name} = "{other}") in the data block.'
        faults.absent(sheet, name, "which is required", remedy)
    if absent:
        faults.refuse()


def _check_whole(table: EventTable, rows: Rows, need_dv: bool) -> None:
    at = Position(table.file)
    if need_dv and not table.n_observations:
        remedy = "An observation has a DV, with EVID 0 and MDV 0. Check keep too."
        rows.faults.add("there are no observations", remedy, at)
    if needs_doses(rows.model) and not (table.events["kind"] == DOSE).any():
        other = None if rows.has("amt") else likely_column("AMT", rows.sheet)
        remedy = "A dose is a row with an amount in AMT. Check that keep lets those rows through."
        if other:
            remedy = f'If {other} marks the doses, set rename <- c(AMT = "{other}").'
        rows.faults.add("there are no doses, so the model's compartments stay empty", remedy, at)
    rows.faults.refuse()
