"""The one CSV writer. No text that it writes can act as a formula in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TextIO

# The openings that OWASP lists under "CSV Injection", with their full-width forms.
# Text that already starts with ' gets another, so that a reader can take one off.
_FORMULA = re.compile(r"[\t\r\n]|'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """None and NaN are empty cells. Numbers keep all their digits."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_guarded, header))
    writer.writerows(
        [_guarded(x) if isinstance(x, str) else x if x == x else None for x in row] for row in rows
    )


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, header, rows)


@lru_cache(maxsize=2**14)
def _guarded(text: str) -> str:
    acts = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    # Unless it ends the writer's lines, a carriage return is left unquoted and starts a row.
    return ("'" + text if acts else text).replace("\r\n", "\n").replace("\r", "\n")
