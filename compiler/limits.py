"""How large a spec may be. Each limit is far above real use, and keeps a refusal quick."""

SPEC_CHARACTERS = 200_000
NESTING = 100
"""Levels of brackets, operators and branches in one statement."""
VECTOR_LENGTH = 100_000
LISTED_VALUES = 10_000
"""After all the %in% of one model."""
STATES = 100
THETAS = 500
ETAS = 50
FORMS = 1000
"""Combinations of the named choices. Each is checked before a search."""
