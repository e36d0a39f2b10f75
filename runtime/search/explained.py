"""What FREM finds, as plain values that are read back without the engine."""

from typing import NamedTuple

FREM_EDIT = "(frem)"
"""Marks a fit of FREM's structure. It is no choice, so summaries leave it out."""


class Explained(NamedTuple):
    """One coefficient, with 95% intervals. Shares are percent of the parameter's variance."""

    parameter: str
    covariate: str
    coefficient: str
    given_all: float
    given_all_lower: float | None
    given_all_upper: float | None
    given_one: float
    """As if its covariate were the only one known."""
    given_one_lower: float | None
    given_one_upper: float | None
    explained: float
    """By its covariate alone."""
    explained_by_all: float
