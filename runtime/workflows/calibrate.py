"""A study built from a finished search: its subjects, its design, its rule and its estimates."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Unpack

from covaria.compiler.errors import Refusal
from covaria.registry.records import Metric
from covaria.runtime.results.calibrate import FINAL, NULL, TRUE_VALUES, CalibrationRun
from covaria.runtime.results.metrics import SELECTED
from covaria.runtime.runs.batch import Series, searched
from covaria.runtime.runs.examination import (
    REPLICATES,
    Examination,
    Running,
    examining,
    request_about,
)
from covaria.runtime.runs.location import AnyRun
from covaria.runtime.runs.request import Request
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard
from covaria.runtime.study.replicate import Experiment
from covaria.runtime.study.rerun import null_fit, simulator_of, untested
from covaria.runtime.study.resampled import PROCEDURE, Permutation
from covaria.runtime.study.simulated import Simulated
from covaria.runtime.study.thresholds import threshold_metrics


def calibrate(
    run: AnyRun = "last",
    *,
    replicates: int = REPLICATES,
    target: float = 0.05,
    permutation: bool = False,
    strata: str | Sequence[str] = (),
    seed: int | None = None,
    **running: Unpack[Running],
) -> CalibrationRun:
    """How often would this search include a false relation, and find its own again?

    `target` is the family-wise rate to hold. With `permutation`, the null data are the run's own,
    with candidate covariates moved between the subjects of each of the `strata`.
    """
    columns = [strata] if isinstance(strata, str) else list(strata)
    if not 0 < target < 1:
        raise Refusal(f"the target is {target:g}", "Give a rate between 0 and 1, such as 0.05.")
    if columns and not permutation:
        raise Refusal("strata apply only to a permutation", "Ask for one, or leave them out.")
    options = {"target": target, "permutation": permutation, "strata": columns}
    return perform(
        request_about(run, running, ["scm"], replicates=replicates, seed=seed, **options)
    )


def perform(request: Request) -> CalibrationRun:
    with examining("calibrate", request) as search:
        parts = [_null(search), *_final(search)]
        series, cards = [part[0] for part in parts], [part[1] for part in parts]
        strongest: list[float] = []

        def count(scenario: int, details: dict[str, str]) -> None:
            findings = Findings.read(details)
            cards[scenario - 1].add(findings)
            if (test := findings.outcomes[PROCEDURE].strongest) is not None:
                strongest.append(test)

        search.replicate(series, count)
        metrics = [metric for card in cards for metric in card.metrics()]
        if strongest:
            settings, target = search.inputs.scope.plan.settings, request.options["target"]
            row = Metric(NULL, PROCEDURE, "", None, None, None, None)
            metrics += threshold_metrics(strongest, settings, target, row)
        true = {cards[-1].labels.get(name, name): x for name, x in cards[-1].values.items()}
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


def _null(search: Examination) -> tuple[Series, Scorecard]:
    inputs, options = search.inputs, search.options
    if options["permutation"]:
        permutation = Permutation(inputs.scope, inputs.control, search.strata())
        series = _series(search, "permutation", permutation, options["strata"])
        return series, Scorecard(NULL, {PROCEDURE: permutation.answers}, "separate")
    base = null_fit(inputs.problem, inputs.scope)
    simulator = simulator_of(inputs.spec, inputs.scope, base)
    experiment = Simulated(simulator, calibrating=True)
    series = _series(search, "base model", experiment, base.result.estimates)
    return series, Scorecard(NULL, Scorecard.of(NULL, simulator.scenario).answers, "separate")


def _final(search: Examination) -> Iterator[tuple[Series, Scorecard]]:
    """Nothing, if the search selected nothing."""
    inputs, final = search.inputs, search.final.attempt
    if set(final.relations) - untested(inputs.scope):
        simulator = simulator_of(inputs.spec, inputs.scope, final)
        series = _series(search, "final model", Simulated(simulator), final.result.estimates)
        yield series, Scorecard.of(FINAL, simulator.scenario)
