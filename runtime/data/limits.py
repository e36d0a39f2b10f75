"""The largest data that is read. Each is far above real use."""

FILE_BYTES = 1_000_000_000
ROWS = 5_000_000
COLUMNS = 5_000
CELLS = 200_000_000
REPEATS = 100_000
"""ADDL on one row: an hourly dose for eleven years."""
ALL_REPEATS = 50_000_000
