"""The endpoints as statements that set Y, with one EPS of variance 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from covaria.compiler.fortran.lines import formula
from covaria.compiler.model.definition import Endpoint, Transform
from covaria.compiler.model.families import family_of, has_error_model
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement

_BOX_COX = "ifelse({1} == 0, log({0}), (({0})^({1}) - 1) / ({1}))"
TRANSFORMS: dict[Transform, tuple[str, str]] = {
    "none": ("x", "1"),
    "lnorm": ("log(x)", "1 / x"),
    "logitNorm": ("logit(x, a, b)", "(b - a) / ((x - a) * (b - x))"),
    "boxCox": (_BOX_COX.format("x", "a"), "x^(a - 1)"),
    "yeoJohnson": (
        f"ifelse(x < 0, -{_BOX_COX.format('1 - x', '2 - a')}, {_BOX_COX.format('1 + x', 'a')})",
        "ifelse(x < 0, (1 - x)^(1 - a), (1 + x)^(a - 1))",
    ),
}
"""Each with its derivative, in the value x and the transform's arguments a and b."""

_ITEMS = {word: Name(f"${word}") for word in ("DV", "MDV", "CENS", "IPRED", "W", "Y", "F_FLAG")}
_ITEMS |= {"IWRES": Name("$IWRES"), "EPS": Name("$EPS(1)")}


@dataclass(frozen=True)
class DvScale:
    """How an endpoint's DV is written: transformed, and then multiplied by a factor.

    NONMEM's OFV has no Jacobian of the transform. The factor that makes the Jacobian 1 over all
    observations, as Box and Cox (1964) did, keeps the OFV as it is.
    """

    arguments: tuple[float, ...] = ()
    factor: float = 1.0

    def transform(self, endpoint: Endpoint, x: Expr, derivative: bool = False) -> Expr:
        arguments = dict(zip("ab", map(Number, self.arguments), strict=False))
        return formula(TRANSFORMS[endpoint.transform][derivative], x=x, **arguments)

    def times(self, x: Expr) -> Expr:
        return x if self.factor == 1 else Call("*", (Number(self.factor), x))


def observing(
    endpoints: Sequence[Endpoint], scales: Sequence[DvScale], censored: bool
) -> Iterator[Statement]:
    pairs = list(zip(endpoints, scales, strict=True))
    yield from _by_endpoint([_moments(endpoint, scale) for endpoint, scale in pairs])
    yield _where("MDV == 0 && W != 0", _set("IWRES", "(DV - IPRED) / W"))
    yield _set("Y", "IPRED + W * EPS")
    if censored:
        chance = _set("Y", "phi(CENS * (DV - IPRED) / abs(W))")
        yield _where("CENS != 0", _set("F_FLAG", "1"), chance)
    yield from _by_endpoint([_likelihood(endpoint) for endpoint in endpoints])


def _by_endpoint(lines: Sequence[tuple[Statement, ...]]) -> Iterator[Statement]:
    for number, own in enumerate(lines, 1):
        chosen = Call("==", (Name("$DVID"), Number(number)))
        yield from [If(chosen, own)] if len(lines) > 1 else own


def _moments(endpoint: Endpoint, scale: DvScale) -> tuple[Statement, ...]:
    f = endpoint.prediction
    deviation = _deviation(endpoint, f) if has_error_model(endpoint) else Number(0.0)
    lines = (
        _set("IPRED", "x", x=scale.times(scale.transform(endpoint, f))),
        _set("W", "x", x=scale.times(deviation)),
    )
    plain = endpoint.transform == "none" and not endpoint.power and has_error_model(endpoint)
    return lines if plain else (_where("MDV == 0", *lines),)  # Others may have no value at a dose.


def _likelihood(endpoint: Endpoint) -> tuple[Statement, ...]:
    if endpoint.family == "normal":
        return ()
    given = {"residual": formula("DV - IPRED", **_ITEMS), "variance": formula("W^2", **_ITEMS)}
    text = family_of(endpoint).deviance
    arguments = dict(zip(family_of(endpoint).parameters, endpoint.arguments, strict=True))
    lines = _set("F_FLAG", "2"), _set("Y", text, **given, **arguments)
    return (_where("MDV == 0", *((If(endpoint.when, lines),) if endpoint.when else lines)),)


def _deviation(endpoint: Endpoint, f: Expr) -> Expr:
    add, prop, power = endpoint.add, endpoint.prop, endpoint.power
    if not prop:
        assert add
        return add
    size = "abs(f)^c" if power else "abs(f)" if add and endpoint.combined1 else "f"
    scaled = formula(f"b * {size}", b=prop, f=f, c=power or f)
    if not add:
        return scaled
    return formula("a + s" if endpoint.combined1 else "sqrt(a^2 + s^2)", a=add, s=scaled)


def _set(item: str, text: str, **values: Expr) -> Assign:
    return Assign(_ITEMS[item], formula(text, **_ITEMS, **values))


def _where(text: str, *statements: Statement) -> If:
    return If(formula(text, **_ITEMS), statements)
