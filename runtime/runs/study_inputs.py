"""A study's scenarios, joined to the files that they read."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from covaria.compiler.choices.space import Form
from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.settings.data import DataSettings
from covaria.compiler.study.plan import Scenario
from covaria.compiler.study.population import Resampled
from covaria.runtime.data.covariates import Use, read_column
from covaria.runtime.data.dosing_lines import check_dosing_lines, with_modelled
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.load import load_data
from covaria.runtime.data.reader import read_sheet
from covaria.runtime.data.table import OBSERVATION, Covariate, EventTable, Integers
from covaria.runtime.estimate.draws import check_drawable
from covaria.runtime.runs.batch import VERSIONS, Series, searched
from covaria.runtime.runs.request import DATA, Request
from covaria.runtime.runs.session import key_of
from covaria.runtime.search.readings import Readings, read_forms
from covaria.runtime.search.run import search_control
from covaria.runtime.study.population import Columns
from covaria.runtime.study.replicate import Seeds
from covaria.runtime.study.schedule import copied_schedule, stated_schedule
from covaria.runtime.study.simulated import Simulated
from covaria.runtime.study.simulator import TrialSimulator, in_compartments, numbered


class StudyInputs:
    """Making them reads every file, and compiles nothing."""

    def __init__(self, request: Request) -> None:
        if not request.spec.study:
            remedy = 'Add study({ failures <- "count" }), with a population, a design and a truth.'
            raise Refusal("the spec declares no study", remedy, Position(request.file))
        self.request, self.plan = request, request.spec.study
        self._columns = cache(partial(resampled_columns, request))
        self.simulators = [self._simulator(scenario) for scenario in self.plan.scenarios]
        if request.data is not None and DATA not in request.sources:
            cause = "the study would not use the data that were given: its design has samples"
            remedy = "Leave out the data, or the dose() and sample() lines."
            raise Refusal(cause, remedy, self.plan.scenarios[0].design.at)

    def series(self, number: int) -> Series:
        simulator = self.simulators[number - 1]
        scenario = simulator.scenario
        seeds = Seeds.of(scenario.settings.seed, scenario.factors)
        names = [(source.file, None) for source in scenario.population.resampled]
        data = self._data_name(scenario), scenario.data.sheet
        read = names if scenario.design.visits else [*names, data]
        files = [self.request.source(name, sheet).sha256 for name, sheet in read]
        return Series(
            number,
            scenario.label,
            scenario.factors,
            key_of(VERSIONS, scenario.text, seeds.text(0), files),
            seeds,
            scenario.settings.replicates,
            partial(searched, Simulated(simulator)),
        )

    def _simulator(self, scenario: Scenario) -> TrialSimulator:
        check_drawable(scenario.truth.model)
        for plan in scenario.procedures.values():
            search_control(scenario.control, plan)
        missing = scenario.data.missing_token, scenario.data.na_level
        files = [self._columns(source, *missing) for source in scenario.population.resampled]
        design, readings = scenario.design, Readings()
        stated = design.visits and stated_schedule(design, scenario.occasions, scenario.control)

        def table_of(form: Form | Scenario) -> EventTable:
            if not stated:
                return self._table(replace(scenario, model=form.model, data=form.data))
            table = in_compartments(form.model, scenario, stated.table)
            return with_modelled(table, form.model, form.data.modelled)

        table = table_of(scenario)
        if scenario.choices:
            readings = read_forms(scenario.choices, table, table_of, scenario.data.missing_token)
            table = numbered(table)
        schedule = (
            replace(stated, table=table)
            if stated
            else copied_schedule(design, scenario.model, table)
        )
        check_dosing_lines(scenario.model, schedule.table)
        return TrialSimulator(scenario, schedule, files, readings)

    def _data_name(self, scenario: Scenario) -> str:
        file = scenario.data.file
        return file if file and file != self.request.spec.data.file else DATA

    def _table(self, scenario: Scenario) -> EventTable:
        """The samples are the rows with a DV, or if there is none, all that MDV leaves."""
        if not (scenario.data.file or self.request.data is not None or self.request.files):
            remedy = "Add sample() lines to it, or name a data set whose design is to be copied."
            raise Refusal("the design has no samples", remedy, scenario.design.at)
        generated = set(map(str.lower, scenario.generated))
        own = tuple(name for name in scenario.model.covariates if name.lower() not in generated)
        dataset = load_data(
            self.request.source(self._data_name(scenario), scenario.data.sheet),
            replace(scenario.model, covariates=own),
            scenario.data,
            [name.name for name in scenario.needed if name.name.lower() not in generated],
            False,
            scenario.control.covs_interpolation,
        )
        events, columns = dataset.table.events, dataset.sheet.columns
        if not events["scored"].any():
            unwanted = columns["mdv"].numbers == 1 if "mdv" in columns else False
            events["scored"] = (events["kind"] == OBSERVATION) & np.logical_not(unwanted)
        if not events["scored"].any():
            at = Position(dataset.table.file)
            raise Refusal("the data have no samples to copy", "Add rows with EVID 0.", at)
        return dataset.table


def resampled_columns(
    request: Request, source: Resampled, token: float | None, na: tuple[str, ...]
) -> Columns:
    """One value for each row, or with an ID column, the first of each subject."""
    faults = Faults()
    used = {"id", *map(str.lower, source.columns)}
    settings = DataSettings(missing_token=token, na_level=tuple(n for n in na if n.lower() in used))
    sheet = read_sheet(request.source(source.file), settings, source.columns, faults, used)
    for name in source.columns:
        if name.lower() not in sheet.columns:
            remedy = f"{nearest(name, sheet.names)}Check its name."
            raise Refusal(f"{source.file} has no column {name}", remedy, source.at)
    columns = [read_column(sheet, Use(name), faults) for name in source.columns]
    faults.refuse()
    if "id" not in sheet.columns:
        return columns
    _, subject = np.unique(sheet.columns["id"].levels()[1], return_inverse=True)
    return [_first_known(column, subject) for column in columns]


def _first_known(column: Covariate, subject: Integers) -> Covariate:
    order = np.lexsort((np.isnan(column.values), subject))
    return column.take(order[np.unique(subject[order], return_index=True)[1]])
