"""A recorded run's report, and its table of clinical relevance. Both need only the registry."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.errors import Refusal
from covaria.registry.errors import Rejected
from covaria.registry.reader import Reader
from covaria.registry.records import Run
from covaria.runtime.analysis.relevance import BAND, Ratio, Relevance, checked_band
from covaria.runtime.display import frame
from covaria.runtime.report.canvas import Canvas, drawn
from covaria.runtime.report.contents import Contents, unfinished
from covaria.runtime.report.fit_sections import CheckOptions
from covaria.runtime.report.page import Chart, Section, as_page
from covaria.runtime.results.fit import ModelRun
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import AnyRun, File, output_of_run, read_run, writing
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.stored import OF_EVERY_RUN
from covaria.runtime.workflows.kinds import KINDS, function, kind_of, recall, show

if TYPE_CHECKING:
    from pandas import DataFrame

FORMATS = ("svg", "png", "pdf")


class Figures(Mapping[str, Canvas]):
    """Matplotlib figures by name. Each is drawn when it is first asked for."""

    def __init__(self, sections: Sequence[Section]) -> None:
        items = (item for section in sections for item in section.items)
        self._charts = {item.name: item for item in items if isinstance(item, Chart)}
        self._drawn: dict[str, Canvas] = {}

    def __getitem__(self, name: str) -> Canvas:
        if name not in self._drawn:
            self._drawn[name] = drawn(self._charts[name].draw)
        return self._drawn[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        return f"Figures({', '.join(self)})"


class Report:
    def __init__(self, contents: Contents) -> None:
        self.run = contents.result.run
        self._contents = contents

    @cached_property
    def html(self) -> str:
        return as_page(self._contents.title, self.run, self._sections)

    @cached_property
    def figures(self) -> Figures:
        return Figures(self._sections)

    def save(self, out: File) -> Path:
        path = output_of_run(out, self._contents.result.stored)
        page = self.html
        with writing():
            path.write_text(page, encoding="utf-8")
        return path

    def save_figures(self, folder: File, format: str = "svg") -> list[Path]:
        """Writes each as `NAME.svg`, or in the other format, and makes the folder if need be."""
        if format not in FORMATS:
            raise Refusal(f"figures cannot be saved as {format}", f"Use {', '.join(FORMATS)}.")
        paths = [Path(folder, f"{name}.{format}") for name in self.figures]
        with writing():
            Path(folder).mkdir(parents=True, exist_ok=True)
            for path, figure in zip(paths, self.figures.values(), strict=True):
                if format == "svg":
                    path.write_bytes(figure.svg())
                else:
                    figure.savefig(path)
        return paths

    def __repr__(self) -> str:
        return f"Report of run {self.run}, with figures: {', '.join(self.figures) or 'none'}"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style stays out of the notebook's."""
        size = "width:100%;height:45em;border:0"
        return f'<iframe title="Report" style="{size}" srcdoc="{escape(self.html)}"></iframe>'

    @cached_property
    def _sections(self) -> list[Section]:
        return list(self._contents.sections())


def report(
    run: AnyRun = "last",
    out: File | None = None,
    *,
    band: Sequence[float] = BAND,
    prediction_corrected: bool = False,
    time_after_dose: bool = False,
    registry: File | None = None,
) -> Report:
    """The report of a fit, a search or a study, written to `out` if that is given.

    A run that examines another stands for it. `band` holds the ratios that are not
    clinically relevant; the next two keywords are options of the visual predictive check.
    """
    limits, check = checked_band(band), CheckOptions(prediction_corrected, time_after_dose)
    with read_run(run, registry) as (reader, named):
        result = recall(reader, reader.rows(Run, named)[0].parent_run_id or named)
        latest = [recall(reader, child) for child in reader.children(result.run)]
        for shown in (result, *latest):
            reader.require_unchanged(shown.run, *OF_EVERY_RUN, *shown.RECORDS)
        digest, request = reader.digest(result.run), _request(reader, result)
    kinds = [*KINDS]
    children = sorted(latest, key=lambda c: (kinds.index(c.stored.run.kind), c.run != named))
    inputs = fitted = None
    if request and isinstance(result, ModelRun):
        inputs = Inputs.of(request, search=result.stored.run.kind == "scm")
        fitted = Fitted.of(inputs, result.final.fit, result.stored)
    made = Report(Contents(result, children, _sections, digest, inputs, fitted, limits, check))
    if out is not None:
        made.save(out)
    return made


def relevance(
    run: AnyRun = "last", *, band: Sequence[float] = BAND, registry: File | None = None
) -> "DataFrame":
    """Each relation's ratio at its covariate's 5th and 95th percentiles, or at each level.

    Selected relations come first, then the rejected ones, the strongest first.
    """
    limits, result = checked_band(band), show(run, registry=registry)
    if not isinstance(result, ModelRun):
        raise Refusal(f"run {result.run} has no fitted model", "Name a fit or a search.")
    found = Relevance(result.stored, result.final.fitted, limits)
    return frame(found.ratios([*found.selected, *found.rejected]), Ratio._fields)


def _sections(result: RunResult, contents: Contents) -> Iterator[Section]:
    kind = kind_of(result.stored.run)
    sections = function(kind.report) if kind and type(result) is not RunResult else unfinished
    yield from sections(result, contents)


def _request(reader: Reader, result: RunResult) -> Request | None:
    """None if the run fitted no model, or the registry is a copy without its data."""
    if isinstance(result, ModelRun):
        with suppress(Rejected):
            return Request.again(reader, result.stored)
    return None
