"""One simulated trial: subjects, their schedule, the truth's concentrations, and the record."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.definition import Model
from covaria.compiler.settings.control import Control
from covaria.compiler.study.design import Dose
from covaria.compiler.study.plan import Scenario
from covaria.compiler.study.truth import TrueEffect, Truth
from covaria.runtime.data.covariates import uses
from covaria.runtime.data.table import DOSE, Covariate, EventTable
from covaria.runtime.estimate.event_times import event_rows, simulate_timed
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.lengthened import Lengthened
from covaria.runtime.estimate.predictions import PredictionError
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.simulate import Simulation
from covaria.runtime.search.readings import Readings
from covaria.runtime.search.terms import Term, Terms
from covaria.runtime.study.observe import with_recorded_covariates, with_samples
from covaria.runtime.study.population import Columns, with_population
from covaria.runtime.study.schedule import Schedule

ROW = "row of the design"


@dataclass(frozen=True, eq=False)
class Trial:
    schedule: Schedule
    """As carried out, with the true covariates."""
    simulation: Simulation
    effects: tuple[Effect, ...]
    sampled: EventTable
    """The samples as recorded, with the true covariates."""
    table: EventTable
    """What the analyst is given."""


@dataclass(frozen=True, eq=False)
class TrialSimulator:
    scenario: Scenario
    schedule: Schedule
    files: Sequence[Columns] = ()
    """What the population resamples."""
    readings: Readings = field(default_factory=Readings)
    """By the rows that `numbered` counted."""

    def readings_of(self, table: EventTable) -> Readings:
        """For the rows of a trial."""
        column = table.covariates.get(ROW)
        return self.readings.take(column.values.astype(np.int64)) if column else self.readings

    def trial(self, rng: Generator, subjects: int | None = None) -> Trial:
        scenario, truth = self.scenario, self.scenario.truth
        schedule = self.schedule.enrolled(subjects or self.schedule.subjects, rng)
        table = with_population(schedule.table, scenario.population, self.files, rng)
        _check_covariates(truth.model, table)
        schedule = schedule.carried_out(table, rng)
        effects = _generating_effects(truth, schedule.table)
        longer, simulation = self._simulate(schedule.table, effects, rng)
        at_risk = event_rows(truth.model, longer.table)
        if at_risk.any():
            schedule, effects = schedule.lengthened(longer, at_risk), longer.effects(effects)
        sampled = with_samples(schedule, simulation.dv, at_risk, rng)
        recorded = with_recorded_covariates(sampled, scenario.design, rng)
        _check_covariates(scenario.model, recorded)
        return Trial(schedule, simulation, effects, sampled, recorded)

    def problem(self, table: EventTable, true: bool, control: Control | None = None) -> Problem:
        """The fitted model on this table, or with `true` the generating one."""
        scenario = self.scenario
        model = scenario.truth.model if true else scenario.model
        if true and scenario.truth.edits is not None:
            table = self.readings_of(table).table(scenario.truth.edits, table)
        elif model.states != scenario.model.states:
            table = in_compartments(model, scenario, table)
        return Problem(model, table, alone(control or scenario.control), scenario.targets(model))

    def _simulate(
        self, table: EventTable, effects: Sequence[Effect], rng: Generator
    ) -> tuple[Lengthened, Simulation]:
        problem, reason = self.problem(table, true=True), ""
        try:
            longer, drawn = simulate_timed(problem, effects, self.scenario.truth.all_values, rng)
            due = table.events["scored"][longer.pattern] & longer.table.events["scored"]
            if np.isfinite(drawn.dv[due]).all():
                return longer, drawn
        except PredictionError as error:
            reason = f": {error}"
        cause = f"the generating model gives no finite value for some samples{reason}"
        raise Refusal(cause, "Check its parameters and effects.", self.scenario.design.at)


def numbered(table: EventTable) -> EventTable:
    """With a column that tells, in any trial that is made of it, where each row came from."""
    rows = Covariate(ROW, np.arange(table.events.size, dtype=np.float64))
    return replace(table, covariates={**table.covariates, ROW: rows})


def alone(control: Control) -> Control:
    """Replicates already fill the cores, and nobody watches their fits."""
    return replace(control, threads=1, print_every=0)


def true_terms(effects: Sequence[TrueEffect], table: EventTable) -> list[tuple[TrueEffect, Term]]:
    shapes = {effect.relation.shape: effect.shape for effect in effects}
    terms = Terms(table, effects[0].settings, shapes) if effects else Terms(table)
    return [(e, terms.term(e.relation, center=e.center, at=e.at)) for e in effects]


def _generating_effects(truth: Truth, table: EventTable) -> tuple[Effect, ...]:
    effects = []
    for true, term in true_terms(truth.active, table):
        for effect in term.effects:
            if not effect.lower <= true.coefficients[effect.name] <= effect.upper:
                cause = f"the factor of {true.relation} is not positive for some subjects"
                raise Refusal(cause, "Limit the covariate with min and max.", true.at)
            effects.append(effect)
    return tuple(effects)


def _check_covariates(model: Model, table: EventTable) -> None:
    for key, use in uses(model, ()).items():
        column = table.covariates[key]
        if use.required and np.isnan(column.values).any():
            remedy = f"Say what stands in for it: ifelse(is.na({use.name}), ...)."
            raise Refusal(f"the model needs {use.name}, which some subjects lack", remedy, use.at)
        if use.numeric and column.levels:
            remedy = f'Compare it with a level: {use.name} == "{column.levels[0]}".'
            raise Refusal(f"{use.name} holds text, not numbers", remedy, use.at)
        for level, at in use.texts.items():
            if column.levels and level not in column.levels:
                remedy = f"{nearest(level, column.levels)}It has {', '.join(column.levels)}."
                raise Refusal(f"{use.name} has no level {level}", remedy, at)


def in_compartments(model: Model, scenario: Scenario, table: EventTable) -> EventTable:
    """For another model, a dose enters the state of the same name, or else of the same number."""
    true, design = model.states, scenario.design
    doses = [visit.action for visit in design.visits if isinstance(visit.action, Dose)]
    if doses and all(dose.compartment is None for dose in doses):
        return table
    numbers = [true.index(s) if s in true else i for i, s in enumerate(scenario.model.states)]
    events = table.events.copy()
    dosed = events["kind"] == DOSE
    events["compartment"][dosed] = np.array(numbers, np.int64)[events["compartment"][dosed]]
    if (events["compartment"][dosed] >= len(true)).any():
        cause = "a model of the study lacks a compartment that is dosed"
        raise Refusal(cause, "Give it the name that it has in the fitted model.", design.at)
    return replace(table, events=events)
