"""The figure of a visual predictive check."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from covaria.runtime.analysis.statistics import is_percentile, is_share
from covaria.runtime.analysis.vpc import Bin
from covaria.runtime.data.table import Floats
from covaria.runtime.report.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Canvas,
    few_ticks,
    grid,
    label,
    log_scale,
    points,
    spans,
)

Dots = tuple[Floats, Floats]
"""The observations as they were compared."""


class View(NamedTuple):
    """One pair of axes: a stratum's percentiles over its observations, or one other statistic."""

    stratum: str
    statistics: Mapping[str, Sequence[Bin]]
    dots: Dots | None = None
    log: bool = False


def views(bins: Sequence[Bin], dots: Mapping[str, Dots]) -> list[View]:
    """Values that span enough get a log scale; a lone stratum keeps its linear one beside it."""
    strata: dict[str, dict[str, list[Bin]]] = {}
    for row in bins:
        strata.setdefault(row.stratum, {}).setdefault(row.statistic, []).append(row)
    wide, found = any(spans(y, 10) for _, y in dots.values()), []
    for name, every in strata.items():
        if percentiles := {key: rows for key, rows in every.items() if is_percentile(key)}:
            scales = (False, True) if wide and len(strata) == 1 else (wide,)
            found += [View(name, percentiles, dots.get(name), log) for log in scales]
        found += [View(name, {key: rows}) for key, rows in every.items() if key not in percentiles]
    return found


def predictive_check(shown: Sequence[View], across: str, up: str) -> Canvas:
    columns = 3 if len(shown) in (3, 6) and not shown[0].stratum else min(len(shown), 2)
    rows = -(-len(shown) // columns)
    canvas, panels = grid(rows, columns, 3.2 if rows == 1 else 2.1 * rows + 0.3, len(shown))
    key: dict[str, Artist] = {}
    for axes, view in zip(panels, shown, strict=True):
        few_ticks(axes, 6)
        axes.set(xlabel=across, ylabel=up, title=_title(view.stratum))
        (name, bins), *_ = view.statistics.items()
        if is_percentile(name):
            key |= _percentiles(axes, view)
            continue
        line, band = _statistic(axes, bins, True, 100 if is_share(name) else 1)
        axes.set_ylabel(name[0].upper() + name[1:] + (" (%)" if is_share(name) else f" of {up}"))
        axes.update_datalim([(0, 0)], updatex=False)
        key = key or {"Observed": line, "Simulated": band}
    canvas.legend(
        key.values(), key, loc="outside lower center", ncols=5, fontsize=7.5, columnspacing=1
    )
    return canvas


def _title(stratum: str) -> str:
    """One that is too long for a line has one for each column."""
    return stratum if label(stratum) == stratum else ",\n".join(map(label, stratum.split(", ")))


def _percentiles(axes: Axes, view: View) -> dict[str, Artist]:
    outer = ", ".join(f"{name[1:]}%" for name in view.statistics if name != "p50")
    key: dict[str, Artist] = {}
    if view.dots:
        points(axes, *view.dots, GREY)
    for name in sorted(view.statistics, key=lambda name: name != "p50"):
        text = "median" if name == "p50" else outer if len(outer) < 13 else "others"
        line, band = _statistic(axes, view.statistics[name], name == "p50", 1)
        key |= {f"Observed {text}": line, f"Simulated {text}": band}
    if view.log and view.dots and (view.dots[1] > 0).any():
        bands = [(row.lower, row.upper) for rows in view.statistics.values() for row in rows]
        log_scale(axes.yaxis, np.append(view.dots[1], bands))
    return key | {"Observation": Line2D([], [], ls="", marker="o", ms=3, mew=0, color=GREY)}


def _statistic(
    axes: Axes, bins: Sequence[Bin], central: bool, scale: float
) -> tuple[Artist, Artist]:
    x, colour = [row.x for row in bins], ORANGE if central else BLUE
    observed, low, high = scale * np.array([(r.observed, r.lower, r.upper) for r in bins]).T
    band = axes.fill_between(x, low, high, color=colour, alpha=0.25, lw=0, zorder=2.1)
    if len(x) == 1:
        axes.vlines(x, low, high, color=colour, alpha=0.25, lw=20)
    dashes = "-" if central else "--"
    (line,) = axes.plot(x, observed, dashes, color=colour, marker="o", ms=2.5, zorder=3)
    return line, band
