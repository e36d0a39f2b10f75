"""A study built from a finished search: its subjects, its design, its rule and its estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from covaria.compiler.errors import Refusal
from covaria.registry.records import Metric
from covaria.runtime.analysis.strata import subject_strata
from covaria.runtime.data.table import Integers
from covaria.runtime.results.calibrate import (
    FINAL,
    LEFT_OUT,
    NULL,
    SECOND_NULL,
    TRUE_VALUES,
    CalibrationRun,
)
from covaria.runtime.results.metrics import SELECTED
from covaria.runtime.runs.batch import Series, searched
from covaria.runtime.runs.examination import REPLICATES, Examination, examining, request_about
from covaria.runtime.runs.location import AnyRun
from covaria.runtime.runs.request import Request, Running, several
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard
from covaria.runtime.study.replicate import Experiment
from covaria.runtime.study.rerun import null_fit, simulator_of
from covaria.runtime.study.resampled import Permutation
from covaria.runtime.study.simulated import Simulated
from covaria.runtime.study.summaries import PROCEDURE
from covaria.runtime.study.thresholds import threshold_metrics


def calibrate(
    run: AnyRun = "last",
    *,
    replicates: int = REPLICATES,
    target: float = 0.05,
    permutation: bool | None = None,
    strata: str | Sequence[str] = (),
    seed: int | None = None,
    **running: Unpack[Running],
) -> CalibrationRun:
    """How often would this search include a false relation, and find its own again?

    `target` is the family-wise rate to hold. Null data are simulated, and are also made by moving
    candidate covariates between the subjects of each of the `strata`. `permutation` asks for one
    kind alone.
    """
    columns = several(strata)
    if not 0 < target < 1:
        raise Refusal(f"the target is {target:g}", "Give a rate between 0 and 1, such as 0.05.")
    if columns and permutation is False:
        raise Refusal("strata apply only to a permutation", "Allow one, or leave them out.")
    options = {"target": target, "permutation": permutation, "strata": columns}
    return perform(
        request_about(run, running, ["scm"], replicates=replicates, seed=seed, **options)
    )


def perform(request: Request) -> CalibrationRun:
    with examining("calibrate", request) as search:
        settings = search.inputs.scope.plan.settings
        if not settings.selects:
            cause = f'a search of type "{settings.search_type}" selects nothing'
            raise Refusal(cause, "Calibrate one that does, or bootstrap this one.")
        parts = sorted([*_nulls(search), *_final(search)], key=lambda part: part[1].scenario)
        cards = {card.scenario: card for _, card in parts}
        strongest: dict[int, list[float]] = {}

        def count(scenario: int, details: dict[str, str]) -> None:
            findings = Findings.read(details)
            cards[scenario].add(findings)
            if (test := findings.outcomes[PROCEDURE].strongest) is not None:
                strongest.setdefault(scenario, []).append(test)

        search.replicate([replace(series, number=card.scenario) for series, card in parts], count)
        metrics = [metric for card in cards.values() for metric in card.metrics()]
        for scenario, tests in sorted(strongest.items()):
            row = Metric(scenario, PROCEDURE, "", None, None, None, None)
            metrics += threshold_metrics(tests, settings, request.options["target"], row)
        final = cards.get(FINAL, cards[NULL])
        true = {final.labels.get(name, name): x for name, x in final.values.items()}
        search.session.add(
            *metrics,
            *_found_again(metrics),
            SELECTED.of([*map(str, search.final.attempt.relations)]),
            TRUE_VALUES.of(true),
        )
    return CalibrationRun(search.session.stored)


def _found_again(metrics: Sequence[Metric]) -> Iterator[Metric]:
    for row in metrics:
        if (row.scenario, row.metric) == (FINAL, "missed"):
            yield row._replace(
                metric="found_again", value=None if row.value is None else 1 - row.value
            )


def _series(search: Examination, label: str, experiment: Experiment, depends: object) -> Series:
    work = partial(searched, experiment)
    return search.series(label, work, search.options["replicates"], depends)


def _nulls(search: Examination) -> list[tuple[Series, Scorecard]]:
    """Each kind that was asked for. Of two, one may not apply."""
    strata = subject_strata(search.inputs.dataset, search.options["strata"])
    simulated, permuted = partial(_simulated, search), partial(_permuted, search, strata)
    kinds = {None: [simulated, permuted], False: [simulated], True: [permuted]}
    found, refusals = list[tuple[Series, Scorecard]](), []
    for kind in kinds[search.options["permutation"]]:
        try:
            found.append(kind(SECOND_NULL if found else NULL))
        except Refusal as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    search.session.add(LEFT_OUT.of([refusal.cause for refusal in refusals]))
    return found


def _permuted(search: Examination, strata: list[Integers], number: int) -> tuple[Series, Scorecard]:
    permutation = Permutation(search.inputs.scope, search.inputs.control, strata)
    series = _series(search, "permutation", permutation, search.options["strata"])
    return series, Scorecard(number, {PROCEDURE: permutation.answers}, "separate")


def _simulated(search: Examination, number: int) -> tuple[Series, Scorecard]:
    inputs = search.inputs
    base = null_fit(inputs.problem, inputs.scope, search.final.attempt)
    simulator = simulator_of(inputs.spec, inputs.scope, base)
    experiment = Simulated(simulator, calibrating=True)
    series = _series(search, "base model", experiment, base.result.estimates)
    return series, Scorecard(number, Scorecard.of(number, simulator.scenario).answers, "separate")


def _final(search: Examination) -> Iterator[tuple[Series, Scorecard]]:
    """Nothing, if the search selected nothing or its model cannot be simulated."""
    inputs, final = search.inputs, search.final.attempt
    drawable = all(endpoint.family != "ll" for endpoint in inputs.spec.model.endpoints)
    if drawable and set(final.relations) - inputs.scope.untested:
        simulator = simulator_of(inputs.spec, inputs.scope, final)
        series = _series(search, "final model", Simulated(simulator), final.result.estimates)
        yield series, Scorecard.of(FINAL, simulator.scenario)
