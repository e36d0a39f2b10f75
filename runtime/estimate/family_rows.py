"""The rows that are not normal: which they are, and whether their family can take them."""

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.families import FAMILIES, family_of, formula
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.runtime.data.table import EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.predictions import Details, Predictor
from covaria.runtime.estimate.support import refuse_rows

_LEAVE_OUT = "Correct it, or set MDV to 1 on such rows."


def rows_with_error_model(problem: LoadedModel) -> Flags:
    """Refuses what a typical subject at the start cannot have, in any subpopulation."""
    model, table = problem.model, problem.table
    found = np.ones(len(table.events), dtype=bool)
    if model.normal and not model.correlated and model.subpopulations == 1:
        return found
    predictor = Predictor(problem, (), {})
    etas = predictor.no_etas.copy()
    for subpopulation in range(1, model.subpopulations + 1):
        etas[:, len(predictor.omega) :] = subpopulation
        details = predictor.details(etas)
        _check_mixing(table, details, not model.shared_errors)
        for number, endpoint in enumerate(model.endpoints):
            own = table.events["endpoint"] == number
            other = details.other if endpoint.when else endpoint.family != "normal"
            rows = np.flatnonzero(own & other & table.events["scored"])
            _check_family(table, endpoint, rows[details.other[rows]], details.parameters)
            found[rows] = family_of(endpoint).constant == FAMILIES["normal"].constant
    return found


def _check_mixing(table: EventTable, details: Details, stated: bool) -> None:
    """Rows that could not be solved are NaN, and are the fit's to report."""
    firsts = table.starts[:-1]
    refuse_rows(
        table,
        firsts[(details.shares[firsts] < 0).any(axis=1)],
        "at the start, the probabilities in mix() are negative or sum to more than 1",
        "Change their values in ini.",
    )
    refuse_rows(
        table,
        np.flatnonzero(
            (np.abs(details.correlations) >= 1).any(axis=1) & table.events["scored"] & stated
        ),
        "at the start, a correlation in cor() is not between -1 and 1",
        "Change its value in ini, and bound it: c(-0.99, 0.5, 0.99).",
    )


def _check_family(
    table: EventTable, endpoint: Endpoint, rows: Integers, parameters: Floats
) -> None:
    family, events = family_of(endpoint), table.events
    title = f"{endpoint.name} ({family.title})"
    refuse_rows(
        table,
        rows[(events["censored"][rows] != 0) | np.isfinite(events["limit"][rows])],
        f"{title} cannot take CENS or LIMIT",
        "Leave them empty on its rows. For a time to event, DV says what is censored.",
    )
    rows = rows[~np.isnan(events["dv"][rows])]
    values = dict(zip(family.parameters, parameters[rows].T, strict=False))
    values["DV"] = events["dv"][rows]

    def failing(text: str) -> Integers:
        holds = np.broadcast_to(evaluate_arrays(formula(text), values) == 1, rows.shape)
        return np.asarray(rows[~holds])

    if len(invalid := failing(family.valid.formula)):
        given = parameters[invalid[0], : len(endpoint.arguments)]
        raise Refusal(
            f"{title} needs {family.valid.words}, but at the start it has "
            f"{', '.join(f'{value:.4g}' for value in given)} for line "
            f"{events['line'][invalid[0]]} of {table.file}",
            "Change the values in ini, or write it so that this cannot happen.",
            endpoint.arguments[0].at,
        )
    cause = f"{title} needs {family.domain.words}"
    refuse_rows(table, failing(family.domain.formula), cause, _LEAVE_OUT)
    if endpoint.family == "hazard":
        _check_events(table, endpoint, rows)


def _check_events(table: EventTable, endpoint: Endpoint, rows: Integers) -> None:
    time, dv, subject = table.events["time"], table.events["dv"], table.subject
    back = np.append(0, np.cumsum((np.diff(time) < 0) & (np.diff(subject) == 0)))
    refuse_rows(
        table,
        rows[(time[rows] < 0) | (back[rows] > back[table.starts[subject[rows]]])],
        f"the hazard of {endpoint.name} is summed from time 0, but TIME is below 0 or ran back",
        "Count each subject's time from the start of the risk, through any reset.",
    )
    follows = np.append(False, np.diff(subject[rows]) == 0)[: len(rows)]
    since = time[rows] - np.where(follows, np.roll(time[rows], 1), 0.0)
    refuse_rows(
        table,
        rows[(since == 0) & (dv[rows] > (0 if endpoint.interval else 1))],
        f"an event of {endpoint.name} lies between two rows that have the same time",
        _LEAVE_OUT,
    )
    if not endpoint.repeated:
        refuse_rows(
            table,
            rows[follows & (np.roll(dv[rows], 1) > 0)],
            f"a subject has a row of {endpoint.name} after its event",
            "If it can happen again, write hazard(h, repeated = TRUE). Else set MDV to 1 there.",
        )
