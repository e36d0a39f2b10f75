"""A covariate search of a spec's model."""

from pathlib import Path
from typing import Unpack

from covaria.runtime.results.search import (
    CHOICES,
    EXPLAINED,
    NOTES,
    RANKING,
    RankedModel,
    SearchRun,
)
from covaria.runtime.runs.facts import FOLDER
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.outputs import check_writable, writing
from covaria.runtime.runs.recorder import RegistryRecorder
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.runs.search_files import check_output, save_files
from covaria.runtime.runs.search_records import covariate_records
from covaria.runtime.runs.session import Session, recorded
from covaria.runtime.search.frem import explained
from covaria.runtime.search.listing import scope_lines
from covaria.runtime.search.results import Ranked, SearchResult
from covaria.runtime.search.run import run_search
from covaria.runtime.search.scope import build_scope


def scm(spec: File, **options: Unpack[Options]) -> SearchRun:
    """Runs the search that the spec's `scm` block declares, and records it."""
    return perform(Request.of(spec, options))


def perform(request: Request) -> SearchRun:
    with recorded("scm", request) as session:
        inputs = Inputs.of(request, search=True)
        _approve(inputs)
        recorder = RegistryRecorder(session, inputs)
        scope = inputs.scope
        session.add(*covariate_records(scope))
        with session.timing("estimate"):
            result = run_search(
                inputs.problem,
                scope.plan,
                recorder,
                scope=scope,
                workers=request.workers,
                adjusting=True,
            )
        base = Fitted.made(inputs, result.base)
        final = base if result.final is result.base else Fitted.made(inputs, result.final)
        base.record(session, "base")
        if result.failure:
            session.fail("search", result.failure)
        else:
            final.record(session, "final", result)
            if scope.plan.settings.search_type == "frem":
                session.add(EXPLAINED.of([*explained(scope, result.selected, final.intervals)]))
        _conclude(session, inputs, result)
    return SearchRun(session.stored, base, final)


def _approve(inputs: Inputs) -> None:
    """Makes every refusal that needs no compiled model, and asks if the spec says so."""
    request, plan = inputs.request, inputs.plan
    assert plan
    scope = build_scope(plan, inputs.dataset.table)
    if not request.replay_into:
        check_output(plan)
        if plan.settings.save_models:
            remedy = "Name another folder in scm's outputDir, or set saveModels <- FALSE."
            check_writable(Path(plan.settings.output_dir or "."), remedy)
    ask = request.confirm if plan.settings.confirm else None
    if ask and not ask("\n".join(scope_lines(scope))):
        raise KeyboardInterrupt


def _ranked(model: Ranked) -> RankedModel:
    return RankedModel(
        [*map(str, model.relations)], model.score, model.bound, model.fit.id if model.fit else None
    )


def _conclude(session: Session, inputs: Inputs, result: SearchResult) -> None:
    session.add(NOTES.of([*result.notes]), RANKING.of([*map(_ranked, result.ranking)]))
    if choices := result.scope.plan.choices:
        session.add(CHOICES.of(choices.values(result.final.variant.edits)))
    if not session.request.replay_into:
        with writing():
            folder = save_files(result, inputs.spec, inputs.data_file)
        if folder:
            session.add(FOLDER.of(str(folder)))
