"""The observation rows: DV, MDV, CENS, LIMIT, and the endpoint that DVID or CMT chooses."""

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.text.syntax import Name
from covaria.runtime.data.doses import Fields, numbered, numbering
from covaria.runtime.data.rows import Rows
from covaria.runtime.data.sheet import listed
from covaria.runtime.data.table import Flags, Floats, Integers
from covaria.runtime.data.values import refuse_codes


def read_observations(rows: Rows, time: Floats, observed: Flags, need_dv: bool) -> Fields:
    dv = np.where(observed, rows.numbers("dv", np.nan), np.nan)
    wanted = observed & (rows.choice("mdv", (0, 1), "MDV is 1 for an unscored row, else 0.") == 0)
    refuse_codes(rows.sheet, "dv", np.where(wanted, dv, np.nan), rows.faults)
    scored = wanted & ~np.isnan(dv)
    fields = {"dv": dv, "scored": scored}
    if len(rows.model.endpoints) > 1:
        fields["endpoint"] = _endpoints(rows, scored if need_dv else wanted)
    else:
        _check_one_endpoint(rows, time, observed, scored if need_dv else wanted)
    return fields | _censoring(rows, dv, wanted)


def _censoring(rows: Rows, dv: Floats, wanted: Flags) -> Fields:
    limit = rows.numbers("limit", np.nan, finite=False)
    if rows.has("limit"):
        limit = np.where(wanted & np.isfinite(limit), limit, np.nan)
    if not rows.has("cens"):
        return {"limit": limit}
    remedy = "CENS is 1 for a value below DV, -1 for one above DV, else 0."
    censored = rows.choice("cens", (-1, 0, 1), remedy) * wanted
    if rows.has("dv"):
        remedy = "Put the limit of quantification in DV."
        bad = (censored != 0) & rows.sheet.columns["dv"].missing
        rows.refuse(bad, "dv", "a row that CENS marks as censored has no DV", remedy)
    empty = (censored != 0) & (censored * (dv - limit) <= 0)
    remedy = "LIMIT must be below DV where CENS is 1, and above DV where CENS is -1."
    rows.refuse(empty, "limit", "LIMIT is {}, which leaves no room for the censored value", remedy)
    return {"censored": censored, "limit": limit}


def _check_one_endpoint(rows: Rows, time: Floats, observed: Flags, needed: Flags) -> None:
    model = rows.model
    if rows.has("cmt"):
        number = numbered(rows.sheet.columns["cmt"], model.compartments)
        unknown = observed & ~((number >= 0) & (number <= len(model.states) + 1))
        remedy = f"The model's compartments are {numbering(model.compartments)}."
        rows.refuse(unknown, "cmt", "CMT {} is an unknown compartment", remedy)
        if "cmt" not in map(str.lower, model.covariates):
            _check_one_quantity(
                rows, time, np.flatnonzero(needed & (number > 0) & ~unknown), number
            )
    if not rows.has("dvid"):
        return
    column = rows.sheet.columns["dvid"]
    names, index = column.levels()
    if not column.is_text.any():  # 1 and 1.0 are one DVID, and 0 on an unscored row is none
        values = np.array([float(name) for name in names])
        index = np.append(values.argsort()[np.sort(values).searchsorted(values)], -1)[index]
        observed = needed | (observed & (column.numbers != 0))
    marked = observed & (index >= 0)
    found = np.flatnonzero(np.bincount(index[marked]))
    if found.size > 1:
        first = index[marked.argmax()]
        level = f'"{names[first]}"' if column.is_text.any() else names[first]
        cause = (
            f"DVID is {{}}, so observations have several DVIDs ({listed(names[i] for i in found)}),"
            " but the model has one endpoint"
        )
        remedy = f"Give each a ~ line, or choose one in the data block: keep <- DVID == {level}."
        rows.refuse(marked & (index != first), "dvid", cause, remedy)


def _check_one_quantity(rows: Rows, time: Floats, observed: Integers, number: Floats) -> None:
    """Routes may differ in the CMT of their samples, but one sample has only one."""
    subject = rows.subjects.first.cumsum()
    time, subject, number = (np.diff(x[observed]) for x in (time, subject, number))
    twice = np.zeros(len(rows.sheet), bool)
    twice[observed[1:]] = (time == 0) & (subject == 0) & (number != 0)
    cause = "CMT is {}, and another at the same time, but the model has one endpoint"
    remedy = "Give each a ~ line, or choose one in the data block with keep."
    rows.refuse(twice, "cmt", cause, remedy)


def _endpoints(rows: Rows, needed: Flags) -> Integers:
    """DVID chooses, and CMT where there is none. Rows that choose none predict the first."""
    model = rows.model
    names = [endpoint.name for endpoint in model.endpoints]
    by_cmt = listed(f"{model.compartments.index(name) + 1} {name}" for name in names)
    remedy = f"Choose one by name or number in DVID ({numbering(names)}) or in CMT ({by_cmt})."
    chosen = np.zeros(len(rows.sheet))
    if rows.has("dvid"):
        chosen = numbered(rows.sheet.columns["dvid"], names)
    by_dvid = chosen != 0
    if rows.has("cmt"):
        numbers = numbered(rows.sheet.columns["cmt"], model.compartments)
        for number, endpoint in _endpoints_by_cmt(model).items():
            chosen[~by_dvid & (numbers == number)] = endpoint
    known = (chosen >= 1) & (chosen <= len(names))
    bad = needed & ~known
    rows.refuse(bad & by_dvid, "dvid", "DVID {} is not an endpoint of the model", remedy)
    cause = f"neither DVID nor CMT says which of the {len(names)} endpoints this row observes"
    rows.refuse(bad & ~by_dvid, "cmt", cause, remedy)
    return np.where(known, chosen - 1, 0).astype(np.int64)


def _endpoints_by_cmt(model: Model) -> dict[int, int]:
    """An endpoint's own number first, then that of a state which one endpoint alone observes.

    Endpoints may also be counted on from the last state, if that gives no number another meaning.
    """
    endpoints = dict(enumerate(model.endpoints, 1))
    own = {model.compartments.index(e.name) + 1: i for i, e in endpoints.items()}
    counted = {len(model.states) + i: i for i in endpoints}
    found = counted if all(own.get(number, i) == i for number, i in counted.items()) else {}
    for number, state in enumerate(model.states, 1):
        direct = [i for i, e in endpoints.items() if e.prediction == Name(state)]
        found |= {number: direct[0]} if len(direct) == 1 else {}
    return found | own
