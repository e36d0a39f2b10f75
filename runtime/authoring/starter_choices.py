"""The usual space of PK models, as the lines of a first spec.

Its alternatives share their parameters where they can, so that each starts from the estimates of
another: every kind of absorption has the mean time `mat`.

The typical `vm` is a clearance times `km`. Where elimination is linear, only that clearance is
determined. A step in a free `vm` would multiply it, up to values that make the equations stiff.
"""

from typing import NamedTuple

import numpy as np

from covaria.runtime.authoring.pooled import Pooled
from covaria.runtime.data.table import DOSE, EventTable, Floats

_ABSORPTIONS = ("first-order", "zero-order", "sequential", "lagged", "transit")
_ERRORS = {
    "proportional": "prop(prop.sd)",
    "combined": "add(add.sd) + prop(prop.sd)",
    "additive": "add(add.sd)",
}
_OPTIONAL = ("lag", "dur", "km", "q", "vp")
_WITH_ETA = ("cl", "v", "mat", *_OPTIONAL)
"""Without one on absorption, a model fits best with absorption and elimination swapped."""
_BOUNDED = {
    **dict.fromkeys(("mat", "vp", "vp2"), (100, 100)),
    **dict.fromkeys(("lag", "dur", "q", "q2"), (1000, 100)),
    "km": (1000, 1000),
}
"""The factors by which each may fall and rise. In a variant that is too large for the data, it
would run off to where the equations are stiff, and take minutes to get there. A part that vanishes
with it has the room to do so."""
MEANING = {
    "mat": "mean absorption time, or 1 / ka",
    "lag": "lag",
    "dur": "duration of a release that precedes absorption",
    "clm": "saturable clearance at low concentrations, or vm / km",
    "km": "concentration at half of the greatest rate, vm",
    "q": "clearance to the first peripheral compartment",
    "vp": "its volume",
    "q2": "clearance to the second",
    "vp2": "its volume",
}
_INFUSED = """if (absorption == "zero-order") modelled <- c(central = "dur")
if (absorption == "sequential") modelled <- c(depot = "dur")"""
_ABSORPTION = """if (absorption == "zero-order") {
  dur(central) <- 2 * mat
  input <- 0
} else if (absorption == "transit") {
  ktr <- 4 / mat # the depot and three transit compartments
  d/dt(depot) <- -ktr * depot
  input <- ktr * transit3
} else {
  d/dt(depot) <- -depot / mat
  input <- depot / mat
}
if (absorption == "sequential") dur(depot) <- dur
if (absorption == "lagged") alag(depot) <- lag"""
_EMPTY_DEPOT = "d/dt(depot) <- -depot # the doses go to compartment 2, so an empty depot is 1"
_ELIMINATION = """cp <- central / v
if (elimination == "linear") {
  loss <- cl * cp
} else if (elimination == "saturable") {
  loss <- vm * cp / (km + cp)
} else {
  loss <- cl * cp + vm * cp / (km + cp)
}"""
_DISTRIBUTION = """if (peripherals == 0) {
  d/dt(central) <- INPUT-loss
} else if (peripherals == 1) {
  d/dt(central) <- INPUT-loss - q * (cp - periph / vp)
} else {
  d/dt(central) <- INPUT-loss - q * (cp - periph / vp) - q2 * (cp - periph2 / vp2)
}
if (peripherals >= 1) d/dt(periph) <- q * (cp - periph / vp)
if (peripherals == 2) d/dt(periph2) <- q2 * (cp - periph2 / vp2)"""
_TRANSIT = """if (absorption == "transit") {
  d/dt(transit1) <- ktr * (depot - transit1)
  d/dt(transit2) <- ktr * (transit1 - transit2)
  d/dt(transit3) <- ktr * (transit2 - transit3)
}"""


class Space(NamedTuple):
    data: list[str]
    choices: list[str]
    typical: dict[str, float]
    starts: dict[str, str]
    """Those that have bounds, or depend on a choice."""
    etas: list[str]
    model: list[str]


def usual_space(table: EventTable, fit: Pooled) -> Space:
    doses = table.events[table.events["kind"] == DOSE]
    since, typical = _since_first_dose(table), _typical(table, fit)
    # A dose that has a rate keeps it, and one into the blood needs the depot to keep its number.
    infused, direct = (doses["rate"] != 0) | (doses["duration"] > 0), doses["compartment"] > 0
    barred = {"zero-order": (infused | direct).any(), "sequential": (infused & ~direct).any()}
    absorptions = [kind for kind in _ABSORPTIONS if not barred.get(kind)]
    positive = (since > 0).all() and (table.events["dv"][table.events["scored"]] > 0).all()
    errors = [kind for kind in _ERRORS if positive or kind != "proportional"]
    choices = [
        "peripherals <- 0:2",
        *([f"absorption <- {_vector(absorptions)}"] if fit.ka else []),
        'elimination <- c("linear", "saturable", "mixed")',
        f"error <- {_vector(errors)}",
        f"optional({', '.join(f'eta.{name}' for name in _OPTIONAL if name in typical)})",
        "correlated(eta.cl, eta.vm, eta.v)",
    ]
    etas = [name for name in typical if name in _WITH_ETA]
    model = [f"{n} <- exp(t{n}{f' + eta.{n}' * (n in etas)})" for n in typical if n != "clm"]
    model.append("vm <- exp(tclm + tkm + eta.vm)")
    parts = [_ABSORPTION] if fit.ka else [_EMPTY_DEPOT] * bool(direct.any())
    parts += [_ELIMINATION, _DISTRIBUTION.replace("INPUT-", "input - " if fit.ka else "-")]
    model += "\n".join([*parts, *[_TRANSIT] * bool(fit.ka)]).split("\n")
    model += [f'if (error == "{kind}") cp ~ {_ERRORS[kind]}' for kind in errors]
    data, starts = _INFUSED.split("\n") * bool(fit.ka), _starts(table, typical)
    return Space(data, choices, typical, starts, [*etas, "vm"], model)


def small_error(table: EventTable) -> float:
    """A start for an additive error beside a proportional one."""
    dv = table.events["dv"][table.events["scored"]]
    return float(np.quantile(dv[dv > 0], 0.05) / 4)


def _starts(table: EventTable, typical: dict[str, float]) -> dict[str, str]:
    """A second route of elimination starts small, and an error that stands alone large."""
    starts = {
        name: f"c({value / factors[0]:.2g}, {value:.3g}, {value * factors[1]:.2g})"
        for name, value in typical.items()
        if (factors := _BOUNDED.get(name))
    }
    starts["cl"] = f'ifelse(elimination == "mixed", {typical["cl"] / 5:.3g}, {typical["cl"]:.3g})'
    rows = table.events[table.events["scored"]]
    dv = rows["dv"][rows["dv"] > 0]
    small = max(small_error(table), dv.min() * (rows["dv"] == 0).any())
    error = (
        f'ifelse(error == "additive", {max(small, np.sqrt(np.mean(dv**2)) / 3):.2g}, {small:.2g})'
    )
    if (rows["dv"] == 0).any():
        # A variant that predicts 0 there, as within a lag, would gain without end as add.sd fell.
        error = f"c({dv.min() / 2:.2g}, {error}) # a DV of 0 may be anything under {dv.min():.2g}"
    return starts | {"add.sd": error}


def _typical(table: EventTable, fit: Pooled) -> dict[str, float]:
    """At the median concentration, saturable elimination starts as fast as the linear one."""
    dv, since = table.events["dv"][table.events["scored"]], _since_first_dose(table)
    km, cl, v = float(np.median(dv[dv > 0])), fit.cl, fit.v
    found = {"cl": cl, "v": v, "clm": 2 * cl, "km": km, "q": cl, "vp": v / 2}
    found |= {"q2": cl / 5, "vp2": v}
    if not fit.ka:
        return found
    mat, first = 1 / fit.ka, float(since[since > 0].min(initial=np.inf))
    brief = min(mat / 4, first / 2)  # from a long one, the release would take absorption's place
    return {"mat": mat, "lag": brief, "dur": brief, **found}


def _since_first_dose(table: EventTable) -> Floats:
    """For each observation, counting from its subject's start or last reset."""
    events = table.events
    opens = events["reset"].copy()
    opens[table.starts[:-1]] = True
    dosed = (events["kind"] == DOSE) & ((events["amount"] > 0) | (events["steady"] > 0))
    times = np.where(dosed, events["time"] - events["interval"] * (events["steady"] > 0), np.inf)
    first = np.minimum.reduceat(times, np.flatnonzero(opens))[opens.cumsum() - 1]
    return np.asarray((events["time"] - first)[events["scored"]])


def _vector(texts: list[str]) -> str:
    return "c(" + ", ".join(f'"{text}"' for text in texts) + ")"
