"""A finished search, run again on resampled subjects."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from covaria.runtime.results.bootstrap import INTERVALS, STAND_INS, BootstrapRun
from covaria.runtime.results.metrics import FAILURES, SELECTED
from covaria.runtime.runs.batch import searched
from covaria.runtime.runs.examination import (
    REPLICATES,
    Running,
    examining,
    request_about,
)
from covaria.runtime.runs.location import AnyRun
from covaria.runtime.runs.request import Request
from covaria.runtime.study.answers import Answers
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard
from covaria.runtime.study.resampled import PROCEDURE, Bootstrap
from covaria.runtime.study.stability import Stability


def bootstrap(
    run: AnyRun = "last",
    *,
    replicates: int = REPLICATES,
    strata: str | Sequence[str] = (),
    seed: int | None = None,
    **running: Unpack[Running],
) -> BootstrapRun:
    """Would another sample of subjects select the same relations? `strata` names data columns."""
    columns = [strata] if isinstance(strata, str) else list(strata)
    return perform(
        request_about(run, running, ["scm"], replicates=replicates, strata=columns, seed=seed)
    )


def perform(request: Request) -> BootstrapRun:
    with examining("bootstrap", request) as search:
        inputs, selected = search.inputs, search.final.attempt.relations
        experiment = Bootstrap(inputs.scope, inputs.control, search.strata(), selected)
        names = [*map(str, selected)]
        work, options = partial(searched, experiment), request.options
        series = [search.series("bootstrap", work, options["replicates"], options["strata"], names)]
        stability = Stability(experiment)
        card = Scorecard(1, {PROCEDURE: Answers({}, {})}, "separate")

        def count(_: int, details: dict[str, str]) -> None:
            findings = Findings.read(details)
            stability.add(findings)
            card.add(findings)

        search.replicate(series, count)
        naive = {p.name: (p.estimate, p.lower, p.upper) for p in search.parameters if not p.fixed}
        search.session.add(
            *stability.metrics(),
            *(row for row in card.metrics() if row.metric in FAILURES),
            SELECTED.of(names),
            STAND_INS.of(stability.stand_ins()),
            INTERVALS.of([*stability.intervals(naive)]),
        )
    return BootstrapRun(search.session.stored)
