"""One fit of a spec's model."""

import logging
from typing import Unpack

from covaria.runtime.results.fit import FitRun
from covaria.runtime.runs.facts import IMPUTED
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.recorder import RegistryRecorder
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.runs.session import recorded
from covaria.runtime.search.fitter import FitRequest, Fitter
from covaria.runtime.search.notes import imputations


def fit(spec: File, **options: Unpack[Options]) -> FitRun:
    """Fits the spec's model with its fixed and forced relations, and records the run."""
    return perform(Request.of(spec, options))


def perform(request: Request) -> FitRun:
    with recorded("fit", request) as session:
        inputs = Inputs.of(request)
        recorder = RegistryRecorder(session, inputs)
        if inputs.plan:
            session.add(
                IMPUTED.of([*imputations(inputs.scope.summaries.values(), inputs.scope.table)])
            )
        start = inputs.structure.start_of(inputs.base)
        with session.timing("estimate"):
            attempt = Fitter(inputs.structure, recorder).one(
                FitRequest(inputs.base, start, warm=False)
            )
        if attempt.cause:
            session.status = "failed"
            logging.getLogger("covaria").warning(f"The fit found no optimum: {attempt.message}.")
        fitted = Fitted(inputs, attempt)
        fitted.record(session, "final")
    return FitRun(session.stored, fitted)
