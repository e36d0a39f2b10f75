"""What every report has, around the sections that its kind of run gives."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from covaria import __version__
from covaria.compiler.errors import unquoted
from covaria.registry.records import Failure
from covaria.runtime.analysis.comparisons import Comparisons
from covaria.runtime.analysis.panels import Settings
from covaria.runtime.display import Table, Verbatim, figure
from covaria.runtime.engine.version import ENGINE
from covaria.runtime.report.page import Caution, Heading, Item, Section, section
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs


class DiagnosticOptions(NamedTuple):
    check: Settings
    all_subjects: bool


@dataclass(frozen=True, eq=False)
class Contents:
    result: RunResult
    children: Sequence[RunResult]
    """The runs that examined it, the one to prefer first."""
    sections_of: Callable[[RunResult, "Contents"], Iterator[Section]]
    digest: str
    inputs: Inputs | None
    fitted: Fitted | None
    """The model that the run ended on, unless it has none or its data were withheld."""
    comparisons: Comparisons
    wanted: DiagnosticOptions

    @property
    def title(self) -> str:
        name = self.result.stored.run.spec_file.replace("\\", "/").rpartition("/")[2]
        return f"{self.result.title}: {name}"

    @cached_property
    def shown(self) -> list[RunResult]:
        """Of the examinations that completed, the first with each title."""
        first = {child.title: child for child in reversed(self.children) if child.ok}
        return [child for child in self.children if first.get(child.title) is child]

    def sections(self) -> Iterator[Section]:
        yield from self.sections_of(self.result, self)
        yield from section("Provenance", self._provenance())

    def examinations(self) -> Iterator[Section]:
        for child in self.shown:
            yield from self.sections_of(child, self)
        if others := [
            f"{child.run} ({child.stored.run.kind}, {child.stored.status})"
            for child in self.children
            if child not in self.shown
        ]:
            sentence = f"These runs also examined this one, and are not shown: {', '.join(others)}."
            yield Section("Other examinations", [sentence])

    def _provenance(self) -> Iterator[Item]:
        stored = self.result.stored
        first, *rest = self.result.provenance()
        assert isinstance(first, Table)
        total = figure(stored.seconds.get("total"), 2)
        more = [
            ("status", stored.status + f" in {total} s" * bool(total)),
            ("registry digest", self.digest),
            ("this report", f"Covaria {__version__}, engine {ENGINE[:12]}"),
        ]
        yield Heading("Spec")
        yield Verbatim(stored.run.spec_text)
        settings = [
            (
                block,
                "; ".join(
                    f"{name} = {json.dumps(x, ensure_ascii=False)}" for name, x in values.items()
                ),
            )
            for block, values in stored.settings.items()
        ]
        if settings:
            yield Heading("Settings, with their defaults")
            yield Table("", (), "<<", settings)
        yield Heading("Record")
        yield first._replace(title="", rows=[("run", stored.run_id), *first.rows, *more])
        if self.fitted and stored.run.engine_version != ENGINE:
            yield Caution(
                "Diagnostics were computed from the recorded estimates by another version of the "
                "engine than the run's. covaria replay checks that the two agree."
            )
        yield from rest


def findings(run: RunResult, _: Contents) -> Iterator[Section]:
    """What the command printed."""
    yield from section(run.title, [*run.findings(), source(run)])


def source(run: RunResult) -> str:
    return f"These results are those of run {run.run}."


def unfinished(run: RunResult, _: Contents) -> Iterator[Section]:
    yield from section("Summary", cautions(run))


def cautions(run: RunResult) -> Iterator[Item]:
    if not run.ok:
        yield Caution(f"This run did not complete. Its status is: {run.stored.status}.")
    for failure in run.stored.rows(Failure):
        message = unquoted(failure.message)  # 0.1.0 stored the quoted rows.
        yield Verbatim(message) if "\n" in message else message
