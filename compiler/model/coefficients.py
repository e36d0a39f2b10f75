"""What covariates do in a model's text, however it is written."""

from collections.abc import Iterator
from functools import lru_cache

from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import LINCMT_AMOUNTS, affected, dependents, reads
from covaria.compiler.model.parameters import back_transform
from covaria.compiler.text.functions import TIME_NAMES
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, If, Name
from covaria.compiler.text.walk import assignments, flattened, substituted

DOSE_PROPERTIES = ("f", "alag", "rate", "dur")


@lru_cache(maxsize=16)
def coefficients(model: Model) -> dict[str, str]:
    """The thetas that say what a covariate does, each with the variable that it is written in.

    They stand in a branch on a covariate, or meet one other than as an intercept inside exp().
    """
    thetas = {theta.name for theta in model.thetas if not theta.fixed}
    columns = {*model.covariates, *dependents(model.statements, {*model.covariates})}
    columns -= dependents(model.statements, {*thetas, *model.etas})
    plain: set[Expr] = {*map(Name, thetas)}
    copies = [(s.target, s.value) for s in assignments(model.statements)]
    aliases = {a.name: b for a, b in copies if isinstance(a, Name) and b in plain}
    found = {}
    for statement in flattened(model.statements):
        branching = isinstance(statement, If) and reads(statement.condition) & columns
        for line in assignments([statement]):
            value = substituted(line.value, aliases)
            met = reads(value) if branching else {*_meeting(value, thetas, columns)}
            for name in sorted(met & thetas):
                if branching or back_transform(model, name).kind == "none":
                    found[name] = expression_text(line.target)
    return found


def parameters_reading(model: Model, covariate: str) -> list[str]:
    """The parameters that a covariate changes: CL, but not TVCL before it or K = CL / V after it.

    A property of doses, such as `f(depot)`, is one where it reads no other.
    """
    statements, lines = model.statements, assignments(model.statements)
    moving = dependents(statements, {*model.states, *TIME_NAMES, LINCMT_AMOUNTS})
    random = dependents(statements, {*model.etas})
    read: dict[str, set[str]] = {}
    for line in lines:
        if not isinstance(line.target, Call) or line.target.function in DOSE_PROPERTIES:
            name = expression_text(line.target)
            read.setdefault(name, set()).update(reads(line.value) - {name})
    changed = dict.fromkeys(expression_text(s.target) for s in affected(statements, {covariate}))
    steady = [name for name in changed if name in read and name not in moving]
    own = {*random, *steady} & {name for name in read if read[name] & {*model.etas}}
    last = [name for name in steady if name in own or not read[name] & random]
    last = [name for name in last if "(" not in name or not read[name] & {*steady}]
    found = [name for name in last if name in own or not any(name in read[x] for x in last)]
    return found or [name for name in steady if not read[name] & {*steady}]


def _meeting(expr: Expr, thetas: set[str], columns: set[str]) -> Iterator[str]:
    """The names in the smallest expressions that read both a theta and a covariate."""
    if isinstance(expr, Call) and (names := reads(expr)) & thetas and names & columns:
        inner = [name for arg in expr.args for name in _meeting(arg, thetas, columns)]
        yield from inner or names
