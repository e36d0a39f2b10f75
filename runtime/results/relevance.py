"""The table of a forest plot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from covaria.runtime.analysis.relevance import Ratio
from covaria.runtime.display import Part, Shown, Table, figure


@dataclass(frozen=True, repr=False)
class Ratios(Shown):
    run: str
    band: tuple[float, float]
    rows: Sequence[Ratio]

    def to_dict(self) -> dict[str, Any]:
        return {"run": self.run, "band": self.band, "ratios": [row._asdict() for row in self.rows]}

    def parts(self) -> Iterator[Part]:
        if not self.rows:
            yield f"No covariate changes a parameter of run {self.run}."
            return
        yield (
            f"Ratios to the reference in run {self.run}, with 95% intervals, against a band of "
            f"{self.band[0]:g} to {self.band[1]:g}."
        )
        yield ratio_table("In the model", [row for row in self.rows if row.selected])
        yield ratio_table("Not selected", [row for row in self.rows if not row.selected])


def ratio_table(title: str, rows: Sequence[Ratio]) -> Table:
    """The verdict stands beside the interval that it rests on."""
    cells = []
    for place, row in enumerate(rows):
        name = "" if place and row.relation == rows[place - 1].relation else named(row)
        plain = ratio_text(row.ratio, row.lower, row.upper)
        cells.append((name, compared(row), plain, "" if row.adjusted else row.verdict))
        if row.adjusted:
            adjusted = ratio_text(row.adjusted, row.adjusted_lower, row.adjusted_upper)
            cells.append(("", "  allowing for selection", adjusted, row.verdict))
    return Table(title, ("relation", "comparison", "ratio (95% CI)", "verdict"), "<<><", cells)


def named(row: Ratio) -> str:
    return row.relation if row.kind == "ratio" else f"{row.relation}: {row.kind}"


def compared(row: Ratio) -> str:
    value, reference = (x if isinstance(x, str) else f"{x:.4g}" for x in (row.value, row.reference))
    point = (
        "" if row.point in ("level", "chosen") else f" ({row.point.removesuffix(' percentile')})"
    )
    return f"{value}{point} vs {reference}"


def ratio_text(ratio: float | None, lower: float | None, upper: float | None) -> str:
    def short(x: float | None) -> str:
        return "Inf" if x == inf else f"{x:.2f}" if x and 0.1 <= x < 100 else figure(x, 2)

    return short(ratio) + f" ({short(lower)} to {short(upper)})" * (lower is not None)
