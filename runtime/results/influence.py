"""How much each subject moves a final model's estimates, and its selected relations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from covaria.runtime.display import Part, Table, counted, decimals, figure, frame
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.facts import Topic, jsonable

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_SHOWN = 10


class Influence(NamedTuple):
    """Of one subject. All is None if the model has no valid fit without it."""

    id: str
    cook: float | None = None
    covariance_ratio: float | None = None
    most_moved: str | None = None
    shift: float | None = None
    """Of that estimate, in its standard errors."""
    estimates: dict[str, float] | None = None


class Support(NamedTuple):
    """The OFV that a selected relation explains, and the least that it does without one subject."""

    relation: str
    critical: float
    delta_ofv: float | None
    least: float | None
    without: str | None
    rests_on: list[str]
    """The subjects without any one of whom it falls short."""
    failed: int


SUBJECTS = Topic("influence", list[Influence], of_subjects=True)
RELATIONS = Topic("support", list[Support], of_subjects=True)


class InfluenceRun(RunResult):
    @property
    def title(self) -> str:
        return "Influence of single subjects"

    @property
    def subjects(self) -> "DataFrame":
        return frame(self.stored[SUBJECTS], Influence._fields)

    @property
    def relations(self) -> "DataFrame":
        return frame(self.stored[RELATIONS], Support._fields)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "subjects": jsonable(self.stored[SUBJECTS]),
            "relations": jsonable(self.stored[RELATIONS]),
        }

    def findings(self) -> Iterator[Part]:
        subjects = self.stored[SUBJECTS]
        if not subjects:
            yield "This registry was exported without subject-level data."
            return
        failed = [row.id for row in subjects if row.estimates is None]
        yield (
            f"The final model of run {self.stored.run.parent_run_id} was fitted without each of "
            f"{counted(len(subjects), 'subject')} in turn. "
            + (
                f"It had no valid fit without ID {', '.join(failed)}."
                if failed
                else "No fit failed."
            )
        )
        strongest = sorted(
            (r for r in subjects if r.cook is not None), key=lambda r: -(r.cook or 0)
        )
        rows = [
            (
                r.id,
                decimals(r.cook, 2),
                figure(r.covariance_ratio, 2),
                r.most_moved or "",
                decimals(r.shift, 2),
            )
            for r in strongest[:MOST_SHOWN]
        ]
        header = ("ID", "Cook's distance", "covariance ratio", "most moved", "by SEs")
        yield Table("The subjects with the most influence", header, "<>><>", rows)
        yield from self._relations()

    def _relations(self) -> Iterator[Part]:
        relations = self.stored[RELATIONS]
        rows = [
            (
                r.relation,
                *(decimals(x, 2) for x in (r.critical, r.delta_ofv, r.least)),
                r.without or "",
            )
            for r in relations
        ]
        header = ("relation", "needs", "explains", "at least", "without ID")
        yield Table("The OFV that each selected relation explains", header, "<>>><", rows)
        for row in relations:
            if row.rests_on:
                yield (
                    f"{row.relation} rests on one subject: it falls short without ID "
                    f"{' or '.join(row.rests_on)}."
                )
            if row.failed:
                yield f"{row.relation} has no valid test without {counted(row.failed, 'subject')}."
        if relations and not any(row.rests_on or row.failed for row in relations):
            yield "No selected relation rests on one subject."
