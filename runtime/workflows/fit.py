"""One fit of a spec's model."""

import logging
from dataclasses import replace
from typing import Unpack

from covaria.runtime.estimate import fit as estimation
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.results.fit import FitRun
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.recorder import RegistryRecorder
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.runs.session import recorded
from covaria.runtime.search.results import Attempt

_KEY = "the model as it is written"


def fit(spec: File, **options: Unpack[Options]) -> FitRun:
    """Fits the spec's model as it is written, and records the run."""
    return perform(Request.of(spec, options))


def perform(request: Request) -> FitRun:
    with recorded("fit", request) as session:
        inputs, job = Inputs.of(request), FitJob()
        recorder = RegistryRecorder(session, inputs)
        with session.timing("estimate"):
            stored = recorder.lookup(_KEY)
            result = stored or estimation.fit(inputs.problem, job)
        attempt = Attempt(1, _KEY, (), job, result, reused=stored is not None)
        if result.status == "failed" or result.status == "not_converged":
            attempt = replace(attempt, cause=result.status, message=result.message)
            session.status = "failed"
            logging.getLogger("covaria").warning(f"The fit found no optimum: {result.message}.")
        recorder.attempt(attempt)
        fitted = Fitted(inputs, attempt)
        fitted.record(session, "final")
    return FitRun(session.stored, request.registry, fitted)
