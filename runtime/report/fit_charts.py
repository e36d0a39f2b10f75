"""The figures of a fitted model."""

from collections.abc import Mapping, Sequence
from itertools import product
from string import ascii_uppercase
from textwrap import wrap

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from covaria.runtime.analysis.curves import curves
from covaria.runtime.analysis.subjects import MOST_LEVELS
from covaria.runtime.analysis.trends import normal_quantiles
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
    log_scale,
    points,
    spans,
    trend,
)
from covaria.runtime.report.labels import Labels
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.search.covariates import Summary

COLUMNS = 5
DECADES = 100
"""Values that span this factor get a log scale."""
NORMAL = "normal"
_PANELS = (
    *(("PRED", "DV"), ("IPRED", "DV"), ("IPRED", "|IWRES|")),
    *(("PRED", "CWRES"), ("TIME", "CWRES"), ("TAD", "CWRES"), (NORMAL, "CWRES")),
    *(("PRED", "NPDE"), ("TIME", "NPDE"), ("TAD", "NPDE"), (NORMAL, "NPDE")),
)


def goodness_of_fit(columns: Mapping[str, Floats], names: Mapping[str, str]) -> Canvas:
    """`columns` has TIME, DV, the predictions, the residuals, and TAD if it is not TIME."""
    columns = {**columns, "|IWRES|": np.abs(columns["IWRES"]), NORMAL: columns["TIME"]}
    shown = [(x, y) for x, y in _PANELS if x in columns and np.isfinite(columns[y]).any()]
    if "TAD" in columns:
        shown = [panel for panel in shown if panel not in (("PRED", "NPDE"), (NORMAL, "CWRES"))]
    rows = max(-(-len(shown) // 3), 1)
    canvas, panels = grid(rows, 3, 2.1 * rows + 0.1, len(shown))
    levels = np.concatenate([columns[name] for name in ("DV", "PRED", "IPRED")])
    levels = levels[np.isfinite(levels)]
    logged = ("DV", "PRED", "IPRED") if spans(levels, DECADES) else ()
    for axes, (across, up) in zip(panels, shown, strict=True):
        known = np.isfinite(columns[across] + columns[up])
        x, y = columns[across][known], columns[up][known]
        if across == NORMAL:
            x, y = normal_quantiles(y.size), np.sort(y)
        points(axes, x, y)
        axes.set(xlabel=names.get(across, "Normal quantile"), ylabel=names.get(up, up))
        few_ticks(axes)
        for axis, name in ((axes.xaxis, across), (axes.yaxis, up)):
            if name in logged:
                log_scale(axis, levels)
        _guides(axes, y, up == "DV" or across == NORMAL, up in ("CWRES", "NPDE"))
        if across != NORMAL:
            trend(axes, x, y)
    return canvas


def _guides(axes: Axes, y: Floats, identity: bool, residual: bool) -> None:
    if identity:
        ends = [*axes.get_xlim(), *axes.get_ylim()]
        both = min(ends), max(ends)
        axes.plot(both, both, color=INK, lw=0.7)
        axes.set(xlim=both, ylim=both)
    elif residual:
        reach = 1.08 * np.abs(y).max(initial=3)
        axes.set_ylim(-reach, reach)
        for height, dashes in ((-2, ":"), (0, "-"), (2, ":")):
            axes.axhline(height, color=INK, lw=0.7, ls=dashes)


def individual_fits(
    fitted: Fitted, subjects: Sequence[int], endpoint: int, across: str, up: str, log: bool
) -> Canvas:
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
        pred, ipred = (np.where((y > 0) | (not log), y, np.nan) for y in (curve.pred, curve.ipred))
        (key["Population prediction"],) = axes.plot(curve.time, pred, "--", color=GREY, lw=1)
        (key["Individual prediction"],) = axes.plot(curve.time, ipred, color=BLUE)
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
        if log and (events["dv"] > 0).any():
            lowest, highest = events["dv"][events["dv"] > 0].min(), axes.get_ylim()[1]
            log_scale(axes.yaxis, np.array([lowest / 2, max(highest, lowest)]))
            steps = (1, 3) if highest < 50 * lowest else (1,)
            axes.yaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_coords(0, 0)  # Else all ticks are measured, to place an empty label.
    canvas.supxlabel(across, y=0.27 / height)
    canvas.supylabel(up, x=0.005)
    canvas.legend(key.values(), key, loc="lower center", ncols=4, borderaxespad=0.1)
    return canvas


def etas_by_covariate(
    etas: Mapping[str, Floats], covariates: Sequence[Summary], labels: Labels
) -> Canvas:
    """One row for each eta, unless there are too few covariates to fill it."""
    pairs, columns = list(product(etas, covariates)), _columns(len(etas), len(covariates))
    rows = -(-len(pairs) // columns)
    canvas, panels = grid(rows, columns, 1.35 * rows + 0.5, len(pairs))
    for axes, (name, summary) in zip(panels, pairs, strict=True):
        known = ~np.isnan(summary.by_subject)
        x, y = summary.by_subject[known], etas[name][known]
        axes.axhline(0, color=INK, lw=0.7)
        few_ticks(axes, 4)
        if summary.factor:
            _boxes(axes, summary, x, y, ticks(summary, len(etas), len(covariates)))
        else:
            points(axes, x, y)
            trend(axes, x, y)
        reach = 1.1 * np.abs(etas[name]).max()
        axes.set(
            xlabel=labels.column(summary.name, most=24),
            ylabel=label(name, 20),
            ylim=(-reach, reach),
        )
    return canvas


def ticks(summary: Summary, etas: int, covariates: int) -> dict[str, str]:
    """What stands under each level. Names that do not fit become letters, for the caption."""
    frequent = sorted(summary.counts, key=lambda level: -summary.counts[level])[:MOST_LEVELS]
    levels = [level for level in summary.counts if level in frequent]
    room = 88 // _columns(etas, covariates) // max(len(levels), 1) - 1
    lines = [wrap(label(level, 200), max(room, 1), break_long_words=False) for level in levels]
    if all(len(own) <= 2 and max(map(len, own), default=0) <= max(room, 2) for own in lines):
        return {level: "\n".join(own) for level, own in zip(levels, lines, strict=True)}
    return dict(zip(levels, ascii_uppercase, strict=False))


def _columns(etas: int, covariates: int) -> int:
    return min({1: 3, 2: 4}.get(covariates, covariates), max(etas * covariates, 2))


def _boxes(axes: Axes, summary: Summary, x: Floats, y: Floats, levels: Mapping[str, str]) -> None:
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
    axes.set_xticks(range(len(levels)), levels.values())
    axes.set_xlim(-0.6, len(levels) - 0.4)
