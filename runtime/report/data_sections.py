"""What a report says of the data, with or without a fit."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from covaria.compiler.model.families import family_of, has_error_model
from covaria.runtime.analysis.doses import (
    dose_groups,
    follows_repeats,
    largest_doses,
    period_starts,
)
from covaria.runtime.analysis.panels import AFTER_DOSE, TIME
from covaria.runtime.analysis.subjects import subject_covariates
from covaria.runtime.data.table import Flags
from covaria.runtime.display import Table, counted, figure
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.report.data_charts import Across, Profiles, pairs, profiles
from covaria.runtime.report.labels import Labels
from covaria.runtime.report.page import Chart, Item, numbered
from covaria.runtime.results.vpc import shown_name
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.search.covariates import Summary

MOST_PAIRED = 6
_MEASURED = ("continuous", "count")


def data_items(inputs: Inputs) -> Iterator[Item]:
    yield Table("", (), "<<", [line for line in inputs.summary() if line[0] != "covariate"])
    yield from _profiles(inputs)
    covariates, labels = subject_covariates(inputs), Labels(inputs)
    rows = [(labels.column(s.name, most=80), _spread(s), f"{s.missing:,}") for s in covariates]
    title = "Covariates over subjects: the median and range, or the subjects at each level"
    yield Table(title, ("covariate", "values", "subjects without a value"), "<<>", rows)
    if measured := [summary for summary in covariates if not summary.factor]:
        first = f"first {MOST_PAIRED} " * (len(measured) > MOST_PAIRED)
        caption = f"The {first}continuous covariates over subjects, and their correlations."
        values = {labels.column(s.name, most=14): s.by_subject for s in measured[:MOST_PAIRED]}
        yield Chart("covariates", caption, partial(pairs, values))


def measured_endpoints(inputs: Inputs) -> Iterator[tuple[int, str, Flags]]:
    """The number, name and scored rows of each whose DV is a measurement or a count."""
    events = inputs.problem.table.events
    for number, endpoint in enumerate(inputs.spec.model.endpoints):
        rows = events["scored"] & (events["endpoint"] == number)
        if rows.any() and (has_error_model(endpoint) or family_of(endpoint).scale in _MEASURED):
            yield number, endpoint.name, rows


def _profiles(inputs: Inputs) -> Iterator[Chart]:
    table, labels, since = (
        inputs.problem.table,
        Labels(inputs),
        Predictor(inputs.problem, (), {}).time_after_dose(),
    )
    time, repeated = table.events["time"], follows_repeats(table, since)
    dosed_at, starts = np.nan_to_num(time - since), period_starts(table)
    new_dose = ~np.isclose(dosed_at, np.roll(dosed_at, 1), rtol=1e-9)
    for number, name, rows in measured_endpoints(inputs):
        events, groups = table.events[rows], dose_groups(largest_doses(table)[rows])
        found = Profiles(events["dv"], events["censored"] != 0, groups)
        axes = [Across(labels.axis(TIME), time[rows], starts.cumsum()[rows])]
        if repeated[rows].any():
            lines = (starts | new_dose).cumsum()[rows]
            axes.append(Across(labels.axis(AFTER_DOSE), since[rows], lines))
        caption = (
            f"The {counted(len(events), 'observation')} of {shown_name(name)}, joined by subject."
            + " Colours mark each subject's largest dose." * (len(groups) > 1)
        )
        draw = partial(profiles, found, axes, labels.endpoint(name))
        yield Chart(numbered("observations", number), caption, draw)


def _spread(summary: Summary) -> str:
    if summary.factor:
        total = summary.by_subject.size
        counts = summary.counts.items()
        return "; ".join(f"{level}: {n:,} ({100 * n / total:.0f}%)" for level, n in counts)
    low, middle, high = (figure(x, 3) for x in np.nanpercentile(summary.by_subject, (0, 50, 100)))
    return f"{middle} ({low} to {high})"
