"""The records of one run, in memory. A result is made from these, whether just run or read back."""

import getpass
import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from covaria.registry.reader import Reader
from covaria.registry.records import (
    Covariance,
    Ending,
    Fact,
    Failure,
    Fit,
    Model,
    Note,
    Parameter,
    Record,
    Run,
    Setup,
    Structure,
    SubjectFact,
)
from covaria.runtime.runs.facts import ESTIMATE_KEYS, Topic, from_json

R = TypeVar("R", bound=Record)
T = TypeVar("T")

OF_EVERY_RUN = (Run, Setup, Ending, Fact, SubjectFact, Note)
OF_A_FIT = (Structure, Fit, Covariance, Model, Parameter)


class Stored:
    def __init__(self, run_id: str, registry: Path, records: Iterable[Record] = ()) -> None:
        self.run_id, self.registry = run_id, registry
        self._rows: dict[type, list[Any]] = defaultdict(list)
        self.extend(records)

    @classmethod
    def read(cls, reader: Reader, run_id: str, *more: type[Record]) -> "Stored":
        """What every run has, and the records of these types."""
        rows = [row for kind in (*OF_EVERY_RUN, *more) for row in reader.rows(kind, run_id)]
        return cls(run_id, reader.path, [*rows, *reader.rows(Failure, run_id, replicate=None)])

    def extend(self, records: Iterable[Record]) -> None:
        for record in records:
            self._rows[type(record)].append(record)

    def rows(self, kind: type[R]) -> list[R]:
        return self._rows[kind]

    def one(self, kind: type[R]) -> R | None:
        return next(iter(self.rows(kind)), None)

    def __getitem__(self, topic: Topic[T]) -> T:
        """An absent fact is empty."""
        found = self.every(topic)
        return found[0] if found else topic.kind()

    def every(self, topic: Topic[T]) -> list[T]:
        facts = self._rows[topic.record]
        return [from_json(topic.kind, text) for name, text in facts if name == topic.name]

    def keyed(self, name: str) -> str:
        """An estimate's key in results: its name, but `OMEGA(1,1)` for a control stream's ETA1."""
        return self._keys.get(name, name)

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: key for key, name in self[ESTIMATE_KEYS].items()}

    @property
    def run(self) -> Run:
        return self.rows(Run)[0]

    @property
    def options(self) -> dict[str, Any]:
        return dict(json.loads(self.run.options or "{}"))

    @property
    def provenance(self) -> dict[str, Any]:
        setup = self.one(Setup)
        notes = [note._asdict() for note in self.rows(Note)]
        resolved = {"settings": self.settings, "notes": notes}
        return self.run._asdict() | (setup._asdict() if setup else {}) | resolved

    @property
    def settings(self) -> dict[str, Any]:
        setup = self.one(Setup)
        return dict(json.loads(setup.settings)) if setup else {}

    @property
    def status(self) -> str:
        ending = self.one(Ending)
        return ending.status if ending else "running"

    @property
    def seconds(self) -> dict[str, float]:
        ending = self.one(Ending)
        return dict(ending.seconds) if ending else {}


def user() -> str | None:
    """The login name, which the registry keeps as the author of a run or a note."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # A container's user may have no name.
        return None
