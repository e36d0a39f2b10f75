"""How the rows of two runs differ. The second may be in another registry that is attached."""

from collections.abc import Collection
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from covaria.registry.database import literal

_PLACE = "scenario, replicate"
_FIT = f"{_PLACE}, fit"
_NUMBER = r"'-?\d+(\.\d+)?(e[-+]?\d+)?'"
_JSON = (
    f"regexp_replace(value, {_NUMBER}, '#', 'g')",
    f"regexp_extract_all(value, {_NUMBER})::DOUBLE[]",
)


class Side(NamedTuple):
    run_id: str
    catalog: str = ""

    def rows(self, table: str) -> str:
        return f"{self.catalog and self.catalog + '.'}{table} WHERE run_id = {literal(self.run_id)}"


class _Quantity(NamedTuple):
    table: str
    keys: str
    label: str
    """What must be the same text on both sides."""
    numbers: str


_QUANTITIES = {
    "OFVs": _Quantity("stored_fits", _FIT, "status || relations::VARCHAR", "[ofv]"),
    "estimates": _Quantity("stored_fits", _FIT, "map_keys(estimates)", "map_values(estimates)"),
    "standard errors": _Quantity("stored_covariances", _FIT, "map_keys(se)", "map_values(se)"),
    "tests": _Quantity(
        "stored_candidates",
        f"{_PLACE}, procedure, phase, step, relation",
        "decision",
        "[delta_ofv]",
    ),
    "selections": _Quantity(
        "stored_replicates", f"{_PLACE}, procedure", "status || selected::VARCHAR", "[0.0]"
    ),
    "metrics": _Quantity(
        "stored_metrics", "scenario, procedure, metric, relation", "n", "[value, mc_se]"
    ),
    "other results": _Quantity("stored_facts", "name", *_JSON),
    "results by subject": _Quantity("stored_subject_facts", "name", *_JSON),
}


class Gap(NamedTuple):
    quantity: str
    rows: int
    """Of the first run."""
    unlike: int
    """Those that the second run lacks, or has with another status, name or verdict."""
    largest: float
    """The largest absolute difference in the rest."""


class Divergence(NamedTuple):
    """The first decision of a search at which two runs part."""

    scenario: int | None
    replicate: int | None
    procedure: str | None
    first: str | None
    second: str | None


def gaps(
    connection: DuckDBPyConnection, first: Side, second: Side, ignored: Collection[str]
) -> list[Gap]:
    """`ignored` names the facts that are no part of a result."""
    found = []
    for name, (table, keys, label, numbers) in _QUANTITIES.items():
        select = (
            f"SELECT row({keys}) AS id, {numbers} AS x, "
            f"row({label}, [v IS NULL FOR v IN {numbers}]) AS label, "
            f"row_number() OVER (PARTITION BY {keys} ORDER BY link, place) AS nth FROM "
        )
        wanted = "".join(f" AND name != {literal(n)}" for n in ignored if keys == "name")
        [(rows, unlike, largest)] = connection.execute(
            "SELECT count(*), count(*) FILTER (a.label IS DISTINCT FROM b.label), "
            "max(list_max([abs(p[1] - p[2]) FOR p IN list_zip(a.x, b.x)])) "
            "FILTER (a.label IS NOT DISTINCT FROM b.label) "
            f"FROM ({select}{first.rows(table)}{wanted}) a "
            f"LEFT JOIN ({select}{second.rows(table)}) b "
            "ON a.id IS NOT DISTINCT FROM b.id AND a.nth = b.nth"
        ).fetchall()
        if rows:
            found.append(Gap(name, rows, unlike, float(largest or 0)))
    return found


def divergences(connection: DuckDBPyConnection, first: Side, second: Side) -> list[Divergence]:
    """One for each search that both runs made, if its decisions differ."""
    select = (
        f"SELECT {_PLACE}, procedure, list(concat(phase, ' step ', step, ': ', "
        "coalesce(relation, 'all'), ' ', decision) ORDER BY link, place) AS steps "
        "FROM {} GROUP BY ALL"
    )
    a, b = (select.replace("{}", side.rows("stored_decisions")) for side in (first, second))
    same = " AND ".join(
        f"a.{key} IS NOT DISTINCT FROM b.{key}" for key in ("scenario", "replicate", "procedure")
    )
    found = connection.execute(
        "SELECT scenario, replicate, procedure, pair[1], pair[2] FROM ("
        "SELECT a.scenario, a.replicate, a.procedure, "
        "[p FOR p IN list_zip(a.steps, b.steps) IF p[1] IS DISTINCT FROM p[2]][1] AS pair "
        f"FROM ({a}) a JOIN ({b}) b ON {same} WHERE a.steps != b.steps) ORDER BY ALL"
    )
    return [Divergence(*row) for row in found.fetchall()]
