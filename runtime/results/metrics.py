"""What studies, calibrations and bootstraps have to show alike: metrics, and their failures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from covaria.registry.records import Metric, Replicate, Scenario
from covaria.runtime.display import Part, Table, counted, figure, frame
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.facts import REUSED, Topic
from covaria.runtime.runs.location import read
from covaria.runtime.runs.stored import Stored

if TYPE_CHECKING:
    from pandas import DataFrame

FAILURES = {
    "failure": "searches",
    "any_failed_candidate": "a candidate",
    "failed_fits": "fits",
    "unconverged_fits": "unconverged",
    "boundary_fits": "boundary",
}
ESTIMATES = {
    "selected": "Estimates among the replicates that selected the relation",
    "adjusted": "The same, allowing for selection",
    "overall": "Estimates over all replicates, with a relation that was left out as 0",
}
"""A procedure's, by the ending of their metrics."""
UNITS = "Rates are in percent, with their Monte Carlo standard errors in brackets."
SELECTED = Topic("selected", list[str])
"""By the search that is examined."""
_CAUSES = """
    SELECT scenario, procedure, cause, count(*), min(message) FROM failures
    WHERE run_id = ? AND fit_id IS NULL AND replicate IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_NONE = Metric(None, None, "", None, None, None, 0)
_REPLICATE = ("scenario", "replicate", "procedure", "status", "selected", "seed")


class MetricsRun(RunResult):
    RECORDS = (Scenario, Metric)

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self._index: dict[tuple[object, ...], dict[str | None, Metric]] = defaultdict(dict)
        for row in stored.rows(Metric):
            self._index[row.scenario, row.procedure, row.metric][row.relation] = row

    @property
    def metrics(self) -> "DataFrame":
        """The run's rows of the view `study_metrics`."""
        return frame(self.stored.rows(Metric), Metric._fields)

    @property
    def replicates(self) -> "DataFrame":
        """What each search selected. It is read from the registry."""
        with read(self.stored.registry) as reader:
            rows = sorted(reader.rows(Replicate, self.run), key=lambda row: row[:2])
        return frame(([getattr(row, name) for name in _REPLICATE] for row in rows), _REPLICATE)

    def causes(self) -> list[tuple[Any, ...]]:
        """A scenario, procedure, cause, count and example of the searches that failed."""
        with read(self.stored.registry) as reader:
            return reader.connection.execute(_CAUSES, [self.run]).fetchall()

    def by_relation(
        self, scenario: int | None, procedure: str | None, metric: str
    ) -> dict[str | None, Metric]:
        return self._index.get((scenario, procedure, metric), {})

    def metric(
        self, scenario: int | None, procedure: str | None, metric: str, relation: str | None = None
    ) -> Metric:
        """Its value is None if the run has no such metric."""
        return self.by_relation(scenario, procedure, metric).get(relation, _NONE)

    def rates(self, scenario: int, procedure: str, metric: str) -> list[dict[str, Any]]:
        rows = self.by_relation(scenario, procedure, metric).values()
        return [{"relation": row.relation, **rate(row)} for row in rows]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "reused_replicates": self.stored[REUSED],
            "metrics": [row._asdict() for row in self.stored.rows(Metric)],
        }

    def failures(self, searches: Sequence[tuple[str, int, str]]) -> Iterator[Part]:
        """`searches` holds the name, scenario and procedure of each row."""
        rows = [
            (name, *(percent(row) if row.value else "0" for row in found))
            for name, scenario, procedure in searches
            for found in [[self.metric(scenario, procedure, metric) for metric in FAILURES]]
            if any(row.value for row in found)
        ]
        title = "Failed searches, searches in which a candidate failed, and fits in trouble"
        table = Table(title, ("", *FAILURES.values()), "<>>>>>", rows)
        yield table if rows else "Every search finished, and every fit converged within its bounds."
        if reused := self.stored[REUSED]:
            yield f"{counted(reused, 'replicate')} came from earlier runs in the registry."

    def choice_rates(self, scenario: int, procedure: str) -> dict[str, Any]:
        """How often each value was chosen, and with a known truth, how often all were right."""
        right = self.by_relation(scenario, procedure, "right_choice")
        chosen = self.by_relation(scenario, procedure, "chosen")
        found: dict[str, Any] = {
            "choices": [
                {
                    "choice": name,
                    "value": value,
                    **rate(row),
                    "true": text in right if right else None,
                }
                for text, row in sorted({**chosen, **right}.items(), key=lambda item: str(item[0]))
                for name, _, value in [str(text).partition(" = ")]
            ]
        }
        whole = ("exact_choices", "exact_model") if right else ()
        return found | {metric: rate(self.metric(scenario, procedure, metric)) for metric in whole}

    def choice_parts(self, scenario: int, procedure: str) -> Iterator[Part]:
        """Nothing, for a search without choices."""
        right = self.by_relation(scenario, procedure, "right_choice")
        chosen = {**self.by_relation(scenario, procedure, "chosen"), **right}
        if right:
            choices, model = (
                self.metric(scenario, procedure, f"exact_{m}") for m in ("choices", "model")
            )
            yield (
                f"Every choice was right in {share(choices)}, and the relations were too in "
                f"{share(model)}."
            )
        rows = [
            (str(text), percent(chosen[text]), *["yes" * (text in right)] * bool(right))
            for text in sorted(chosen, key=str)
        ]
        if rows:
            header = ("choice", "made", "true")[: len(rows[0])]
            yield Table("", header, "<><"[: len(header)], rows)

    def accuracy(
        self, title: str, scenario: int, procedure: str | None, kind: str, true: dict[str, float]
    ) -> Table:
        """`kind` ends the metrics' names. Coverage has its own count: a fit may lack intervals."""
        rows = [
            (
                str(name),
                figure(true.get(str(name), 0.0), 3),
                with_error(bias),
                figure(self.metric(scenario, procedure, f"rmse_{kind}", name).value, 3),
                f"{bias.n:,}",
                f"{percent(covered)} of {covered.n:,}" if covered.n else "",
            )
            for name, bias in self.by_relation(scenario, procedure, f"bias_{kind}").items()
            for covered in [self.metric(scenario, procedure, f"coverage_{kind}", name)]
            if bias.n
        ]
        return Table(title, ("", "true", "bias", "RMSE", "n", "95% coverage"), "<>>>>>", rows)


def frame_of(entries: Sequence[dict[str, Any]]) -> "DataFrame":
    return frame(([*entry.values()] for entry in entries), [*entries[0]] if entries else [])


def rate(row: Metric) -> dict[str, float | None]:
    return {"rate": row.value, "se": row.mc_se, "n": row.n}


def percent(row: Metric) -> str:
    if row.value is None:
        return ""
    error = "" if row.mc_se is None else f" ({100 * row.mc_se:.1f})"
    return f"{100 * row.value:z.1f}{error}"


def share(row: Metric) -> str:
    """As part of a sentence."""
    if row.value is None:
        return "no replicate that finished"
    return f"{100 * row.value:.3g}% of {counted(row.n or 0, 'replicate')}"


def with_error(row: Metric) -> str:
    return figure(row.value, 2) + (f" ({figure(row.mc_se, 2)})" if row.mc_se is not None else "")
