"""The rows of a query as a table, CSV or JSON."""

import sys
from collections import Counter
from decimal import Decimal
from pathlib import PureWindowsPath

from covaria.cli.terminal import print_json, print_parts
from covaria.registry.csv_text import write_csv
from covaria.registry.export import flat
from covaria.registry.query import QueryResult
from covaria.runtime.display import Table, counted, decimals, figure, plain

MOST_DRAWN = 1000


def print_rows(rows: QueryResult, format: str) -> None:
    values = [tuple(float(v) if isinstance(v, Decimal) else v for v in row) for row in rows.values]
    if format == "json":
        print_json(QueryResult(_distinct(rows.columns), values).dicts())
    elif format == "csv":
        write_csv(sys.stdout, rows.columns, map(flat, values))
    else:
        numeric = {i for row in values for i, v in enumerate(row) if isinstance(v, int | float)}
        align = "".join(">" if i in numeric else "<" for i in range(len(rows.columns)))
        cells = [[*map(plain, flat(row))] for row in values[:MOST_DRAWN]]
        table = Table("", rows.columns, align, cells)
        count = counted(len(values), "row")
        if len(values) > MOST_DRAWN:
            count = f"the first {MOST_DRAWN:,} of {count}; --format csv prints all"
        print_parts([table, f"({count})"], width=sys.maxsize)


def print_runs(rows: QueryResult) -> None:
    cells = [
        (
            *(run["run_id"], run["kind"], run["status"], f"{run['started_at']:%Y-%m-%d %H:%M}"),
            decimals(run["ofv"]),
            figure(run["seconds"], 2),
            PureWindowsPath(run["spec_file"]).name + "".join(f" [{tag}]" for tag in run["tags"]),
        )
        for run in rows.dicts()
    ]
    header = ("run", "kind", "status", "started (UTC)", "OFV", "s", "spec [tags]")
    print_parts([Table("", header, "<<<<>><", cells) if cells else "No run."])


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    """A JSON object would keep only the last of two columns with one name."""
    seen, distinct = Counter[str](), []
    for name in names:
        distinct.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return tuple(distinct)
