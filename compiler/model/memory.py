"""What a model carries from one row to the next, by previous()."""

from collections.abc import Set

from covaria.compiler.model.definition import Model
from covaria.compiler.model.dependence import dependents
from covaria.compiler.text.functions import DOSE_FUNCTIONS
from covaria.compiler.text.syntax import Call, Expr, Name
from covaria.compiler.text.walk import carried, expressions, mapped, rewritten


def carried_names(model: Model, estimated: Set[str]) -> dict[str, bool]:
    """Each name in a previous(), and whether it can depend on these inputs or on the states."""
    names = carried([*expressions(model.statements), *model.observed])
    if not names:
        return {}

    def named(node: Expr) -> Expr:
        match node:
            case Call("previous", (Name(name),)):
                return Name(f"previous {name}")
            case Call(function) if function in (*DOSE_FUNCTIONS, "d/dt"):
                return Name("any dose")
        return node

    statements = mapped(model.statements, lambda expr: rewritten(expr, named))
    sources = {*estimated, *model.states, "any dose"}
    while True:
        moving = sources | dependents(statements, sources)
        if sources >= (later := {f"previous {name}" for name in names if name in moving}):
            return {name: name in moving for name in names}
        sources |= later
