"""What a report says of the influence of single subjects."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from covaria.runtime.report.canvas import INK, Canvas, grid, label, log_ticks, points
from covaria.runtime.report.contents import Contents, findings
from covaria.runtime.report.page import Chart, Section
from covaria.runtime.results.influence import SUBJECTS, Influence, InfluenceRun

MOST_NAMED = 5


def of_influence(run: InfluenceRun, contents: Contents) -> Iterator[Section]:
    drawn = [row for row in run.stored[SUBJECTS] if row.covariance_ratio]
    caption = (
        "Each subject's influence. One at the lower right moves the estimates, and makes them less "
        "precise. Those that move them most have their IDs."
    )
    charts = [Chart("influence", caption, partial(_scatter, drawn))] if drawn else []
    for section in findings(run, contents):
        yield section._replace(items=[*section.items, *charts])


def _scatter(subjects: Sequence[Influence]) -> Canvas:
    canvas, (axes,) = grid(1, 1, 3.0)
    cook, ratio = np.array([(row.cook, row.covariance_ratio) for row in subjects]).T
    points(axes, cook, ratio)
    for k in np.argsort(-cook)[:MOST_NAMED]:
        name, at = label(subjects[k].id, 14), (cook[k], ratio[k])
        axes.annotate(name, at, (4, 2), textcoords="offset points", size=7.5)
    axes.axhline(1, color=INK, lw=0.7, ls="--")
    axes.set(xlabel="Cook's distance", ylabel="Covariance ratio", yscale="log")
    axes.set_xlim(0, 1.1 * max(cook.max(), 1e-3))
    log_ticks(axes.yaxis)
    return canvas
