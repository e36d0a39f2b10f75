"""NONMEM's final estimates, from an .ext file."""

import re
from collections.abc import Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.edit import with_start
from covaria.compiler.model.writing import model_blocks
from covaria.compiler.nonmem.estimates import definite
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Tilde

_FINAL = "-1000000000"
"""In the column of iterations, this marks the final estimates."""
_MOST_BYTES = 200_000_000
_REMEDY = "Give the .ext file that NONMEM wrote for this stream."


class Final(NamedTuple):
    method: str
    estimates: dict[str, float]
    ofv: float
    at: Position


def read_final(path: Path) -> Final:
    """Those of the last estimation step of the first problem."""
    at, title, names, found = Position(str(path)), "", list[str](), None
    try:
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            raise Refusal("there is no such .ext file, or it is over 200 MB", _REMEDY, at)
        lines = path.read_text(encoding="latin-1").splitlines()
    except OSError as error:
        raise Refusal(f"cannot read the file: {error.strerror}", _REMEDY, at) from None
    for number, line in enumerate(lines, 1):
        if line.startswith("TABLE"):
            title = line
            if found and re.search(r"Problem=(?!1\b)", title):
                break
        elif line.lstrip().startswith("ITERATION"):
            names = re.findall(r"[A-Z]\w*(?:\([0-9, ]*\))?", line)[1:]
        elif line.lstrip().startswith(_FINAL):
            found = _final(title, names, line, Position(at.file, number))
    if found is None:
        raise Refusal("the file holds no final estimates", _REMEDY, at)
    return found


def _final(title: str, names: list[str], line: str, at: Position) -> Final:
    # Fortran leaves the E out of an exponent of three digits.
    words = re.sub(r"(?<=[0-9])(?=[-+][0-9]{3}\b)", "E", line).replace(",", " ").split()[1:]
    try:
        values = dict(zip(names, map(float, words), strict=True))
        ofv = values.pop(names[-1])
    except (ValueError, IndexError):
        raise Refusal("the final estimates do not fit their header", _REMEDY, at) from None
    return Final([*title.split(":"), ""][1].strip()[:80], values, ofv, at)


def starting(model: Model, keys: Mapping[str, str], final: Final) -> Iterator[str]:
    """The overrides that make a stream's model start there. What is fixed keeps its digits."""
    if lacking := [key for key in keys if not isfinite(final.estimates.get(key, float("nan")))]:
        raise Refusal(f"there is no estimate of {', '.join(lacking[:5])}", _REMEDY, final.at)
    values = {name: final.estimates[key] for key, name in keys.items()}
    for theta in model.thetas:
        value = values.pop(theta.name, theta.start)
        inside = min(max(value, theta.lower), theta.upper)  # rounding may put it past a bound
        if not theta.fixed:
            values[theta.name] = inside if abs(value - inside) <= 1e-4 * abs(inside) else value
    for block in model.omegas:
        estimates = {place: values.pop(name) for name, place in block.entries.items()}
        rows = definite([[estimates[i, j] for j in range(i + 1)] for i in range(len(block.etas))])
        values |= (
            {} if block.fixed else {name: rows[i][j] for name, (i, j) in block.entries.items()}
        )
    before, after = (model_blocks(m)[0].statements for m in (model, with_start(model, values)))
    for line in after:
        match line:
            case Assign(left, right) | Tilde(left, right) if line not in before:
                yield f"ini.{expression_text(left)}={expression_text(right)}"
