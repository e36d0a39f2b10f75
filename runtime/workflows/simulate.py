"""New observations for the rows of a data set, at starting values or at final estimates."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import isfinite
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.spec import Spec, read_spec, spec_text
from covaria.runtime.analysis.simulated_rows import SimulatedRows, Wanted
from covaria.runtime.data.load import load_data
from covaria.runtime.data.other_data import suited
from covaria.runtime.data.source import Source, source_of
from covaria.runtime.results.simulation import ENDPOINTS, NEW_DATA, ROWS, Drawn, SimulationTable
from covaria.runtime.runs.examination import check_output, examining, request_about
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs, announce_start
from covaria.runtime.runs.location import AnyRun, File, names_a_run
from covaria.runtime.runs.outputs import Rows, output_of_request, save_rows
from covaria.runtime.runs.request import Options, Request, Running, several
from covaria.runtime.search.models import base_model
from covaria.runtime.search.scope import build_scope
from covaria.runtime.workflows.final import examined_model

if TYPE_CHECKING:
    from pandas import DataFrame


class SimulationOptions(Options, total=False):
    seed: int | None
    replicates: int
    variables: str | Sequence[str]
    censor: bool
    loq: float | Mapping[str, float] | None


class Saved(NamedTuple):
    rows: int
    run: str | None


class SimulationRun(SimulationTable):
    def saved_rows(self) -> Rows:
        """They are made again from the seed."""
        fitted = examined_model(self.stored).fitted
        return _table(_at_estimates(Request.recalled(self.stored), fitted))


def simulate(spec: File | AnyRun, **options: Unpack[SimulationOptions]) -> "DataFrame":
    """The data's rows, all columns kept, with PRED, IPRED and simulated DV.

    Of a run it uses the final estimates and is recorded; `attrs["run"]` is its id. `variables`
    adds columns of the model's variables, states and etas. `censor` applies the data's limits of
    quantification, and `loq` stated ones.
    """
    from pandas import concat

    rows, run = _simulated(_request(spec, options))
    frame = concat([columns.frame() for columns in rows.columns()], ignore_index=True)
    frame.attrs["run"] = run
    return frame


def save_simulation(spec: File | AnyRun, out: File, **options: Unpack[SimulationOptions]) -> Saved:
    """Writes those rows as CSV."""
    request = _request(spec, options)
    check_output(out, request)
    path = output_of_request(out, replace(request, data=options.get("data")))
    rows, run = _simulated(request)
    save_rows(path, *_table(rows))
    return Saved(len(rows), run)


def perform(request: Request) -> SimulationRun:
    return _recorded(request)[1]


def _request(spec: File | AnyRun, options: SimulationOptions) -> Request:
    rest: dict[str, Any] = {**options}
    seed, variables, loq = rest.pop("seed", None), rest.pop("variables", ()), rest.pop("loq", None)
    limits = {"": loq} if isinstance(loq, float | int) else dict(loq or {})
    names = [*dict.fromkeys(several(variables))]
    wanted = Wanted(rest.pop("replicates", 1), names, rest.pop("censor", False), limits)
    if wanted.replicates < 1 or not all(map(isfinite, limits.values())):
        raise Refusal("replicates is under 1, or loq is not finite", "Correct it.")
    changes = [*rest.pop("set", ())]
    if _is_spec(spec):
        changes += [] if seed is None else [f"control.seed={seed}"]
        request = Request.of(cast(File, spec), cast(Options, rest | {"set": changes}))
        if request.scheduler:
            raise Refusal("a scheduler runs no simulation", "Leave it out, and set `workers`.")
        return replace(request, options=wanted._asdict())
    data = rest.pop("data", None)
    if rest.pop("start", None):
        raise Refusal("a run is simulated at its own estimates", "Leave out `start`.")
    asked: dict[str, Any] = {"changes": changes, "new_data": data is not None, **wanted._asdict()}
    request = request_about(_id(spec), cast(Running, rest), **asked, seed=seed)
    files = {} if data is None else {NEW_DATA: source_of(data)}
    return replace(request, files={**request.files, **files})


def _is_spec(spec: File | AnyRun) -> bool:
    named = _id(spec)
    return isinstance(named, str) and not names_a_run(named)


def _id(spec: File | AnyRun) -> AnyRun:
    return str(spec) if isinstance(spec, PathLike) else spec


def _simulated(request: Request) -> tuple[SimulatedRows, str | None]:
    if request.parent:
        rows, result = _recorded(request)
        message = f"Simulated at the estimates of run {request.parent}, as run {result.run}."
        logging.getLogger("covaria").info(message)
        return rows, result.run
    spec, source = request.spec, request.source()
    if spec.stream and spec.stream.undrawn:
        raise spec.stream.undrawn
    rows = _drawn(replace(spec, model=_base_model(request)), source, request)
    logging.getLogger("covaria").warning(
        "Simulated at the starting values in ini. For a fit's estimates, name its run."
    )
    return rows, None


def _recorded(request: Request) -> tuple[SimulatedRows, SimulationRun]:
    with examining("simulate", request, more_files=True) as run:
        with run.session.timing("estimate"):
            rows = _at_estimates(request, run.final)
        run.accept()
        endpoints = []
        for number, endpoint in enumerate(run.final.model.endpoints):
            dv, censored = (rows.of_endpoint(number, column) for column in ("DV", "CENS"))
            if dv.size:
                spread = np.percentile(dv, (5, 50, 95)).tolist()
                endpoints.append(Drawn(endpoint.name, dv.size, int((censored != 0).sum()), *spread))
        run.session.add(ENDPOINTS.of(endpoints), ROWS.of(len(rows)))
    return rows, SimulationRun(run.session.stored)


def _at_estimates(request: Request, fitted: Fitted) -> SimulatedRows:
    spec, options = replace(fitted.inputs.spec, model=fitted.model), request.options
    spec = replace(spec, control=replace(spec.control, seed=options["seed"]))
    if options["changes"]:
        spec = read_spec(spec_text(spec), request.file, options["changes"])
    source = request.source(NEW_DATA) if options["new_data"] else request.source()
    return _drawn(spec, source, request)


def _base_model(request: Request) -> Model:
    """With its fixed and forced relations, centred as on the data that the spec itself names."""
    spec = request.spec
    if not (spec.search and spec.search.base):
        announce_start(spec)
        return spec.model
    has_own = spec.data_path is not None and spec.data_path.is_file()
    inputs = Inputs.of(replace(request, data=None) if has_own else request, need_dv=False)
    return base_model(spec.model, build_scope(spec.search.base, inputs.dataset.table))


def _drawn(spec: Spec, source: Source, request: Request) -> SimulatedRows:
    other = request.data is not None or request.options.get("new_data")
    settings = suited(spec.data, source) if other else spec.data
    dataset = load_data(source, spec.model, settings, (), False, spec.control.covs_interpolation)
    control = replace(spec.control, threads=request.workers or spec.control.threads)
    wanted = Wanted(*(request.options[name] for name in Wanted._fields))
    return SimulatedRows.of(spec.model, dataset, control, wanted)


def _table(rows: SimulatedRows) -> Rows:
    cells = (zip(*columns.cells.values(), strict=True) for columns in rows.columns())
    return [*next(rows.columns()).cells], chain.from_iterable(cells)
