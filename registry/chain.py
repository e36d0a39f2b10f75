"""Appending rows, each batch as a link of the hash chain."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from duckdb import DuckDBPyConnection

from covaria.registry.tables import Table


class Link(NamedTuple):
    link: int
    run_id: str
    segment: int
    table_name: str
    row_count: int
    content: str
    recorded_at: str

    def digest(self, previous: str) -> str:
        return sha256(" ".join(map(str, (previous, *self))).encode()).hexdigest()


def content_hash(texts: Iterable[bytes]) -> str:
    return sha256(b"\n".join(texts)).hexdigest()


class Chain:
    """The end of the chain, within one transaction."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        last = connection.execute("SELECT max(link), arg_max(digest, link) FROM stored_links")
        [(length, digest)] = last.fetchall()
        self._length, self._digest = length or 0, digest or ""
        self._links: list[tuple[object, ...]] = []

    def append(self, run_id: str, segment: int, table: Table, texts: Sequence[bytes]) -> None:
        self._length += 1
        now = datetime.now(UTC).isoformat(timespec="seconds")
        link = Link(self._length, run_id, segment, table.name, len(texts), content_hash(texts), now)
        self._digest = link.digest(self._digest)
        self._links.append((*link, self._digest))
        rows = b"\n".join(
            b'{"place":%d,"seal":%d,%b' % (place, crc32(text), text[1:])
            for place, text in enumerate(texts, 1)
        )
        self._connection.execute(_insert(table), [run_id, link.link, rows.decode()])

    def commit(self) -> None:
        if self._links:
            marks = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?)"] * len(self._links))
            values = [value for link in self._links for value in link]
            self._connection.execute(f"INSERT INTO stored_links VALUES {marks}", values)
        self._connection.commit()


def _insert(table: Table) -> str:
    shape = {"place": "BIGINT", "seal": "BIGINT"} | {n: kind.json for n, _, kind in table.columns}
    values = ", ".join(
        kind.stored.format(f'r."{name}"') + f' AS "{name}"' for name, _, kind in table.columns
    )
    rows = f"SELECT from_json(unnest(string_split(?, chr(10))), '{json.dumps(shape)}') AS r"
    place = "? AS run_id, ? AS link, r.place, r.seal"
    return f"INSERT INTO {table.name} BY NAME SELECT {place}, {values} FROM ({rows})"
