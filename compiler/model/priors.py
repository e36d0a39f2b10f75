"""The `prior()` lines of `ini`."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.model.definition import OmegaBlock, Prior, Theta
from covaria.compiler.text.constants import number, numbers
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Statement, Tilde

Matrix = tuple[tuple[float, ...], ...]

_FORMS = (
    "Write prior(a) ~ dnorm(mean, sd), prior(a, b) ~ multiNormal(c(means), c(lower triangle)), "
    "or for etas prior(e1, e2) ~ invWishart(df, c(lower triangle))."
)


def is_prior(statement: Statement) -> bool:
    match statement:
        case Tilde(Call("prior")):
            return True
    return False


def read_priors(
    lines: Sequence[Statement], thetas: Sequence[Theta], omegas: Sequence[OmegaBlock]
) -> tuple[Prior, ...]:
    priors: list[Prior] = []
    for line in lines:
        assert isinstance(line, Tilde)
        prior = _prior(line, [theta.name for theta in thetas], omegas)
        named = [name for other in (*priors, prior) for name in other.names]
        if twice := [name for name in prior.names if named.count(name) > 1]:
            raise Refusal(f"{twice[0]} has two priors", "Keep one of them.", line.at)
        priors.append(prior)
    return tuple(priors)


def prior_line(prior: Prior) -> Tilde:
    triangle = _vector([x for i, row in enumerate(prior.matrix) for x in row[: i + 1]])
    if prior.df is not None:
        right = Call("invWishart", (Number(prior.df), triangle))
    elif len(prior.names) == 1 and (sd := prior.matrix[0][0] ** 0.5) * sd == prior.matrix[0][0]:
        right = Call("dnorm", (Number(prior.means[0]), Number(sd)))
    else:
        right = Call("multiNormal", (_vector(prior.means), triangle))
    return Tilde(Call("prior", tuple(map(Name, prior.names))), right)


def _vector(values: Sequence[float]) -> Expr:
    return Call("c", tuple(map(Number, values))) if len(values) > 1 else Number(values[0])


def _prior(line: Tilde, thetas: list[str], omegas: Sequence[OmegaBlock]) -> Prior:
    match line:
        case Tilde(Call(_, (_, *_) as listed, ()), Call("invWishart", (df, *scale), ()), None):
            etas = _names(listed, [eta for block in omegas for eta in block.etas], "an eta")
            if len(scale) <= 1:
                return _wishart(etas, df, scale[0] if scale else None, omegas)
        case Tilde(Call(_, (name,), ()), Call("dnorm", (mean, sd), ()), None):
            if not 1e-150 < (spread := number(sd)) < 1e150:
                raise Refusal("a prior's standard deviation must be above 0", _FORMS, sd.at)
            return Prior(_names([name], thetas, "a theta"), ((spread * spread,),), _means(mean, 1))
        case Tilde(Call(_, (_, *_) as listed, ()), Call("multiNormal", (mean, matrix), ()), None):
            names = _names(listed, thetas, "a theta")
            return Prior(names, _matrix(matrix, len(names)), _means(mean, len(names)))
    raise Refusal(f"{expression_text(line.right)} is not supported as a prior", _FORMS, line.at)


def _names(listed: Sequence[Expr], known: list[str], kind: str) -> tuple[str, ...]:
    for name in listed:
        if not (isinstance(name, Name) and name.name in known):
            word = expression_text(name)
            raise Refusal(f"{word} is not {kind}", nearest(word, known) + _FORMS, name.at)
    return tuple(name.name for name in listed if isinstance(name, Name))


def _means(expr: Expr, size: int) -> tuple[float, ...]:
    means = numbers(expr)
    if len(means) != size or not all(map(isfinite, means)):
        raise Refusal(f"this prior needs {size} finite mean(s)", _FORMS, expr.at)
    return means


def _matrix(expr: Expr, size: int) -> Matrix:
    values, needed = numbers(expr), size * (size + 1) // 2
    if len(values) != needed:
        cause = f"this prior's matrix needs {needed} value(s), and has {len(values)}"
        raise Refusal(cause, "Give the lower triangle by rows.", expr.at)
    matrix = np.zeros((size, size))
    matrix[np.tril_indices(size)] = values
    matrix += np.tril(matrix, -1).T
    if not (np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 0):
        remedy = "Variances must be above 0, and the correlations possible: inside -1 to 1."
        raise Refusal("this prior's matrix is not positive definite", remedy, expr.at)
    return tuple(map(tuple, matrix.tolist()))


def _wishart(
    etas: tuple[str, ...], df: Expr, scale: Expr | None, omegas: Sequence[OmegaBlock]
) -> Prior:
    """Without a matrix, the prior's omega is the start."""
    start: dict[tuple[str, str], float] = {}
    for block in (block for block in omegas if not set(etas).isdisjoint(block.etas)):
        if not set(block.etas) <= set(etas):
            cause = f"a prior must cover the whole block {' + '.join(block.etas)}"
            raise Refusal(cause, "List all of its etas.", df.at)
        for a, row in zip(block.etas, block.start, strict=True):
            start |= {(a, b): value for b, value in zip(block.etas, row, strict=True)}
    if not 0 < (freedom := number(df)) < 1e15:
        raise Refusal("a prior's degrees of freedom must be above 0", _FORMS, df.at)
    matrix = tuple(tuple(start.get((a, b), 0.0) for b in etas) for a in etas)
    return Prior(etas, _matrix(scale, len(etas)) if scale else matrix, df=freedom)
