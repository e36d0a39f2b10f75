"""The records of one run, in memory. A result is made from these, whether just run or read back."""

import getpass
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any, TypeVar

from covaria.registry.reader import Reader
from covaria.registry.records import Ending, Fact, Failure, Note, Record, Run, Setup

R = TypeVar("R", bound=Record)

OF_EVERY_RUN = (Run, Setup, Ending, Fact, Note)


class Stored:
    def __init__(self, run_id: str, records: Iterable[Record] = ()) -> None:
        self.run_id = run_id
        self._rows: dict[type, list[Any]] = defaultdict(list)
        self.extend(records)

    @classmethod
    def read(cls, reader: Reader, run_id: str, *more: type[Record]) -> "Stored":
        """What every run has, and the records of these types."""
        rows = [row for kind in (*OF_EVERY_RUN, *more) for row in reader.rows(kind, run_id)]
        return cls(run_id, [*rows, *reader.rows(Failure, run_id, replicate=None)])

    def extend(self, records: Iterable[Record]) -> None:
        for record in records:
            self._rows[type(record)].append(record)

    def rows(self, kind: type[R]) -> list[R]:
        return self._rows[kind]

    def one(self, kind: type[R]) -> R | None:
        return next(iter(self.rows(kind)), None)

    def fact(self, name: str, absent: Any = None) -> Any:
        return next((json.loads(f.value) for f in self.rows(Fact) if f.name == name), absent)

    @property
    def run(self) -> Run:
        return self.rows(Run)[0]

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


def fact(name: str, value: object) -> Fact:
    return Fact(name, json.dumps(finite(value), ensure_ascii=False))


def user() -> str | None:
    """The login name, which the registry keeps as the author of a run or a note."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # A container's user may have no name.
        return None


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null."""
    if isinstance(value, Mapping):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value
