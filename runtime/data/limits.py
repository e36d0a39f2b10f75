"""The largest data that is read. Each is far above real use."""

from covaria.compiler.errors import Position, Refusal

FILE_BYTES = 1_000_000_000
ROWS = 5_000_000
COLUMNS = 5_000
CELLS = 200_000_000
REPEATS = 100_000
"""ADDL on one row: an hourly dose for eleven years."""
ALL_REPEATS = 50_000_000


def check_size(file: str, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    for count, limit, unit in [
        (size, FILE_BYTES, "bytes"),
        (rows, ROWS, "rows"),
        (columns, COLUMNS, "columns"),
        (rows * columns, CELLS, "cells"),
    ]:
        if count > limit:
            cause = f"the data has {count:,} {unit}, and the limit is {limit:,}"
            raise Refusal(cause, "Save only the rows and columns that are needed.", Position(file))
