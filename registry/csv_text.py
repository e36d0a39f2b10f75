"""The one CSV writer. No text that it writes can act as a formula in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

# The openings that OWASP lists under "CSV Injection", with their full-width forms.
# Text that already starts with ' gets another, so that a reader can take one off.
_FORMULA = re.compile(r"[\t\r\n]|'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """None and NaN are empty cells. Numbers keep all their digits."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, header, rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        acts = _FORMULA.match(value) and not _NUMBER.fullmatch(value)
        # Unless it ends the writer's lines, a carriage return is left unquoted and starts a row.
        return ("'" + value if acts else value).replace("\r\n", "\n").replace("\r", "\n")
    return None if value != value else value
