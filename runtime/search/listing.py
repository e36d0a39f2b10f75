"""A search's scope in words, before any fit."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from covaria.compiler.choices.block import label_text
from covaria.compiler.search.relation import Relation, level_text
from covaria.runtime.data.table import EventTable, Floats
from covaria.runtime.estimate.job import Effect
from covaria.runtime.search.covariates import Summary, changes_in_time, pearson
from covaria.runtime.search.scope import Scope

STRONG = 0.7


class CorrelatedPair(NamedTuple):
    first: str
    second: str
    r: float


def correlations(scope: Scope) -> list[CorrelatedPair]:
    """Pearson's r over the subjects that have both values, where it is STRONG, largest first."""
    found = []
    summaries = [summary for _, summary in sorted(scope.summaries.items())]
    for one, other in combinations([(s.column, _columns(s)) for s in summaries], 2):
        if one[0] is not other[0]:
            pairs = ((a, b, pearson(x, y)) for a, x in one[1].items() for b, y in other[1].items())
            found += [CorrelatedPair(a, b, r) for a, b, r in pairs if r and abs(r) >= STRONG]
    return sorted(found, key=lambda correlation: -abs(correlation.r))


def term_correlation(effects: Sequence[Effect], table: EventTable) -> Floats:
    """Between their terms, with every subject counting alike."""
    terms = np.array([effect.term for effect in effects]).reshape(len(effects), -1)
    weights = 1 / np.diff(table.starts)[table.subject] / table.n_subjects
    terms = (terms - terms @ weights[:, None]) * weights**0.5
    terms /= np.linalg.norm(terms, axis=1, keepdims=True).clip(min=1e-300)
    return np.asarray(terms @ terms.T)


def scope_lines(scope: Scope) -> list[str]:
    groups = scope_groups(scope).items()
    return [text for title, lines in groups for text in (title, *(f"  {x}" for x in lines))]


def scope_groups(scope: Scope) -> dict[str, list[str]]:
    """The candidates, centres, levels, missing counts and strong correlations, by heading."""
    plan = scope.plan
    overrides = {"in": plan.forced_in, "out": plan.forced_out}
    sections: dict[str, Iterable[str]] = {
        f"Choices, each from its first value ({scope.size:,} variants in all)": _choices(scope),
        f"Candidates ({len(scope.candidates)})": _terms(scope, scope.candidates),
        "Joining at the backward phase": _terms(scope, scope.included),
        "In the base model, tested in a backward phase": _terms(scope, scope.start - scope.kept),
        "In every model": _terms(scope, scope.kept),
        "Overrides": (
            f"{relation} is forced {way}: {reason}"
            for way, reasons in overrides.items()
            for relation, reason in reasons.items()
        ),
        "Left out": (f"{relation}: {reason}" for relation, reason in scope.excluded.items()),
        "Covariates": (_covariate(scope, s) for _, s in sorted(scope.summaries.items())),
        f"Strongly correlated (|r| of {STRONG} or more), so one may stand in for the other": (
            f"{first} and {second}: r = {r:.2f}" for first, second, r in correlations(scope)
        ),
    }
    return {title: listed for title, lines in sections.items() if (listed := list(lines))}


def _choices(scope: Scope) -> Iterator[str]:
    if choices := scope.plan.choices:
        declared = choices.declared
        for name, values in declared.named.items():
            yield f"{name}: {', '.join(map(label_text, values))}"
        yield from [f"optional: {', '.join(declared.optional)}"] * bool(declared.optional)
        yield from (f"may be correlated: {', '.join(etas)}" for etas in declared.correlated)


def _terms(scope: Scope, relations: Iterable[Relation]) -> Iterator[str]:
    for relation in sorted(relations):
        term = scope.terms[relation]
        held = f", held at {', '.join(map(level_text, term.start.values()))}" if term.held else ""
        yield f"{relation}{held}" + (f", {term.df} df" if term.df > 1 else "")


def _covariate(scope: Scope, summary: Summary) -> str:
    if summary.missing == scope.table.n_subjects:
        return f"{summary.name}: missing for every subject"
    if summary.factor:
        counts = ", ".join(f"{level} ({count})" for level, count in summary.counts.items())
        parts = [f"levels {counts}", f"reference {summary.reference}"]
        parts += [f"merged with it: {', '.join(summary.merged)}"] if summary.merged else []
    else:
        values, median = summary.column.values, summary.center == summary.typical
        origin = "the median" if median else f"stated; the median is {summary.typical:g}"
        parts = [f"centre {summary.center:g} ({origin})"]
        parts.append(f"from {np.nanmin(values):g} to {np.nanmax(values):g}")
    if changes_in_time(summary.column.values, scope.table.starts):
        parts.append("changes in time")
    filler = "mode" if summary.factor else "median"
    missing = f"missing for {summary.missing} of {scope.table.n_subjects} subjects"
    frem = scope.plan.settings.search_type == "frem"
    parts.append(
        missing + f", who take the {filler}" * (not frem) if summary.missing else "none missing"
    )
    return f"{summary.name}: " + "; ".join(parts)


def _columns(summary: Summary) -> dict[str, Floats]:
    """A factor has one indicator for each level that is tested."""
    values = summary.by_subject
    if not summary.factor:
        return {summary.name: values}
    return {
        f"{summary.name} = {level}": np.where(
            np.isnan(values), np.nan, values == summary.value_of(level)
        )
        for level in summary.tested
    }
