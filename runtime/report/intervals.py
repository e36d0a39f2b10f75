"""Monte Carlo intervals, and figures that set estimates with intervals in rows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, product
from math import nan
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from covaria.registry.records import Metric
from covaria.runtime.estimate.job import Z_95
from covaria.runtime.report.canvas import INK, MARKERS, SERIES, Canvas, batches, grid, label
from covaria.runtime.report.page import Chart, first_charts
from covaria.runtime.study.metrics import HEADLINE
from covaria.runtime.study.tally import wilson

MOST_PANELS = 4
TALLEST = 7.5
"""Inches of rows that fit on a page, with a heading and a caption."""


class Mark(NamedTuple):
    value: float = nan
    lower: float = nan
    upper: float = nan

    def text(self, form: str) -> str:
        if np.isnan(self.lower):
            return "" if np.isnan(self.value) else f"{self.value:z{form}}"
        return f"{self.value:z{form}} ({self.lower:z{form}} to {self.upper:z{form}})"


class Scale(NamedTuple):
    name: str
    reference: float | None = None
    limits: tuple[float, float] | None = None


Panels = Mapping[str, Mapping[str, Sequence[Mark]]]
"""By panel and series, one mark for each row."""
PERCENT = Scale("Replicates (%)", limits=(-4, 104))


def rate_mark(row: Metric) -> Mark:
    """In percent, with its 95% interval."""
    if row.value is None or not row.n:
        return Mark()
    return Mark(*(100 * x for x in (row.value, *wilson(row.value, row.n))))


def mean_mark(row: Metric, scale: float = 1) -> Mark:
    if row.value is None:
        return Mark()
    half = nan if row.mc_se is None else Z_95 * row.mc_se
    ends = np.array([row.value, row.value - half, row.value + half])
    return Mark(*scale * (ends.clip(0, 1) if row.metric in HEADLINE else ends))


def interval_charts(
    name: str, caption: str, rows: Sequence[str], panels: Panels, scale: Scale
) -> Iterator[Chart]:
    """As many figures as it takes to keep them legible."""
    series = max(map(len, panels.values()), default=1)
    runs = batches(range(len(rows)), max(1, int(TALLEST / _row_height(series))))

    def draw(titles: Sequence[str], places: Sequence[int]) -> Canvas:
        part = {
            title: {key: [marks[i] for i in places] for key, marks in panels[title].items()}
            for title in titles
        }
        return _in_rows([rows[i] for i in places], part, scale)

    pages = product(batches([*panels], MOST_PANELS), runs)
    return first_charts(name, caption, [partial(draw, *page) for page in pages])


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [*map(label, names)])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _row_height(series: int) -> float:
    return 0.06 + 0.09 * series


def _in_rows(rows: Sequence[str], panels: Panels, scale: Scale) -> Canvas:
    names = list(next(iter(panels.values())))
    height = max(0.9, len(rows) * _row_height(len(names))) + 0.65 + 0.25 * (len(names) > 1)
    canvas, all_axes = grid(1, len(panels), height)
    key: dict[str, Artist] = {}
    for axes, (title, series) in zip(all_axes, panels.items(), strict=True):
        for k, (name, colour, marker) in enumerate(zip(names, cycle(SERIES), cycle(MARKERS))):
            value, lower, upper = np.array(series[name]).T
            y = np.arange(len(rows)) + (k - (len(names) - 1) / 2) * 0.75 / len(names)
            axes.hlines(y, lower, upper, color=colour, lw=1)
            (key[name],) = axes.plot(value, y, marker, color=colour, ms=3.6)
        for stripe in range(0, len(rows), 2):
            axes.axhspan(stripe - 0.5, stripe + 0.5, color="#f3f5f7", lw=0, zorder=0)
        if scale.reference is not None:
            axes.axvline(scale.reference, color=INK, lw=0.7, ls="--")
        label_rows(axes, rows)
        if axes is not all_axes[0]:
            axes.set_yticks([])
        axes.set(title=label(title, 30 if len(panels) < 3 else 22), xlim=scale.limits)
        axes.set_xlabel(scale.name)
        axes.xaxis.set_major_locator(
            MaxNLocator(7 - len(panels), steps=[1, 2, 5, 10], min_n_ticks=3)
        )
        axes.grid(axis="x")
    if len(names) > 1:
        canvas.key([(handle, name) for name, handle in key.items()])
    return canvas
