"""A fitted model's table of estimates: intervals, back-transformed values, BSV and shrinkage."""

from collections.abc import Callable, Collection, Iterator, Mapping
from math import expm1, inf, isfinite, sqrt

from covaria.compiler.model.definition import Model
from covaria.compiler.model.parameters import back_transform
from covaria.registry.records import Parameter
from covaria.runtime.estimate.intervals import LARGEST_EXPONENT, Intervals
from covaria.runtime.estimate.job import FitResult


def parameter_records(
    role: str,
    model: Model,
    result: FitResult,
    plain: Intervals,
    adjusted: Intervals,
    shrinkage: Mapping[str, float],
    coefficients: Collection[str] = (),
) -> Iterator[Parameter]:
    """`model` holds its relations in its text, and `coefficients` names their thetas."""
    se = plain.uncertainty.se

    def row(name: str, kind: str) -> Parameter:
        value = result.estimates[name]
        found = Parameter(role, name, kind, value, fixed=name not in result.estimated)
        if isfinite(error := se.get(name, inf)):
            found = found._replace(se=error, rse=100 * error / abs(value) if value else None)
        if name in plain.ends:
            lower, upper = map(_finite, plain.ends[name])
            method = "profile" if name in plain.profiled else "wald"
            found = found._replace(lower=lower, upper=upper, method=method)
        if name in adjusted.ends:
            value, (lower, upper) = adjusted.estimates[name], map(_finite, adjusted.ends[name])
            found = found._replace(adjusted=value, adjusted_lower=lower, adjusted_upper=upper)
        return found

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
                label = block.labels[i] if block.labels else ""
                yield found._replace(shrinkage=shrinkage.get(name), label=label or None)
            else:
                spread = sqrt(result.estimates[block.etas[i]] * result.estimates[block.etas[j]])
                correlation = result.estimates[name] / spread if spread else None
                yield row(name, "covariance")._replace(transform="correlation", back=correlation)


def back_function(model: Model, row: Parameter) -> tuple[str | None, Callable[[float], float]]:
    """The row's transform, where that is a function of its estimate alone."""
    if not row.transform or row.transform == "correlation":
        return None, float
    of_a_variance = dict([_CV, _SD]).get(row.transform)
    return row.transform, of_a_variance or back_transform(model, row.name).apply


def _finite(end: float) -> float | None:
    """As the registry holds it."""
    return end if isfinite(end) else None


def _transformed(row: Parameter, name: str, function: Callable[[float], float]) -> Parameter:
    lower = upper = None
    if row.method:
        lower = function(-LARGEST_EXPONENT if row.lower is None else row.lower)
        upper = None if row.upper is None else function(row.upper)
    return row._replace(
        transform=name, back=function(row.estimate), back_lower=lower, back_upper=upper
    )


def _cv(variance: float) -> float:
    return 100 * sqrt(expm1(max(0, variance))) if variance < LARGEST_EXPONENT else float("inf")


_CV, _SD = ("cv", _cv), ("sd", lambda variance: sqrt(max(0, variance)))
