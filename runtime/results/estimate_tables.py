"""A model's estimates as tables that fit in 80 columns."""

from collections.abc import Iterator, Sequence

from covaria.registry.records import Parameter
from covaria.runtime.display import Part, Table, decimals, fields, figure

_SPREADS = {"cv": "CV {}%", "sd": "SD {}", "correlation": "r {}"}


def estimate_tables(rows: Sequence[Parameter]) -> Iterator[Part]:
    random = [row for row in rows if row.transform in _SPREADS]
    thetas = [row for row in rows if row.transform not in _SPREADS]
    yield Table(
        "",
        ("parameter", "estimate", "SE", "RSE%", "back-transf.", "95% CI"),
        "<>>>>>",
        [(*_estimate(row), figure(row.back), _interval(row)) for row in thetas],
    )
    yield Table(
        "",
        ("eta", "variance", "SE", "RSE%", "BSV", "95% CI", "shrink%"),
        "<>>>>>>",
        [
            (*_estimate(row), _spread(row), _interval(row), decimals(row.shrinkage, 1))
            for row in random
        ],
    )
    yield fields("", {row.name: row.label or "" for row in rows})


def _estimate(row: Parameter) -> tuple[str, ...]:
    rse = decimals(row.rse, 1) if (row.rse or 0) < 1000 else ">999"
    return row.name, figure(row.estimate), "fixed" if row.fixed else figure(row.se, 3), rse


def _spread(row: Parameter) -> str:
    return "" if row.back is None else _SPREADS[row.transform or ""].format(figure(row.back, 3))


def _interval(row: Parameter) -> str:
    """Of the back-transformed value, where there is one."""
    if row.se is None or row.transform == "correlation":
        return ""
    ends = (row.back_lower, row.back_upper) if row.transform else (row.lower, row.upper)
    return " to ".join(figure(end, 3) or "Inf" for end in ends)
