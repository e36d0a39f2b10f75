"""Flat lines compute what the statements did, within what abbreviated code allows."""

import math
import random
import re

import pytest

from covaria.compiler.fortran.lines import flat
from covaria.compiler.fortran.spelling import Spelling, code_lines
from covaria.compiler.text.constants import number
from covaria.compiler.text.functions import PLAIN
from covaria.compiler.text.syntax import Assign, Call, If, Name, Number
from covaria.compiler.text.walk import substituted

FORTRAN = {name.upper(): getattr(math, name) for name in ("exp", "log", "log10", "sqrt", "sin")}
FORTRAN |= {name.upper(): getattr(math, name) for name in ("cos", "tan", "asin", "acos", "atan")}
FORTRAN |= {"ABS": abs, "INT": math.trunc, "MOD": math.fmod, "GAMLN": math.lgamma}
FORTRAN["PHI"] = lambda x: math.erfc(-x / math.sqrt(2)) / 2
WORDS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "AND": " and "}
STEPS = ("+", "-", "min", "max", "<", ">=", "==", "&&", "||")


def as_fortran_would(statements, values):
    lines, values, holds = list(code_lines(flat(statements), Spelling())), dict(values), None

    def value(text):
        assert not re.search(r"[-+*/] *[-+]", text), "no sign may follow an operator"
        return eval(
            re.sub(r"\.([A-Z]{2,3})\.", lambda found: WORDS[found[1]], text), FORTRAN, values
        )

    for line in lines:
        test, rest = re.fullmatch(r" *(?:IF \((.*)\) (?=THEN|\w+ =))?(.*)", line).groups()
        if rest in ("THEN", "ENDIF"):
            assert (holds is None) == (rest == "THEN"), "no IF is nested"
            holds = value(test) if test else None
        elif holds is not False and (not test or value(test)):
            target, _, text = rest.partition(" = ")
            values[target] = value(text)
    return values


def as_written(statements, values):
    for statement in statements:
        known = {name: Number(float(x)) for name, x in values.items()}
        if isinstance(statement, If):
            holds = number(substituted(statement.condition, known))
            as_written(statement.then if holds else statement.otherwise, values)
        else:
            values[statement.target.name] = number(substituted(statement.value, known))
    return values


@pytest.mark.parametrize("function", PLAIN)
def test_each_function(function):
    tried = 0
    for count in list(PLAIN[function].arities)[:2]:
        for args in [(0.3, 0.1, 2), (2.5, 2, 4), (-2.5, 2, -4), (4, -3, 5), (0, 1, 2), (-3, 3, 0)]:
            values = dict(zip("UVX", args, strict=True))
            lines = [Assign(Name("Z"), Call(function, tuple(map(Name, "UVX"))[:count]))]
            try:
                expected = PLAIN[function].value(*args[:count])
            except (ValueError, ZeroDivisionError):
                continue
            if math.isfinite(expected) and not (re.match("gamma|fact", function) and args[0] < 0):
                assert as_fortran_would(lines, values)["Z"] == pytest.approx(float(expected))
                tried += 1
    assert tried


def test_random_branches():
    chance = random.Random(3)

    def expression(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice([*map(Name, "UVX"), Number(chance.randint(-2, 2) * 1.0)])
        function, count = chance.choice(
            [*((f, 2) for f in STEPS), ("!", 1), ("-", 1), ("ifelse", 3)]
        )
        return Call(function, tuple(expression(depth - 1) for _ in range(count)))

    def block(depth):
        return tuple(
            If(expression(2), block(depth - 1), block(depth - 1))
            if depth and chance.random() < 0.5
            else Assign(Name(chance.choice("UVX")), expression(2))
            for _ in range(chance.randint(0, 3))
        )

    for _ in range(200):
        values = {name: 1.0 * chance.randint(-2, 2) for name in "UVX"}
        statements = (*(Assign(Name(n), Number(x)) for n, x in values.items()), *block(3))
        assert as_written(statements, {}).items() <= as_fortran_would(statements, {}).items()


def test_names_are_distinct_and_mean_nothing_to_nonmem():
    names = ["f", "F", "s1", "k12", "eta.cl", "eta_cl", "größe", "体重", "2x", "a" * 30, "a" * 31]
    words = list(map(Spelling(), names))
    assert len(set(words)) == len(names)
    assert all(re.fullmatch("[A-Z][A-Z0-9_]{0,19}", word) for word in words)
    assert not {"F", "S1", "K12"} & set(words)
