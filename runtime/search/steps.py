"""The table of a search's tests, for the terminal, the log and the report alike."""

from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeAlias

from covaria.registry import records
from covaria.registry.records import Fit
from covaria.runtime.display import Table, decimals, figure
from covaria.runtime.search.explained import FREM_EDIT

if TYPE_CHECKING:  # A run that is read back loads no engine.
    from covaria.runtime.search.results import Candidate

Test: TypeAlias = "Candidate | records.Candidate"
"""As the search holds it, or as the registry does."""


def name(test: Test) -> str:
    return test.relation if isinstance(test, records.Candidate) else str(test.change)


def step_table(tests: Iterable[Test], more: Mapping[str, Callable[[Any], str]] = {}) -> Table:
    """Each step's tests under its name. `more` makes further columns, of numbers."""
    header = ("relation", "OFV", "dOFV", "df", "p", "decision", "outcome", *more)
    rows = []
    for (phase, step), group in groupby(tests, lambda test: (test.phase, test.step)):
        rows.append([f"{phase} step {step}:", *[""] * (len(header) - 1)])
        for test in group:
            numbers = decimals(test.ofv), decimals(test.delta_ofv), str(test.df), p_text(test.p)
            others = (cell(test) for cell in more.values())
            rows.append([name(test), *numbers, test.decision, test.outcome, *others])
    return Table("", header, "<>>>><<" + ">" * len(more), rows)


def shortfall(test: records.Candidate) -> float:
    """By the criterion, against the parent."""
    if test.delta_ofv is None or test.critical is None:
        return float("inf")
    return (test.critical - test.delta_ofv) * (-1 if test.decision == "retained" else 1)


def p_text(p: float | None) -> str:
    if p is not None and p < 1e-3:
        return "<1e-300" if p < 1e-300 else figure(p, 2)
    return figure(p, 3)


def variant_text(fit: Fit) -> str:
    """Its choices and its relations."""
    return "; ".join(_changes(fit))


def difference_text(fit: Fit, other: Fit) -> str:
    """What leads from the first to the second."""
    before, after = _changes(fit), _changes(other)
    replaced = {
        f"{name} = {value}"
        for name, value in (fit.edits or {}).items()
        if name in (other.edits or {})
    }
    gone = (f"without {text}" for text in before if text not in after and text not in replaced)
    return "; ".join([*(text for text in after if text not in before), *gone])


def _changes(fit: Fit) -> list[str]:
    """An eta or a covariance that is in has an estimate of its own name."""
    edits = [edit for edit in (fit.edits or {}).items() if edit[0] != FREM_EDIT]
    return [*(n if n in fit.estimates else f"{n} = {value}" for n, value in edits), *fit.relations]
