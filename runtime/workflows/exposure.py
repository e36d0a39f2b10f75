"""AUC, Cmax and Ctrough from a run's final model: of its subjects, or under new regimens."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from math import inf, isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.settings.data import ROW_CMT
from covaria.compiler.spec import spec_source
from covaria.compiler.study.population import Resampled
from covaria.compiler.study.regimens import read_regimens
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Expr
from covaria.runtime.analysis.cohorts import cohort, curve_of, windows, with_columns
from covaria.runtime.analysis.exposure_groups import Group, Question, groups, with_intervals
from covaria.runtime.analysis.exposures import Exposed, NewSubjects, exposed
from covaria.runtime.analysis.plausible import drawn_values
from covaria.runtime.display import counted, frame
from covaria.runtime.estimate.exposure import METRICS, Exposer
from covaria.runtime.estimate.job import Uncertainty
from covaria.runtime.results.exposure import (
    NOTES,
    QUANTITY,
    SIMULATED_GROUPS,
    SUBJECT_GROUPS,
    SUBJECT_NOTES,
    SUBJECTS,
    ExposureTables,
    Subject,
)
from covaria.runtime.runs.examination import Examination, check_output, examining, request_about
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.runs.outputs import Rows, output_path
from covaria.runtime.runs.request import Request, Running, several
from covaria.runtime.runs.study_inputs import resampled_columns
from covaria.runtime.study.population import Columns
from covaria.runtime.workflows.final import examined_model

if TYPE_CHECKING:
    from pandas import DataFrame

USUAL_SUBJECTS, MOST_SUBJECTS = 1000, 1_000_000
FEWEST_DRAWS, MOST_DRAWS = 20, 100_000


class ExposureRun(ExposureTables):
    @cached_property
    def subjects(self) -> "DataFrame":
        """Each subject's window and exposure. Simulated ones are made again from the seed."""
        header, rows = self.saved_rows()
        return frame(rows, header)

    def saved_rows(self) -> Rows:
        if not self.simulated:
            return Subject._fields, self.stored[SUBJECTS]
        fitted = examined_model(self.stored).fitted
        new = _new_subjects(Request.recalled(self.stored), fitted)
        first = next(found := new.exposed(fitted.attempt.result.estimates))
        header = ("regimen", *Subject._fields, *(c.name for c in first.covariates.values()))
        return header, (
            row for one in chain([first], found) for row in _rows(one, [*first.covariates])
        )


def exposure(
    run: AnyRun = "last",
    out: File | None = None,
    *,
    design: File | None = None,
    subjects: int | None = None,
    uncertainty: int = 0,
    by: str | Sequence[str] = (),
    target: str | Sequence[str] = (),
    of: str | None = None,
    window: Sequence[float] | None = None,
    seed: int | None = None,
    **running: Unpack[Running],
) -> ExposureRun:
    """Of the run's own subjects, unless `design`, `subjects` or `uncertainty` asks for new ones.

    `design` is a path or text with `design`, `population` and `scenarios` blocks. `uncertainty` is
    a number of draws of the parameters. `out` takes each subject's row, as CSV.
    """
    if subjects is not None and not 1 <= subjects <= MOST_SUBJECTS:
        raise Refusal(f"subjects is {subjects}", f"Give 1 to {MOST_SUBJECTS:,}.")
    if uncertainty and not FEWEST_DRAWS <= uncertainty <= MOST_DRAWS:
        remedy = f"Give the number of draws, from {FEWEST_DRAWS} to {MOST_DRAWS:,}; 500 is usual."
        raise Refusal(f"uncertainty is {uncertainty}", remedy)
    if window is not None and not (len(window) == 2 and -inf < window[0] < window[1]):
        raise Refusal("the window is no span of time", "Give its start and a later end: 0 24.")
    is_text = isinstance(design, str) and "({" in design.replace(" ", "")
    file = "design" if is_text or design is None else Path(design).resolve().as_posix()
    options: dict[str, Any] = {
        "own": design is None and subjects is None and not uncertainty,
        "design": "" if design is None else str(design) if is_text else spec_source(Path(design)),
        "file": Path(file).resolve().as_posix(),
        "by": several(by),
        "targets": several(target),
        "window": None if window is None else [float(x) if isfinite(x) else None for x in window],
    }
    path = out and output_path(out, None if is_text else design)
    options |= {"subjects": subjects, "uncertainty": uncertainty, "of": of, "seed": seed}
    request = request_about(run, running, **options)
    check_output(path, request)
    result = perform(request)
    result.write(path, None)
    return result


def perform(request: Request) -> ExposureRun:
    with examining("exposure", request, more_files=True) as run:
        fitted, options = run.final, request.options
        question = Question.of(options["by"], options["targets"])
        curve = curve_of(fitted, options["of"])
        (_of_own_subjects if options["own"] else _of_new_subjects)(run, question)
        run.session.add(QUANTITY.of(_with_units(curve, fitted)))
    return ExposureRun(run.session.stored)


def _of_own_subjects(run: Examination, question: Question) -> None:
    fitted, options = run.final, run.options
    run.accept()
    table, curve = with_columns(fitted, question.columns), curve_of(fitted, options["of"])
    spans = windows(table, _window(options))
    exposer = Exposer(fitted.model, curve, table, fitted.inputs.control, spans)
    found = exposed(exposer, fitted.attempt.result.estimates, fitted.individuals.modes)
    rows = zip(table.subjects, np.hstack([spans, found.metrics]).tolist(), strict=True)
    notes = [*_notes(found)]
    if undosed := int(np.isnan(spans[:, 0]).sum()):
        notes.append(f"Left out: {counted(undosed, 'subject')} without a dose.")
    if undosed == table.n_subjects:
        raise Refusal("the data have no doses", "Give a regimen in a design, or a window.")
    run.session.add(
        SUBJECTS.of([Subject(name, *values) for name, values in rows]),
        SUBJECT_GROUPS.of([*groups(found, question)]),
        SUBJECT_NOTES.of(notes),
    )


def _of_new_subjects(run: Examination, question: Question) -> None:
    fitted, request, draws = run.final, run.session.request, run.options["uncertainty"]
    new, estimates = _new_subjects(request, fitted), fitted.attempt.result.estimates
    run.accept()
    covariance = fitted.uncertainty if draws else None
    if covariance and covariance.covariance is None:
        cause = f"the estimates have no covariance: {covariance.message or 'covMethod is empty'}"
        raise Refusal(cause, "Leave out the uncertainty, or fit a model that the data determine.")
    rows, notes = list[Group](), [*_origins(new)]
    threaded = replace(new, control=replace(new.control, threads=request.workers or 0))
    with run.session.timing("estimate"):
        for found in threaded.exposed(estimates):
            rows += groups(found, question)
            notes += _notes(found)
    if covariance:
        files = [source.sha256 for source in request.sources.values()]
        asked = {name: value for name, value in run.options.items() if name != "uncertainty"}
        work = partial(_at_drawn_values, new, question, estimates, covariance)
        drawn = [
            x for x in run.each("drawn parameters", work, draws, list[Group], asked, files) if x
        ]
        rows = [with_intervals(row, [x[i] for x in drawn]) for i, row in enumerate(rows)]
        notes.append(f"Intervals are from {counted(len(drawn), 'draw')} of the parameters.")
        if len(drawn) < draws:
            notes.append(f"{counted(draws - len(drawn), 'more draw')} failed, and took no part.")
        if failed := sum(row.failed for answer in drawn for row in answer):
            notes.append(f"Over the draws, {counted(failed, 'subject')} could not be solved.")
        known = {name for name, se in covariance.se.items() if isfinite(se)}
        if held := [name for name in fitted.attempt.result.estimated if name not in known]:
            notes.append(f"Held at their estimates, for want of an error: {', '.join(held)}.")
    run.session.add(SIMULATED_GROUPS.of(rows), NOTES.of([*dict.fromkeys(notes)]))


def _new_subjects(request: Request, fitted: Fitted) -> NewSubjects:
    options, data = request.options, fitted.inputs.spec.data
    question, file = Question.of(options["by"], options["targets"]), Path(options["file"])
    curve, files = curve_of(fitted, options["of"]), dict[Resampled, Columns]()
    cohorts = []
    for regimen in read_regimens(options["design"], file.name, fitted.model):
        for source in regimen.population.resampled:
            if source not in files:
                located = replace(source, file=(file.parent / source.file).as_posix())
                files[source] = resampled_columns(
                    request, located, data.missing_token, data.na_level
                )
        own = [files[source] for source in regimen.population.resampled]
        count = options["subjects"] or regimen.design.settings.subjects or USUAL_SUBJECTS
        cohorts.append((cohort(fitted, regimen, own, _window(options), question.columns), count))
    return NewSubjects(fitted.model, curve, fitted.inputs.control, cohorts, options["seed"])


def _at_drawn_values(
    new: NewSubjects,
    question: Question,
    estimates: Mapping[str, float],
    covariance: Uncertainty,
    draw: int,
    rng: np.random.Generator,
    _: object,
) -> list[Group]:
    values = drawn_values(new.model, estimates, covariance, rng)
    return [group for found in new.exposed(values, draw) for group in groups(found, question)]


def _with_units(curve: Expr, fitted: Fitted) -> str:
    named = [e.name for e in fitted.model.endpoints if e.prediction == curve]
    unit, time = fitted.inputs.unit(named[0]) if named else "", fitted.inputs.unit("time")
    known = ", ".join(filter(None, [unit, time and f"time in {time}"]))
    name = expression_text(curve).replace("linCmt()", "the central concentration")
    return f"{name} ({known})" if known else name


def _window(options: Mapping[str, Any]) -> tuple[float, float] | None:
    window = options["window"]
    return (window[0], inf if window[1] is None else window[1]) if window else None


def _origins(new: NewSubjects) -> Iterator[str]:
    for made, _ in new.cohorts:
        if not made.stated:
            yield "Each subject has the doses and covariates of one in the data, and new etas."
        if names := ", ".join(c.name for c in made.baseline if c.name.lower() != ROW_CMT):
            yield f"Drawn together from the first rows of the data's subjects: {names}."
        if made.of_doses:
            yield f"Set from each regimen's doses: {', '.join(made.of_doses).upper()}."


def _notes(found: Exposed) -> Iterator[str]:
    if found.failure:
        yield f"The model cannot be solved for {found.failure}."
    if np.isinf(found.metrics[:, METRICS.index("auc")]).any():
        yield "The curve does not return to 0, so its area has no end. Give a window."


def _rows(found: Exposed, keys: Sequence[str]) -> Iterator[Sequence[Any]]:
    columns: list[list[Any]] = np.hstack([found.windows, found.metrics]).T.tolist()
    for column in (found.covariates[key] for key in keys):
        values, levels = column.values.tolist(), column.levels
        columns.append(
            [levels[int(x)] if isfinite(x) else None for x in values] if levels else values
        )
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield found.label, str(number), *cells
