"""A finished search or fit, made again on resampled subjects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from covaria.compiler.search.settings import SELECTING_NOTHING
from covaria.runtime.analysis import refits
from covaria.runtime.analysis.strata import subject_strata
from covaria.runtime.display import counted
from covaria.runtime.results.bootstrap import INTERVALS, STAND_INS, BootstrapRun
from covaria.runtime.results.intervals import IntervalsRun
from covaria.runtime.results.metrics import FAILURES, SELECTED
from covaria.runtime.runs.batch import searched
from covaria.runtime.runs.examination import REPLICATES, examining, request_about
from covaria.runtime.runs.location import AnyRun, read_run
from covaria.runtime.runs.request import Request, Running, several
from covaria.runtime.runs.stored import Stored
from covaria.runtime.study.answers import Answers
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.metrics import Scorecard
from covaria.runtime.study.resampled import Bootstrap
from covaria.runtime.study.stability import Stability
from covaria.runtime.study.summaries import LEAST_FOR_INTERVAL, PROCEDURE
from covaria.runtime.workflows.intervals import SHARES, record_intervals
from covaria.runtime.workflows.kinds import OF_ONE_MODEL


def bootstrap(
    run: AnyRun = "last",
    *,
    replicates: int = REPLICATES,
    strata: str | Sequence[str] = (),
    seed: int | None = None,
    final: bool = False,
    **running: Unpack[Running],
) -> BootstrapRun | IntervalsRun:
    """What would another sample of subjects give? `strata` names data columns.

    A search is run again whole. With `final`, or if the run was not one that selects, only the
    final model is fitted again.
    """
    columns = several(strata)
    request = request_about(run, running, replicates=replicates, strata=columns, seed=seed)
    with read_run(request.parent or "", request.registry) as (reader, run_id):
        parent = Stored.read(reader, run_id)
    search_type = parent.settings.get("scm", {}).get("searchType")
    if parent.run.kind == "scm" and search_type not in SELECTING_NOTHING and not final:
        return perform(request)
    return of_one_model(replace(request, options={**request.options, "form": OF_ONE_MODEL}))


def perform(request: Request) -> BootstrapRun:
    with examining("bootstrap", request) as search:
        inputs, selected = search.inputs, search.final.attempt.relations
        edits = search.final.attempt.variant.edits
        strata = subject_strata(inputs.dataset, request.options["strata"])
        experiment = Bootstrap(inputs.scope, inputs.control, strata, selected, edits)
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
        intervals = [*stability.intervals(naive)]
        search.session.add(
            *stability.metrics(),
            *(row for row in card.metrics() if row.metric in (*FAILURES, "chosen")),
            SELECTED.of(names),
            STAND_INS.of(stability.stand_ins()),
            INTERVALS.of([i._replace(name=search.parent.keyed(i.name)) for i in intervals]),
        )
        ends = {i.name: (i.median, i.lower, i.upper) for i in intervals if i.lower is not None}
        record_intervals(search, "bootstrap of the search", ends)
    return BootstrapRun(search.session.stored)


def of_one_model(request: Request) -> IntervalsRun:
    with examining("bootstrap", request) as run:
        final, count = run.final.attempt, run.options["replicates"]
        refits.require_optimum(final)
        strata = subject_strata(run.inputs.dataset, run.options["strata"])
        work = partial(refits.resampled, final, strata)
        answers = run.each("refits", work, count, dict[str, float], run.options["strata"])
        fits = [answer for answer in answers if answer is not None]
        values = {n: [fit[n] for fit in fits if n in fit] for n in final.result.estimated}
        enough = {name: v for name, v in values.items() if len(v) >= LEAST_FOR_INTERVAL}
        remarks = [
            f"The model was fitted to {counted(count, 'sample')} of subjects, drawn with "
            f"replacement. {len(fits):,} fits succeeded, and {count - len(fits):,} failed.",
            *(
                f"{len(fits) - len(v):,} samples say nothing of {name}, and are left out of its "
                "interval. Stratify by its covariate to keep every level."
                for name, v in values.items()
                if len(v) < len(fits)
            ),
        ]
        if len(enough) < len(values):
            remarks.append(f"An interval needs {LEAST_FOR_INTERVAL} values.")
        if not fits:
            run.session.fail("bootstrap", "No sample of subjects had a valid fit.")
        found = {name: np.quantile(v, SHARES).tolist() for name, v in enough.items()}
        record_intervals(
            run, "bootstrap", found, remarks, replicates=count, failed=count - len(fits)
        )
    return IntervalsRun(run.session.stored)
