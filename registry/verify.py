"""Checking every stored row against the hash chain."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isfinite
from operator import itemgetter
from typing import Any
from zlib import crc32

import duckdb
from duckdb import DuckDBPyConnection

from covaria.registry.chain import Link, content_hash
from covaria.registry.database import literal
from covaria.registry.tables import TABLES, SqlTable

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, repr=False)
class Verification:
    digest: str
    """Of the last link, which depends on every row before it."""
    rows: int
    faults: tuple[str, ...]
    withheld: tuple[str, ...]
    """The tables that an export left out."""

    @property
    def ok(self) -> bool:
        return not self.faults


def verify(connection: DuckDBPyConnection, earlier: str | None = None) -> Verification:
    """`earlier` is a digest that was kept elsewhere: the chain must still pass through it."""
    stored = connection.execute("SELECT * FROM stored_links ORDER BY link").fetchall()
    [(withheld,)] = connection.execute("SELECT withheld FROM covaria_registry").fetchall()
    faults = [
        f"Link {link.link} of the chain was changed, or one before it deleted."
        for link in _broken(stored, "")
    ]
    links = _by_table(stored)
    for table in TABLES.values():
        if table.withholdable and table.name in withheld:
            links[table.name] = []
        try:
            faults += [text for _, text in _table_faults(connection, table, links[table.name])]
        except (duckdb.ProgrammingError, TypeError, AttributeError):
            faults.append(f"The table {table.name} was dropped, or its columns changed.")
        except duckdb.Error as error:
            faults.append(f"The table {table.name} is damaged in the file: {error}")
    if earlier is not None and earlier.strip().lower() not in (row[-1] for row in stored):
        faults.append(f"The chain does not pass through the digest {earlier}.")
    rows = sum(link.row_count or 0 for group in links.values() for link in group)
    return Verification(stored[-1][-1] if stored else "", rows, tuple(faults), tuple(withheld))


def changed(
    connection: DuckDBPyConnection, runs: Collection[str], tables: Collection[SqlTable]
) -> set[str]:
    """Those of the runs whose rows in these tables no longer match the chain."""
    own = f"FROM stored_links WHERE run_id IN ({', '.join(map(literal, runs))})"
    around = connection.execute(
        f"SELECT * FROM stored_links WHERE link BETWEEN (SELECT min(link) - 1 {own}) "
        f"AND (SELECT max(link) + 1 {own}) ORDER BY link"
    ).fetchall()
    before = around.pop(0)[-1] if around and around[0][1] not in runs else ""
    broken = {link.link for link in _broken(around, before)}
    stored = [row for row in around if row[1] in runs]
    found = {run_id for link, run_id, *_ in stored if link in broken or link + 1 in broken}
    links = _by_table(stored)
    for table in tables:
        found |= {run_id for run_id, _ in _table_faults(connection, table, links[table.name], runs)}
    return found


def _broken(stored: Sequence[tuple[Any, ...]], previous: str) -> Iterator[Link]:
    for *values, digest in stored:
        if (link := Link(*values)).digest(previous) != digest:
            yield link
        previous = digest


def _by_table(stored: Sequence[tuple[Any, ...]]) -> dict[str, list[Link]]:
    links = defaultdict(list)
    for row in stored:
        links[row[3]].append(Link(*row[:-1]))
    return links


def _table_faults(
    connection: DuckDBPyConnection,
    table: SqlTable,
    links: Sequence[Link],
    runs: Collection[str] = (),
) -> Iterator[tuple[str, str]]:
    """Each with its run. Without `runs`, all rows are checked."""
    among = f"run_id IN ({', '.join(map(literal, runs))})" if runs else "true"
    strays = connection.execute(
        f"SELECT run_id, count(*) FROM {table.name} ANTI JOIN "
        f"(SELECT link FROM stored_links WHERE table_name = ? AND {among}) USING (link) "
        f"WHERE {among} GROUP BY 1 ORDER BY 1",
        [table.name],
    )
    for run_id, count in strays.fetchall():
        yield run_id, f"{table.name}: {count} row(s) of run {run_id} are in no link of the chain."
    for page in _pages(links):
        rows = connection.execute(
            f"SELECT link, place, seal, run_id, {table.selection} FROM {table.name} "
            f"WHERE link BETWEEN ? AND ? AND {among} ORDER BY link, place",
            [page[0].link, page[-1].link],
        ).fetchall()
        by_link = {link: list(group) for link, group in groupby(rows, itemgetter(0))}
        for link in page:
            for fault in _link_faults(table, link, by_link.get(link.link, [])):
                yield link.run_id, f"{table.name}, run {link.run_id}, link {link.link}: {fault}."


def _pages(links: Sequence[Link]) -> Iterator[list[Link]]:
    page, size = [], 0
    for link in links:
        page.append(link)
        size += _ROWS_AT_ONCE if link.table_name == "stored_data" else link.row_count
        if size >= _ROWS_AT_ONCE or link is links[-1]:
            yield page
            page, size = [], 0


def _link_faults(table: SqlTable, link: Link, rows: list[tuple[Any, ...]]) -> list[str]:
    texts = [table.text(row[4:]) for row in rows]
    faults = [
        f"row {place} was edited"
        for (_, place, seal, run_id, *values), text in zip(rows, texts, strict=True)
        if seal != crc32(text) or run_id != link.run_id or any(map(_not_finite, values))
    ]
    deleted = set(range(1, link.row_count + 1)) - {row[1] for row in rows}
    faults += [f"row {place} was deleted" for place in sorted(deleted)]
    if not faults and content_hash(texts) != link.content:
        return ["a row was edited or inserted"]
    return faults


def _not_finite(value: object) -> bool:
    """No such number is ever stored, and it has the same text as NULL."""
    return isinstance(value, float) and not isfinite(value)
