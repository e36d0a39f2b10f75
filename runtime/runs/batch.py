"""A worker's task: some replicates of one scenario, returned as the records to be stored."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import NamedTuple

from numpy.random import Generator

from covaria import __version__
from covaria.compiler.errors import Refusal
from covaria.compiler.sources import source_digest
from covaria.registry import records
from covaria.registry.records import Record
from covaria.runtime.runs.facts import as_json
from covaria.runtime.runs.search_records import (
    candidate_record,
    covariance_record,
    decision_record,
    fit_record,
    structure_record,
)
from covaria.runtime.search.results import SearchResult
from covaria.runtime.study.replicate import Experiment, Log, Seeds, replicate, survived

_EXPERIMENTS = ("covaria.runtime.study.simulated", "covaria.runtime.study.resampled")
VERSIONS = f"Covaria {__version__} ({source_digest(__name__, *_EXPERIMENTS)})"
"""Of all the code that a replicate depends on."""


class Ended(NamedTuple):
    """How one procedure of a replicate ended."""

    details: str
    """JSON: all that the run needs of it, so that a resumed run can count it."""
    failure: str = ""
    selected: tuple[str, ...] = ()


Work = Callable[[int, Generator, Log], Mapping[str, Ended]]
"""One replicate, given its number. It travels to the workers by pickle."""


def searched(experiment: Experiment, _: int, rng: Generator, log: Log) -> dict[str, Ended]:
    findings = replicate(experiment, rng, log)
    return {
        procedure: Ended(details, found.failure, tuple(map(str, found.selected)))
        for (procedure, found), details in zip(
            findings.outcomes.items(), findings.details(), strict=True
        )
    }


def computed(
    work: Callable[..., object], number: int, rng: Generator, log: Log
) -> dict[str, Ended]:
    """Work that makes no search, and so has one procedure without a name."""
    return {"": survived(lambda: Ended(as_json(work(number, rng, log))), partial(Ended, ""))}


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
    work: Work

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
        ended = series.work(number, series.seeds.rng(number), log)
        rows += _Replicate(series, number, log).rows(ended, perf_counter() - start)
    return rows


class _Replicate:
    """Numbers the fits across a replicate's procedures, each of which counts its own from 1."""

    def __init__(self, series: Series, number: int, log: Log) -> None:
        self.series, self.number, self.log = series, number, log
        self.fits = {attempt.key: fit for fit, (_, attempt) in enumerate(log.attempts, 1)}

    def rows(self, ended: Mapping[str, Ended], seconds: float) -> Iterator[Record]:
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
        for procedure, (details, failure, selected) in ended.items():
            result = self.log.results.get(procedure)
            if result:
                yield from self._steps(procedure, result)
            if failure:
                cause = "search" if result else "replicate"
                yield records.Failure(cause, failure, scenario, number, procedure)
            yield records.Replicate(
                scenario,
                number,
                procedure,
                "failed" if failure else "completed",
                selected,
                self.fits[result.final.key] if result and not failure else None,
                self.series.seeds.text(number),
                seconds / len(ended),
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
