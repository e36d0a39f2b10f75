"""PsN multiplies TVCL, where a relation multiplies CL."""

from collections.abc import Sequence

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.model.outcomes import as_expit
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number, Statement
from covaria.compiler.text.walk import assigned, expressions, factors, names, operands

Statements = tuple[Statement, ...]


def target_of(
    parameter: str, logit: bool, statements: Statements, at: Position
) -> tuple[str, Statements]:
    """The variable that takes the parameter's relations, and the model that has it.

    That is the parameter if it is in proportion to its typical value, which nothing else reads.
    Otherwise it is a new factor on the typical value, under the name that PsN gives it.
    """
    typical, variables = Name(f"TV{parameter}"), assigned(statements)
    places = [i + 1 for i, s in enumerate(statements) if typical.name in assigned([s])]
    if not places:
        remedy = nearest(typical.name, variables) + "PsN puts a relation on that variable."
        raise Refusal(f"the model has no {typical.name} that Y depends on", remedy, at)
    before, after = statements[: places[-1]], statements[places[-1] :]
    if not logit and variables.count(parameter) == 1 and _scales(typical, parameter, after):
        return parameter, statements
    factor = Name(f"{parameter}COV")
    if factor.name in variables:
        raise Refusal(f"the model already sets {factor.name}", "Give scm a model without it.", at)
    changed = (
        Call("+", (typical, Call("log", (factor,)))) if logit else Call("*", (typical, factor))
    )
    added = Assign(factor, Number(1.0), at=at), Assign(typical, changed, at=at)
    return factor.name, (*before, *added, *after)


def _scales(typical: Name, parameter: str, statements: Sequence[Statement]) -> bool:
    logarithm: Expr = Call("log", (typical,))
    reader = _only_reader(typical, statements)
    if reader and reader.value == logarithm and isinstance(reader.target, Name):  # MU_1
        logarithm, reader = reader.target, _only_reader(reader.target, statements)
    if not reader or reader.target != Name(parameter):
        return False
    calls = [part for part in factors(as_expit(reader.value)) if isinstance(part, Call)]
    exponents = [x for call in calls if call.function == "exp" for x in operands(call.args[0], "+")]
    inside = typical in factors(reader.value) or logarithm in exponents
    return inside and all(call.function != "expit" for call in calls)


def _only_reader(variable: Name, statements: Sequence[Statement]) -> Assign | None:
    readers = [
        statement
        for statement in statements
        for expr in expressions([statement])
        for name in names(expr)
        if name == variable.name
    ]
    return readers[0] if len(readers) == 1 and isinstance(readers[0], Assign) else None
