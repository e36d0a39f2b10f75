"""How large a spec may be. Each limit is far above real use, and keeps a refusal quick."""

from covaria.compiler.errors import Position, Refusal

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


def too_long(file: str) -> Refusal:
    cause = f"the spec has more than {SPEC_CHARACTERS:,} characters"
    return Refusal(cause, "Check that this is the spec and not the data.", Position(file))


def too_deep(at: Position) -> Refusal:
    cause = f"this statement nests more than {NESTING} levels deep"
    return Refusal(cause, "Split it into several statements.", at)


def too_many(at: Position) -> Refusal:
    cause = f"a model may have at most {THETAS} thetas and {ETAS} etas"
    return Refusal(cause, "Simplify the model.", at)
