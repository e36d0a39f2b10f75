"""Clinical relevance on the page: the forest plot, and its table."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from math import inf

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from covaria.runtime.analysis.relevance import Ratio, Relevance
from covaria.runtime.display import Table, figure
from covaria.runtime.report.canvas import BLUE, GREY, INK, Canvas, batches, grid, label, plain_ticks
from covaria.runtime.report.intervals import label_rows
from covaria.runtime.report.page import Chart, Item, numbered

MOST_REJECTED, MOST_FIGURES, ROWS_IN_FIGURE = 40, 6, 34
WIDEST = 10
"""Ratios beyond this factor run off the axis."""
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10)


def relevance_items(relevance: Relevance) -> Iterator[Item]:
    rejected, (low, high) = relevance.rejected, relevance.band
    ratios = list(relevance.ratios([*relevance.selected, *rejected[:MOST_REJECTED]]))
    if not ratios:
        return
    yield (
        "Each ratio is a typical subject's parameter at the covariate's 5th or 95th percentile "
        "over subjects, or at one level, divided by that at the reference. An interval within the "
        f"band of {low:g} to {high:g} shows that there is no relevant effect, and one outside it "
        "that there is. One that crosses a limit is inconclusive: the data are too few to tell. "
        "The intervals take the model as given, and do not allow for selection."
    )
    if rejected:
        yield (
            "A relation that was not selected is shown as estimated in the recorded fit that holds "
            "it and is nearest to the final model."
        )
    if len(rejected) > MOST_REJECTED:
        yield (
            f"Of {len(rejected):,} such relations, the {MOST_REJECTED} with the smallest p in "
            "their last test are shown; covaria.relevance() gives all."
        )
    caption = f"Ratios to the reference with 95% confidence intervals, against {low:g} to {high:g}."
    groups = [list(group) for _, group in groupby(ratios, lambda r: r.relation)]
    pages = _pages(groups)
    if len(pages) > MOST_FIGURES:
        caption += f" Only the first {MOST_FIGURES} of {len(pages)} such figures are drawn."
    for number, some in enumerate(pages[:MOST_FIGURES]):
        yield Chart(numbered("forest", number), caption, partial(forest, some, relevance.band))
    rows = [
        (
            *((_named(r), "yes" if r.selected else "no") if not place else ("", "")),
            _compared(r),
            _estimate(r),
            r.verdict,
            (r.fit_id or "").rpartition("-")[2],
        )
        for group in groups
        for place, r in enumerate(group)
    ]
    header = ("relation", "selected", "comparison", "ratio (95% CI)", "verdict", "fit")
    yield Table("Clinical relevance", header, "<<<><>", rows)


def _pages(groups: Sequence[Sequence[Ratio]]) -> list[list[Ratio]]:
    """A relation's rows stay in one figure, if they fit."""
    pages: list[list[Ratio]] = [[]]
    for rows in (some for group in groups for some in batches(group, ROWS_IN_FIGURE)):
        if len(pages[-1]) + len(rows) > ROWS_IN_FIGURE:
            pages.append([])
        pages[-1] += rows
    return pages


def forest(ratios: Sequence[Ratio], band: tuple[float, float]) -> Canvas:
    canvas, (axes,) = grid(1, 1, 0.215 * len(ratios) + 0.95)
    ends = [x for r in ratios for x in (r.ratio, r.lower, r.upper) if x is not None]
    left = min(band[0] / 1.1, max(min(ends, default=1) / 1.06, 1 / WIDEST))
    right = max(band[1] * 1.1, min(max(ends, default=1) * 1.06, WIDEST))
    axes.set(xscale="log", xlim=(left, right), xlabel="Ratio to the reference (log scale)")
    key: dict[str, Artist] = {}
    shaded = axes.axvspan(*band, color=BLUE, alpha=0.1, lw=0)
    axes.axvline(1, color=INK, lw=0.7)
    names = []
    for y, row in enumerate(ratios):
        first = not y or row.relation != ratios[y - 1].relation
        names.append(_named(row) if first else "")
        if first and y:
            axes.axhline(y - 0.5, color="#d3d8dc", lw=0.5)
        if row.ratio is not None:
            key["Selected" if row.selected else "Not selected"] = _mark(axes, y, row, row.ratio)
    label_rows(axes, names)
    columns = {
        "Comparison": [label(_compared(r), 30) for r in ratios],
        "Ratio (95% CI)": [_estimate(r) or r.verdict for r in ratios],
    }
    _columns(axes, columns)
    far = [x for x in _TICKS if all(max(x / end, end / x) > (right / left) ** 0.06 for end in band)]
    axes.set_xticks(sorted(x for x in (*band, *far) if left <= x <= right))
    plain_ticks(axes.xaxis)
    entries = [(handle, name) for name, handle in key.items()]
    canvas.key([*entries, (shaded, f"{band[0]:g} to {band[1]:g}")])
    return canvas


def _mark(axes: Axes, y: int, row: Ratio, ratio: float) -> Artist:
    colour, (left, right) = BLUE if row.selected else GREY, axes.get_xlim()
    lower, upper = (ratio if end is None else end for end in (row.lower, row.upper))
    axes.plot([max(lower, left), min(upper, right)], [y, y], color=colour)
    for beyond, x, arrow in ((lower < left, left, "<"), (upper > right, right, ">")):
        if beyond:
            axes.plot(x, y, arrow, color=colour, clip_on=False)
    face = colour if row.selected else "white"
    return axes.plot(ratio, y, "s", color=colour, mfc=face, ms=4.5)[0]


def _columns(axes: Axes, columns: dict[str, list[str]]) -> None:
    """Text to the right of the plot, under headings."""
    offset, place = 10.0, axes.get_yaxis_transform()
    for title, texts in columns.items():
        for y, text in enumerate([title, *texts], -1):
            look = {"weight": "bold" if y < 0 else "normal", "size": 7.5, "va": "center"}
            axes.annotate(text, (1, y), (offset, 0), place, "offset points", None, False, **look)
        offset += 10 + 3.9 * max(map(len, (title, *texts)))


def _named(row: Ratio) -> str:
    return row.relation if row.kind == "ratio" else f"{row.relation}: {row.kind}"


def _compared(row: Ratio) -> str:
    value, reference = (x if isinstance(x, str) else f"{x:.4g}" for x in (row.value, row.reference))
    point = "" if row.point == "level" else f" ({row.point.removesuffix(' percentile')})"
    return f"{value}{point} vs {reference}"


def _estimate(row: Ratio) -> str:
    def short(x: float | None) -> str:
        return "Inf" if x == inf else f"{x:.2f}" if x and 0.1 <= x < 100 else figure(x, 2)

    interval = f" ({short(row.lower)} to {short(row.upper)})" * (row.lower is not None)
    return short(row.ratio) + interval
