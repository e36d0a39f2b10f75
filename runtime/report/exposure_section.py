"""Exposures in a report: the tables that the command printed, and their spread as a figure."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from covaria.runtime.analysis.exposure_groups import Group
from covaria.runtime.display import Verbatim
from covaria.runtime.report.canvas import (
    BLUE,
    ORANGE,
    Canvas,
    batches,
    few_ticks,
    grid,
    label,
    plain_ticks,
)
from covaria.runtime.report.contents import Contents, source
from covaria.runtime.report.page import Chart, Heading, Item, Section, numbered, section
from covaria.runtime.results.exposure import ExposureTables, spread

ROWS_IN_FIGURE = 24


def of_exposure(run: ExposureTables, _: Contents) -> Iterator[Section]:
    options = run.stored.options
    caption = (
        "Points are medians. Thick lines span the middle half of the subjects, and thin lines the "
        "5th to 95th percentile."
    )
    if options["uncertainty"]:
        caption += " Orange lines are the 95% confidence intervals of the medians."
    items: list[Item] = [*run.findings()]
    for number, rows in enumerate(batches(run.rows, ROWS_IN_FIGURE)):
        name = numbered(f"exposure-{run.run}", number)
        items.append(Chart(name, caption, partial(_spreads, rows, run.metrics)))
    if options["design"]:
        items += [Heading("Regimens and population"), Verbatim(options["design"])]
    yield from section(run.title, [*items, source(run)])


def _spreads(rows: Sequence[Group], metrics: Mapping[str, str]) -> Canvas:
    canvas, panels = grid(1, len(metrics), 0.7 + 0.3 * len(rows), sharey=True)
    places = np.arange(len(rows))
    for axes, (key, name) in zip(panels, metrics.items(), strict=True):
        spreads = np.array([spread(row, key) for row in rows], dtype=float)
        p5, p25, median, p75, p95, lower, upper = spreads.T
        axes.hlines(places, p5, p95, color=BLUE, linewidth=0.9)
        axes.hlines(places, p25, p75, color=BLUE, linewidth=4, alpha=0.45)
        axes.hlines(places + 0.25, lower, upper, color=ORANGE)
        axes.plot(median, places, "o", color=BLUE)
        axes.set_title(name)
        axes.grid(axis="x")
        low, high = np.nanmin(p5, initial=np.inf), np.nanmax(p95, initial=0.0)
        if high > 30 * low > 0:  # from a whole decade, so that there are two ticks
            axes.set(xscale="log", xlim=(10 ** np.floor(np.log10(low)), 1.3 * high))
            plain_ticks(axes.xaxis)
        else:
            axes.set_xlim(left=min(low, 0.0))
            few_ticks(axes, 3)
    names = ["\n".join(label(text) for text in row[:2] if text) or "All subjects" for row in rows]
    panels[0].set_yticks(places, names)
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    return canvas
