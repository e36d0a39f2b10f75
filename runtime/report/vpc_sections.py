"""A visual predictive check in a report: the one that every fit gets, and those that were run."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isfinite

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.runtime.analysis.panels import Plan, Settings, planned
from covaria.runtime.analysis.statistics import SURVIVAL, Panel, is_percentile
from covaria.runtime.analysis.vpc import EndpointBins, batch_size, compared, simulated
from covaria.runtime.display import figure
from covaria.runtime.report.canvas import batches
from covaria.runtime.report.contents import Contents, source
from covaria.runtime.report.labels import Labels
from covaria.runtime.report.page import Caution, Chart, Item, Section, numbered, section
from covaria.runtime.report.vpc_charts import predictive_check, views
from covaria.runtime.results.vpc import COMPARISONS, VpcTables, tables, verdict, what
from covaria.runtime.runs.fitted import Fitted

TRIALS, FEWEST_TRIALS, MOST_VALUES = 500, 100, 20_000_000
VIEWS_IN_FIGURE = 8


def default_charts(fitted: Fitted, settings: Settings) -> Iterator[Item]:
    try:
        plan, problem = planned(fitted, settings), fitted.inputs.problem
    except Refusal as refusal:
        yield f"There is none: {refusal.cause}."
        return
    if not plan.panels:
        yield "There is none: no observation follows a dose or has a prediction above 0."
        return
    count = min(TRIALS, max(FEWEST_TRIALS, MOST_VALUES // problem.table.n_observations))
    size, rng = batch_size(plan, count), np.random.default_rng(problem.control.seed)
    sizes = [min(size, count - done) for done in range(0, count, size)]
    trials = [trial for n in sizes for trial in simulated(fitted.attempt, plan, n, rng)]
    yield from _charts(fitted, plan, compared(fitted, plan, trials, count), "vpc")


def recorded_charts(run: VpcTables, fitted: Fitted, name: str) -> Iterator[Item]:
    """The lines and bands are as they were recorded. The observations come from the data."""
    plan = planned(fitted, Settings.of(run.stored.options))
    return _charts(fitted, plan, run.stored[COMPARISONS], name)


def of_vpc(run: VpcTables, contents: Contents) -> Iterator[Section]:
    items: list[Item] = [*run.findings()]
    if contents.fitted:
        items = [*recorded_charts(run, contents.fitted, f"vpc-run-{run.run}")]
        items += [table for comparison in run.stored[COMPARISONS] for table in tables(comparison)]
    yield from section(run.title, [*items, source(run)])


def _charts(
    fitted: Fitted, plan: Plan, comparisons: Sequence[EndpointBins], name: str
) -> Iterator[Item]:
    labels, dv, count = Labels(fitted.inputs), fitted.inputs.problem.table.events["dv"], 0
    for check, comparison in zip(plan.checks, comparisons, strict=False):
        yield (Caution if comparison.failed else str)(" ".join(verdict(comparison)))
        binned = [panel for panel in check.panels if isinstance(panel, Panel)]
        dots = {panel.stratum: (panel.x, panel.compared(dv[panel.rows])) for panel in binned}
        across = labels.axis(comparison.x, comparison.endpoint)
        up = labels.endpoint(comparison.endpoint) + ", corrected" * bool(comparison.correction)
        for some in batches(views(comparison.bins, dots), VIEWS_IN_FIGURE):
            draw = partial(predictive_check, some, across, up)
            yield Chart(numbered(name, count), _caption(comparison, binned), draw)
            count += 1


def _caption(comparison: EndpointBins, binned: Sequence[Panel]) -> str:
    names = dict.fromkeys(row.statistic for row in comparison.bins)
    shown = "values at the median of each bin"
    if percentiles := [name[1:] for name in names if is_percentile(name)]:
        shown = f"percentiles ({', '.join(percentiles)}) at the median of each bin"
    elif SURVIVAL in names:
        shown = "Kaplan-Meier estimates of the share without a first event"
    caption = (
        f"{what(comparison)}. Lines join the observed {shown}. Bands hold 95% of those in "
        f"{comparison.trials:,} simulated trials."
    )
    if limits := sorted({x for panel in binned for x in panel.limits if isfinite(x)}):
        at = " and ".join(figure(limit, 3) for limit in limits)
        caption += f" Data and trials alike are censored at {at}."
    return caption
