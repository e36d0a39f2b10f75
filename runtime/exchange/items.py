"""All that NONMEM lacks of a model and its data, put into columns that the model then reads."""

from dataclasses import replace
from functools import partial

import numpy as np

from covaria.compiler.fortran.lines import untranslated
from covaria.compiler.fortran.observations import DvScale
from covaria.compiler.fortran.stream import DataFile
from covaria.compiler.model.definition import Endpoint
from covaria.compiler.model.dependence import affected
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.constants import number
from covaria.compiler.text.functions import DOSE_FUNCTIONS, TIME_NAMES
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Text
from covaria.compiler.text.walk import assigned, names, substituted
from covaria.runtime.data.table import DOSE, MODELLED_DURATION
from covaria.runtime.exchange.rows import StreamRows

_ESSENTIAL = ("$ID", "$TIME", "$DV", "$MDV")
_SOONEST = 1e-12


def items_of(data: StreamRows, file: str) -> DataFile:
    """Makes the columns, and the model that reads them."""
    if data.model.correlated:
        raise untranslated(
            "a residual that cor() or shared() correlates", "Write the model without it."
        )
    _check_memory(data)
    data.add_events()
    scales = [_scale(data, i, endpoint) for i, endpoint in enumerate(data.model.endpoints)]
    _hazards(data)
    _covariates(data)
    occasions = _occasions(data)
    _durations(data)
    data.rewrite(partial(_dose_history, data))
    _start_after_zero(data)
    data.insert_rows()
    data.columns = {
        name: values
        for name, values in data.columns.items()
        if name in _ESSENTIAL or values.any() or not name.startswith("$") or name == "$EVID"
    }
    return DataFile(file, list(data.columns), occasions, scales, data.notes)


def _check_memory(data: StreamRows) -> None:
    """NONMEM solves an interval with what was worked out at its end."""
    if data.remembers and data.problem.control.covs_interpolation == "locf":
        marker = Name("previous()")
        marked = expanded(data.model).rewritten(lambda node: marker if _recalls(node) else node)
        for line in affected(marked.statements, {marker.name}):
            if isinstance(line.target, Call) and line.target.function == "d/dt":
                remedy = 'Set covsInterpolation <- "nocb".'
                raise untranslated("previous() in a rate, carried forward,", remedy, line.at)


def _scale(data: StreamRows, index: int, endpoint: Endpoint) -> DvScale:
    if endpoint.transform == "none":
        return DvScale()
    fixed: dict[str, Expr] = {t.name: Number(t.start) for t in data.model.thetas if t.fixed}
    arguments = [substituted(argument, fixed) for argument in endpoint.transform_args]
    if any(map(names, arguments)):
        raise untranslated(f"an estimated {endpoint.transform}()", "Fix its argument.")
    events, scale = data.problem.table.events, DvScale(tuple(map(number, arguments)))
    rows = events["scored"] & (events["endpoint"] == index)
    y, slope = (
        evaluate_arrays(scale.transform(endpoint, Name("y"), d), {"y": events["dv"][rows]})
        for d in (False, True)
    )
    measured = slope[events["censored"][rows] == 0]
    factor = float(np.exp(-np.log(measured).mean())) if measured.size else 1.0
    data.columns["$DV"][rows] = factor * y
    data.notes.append(
        f"DV of {endpoint.name} is on the scale of {endpoint.transform}, times "
        f"{factor:.6g}, so that the OFV holds the transform's Jacobian."
    )
    return replace(scale, factor=factor)


def _covariates(data: StreamRows) -> None:
    table, token = data.problem.table, -99.0
    columns = {name: table.covariate(name) for name in data.model.covariates}
    while any(token in column.values for column in columns.values()):
        token = 10 * token - 9
    for name, column in columns.items():
        data.columns[name] = np.nan_to_num(column.values, nan=token)
        codes = [f"{i} is {level}" for i, level in enumerate(column.levels)]
        codes += [f"{token:g} is missing"] * bool(np.isnan(column.values).any())
        data.notes += [f"In {name}, {', '.join(codes)}."] * bool(codes)
    data.follow_interpolation(*columns)
    variables = assigned(data.model.statements)
    own = {*variables, *data.model.start, *data.model.etas, *data.model.states}

    def coded(node: Expr) -> Expr:
        match node:
            case Call("previous", (Name(name),)) if name in columns and name not in variables:
                values = np.roll(data.columns[name], 1) * data.problem.arrays.continues
                return data.add(f"{name} before", values)
            case Name(name) if name.lower() == "dv" and name not in own:
                return data.add("observed", np.nan_to_num(table.events["dv"]))
            case Call("lag" | "lag0" as function):
                return _earlier_dv(data, function, token if function == "lag" else 0.0)
            case Call("is.na", (column,)):
                return Call("==", (column, Number(token)))
            case Call("==" | "!=" as symbol, (Name(name), Text(level))):
                return Call(symbol, (Name(name), Number(columns[name].code(level))))
            case Call("%in%", (Name(name), Call("c", (Text(), *_) as texts))):
                levels = [columns[name].code(t.value) for t in texts if isinstance(t, Text)]
                return Call("%in%", (Name(name), Call("c", tuple(map(Number, levels)))))
        return node

    data.rewrite(coded)


def _earlier_dv(data: StreamRows, name: str, first: float) -> Name:
    events = data.problem.table.events
    values = np.full(events.size, first)
    for endpoint in range(len(data.model.endpoints)):
        rows = np.flatnonzero(events["scored"] & (events["endpoint"] == endpoint))
        follows = np.diff(data.problem.table.subject[rows]) == 0
        values[rows[1:][follows]] = events["dv"][rows[:-1][follows]]
    return data.add(f"{name} DV", values)


def _hazards(data: StreamRows) -> None:
    """The integrals between a subject's rows add up to the one at its last."""
    table, endpoints = data.problem.table, list(data.model.endpoints)
    events = table.events
    for i, endpoint in enumerate(endpoints):
        if endpoint.family != "hazard":
            continue
        rows = events["scored"] & (events["endpoint"] == i)
        data.refuse(rows & (events["dv"] > 1 - endpoint.interval), "an event between visits")
        restarts = data.resets | (events["steady"] > 0) | (events["time"] < 0)
        data.refuse(restarts, "a hazard through SS, a reset or negative times")
        last = np.zeros(rows.size)
        last[rows] = np.diff(table.subject[rows], append=-1) != 0
        state, (hazard,) = Name(f"{endpoint.name} cumulative"), endpoint.arguments
        total = Call("*", (state, data.add(f"{endpoint.name} last", last)))
        endpoints[i] = replace(endpoint, arguments=(hazard, total))
        data.model = replace(
            data.model,
            statements=(*data.model.statements, Assign(Call("d/dt", (state,)), hazard)),
            states=(*data.model.states, state.name),
            endpoints=tuple(endpoints),
        )


def _start_after_zero(data: StreamRows) -> None:
    """A hazard in powers of the time, such as Weibull's, has no derivative at 0."""
    if any(endpoint.family == "hazard" for endpoint in data.model.endpoints):
        time = Name("time from 0")
        data.rewrite(lambda node: time if node in [*map(Name, TIME_NAMES)] else node)
        first = Assign(time, Call("max", (Name("t"), Number(_SOONEST))))
        data.model = replace(data.model, statements=(first, *data.model.statements))


def _occasions(data: StreamRows) -> dict[str, tuple[str, int]]:
    found = {}
    for block in data.model.omegas:
        if block.occasion:
            etas = data.problem.arrays.eta_of[:, data.model.etas.index(block.etas[0])]
            distinct, index = np.unique(etas, return_inverse=True)
            name = f"{block.occasion} number"
            data.columns[name] = np.asarray(index + 1, np.float64)
            found[block.occasion] = name, distinct.size
            data.follow_interpolation(name)
    return found


def _durations(data: StreamRows) -> None:
    """NONMEM has no DUR. A modelled duration is the same, whatever the bioavailability."""
    events = data.problem.table.events
    timed = (events["duration"] > 0) & (data.columns["$AMT"] > 0)
    data.columns["$RATE"][timed] = MODELLED_DURATION
    for state in np.unique(events["compartment"][timed]):
        into = (events["kind"] == DOSE) & (events["compartment"] == state)
        name = data.carried(f"duration {state + 1}", into, events["duration"], 0.0)
        target = Call("dur", (Name(data.model.states[state]),))
        line = If(Call(">", (name, Number(0.0))), (Assign(target, name),))
        data.model = replace(data.model, statements=(*data.model.statements, line))


def _dose_history(data: StreamRows, node: Expr) -> Expr:
    """tad(), tafd() and podo() from columns, which hold only doses given at their rows."""
    if not (isinstance(node, Call) and node.function in DOSE_FUNCTIONS):
        return node
    table, what = data.problem.table, expression_text(node)
    events, doses = table.events, table.events["kind"] == DOSE
    for state in names(node):
        doses = doses & (events["compartment"] == data.model.states.index(state))
    if data.model.sets("alag"):
        raise untranslated(f"{what} beside a lag", "Use one of the two.", node.at)
    hidden = doses & ((events["repeats"] > 0) | (events["steady"] > 0))
    data.refuse(hidden | data.resets, f"{what} with ADDL, SS or a reset")
    if node.function == "podo":
        return data.carried(what, doses, events["amount"], 0.0)
    if node.function == "tafd":
        before = (doses.cumsum() - doses)[table.starts[:-1]][table.subject]
        doses = doses & (doses.cumsum() - before == 1)
    start = np.minimum(events["time"][table.starts[:-1]], 0)[table.subject]
    return Call("-", (Name("t"), data.carried(f"{what} from", doses, events["time"], start)))


def _recalls(node: Expr) -> bool:
    return isinstance(node, Call) and node.function == "previous"
