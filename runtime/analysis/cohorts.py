"""New subjects under a regimen. Whatever its blocks do not say of them, the fitted data do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, isfinite
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import dependents, reads
from covaria.compiler.model.observing import concentration
from covaria.compiler.settings.data import ROW_CMT, ROW_DV, ROW_TIME
from covaria.compiler.study.design import Design, Dose, Visit
from covaria.compiler.study.formulas import covariates_read
from covaria.compiler.study.population import Population
from covaria.compiler.study.regimens import Regimen
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Expr
from covaria.runtime.analysis.strata import column_of
from covaria.runtime.data.covariates import filled, uses
from covaria.runtime.data.dosing_lines import RATE_CODES, with_modelled
from covaria.runtime.data.subjects import Subjects
from covaria.runtime.data.table import DOSE, Covariate, EventTable, Floats
from covaria.runtime.estimate.exposure import last_intervals
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.study.population import Columns, with_population
from covaria.runtime.study.schedule import Schedule, copied_schedule, stated_schedule

_OF_A_DOSE: dict[str, Callable[[EventTable], NDArray[Any]]] = {
    "amt": lambda table: table.events["amount"],
    "rate": lambda table: table.events["rate"],
    "ss": lambda table: table.events["steady"],
    "ii": lambda table: table.events["interval"],
    "addl": lambda table: table.events["repeats"],
    "cmt": lambda table: table.events["compartment"] + 1,
    "evid": lambda table: np.ones(len(table.events)),
    "newind": lambda table: 2 - np.diff(table.subject, prepend=-1),
    ROW_TIME: lambda table: table.events["time"],
}
"""The columns of a dose row that a model may read as covariates."""
_OF_A_SAMPLE = ("dvid", ROW_CMT)
"""They say what a row observes. Where all samples agree, that holds between the rows too."""
_OF_ONE_ROW = ("cmt", "evid", "mdv", "dv", ROW_DV, *_OF_A_SAMPLE)


@dataclass(frozen=True, eq=False)
class Cohort:
    label: str
    schedule: Schedule
    """Subjects to copy: one for a stated regimen, else those of the data."""
    windows: Floats
    """One for each of them."""
    population: Population
    files: Sequence[Columns]
    baseline: Columns
    """For a stated regimen, one value for each subject of the data. They are drawn together."""
    of_doses: Mapping[str, str]
    """The columns that follow a stated regimen's doses, each with the one whose values it has."""

    @property
    def stated(self) -> bool:
        return bool(self.schedule.design.visits)

    def enrolled(
        self, count: int, rng: Generator, chosen_values: Columns = ()
    ) -> tuple[EventTable, Floats]:
        """The table of so many subjects, and their windows.

        `chosen_values` are covariates with a value for each of them, in place of drawn ones.
        """
        source = self.schedule.table
        chosen = (rng.random(count) * source.n_subjects).astype(np.int64)
        table = replace(source.take(chosen), file="the simulated subjects")
        schedule = replace(self.schedule, planned=self.schedule.planned[source.rows_of(chosen)])
        if self.baseline:
            donors = rng.integers(self.baseline[0].values.size, size=count)[table.subject]
            drawn = {column.name.lower(): column.take(donors) for column in self.baseline}
            table = replace(table, covariates={**table.covariates, **drawn})
        table = with_population(table, self.population, self.files, rng)
        given = {column.name.lower(): column.take(table.subject) for column in chosen_values}
        table = replace(table, covariates={**table.covariates, **given})
        table = schedule.carried_out(table, rng).table
        dosed, subjects = table.events["kind"] == DOSE, Subjects(table.subjects, table.starts)
        following = {
            key: Covariate(key, filled(np.where(dosed, _OF_A_DOSE[like](table), np.nan), subjects))
            for key, like in self.of_doses.items()
        }
        return replace(table, covariates={**table.covariates, **following}), self.windows[chosen]


def cohort(
    fitted: Fitted,
    regimen: Regimen,
    files: Sequence[Columns] = (),
    window: tuple[float, float] | None = None,
    also: Iterable[str] = (),
) -> Cohort:
    """`files` are what the population resamples, and `also` names further columns to provide."""
    design, population, model = regimen.design, regimen.population, fitted.model
    formulas = population.derived.values()
    read = [*design.covariates, *(name for f in formulas for name in covariates_read(f))]
    own = {name.lower() for name in population.names}
    if design.visits:
        schedule = _stated(fitted, regimen, window)
        own |= schedule.table.covariates.keys()
    data = with_columns(fitted, [*also, *(name.name for name in read)], own)
    baseline, of_doses = [], {}
    if design.visits:
        doses = data.events["kind"] == DOSE
        for key, column in data.covariates.items():
            is_dose = np.array_equal(column.values[doses], data.events["amount"][doses])
            if key in _OF_A_DOSE or (is_dose and doses.any()):
                of_doses[key] = key if key in _OF_A_DOSE else "amt"
            else:
                baseline.append(column.take(data.starts[:-1]))
    else:
        dosed = np.flatnonzero(np.isfinite(last_intervals(data)[:, 0]))
        schedule = copied_schedule(design, model, data.take(dosed))
    found = windows(schedule.table, window)
    made = Cohort(regimen.label, schedule, found, population, files, baseline, of_doses)
    _check(made, model, fitted.inputs.dataset.table)
    return made


def with_columns(fitted: Fitted, also: Iterable[str], but: Iterable[str] = ()) -> EventTable:
    """The fitted data, with the columns that the model reads and those that `also` names."""
    dataset, known = fitted.inputs.dataset, [*but]
    columns = {key: dataset.table.covariates[key] for key in uses(fitted.model, ())}
    columns |= _observed(dataset.table, columns)
    for name in also:
        if name.lower() not in (*known, *columns):
            columns[name.lower()] = column_of(dataset, name, known)
    kept = {key: column for key, column in columns.items() if key not in known}
    return replace(dataset.table, covariates=kept)


def curve_of(fitted: Fitted, name: str | None) -> Expr:
    """The concentration, or the quantity of that name. It must have a value between the rows."""
    model, table = fitted.model, fitted.inputs.dataset.table
    curve, settled = concentration(model, name), _observed(table, table.covariates)
    for column in model.covariates:
        moved = {column, *dependents(model.statements, {column})}
        if column.lower() in {*_OF_ONE_ROW} - settled.keys() and moved & reads(curve):
            cause = f"{expression_text(curve)} depends on {column}, which belongs to single rows"
            raise Refusal(cause, "Give the concentration with `of`: a variable, or a formula.")
    return curve


def _observed(table: EventTable, columns: Mapping[str, Covariate]) -> dict[str, Covariate]:
    samples = np.flatnonzero(table.events["scored"])
    return {
        key: column.take(samples[:1].repeat(len(table.events)))
        for key, column in columns.items()
        if key in _OF_A_SAMPLE and np.unique(column.values[samples]).size == 1
    }


def windows(table: EventTable, window: tuple[float, float] | None) -> Floats:
    return last_intervals(table) if window is None else np.tile(window, (table.n_subjects, 1))


def _stated(fitted: Fitted, regimen: Regimen, window: tuple[float, float] | None) -> Schedule:
    """Doses enter as the data's do, where those agree: by the same state, rate() or dur()."""
    model, inputs, design = fitted.model, fitted.inputs, regimen.design
    events = inputs.dataset.table.events
    doses = events[events["kind"] == DOSE]
    states = np.unique(doses["compartment"]).tolist()
    modelled = {
        model.states[state]: function
        for state in states
        for function, code in RATE_CODES.items()
        if (doses["rate"][doses["compartment"] == state] == code).all()
    }
    visits = [_entering(visit, states) for visit in design.visits]
    design = _continued(replace(design, visits=tuple(visits)), window)
    occasions = sorted({block.occasion for block in model.omegas if block.occasion})
    schedule, arm = stated_schedule(design, occasions, inputs.control), np.array([regimen.arm])
    table = with_modelled(schedule.table.take(arm), model, modelled | {**inputs.spec.data.modelled})
    return replace(schedule, table=table, planned=schedule.planned[schedule.table.rows_of(arm)])


def _entering(visit: Visit, states: Sequence[int]) -> Visit:
    unnamed = isinstance(visit.action, Dose) and visit.action.compartment is None
    return replace(visit, index=states[0]) if unnamed and len(states) == 1 else visit


def _continued(design: Design, window: tuple[float, float] | None) -> Design:
    """A steady state goes on through the window, as in an AUC over 24 hours of twice daily."""
    visits = []
    for visit in design.visits:
        dose = visit.action
        if window and isfinite(window[1]) and isinstance(dose, Dose):
            alone = all(
                isinstance(other.action, Dose) and other.action.steady
                for other in design.visits
                if not dose.arms or not other.action.arms or {*dose.arms} & {*other.action.arms}
            )
            if alone and dose.interval and not dose.repeats:
                dose = replace(dose, repeats=ceil(min(window[1] / dose.interval, 1e5)))
        visits.append(replace(visit, action=dose))
    return replace(design, visits=tuple(visits))


def _check(made: Cohort, model: Model, data: EventTable) -> None:
    """Tries some subjects, so that a fault in the blocks is found before any work."""
    table, design = made.enrolled(200, np.random.default_rng(0))[0], made.schedule.design
    events = table.events
    if not (events["amount"].any() or (events["steady"] * events["rate"] > 0).any()):
        cause = f"the regimen {made.label}".strip() + " doses nothing"
        raise Refusal(cause, "Give its doses an amount.", design.at)
    for key, use in uses(model, ()).items():
        column, fitted = table.covariates[key], data.covariates[key]
        if use.required and np.isnan(column.values).any():
            cause = f"the model needs {use.name}, which some of the new subjects lack"
            raise Refusal(cause, "Resample from a file without gaps.", design.at)
        unknown = [level for level in column.levels if level not in fitted.levels]
        if unknown or (fitted.levels and not column.levels):
            held = f"the level {unknown[0]}" if unknown else "numbers"
            cause = f"the population gives {column.name} {held}, unlike the fitted data"
            remedy = f"They have {', '.join(fitted.levels) or 'numbers'}."
            raise Refusal(cause, remedy, design.at)
