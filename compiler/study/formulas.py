"""Formulas of covariates: derived covariates, doses by weight, and chances of being missing."""

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.text.functions import CONSTANTS, PLAIN, is_plain
from covaria.compiler.text.syntax import Call, Expr, Name, Text
from covaria.compiler.text.walk import nodes


def covariates_read(formula: Expr) -> list[Name]:
    return [n for n in nodes(formula) if isinstance(n, Name) and n.name not in CONSTANTS]


def checked_formula(formula: Expr) -> Expr:
    match formula:
        case Call("==" | "!=", (Name(), Text()), ()):
            pass
        case Call(function, args):
            if not is_plain(formula):
                hint = "" if function in PLAIN else nearest(function, PLAIN)
                remedy = "A formula takes covariates and functions; a distribution follows ~."
                raise Refusal(f"{function}() cannot be used like this", hint + remedy, formula.at)
            for arg in args:
                checked_formula(arg)
        case Text():
            remedy = 'Text can only be compared with a factor: SEX == "male".'
            raise Refusal("a formula must give a number", remedy, formula.at)
    return formula
