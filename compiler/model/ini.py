"""The `ini` block: thetas and omega blocks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf, isfinite, sqrt

import numpy as np

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import OmegaBlock, Prior, Theta
from covaria.compiler.model.priors import is_prior, read_priors
from covaria.compiler.text.constants import numbers
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.printer import expression_text, statement_text
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Statement, Text, Tilde
from covaria.compiler.text.walk import names, operands, rewritten

_FIX = ("fix", "fixed", "FIX", "FIXED")
_SCALES = ("sd", "var", "cor", "cov")
_FORMS = 'Write a theta as `a <- 1`, an eta as `e ~ 0.1`, and after either `; label("...")`.'


@dataclass(frozen=True)
class Ini:
    thetas: tuple[Theta, ...]
    omegas: tuple[OmegaBlock, ...]
    places: dict[str, Position]
    """Where each theta and eta is declared."""
    priors: tuple[Prior, ...]


@dataclass
class _Triangle:
    """An omega block as it grows, row by row."""

    fixed: bool
    occasion: str | None
    etas: list[str] = field(default_factory=list)
    rows: list[list[float]] = field(default_factory=list)


def read_ini(block: Block) -> Ini:
    thetas: list[Theta] = []
    triangles: list[_Triangle] = []
    repeats: list[tuple[tuple[str, ...], Tilde]] = []
    labels: dict[str, str] = {}
    places: dict[str, Position] = {}
    previous: Statement | None = None
    for statement in block.statements:
        match statement:
            case Assign(Name() as name, value, label):
                _declare(name, places)
                thetas.append(_theta(name.name, value, label))
            case Tilde() if is_prior(statement):
                pass
            case Tilde(left, Call("same")):
                repeats.append((tuple(_declare(e, places) for e in operands(left, "+")), statement))
            case Tilde(left, _, _, label):
                labels |= _labels(left, label)
                _add_etas(
                    [_declare(eta, places) for eta in operands(left, "+")], statement, triangles
                )
            case Call("label", (Text(label),), ()) if isinstance(previous, Assign | Tilde):
                if isinstance(previous, Assign):
                    thetas[-1] = replace(thetas[-1], label=label)
                else:
                    labels |= _labels(previous.left, label)
            case _:
                cause = f"ini does not support {statement_text(statement).splitlines()[0]}"
                raise Refusal(cause, _FORMS, statement.at)
        previous = statement
        _check_sizes(len(thetas), len(places) - len(thetas), statement.at)
    omegas: list[OmegaBlock] = []
    for omega in (omega for triangle in triangles for omega in _independent(triangle)):
        if omega.start == ((0.0,),):  # how nlmixr2 and NONMEM switch an eta off
            thetas.append(Theta(omega.etas[0], 0.0, fixed=True))
        else:
            _check_positive_definite(omega, places[omega.etas[0]])
            own = tuple(labels.get(eta, "") for eta in omega.etas)
            omegas.append(replace(omega, labels=own if any(own) else ()))
    for etas, line in repeats:
        _add_same(etas, line, omegas)
    priors = read_priors(list(filter(is_prior, block.statements)), thetas, omegas)
    return Ini(tuple(thetas), tuple(omegas), places, priors)


def _labels(etas: Expr, label: str) -> dict[str, str]:
    """Those of a block's etas are parted by semicolons."""
    own = names(etas)
    parts = [part.strip() for part in label.split(";")] if own[1:] else [label]
    return dict(zip(own, parts, strict=True)) if len(parts) == len(own) else {}


def _declare(name: Expr, places: dict[str, Position]) -> str:
    if not isinstance(name, Name):
        raise Refusal(f"{expression_text(name)} is not a name", _FORMS, name.at)
    if name.name in RESERVED or ":" in name.name:
        raise Refusal(f"{name.name} cannot name a parameter", "Choose another name.", name.at)
    if name.name in places:
        cause = f"{name.name} is declared twice, first on line {places[name.name].line}"
        raise Refusal(cause, "Remove or rename one of them.", name.at)
    places[name.name] = name.at
    return name.name


def _check_sizes(thetas: int, etas: int, at: Position) -> None:
    if thetas > limits.THETAS or etas > limits.ETAS:
        raise limits.too_many(at)


def _without_fix(value: Expr) -> Expr:
    """`fix(0, 1)`, `c(0, fix(1))` and `c(0, 1, fixed)` all as `c(0, 1)`."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Call) and node.function in (*_FIX, "c"):
            args = tuple(a for a in node.args if not (isinstance(a, Name) and a.name in _FIX))
            return replace(node, function="c", args=args)
        return node

    return rewritten(value, change)


def _theta(name: str, value: Expr, label: str) -> Theta:
    plain = _without_fix(value)
    match numbers(plain):
        case (start,):
            lower, upper = -inf, inf
        case (lower, start):
            upper = inf
        case (lower, start, upper):
            pass
        case _:
            remedy = "Write start, c(lower, start) or c(lower, start, upper)."
            raise Refusal(f"{name} needs one to three numbers", remedy, value.at)
    theta = Theta(name, start, lower, upper, plain != value, label)
    check_bounds(theta, value.at)
    return theta


def check_bounds(theta: Theta, at: Position) -> None:
    name, start, lower, upper = theta.name, theta.start, theta.lower, theta.upper
    if not (lower <= start <= upper and isfinite(start)):
        cause = f"{name} starts at {start:g}, outside its bounds ({lower:g}, {upper:g})"
        remedy = "A residual parameter is a standard deviation. " * theta.residual
        raise Refusal(cause, remedy + "Start it between them: c(lower, start, upper).", at)
    if lower == upper and not theta.fixed:
        raise Refusal(f"the bounds of {name} leave it no room", f"Write fix({start:g}).", at)


def _add_etas(etas: list[str], line: Tilde, triangles: list[_Triangle]) -> None:
    _check_sizes(0, len(etas), line.at)
    values, scales, fixed = _omega_values(line.right)
    occasion = _occasion(line.given)
    triangle = _Triangle(fixed, occasion)
    if len(etas) == 1 and triangles and len(values) == len(triangles[-1].etas) + 1:
        triangle = triangles.pop()
        if (triangle.fixed, triangle.occasion) != (fixed, occasion):
            cause = f"{etas[0]} differs from the rest of its block in fix() or in its occasion"
            raise Refusal(cause, "Write them alike on every line of the block.", line.at)
    elif len(values) != (needed := len(etas) * (len(etas) + 1) // 2):
        cause = f"the block {' + '.join(etas)} needs {needed} value(s), and has {len(values)}"
        remedy = "Give the lower triangle by rows: e1 + e2 ~ c(variance1, covariance, variance2)."
        raise Refusal(cause, remedy, line.right.at)
    triangles.append(triangle)
    for eta in etas:
        size = len(triangle.etas) + 1
        (*row, variance), values = values[:size], values[size:]
        if variance < 0 or not all(map(isfinite, [*row, variance])):
            cause = f"the variance of {eta} is not positive definite"
            raise Refusal(cause, "Give a finite value above 0.", line.right.at)
        if "sd" in scales:
            variance *= variance
        if "cor" in scales:
            row = [
                r * sqrt(variance * other[-1]) for r, other in zip(row, triangle.rows, strict=True)
            ]
        triangle.etas.append(eta)
        triangle.rows.append([*row, variance])


def _add_same(etas: tuple[str, ...], line: Tilde, omegas: list[OmegaBlock]) -> None:
    for i, block in enumerate(omegas):
        fits = len(block.etas) == len(etas) and not (line.given or block.occasion)
        if fits and line.right == Call("same", (Name(block.etas[0]),)):
            omegas[i] = replace(block, same=(*block.same, etas))
            return
    remedy = "Name the first eta of a block of this size, between subjects: e2 ~ same(e1)."
    raise Refusal(f"{expression_text(line.right)} has no block to repeat", remedy, line.right.at)


def _omega_values(value: Expr) -> tuple[tuple[float, ...], set[str], bool]:
    """The numbers, which of sd() and cor() surround them, and whether fix() does."""
    wrappers: set[str] = set()
    inner = value
    while isinstance(inner, Call) and inner.function in (*_FIX, *_SCALES, "c"):
        wrappers.add(inner.function)
        if len(inner.args) != 1 or inner.keywords:
            inner = replace(inner, function="c")
            break
        inner = inner.args[0]
    if wrappers >= {"sd", "var"} or wrappers >= {"cor", "cov"}:
        raise Refusal("these scales contradict each other", "Keep one of them.", value.at)
    entries = inner.args if isinstance(inner, Call) and inner.function == "c" else (inner,)
    marks = {_without_fix(entry) != entry for entry in entries}
    fixed = not wrappers.isdisjoint(_FIX) or any(Name(word) in entries for word in _FIX)
    if len(marks) > 1 and not fixed:
        cause = "fix() on a part of an omega block is not supported"
        raise Refusal(cause, "Fix the whole block, or none of it.", value.at)
    return numbers(_without_fix(inner)), wrappers, fixed or True in marks


def _occasion(given: Expr | None) -> str | None:
    if given is None:
        return None
    if not isinstance(given, Name):
        raise Refusal("an occasion is the name of a data column", "Write `| occ`.", given.at)
    return None if given.name.lower() == "id" else given.name


def independent_parts(rows: Sequence[Sequence[float]], among: Iterable[int]) -> Iterator[list[int]]:
    """Places in a lower triangle, in sets that only zeros join to one another."""
    left = list(among)
    while left:
        part = [left.pop(0)]
        for i in part:
            part += [j for j in left if rows[max(i, j)][min(i, j)]]
            left = [j for j in left if j not in part]
        yield sorted(part)


def _independent(triangle: _Triangle) -> Iterator[OmegaBlock]:
    """Such parts are separate blocks, as in nlmixr2 and NONMEM."""
    for part in independent_parts(triangle.rows, range(len(triangle.etas))):
        start = tuple(tuple(triangle.rows[max(i, j)][min(i, j)] for j in part) for i in part)
        etas = tuple(triangle.etas[i] for i in part)
        yield OmegaBlock(etas, start, triangle.fixed, triangle.occasion)


def _check_positive_definite(block: OmegaBlock, at: Position) -> None:
    with suppress(np.linalg.LinAlgError):
        if np.isfinite(np.linalg.cholesky(block.start)).all():
            return
    cause = f"the omega block of {' + '.join(block.etas)} is not positive definite"
    remedy = "Variances must be above 0, and the correlations possible: inside -1 to 1."
    raise Refusal(cause, remedy, at)
