"""A model's estimates as tables that fit in 80 columns."""

from collections.abc import Iterator, Sequence
from math import expm1, inf, tanh

from covaria.registry.records import Parameter
from covaria.runtime.display import Part, Table, decimals, fields, figure
from covaria.runtime.search.explained import Explained

_SPREADS = {"cv": "CV {}%", "sd": "SD {}", "correlation": "r {}"}


def estimate_tables(rows: Sequence[Parameter]) -> Iterator[Part]:
    random = [row for row in rows if row.transform in _SPREADS]
    thetas = [row for row in rows if row.transform not in _SPREADS]
    yield Table(
        "",
        ("parameter", "estimate", "SE", "back-transf.", "RSE%", "95% CI"),
        "<>>>>>",
        [(*_estimate(row), figure(row.back), _rse(row), _interval(row)) for row in thetas],
    )
    yield Table(
        "Allowing for selection",
        ("coefficient", "estimate", "95% CI"),
        "<>>",
        [
            (row.name, figure(row.adjusted), interval_text(row.adjusted_lower, row.adjusted_upper))
            for row in rows
            if row.adjusted is not None
        ],
    )
    yield Table(
        "",
        ("eta", "variance", "SE", "BSV", "RSE%", "95% CI", "shrink%"),
        "<>>>>>>",
        [
            (*_estimate(row), _spread(row), _rse(row), _interval(row), decimals(row.shrinkage, 1))
            for row in random
        ],
    )
    yield fields("", {row.name: row.label or "" for row in rows})


def frem_tables(rows: Sequence[Explained]) -> Iterator[Table]:
    def shown(value: float, lower: float | None, upper: float | None) -> str:
        known = lower is not None or upper is not None
        return figure(value, 3) + f" ({interval_text(lower, upper)})" * known

    cells = [(row.coefficient, shown(*row[6:9]), shown(*row[3:6])) for row in rows]
    header = ("coefficient", "given its covariate alone", "given all covariates")
    yield Table("FREM's coefficients, with 95% intervals", header, "<>>", cells)
    shares = {f"{row.parameter} ~ {row.covariate}": row.explained for row in rows}
    shares |= {f"{row.parameter} ~ all together": row.explained_by_all for row in rows}
    title = "Percent of a parameter's variance between subjects that a covariate explains"
    yield Table(title, (), "<>", [(text, decimals(share, 1)) for text, share in shares.items()])


def back_rse(row: Parameter) -> float | None:
    """In percent of the back-transformed value, by the delta method."""
    if row.se is None or not row.back or row.transform == "correlation":
        return None
    x = row.estimate
    if row.transform == "expit":  # its range is not recorded, but its lower end gives it away
        spanned = tanh(x / 2) - tanh(-inf if row.lower is None else row.lower / 2)
        if row.back_lower is None or not spanned:
            return None
        slope = (row.back - row.back_lower) * (1 - tanh(x / 2) ** 2) / (2 * spanned)
        return 100 * row.se * slope / abs(row.back)
    if row.transform == "exp":
        return 100 * row.se
    return 50 * row.se / (-expm1(-x) if row.transform == "cv" else x)


def _estimate(row: Parameter) -> tuple[str, ...]:
    return row.name, figure(row.estimate), "fixed" if row.fixed else figure(row.se, 3)


def _rse(row: Parameter) -> str:
    """Of the back-transformed value, where there is one."""
    rse = back_rse(row) if row.transform else row.rse
    return decimals(rse, 1) if (rse or 0) < 1000 else ">999"


def _spread(row: Parameter) -> str:
    return "" if row.back is None else _SPREADS[row.transform or ""].format(figure(row.back, 3))


def _interval(row: Parameter) -> str:
    """Of the back-transformed value, where there is one."""
    if (row.se is None and not row.method) or row.transform == "correlation":
        return ""
    ends = (row.back_lower, row.back_upper) if row.transform else (row.lower, row.upper)
    return interval_text(*ends)


def interval_text(lower: float | None, upper: float | None) -> str:
    return f"{figure(lower, 3) or '-Inf'} to {figure(upper, 3) or 'Inf'}"
