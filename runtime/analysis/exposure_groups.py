"""Exposures summed up by regimen and subgroup. A number that is infinite or unknown is None."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.study.formulas import checked_formula, covariates_read
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Call, Expr
from covaria.runtime.analysis.exposures import Exposed
from covaria.runtime.analysis.strata import MOST_VALUES, strata
from covaria.runtime.data.table import Covariate, Floats, Integers
from covaria.runtime.estimate.exposure import METRICS
from covaria.runtime.study.population import evaluate

PERCENTILES = (5, 25, 50, 75, 95)
_CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")


class Spread(NamedTuple):
    """Between subjects. `lower` and `upper` are the 95% confidence interval of the median."""

    p5: float | None
    p25: float | None
    median: float | None
    p75: float | None
    p95: float | None
    lower: float | None = None
    upper: float | None = None


class Share(NamedTuple):
    target: str
    share: float | None
    lower: float | None = None
    upper: float | None = None


class Group(NamedTuple):
    regimen: str
    subgroup: str
    window: str
    subjects: int
    failed: int
    """Those of them for whom the model cannot be solved. They take no part in the rest."""
    auc: Spread
    cmax: Spread
    tmax: Spread
    ctrough: Spread
    targets: list[Share]


class Question(NamedTuple):
    by: Mapping[str, Sequence[float]]
    """Columns, each with the values at which it is cut, if any were given."""
    targets: Mapping[str, Expr]

    @classmethod
    def of(cls, by: Sequence[str], targets: Sequence[str]) -> "Question":
        return cls(dict(map(_cuts, by)), {text: _target(text) for text in targets})

    @property
    def columns(self) -> list[str]:
        read = (name.name for target in self.targets.values() for name in covariates_read(target))
        return [*self.by, *(name for name in read if name.lower() not in METRICS)]


def groups(found: Exposed, question: Question) -> Iterator[Group]:
    """Areas over windows of different lengths are never pooled, unless there are very many."""
    dosed = np.flatnonzero(np.isfinite(found.windows[:, 0]))
    columns = [_cut(found.covariates[name.lower()], cuts) for name, cuts in question.by.items()]
    subgroups = strata(columns, dosed)
    values = {name: Covariate(name, x) for name, x in zip(METRICS, found.metrics.T, strict=True)}
    reached = {
        text: evaluate(target, {**found.covariates, **values}, len(found.metrics))
        for text, target in question.targets.items()
    }
    for dosing, alike in _by_dosing(found, dosed).items():
        for name, members in subgroups.items():
            members = np.intersect1d(alike, members, assume_unique=True)
            solved = members[~np.isnan(found.metrics[members, 0])]
            auc, cmax, tmax, ctrough = map(_spread, found.metrics[solved].T)
            if members.size:
                yield Group(
                    ", ".join(filter(None, [found.label, dosing])),
                    name,
                    _window(found.windows[members]),
                    members.size,
                    members.size - solved.size,
                    *(auc, cmax, tmax, ctrough),
                    [Share(text, _mean(each[solved])) for text, each in reached.items()],
                )


def with_intervals(group: Group, drawn: Sequence[Group]) -> Group:
    """The central 95% of the medians and shares that other values of the parameters gave."""

    def ends(values: Sequence[float | None]) -> dict[str, Any]:
        known = [value for value in values if value is not None]
        lower, upper = np.percentile(known, (2.5, 97.5)).tolist() if known else (nan, nan)
        return {"lower": lower, "upper": upper}

    spreads = {
        name: getattr(group, name)._replace(**ends([getattr(g, name).median for g in drawn]))
        for name in METRICS
    }
    shares = [
        share._replace(**ends([other.targets[i].share for other in drawn]))
        for i, share in enumerate(group.targets)
    ]
    return group._replace(targets=shares, **spreads)


def _by_dosing(found: Exposed, dosed: Integers) -> dict[str, Integers]:
    """By the last dose and the window's rough length; by less, where that gives too many."""
    if found.last_dose is None:
        return {"": dosed}
    amount, length = found.last_dose[dosed], _rounded(np.diff(found.windows[dosed])[:, 0], 2)
    unknown = np.full(dosed.size, -1.0)
    for keys in (
        (amount, length),
        (unknown, length),
        (unknown, np.where(length < np.inf, -1, length)),
    ):
        kinds, kind = np.unique(np.array(keys), axis=1, return_inverse=True)
        if kinds.shape[1] <= MOST_VALUES:
            break
    varied = np.unique(kinds[1]).size > 1
    return {
        _dosing(dose, span, varied): dosed[kind.ravel() == k]
        for k, (dose, span) in enumerate(kinds.T)
    }


def _dosing(dose: float, span: float, varied: bool) -> str:
    """A negative number stands for any."""
    amount = f"dose {dose:g}" if dose >= 0 else "all doses"
    rhythm = "single" if span == np.inf else f"every {span:g}" if span > 0 else "repeated"
    return f"{amount}, {rhythm}" if varied else amount


def _window(windows: Floats) -> str:
    starts, lengths = windows[:, 0], np.diff(windows)[:, 0].round(6)
    if (starts == starts[0]).all() and (lengths == lengths[0]).all():
        return "{:g} to {:g}".format(*windows[0])
    span = " to ".join(dict.fromkeys(f"{x:.4g}" for x in (lengths.min(), lengths.max())))
    return f"last {span}" if isfinite(lengths.min()) else "dose to inf"


def _spread(values: Floats) -> Spread:
    with np.errstate(invalid="ignore"):  # An area may be infinite.
        found = np.percentile(values, PERCENTILES) if values.size else np.full(5, nan)
    return Spread(*(x if isfinite(x) else None for x in found.tolist()))


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def _cut(column: Covariate, cuts: Sequence[float]) -> Covariate:
    if not cuts:  # Ranges are named by their ends, which drawn values would make long.
        many = not column.levels and np.unique(column.values).size > 100
        short = _rounded(column.values, 4) if many else column.values
        return Covariate(column.name, short, column.levels)
    if column.levels:
        raise Refusal(f"{column.name} holds text, not numbers", "Name it without values to cut at.")
    between = (f"{low:g} to under {high:g}" for low, high in pairwise(cuts))
    levels = (f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} or more")
    index = np.searchsorted(cuts, column.values, "right")
    return Covariate(column.name, np.where(np.isnan(column.values), nan, index), levels)


def _rounded(values: Floats, digits: int) -> Floats:
    distinct, index = np.unique(values, return_inverse=True)
    return np.array([float(f"{x:.{digits}g}") for x in distinct.tolist()])[index]


def _cuts(text: str) -> tuple[str, list[float]]:
    name, sign, listed = text.partition("=")
    try:
        cuts = [float(word) for word in listed.split(",")] if sign else []
    except ValueError:
        cuts = [nan]
    if not all(map(isfinite, cuts)) or cuts != sorted({*cuts}):
        raise Refusal(f"cannot group by {text}", "Give a column, or rising cuts too: EGFR=30,60.")
    return name.strip(), cuts


def _target(text: str) -> Expr:
    target = checked_formula(parse_expression(text, "the target"))
    reads_exposure = any(name.name.lower() in METRICS for name in covariates_read(target))
    if not (isinstance(target, Call) and target.function in _CONDITIONS and reads_exposure):
        remedy = f'Compare {", ".join(METRICS)} with a value: "ctrough > 2 & cmax < 20".'
        raise Refusal("the target is no condition on an exposure", remedy, target.at)
    return target
