"""The numbers of a visual predictive check."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from covaria.runtime.analysis.statistics import is_share
from covaria.runtime.analysis.vpc import Bin, EndpointBins
from covaria.runtime.display import Part, Table, counted, figure, frame
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.facts import Topic, jsonable

if TYPE_CHECKING:
    from pandas import DataFrame

COMPARISONS = Topic("predictive_checks", list[EndpointBins], of_subjects=True)
"""A bin may hold one observation."""
FIELDS = ("endpoint", *Bin._fields, "outside")


class VpcTables(RunResult):
    @property
    def title(self) -> str:
        options = self.stored.options
        against = f" against {options['x']}" if options["x"] else ""
        by = f" by {' and '.join(options['by'])}" if options["by"] else ""
        return f"Visual predictive check{against}{by}"

    @property
    def bins(self) -> "DataFrame":
        """Each statistic of each bin: observed, and its median and 95% range over the trials."""
        return frame(self.rows(), FIELDS)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "endpoints": [
                {key: x for key, x in jsonable(comparison).items() if key != "bins"}
                for comparison in self.stored[COMPARISONS]
            ],
            "bins": [dict(zip(FIELDS, row, strict=True)) for row in self.rows()],
        }

    def findings(self) -> Iterator[Part]:
        for comparison in self.stored[COMPARISONS]:
            yield " ".join([f"{what(comparison)}.", *verdict(comparison)])
            yield from tables(comparison)
        if not self.stored[COMPARISONS]:
            yield "This registry was exported without subject-level data, and so without these."

    def rows(self) -> list[tuple[Any, ...]]:
        found = self.stored[COMPARISONS]
        return [(one.endpoint, *row, row.outside) for one in found for row in one.bins]


def shown_name(endpoint: str) -> str:
    return endpoint.replace("linCmt()", "concentration")


def what(comparison: EndpointBins) -> str:
    kind = "Prediction-corrected visual" if comparison.correction else "Visual"
    return f"{kind} predictive check of {shown_name(comparison.endpoint)} against {comparison.x}"


def verdict(comparison: EndpointBins) -> Iterator[str]:
    if comparison.bins:
        outside = sum(row.outside for row in comparison.bins)
        yield (
            f"Of {counted(len(comparison.bins), 'observed statistic')}, "
            f"{outside} {'lies' if outside == 1 else 'lie'} outside the central 95% of "
            f"{counted(comparison.trials, 'simulated trial')}."
        )
    if comparison.failed:
        yield f"{counted(comparison.failed, 'more trial')} failed, and took no part."
    for reason, count in comparison.left_out.items():
        yield f"Left out: {counted(count, 'observation')} {reason}."


def tables(comparison: EndpointBins) -> Iterator[Table]:
    for stratum, rows in groupby(comparison.bins, lambda row: row.stratum):
        bins = [[*found] for _, found in groupby(rows, lambda row: row.x_from)]
        header = [row.statistic + " (%)" * is_share(row.statistic) for row in bins[0]]
        yield Table(
            f"{stratum or 'All rows'}: observed (95% of trials), with * where outside",
            (comparison.x, "n", *header),
            ">" * (2 + len(header)),
            [(_range(found[0]), f"{found[0].n:,}", *map(_cell, found)) for found in bins],
        )


def _range(row: Bin) -> str:
    return " to ".join(dict.fromkeys(f"{x:.4g}" for x in (row.x_from, row.x_to)))


def _cell(row: Bin) -> str:
    numbers: Sequence[float] = row.observed, row.lower, row.upper
    texts = [f"{100 * x:.0f}" if is_share(row.statistic) else figure(x, 3) for x in numbers]
    return "*" * row.outside + "{} ({}, {})".format(*texts)
