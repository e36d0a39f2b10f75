"""A finished search, run again on resampled subjects."""

from collections.abc import Sequence
from typing import Unpack

from covaria.runtime.results.bootstrap import BootstrapRun
from covaria.runtime.results.metrics import FAILURES
from covaria.runtime.runs.examined import REPLICATES, Examined, Running, request_about
from covaria.runtime.runs.replicates import Replicates
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.session import recorded
from covaria.runtime.runs.stored import fact
from covaria.runtime.study.answers import Answers
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard
from covaria.runtime.study.resampled import PROCEDURE, Bootstrap
from covaria.runtime.study.stability import Stability


def bootstrap(
    run: str = "last",
    *,
    replicates: int = REPLICATES,
    strata: str | Sequence[str] = (),
    seed: int | None = None,
    **running: Unpack[Running],
) -> BootstrapRun:
    """Would another sample of subjects select the same relations? `strata` names data columns."""
    columns = [strata] if isinstance(strata, str) else list(strata)
    return perform(request_about(run, running, replicates=replicates, strata=columns, seed=seed))


def perform(request: Request) -> BootstrapRun:
    with recorded("bootstrap", request) as session:
        search = Examined.of(session)
        inputs, selected = search.inputs, search.final.relations
        experiment = Bootstrap(inputs.scope, inputs.control, search.strata(), selected)
        names = [*map(str, selected)]
        series = [search.series(1, "bootstrap", experiment, request.options["strata"], names)]
        replicates = Replicates(session, series)
        search.accept(session, series)
        stability = Stability(experiment)
        card = Scorecard(1, {PROCEDURE: Answers({}, {})}, "separate")

        def count(_: int, findings: Findings) -> None:
            stability.add(findings)
            card.add(findings)

        with replicates.run(count):
            pass
        naive = {p.name: (p.estimate, p.lower, p.upper) for p in search.parameters if not p.fixed}
        session.add(
            *stability.metrics(),
            *(row for row in card.metrics() if row.metric in FAILURES),
            fact("selected", names),
            fact("stand_ins", [entry._asdict() for entry in stability.stand_ins()]),
            fact("intervals", [entry._asdict() for entry in stability.intervals(naive)]),
        )
    return BootstrapRun(session.stored, request.registry)
