"""A study built from a finished search: its subjects, its design, its rule and its estimates."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from covaria.compiler.errors import Refusal
from covaria.registry.records import Metric
from covaria.runtime.results.calibrate import FINAL, NULL, CalibrationRun
from covaria.runtime.runs.batch import Series
from covaria.runtime.runs.examined import REPLICATES, Examined, Running, request_about
from covaria.runtime.runs.replicates import Replicates
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.session import recorded
from covaria.runtime.runs.stored import fact
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard
from covaria.runtime.study.rerun import null_fit, simulator_of, untested
from covaria.runtime.study.resampled import PROCEDURE, Permutation
from covaria.runtime.study.simulated import Simulated
from covaria.runtime.study.thresholds import threshold_metrics


def calibrate(
    run: str = "last",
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
    return perform(request_about(run, running, replicates=replicates, seed=seed, **options))


def perform(request: Request) -> CalibrationRun:
    with recorded("calibrate", request) as session:
        search = Examined.of(session)
        parts = [_null(search), *_final(search)]
        series, cards = [part[0] for part in parts], [part[1] for part in parts]
        replicates = Replicates(session, series)
        search.accept(session, series)
        strongest: list[float] = []

        def count(scenario: int, findings: Findings) -> None:
            cards[scenario - 1].add(findings)
            if (test := findings.outcomes[PROCEDURE].strongest) is not None:
                strongest.append(test)

        with replicates.run(count):
            pass
        metrics = [metric for card in cards for metric in card.metrics()]
        if strongest:
            settings, target = search.inputs.scope.plan.settings, request.options["target"]
            row = Metric(NULL, PROCEDURE, "", None, None, None, None)
            metrics += threshold_metrics(strongest, settings, target, row)
        true = {cards[-1].labels.get(name, name): x for name, x in cards[-1].values.items()}
        session.add(
            *metrics,
            *_found_again(metrics),
            fact("selected", [*map(str, search.final.relations)]),
            fact("true_values", true),
        )
    return CalibrationRun(session.stored, request.registry)


def _found_again(metrics: Sequence[Metric]) -> Iterator[Metric]:
    for row in metrics:
        if (row.scenario, row.metric) == (FINAL, "missed"):
            yield row._replace(
                metric="found_again", value=None if row.value is None else 1 - row.value
            )


def _null(search: Examined) -> tuple[Series, Scorecard]:
    inputs, options = search.inputs, search.request.options
    if options["permutation"]:
        permutation = Permutation(inputs.scope, inputs.control, search.strata())
        series = search.series(NULL, "permutation", permutation, options["strata"])
        return series, Scorecard(NULL, {PROCEDURE: permutation.answers}, "separate")
    base = null_fit(inputs.problem, inputs.scope)
    simulator = simulator_of(inputs.spec, inputs.scope, base)
    experiment = Simulated(simulator, calibrating=True)
    series = search.series(NULL, "base model", experiment, base.result.estimates)
    return series, Scorecard(NULL, Scorecard.of(NULL, simulator.scenario).answers, "separate")


def _final(search: Examined) -> Iterator[tuple[Series, Scorecard]]:
    """Nothing, if the search selected nothing."""
    inputs, final = search.inputs, search.final
    if set(final.relations) - untested(inputs.scope):
        simulator = simulator_of(inputs.spec, inputs.scope, final)
        series = search.series(FINAL, "final model", Simulated(simulator), final.result.estimates)
        yield series, Scorecard.of(FINAL, simulator.scenario)
