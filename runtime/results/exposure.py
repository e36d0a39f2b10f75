"""A table of exposures by regimen and subgroup."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from covaria.runtime.analysis.exposure_groups import Group, Share, Spread
from covaria.runtime.display import Part, Table, figure, frame
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.facts import Topic, jsonable

if TYPE_CHECKING:
    from pandas import DataFrame

HEADINGS = {"auc": "AUC", "cmax": "Cmax", "ctrough": "Ctrough"}
_KEYS = Group._fields[:5]


class Subject(NamedTuple):
    id: str
    start: float | None
    end: float | None
    auc: float | None
    cmax: float | None
    tmax: float | None
    ctrough: float | None


QUANTITY = Topic("exposure_of", str)
NOTES = Topic("exposure_notes", list[str])
SIMULATED_GROUPS = Topic("exposure_groups", list[Group])
SUBJECT_GROUPS = Topic("exposure_subject_groups", list[Group], of_subjects=True)
SUBJECTS = Topic("exposure_subjects", list[Subject], of_subjects=True)
SUBJECT_NOTES = Topic("exposure_subject_notes", list[str], of_subjects=True)


class ExposureTables(RunResult):
    @property
    def title(self) -> str:
        options = self.stored.options
        source = f" under {Path(options['file']).name}" if options["design"] else ""
        of, by = options["of"], " and ".join(options["by"])
        window = " from {:g} to {}".format(*_ends(options["window"])) if options["window"] else ""
        whose = "Simulated exposure" if self.simulated else "Exposure"
        return whose + f" to {of}" * bool(of) + source + window + f" by {by}" * bool(by)

    @property
    def simulated(self) -> bool:
        return not self.stored.options["own"]

    @property
    def rows(self) -> list[Group]:
        return self.stored[SIMULATED_GROUPS if self.simulated else SUBJECT_GROUPS]

    @property
    def metrics(self) -> dict[str, str]:
        ended = any(spread(row, "ctrough").median is not None for row in self.rows)
        return {key: name for key, name in HEADINGS.items() if ended or key != "ctrough"}

    @property
    def notes(self) -> list[str]:
        return [*self.stored[NOTES], *self.stored[SUBJECT_NOTES]]

    @property
    def summary(self) -> "DataFrame":
        """The percentiles of each metric, by regimen and subgroup."""
        metrics = Group._fields[5:-1]
        rows = ((*g[:5], name, *getattr(g, name)) for g in self.rows for name in metrics)
        return frame(rows, (*_KEYS, "metric", *Spread._fields))

    @property
    def targets(self) -> "DataFrame":
        """The share of subjects who reach each target."""
        rows = ((*group[:5], *share) for group in self.rows for share in group.targets)
        return frame(rows, (*_KEYS, *Share._fields))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "of": self.stored[QUANTITY],
            "subjects": jsonable(self.stored[SUBJECTS]),
            "groups": jsonable(self.rows),
            "notes": self.notes,
        }

    def findings(self) -> Iterator[Part]:
        whose = "simulated subjects" if self.simulated else "the subjects, at their own etas"
        yield f"Exposure to {self.stored[QUANTITY]} in {whose}."
        if not self.rows:
            yield "This registry was exported without subject-level data, and so without these."
            return
        yield self._table(
            "Median (5th, 95th percentile)",
            ("n", "window", *self.metrics.values()),
            lambda g: (_count(g), g.window, *(_range(s.median, s.p5, s.p95) for s in self._of(g))),
        )
        uncertain = bool(self.stored.options["uncertainty"])
        if uncertain:
            yield self._table(
                "Median (95% confidence interval)",
                [*self.metrics.values()],
                lambda g: [_range(s.median, s.lower, s.upper) for s in self._of(g)],
            )
        if self.rows[0].targets:
            yield self._table(
                "Percent who reach the target" + " (95% confidence interval)" * uncertain,
                [share.target for share in self.rows[0].targets],
                lambda g: [*map(_percent, g.targets)],
            )
        yield from self.notes

    def _of(self, group: Group) -> list[Spread]:
        return [spread(group, name) for name in self.metrics]

    def _table(
        self, title: str, header: Sequence[str], cells: Callable[[Group], Sequence[str]]
    ) -> Table:
        keys = [key for key in _KEYS[:2] if any(getattr(row, key) for row in self.rows)]
        rows = [(*(getattr(row, key) for key in keys), *cells(row)) for row in self.rows]
        return Table(title, (*keys, *header), "<" * len(keys) + ">" * len(header), rows)


def spread(group: Group, metric: str) -> Spread:
    """A window without an end has no trough to show."""
    shown = metric != "ctrough" or not group.window.endswith("inf")
    return getattr(group, metric) if shown else Spread(None, None, None, None, None)


def _ends(window: Sequence[float | None]) -> tuple[float | None, str]:
    return window[0], "infinity" if window[1] is None else f"{window[1]:g}"


def _count(group: Group) -> str:
    failed = f" (+{group.failed:,} failed)" if group.failed else ""
    return f"{group.subjects - group.failed:,}{failed}"


def _range(*values: float | None) -> str:
    return "" if values[0] is None else "{} ({}, {})".format(*(figure(x, 3) for x in values))


def _percent(share: Share) -> str:
    texts = [f"{100 * x:.1f}" for x in share[1:] if isinstance(x, float | int)]
    return "{} ({}, {})".format(*texts) if len(texts) == 3 else "".join(texts[:1])
