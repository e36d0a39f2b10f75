"""The sections of a fit's report, and of a search's."""

from collections.abc import Iterator

from covaria.compiler.model.describe import describe
from covaria.runtime.analysis.relevance import Relevance
from covaria.runtime.display import Verbatim, fields
from covaria.runtime.report import fit_sections, search_sections
from covaria.runtime.report.contents import Contents, cautions
from covaria.runtime.report.data_sections import data_items
from covaria.runtime.report.diagnostics import diagnostics
from covaria.runtime.report.forest import full_model_items, relevance_items
from covaria.runtime.report.methods import fit_methods, search_methods
from covaria.runtime.report.page import Caution, Heading, Item, Section, section
from covaria.runtime.results.estimate_tables import frem_tables
from covaria.runtime.results.fit import FitRun, FittedModel, ModelRun
from covaria.runtime.results.intervals import side_by_side
from covaria.runtime.results.search import EXPLAINED, SearchRun
from covaria.runtime.runs.facts import IMPUTED, READING_NOTES
from covaria.runtime.runs.fitted import Fitted


def of_fit(fit: FitRun, contents: Contents) -> Iterator[Section]:
    estimates = fit_sections.estimate_items(fit)
    yield from section(
        "Estimates", [*_cautions(fit, contents), *estimates, side_by_side(fit.stored)]
    )
    yield from section("Methods", [fit_methods(fit.stored)])
    yield from _data(contents)
    if fit.estimates:
        yield from section("Model", _model(fit, contents.fitted))
        yield from _qualification(fit, fit, contents)


def of_search(search: SearchRun, contents: Contents) -> Iterator[Section]:
    stored, final, fitted = search.stored, search.final, contents.fitted
    yield from section("Summary", [*_cautions(search, contents), *search_sections.summary(search)])
    yield from section("Methods", [fit_methods(stored), search_methods(stored)])
    yield from _data(contents)
    if contents.inputs:
        yield from section("Plan", [search_sections.plan(contents.inputs.scope)])
    yield from section("Steps", search_sections.steps(search))
    yield from section("Retries and failures", search_sections.trouble(search))
    if final.estimates:
        estimates = [*fit_sections.estimate_items(final), side_by_side(stored)]
        estimates += frem_tables(stored[EXPLAINED])
        text = [Heading("The model's text"), *_model(final, fitted)]
        yield from section("Final model", [*estimates, *text])
        yield from _qualification(search, search.base, contents)


def _cautions(result: ModelRun, contents: Contents) -> Iterator[Item]:
    yield from cautions(result)
    yield from map(Caution, (*result.stored[READING_NOTES], *result.stored[IMPUTED]))
    if result.final.status == "not_converged":
        yield Caution("The fit did not converge. Its estimates are where it stopped.")
    if not contents.fitted:
        yield Caution(
            "This registry was exported without subject-level data, so the report has no "
            "data summary, clinical relevance or diagnostics."
        )


def _data(contents: Contents) -> Iterator[Section]:
    if contents.fitted:
        yield from section("Data", data_items(contents.fitted.inputs))


def _model(final: FittedModel, fitted: Fitted | None) -> Iterator[Item]:
    if fitted:
        described = describe(fitted.model)
        yield fields("", {key: described[key] for key in ("structure", "endpoints")})
    yield Verbatim(final.spec)
    if fitted:
        yield Heading("Equations")
        yield from fit_sections.equation_items(fitted.model)


def _qualification(result: ModelRun, base: FittedModel, contents: Contents) -> Iterator[Section]:
    stored, inputs, fitted = result.stored, contents.inputs, contents.fitted
    if inputs and fitted:
        relevance = Relevance(stored, fitted, contents.comparisons)
        yield from section("Clinical relevance", relevance_items(relevance))
        if (
            isinstance(result, SearchRun)
            and inputs.scope.plan.settings.selects
            and inputs.scope.pool
        ):
            yield from section("Full model", full_model_items(relevance))
        before = None if base.fit is result.final.fit else Fitted.of(inputs, base.fit, stored)
        yield from section("Diagnostics", diagnostics(fitted, before, contents.wanted))
    yield from contents.examinations()
