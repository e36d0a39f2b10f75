"""Which of a model's thetas belong to a parameter that varies between subjects."""

from collections.abc import Iterator

from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import LINCMT_AMOUNTS, dependents, reads
from covaria.compiler.text.functions import TIME_NAMES
from covaria.compiler.text.syntax import Call, Expr, Name
from covaria.compiler.text.walk import assignments, operands


def beside_etas(model: Model) -> set[str]:
    """The thetas and variables that make up such a parameter: both in `tvcl * exp(eta.cl)`, and
    all that `tvcl` is made of."""
    etas = {eta for block in model.omegas if not block.occasion for s in block.sets for eta in s}
    sources = {*model.states, LINCMT_AMOUNTS, *TIME_NAMES}
    moving = sources | dependents(model.statements, sources)
    lines = assignments(model.statements)
    values = [*(line.value for line in lines), *model.observed]
    parts = [reads(part) for value in values for part in _parameters(value, moving, etas)]
    found = {name for read in parts if read & etas for name in read}
    varying = dependents(model.statements, etas)
    for line in reversed(lines):
        if isinstance(line.target, Name) and line.target.name in found - varying:
            found |= reads(line.value)
    return found | (varying - moving)


def _parameters(expr: Expr, moving: set[str], etas: set[str]) -> Iterator[Expr]:
    """The largest parts that stay the same in time. The terms of a sum are parts of their own,
    unless one of them is an eta."""
    if isinstance(expr, Call):
        terms = operands(expr, "+")
        summed = expr.function in "+-" and not any(Name(eta) in terms for eta in etas)
        if summed or moving & reads(expr):
            for arg in expr.args:
                yield from _parameters(arg, moving, etas)
            return
    yield expr
