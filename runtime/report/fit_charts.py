"""The figures of a fitted model."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import NormalDist

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from covaria.runtime.analysis.curves import curves
from covaria.runtime.analysis.subjects import MOST_LEVELS
from covaria.runtime.analysis.vpc import Check
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    WIDTH,
    Canvas,
    few_ticks,
    grid,
    label,
    log_ticks,
    points,
    trend,
)
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.search.covariates import Summary

COLUMNS = 5
_PANELS = (
    ("PRED", "DV"),
    ("IPRED", "DV"),
    ("IPRED", "|IWRES|"),
    ("PRED", "CWRES"),
    ("TIME", "CWRES"),
    ("normal", "NPDE"),
)
_AXES = {
    "PRED": "Population prediction",
    "IPRED": "Individual prediction",
    "DV": "Observation",
    "TIME": "Time",
    "normal": "Normal quantile",
}


def goodness_of_fit(columns: Mapping[str, Floats]) -> Canvas:
    """`columns` has TIME, DV, the predictions and the residuals of the rows to show."""
    npde = np.sort(columns["NPDE"][np.isfinite(columns["NPDE"])])
    normal = np.array([NormalDist().inv_cdf((k + 0.5) / npde.size) for k in range(npde.size)])
    columns = {**columns, "|IWRES|": np.abs(columns["IWRES"]), "NPDE": npde, "normal": normal}
    canvas, panels = grid(2, 3, 4.5)
    for axes, (across, up) in zip(panels, _PANELS, strict=True):
        known = np.isfinite(columns[across] + columns[up])
        x, y = columns[across][known], columns[up][known]
        points(axes, x, y)
        axes.set(xlabel=_AXES[across], ylabel=_AXES.get(up, up))
        few_ticks(axes)
        if up in ("DV", "NPDE"):
            ends = [*axes.get_xlim(), *axes.get_ylim()]
            both = min(ends), max(ends)
            axes.plot(both, both, color=INK, lw=0.7)
            axes.set(xlim=both, ylim=both)
        elif up == "CWRES":
            reach = 1.08 * np.abs(y).max(initial=3)
            axes.set_ylim(-reach, reach)
            for height, dashes in ((-2, ":"), (0, "-"), (2, ":")):
                axes.axhline(height, color=INK, lw=0.7, ls=dashes)
        if up != "NPDE":
            trend(axes, x, y)
    return canvas


def individual_fits(fitted: Fitted, subjects: Sequence[int], endpoint: int, name: str) -> Canvas:
    """Laid out by hand: matplotlib takes longer to arrange this many panels than to draw them."""
    table, rows = fitted.inputs.problem.table, -(-len(subjects) // COLUMNS)
    height = 1.13 * rows + 0.45
    canvas = Canvas((WIDTH, height))
    margins = {"left": 0.085, "right": 0.99, "top": 1 - 0.2 / height, "bottom": 0.65 / height}
    cells = canvas.add_gridspec(rows, COLUMNS, wspace=0.33, hspace=0.52, **margins)
    key: dict[str, Artist] = {}
    for k, curve in enumerate(curves(fitted, np.array(subjects), endpoint)):
        axes = canvas.add_subplot(cells[k])
        events = table.events[slice(*table.starts[subjects[k] : subjects[k] + 2])]
        events = events[events["scored"] & (events["endpoint"] == endpoint)]
        (key["Population prediction"],) = axes.plot(curve.time, curve.pred, "--", color=GREY, lw=1)
        (key["Individual prediction"],) = axes.plot(curve.time, curve.ipred, color=BLUE)
        for kind, marker, colour in (
            ("Observed", "o", INK),
            ("Censored, at its limit", "x", ORANGE),
        ):
            shown = events[(events["censored"] == 0) == (kind == "Observed")]
            if shown.size:
                (key[kind],) = axes.plot(shown["time"], shown["dv"], marker, color=colour, ms=2.8)
        axes.set_title(label(f"ID {table.subjects[subjects[k]]}", 18), size=7.5, pad=2)
        axes.update_datalim([(0, 0)], updatex=False)
        axes.margins(0.06, 0.09)
        few_ticks(axes, 3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_coords(0, 0)  # Else all ticks are measured, to place an empty label.
    canvas.supxlabel("Time", y=0.27 / height)
    canvas.supylabel(label(name), x=0.005)
    canvas.legend(key.values(), key, loc="lower center", ncols=4, borderaxespad=0.1)
    return canvas


def etas_by_covariate(etas: Mapping[str, Floats], covariates: Sequence[Summary]) -> Canvas:
    """One row for each eta, unless there are too few covariates to fill it."""
    pairs, columns = list(product(etas, covariates)), {1: 3, 2: 4}.get(len(covariates))
    columns = min(columns or len(covariates), max(len(pairs), 2))
    rows = -(-len(pairs) // columns)
    canvas, panels = grid(rows, columns, 1.35 * rows + 0.5)
    for axes, (name, summary) in zip(panels, pairs, strict=False):
        known = ~np.isnan(summary.by_subject)
        x, y = summary.by_subject[known], etas[name][known]
        axes.axhline(0, color=INK, lw=0.7)
        few_ticks(axes, 4)
        if summary.factor:
            _boxes(axes, summary, x, y, 80 // columns)
        else:
            points(axes, x, y)
            trend(axes, x, y)
        reach = 1.1 * np.abs(etas[name]).max()
        axes.set(xlabel=label(summary.name, 24), ylabel=label(name, 20), ylim=(-reach, reach))
    for axes in panels[len(pairs) :]:
        axes.remove()
    return canvas


def _boxes(axes: Axes, summary: Summary, x: Floats, y: Floats, room: int) -> None:
    """`room` is the characters that fit across the panel."""
    frequent = sorted(summary.counts, key=lambda level: -summary.counts[level])[:MOST_LEVELS]
    levels = [level for level in summary.counts if level in frequent]
    groups = [y[x == summary.value_of(level)] for level in levels]
    places: Integers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    jitter = np.random.default_rng(0).uniform(-0.17, 0.17, places.size)
    points(axes, places + jitter, np.concatenate(groups))
    for place, group in enumerate(groups):
        if group.size:
            low, middle, high = np.percentile(group, (25, 50, 75))
            left, right = place - 0.27, place + 0.27
            axes.fill(
                [left, right, right, left], [low, low, high, high], fill=False, ec=INK, lw=0.6
            )
            axes.plot([left, right], [middle, middle], color=ORANGE, solid_capstyle="butt")
    names = [label(level, 14) for level in levels]
    crowded = (max(map(len, names)) + 1) * len(names) > room
    axes.set_xticks(range(len(names)), names, rotation=90 * crowded)
    axes.set_xlim(-0.6, len(names) - 0.4)


def predictive_check(check: Check, across: str, up: str) -> Canvas:
    """On a linear scale, on a log scale if the values span enough, and the share censored."""
    positive = check.y[check.y > 0]
    wide = positive.size > 0.9 * check.y.size and positive.max() > 10 * positive.min()
    censored = bool(np.isfinite(check.limits).any())
    canvas, panels = grid(1, 1 + wide + censored, 3.2)
    for axes in panels:
        few_ticks(axes, 6)
        axes.set(xlabel=across, ylabel=label(up))
    for axes in panels[: 1 + wide]:
        points(axes, check.x, check.y, GREY)
        low, middle, _ = (_statistic(axes, check, k, 1) for k in range(3))
    if wide:
        panels[1].set_yscale("log", nonpositive="clip")
        top = max(positive.max(), check.simulated[:, :3].max())
        panels[1].set(
            ylim=(0.7 * np.quantile(positive, 0.001), 1.3 * top), ylabel=f"{label(up)} (log scale)"
        )
        log_ticks(panels[1].yaxis)
    if censored:
        _statistic(panels[-1], check, 3, 100)
        panels[-1].set(ylabel="Censored (%)", ylim=(-2, 102))
    names = ("Observed median", "Simulated median", "Observed 5th, 95th", "Simulated 5th, 95th")
    dots = Line2D([], [], ls="", marker="o", ms=3, mew=0, color=GREY)
    entries = [*zip((*middle, *low), names, strict=True), (dots, "Observation")]
    canvas.legend(*zip(*entries, strict=True), loc="outside lower center", ncols=5, fontsize=7.5)
    return canvas


def _statistic(axes: Axes, check: Check, k: int, scale: float) -> tuple[Artist, Artist]:
    central = k % 2 == 1
    colour, (low, _, high) = ORANGE if central else BLUE, scale * check.simulated[:, k]
    band = axes.fill_between(check.centres, low, high, color=colour, alpha=0.25, lw=0, zorder=2.1)
    if check.centres.size == 1:
        axes.vlines(check.centres, low, high, color=colour, alpha=0.25, lw=20)
    observed, dashes = scale * check.observed[k], "-" if central else "--"
    (line,) = axes.plot(check.centres, observed, dashes, color=colour, marker="o", ms=2.5, zorder=3)
    return line, band
