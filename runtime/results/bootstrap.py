"""The result of a bootstrap of a search."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from covaria.runtime.display import Part, Table, figure, frame
from covaria.runtime.results.metrics import (
    SELECTED,
    UNITS,
    MetricsRun,
    frame_of,
    percent,
    rate,
    share,
)
from covaria.runtime.runs.facts import Topic, jsonable
from covaria.runtime.study.summaries import LEAST_FOR_INTERVAL, PROCEDURE, Interval, StandIn

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SHOWN = 10
STAND_INS = Topic("stand_ins", list[StandIn])
INTERVALS = Topic("intervals", list[Interval])


class BootstrapRun(MetricsRun):
    @property
    def inclusion(self) -> "DataFrame":
        """How often each relation was selected."""
        return frame_of(self.rates(1, PROCEDURE, "inclusion"))

    @property
    def models(self) -> "DataFrame":
        """The most frequent selections."""
        return frame_of(self.rates(1, PROCEDURE, "model_frequency"))

    @property
    def stand_ins(self) -> "DataFrame":
        """Relations that are selected together more seldom than chance would have it."""
        return frame(self.stored[STAND_INS], StandIn._fields)

    @property
    def intervals(self) -> "DataFrame":
        """95% intervals: naive, and over all replicates. `selected_...` is only a range."""
        return frame(self.stored[INTERVALS], Interval._fields)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "search": self.stored.run.parent_run_id,
            "failure": rate(self.metric(1, PROCEDURE, "failure")),
            "inclusion": self.rates(1, PROCEDURE, "inclusion"),
            "inclusion_any_shape": self.rates(1, PROCEDURE, "inclusion_pair"),
            "models": self.rates(1, PROCEDURE, "model_frequency"),
            **self.choice_rates(1, PROCEDURE),
            "selected": self.stored[SELECTED],
            "stand_ins": jsonable(self.stored[STAND_INS]),
            "intervals": jsonable(self.stored[INTERVALS]),
        }

    def findings(self) -> Iterator[Part]:
        (same,) = self.by_relation(1, PROCEDURE, "same_model").values()
        yield (
            f"Bootstrap of search {self.stored.run.parent_run_id}. On resampled subjects, it "
            f"selected the same model in {share(same)}. Failed searches are left out of all "
            f"rates but their own. {UNITS}"
        )
        yield from self.choice_parts(1, PROCEDURE)
        yield from self._frequencies()
        rows = [
            (e.first, e.second, f"{100 * e.either:.1f}", f"{100 * e.both:.1f}")
            for e in self.stored[STAND_INS][:_MOST_SHOWN]
        ]
        yield Table(
            "Relations that stand in for each other", ("", "", "either", "both"), "<<>>", rows
        )
        rows_of_intervals = [
            (
                e.name,
                figure(e.estimate, 3),
                _interval(e.naive_lower, e.naive_upper),
                _interval(e.lower, e.upper),
                _interval(e.selected_lower, e.selected_upper) if e.relation else "",
            )
            for e in self.stored[INTERVALS]
            if e.estimate is not None or e.n_selected
        ]
        header = ("", "estimate", "naive", "with selection", "range if selected")
        yield Table("95% intervals", header, "<>>>>", rows_of_intervals)
        if not all(row[3] for row in rows_of_intervals):
            yield f"An interval is blank if under {LEAST_FOR_INTERVAL} replicates count for it."
        yield (
            "With selection, a relation that a replicate left out counts as 0, and one in another "
            "shape counts as the closest curve of this shape. The range over the replicates that "
            "selected it is no confidence interval: it lies beyond the threshold whatever is true."
        )
        yield from self.failures([("", 1, PROCEDURE)])

    def _frequencies(self) -> Iterator[Part]:
        selected = self.stored[SELECTED]
        relations = self.by_relation(1, PROCEDURE, "inclusion")
        rows = [
            (str(relation), percent(row), "yes" * (relation in selected))
            for relation, row in sorted(relations.items(), key=lambda item: -(item[1].value or 0))
        ]
        yield Table("", ("relation", "included", "in the run's model"), "<><", rows)
        pairs = self.by_relation(1, PROCEDURE, "inclusion_pair")
        if len(pairs) < len(relations):
            shapes = [(str(pair), percent(row)) for pair, row in pairs.items()]
            yield Table("", ("in any shape or level", "included"), "<>", shapes)
        models = self.by_relation(1, PROCEDURE, "model_frequency").items()
        frequent = [(percent(row), str(model)) for model, row in models][:_MOST_SHOWN]
        yield Table("", ("frequency", "model"), "><", frequent)


def _interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{low:.3g}, {high:.3g}"
