"""Figures as text, rows as Markdown, and tables into their places in the manual."""

import platform
import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import psutil

import covaria

ROOT = Path(__file__).resolve().parents[1]
Row = dict[str, str]
Rows = Iterator[Row]


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.5 else f"{value:.3g}"


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def at_least(theirs: float | None, ours: float, target: float) -> Row:
    """Without the other's time there is no ratio, and so no verdict."""
    ratio = theirs and theirs / ours
    met = verdict(ratio >= target) if ratio else ""
    return {"ratio": figure(ratio), "target": f"≥ {target:,g}", "met": met}


def at_most(ratio: float, target: float) -> Row:
    return {"ratio": figure(ratio), "target": f"≤ {target:g}", "met": verdict(ratio <= target)}


def markdown(rows: Sequence[Row]) -> str:
    """A column that no row fills is left out."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(row.get(name) for row in rows)]
    lines = [
        columns,
        ["---"] * len(columns),
        *([row.get(c, "") for c in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else "Skipped."


def stamp(peer: str, seconds: float) -> str:
    described = Path("/proc/cpuinfo")  # platform.processor() is empty on Linux
    named = described.exists() and re.search(r"model name\s*: (.*)", described.read_text())
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {date.today()} in {figure(seconds)} s: Covaria {covaria.__version__}, "
        f"{f'nlmixr2 {peer}, ' if peer else ''}Python {platform.python_version()}, "
        f"{platform.system()}, {named[1] if named else platform.processor()}, "
        f"{psutil.cpu_count()} cores, {memory:.0f} GB."
    )


def write(group: str, table: str) -> None:
    """Replaces what stands between <!-- group --> and <!-- /group -->."""
    opening, closing = f"<!-- {group} -->", f"<!-- /{group} -->"
    for page in (ROOT / "docs/benchmarks.md", ROOT / "docs/validation.md"):
        before, found, rest = page.read_text(encoding="utf-8").partition(opening)
        if found:
            after = rest.split(closing)[1]
            page.write_text(f"{before}{opening}\n{table}\n{closing}{after}", encoding="utf-8")
