"""Typed results that have no table of their own. The registry holds them as JSON, by name.

INTERVALS = Topic("intervals", list[Interval])
session.add(INTERVALS.of(rows))
stored[INTERVALS]  # list[Interval], in this run or read back
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from math import isfinite
from types import UnionType
from typing import Any, Generic, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

from covaria.registry.records import Fact, SubjectFact

T = TypeVar("T")


@dataclass(frozen=True)
class Topic(Generic[T]):
    name: str
    kind: type[T]
    """Of numbers, text, lists, dicts and named tuples. Called, it gives what an absent fact is."""
    of_subjects: bool = False
    """It tells of single subjects, so an export without subject-level data leaves it out."""

    @property
    def record(self) -> type[Fact] | type[SubjectFact]:
        return SubjectFact if self.of_subjects else Fact

    def of(self, value: T) -> Fact | SubjectFact:
        return self.record(self.name, as_json(value))


class StoredFile(NamedTuple):
    name: str
    sha256: str
    extract: str | None = None
    """The hash of what is stored, if that is only the part of the file that was read."""


class RowsLeftOut(NamedTuple):
    reason: str
    count: int  # type: ignore[assignment]
    lines: list[str]


ESTIMATE_KEYS = Topic("estimate_keys", dict[str, str])
"""Where `estimates` and `se` have other keys than the model's names: the name for each key."""
IMPUTED = Topic("imputed", list[str])
"""Of a fit: the covariates of its relations that some subjects lack."""
READING_NOTES = Topic("reading_notes", list[str])
"""That the OFV has priors, and where a run differs from what its control stream asks for."""


class EpsilonShrinkage(NamedTuple):
    role: str
    percent: dict[str, float]
    """By endpoint."""


FILES = Topic("files", dict[str, StoredFile])
ROWS_USED = Topic("rows_used", list[str])
ROWS_LEFT_OUT = Topic("rows_left_out", list[RowsLeftOut])
EPSILON = Topic("epsilon_shrinkage", list[EpsilonShrinkage])
REUSED = Topic("reused_replicates", int)
FOLDER = Topic("folder", str)
CIRCUMSTANCES = (FILES, REUSED, FOLDER)
"""What differs between a run and its replay, and is no part of the result."""


def as_json(value: object) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def from_json(kind: type[T], text: str) -> T:
    return cast(T, _revived(kind, json.loads(text)))


def jsonable(value: Any) -> Any:
    """A named tuple becomes an object. JSON has no NaN or infinity: they become null."""
    if isinstance(value, str):
        return value
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value


def _revived(kind: Any, value: Any) -> Any:
    """A field that a later version adds needs a default, and one that it drops is passed over."""
    if not isinstance(value, list | dict):
        return value
    origin, args = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _revived(args[0], value)
    if isinstance(value, list):
        return [_revived(args[0], item) for item in value] if origin is list else value
    if hasattr(kind, "_fields"):
        fields = _fields(kind).items()
        return kind(**{name: _revived(of, value[name]) for name, of in fields if name in value})
    return {key: _revived(args[1], item) for key, item in value.items()} if args else value


_fields = cache(get_type_hints)
