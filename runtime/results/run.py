"""What every kind of run has to show."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from covaria.compiler.errors import Refusal
from covaria.registry.errors import DAMAGED
from covaria.registry.reader import Reader
from covaria.registry.records import Failure, Note, Parameter, Record, Setup
from covaria.runtime.display import Part, Shown, Table, Verbatim, fields, figure
from covaria.runtime.runs.location import File
from covaria.runtime.runs.outputs import Rows, output_of_run, save_rows
from covaria.runtime.runs.stored import Stored


class RunResult(Shown):
    """A kind of run adds its own `findings`, and its own keys to `to_dict`."""

    RECORDS: ClassVar[tuple[type[Record], ...]] = ()
    """What it is made from, beside what every run has."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored

    @classmethod
    def recall(cls, reader: Reader, run_id: str) -> "RunResult":
        stored = Stored.read(reader, run_id, *cls.RECORDS)
        whole = all(failure.cause != DAMAGED for failure in stored.rows(Failure))
        return cls(stored) if whole and cls.can_show(stored) else RunResult(stored)

    @staticmethod
    def can_show(stored: Stored) -> bool:
        """Whether the run got far enough for its kind's own result."""
        return stored.status == "completed"

    @property
    def title(self) -> str:
        """Of its report or section. Of the examinations with one title, the latest is shown."""
        return self.stored.run.kind.capitalize()

    @property
    def run(self) -> str:
        return self.stored.run_id

    @property
    def seconds(self) -> dict[str, float]:
        return self.stored.seconds

    @property
    def ok(self) -> bool:
        return self.stored.status == "completed"

    @property
    def has_estimates(self) -> bool:
        return any(row.role == "final" for row in self.stored.rows(Parameter))

    def findings(self) -> Iterable[Part]:
        return ()

    def saved_rows(self) -> Rows:
        """What `--out` writes, of a run that has no model of its own."""
        raise self._no_model()

    def write(self, tables: File | None, spec: File | None) -> list[Path]:
        """Saves its tables, its final model's spec, or both."""
        if spec:
            raise self._no_model()
        return [save_rows(output_of_run(tables, self.stored), *self.saved_rows())] if tables else []

    def _no_model(self) -> Refusal:
        return Refusal(f"run {self.run} has no fitted model to write", "Name a fit or a search.")

    def parts(self) -> Iterator[Part]:
        yield from self.findings()
        for failure in self.stored.rows(Failure):
            yield Verbatim(failure.message) if "\n" in failure.message else failure.message
        total = self.seconds.get("total")
        ending = f"{self.stored.status}{f' in {figure(total, 2)} s' if total else ''}"
        yield f"Run {self.run}: {ending}."

    def to_dict(self) -> dict[str, Any]:
        parent = self.stored.run.parent_run_id
        return {
            "run": self.run,
            "kind": self.stored.run.kind,
            **({"parent": parent} if parent else {}),
            "status": self.stored.status,
            "failures": [failure.message for failure in self.stored.rows(Failure)],
            "seconds": self.seconds,
        }

    def provenance(self) -> Iterator[Part]:
        run, setup = self.stored.run, self.stored.one(Setup)
        libraries = ", ".join(f"{name} {number}" for name, number in run.libraries.items())
        yield fields(
            "Provenance",
            {
                "kind": run.kind + (f" of run {run.parent_run_id}" if run.parent_run_id else ""),
                "started": f"{run.started_at:%Y-%m-%d %H:%M:%S} UTC"
                + (f" by {run.author}" if run.author else ""),
                "spec": " --set ".join([run.spec_file, *run.overrides]),
                "data": (setup and setup.data_file) or "",
                "data SHA-256": (setup and setup.data_sha256) or "",
                "seed": str(setup.seed) if setup else "",
                "code": (setup and setup.code_hash) or "",
                "versions": f"Covaria {run.covaria_version}, engine {run.engine_version[:12]}, "
                f"Python {run.python_version}, {libraries}, on {run.platform}",
            },
        )
        notes = [
            (f"{note.added_at:%Y-%m-%d %H:%M}", note.author or "", note.kind, note.text)
            for note in self.stored.rows(Note)
        ]
        yield Table("Notes and tags", ("added (UTC)", "by", "kind", "text"), "<<<<", notes)
