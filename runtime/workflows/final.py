"""The model that a recorded run ended with."""

from covaria.compiler.errors import Refusal
from covaria.runtime.results.fit import FittedModel, ModelRun
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.runs.stored import Stored
from covaria.runtime.workflows.kinds import show


def final_model(run: AnyRun, registry: File | None) -> FittedModel:
    result = show(run, registry=registry)
    if not (isinstance(result, ModelRun) and result.final.estimates):
        raise Refusal(f"run {result.run} has no fitted model", "Name a fit or a search.")
    return result.final


def examined_model(examination: Stored) -> FittedModel:
    """That of the run's parent."""
    return final_model(examination.run.parent_run_id or "", examination.registry)
