"""A simulation study, from its spec to its recorded metrics."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from covaria.compiler.model.writing import model_text
from covaria.compiler.study.differences import differences
from covaria.registry.records import Metric, Setup
from covaria.runtime.results.study import DIAGNOSTICS, SCENARIOS, Described, StudyRun
from covaria.runtime.runs.batch import Series
from covaria.runtime.runs.location import File
from covaria.runtime.runs.replicates import Replicates
from covaria.runtime.runs.request import DATA, Options, Request
from covaria.runtime.runs.session import Session, key_of, recorded, settings_text
from covaria.runtime.runs.study_inputs import StudyInputs
from covaria.runtime.study.answers import labels
from covaria.runtime.study.diagnostics import Diagnostics, flagged
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard, weighted
from covaria.runtime.study.pool import open_pool
from covaria.runtime.study.power import Power, analytical_powers
from covaria.runtime.study.simulated import Simulated
from covaria.runtime.study.simulator import TrialSimulator


def study(spec: File, **options: Unpack[Options]) -> StudyRun:
    """Runs the simulation study that the spec declares, and records every replicate."""
    return perform(Request.of(spec, options))


def perform(request: Request) -> StudyRun:
    with recorded("study", request) as session:
        inputs = StudyInputs(request)
        plan, simulators = inputs.plan, inputs.simulators
        series = [inputs.series(number) for number in range(1, len(simulators) + 1)]
        restart = plan.settings.restart or any(
            search.settings.restart for search in plan.scenarios[0].procedures.values()
        )
        replicates = Replicates(session, series, restart)
        _accept(session, inputs, series)
        cards = [Scorecard.of(n, scenario) for n, scenario in enumerate(plan.scenarios, 1)]
        checks = [Diagnostics(card.scenario) for card in cards]

        def count(scenario: int, details: dict[str, str]) -> None:
            findings = Findings.read(details)
            cards[scenario - 1].add(findings)
            checks[scenario - 1].add(findings.reference.checks if findings.reference else ())

        tasks = max(replicates.left, len(series))
        with open_pool(request.workers, request.scheduler, tasks) as pool:
            replicates.run(pool, count)
            powers = analytical_powers(simulators, pool)
        metrics = [
            row
            for card, power in zip(cards, powers, strict=True)
            for row in (*card.metrics(), *_power_metrics(card.scenario, power))
        ]
        averages = weighted(metrics, plan.settings.weights) if plan.settings.weights else ()
        diagnostics = flagged([row for check in checks for row in check.rows()])
        session.add(*metrics, *averages, DIAGNOSTICS.of(diagnostics))
    return StudyRun(session.stored)


def _accept(session: Session, inputs: StudyInputs, series: Sequence[Series]) -> None:
    """Draws a trial of each scenario, so that a fault is refused before any fit."""
    with session.timing("compile"):
        problems = (Simulated(simulator).check() for simulator in inputs.simulators)
        code = list(dict.fromkeys(problem.code_hash for problem in problems))
    request, first = inputs.request, inputs.plan.scenarios[0]
    searches = {f"scm {name}": plan.settings for name, plan in first.procedures.items()}
    data = request.sources.get(DATA)
    session.accept(
        Setup(
            key_of([(one.key, one.replicates) for one in series]),
            settings_text(
                request.spec, study=first.settings, design=first.design.settings, **searches
            ),
            first.settings.seed,
            model_text(first.model),
            code[0] if len(code) == 1 else key_of(code),
            data.name if data else None,
            data.sha256 if data else None,
        )
    )
    session.add(SCENARIOS.of([*map(_described, inputs.simulators)]))


def _described(simulator: TrialSimulator) -> Described:
    scenario, settings = simulator.scenario, simulator.scenario.settings
    names = labels(scenario)
    return Described(
        settings.failures,
        settings.replicates,
        settings.alpha,
        settings.power,
        simulator.schedule.subjects,
        list(scenario.procedures),
        list(names.values()),
        {names.get(k, k): x for k, x in scenario.truth.all_values.items()},
        differences(scenario),
    )


def _power_metrics(scenario: int, powers: Sequence[Power]) -> Iterator[Metric]:
    for relation, noncentrality, power, subjects in powers:
        values = {
            "power_analytical": power,
            "noncentrality": noncentrality,
            "subjects_for_power": subjects,
        }
        for metric, value in values.items():
            yield Metric(scenario, None, metric, relation, value, None, None)
