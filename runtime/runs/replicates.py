"""Runs replicates on workers, records them in order, and takes finished ones from the registry.

Each scenario's replicates are recorded and counted in the order of their numbers. So its stored
replicates always run from 1 without a gap, and no result depends on who computed what.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from covaria.registry import records
from covaria.registry.reader import OF_A_REPLICATE, Reader
from covaria.registry.records import Record
from covaria.runtime.display import counted
from covaria.runtime.runs.batch import VERSIONS, Series, run_batch
from covaria.runtime.runs.facts import REUSED
from covaria.runtime.runs.location import read
from covaria.runtime.runs.session import Session
from covaria.runtime.study.pool import Pool

LARGEST_BATCH = 8
FEWEST_BATCHES = 200  # before replicates are batched, so that no worker is left with a long tail
COPIED_AT_ONCE = 50

Count = Callable[[int, dict[str, str]], None]
"""Takes a scenario's number and the details of its next replicate, by procedure."""


@dataclass
class Replicates:
    session: Session
    series: Sequence[Series]
    restart: bool = False

    def __post_init__(self) -> None:
        keys = [series.key for series in self.series]
        found = self.session.earlier(lambda reader: reader.replicates_with(keys))
        self._stored = {} if self.restart else found or {}
        self._done, self._total = 0, sum(series.replicates for series in self.series)

    @property
    def left(self) -> int:
        """How many are still to be computed."""
        return self._total - sum(map(self._reusable, self.series))

    def run(self, pool: Pool, count: Count) -> None:
        left = {one.number: range(self._reusable(one), one.replicates) for one in self.series}
        self.session.add(*(series.record for series in self.series))
        self._reuse(count)
        with self.session.timing("estimate"):
            for rows in pool(self._batches(left)):
                self._take(rows, count)

    def _reusable(self, series: Series) -> int:
        return (
            min(self._stored[series.key][2], series.replicates) if series.key in self._stored else 0
        )

    def _reuse(self, count: Count) -> None:
        reused = self._total - self.left
        if reused:
            logging.getLogger("covaria").info(f"Reusing {counted(reused, 'stored replicate')}.")
        self.session.add(REUSED.of(reused))
        self._report()
        for series in self.series:
            numbers = range(1, self._reusable(series) + 1)
            for first in range(0, len(numbers), COPIED_AT_ONCE):
                with read(self.session.request.registry) as reader:
                    rows = list(
                        self._copies(reader, series, numbers[first : first + COPIED_AT_ONCE])
                    )
                self._take(rows, count)

    def _copies(self, reader: Reader, series: Series, numbers: range) -> Iterator[Record]:
        run_id, scenario, _ = self._stored[series.key]
        yield from reader.rows(records.Structure, run_id)
        for kind in OF_A_REPLICATE:
            rows: list[Any] = reader.rows(kind, run_id, scenario=scenario, replicate=numbers)
            for row in rows:
                copy = row._replace(scenario=series.number)
                computed = getattr(row, "reused_from", "") is None
                yield copy._replace(reused_from=run_id) if computed else copy

    def _batches(self, left: Mapping[int, range]) -> Iterator[Callable[[], list[Record]]]:
        """The scenarios take turns, so that the time so far is a fair guide to the time left."""
        size = min(max(self.left // FEWEST_BATCHES, 1), LARGEST_BATCH)
        for firsts in zip_longest(*(left[series.number][::size] for series in self.series)):
            for series, first in zip(self.series, firsts, strict=True):
                if first is not None:
                    numbers = range(first + 1, min(first + size, series.replicates) + 1)
                    yield partial(run_batch, series, numbers, VERSIONS)

    def _take(self, rows: Sequence[Record], count: Count) -> None:
        self.session.add(*rows)
        details: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
        for row in rows:
            if isinstance(row, records.Replicate):
                details[row.scenario, row.replicate][row.procedure] = row.details or ""
        for (scenario, _), texts in details.items():
            count(scenario, texts)
        self._done += len(details)
        self._report()

    def _report(self) -> None:
        if progress := self.session.request.progress:
            progress("Replicates", self._done, self._total)
