"""A visual predictive check of a run's final model."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.random import Generator

from covaria.compiler.errors import Refusal
from covaria.runtime.analysis.panels import Plan, Settings, planned
from covaria.runtime.analysis.vpc import EndpointBins, Trials, batch_size, compared, simulated
from covaria.runtime.estimate.predictions import PredictionError
from covaria.runtime.results.vpc import COMPARISONS, FIELDS, VpcTables
from covaria.runtime.runs.examination import (
    REPLICATES,
    Examination,
    check_output,
    examining,
    request_about,
)
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.runs.outputs import output_of_run, output_path, save_rows
from covaria.runtime.runs.request import Request, Running, several
from covaria.runtime.search.results import Attempt
from covaria.runtime.workflows.final import examined_model

if TYPE_CHECKING:
    from covaria.runtime.report.document import Figures

_SUFFIXES = (".csv", ".svg", ".png", ".pdf")


class VpcRun(VpcTables):
    @cached_property
    def figures(self) -> "Figures":
        """`vpc`, and `vpc-2`... for further endpoints and strata."""
        from covaria.runtime.report.document import Figures
        from covaria.runtime.report.vpc_sections import recorded_charts

        return Figures(recorded_charts(self, examined_model(self.stored).fitted, "vpc"))

    def paths(self, out: File) -> list[Path]:
        """What `save` writes. Further figures go beside the first, as `NAME-2`, `NAME-3`..."""
        path = _output(out)
        endings = [""] if _is_csv(path) else [name.removeprefix("vpc") for name in self.figures]
        return [output_of_run(path.with_stem(path.stem + end), self.stored) for end in endings]

    def save(self, out: File) -> list[Path]:
        """Writes the numbers as CSV, or the figure as SVG, PNG or PDF, as the suffix says."""
        paths = self.paths(out)
        if _is_csv(paths[0]):
            return [save_rows(paths[0], FIELDS, self.rows())]
        return self.figures.save(paths)


def vpc(
    run: AnyRun = "last",
    out: File | None = None,
    *,
    by: str | Sequence[str] | None = None,
    x: str | None = None,
    bins: int | Sequence[float] | None = None,
    percentiles: Sequence[float] = (5, 50, 95),
    prediction_corrected: bool | None = None,
    replicates: int = REPLICATES,
    seed: int | None = None,
    **running: Unpack[Running],
) -> VpcRun:
    """Do trials that the model simulates look like the data? None lets the data choose.

    `by` names columns to stratify by, and `x` is a column, `tad` or `pred`. `bins` is how many
    there are, or their edges. `out` is as for the result's `save`.
    """
    columns = None if by is None else several(by)
    edges = None if bins is None else np.array(bins, dtype=np.float64).tolist()
    if isinstance(edges, float):
        edges = int(edges) if edges.is_integer() else 0
    chosen = np.ravel(percentiles).astype(np.float64).tolist()
    settings = Settings(columns, x, edges, chosen, prediction_corrected)
    options = settings.checked()._asdict()
    path = None if out is None else _output(out)
    request = request_about(run, running, replicates=replicates, seed=seed, **options)
    check_output(path, request)
    result = perform(request)
    if path:
        result.save(path)
    return result


def perform(request: Request) -> VpcRun:
    with examining("vpc", request) as run:
        try:
            run.session.add(COMPARISONS.of(_compared(run)))
        except PredictionError as error:
            raise Refusal(str(error), "Check the model at its estimates with `simulate`.") from None
    return VpcRun(run.session.stored)


def _compared(run: Examination) -> list[EndpointBins]:
    asked, settings = run.options["replicates"], Settings.of(run.options)
    plan = planned(run.final, settings)
    if not plan.panels:
        reasons = dict.fromkeys(reason for check in plan.checks for reason in check.left_out)
        raise Refusal(f"every observation is {' or '.join(reasons)}", "Change the axis or bins.")
    size = batch_size(plan, asked)
    work = partial(_batch, run.final.attempt, plan, size, asked)
    batches = run.each("simulated trials", work, -(-asked // size), Trials, settings, asked)
    return compared(run.final, plan, [trial for batch in batches for trial in batch or ()], asked)


def _batch(
    attempt: Attempt, plan: Plan, size: int, total: int, number: int, rng: Generator, _: object
) -> Trials:
    return simulated(attempt, plan, min(size, total - size * (number - 1)), rng)


def _output(out: File) -> Path:
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise Refusal(f"cannot write {out}", f"End its name in {', '.join(_SUFFIXES)}.")
    return output_path(out)


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"
