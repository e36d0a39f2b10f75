"""A first spec for a data file: a one-compartment model with starting values from the data."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.settings.control import Control
from covaria.compiler.settings.data import EVENT_COLUMNS, DataSettings
from covaria.compiler.settings.table import written
from covaria.compiler.spec import read_spec
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.printer import expression_text, statement_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text
from covaria.runtime.authoring.pooled import Pooled, pooled_fits
from covaria.runtime.authoring.starter_choices import MEANING, small_error, usual_space
from covaria.runtime.data.clock import DATE_COLUMNS
from covaria.runtime.data.covariates import Use, read_column
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.load import OTHER_NAMES, Dataset, likely_column, load_data
from covaria.runtime.data.reader import read_sheet
from covaria.runtime.data.sheet import Sheet
from covaria.runtime.data.source import Source, path_from, source_of
from covaria.runtime.data.table import DOSE, MODELLED_DURATION, MODELLED_RATE, EventTable
from covaria.runtime.data.values import MISSING_CODES
from covaria.runtime.estimate.fit import fit as fitted
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.problem import Problem

_ANY_DOSING = """
ini({ ka <- 1; cl <- 1; v <- 1; q <- 1; vp <- 1; sd <- 1 })
model({
  rate(depot) <- 1; dur(depot) <- 1; rate(central) <- 1; dur(central) <- 1
  linCmt() ~ add(sd)
})
"""
"""A model that accepts the doses of most data sets, to read them before the real one is known."""
_MEANING = {
    "ka": "absorption rate",
    "cl": "clearance",
    "v": "volume",
    "tinf": "duration of the infusion",
    "rinf": "rate of the infusion",
    **MEANING,
}
_ORAL = "# Doses are absorbed from a depot. If they are intravenous, remove all that names ka."
_DIRECT = "# The data show no absorption, so doses enter the blood. If they are oral, add a ka."
_ECONOMIES = (
    "maxStarts <- 3 # a variant that does not suit the data may try all 10",
    "ofvTol <- 0.001 # smaller gains decide nothing",
    "rtol <- 1e-6",
)
_MOST_LEVELS = 6
_TRIAL_SUBJECTS = 100
_ABSORPTION_GAIN = 0.9  # of the misfit, to prefer a depot


def starter_spec(
    data: Path,
    folder: Path = Path(),
    settings: DataSettings | None = None,
    choices: bool = False,
) -> str:
    """The text of a spec that is to be saved in `folder`. `settings` say how to read the file.

    A depot that the doses do not require is kept only if a fit determines its ka.
    With `choices`, the spec searches the usual PK models, of which that one is the simplest.
    """
    source = source_of(data)
    settings = replace(_guessed(source, settings or DataSettings()), file=path_from(folder, data))
    dataset = load_data(source, read_spec(_ANY_DOSING).model, settings)
    *doubtful, plain = _typical(dataset)
    sound = (fit for fit in doubtful if _determines_ka(*_checked(dataset, settings, fit)[1:]))
    return _checked(dataset, settings, next(sound, plain), choices)[0]


def _checked(
    dataset: Dataset, settings: DataSettings, typical: Pooled, choices: bool = False
) -> tuple[str, Model, EventTable]:
    if not typical.ka and _numbered_as_oral(dataset):
        settings = replace(settings, ignore=(*settings.ignore, "CMT"))
    data = [*map(statement_text, written(settings))]
    text = "\n".join((_with_choices if choices else _plain)(dataset, data, typical)) + "\n"
    model = read_spec(text).model
    return text, model, load_data(dataset.source, model, settings).table


def _determines_ka(model: Model, table: EventTable) -> bool:
    """With intravenous data, ka runs off, or ends too fast for any sample to show."""
    some = np.unique(np.linspace(0, table.n_subjects - 1, _TRIAL_SUBJECTS).astype(int))
    problem = Problem(model, table.take(some), Control(max_starts=1, threads=1))
    return "tka" not in fitted(problem, FitJob()).undetermined


def _guessed(source: Source, settings: DataSettings) -> DataSettings:
    """With the renames, filter and missing token that the file seems to need."""
    expected = [*EVENT_COLUMNS, *(name for names in OTHER_NAMES.values() for name in names)]
    sheet = read_sheet(source, settings, expected)
    found = {n: likely_column(n, sheet) for n in OTHER_NAMES if n.lower() not in sheet.columns}
    renames = {new: old for new, old in found.items() if old}
    if renames:
        settings = replace(settings, renames={**renames, **settings.renames})
        sheet = read_sheet(source, settings, expected)
    cells = np.concatenate([column.cell_numbers for column in sheet.columns.values()])
    token = next((code for code in MISSING_CODES if code in cells), None)
    token = token if settings.missing_token is None else settings.missing_token
    return replace(settings, keep=settings.keep or _one_endpoint(sheet), missing_token=token)


def _one_endpoint(sheet: Sheet) -> Expr | None:
    """A filter for the doses and the first kind of observation, if there are several kinds."""
    columns = sheet.columns
    key = next((key for key in ("dvid", "cmt") if key in columns), None)
    if key is None or not {"dv", "amt"} <= columns.keys():
        return None
    by_evid = "evid" in columns and not columns["evid"].missing.any()
    other = columns["evid" if by_evid else "amt"].numbers > 0
    levels, index = columns[key].levels()
    kinds = np.unique(index[~other & ~columns["dv"].missing & (index >= 0)])
    if kinds.size < 2:
        return None
    first = levels[kinds[0]]
    value = Text(first) if columns[key].is_text.any() else Number(float(first))
    chosen = Call("==", (Name(columns[key].name), value))
    if (index[other] == kinds[0]).all() and (index >= 0).all():
        return chosen
    return Call(
        "||", (chosen, parse_expression("EVID > 0" if by_evid else "!is.na(AMT) & AMT > 0"))
    )


def _typical(dataset: Dataset) -> list[Pooled]:
    """The pooled fits to choose from, the one with a depot first if there are signs of one."""
    fits = pooled_fits(dataset.table)
    if fits is None:
        remedy = "Starting values need concentrations after doses. Write the spec by hand."
        raise Refusal("no positive DV follows a dose", remedy, Position(dataset.table.file))
    direct, absorbed = fits
    events = dataset.table.events
    doses = events[events["kind"] == DOSE]
    if (doses["compartment"] > 0).any():
        return [direct if (doses["compartment"] > 0).all() else absorbed]
    infused = ((doses["rate"] != 0) | (doses["duration"] > 0)).all()
    # A depot also bends a curve that only falls, as saturable elimination does.
    better = absorbed.misfit < _ABSORPTION_GAIN * direct.misfit and absorbed.rise_is_sampled
    return (
        [absorbed, direct] if _numbered_as_oral(dataset) or (better and not infused) else [direct]
    )


def _numbered_as_oral(dataset: Dataset) -> bool:
    """Whether all doses go to compartment 1, and all samples come from compartment 2."""
    events, cmt = dataset.table.events, dataset.sheet.columns.get("cmt")
    into_first = not events["compartment"][events["kind"] == DOSE].any()
    return bool(cmt and into_first and (cmt.numbers[events["scored"]] == 2).all())


def _plain(dataset: Dataset, data: list[str], fit: Pooled) -> list[str]:
    table = dataset.table
    varying = ({"ka": fit.ka} if fit.ka else {}) | {"cl": fit.cl, "v": fit.v}
    lines = [_ORAL if fit.ka else _DIRECT]
    lines += [f"{name} <- exp(t{name} + eta.{name})" for name in varying]
    if not fit.ka and table.events["compartment"].any():
        lines.append("ka <- 1 # the doses go to compartment 2, so an empty depot is 1")
    thetas, infusions = _infusions(table, fit)
    blocks = [
        "# A first model, with starting values from a pooled fit. Check the data block, then run.",
        _block("data", data),
        _ini(table, varying | thetas, varying),
        _block("model", [*lines, *infusions, "linCmt() ~ add(add.sd) + prop(prop.sd)"]),
    ]
    if covariates := _covariates(dataset):
        search = _block("scm", ['varsVec <- c("cl", "v")', *covariates]).split("\n")
        blocks.append("# Once the model fits, remove the # marks below to search for covariates.")
        blocks += [f"# {line}" for line in search]
    return blocks


def _with_choices(dataset: Dataset, data: list[str], fit: Pooled) -> list[str]:
    space, (thetas, infusions) = usual_space(dataset.table, fit), _infusions(dataset.table, fit)
    covariates = _covariates(dataset)
    search = ['varsVec <- c("cl", "vm", "v")'] * bool(covariates) + covariates
    return [
        "# The usual PK models, with starting values from a pooled fit. Check the data block, and",
        "# remove the values of `choices` that cannot apply: the rest of the text may stay.",
        _block("data", [*data, *space.data]),
        _block("choices", space.choices),
        _ini(dataset.table, space.typical | thetas, space.etas, space.starts),
        _block("model", [*infusions, *space.model]),
        _block("control", _ECONOMIES),
        _block("scm", [*search, 'criterion <- "bicMixed"', f"maxPairs <- {3 if fit.ka else 2}"]),
    ]


def _infusions(table: EventTable, fit: Pooled) -> tuple[dict[str, float], list[str]]:
    """The typical values and the lines for doses whose RATE leaves it to the model."""
    doses = table.events[table.events["kind"] == DOSE]
    states = ("depot", "central") if fit.ka or doses["compartment"].any() else ("central",)
    brief, thetas, lines = 0.02 * fit.v / fit.cl, {}, []
    for code, function, name, start in [
        (MODELLED_DURATION, "dur", "tinf", brief),
        (MODELLED_RATE, "rate", "rinf", doses["amount"].max() / brief),
    ]:
        for compartment in np.unique(doses["compartment"][doses["rate"] == code]):
            thetas[name] = start
            lines.append(f"{function}({states[compartment]}) <- exp(t{name})")
    return thetas, lines


def _ini(
    table: EventTable,
    typical: Mapping[str, float],
    etas: Iterable[str],
    texts: Mapping[str, str] = {},
) -> str:
    """`texts` are for the starts that take more than a number."""
    starts = {name: f"{value:.3g}" for name, value in typical.items()}
    starts |= {"add.sd": f"{small_error(table):.2g}", **texts}
    lines = [
        *(f"t{name} <- log({starts[name]}) # {_MEANING[name]}" for name in typical),
        *(f"eta.{name} ~ {0.4 if name in ('ka', 'mat') else 0.1}" for name in etas),
        f"add.sd <- {starts['add.sd']}",
        "prop.sd <- 0.2",
    ]
    return _block("ini", lines)


def _covariates(dataset: Dataset) -> list[str]:
    """The lines of an `scm` block that list the columns which are constant within each subject."""
    table, sheet = dataset.table, dataset.sheet
    found: dict[str, list[Expr]] = {"covarsVec": [], "catvarsVec": []}
    for key, column in sheet.columns.items():
        if key in (*EVENT_COLUMNS, *DATE_COLUMNS, *RESERVED, "c"):
            continue
        faults = Faults()
        covariate = read_column(sheet, Use(key), faults)
        highest = np.fmax.reduceat(covariate.values, table.starts[:-1])
        distinct = np.unique(highest[~np.isnan(highest)])
        if faults or (covariate.values < highest[table.subject]).any():
            continue
        if 1 < distinct.size <= _MOST_LEVELS:
            found["catvarsVec"].append(Text(column.name))
        elif distinct.size > _MOST_LEVELS and not covariate.levels and distinct[0] > 0:
            found["covarsVec"].append(Text(column.name))
    return [f"{k} <- {expression_text(Call('c', tuple(v)))}" for k, v in found.items() if v]


def _block(name: str, lines: Iterable[str]) -> str:
    return "\n".join([f"{name}({{", *(f"  {line}" for line in lines), "})"])
