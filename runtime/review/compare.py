"""The final models of several runs in one table. Nothing is recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from covaria.compiler.errors import Refusal
from covaria.runtime.analysis.nesting import RatioTest, incomparable, likelihood_ratio
from covaria.runtime.display import Part, Shown, Table, decimals, frame
from covaria.runtime.results.fit import FittedModel
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.search.steps import p_text
from covaria.runtime.workflows.final import final_model

if TYPE_CHECKING:
    from pandas import DataFrame


class Compared(NamedTuple):
    """A run's final model beside the first run's."""

    run: str
    status: str
    ofv: float | None
    ofv_change: float | None
    parameters: int
    aic: float | None
    bic: float | None
    df: int | None
    p: float | None
    changes: list[str]
    note: str


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    rows: Sequence[Compared]

    @property
    def models(self) -> "DataFrame":
        return frame(self.rows, Compared._fields)

    def to_dict(self) -> dict[str, Any]:
        return {"models": [row._asdict() for row in self.rows]}

    def parts(self) -> Iterator[Part]:
        rows = [
            (
                *(row.run, decimals(row.ofv), decimals(row.ofv_change), str(row.parameters)),
                *(decimals(row.aic, 1), decimals(row.bic, 1), str(row.df or ""), p_text(row.p)),
            )
            for row in self.rows
        ]
        header = ("run", "OFV", "change", "parameters", "AIC", "BIC", "df", "p")
        yield Table("", header, "<>>>>>>>", rows)
        changes = [
            (row.run, "; ".join(row.changes) or "nothing", row.note) for row in self.rows[1:]
        ]
        yield Table("", ("run", f"what changed from {self.rows[0].run}", "note"), "<<<", changes)
        for row in self.rows:
            if row.status != "converged":
                yield f"The fit of run {row.run} has the status {row.status}."


def compare(first: AnyRun, *others: AnyRun, registry: File | None = None) -> Comparison:
    """Each run's final model beside the first's. Only nested models of the same observations and
    method get a p value."""
    if not others:
        raise Refusal("there is only one run to compare", "Name two or more.")
    reference, *models = (final_model(run, registry) for run in (first, *others))
    rows = [_row(reference, None, RatioTest(), [])]
    for model in models:
        one, other = reference.fitted.attempt, model.fitted.attempt
        why = incomparable(one, other)
        test = RatioTest(note=f"not comparable: {why}") if why else likelihood_ratio(one, other)
        change = None if why else other.ofv - one.ofv
        changes = [*_changes(reference, model)]
        rows.append(_row(model, change, test if changes else RatioTest(), changes))
    return Comparison(rows)


def _row(model: FittedModel, change: float | None, test: RatioTest, changes: list[str]) -> Compared:
    count = len(model.fit.estimates) - len(model.fit.fixed)
    figures = model.ofv, change, count, model.aic, model.bic, test.df, test.p
    return Compared(model.stored.run_id, model.status, *figures, changes, test.note)


def _changes(before: FittedModel, after: FittedModel) -> Iterator[str]:
    old, new = _parts(before, after), _parts(after, before)
    yield from (f"+ {name}" for name in new if name not in old)
    yield from (f"- {name}" for name in old if name not in new)
    yield from (f"{name}: {new[name]}" for name in new if old.get(name, new[name]) != new[name])
    one, other = before.fitted.model, after.fitted.model
    rewritten = (one.statements, one.endpoints) != (other.statements, other.endpoints)
    if rewritten and old.keys() == new.keys():
        yield "the equations"
    if why := incomparable(before.fitted.attempt, after.fitted.attempt):
        yield why


def _parts(model: FittedModel, other: FittedModel) -> dict[str, str]:
    """Its relations and other parameters, each with whether it was estimated.

    A saved model has its relations in its text. They go by the names that `other` has for them.
    """
    attempt = model.fitted.attempt
    owners = {
        name: str(relation)
        for each in (other.fitted.attempt, attempt)
        for relation in each.relations
        for name in each.structure.terms[relation].start
    }
    return {
        owners.get(name, name): "estimated"
        if name in attempt.result.estimated
        else f"fixed at {x:g}"
        for name, x in attempt.result.estimates.items()
        if name in model.fitted.model.start
    }
