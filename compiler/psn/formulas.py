"""The abbreviated code of [code], [inits] and the bounds, as formulas of a spec."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import islice

from covaria.compiler.errors import Refusal
from covaria.compiler.nonmem.code import Loop, read_code
from covaria.compiler.nonmem.records import Line, Record
from covaria.compiler.psn.configuration import PsnOption
from covaria.compiler.search.shapes import CENTER, COV, MISSING, STATISTICS
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import assignments, nodes, rewritten, substituted

_STATISTICS: dict[str, Expr] = {"MEDIAN": CENTER, **{x.upper(): Name(x) for x in STATISTICS}}
_FUNCTIONS = {d + f.upper(): f for f in ("exp", "log", "log10", "sqrt", "abs") for d in ("", "D")}
_LARGEST = 90  # operations and names in a formula


def function_of(
    code: PsnOption, parameter: str, covariate: str, token: float, neutral: float
) -> Expr:
    """What the code sets its relation's function to; `neutral` where it sets nothing."""
    spellings = [p + c for p in ("PAR", parameter) for c in ("COV", covariate)]
    values = _STATISTICS | dict.fromkeys(("COV", covariate), COV) | {"": Number(neutral)}
    found = _run(_statements(code, code.value), values, spellings)[""]

    def translated(node: Expr) -> Expr:
        match node:
            case Call("THETA", (Number(index),)):
                return Name(f"beta{index:g}")
            case Call("==" | "!=" as symbol, (left, right)) if left == COV and _is(right, token):
                return MISSING if symbol == "==" else Call("!", (MISSING,))
        return _plain(node)

    return rewritten(found, lambda node: replace(translated(node), at=code.at))


def values_of(entry: PsnOption) -> tuple[Expr, ...]:
    """One for each theta."""
    lines = "\n".join(f"X={part}" for part in entry.word.split(",") if part.strip())
    values = (substituted(s.value, _STATISTICS) for s in assignments(_statements(entry, lines)))
    return tuple(rewritten(value, _plain) for value in values)


def _statements(entry: PsnOption, text: str) -> tuple[Statement, ...]:
    lines = tuple(Line(line.partition(";")[0], "", entry.at) for line in text.split("\n"))
    return read_code([Record("PK", lines)], lambda line: line.text)


def _run(
    statements: Iterable[Statement], given: Mapping[str, Expr], result: Collection[str]
) -> dict[str, Expr]:
    """Each variable's last value, with the result's under ""."""
    values = dict(given)
    for statement in statements:
        known = values | dict.fromkeys(result, values[""])
        match statement:
            case Assign(Name(name), value):
                values["" if name in result else name] = substituted(value, known)
            case If(condition, then, otherwise) if not isinstance(statement, Loop):
                test = substituted(condition, known)
                yes, no = _run(then, values, result), _run(otherwise, values, result)
                for name in yes.keys() & no.keys():
                    same = yes[name] is no[name]
                    values[name] = (
                        yes[name] if same else Call("ifelse", (test, yes[name], no[name]))
                    )
            case _:
                raise Refusal("[code] may hold only assignments and IF", "Remove it.", statement.at)
        if any(next(islice(nodes(value), _LARGEST, None), None) for value in values.values()):
            raise Refusal("this code is too long for a shape", "Make it a column.", statement.at)
    return values


def _plain(node: Expr) -> Expr:
    if isinstance(node, Call) and node.function in _FUNCTIONS:
        return replace(node, function=_FUNCTIONS[node.function])
    return node


def _is(expr: Expr, number: float) -> bool:
    return expr in (Number(number), Call("-", (Number(-number),)))
