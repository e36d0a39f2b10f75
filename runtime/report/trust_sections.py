"""What a report says of a search's calibrations and bootstraps."""

from collections.abc import Iterator, Mapping
from math import nan

from covaria.registry.records import Metric, Scenario, Setup
from covaria.runtime.display import Table, counted
from covaria.runtime.report.contents import Contents
from covaria.runtime.report.intervals import (
    PERCENT,
    Mark,
    Scale,
    interval_charts,
    mean_mark,
    rate_mark,
)
from covaria.runtime.report.page import Item, Section
from covaria.runtime.results.bootstrap import INTERVALS, BootstrapRun
from covaria.runtime.results.calibrate import FINAL, CalibrationRun
from covaria.runtime.results.metrics import SELECTED, MetricsRun
from covaria.runtime.study.summaries import PROCEDURE

MOST_RELATIONS = 30
_TITLES = {
    "found again": "Relations of the final model that the search found again",
    "in the run's model": "Inclusion in the bootstrap",
    "in any shape or level": "Inclusion of each parameter and covariate",
    "frequency": "The most frequent models",
}
"""For the command's tables that have none, by one of their columns."""
_INTERVALS = ("Naive", "With selection")


def of_calibration(run: CalibrationRun, _: Contents) -> Iterator[Section]:
    yield Section(run.title, [*_calibration(run, run.title.split()[-1].lower())])


def of_bootstrap(run: BootstrapRun, _: Contents) -> Iterator[Section]:
    yield Section(run.title, [*_bootstrap(run)])


def _calibration(run: CalibrationRun, name: str) -> Iterator[Item]:
    yield from _findings(run)
    rates = _highest(run.by_relation(run.stricter.scenario, PROCEDURE, "false_inclusion"))
    rows = ["Any (family-wise)", *(str(row.relation) for row in rates)]
    marks = {
        null.label.capitalize(): [
            rate_mark(run.any_false(null)),
            *(rate_mark(run.metric(null.scenario, PROCEDURE, r.metric, r.relation)) for r in rates),
        ]
        for null in run.nulls
    }
    caption = (
        "False inclusion where no candidate has an effect, with 95% Monte Carlo intervals. The "
        "dashed line is the target for the family-wise rate."
    )
    scale = Scale(PERCENT.name, 100 * run.target)
    yield from interval_charts(f"{name}-false-inclusion", caption, rows, {"": marks}, scale)
    kinds = {"Without selection": (None, "true_model"), "If selected": (PROCEDURE, "selected")}
    panels = {
        str(effect): {
            "": [mean_mark(run.metric(FINAL, p, f"bias_{k}", effect)) for p, k in kinds.values()]
        }
        for effect in run.by_relation(FINAL, PROCEDURE, "bias_selected")
    }
    caption = "Bias of coefficients in data from the final model, with 95% Monte Carlo intervals."
    yield from interval_charts(f"{name}-bias", caption, [*kinds], panels, Scale("Bias", 0))


def _bootstrap(run: BootstrapRun) -> Iterator[Item]:
    yield from _findings(run)
    rates, selected = _highest(run.by_relation(1, PROCEDURE, "inclusion")), run.stored[SELECTED]
    rows = [f"{row.relation}{' *' * (row.relation in selected)}" for row in rates]
    caption = (
        "The relations that were most often selected on resampled subjects, with 95% Monte Carlo "
        "intervals. A star marks those of the final model."
    )
    inclusion = {"": {"": [*map(rate_mark, rates)]}}
    yield from interval_charts("bootstrap-inclusion", caption, rows, inclusion, PERCENT)
    panels = {
        entry.name: {
            "": [
                _mark(entry.estimate, entry.naive_lower, entry.naive_upper),
                _mark(entry.median, entry.lower, entry.upper),
            ]
        }
        for entry in run.stored[INTERVALS]
        if entry.relation in selected
    }
    caption = (
        "95% intervals of the final model's coefficients: about the estimate, as if that model "
        "had been given, and about the median of all replicates."
    )
    scale = Scale("Coefficient", 0)
    yield from interval_charts("bootstrap-intervals", caption, [*_INTERVALS], panels, scale)


def failed_count(row: Metric) -> int:
    return round((row.value or 0) * (row.n or 0))


def _findings(run: MetricsRun) -> Iterator[Item]:
    for part in run.findings():
        if isinstance(part, Table) and not part.title:
            part = part._replace(title=next((_TITLES[c] for c in part.header if c in _TITLES), ""))
        yield part
    strata = ", ".join(run.stored.options.get("strata", ()))
    failures = [
        f"{failed_count(row):,} of {counted(row.n or 0, 'replicate')} ({scenario.label})"
        for scenario in run.stored.rows(Scenario)
        for row in [run.metric(scenario.scenario, PROCEDURE, "failure")]
    ]
    yield (
        f"Failed: {'; '.join(failures)}. These results are those of run {run.run}, with seed "
        f"{run.stored.rows(Setup)[0].seed}{f' and strata of {strata}' * bool(strata)}."
    )


def _highest(rates: Mapping[str | None, Metric]) -> list[Metric]:
    return sorted(rates.values(), key=lambda row: -(row.value or 0))[:MOST_RELATIONS]


def _mark(*values: float | None) -> Mark:
    return Mark(*(nan if value is None else value for value in values))
