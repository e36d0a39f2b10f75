"""Appending rows, each batch as a link of the hash chain."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from duckdb import DuckDBPyConnection

from covaria.registry.tables import BY_NAME, SqlTable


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


_LINK = {
    name: "BIGINT" if kind is int else "VARCHAR" for name, kind in Link.__annotations__.items()
}
_LINK["digest"] = "VARCHAR"
_PLACE = {"run_id": "VARCHAR", "link": "BIGINT", "place": "BIGINT", "seal": "BIGINT"}


def content_hash(texts: Iterable[bytes]) -> str:
    return sha256(b"\n".join(texts)).hexdigest()


class Chain:
    """The end of the chain, within one transaction."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        last = connection.execute("SELECT max(link), arg_max(digest, link) FROM stored_links")
        [(length, digest)] = last.fetchall()
        self._length, self._digest = length or 0, digest or ""
        self._links: list[str] = []
        self._rows: dict[str, list[bytes]] = defaultdict(list)

    def append(self, run_id: str, segment: int, table: SqlTable, texts: Sequence[bytes]) -> None:
        self._length += 1
        now = datetime.now(UTC).isoformat(timespec="seconds")
        link = Link(self._length, run_id, segment, table.name, len(texts), content_hash(texts), now)
        self._digest = link.digest(self._digest)
        self._links.append(json.dumps(link._asdict() | {"digest": self._digest}))
        where = b'{"run_id":"%b","link":%d' % (run_id.encode(), link.link)
        self._rows[table.name] += (
            b'%b,"place":%d,"seal":%d,%b' % (where, place, crc32(text), text[1:])
            for place, text in enumerate(texts, 1)
        )

    def commit(self) -> None:
        """One statement for each table, since a statement costs as much as hundreds of rows."""
        for name, rows in self._rows.items():
            self._connection.execute(_insert(BY_NAME[name]), [b"\n".join(rows).decode()])
        if self._links:
            links = f"INSERT INTO stored_links BY NAME SELECT r.* FROM ({_parsed(_LINK)})"
            self._connection.execute(links, ["\n".join(self._links)])
        self._connection.commit()


def _insert(table: SqlTable) -> str:
    shape = _PLACE | {n: kind.json for n, _, kind in table.columns}
    values = ", ".join(
        kind.stored.format(f'r."{name}"') + f' AS "{name}"' for name, _, kind in table.columns
    )
    place = ", ".join(f"r.{name}" for name in _PLACE)
    return f"INSERT INTO {table.name} BY NAME SELECT {place}, {values} FROM ({_parsed(shape)})"


def _parsed(shape: dict[str, str]) -> str:
    return f"SELECT from_json(unnest(string_split(?, chr(10))), '{json.dumps(shape)}') AS r"
