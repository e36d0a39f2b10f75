"""Formulas of covariates: derived covariates, doses by weight, and chances of being missing."""

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.functions import CONSTANTS, FUNCTIONS, OPERATORS
from covaria.compiler.syntax import Call, Expr, Name, Text
from covaria.compiler.walk import nodes

_KNOWN = {name: entry for name, entry in (FUNCTIONS | OPERATORS).items() if entry.value}


def covariates_read(formula: Expr) -> list[Name]:
    return [n for n in nodes(formula) if isinstance(n, Name) and n.name not in CONSTANTS]


def checked_formula(formula: Expr) -> Expr:
    match formula:
        case Call("==" | "!=", (Name(), Text()), ()):
            pass
        case Call(function, args, keywords):
            if function not in _KNOWN or keywords or len(args) not in _KNOWN[function].arities:
                hint = "" if function in _KNOWN else nearest(function, _KNOWN)
                remedy = "A formula takes covariates and functions; a distribution follows ~."
                raise Refusal(f"{function}() cannot be used like this", hint + remedy, formula.at)
            for arg in args:
                checked_formula(arg)
        case Text():
            remedy = 'Text can only be compared with a factor: SEX == "male".'
            raise Refusal("a formula must give a number", remedy, formula.at)
    return formula
