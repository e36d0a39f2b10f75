"""A model's parameters for a typical subject, whose etas are 0, at chosen covariate values."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.coefficients import DOSE_PROPERTIES
from covaria.compiler.model.definition import Model
from covaria.compiler.text.arrays import evaluate_arrays
from covaria.compiler.text.constants import evaluate, items, literal
from covaria.compiler.text.functions import DOSE_FUNCTIONS, TIME_NAMES
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement, Text
from covaria.compiler.text.walk import rewritten
from covaria.runtime.data.table import EventTable, Floats

Values = Mapping[str, Floats | float]


def typical(
    model: Model, table: EventTable, thetas: Values, covariates: Values, held: Collection[str] = ()
) -> Values:
    """Covariates are by lower-case name, as `table` holds them. Arrays broadcast.

    The time, the states, DV and the variables that are `held` are all taken as 1, which no ratio of
    factors depends on. In a mixture the subject is of the first subpopulation.
    """
    moving = dict.fromkeys([*model.states, *TIME_NAMES, "DV", "dv", *held], 1.0)
    columns = {name: covariates[name.lower()] for name in model.covariates}
    given = {**moving, **dict.fromkeys(model.etas, 0.0), **thetas, **columns}
    given |= {f"f({state})": 1.0 for state in model.states}
    return _after(model.statements, given, table, held)


def _after(
    statements: Iterable[Statement], before: Values, table: EventTable, held: Collection[str]
) -> Values:
    values = dict(before)
    for statement in statements:
        match statement:
            case Assign(Name(name), value) if name not in held:
                values[name] = _value(value, values, table)
            case Assign(Call(kind) as target, value) if kind in DOSE_PROPERTIES:
                values[expression_text(target)] = _value(value, values, table)
            case If(condition, then, otherwise):
                holds = _value(condition, values, table)
                yes, no = (_after(branch, values, table, held) for branch in (then, otherwise))
                for name in yes.keys() & no.keys():
                    if yes[name] is not no[name]:
                        chosen = np.where(holds, yes[name], no[name])
                        values[name] = np.where(np.isnan(holds), np.nan, chosen)
    return values


def _value(expr: Expr, values: Values, table: EventTable) -> Floats:
    def coded(node: Expr) -> Expr:
        match node:
            case Call("==" | "!=" | "%in%", (Name(name), Text() | Call("c", (Text(), *_)) as text)):
                codes = [table.covariate(name).code(str(level)) for level in items(evaluate(text))]
                among = Call("%in%", (Name(name), literal(tuple(codes))))
                return Call("!", (among,)) if node.function == "!=" else among
            case Call("is.na", (column,)):
                return Call("!=", (column, column))
            case Call("previous"):  # as on a subject's first row
                return Number(0.0)
            case Call("mix", (first, *_)):
                return first
            case Call(function) if function in (*DOSE_FUNCTIONS, "linCmt", "d/dt", "lag", "lag0"):
                return Number(1.0)
        return node

    try:
        return evaluate_arrays(rewritten(expr, coded), values)
    except Refusal:  # It reads a name that has no typical value.
        return np.asarray(np.nan)
