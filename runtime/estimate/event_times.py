"""Simulated events: how long subjects are followed, and when exactly their events happen.

A plain simulation keeps the table's rows, and so only says between which two an event falls.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.native.layout import PREDICTION
from covaria.runtime.data.table import OBSERVATION, EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.job import Effect
from covaria.runtime.estimate.lengthened import Lengthened, with_rows
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.predictions import PredictionError, Predictor
from covaria.runtime.estimate.simulate import Simulation, Simulator, design_of

MOST_EVENTS = 2_000_000
TOLERANCE = 1e-6
"""On the cumulative hazard at an event, relatively."""


def event_rows(model: Model, table: EventTable) -> Flags:
    """The observations of endpoints that have a hazard."""
    hazards = np.array([endpoint.family == "hazard" for endpoint in model.endpoints])
    return np.asarray(hazards[table.events["endpoint"]] & (table.events["kind"] == OBSERVATION))


def followed_up(model: Model, table: EventTable) -> Lengthened:
    """The design of a trial whose subjects were only followed until their event.

    Kept as it is, it would follow those at most risk for the shortest time. Each such subject gets
    the later visits of one who was followed for longer, drawn from the Kaplan-Meier estimate of the
    censoring times (Davison and Hinkley 1997, section 3.5).
    """
    events, rng = table.events, np.random.default_rng(0)
    like, times = [np.empty(0, np.int64)], [np.empty(0)]
    for number, endpoint in enumerate(model.endpoints):
        rows = np.flatnonzero(events["scored"] & (events["endpoint"] == number))
        if endpoint.family != "hazard" or endpoint.repeated or not len(rows):
            continue
        visits = np.split(rows, np.flatnonzero(np.diff(table.subject[rows])) + 1)
        last = np.array([own[-1] for own in visits])
        ends, stopped = events["time"][last], events["dv"][last] > 0
        for i, donor in zip(np.flatnonzero(stopped), _donors(ends, stopped, rng), strict=True):
            later = events["time"][visits[donor]]
            times.append(later[later > ends[i]])
            like.append(np.full(len(times[-1]), last[i]))
    if len(like) == 1:
        return Lengthened.same(table)
    longer, _ = with_rows(table, np.concatenate(like), np.concatenate(times))
    longer.table.events["dv"][event_rows(model, longer.table) & longer.table.events["scored"]] = 0
    return longer


def _donors(ends: Floats, stopped: Flags, rng: np.random.Generator) -> Integers:
    """For each subject that an event stopped. What the estimate leaves goes to the last of all."""
    order = np.lexsort((~stopped, ends))
    with np.errstate(divide="ignore"):
        leaving = np.cumsum(-np.log1p(~stopped[order] / -np.arange(len(ends), 0.0, -1)))
    reached = leaving[np.argsort(order)[stopped]] + rng.exponential(size=stopped.sum())
    return np.asarray(order[np.searchsorted(leaving, reached).clip(max=len(ends) - 1)])


def with_event_times(
    problem: LoadedModel,
    effects: Sequence[Effect],
    values: Mapping[str, float],
    simulation: Simulation,
    rng: np.random.Generator,
) -> tuple[Lengthened, Simulation]:
    """The design with a row at each event, and the simulation on those rows. The rows that follow
    a subject's only event are not scored."""
    if not problem.code.n_hazards:
        return Lengthened.same(problem.table), simulation
    model, table = problem.model, design_of(problem.model, problem.table)
    at_risk = event_rows(model, table) & table.events["scored"]
    clock = _Clock(problem, table, effects, values, simulation.eta_matrix)
    rows, targets, totals = clock.targets(np.flatnonzero(at_risk & (simulation.dv == 2)), rng)
    longer, places = clock.table_with(rows, clock.times(rows, targets, totals))
    repeated = np.array([endpoint.repeated for endpoint in model.endpoints])
    dv = simulation.dv.copy()
    dv[rows] = np.where(repeated[table.events["endpoint"][rows]], 0.0, np.nan)
    predictor = clock.predictor(longer)
    pred, ipred = (
        predictor.rows(e)[:, PREDICTION] for e in (predictor.no_etas, simulation.eta_matrix)
    )
    dv, events = np.where(longer.added, 1.0, dv[longer.source]), longer.table.events.copy()
    events["scored"][places] = True
    events["scored"] &= ~(np.isnan(dv) & event_rows(model, longer.table))
    timed = replace(simulation, pred=pred, ipred=ipred, dv=dv)
    return longer._replace(table=replace(longer.table, events=events)), timed


def simulate_timed(
    problem: LoadedModel,
    effects: Sequence[Effect],
    values: Mapping[str, float],
    rng: np.random.Generator,
) -> tuple[Lengthened, Simulation]:
    """One trial like that of the problem's table, with the rows that its events need."""
    design = followed_up(problem.model, problem.table)
    if design.added.any():
        problem = LoadedModel(problem.model, design.table, problem.control, problem.targets)
    effects = design.effects(effects)
    drawn = Simulator(problem, effects, values)(rng)
    timed, drawn = with_event_times(problem, effects, values, drawn, rng)
    return design.then(timed), drawn


class _Clock:
    """Turns cumulative hazards into times. An unscored row shows the sum since the last scored."""

    def __init__(
        self,
        problem: LoadedModel,
        table: EventTable,
        effects: Sequence[Effect],
        values: Mapping[str, float],
        modes: Floats,
    ) -> None:
        self.problem, self.table, self.effects = problem, table, effects
        self.values, self.modes = values, modes

    def table_with(self, rows: Integers, times: Floats) -> tuple[Lengthened, Integers]:
        backward = self.problem.control.covs_interpolation == "nocb"
        longer, places = with_rows(self.table, rows, times, backward)
        longer.table.events["scored"][places] = False
        return longer, places

    def predictor(self, longer: Lengthened) -> Predictor:
        problem = self.problem
        loaded = LoadedModel(problem.model, longer.table, problem.control, problem.targets)
        return Predictor(loaded, longer.effects(self.effects), self.values)

    def hazards(self, rows: Integers, times: Floats) -> Floats:
        """[hazard or cumulative hazard, time]. Nobody is solved beyond the last time asked for."""
        longer, places = self.table_with(rows, times)
        table, last = longer.table, np.full(longer.table.n_subjects, -1)
        np.maximum.at(last, table.subject[places], places)
        kept = np.arange(len(table.events)) <= last[table.subject]
        subjects = np.flatnonzero(last >= 0)
        needed = EventTable(
            table.events[kept],
            np.append(0, np.cumsum(last[subjects] + 1 - table.starts[subjects])),
            tuple(table.subjects[i] for i in subjects),
            {key: column.take(np.flatnonzero(kept)) for key, column in table.covariates.items()},
        )
        parts = longer.source[kept], longer.pattern[kept], longer.added[kept]
        predictor = self.predictor(Lengthened(needed, *parts))
        return predictor.details(self.modes[subjects]).parameters[np.cumsum(kept)[places] - 1, :2].T

    def targets(self, rows: Integers, rng: np.random.Generator) -> tuple[Integers, Floats, Floats]:
        """For each event of rows that have at least one: the row, and the cumulative hazards at
        the event and at the row."""
        events, model = self.table.events, self.problem.model
        if not len(rows):
            return rows, np.empty(0), np.empty(0)
        totals = self.hazards(rows, events["time"][rows])[1]
        first = -np.log1p((1 - rng.random(len(rows))) * np.expm1(-totals))
        repeated = np.array([e.repeated for e in model.endpoints])[events["endpoint"][rows]]
        left = np.where(repeated, np.maximum(totals - first, 0.0), 0.0)
        if not left.sum() < MOST_EVENTS:
            raise PredictionError(f"the hazard gives more than {MOST_EVENTS:,} events")
        more = np.arange(len(rows)).repeat(rng.poisson(left))
        each = np.concatenate([np.arange(len(rows)), more])
        later = first[more] + left[more] * rng.random(len(more))
        return rows[each], np.concatenate([first, later]), totals[each]

    def times(self, rows: Integers, targets: Floats, totals: Floats) -> Floats:
        """By Newton's method, with bisection wherever a step leaves what is known."""
        events, scored = self.table.events, np.flatnonzero(self.table.events["scored"])
        key = self.table.subject * len(self.problem.model.endpoints) + events["endpoint"]
        scored = scored[np.argsort(key[scored], kind="stable")]
        start = np.zeros(len(events))
        start[scored[1:]] = np.where(np.diff(key[scored]) == 0, events["time"][scored[:-1]], 0.0)
        low, high = start[rows], events["time"][rows]
        times: Floats = low + (high - low) * targets / totals
        done, (hazard, reached) = np.zeros(len(rows), dtype=bool), np.zeros((2, len(rows)))
        for _ in range(100):
            if done.all():
                break
            hazard[~done], reached[~done] = self.hazards(rows[~done], times[~done])
            miss = reached - targets
            done |= (np.abs(miss) <= TOLERANCE * targets + 1e-10) | (high - low < 1e-9 * high)
            low, high = np.where(miss < 0, times, low), np.where(miss < 0, high, times)
            with np.errstate(all="ignore"):
                step = times - miss / hazard
            step = np.where((low < step) & (step < high), step, (low + high) / 2)
            times = np.where(done, times, step)
        return times
