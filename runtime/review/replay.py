"""Computing a recorded run again from the registry alone, and comparing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from covaria.compiler.errors import Refusal
from covaria.registry.compare import Divergence, Gap, Side, divergences, gaps
from covaria.registry.database import literal
from covaria.registry.records import Setup
from covaria.runtime.display import Part, Shown, Table, figure
from covaria.runtime.review.diff import Changes, changes, divergence_parts, settings, versions
from covaria.runtime.runs.facts import CIRCUMSTANCES
from covaria.runtime.runs.location import AnyRun, File, read, read_run
from covaria.runtime.runs.request import Progress, Request
from covaria.runtime.runs.stored import Stored
from covaria.runtime.workflows.kinds import perform


@dataclass(frozen=True, repr=False)
class Replay(Shown):
    run: str
    gaps: Sequence[Gap]
    decisions: Sequence[Divergence]
    versions: Changes
    tolerance: float

    @property
    def largest_difference(self) -> float:
        return max((gap.largest for gap in self.gaps), default=0.0)

    @property
    def ok(self) -> bool:
        alike = not self.decisions and not any(gap.unlike for gap in self.gaps)
        return alike and self.largest_difference <= self.tolerance

    @property
    def identical(self) -> bool:
        return self.ok and not self.largest_difference

    def to_dict(self) -> dict[str, Any]:
        return {
            "run": self.run,
            "ok": self.ok,
            "identical": self.identical,
            "largest_difference": self.largest_difference,
            "compared": [gap._asdict() for gap in self.gaps],
            "decisions": [decision._asdict() for decision in self.decisions],
            "versions": self.versions,
        }

    def parts(self) -> Iterator[Part]:
        verdict = f"agrees within {self.tolerance:g}" if self.ok else "does not match"
        yield f"The replay of run {self.run} {'is identical' if self.identical else verdict}."
        rows = [
            (g.quantity, f"{g.rows:,}", f"{g.unlike:,}", figure(g.largest, 3)) for g in self.gaps
        ]
        yield Table(
            "", ("compared", "rows", "changed or missing", "largest difference"), "<>>>", rows
        )
        yield from divergence_parts(self.decisions, ("recorded", "replayed"))
        if not self.identical and not self.decisions:
            yield "No decision changed."
        moved = [(name, str(then), str(now)) for name, (then, now) in self.versions.items()]
        yield Table("", ("versions", "recorded", "now"), "<<<", moved)


def replay(
    run: AnyRun,
    *,
    tolerance: float = 0.0,
    workers: int | None = None,
    registry: File | None = None,
    progress: Progress | None = None,
) -> Replay:
    """Reuses no fit, needs none of the run's files, and adds nothing to the registry."""
    with read_run(run, registry) as (reader, run_id):
        stored = Stored.read(reader, run_id)
        if stored.status not in ("completed", "failed") or not stored.one(Setup):
            cause = f"run {stored.run_id} has no result to replay: it is {stored.status}"
            raise Refusal(cause, "Name a run that finished.")
        request = replace(Request.again(reader, stored), workers=workers, progress=progress)
    with TemporaryDirectory() as folder:
        scratch = Path(folder) / "replay.duckdb"
        again = perform(stored.run.kind, replace(request, restart=True, replay_into=scratch))
        sides = Side(stored.run_id), Side(again.run, "covaria_replay")
        with read(stored.registry) as reader:
            reader.connection.execute(f"ATTACH {literal(scratch)} AS covaria_replay (READ_ONLY)")
            apart = gaps(reader.connection, *sides, [topic.name for topic in CIRCUMSTANCES])
            decisions = divergences(reader.connection, *sides)
            reader.connection.execute("DETACH covaria_replay")
    # A newer version may have other defaults.
    moved = changes(*(versions(s.run) | settings(s) for s in (stored, again.stored)))
    return Replay(stored.run_id, apart, decisions, moved, tolerance)
