"""A worker's task: some replicates of one scenario, returned as the records to be stored."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from time import perf_counter

from covaria import __version__
from covaria.compiler.errors import Refusal
from covaria.compiler.sources import source_digest
from covaria.registry import records
from covaria.registry.records import Record
from covaria.runtime.runs.search_records import (
    candidate_record,
    covariance_record,
    decision_record,
    fit_record,
    structure_record,
)
from covaria.runtime.search.results import SearchResult
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.replicate import Experiment, Log, Seeds, replicate

_EXPERIMENTS = ("covaria.runtime.study.simulated", "covaria.runtime.study.resampled")
VERSIONS = f"Covaria {__version__} ({source_digest(__name__, *_EXPERIMENTS)})"
"""Of all the code that a replicate depends on."""


@dataclass(frozen=True, eq=False)
class Series:
    """The replicates of one scenario."""

    number: int
    label: str
    factors: Mapping[str, object]
    key: str
    """Series with the same key have the same replicates."""
    seeds: Seeds
    replicates: int
    experiment: Experiment

    @property
    def record(self) -> records.Scenario:
        return records.Scenario(self.number, self.label, json.dumps(self.factors), self.key)


def run_batch(series: Series, numbers: range, versions: str) -> list[Record]:
    if versions != VERSIONS:
        cause = f"a worker has {VERSIONS}, but this machine has {versions}"
        raise Refusal(cause, "Install the same version everywhere.")
    rows: list[Record] = []
    for number in numbers:
        start, log = perf_counter(), Log()
        findings = replicate(series.experiment, series.seeds.rng(number), log)
        rows += _Replicate(series, number, log).rows(findings, perf_counter() - start)
    return rows


class _Replicate:
    """Numbers the fits across a replicate's procedures, each of which counts its own from 1."""

    def __init__(self, series: Series, number: int, log: Log) -> None:
        self.series, self.number, self.log = series, number, log
        self.fits = {attempt.key: fit for fit, (_, attempt) in enumerate(log.attempts, 1)}

    def rows(self, findings: Findings, seconds: float) -> Iterator[Record]:
        scenario, number = self.series.number, self.number
        structures = {fit.structure.identity: fit.structure for _, fit in self.log.attempts}
        yield from map(structure_record, structures.values())
        for procedure, attempt in self.log.attempts:
            yield fit_record(attempt)._replace(
                fit=self.fits[attempt.key], scenario=scenario, replicate=number, procedure=procedure
            )
        for key, found in self.log.uncertainties.items():
            covariance = covariance_record(self.fits[key], found)
            yield covariance._replace(scenario=scenario, replicate=number)
        outcomes = zip(findings.outcomes.items(), findings.details(), strict=True)
        for (procedure, outcome), details in outcomes:
            result = self.log.results.get(procedure)
            if result:
                yield from self._steps(procedure, result)
            if outcome.failure:
                cause = "search" if result else "replicate"
                yield records.Failure(cause, outcome.failure, scenario, number, procedure)
            yield records.Replicate(
                scenario,
                number,
                procedure,
                "failed" if outcome.failure else "completed",
                tuple(map(str, outcome.selected)),
                self.fits[result.final.key] if result and not outcome.failure else None,
                self.series.seeds.text(number),
                seconds / len(findings.outcomes),
                details,
            )

    def _steps(self, procedure: str, result: SearchResult) -> Iterator[Record]:
        scenario, number = self.series.number, self.number
        for test in result.candidates:
            yield candidate_record(test)._replace(
                fit=self.fits[test.fit.key],
                parent_fit=self.fits[test.parent.key],
                scenario=scenario,
                replicate=number,
                procedure=procedure,
            )
        for decision in result.decisions:
            fit = self.fits[decision.fit.key] if decision.fit else None
            yield decision_record(decision)._replace(
                fit=fit, scenario=scenario, replicate=number, procedure=procedure
            )
