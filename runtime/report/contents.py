"""Which sections the report of each kind of run has, and in what order."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from covaria import __version__
from covaria.compiler.model.describe import describe
from covaria.registry.records import Failure
from covaria.runtime.analysis.relevance import Relevance
from covaria.runtime.display import Table, Verbatim, fields, figure
from covaria.runtime.engine.version import ENGINE
from covaria.runtime.report import fit_sections, search_sections, trust_sections
from covaria.runtime.report.forest import relevance_items
from covaria.runtime.report.methods import fit_methods, search_methods
from covaria.runtime.report.page import Caution, Heading, Item, Section, section
from covaria.runtime.report.study_sections import StudyPage
from covaria.runtime.results.bootstrap import BootstrapRun
from covaria.runtime.results.calibrate import CalibrationRun
from covaria.runtime.results.fit import FittedModel, ModelRun
from covaria.runtime.results.run import RunResult
from covaria.runtime.results.search import SearchRun
from covaria.runtime.results.study import StudyRun
from covaria.runtime.runs.fitted import Fitted

TITLES = {"fit": "Model fit", "scm": "Covariate search", "study": "Simulation study"}


@dataclass(frozen=True, eq=False)
class Contents:
    result: RunResult
    children: Sequence[RunResult]
    """Its calibrations and bootstraps, the one to prefer first."""
    causes: Sequence[tuple[Any, ...]]
    digest: str
    fitted: Fitted | None
    """The model that the run ended on, unless it has none or its data were withheld."""
    band: tuple[float, float]
    check: fit_sections.CheckOptions

    @property
    def title(self) -> str:
        run = self.result.stored.run
        name = run.spec_file.replace("\\", "/").rpartition("/")[2]
        return f"{TITLES.get(run.kind, run.kind)}: {name}"

    def sections(self) -> Iterator[Section]:
        result = self.result
        if isinstance(result, ModelRun):
            yield from self._of_model(result)
        elif isinstance(result, StudyRun):
            yield from StudyPage(result, self.causes).sections()
        else:
            yield from section("Summary", self._cautions())
        yield from section("Provenance", self._provenance())

    def _of_model(self, result: ModelRun) -> Iterator[Section]:
        stored, final, fitted = result.stored, result.final, self.fitted
        search = result if isinstance(result, SearchRun) else None
        summary = search_sections.summary(search) if search else fit_sections.estimate_items(final)
        yield from section("Summary" if search else "Estimates", [*self._cautions(), *summary])
        methods = [fit_methods(stored), *([search_methods(stored)] if search else [])]
        yield from section("Methods", methods)
        if fitted:
            yield from section("Data", fit_sections.data_items(fitted.inputs))
        if search:
            if fitted:
                yield from section("Plan", [search_sections.plan(fitted.inputs.scope)])
            yield from section("Steps", search_sections.steps(search))
            yield from section("Retries and failures", search_sections.trouble(search))
        if not final.estimates:
            return
        yield from section("Final model" if search else "Model", self._model(final, bool(search)))
        if fitted:
            relevance = Relevance(stored, fitted, self.band)
            yield from section("Clinical relevance", relevance_items(relevance))
            changed = search and search.base.fit is not final.fit
            base = Fitted.of(fitted.inputs, search.base.fit, stored) if search and changed else None
            yield from section("Diagnostics", fit_sections.diagnostics(fitted, base, self.check))
        yield from self._trust()

    def _cautions(self) -> Iterator[Item]:
        result, stored = self.result, self.result.stored
        if not result.ok:
            yield Caution(f"This run did not complete. Its status is: {stored.status}.")
        for failure in stored.rows(Failure):
            yield Verbatim(failure.message) if "\n" in failure.message else failure.message
        if isinstance(result, ModelRun):
            if result.final.status == "not_converged":
                yield Caution("The fit did not converge. Its estimates are where it stopped.")
            if not self.fitted:
                yield Caution(
                    "This registry was exported without subject-level data, so the report has no "
                    "data summary, clinical relevance or diagnostics."
                )

    def _model(self, final: FittedModel, with_estimates: bool) -> Iterator[Item]:
        if with_estimates:
            yield from fit_sections.estimate_items(final)
            yield Heading("The model's text")
        if self.fitted:
            described = describe(self.fitted.model)
            yield fields("", {key: described[key] for key in ("structure", "endpoints")})
        yield Verbatim(final.spec)

    def _trust(self) -> Iterator[Section]:
        """The latest bootstrap, and the latest calibration for each kind of null data."""
        found: dict[str, list[Item]] = {}
        others = []
        for child in self.children:
            title = child.ok and _trust_title(child)
            if not title or title in found:
                others.append(f"{child.run} ({child.stored.run.kind}, {child.stored.status})")
            elif isinstance(child, CalibrationRun):
                name = title.split()[-1].lower()
                found[title] = list(trust_sections.calibration(child, name))
            elif isinstance(child, BootstrapRun):
                found[title] = list(trust_sections.bootstrap(child))
        for title in sorted(found, key=lambda title: title == "Bootstrap"):
            yield Section(title, found[title])
        if others:
            sentence = (
                f"These runs also examined the search, and are not shown: {', '.join(others)}."
            )
            yield Section("Other examinations", [sentence])

    def _provenance(self) -> Iterator[Item]:
        stored = self.result.stored
        first, *rest = self.result.provenance()
        assert isinstance(first, Table)
        total = figure(stored.seconds.get("total"), 2)
        more = [
            ("status", stored.status + f" in {total} s" * bool(total)),
            ("registry digest", self.digest),
            ("this report", f"Covaria {__version__}, engine {ENGINE[:12]}"),
        ]
        yield Heading("Spec")
        yield Verbatim(stored.run.spec_text)
        settings = [
            (
                block,
                "; ".join(
                    f"{name} = {json.dumps(x, ensure_ascii=False)}" for name, x in values.items()
                ),
            )
            for block, values in stored.settings.items()
        ]
        if settings:
            yield Heading("Settings, with their defaults")
            yield Table("", (), "<<", settings)
        yield Heading("Record")
        yield first._replace(title="", rows=[("run", stored.run_id), *first.rows, *more])
        if self.fitted and stored.run.engine_version != ENGINE:
            yield Caution(
                "Diagnostics were computed from the recorded estimates by another version of the "
                "engine than the run's. covaria replay checks that the two agree."
            )
        yield from rest


def _trust_title(child: RunResult) -> str:
    if isinstance(child, BootstrapRun):
        return "Bootstrap"
    permuted = json.loads(child.stored.run.options or "{}").get("permutation")
    return "Calibration by permutation" if permuted else "Calibration"
