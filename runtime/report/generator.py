"""What a report says of a study's generator: what it produced, beside its targets."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from covaria.runtime.display import Table, counted, figure
from covaria.runtime.estimate.job import Z_95
from covaria.runtime.report.canvas import INK, ORANGE, Canvas, grid, points
from covaria.runtime.report.intervals import label_rows
from covaria.runtime.report.page import Caution, Chart, Item
from covaria.runtime.study.summaries import Diagnostic

MOST_CHECKS = 60


def generator_items(every: Sequence[Diagnostic]) -> Iterator[Item]:
    checks = [row for row in every if row.target is not None]
    flagged = [row for row in checks if row.flagged]
    sentence = (
        f"{len(flagged) or 'None'} of {counted(len(checks), 'check')} of the simulated "
        "covariates, etas and concentrations differed from its target by more than chance."
    )
    yield Caution(sentence) if flagged else sentence
    yield _checks("Checks that were flagged", flagged)
    if judged := [row for row in checks if row.se]:
        caption = (
            "Each check's distance from its target, in standard errors, over all scenarios. "
            "From a sound generator about 95% lie between the dashed lines."
        )
        yield Chart("generator", caption, partial(_distances, judged))
    whole = len(every) <= MOST_CHECKS
    shown = every if whole else [row for row in every if row.scenario == 1]
    yield _checks("What the generator produced" + " in scenario 1" * (not whole), shown)


def _checks(title: str, checks: Sequence[Diagnostic]) -> Table:
    rows = [
        (
            *(str(row.scenario), row.quantity, row.name),
            *(figure(row.value), figure(row.target), figure(row.se, 2)),
            f"{row.n:,}",
        )
        for row in checks
    ]
    header = ("scenario", "quantity", "of", "value", "target", "SE", "n")
    return Table(title, header, "<<<>>>>", rows)


def _distances(checks: Sequence[Diagnostic]) -> Canvas:
    quantities = list(dict.fromkeys(row.quantity for row in checks))
    canvas, (axes,) = grid(1, 1, 0.35 * len(quantities) + 0.5)
    value, target, se = np.array([(row.value, row.target, row.se) for row in checks]).T
    z = (value - target) / se
    y = np.array([quantities.index(row.quantity) for row in checks], dtype=float)
    y += np.random.default_rng(0).uniform(-0.25, 0.25, y.size)
    flagged = np.array([row.flagged for row in checks])
    points(axes, z[~flagged], y[~flagged])
    axes.plot(z[flagged], y[flagged], "x", color=ORANGE)
    for x, dashes in ((-Z_95, "--"), (0, "-"), (Z_95, "--")):
        axes.axvline(x, color=INK, lw=0.7, ls=dashes)
    label_rows(axes, [quantity.capitalize() for quantity in quantities])
    reach = 1.05 * np.abs(z).max(initial=4)
    axes.set(xlabel="(Value - target) / SE", xlim=(-reach, reach))
    return canvas
