"""A fitted model's table of estimates: intervals, back-transformed values, BSV and shrinkage."""

from collections.abc import Callable, Collection, Iterator, Mapping
from math import exp, expm1, isfinite, sqrt

from covaria.compiler.model.definition import Model
from covaria.compiler.model.parameters import back_transform
from covaria.registry.records import Parameter
from covaria.runtime.estimate.job import Z_95, FitResult

_LARGEST_EXPONENT = 700.0


def parameter_records(
    role: str,
    model: Model,
    result: FitResult,
    se: Mapping[str, float],
    shrinkage: Mapping[str, float],
    coefficients: Collection[str] = (),
) -> Iterator[Parameter]:
    """`model` holds its relations in its text, and `coefficients` names their thetas."""

    def row(name: str, kind: str) -> Parameter:
        value, error = result.estimates[name], se.get(name)
        plain = Parameter(role, name, kind, value, fixed=name not in result.estimated)
        if error is None or not isfinite(error):
            return plain
        lower, upper = _interval(value, error, positive=kind in ("variance", "residual"))
        rse = 100 * error / abs(value) if value else None
        return plain._replace(se=error, rse=rse, lower=lower, upper=upper)

    for theta in model.thetas:
        kind = "coefficient" if theta.name in coefficients else "theta"
        found = row(theta.name, "residual" if theta.residual else kind)
        scale = back_transform(model, theta.name)
        if scale.kind != "none" and found.kind == "theta":
            found = _transformed(found, scale.kind, scale.apply)
        yield found._replace(label=theta.label or None)
    for block in model.omegas:
        for name, (i, j) in block.entries.items():
            if i == j:
                log_normal = back_transform(model, name).kind == "exp"
                found = _transformed(row(name, "variance"), *(_CV if log_normal else _SD))
                yield found._replace(shrinkage=shrinkage.get(name))
            else:
                spread = sqrt(result.estimates[block.etas[i]] * result.estimates[block.etas[j]])
                correlation = result.estimates[name] / spread if spread else None
                yield row(name, "covariance")._replace(transform="correlation", back=correlation)


def _interval(value: float, se: float, positive: bool) -> tuple[float, float]:
    """Wald's, on the log scale for a parameter that cannot be negative."""
    if positive and value > 0:
        factor = exp(min(Z_95 * se / value, _LARGEST_EXPONENT))
        return value / factor, value * factor
    return value - Z_95 * se, value + Z_95 * se


def _transformed(row: Parameter, name: str, function: Callable[[float], float]) -> Parameter:
    lower, upper = (None if end is None else function(end) for end in (row.lower, row.upper))
    return row._replace(
        transform=name, back=function(row.estimate), back_lower=lower, back_upper=upper
    )


def _cv(variance: float) -> float:
    return 100 * sqrt(expm1(max(0, variance))) if variance < _LARGEST_EXPONENT else float("inf")


_CV, _SD = ("cv", _cv), ("sd", lambda variance: sqrt(max(0, variance)))
