"""$THETA, $OMEGA and the priors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import inf

from covaria.compiler.errors import Refusal
from covaria.compiler.fortran.lines import untranslated
from covaria.compiler.fortran.spelling import comment, number_text
from covaria.compiler.model.definition import Model, OmegaBlock, Theta
from covaria.compiler.text.syntax import Assign, Call, If, Name, Number, Statement

_INFINITE = 1e6  # to NONMEM
_TINY, _SMALL = 1e-9, 1e-3
"""NONMEM starts nothing at 0 or on a bound, and takes steps in proportion to a start."""


def with_priors_first(model: Model) -> Model:
    """NWPRI's priors are on the first thetas and etas."""
    order = [name for prior in model.priors for name in prior.names]

    def place(name: str) -> int:
        return order.index(name) if name in order else len(order)

    thetas = sorted(model.thetas, key=lambda theta: place(theta.name))
    omegas = sorted(model.omegas, key=lambda block: place(block.etas[0]))
    return replace(model, thetas=tuple(thetas), omegas=tuple(omegas))


def theta_records(thetas: Sequence[Theta], estimated: bool) -> Iterator[str]:
    yield from ["$THETA"] if thetas else []
    for theta in thetas:
        label = f": {theta.label}" * bool(theta.label)
        yield f"  {_theta(theta, _SMALL if estimated else _TINY)} ; {comment(theta.name + label)}"


def omega_records(
    model: Model, occasions: Mapping[str, tuple[str, int]]
) -> tuple[list[str], list[Statement]]:
    """Also the statements that give each eta its name."""
    records, naming, total = list[str](), list[Statement](), 0
    for block in model.omegas:
        column, count = occasions.get(block.occasion or "", ("", 1))
        same = [f"$OMEGA BLOCK({len(block.etas)}) SAME"] * (count * len(block.sets) - 1)
        records += _block("OMEGA", block) + same
        for names, occasion in product(block.sets, range(1, count + 1)):
            etas = tuple(
                Assign(Name(eta), Name(f"$ETA({i})")) for i, eta in enumerate(names, total + 1)
            )
            naming += [If(Call("==", (Name(column), Number(occasion))), etas)] if column else etas
            total += len(etas)
    return records or ["$OMEGA 0 FIX"], naming


def prior_records(model: Model) -> Iterator[str]:
    for prior in model.priors:
        if prior.df is None:
            yield "$THETAP " + " ".join(f"({number_text(mean)} FIX)" for mean in prior.means)
            yield from _block("THETAPV", OmegaBlock(prior.names, prior.matrix, fixed=True))
    for block in model.omegas:
        for prior in (prior for prior in model.priors if block.etas[0] in prior.names):
            if block.occasion or block.same:
                what = "a prior on the etas of occasions"
                raise untranslated(what, "Fix their variance, or drop the prior.")
            places = [prior.names.index(eta) for eta in block.etas]
            peak = tuple(tuple(prior.matrix[i][j] for j in places) for i in places)
            yield from _block("OMEGAP", OmegaBlock(block.etas, peak, fixed=True))
            yield f"$OMEGAPD ({number_text(prior.df or 0)} FIX)"


def _block(record: str, block: OmegaBlock) -> list[str]:
    fix, matrix = " FIX" * block.fixed, block.start
    if len(matrix) == 1 and not (block.occasion or block.same):
        return [f"${record} {number_text(matrix[0][0])}{fix} ; {comment(block.etas[0])}"]
    lines = [f"${record} BLOCK({len(matrix)}){fix}"]
    for i, (eta, row) in enumerate(zip(block.etas, matrix, strict=True)):
        values = (x or _TINY * min(row[i], matrix[j][j]) for j, x in enumerate(row[: i + 1]))
        lines.append(f"  {' '.join(map(number_text, values))} ; {comment(eta)}")
    return lines


def _theta(theta: Theta, nudge: float) -> str:
    lower, start, upper = theta.lower, theta.start, theta.upper
    if abs(start) >= _INFINITE:
        cause = f"{theta.name} is {start:g}, which NONMEM takes for infinite"
        raise Refusal(cause, "Change its units, or estimate its logarithm.")
    if theta.fixed:
        return f"{number_text(start)} FIX"
    if start in (0, lower, upper):
        start += nudge * (min(1, upper - start) or -min(1, start - lower))
    if lower == -inf and upper == inf:
        return number_text(start)
    values = [max(lower, -_INFINITE), start, *[upper] * (upper < _INFINITE)]
    return f"({', '.join(map(number_text, values))})"
