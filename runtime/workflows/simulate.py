"""New observations for the rows of a data set, at the values in `ini`."""

from typing import TYPE_CHECKING, Unpack

import numpy as np

from covaria.runtime.estimate.event_times import simulate_timed
from covaria.runtime.runs.columns import Columns, data_columns
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File, output_path, own_data, writing
from covaria.runtime.runs.request import Options, Request

if TYPE_CHECKING:
    from pandas import DataFrame


def simulate(spec: File, **options: Unpack[Options]) -> "DataFrame":
    """The data's rows, all columns kept, with PRED, IPRED and simulated DV."""
    return _simulated(Request.of(spec, options)).frame()


def save_simulation(spec: File, out: File, **options: Unpack[Options]) -> int:
    """Writes those rows as CSV, and returns how many they are."""
    request = Request.of(spec, options)
    own = own_data(request.spec_text, request.file, request.overrides)
    path = output_path(out, request.file, request.source().path, request.registry, *own)
    columns = _simulated(request)
    with writing():
        columns.save(path)
    return len(columns.cells["DV"])


def _simulated(request: Request) -> Columns:
    inputs = Inputs.of(request, need_dv=False)
    rng = np.random.default_rng(inputs.control.seed)
    longer, drawn = simulate_timed(inputs.problem, (), inputs.spec.model.start, rng)
    return (
        data_columns(inputs.dataset)
        .lengthened(longer)
        .with_numbers({"PRED": drawn.pred, "IPRED": drawn.ipred, "DV": drawn.dv})
    )
