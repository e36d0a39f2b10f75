"""Short ways to write a model in a test, and a plain interpreter to judge one by."""

import math

from covaria.compiler.spec import read_spec
from covaria.compiler.text.functions import CONSTANTS, FUNCTIONS, OPERATORS
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, If, Name, Number


def spec_of(ini, model, more=""):
    return f"ini({{\n{ini}\n}})\nmodel({{\n{model}\n}})\n{more}"


def model_of(ini, model):
    return read_spec(spec_of(ini, model), "test.model").model


def run(model, **given):
    """Every variable after one pass, with etas at 0.1 and thetas at their start unless given."""
    values = {**CONSTANTS, **model.start, **dict.fromkeys(model.etas, 0.1), **given}

    def value(expr):
        match expr:
            case Number(number):
                return number
            case Name(name):
                return values[name]
            case Call("is.na", (arg,)):
                return math.isnan(value(arg))
        return (FUNCTIONS | OPERATORS)[expr.function].value(*map(value, expr.args))

    def execute(statements):
        for statement in statements:
            if isinstance(statement, If):
                execute(statement.then if value(statement.condition) else statement.otherwise)
            else:
                values[expression_text(statement.target)] = value(statement.value)

    execute(model.statements)
    return values
