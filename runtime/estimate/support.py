"""Observations that the model gives no density, whatever the parameters."""

import numpy as np
from numpy.typing import NDArray

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Endpoint, Model
from covaria.compiler.native.layout import PREDICTION
from covaria.compiler.text.syntax import Name, Number
from covaria.runtime.data.table import EventTable, Flags, Integers
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.predictions import Predictor

SHOWN_LINES = 8


def uninformative_rows(problem: LoadedModel, rows: Flags) -> Integers:
    """Those of these rows with an error model that are left out: DV 0 where the prediction must be
    0. Refuses impossible ones."""
    table, endpoints = problem.table, problem.model.endpoints
    events = table.events
    dv, measured = events["dv"], rows & events["scored"] & ~np.isnan(events["dv"])
    strict = np.array([needs_prediction(problem.model, e) for e in endpoints])
    exposed = measured & strict[events["endpoint"]]
    zero = exposed & _always_zero(problem) if exposed.any() else exposed
    # Below a limit of quantification, a value that must be 0 is certain, and says nothing either.
    certain = zero & ((dv == 0) | ((events["censored"] == 1) & (dv > 0)))
    refuse_rows(
        table,
        np.flatnonzero(zero & ~certain),
        "DV is not 0 where the model must predict 0, and its error model allows no error there",
        "Set MDV to 1 on such rows, add an add() error or a baseline, or check the dose times.",
    )
    for i, endpoint in enumerate(endpoints):
        low, high = _domain(endpoint)
        outside = measured & ~certain & (events["endpoint"] == i) & ~((low < dv) & (dv < high))
        refuse_rows(
            table,
            np.flatnonzero(outside),
            f"{endpoint.transform} error needs a DV above {low:g}"
            + (f" and below {high:g}" if high < np.inf else ""),
            "Set MDV to 1 on such rows, mark them with CENS, or use another error model.",
        )
    return np.flatnonzero(certain)


def needs_prediction(model: Model, endpoint: Endpoint) -> bool:
    """Whether an observation has no density where the prediction is 0."""
    absent = [None, Number(0.0), *(Name(t.name) for t in model.thetas if t.fixed and not t.start)]
    return endpoint.add in absent or (endpoint.transform != "boxCox" and _domain(endpoint)[0] == 0)


def _domain(endpoint: Endpoint) -> tuple[float, float]:
    if endpoint.transform in ("lnorm", "boxCox"):
        return 0.0, np.inf
    match endpoint.transform, endpoint.transform_args:
        case "logitNorm", (Number(low), Number(high)):
            return low, high
        case "logitNorm", ():
            return 0.0, 1.0
    return -np.inf, np.inf


def _always_zero(problem: LoadedModel) -> NDArray[np.bool_]:
    """Predicted as exactly 0 at the start and away from it, with estimated lags taken away."""
    model, events = problem.model, problem.table.events
    predictor = Predictor(problem, (), {}, lag_scale=0.0)
    zero = predictor.rows(predictor.no_etas, strict=False)[:, PREDICTION] == 0
    if (zero & events["scored"]).any():
        # A theta that starts at 0, or a start so poor that the prediction underflows, is no proof.
        for factor in (1e-3, 1.1):
            moved = {t.name: factor * t.start + 1e-3 for t in model.thetas if not t.fixed}
            other = Predictor(problem, (), moved, lag_scale=0.0)
            etas = other.no_etas.copy()
            etas[:, : len(other.omega)] = 0.1 * np.sqrt(other.omega.diagonal())
            zero &= ~(np.abs(other.rows(etas, strict=False)[:, PREDICTION]) > 0)
    return np.asarray(zero)


def refuse_rows(table: EventTable, rows: Integers, cause: str, remedy: str) -> None:
    if len(rows):
        lines = table.events["line"][rows].tolist()
        listed = ", ".join(f"line {line}" for line in lines[:SHOWN_LINES])
        more = f" and {len(lines) - SHOWN_LINES} more" if len(lines) > SHOWN_LINES else ""
        also = f" ({listed}{more})" if len(lines) > 1 else ""
        raise Refusal(cause + also, remedy, Position(table.file, lines[0]))
