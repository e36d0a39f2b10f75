"""Which table holds each type of record, and the one text that stands for a row.

A row's text is a JSON object of its values that are not NULL, with the columns in sorted order.
The journal holds this text and the hash chain covers it, so it must never change. A column that
a later format adds is NULL in older rows, and so leaves their text as it was.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from math import isfinite
from operator import index
from types import UnionType
from typing import Any, NamedTuple, get_args

from covaria.registry import records as r


def _number(value: float | None) -> float | None:
    """Adding 0.0 turns -0.0 into 0.0, as DuckDB's compression may."""
    return float(value) + 0.0 if value is not None and isfinite(value) else None


def _numbers(values: Collection[float]) -> Sequence[float | None]:
    with suppress(TypeError):
        if isfinite(sum(values)):
            return [float(value) + 0.0 for value in values]
    return [*map(_number, values)]


def _whole(value: int) -> int:
    if not -(2**63) <= value < 2**63:
        raise OverflowError(f"{value} does not fit a BIGINT")
    return index(value)


class _Type(NamedTuple):
    json: str
    """The SQL type that a value is read from JSON as."""
    plain: Callable[[Any], object]
    stored: str = "{}"
    """The SQL that turns it into the column's type."""


def _mapping(value: str, plain: Callable[[Any], object]) -> _Type:
    """As two lists, which DuckDB reads from JSON many times faster than an object."""
    return _Type(
        f"STRUCT(k VARCHAR[], v {value}[])",
        lambda entries: {"k": [*entries], "v": plain(entries.values())},
        "map({0}.k, {0}.v)",
    )


_TYPES: dict[object, _Type] = {
    str: _Type("VARCHAR", str),
    int: _Type("BIGINT", _whole),
    bool: _Type("BOOLEAN", bool),
    float: _Type("DOUBLE", _number),
    datetime: _Type("TIMESTAMP", lambda at: at.isoformat(" ", "microseconds")),
    bytes: _Type("VARCHAR", lambda blob: b64encode(blob).decode(), "from_base64({})"),
    tuple[str, ...]: _Type("VARCHAR[]", lambda texts: [*map(str, texts)]),
    tuple[float, ...]: _Type("DOUBLE[]", _numbers),
    Mapping[str, str]: _mapping("VARCHAR", list),
    Mapping[str, float]: _mapping("DOUBLE", _numbers),
}
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class SqlTable:
    name: str
    record: Any
    columns: tuple[tuple[str, int, _Type], ...]
    """Name, place in the record and type, sorted by name."""

    @property
    def selection(self) -> str:
        return ", ".join(f'"{name}"' for name in self.record._fields)

    @property
    def withholdable(self) -> bool:
        """Whether it holds subject-level data. A refusal may quote the lines of a data file."""
        return self.record in (r.Data, r.SubjectFact, r.Failure)

    def text(self, row: Sequence[object]) -> bytes:
        values = {
            name: plain
            for name, place, kind in self.columns
            if row[place] is not None and (plain := kind.plain(row[place])) is not None
        }
        return _encode(values).encode(errors="replace")

    def revived(self, row: Sequence[object]) -> Any:
        return self.record._make(tuple(v) if isinstance(v, list) else v for v in row)


def _table(name: str, record: Any) -> SqlTable:
    columns = [
        (column, place, _TYPES[get_args(kind)[0] if isinstance(kind, UnionType) else kind])
        for place, (column, kind) in enumerate(record.__annotations__.items())
    ]
    return SqlTable(f"stored_{name}", record, tuple(sorted(columns)))


TABLES: dict[type, SqlTable] = {
    record: _table(name, record)
    for name, record in {
        "runs": r.Run,
        "setups": r.Setup,
        "endings": r.Ending,
        "data": r.Data,
        "facts": r.Fact,
        "subject_facts": r.SubjectFact,
        "covariates": r.Covariate,
        "structures": r.Structure,
        "fits": r.Fit,
        "covariances": r.Covariance,
        "models": r.Model,
        "parameters": r.Parameter,
        "candidates": r.Candidate,
        "decisions": r.Decision,
        "failures": r.Failure,
        "scenarios": r.Scenario,
        "replicates": r.Replicate,
        "metrics": r.Metric,
        "notes": r.Note,
    }.items()
}
BY_NAME = {table.name: table for table in TABLES.values()}
