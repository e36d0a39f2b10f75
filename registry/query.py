"""A user's query: it reads the registry, and can neither change it nor touch another file."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import duckdb
from duckdb import DuckDBPyConnection, StatementType

from covaria.registry.database import own_views
from covaria.registry.errors import Rejected


class QueryResult(NamedTuple):
    columns: tuple[str, ...]
    values: list[tuple[Any, ...]]

    @classmethod
    def of(cls, executed: DuckDBPyConnection) -> "QueryResult":
        return cls(tuple(column[0] for column in executed.description), executed.fetchall())

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.values]


def query(connection: DuckDBPyConnection, text: str) -> QueryResult:
    """On a thread of its own, because DuckDB may not hear Ctrl-C until a long scan has ended."""
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(_answer, connection, text)
        try:
            while not wait([answer], 0.05).done:
                pass
        finally:
            while not answer.done():
                connection.interrupt()
                wait([answer], 0.05)
    return answer.result()


def _answer(connection: DuckDBPyConnection, text: str) -> QueryResult:
    own_views(connection)
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    try:
        match [statement.type for statement in connection.extract_statements(text)]:
            case [StatementType.SELECT]:
                return _rows(connection.sql(text))
            case [StatementType.MULTI]:  # A PIVOT. As a subquery it can only read.
                return _rows(connection.sql(f"SELECT * FROM ({text.strip().rstrip(';')}\n)"))
        raise Rejected("The registry is read-only.\nWrite one SELECT statement.")
    except duckdb.Error as error:
        if type(error) is duckdb.Error:  # How DuckDB reports a block with a wrong checksum.
            raise
        raise Rejected(f"{error}\nThe views are {', '.join(views(connection))}.") from None


def views(connection: DuckDBPyConnection) -> list[str]:
    """After `own_views`."""
    listed = connection.execute(
        "SELECT view_name FROM duckdb_views WHERE temporary AND NOT internal ORDER BY 1"
    )
    return [name for (name,) in listed.fetchall()]


def _rows(result: duckdb.DuckDBPyRelation) -> QueryResult:
    # DuckDB needs pytz to hand over a time with a zone, such as now().
    picks = [
        f"#{place}::VARCHAR" if "TIME ZONE" in str(kind) else f"#{place}"
        for place, kind in enumerate(result.types, 1)
    ]
    return QueryResult(tuple(result.columns), result.project(", ".join(picks)).fetchall())
