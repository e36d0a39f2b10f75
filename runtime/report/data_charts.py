"""The figures of a data set, which need no fit."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.report.canvas import (
    BLUE,
    INK,
    MOST_VECTOR_POINTS,
    SERIES,
    WIDTH,
    Canvas,
    few_ticks,
    grid,
    log_scale,
    points,
    spans,
    trend,
)
from covaria.runtime.search.covariates import pearson


class Profiles(NamedTuple):
    """One endpoint's observations."""

    y: Floats
    censored: Flags
    groups: Mapping[str, Integers]
    """The places of each dose group."""


class Across(NamedTuple):
    name: str
    x: Floats
    line: Integers
    """Neighbours with the same number are joined."""


def profiles(found: Profiles, horizontal: Sequence[Across], up: str) -> Canvas:
    """A row for each horizontal axis: a linear scale, and a log one if the values span enough."""
    wide = spans(found.y, 10)
    canvas, panels = grid(len(horizontal), 1 + wide, 2.5 * len(horizontal) + 0.4)
    views = [(across, log) for across in horizontal for log in (False, True)[: 1 + wide]]
    colours = dict(zip(found.groups, SERIES, strict=False))
    for axes, (across, log) in zip(panels, views, strict=True):
        for name, members in found.groups.items():
            _lines(axes, across, found.y, members, colours[name])
        axes.plot(
            across.x[found.censored], found.y[found.censored], "x", color=INK, ms=2.5, mew=0.5
        )
        axes.set(xlabel=across.name, ylabel=up)
        few_ticks(axes, 6)
        if log:
            log_scale(axes.yaxis, found.y)
    key = [(Line2D([], [], color=colour), name) for name, colour in colours.items() if name]
    if found.censored.any():
        key.append((Line2D([], [], ls="", marker="x", color=INK), "Censored, at its limit"))
    if key:
        canvas.key(key)
    return canvas


def _lines(axes: Axes, across: Across, y: Floats, members: Integers, colour: str) -> None:
    crowding = max(len(y) / MOST_VECTOR_POINTS, 1)
    breaks = np.flatnonzero(np.diff(across.line[members])) + 1
    x, y = (np.insert(values[members], breaks, np.nan) for values in (across.x, y))
    look = {"lw": 0.5, "ms": 2, "mew": 0, "alpha": max(0.7 * crowding**-0.25, 0.1)}
    axes.plot(x, y, "o-", color=colour, rasterized=crowding > 1, **look)


def pairs(values: Mapping[str, Floats]) -> Canvas:
    """Histograms on the diagonal, and each pair below it with its correlation above.

    Laid out by hand: matplotlib takes longer to arrange this many panels than to draw them.
    """
    names, size = [*values], len(values)
    cell = min((WIDTH - 0.8) / size, 1.7)
    height = 0.85 * cell * size + 0.55
    canvas, left = Canvas((WIDTH, height)), (WIDTH - cell * size + 0.6) / 2 / WIDTH
    margins = {"left": left, "right": left + cell * size / WIDTH, "top": 1 - 0.1 / height}
    cells = canvas.add_gridspec(
        size, size, wspace=0.12, hspace=0.14, bottom=0.45 / height, **margins
    )
    for j, i in combinations_with_replacement(range(size), 2):
        axes, x, y = canvas.add_subplot(cells[i, j]), values[names[j]], values[names[i]]
        x, y = x[known := np.isfinite(x + y)], y[known]
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
        if i == j:
            axes.stairs(
                *np.histogram(x, int(np.clip(len(x) ** 0.5, 5, 30))),
                fill=True,
                color=BLUE,
                alpha=0.6,
            )
            axes.set_yticks([])
        else:
            points(axes, x, y)
            trend(axes, x, y)
            if (r := pearson(x, y)) is not None:
                above = cells[j, i].get_position(canvas)
                place = above.intervalx.mean(), above.intervaly.mean()
                canvas.text(*place, f"r = {r:z.2f}", ha="center", va="center")
        low, high = np.nanmin(values[names[j]]), np.nanmax(values[names[j]])
        axes.set_xlim(low - (high - low) / 20, high + (high - low) / 20)
        axes.tick_params(labelbottom=i == size - 1, labelleft=j == 0)
        axes.set(xlabel=names[j] * int(i == size - 1), ylabel=names[i] * int(j == 0 < i))
    return canvas
