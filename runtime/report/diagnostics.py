"""A report's diagnostics of a fitted model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from covaria.runtime.analysis.doses import follows_repeats
from covaria.runtime.analysis.panels import AFTER_DOSE, TIME
from covaria.runtime.analysis.subjects import by_misfit, subject_covariates
from covaria.runtime.analysis.trends import explained
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.display import counted
from covaria.runtime.estimate.diagnostics import residuals
from covaria.runtime.estimate.predictions import PredictionError, Predictor
from covaria.runtime.report import fit_charts
from covaria.runtime.report.canvas import batches, label, spans
from covaria.runtime.report.contents import DiagnosticOptions
from covaria.runtime.report.data_charts import pairs
from covaria.runtime.report.data_sections import measured_endpoints
from covaria.runtime.report.labels import Labels
from covaria.runtime.report.page import Caution, Chart, Heading, Item, numbered
from covaria.runtime.report.vpc_sections import default_charts
from covaria.runtime.results.vpc import shown_name
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.search.covariates import Summary

MOST_SUBJECTS, SUBJECTS_IN_FIGURE = 70, 35
MOST_COVARIATES, MOST_ETAS, ETAS_IN_FIGURE, MOST_PAIRED = 12, 12, 5, 8
HIGH_SHRINKAGE = 30


def diagnostics(final: Fitted, base: Fitted | None, wanted: DiagnosticOptions) -> Iterator[Item]:
    try:
        columns = residuals(final.inputs.problem, final.attempt.job, final.attempt.result)
        yield from _headed("Goodness of fit", _goodness(final, columns))
        yield Heading("Visual predictive check")
        yield from default_charts(final, wanted.check)
        yield Heading("Etas")
        yield from _distributions(final)
        covariates = subject_covariates(final.inputs)
        if base:
            yield from _trends(base, covariates, "base-etas", "the base model")
        yield from _trends(final, covariates, "etas", "the final model" if base else "the model")
        fits = _individuals(final, columns["IWRES"], wanted.all_subjects)
        yield from _headed("Individual fits", fits)
    except PredictionError as error:
        yield Caution(f"The other diagnostics cannot be drawn: {error}.")


def _headed(heading: str, items: Iterable[Item]) -> list[Item]:
    found = [*items]
    return [Heading(heading), *found] if found else []


def _measured(fitted: Fitted, iwres: Floats) -> Iterator[tuple[int, str, Flags]]:
    for number, name, rows in measured_endpoints(fitted.inputs):
        if fitted.model.endpoints[number].when:  # Where it holds, DV is no measurement.
            rows = rows & np.isfinite(iwres)
        if rows.any():
            yield number, name, rows


def _goodness(fitted: Fitted, found: Mapping[str, Floats]) -> Iterator[Item]:
    table, labels = fitted.inputs.problem.table, Labels(fitted.inputs)
    predictor = Predictor(
        fitted.inputs.problem, fitted.attempt.job.effects, fitted.attempt.result.estimates
    )
    since, measured = predictor.time_after_dose(), table.events["censored"] == 0
    columns = {"TIME": table.events["time"], "DV": np.where(measured, table.events["dv"], np.nan)}
    repeated = follows_repeats(table, since)
    texts = {"PRED": "Population prediction", "IPRED": "Individual prediction", "DV": "Observation"}
    for number, name, rows in _measured(fitted, found["IWRES"]):
        censored = int((rows & ~measured).sum())
        caption = (
            f"Goodness of fit of {shown_name(name)}: "
            f"{counted(int(rows.sum()) - censored, 'observation')}"
            f"{f', and in the NPDE {censored:,} that are censored' * bool(censored)}. Black lines "
            "mark identity or zero, and orange ones a local regression. IWRES and CWRES are "
            "individual and conditional weighted residuals; NPDE, normalised prediction "
            "distribution errors."
        )
        after_dose = {"TAD": since} if repeated[rows].any() else {}
        shown = {key: values[rows] for key, values in {**columns, **after_dose, **found}.items()}
        names = {key: labels.endpoint(name, text) for key, text in texts.items()}
        names |= {"TIME": labels.axis(TIME), "TAD": labels.axis(AFTER_DOSE)}
        draw = partial(fit_charts.goodness_of_fit, shown, names)
        yield Chart(numbered("goodness-of-fit", number), caption, draw)


def _etas(fitted: Fitted) -> dict[str, Floats]:
    """Those that differ between subjects."""
    found = fitted.individuals.etas
    names = [eta for block in fitted.model.omegas if not block.occasion for eta in block.etas]
    return {eta: found[eta] for eta in names if np.ptp(found[eta]) > 0}


def _distributions(fitted: Fitted) -> Iterator[Chart]:
    if etas := _etas(fitted):
        first = f"first {MOST_PAIRED} " * (len(etas) > MOST_PAIRED)
        caption = (
            f"Histograms and pairs of the {first}etas, with their correlations over subjects. "
            "Shrinkage narrows them, and can hide or feign a correlation."
        )
        shown = {label(eta, 12): values for eta, values in [*etas.items()][:MOST_PAIRED]}
        yield Chart("eta-pairs", caption, partial(pairs, shown))


def _trends(fitted: Fitted, covariates: Sequence[Summary], name: str, whose: str) -> Iterator[Item]:
    etas, shrinkage = _etas(fitted), fitted.individuals.shrinkage
    if not etas or not covariates:
        lacking = "no covariate differs" if etas else f"{whose} has no eta that differs"
        yield f"No eta can be drawn against a covariate: {lacking} between subjects."
        return
    if len(etas) > MOST_ETAS:
        yield f"The first {MOST_ETAS} of the {len(etas)} etas of {whose} are shown."
        etas = dict([*etas.items()][:MOST_ETAS])
    if len(covariates) > MOST_COVARIATES:
        yield (
            f"Of {len(covariates):,} covariates, the {MOST_COVARIATES} that explain most of an eta "
            f"of {whose} are shown."
        )
        covariates = sorted(covariates, key=lambda s: -max(explained(s, y) for y in etas.values()))
        covariates = covariates[:MOST_COVARIATES]
    pages = [(e, c) for e in batches([*etas], ETAS_IN_FIGURE) for c in batches(covariates, 4)]
    for number, (some, columns) in enumerate(pages):
        caption = (
            f"Etas of {whose} against covariates, with a local regression, or the median and "
            "quartiles of each level."
        ) + "".join(_letters(s, fit_charts.ticks(s, len(some), len(columns))) for s in columns)
        if high := [eta for eta in some if shrinkage.get(eta, 0) > HIGH_SHRINKAGE]:
            caption += f" Shrinkage over {HIGH_SHRINKAGE}% can hide a trend in {', '.join(high)}."
        shown = {eta: etas[eta] for eta in some}
        draw = partial(fit_charts.etas_by_covariate, shown, columns, Labels(fitted.inputs))
        yield Chart(numbered(name, number), caption, draw)


def _letters(summary: Summary, ticks: Mapping[str, str]) -> str:
    if all(tick.split() == label(level, 200).split() for level, tick in ticks.items()):
        return ""
    return f" {summary.name}: {'; '.join(f'{tick}, {level}' for level, tick in ticks.items())}."


def _spanning(ranked: Integers, all_subjects: bool) -> list[int]:
    if all_subjects or ranked.size <= MOST_SUBJECTS:
        return sorted(ranked.tolist())
    return [*ranked[np.linspace(0, ranked.size - 1, SUBJECTS_IN_FIGURE).astype(int)].tolist()]


def _individuals(fitted: Fitted, iwres: Floats, all_subjects: bool) -> Iterator[Item]:
    table, labels, count = fitted.inputs.problem.table, Labels(fitted.inputs), 0
    for endpoint, name, rows in _measured(fitted, iwres):
        ranked = by_misfit(table, rows, iwres)
        subjects, total = _spanning(ranked, all_subjects), ranked.size
        caption = f"Individual fits of {shown_name(name)}."
        if len(subjects) < total:
            caption += (
                f" {len(subjects)} of {total:,} subjects are shown, evenly spaced by their mean "
                "squared IWRES from the best fit to the worst."
            )
        log = spans(table.events["dv"][rows], fit_charts.DECADES)
        axes = labels.axis(TIME), labels.endpoint(name), log
        for some in batches(subjects, SUBJECTS_IN_FIGURE):
            draw = partial(fit_charts.individual_fits, fitted, some, endpoint, *axes)
            yield Chart(numbered("individual-fits", count), caption, draw)
            count += 1
