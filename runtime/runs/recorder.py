"""The registry as a fitter's recorder: stored fits are looked up, and new ones recorded."""

from dataclasses import replace
from hashlib import sha256
from itertools import count, takewhile

from covaria.registry import records
from covaria.registry.streak import streak
from covaria.runtime.estimate.job import FitResult
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.search_records import (
    candidate_record,
    decision_record,
    fit_record,
    structure_record,
)
from covaria.runtime.runs.session import Session
from covaria.runtime.runs.stored_fits import fit_result
from covaria.runtime.search.results import Attempt, Candidate, Decision, other_key


class RegistryRecorder:
    """Making one compiles the model and records the run's setup."""

    def __init__(self, session: Session, inputs: Inputs) -> None:
        self._session = session
        self._earlier = _stored_fits(session, inputs.key)
        self._stored: dict[str | None, records.Fit] = {fit.key: fit for fit in self._earlier}
        session.begin()
        with session.timing("compile"):
            self._code = inputs.problem.code_hash
        session.accept(inputs.setup)
        session.add(*inputs.facts())

    def lookup(self, key: str) -> FitResult | None:
        stored = self._stored.get(self._hashed(key))
        others = (self._stored.get(self._hashed(other_key(key, number))) for number in count(1))
        found = (fit_result(fit) for fit in takewhile(bool, others) if fit)
        return stored and replace(fit_result(stored), others=tuple(found))

    def attempt(self, attempt: Attempt) -> None:
        key = self._hashed(attempt.key)
        origin = self._stored[key].reused_from if attempt.reused else None
        fit = fit_record(attempt)._replace(key=key, reused_from=origin)
        self._session.add(structure_record(attempt.structure), fit)
        if not origin:
            self._earlier.append(fit._replace(reused_from=self._session.stored.run_id))
        if progress := self._session.request.progress:
            progress("Fitting", attempt.id)

    def candidate(self, candidate: Candidate) -> None:
        self._session.add(candidate_record(candidate))

    def decision(self, decision: Decision) -> None:
        self._session.add(decision_record(decision))

    def _hashed(self, key: str) -> str:
        return sha256(f"{self._code} {key}".encode()).hexdigest()


def _stored_fits(session: Session, key: str) -> list[records.Fit]:
    """In a loop of quick runs, the registry is opened only if it may hold something new."""
    runs = streak(session.destination)
    if not runs.is_loop:
        return session.earlier(lambda reader: reader.fits_with(key)) or []
    if session.request.restart:
        runs.keys, runs.fits = None, {}
        return []
    if key not in runs.fits:
        fits: list[records.Fit] = []
        if runs.keys is None or key in runs.keys:
            found = session.earlier(lambda reader: (reader.fits_with(key), reader.setup_keys()))
            fits, runs.keys = found or ([], set())
        runs.keys.add(key)
        runs.fits = {key: fits}
    return runs.fits[key]
