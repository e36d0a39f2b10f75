"""Clinical relevance on the page: the forest plot, and its table."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from covaria.compiler.errors import Refusal
from covaria.runtime.analysis.relevance import Ratio, Relevance
from covaria.runtime.display import Table, figure
from covaria.runtime.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Canvas,
    batches,
    grid,
    label,
    plain_ticks,
)
from covaria.runtime.report.intervals import label_rows
from covaria.runtime.report.page import Caution, Chart, Item, first_charts
from covaria.runtime.results.estimate_tables import interval_text
from covaria.runtime.results.relevance import compared, named, ratio_table, ratio_text
from covaria.runtime.search.full import inseparable

MOST_REJECTED, ROWS_IN_FIGURE = 40, 34
WIDEST = 10
"""Ratios beyond this factor run off the axis."""
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10)


def relevance_items(relevance: Relevance) -> Iterator[Item]:
    rejected, (low, high) = relevance.rejected, relevance.asked.band
    ratios = list(relevance.ratios([*relevance.selected, *rejected[:MOST_REJECTED]]))
    if not ratios:
        return
    regimen = f" The regimen is {relevance.asked.regimen}." * bool(relevance.asked.regimen)
    yield (
        "Each ratio is a typical subject's value at a percentile over subjects, a level or a "
        f"chosen value of the covariate, divided by that at the reference.{regimen} An interval "
        f"within the band of {low:g} to {high:g} shows that there is no relevant effect, and one "
        "outside it that there is. One that crosses a limit is inconclusive: the data are too few "
        "to tell."
    )
    if any(row.adjusted for row in ratios):
        yield (
            "A search exaggerates the effects that it selects. Their verdicts rest on the "
            "intervals that allow for this."
        )
    if rejected:
        yield (
            "A relation that was not selected is shown as estimated in the recorded fit that holds "
            "it and is nearest to the final model."
        )
    if len(rejected) > MOST_REJECTED:
        yield (
            f"Of {len(rejected):,} such relations, the {MOST_REJECTED} with the smallest p in "
            "their last test are shown; covaria relevance gives all."
        )
    yield from _charts("forest", "Ratios to the reference", ratios, (low, high))
    yield ratio_table("Clinical relevance of the model", [row for row in ratios if row.selected])
    others = [row for row in ratios if not row.selected]
    table = ratio_table("Relations that were not selected", others)
    rows = [
        (*cells, (r.fit_id or "").rpartition("-")[2])
        for cells, r in zip(table.rows, others, strict=True)
    ]
    yield Table(table.title, (*table.header, "fit"), table.align + ">", rows)


def full_model_items(relevance: Relevance) -> Iterator[Item]:
    """Of a search that selected."""
    try:
        full = relevance.of_full_model()
    except Refusal as refusal:
        yield Caution(f"{refusal.cause}.")
        return
    own, ratios = full.final, list(full.ratios(full.selected))
    yield (
        "The model with all candidates at once, in one shape each, was fitted for this report. It "
        "selects nothing, so its intervals need no allowance for selection."
    )
    yield from map(Caution, inseparable(own.inputs.scope, own.attempt.relations))
    chosen, found = relevance.final.attempt.result.estimates, own.intervals
    rows = [
        (
            name,
            figure(chosen.get(name)),
            figure(found.estimates[name]),
            interval_text(*ends) if ends else "",
        )
        for relation in own.attempt.relations
        for name in own.attempt.structure.terms[relation].start
        for ends in [found.ends.get(name)]
    ]
    header = ("coefficient", "selected model", "full model", "its 95% CI")
    yield Table("Coefficients of the two models", header, "<>>>", rows)
    if ratios:
        yield from _charts("full-forest", "The full model's ratios", ratios, relevance.asked.band)
        yield ratio_table("Clinical relevance in the full model", ratios)


def _charts(
    name: str, what: str, ratios: Sequence[Ratio], band: tuple[float, float]
) -> Iterator[Chart]:
    caption = f"{what}, with 95% confidence intervals, against {band[0]:g} to {band[1]:g}."
    pages = _pages([list(group) for _, group in groupby(ratios, lambda r: r.relation)])
    return first_charts(name, caption, [partial(forest, some, band) for some in pages])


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
    ends = [
        x
        for r in ratios
        for x in (r.ratio, r.lower, r.upper, r.adjusted_lower, r.adjusted_upper)
        if x is not None
    ]
    left = min(band[0] / 1.1, max(min(ends, default=1) / 1.06, 1 / WIDEST))
    right = max(band[1] * 1.1, min(max(ends, default=1) * 1.06, WIDEST))
    axes.set(xscale="log", xlim=(left, right), xlabel="Ratio to the reference (log scale)")
    key: dict[str, Artist] = {}
    shaded = axes.axvspan(*band, color=BLUE, alpha=0.1, lw=0)
    axes.axvline(1, color=INK, lw=0.7)
    names = []
    for y, row in enumerate(ratios):
        first = not y or row.relation != ratios[y - 1].relation
        names.append(named(row) if first else "")
        if first and y:
            axes.axhline(y - 0.5, color="#d3d8dc", lw=0.5)
        apart = 0.18 * bool(row.adjusted)
        if row.ratio is not None:
            name, colour = ("In the model", BLUE) if row.selected else ("Not selected", GREY)
            key[name] = _mark(axes, y - apart, row.ratio, (row.lower, row.upper), colour)
        if row.adjusted:
            allowing = row.adjusted_lower, row.adjusted_upper
            key["Allowing for selection"] = _mark(axes, y + apart, row.adjusted, allowing, ORANGE)
    label_rows(axes, names)
    columns = {
        "Comparison": [label(compared(r), 30) for r in ratios],
        "Ratio (95% CI)": [ratio_text(r.ratio, r.lower, r.upper) or r.verdict for r in ratios],
    }
    _columns(axes, columns)
    far = [x for x in _TICKS if all(max(x / end, end / x) > (right / left) ** 0.06 for end in band)]
    axes.set_xticks(sorted(x for x in (*band, *far) if left <= x <= right))
    plain_ticks(axes.xaxis)
    entries = [(handle, name) for name, handle in key.items()]
    canvas.key([*entries, (shaded, f"{band[0]:g} to {band[1]:g}")])
    return canvas


def _mark(axes: Axes, y: float, ratio: float, ends: Sequence[float | None], colour: str) -> Artist:
    (left, right), (lower, upper) = axes.get_xlim(), (ratio if end is None else end for end in ends)
    axes.plot([max(lower, left), min(upper, right)], [y, y], color=colour)
    for beyond, x, arrow in ((lower < left, left, "<"), (upper > right, right, ">")):
        if beyond:
            axes.plot(x, y, arrow, color=colour, clip_on=False)
    marker, face = "o" if colour == ORANGE else "s", "white" if colour == GREY else colour
    return axes.plot(ratio, y, marker, color=colour, mfc=face, ms=4)[0]


def _columns(axes: Axes, columns: dict[str, list[str]]) -> None:
    """Text to the right of the plot, under headings."""
    offset, place = 10.0, axes.get_yaxis_transform()
    for title, texts in columns.items():
        for y, text in enumerate([title, *texts], -1):
            look = {"weight": "bold" if y < 0 else "normal", "size": 7.5, "va": "center"}
            axes.annotate(text, (1, y), (offset, 0), place, "offset points", None, False, **look)
        offset += 10 + 3.9 * max(map(len, (title, *texts)))
