"""What a report says of a fitted model: its data, estimates and diagnostics."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.symbolic.notation import MATHML
from covaria.compiler.symbolic.typeset import typeset
from covaria.runtime.analysis import vpc
from covaria.runtime.analysis.subjects import by_misfit, subject_covariates
from covaria.runtime.analysis.trends import explained
from covaria.runtime.data.summary import summarise
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.display import Table, counted, figure
from covaria.runtime.estimate.diagnostics import residuals
from covaria.runtime.estimate.predictions import PredictionError
from covaria.runtime.report import fit_charts
from covaria.runtime.report.canvas import batches
from covaria.runtime.report.page import Caution, Chart, Equations, Heading, Item, numbered
from covaria.runtime.results.fit import FittedModel
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.search.covariates import Summary

MOST_SUBJECTS, SUBJECTS_IN_FIGURE = 70, 35
MOST_COVARIATES, MOST_ETAS, ETAS_IN_FIGURE = 12, 12, 5
HIGH_SHRINKAGE = 30
_TITLES = {
    "parameter": "Fixed effects and residual error. An interval is of the back-transformed value, "
    "where there is one",
    "eta": "Random effects. An interval is of the between-subject variability (BSV); shrinkage is "
    "on the SD scale",
}


class CheckOptions(NamedTuple):
    corrected: bool = False
    after_dose: bool = False


def data_items(inputs: Inputs) -> Iterator[Item]:
    lines = summarise(inputs.dataset, inputs.spec.model)
    lines += [("left out", f"{len(r.lines):,} ({r.reason})") for r in inputs.uninformative]
    yield Table("", (), "<<", [line for line in lines if line[0] != "covariate"])
    yield _covariate_table(subject_covariates(inputs))


def _covariate_table(summaries: list[Summary]) -> Table:
    rows = [(summary.name, _spread(summary), f"{summary.missing:,}") for summary in summaries]
    title = "Covariates over subjects: the median and range, or the subjects at each level"
    return Table(title, ("covariate", "values", "subjects without a value"), "<<>", rows)


def _spread(summary: Summary) -> str:
    if summary.factor:
        total = summary.by_subject.size
        counts = summary.counts.items()
        return "; ".join(f"{level}: {n:,} ({100 * n / total:.0f}%)" for level, n in counts)
    low, middle, high = (figure(x, 3) for x in np.nanpercentile(summary.by_subject, (0, 50, 100)))
    return f"{middle} ({low} to {high})"


def estimate_items(model: FittedModel) -> Iterator[Item]:
    """The command's own tables, with a title each."""
    for part in FittedModel.parts(model):
        if isinstance(part, Table):
            yield part._replace(title=_TITLES.get(next(iter(part.header), ""), part.title))
        else:
            yield part.replace("   ", "; ") if isinstance(part, str) else part


def equation_items(model: Model) -> Iterator[Item]:
    for heading, lines in typeset(model, MATHML).items():
        yield f"{heading}:"
        yield Equations(lines)
    yield (
        "A condition in square brackets is 1 where it holds, and otherwise 0. The log-likelihood "
        "is that of one observation that is not censored, given the subject's etas."
    )


def diagnostics(final: Fitted, base: Fitted | None, options: CheckOptions) -> Iterator[Item]:
    try:
        columns = residuals(final.inputs.problem, final.attempt.job, final.attempt.result)
        yield Heading("Goodness of fit")
        yield from _goodness(final, columns)
        yield Heading("Visual predictive check")
        yield from _checks(final, options)
        yield Heading("Etas against covariates")
        covariates = subject_covariates(final.inputs)
        if base:
            yield from _etas(base, covariates, "base-etas", "the base model")
        yield from _etas(final, covariates, "etas", "the final model" if base else "the model")
        yield Heading("Individual fits")
        yield from _individuals(final, columns["IWRES"])
    except PredictionError as error:
        yield Caution(f"The other diagnostics cannot be drawn: {error}.")


def _endpoints(fitted: Fitted) -> Iterator[tuple[int, str, Flags]]:
    """The number, name and scored rows of each that has any."""
    events = fitted.inputs.problem.table.events
    for number, endpoint in enumerate(fitted.model.endpoints):
        if (rows := events["scored"] & (events["endpoint"] == number)).any():
            yield number, endpoint.name.replace("linCmt()", "concentration"), rows


def _goodness(fitted: Fitted, found: Mapping[str, Floats]) -> Iterator[Item]:
    events = fitted.inputs.problem.table.events
    columns = {"TIME": events["time"], "DV": events["dv"], **found}
    for number, name, rows in _endpoints(fitted):
        measured = rows & (events["censored"] == 0)
        censored = int(rows.sum() - measured.sum())
        caption = (
            f"Goodness of fit of {name}: {counted(int(measured.sum()), 'observation')}"
            f"{f', without {censored:,} that are censored' * bool(censored)}. Black lines mark "
            "identity or zero, and orange ones a local regression. IWRES and CWRES are individual "
            "and conditional weighted residuals; NPDE, normalised prediction distribution errors."
        )
        shown = {key: values[measured] for key, values in columns.items()}
        draw = partial(fit_charts.goodness_of_fit, shown)
        yield Chart(numbered("goodness-of-fit", number), caption, draw)


def _checks(fitted: Fitted, options: CheckOptions) -> Iterator[Item]:
    table, trials = fitted.inputs.problem.table, vpc.simulated_trials(fitted)
    scored = table.events["scored"]
    events = table.events[scored]
    x = vpc.time_after_dose(fitted)[scored] if options.after_dose else events["time"]
    if trials.failed:
        yield Caution(f"{counted(trials.failed, 'simulated trial')} failed, and took no part.")
    for number, name, rows in _endpoints(fitted):
        correction = None
        if options.corrected:
            correction = vpc.correction_of(fitted.model, number, trials.pred[rows[scored]])
        usable = np.isfinite(x) & (trials.pred > 0 if correction == "ratio" else True)
        if lost := int((rows[scored] & ~usable).sum()):
            why = ["before any dose"] * options.after_dose
            why += ["without a positive prediction to correct by"] * (correction == "ratio")
            yield f"Left out: {counted(lost, 'observation')} of {name} {' or '.join(why)}."
        if not (shown := rows[scored] & usable).any():
            continue
        check = vpc.check(x, events["dv"], events["censored"], trials, shown, correction)
        kind = "Prediction-corrected visual" if options.corrected else "Visual"
        caption = (
            f"{kind} predictive check of {name}. Lines join the observed 5th, 50th and 95th "
            f"percentiles in {counted(check.centres.size, 'bin')}, at each bin's median time. "
            f"Bands hold 95% of those percentiles in {len(trials.dv):,} simulated trials."
        )
        if limits := [figure(limit, 3) for limit in check.limits if np.isfinite(limit)]:
            caption += f" Data and trials alike are censored at {' and '.join(limits)}."
        across = "Time after dose" if options.after_dose else "Time"
        up = name + ", prediction-corrected" * options.corrected
        draw = partial(fit_charts.predictive_check, check, across, up)
        yield Chart(numbered("vpc", number), caption, draw)


def _etas(fitted: Fitted, covariates: Sequence[Summary], name: str, whose: str) -> Iterator[Item]:
    found = fitted.individuals
    names = [eta for block in fitted.model.omegas if not block.occasion for eta in block.etas]
    etas = {eta: found.etas[eta] for eta in names if np.ptp(found.etas[eta]) > 0}
    if not etas or not covariates:
        lacking = "no covariate differs" if etas else f"{whose} has no eta that differs"
        yield f"There is nothing to draw: {lacking} between subjects."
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
        )
        if high := [eta for eta in some if found.shrinkage.get(eta, 0) > HIGH_SHRINKAGE]:
            caption += f" Shrinkage over {HIGH_SHRINKAGE}% can hide a trend in {', '.join(high)}."
        draw = partial(fit_charts.etas_by_covariate, {eta: etas[eta] for eta in some}, columns)
        yield Chart(numbered(name, number), caption, draw)


def _spanning(ranked: Integers) -> list[int]:
    if ranked.size <= MOST_SUBJECTS:
        return sorted(ranked.tolist())
    return [*ranked[np.linspace(0, ranked.size - 1, SUBJECTS_IN_FIGURE).astype(int)].tolist()]


def _individuals(fitted: Fitted, iwres: Floats) -> Iterator[Item]:
    count = 0
    for endpoint, name, rows in _endpoints(fitted):
        ranked = by_misfit(fitted.inputs.problem.table, rows, iwres)
        subjects, total = _spanning(ranked), ranked.size
        caption = f"Individual fits of {name}."
        if len(subjects) < total:
            caption += (
                f" {len(subjects)} of {total:,} subjects are shown, evenly spaced by their mean "
                "squared IWRES from the best fit to the worst."
            )
        for some in batches(subjects, SUBJECTS_IN_FIGURE):
            draw = partial(fit_charts.individual_fits, fitted, some, endpoint, name)
            yield Chart(numbered("individual-fits", count), caption, draw)
            count += 1
