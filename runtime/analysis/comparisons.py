"""What a forest plot compares: which quantity, at which values of a covariate, against what."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import TypedDict

import numpy as np

from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.search.relation import level_text
from covaria.runtime.runs.request import check_keywords, several
from covaria.runtime.search.covariates import Summary

PERCENTILES = {"5th percentile": 5, "95th percentile": 95}
EXPOSURES = ("auc", "cmax", "ctrough")

Value = float | str


class ComparisonOptions(TypedDict, total=False):
    band: Sequence[float]
    at: Mapping[str, Value | Sequence[Value]]
    reference: Mapping[str, Value]
    quantity: str | Sequence[str]
    regimen: str | None
    of: str | None


@dataclass(frozen=True)
class Comparisons:
    band: tuple[float, float] = (0.8, 1.25)
    at: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    reference: Mapping[str, Value] = field(default_factory=dict)
    """Both by the covariate's lower-case name."""
    quantities: Sequence[str] = ()
    """In place of each relation's own parameter."""
    regimen: str | None = None
    curve: str | None = None

    @classmethod
    def of(cls, options: ComparisonOptions) -> "Comparisons":
        check_keywords(options, ComparisonOptions.__optional_keys__)
        band, quantity = options.get("band", cls.band), options.get("quantity", ())
        if len(band) != 2 or not 0 < band[0] < 1 < band[1] < inf:
            cause = f"the band is {' to '.join(f'{end:g}' for end in band)}"
            remedy = "Give a ratio between 0 and 1 and one over 1, such as 0.8 and 1.25."
            raise Refusal(cause, remedy)
        quantities = several(quantity)
        if bool(options.get("regimen")) != any(name in EXPOSURES for name in quantities):
            cause = f"a regimen and a quantity of {', '.join(EXPOSURES)} go together"
            raise Refusal(cause, 'Give both, with a regimen such as "dose(100, ii = 24, ss = 1)".')
        return cls(
            (band[0], band[1]),
            {
                k.lower(): np.array(x, object, ndmin=1).tolist()
                for k, x in options.get("at", {}).items()
            },
            {name.lower(): value for name, value in options.get("reference", {}).items()},
            quantities,
            options.get("regimen"),
            options.get("of"),
        )

    def check(self, summaries: Mapping[str, Summary]) -> None:
        for key, values in (*self.at.items(), *((k, [x]) for k, x in self.reference.items())):
            if key not in summaries:
                names = [summary.name for summary in summaries.values()]
                remedy = f"{nearest(key, names)}Its covariates are: {', '.join(names) or 'none'}."
                raise Refusal(f"the run has no covariate {key}", remedy)
            if not values:
                raise Refusal(f"no value is given for {key}", "Give one or more.")
            for value in values:
                _known(summaries[key], value)

    def centre(self, summary: Summary, named: Collection[str] = ()) -> Value:
        """`named` are the levels that have a coefficient."""
        if (key := summary.name.lower()) in self.reference:
            return _known(summary, self.reference[key])
        if summary.factor:
            return max(summary.counts, key=lambda k: (k not in named, summary.counts[k]))
        return summary.center

    def points(
        self, summary: Summary, centre: Value, levels: Sequence[str]
    ) -> list[tuple[str, Value]]:
        """The values that are compared with the centre, each with what it is."""
        if (key := summary.name.lower()) in self.at:
            kind = "level" if summary.factor else "chosen"
            return [(kind, _known(summary, value)) for value in self.at[key]]
        if summary.factor:
            moved = key in self.reference and centre in levels
            shown = [*levels, summary.reference] if moved else levels
            return [("level", level) for level in dict.fromkeys(shown) if level != centre]
        values = summary.by_subject[~np.isnan(summary.by_subject)]
        points = {name: float(np.percentile(values, q)) for name, q in PERCENTILES.items()}
        if set(points.values()) == {summary.center}:
            every = summary.column.values
            points = {"lowest": float(np.nanmin(every)), "highest": float(np.nanmax(every))}
        return [(name, x) for name, x in points.items() if x != centre]


def coded(summary: Summary, value: Value) -> float:
    """As the column holds it."""
    return summary.value_of(value) if isinstance(value, str) else value


def _known(summary: Summary, value: Value) -> Value:
    """A level that some subject has, or a number."""
    try:
        number = value if summary.column.levels else float(value)
    except ValueError:
        number = inf
    if summary.factor and (level := level_text(number)) in summary.counts:
        return level
    if summary.factor:
        remedy = f"{nearest(str(value), summary.counts)}It has {', '.join(summary.counts)}."
        raise Refusal(f"{summary.name} has no level {value}", remedy)
    if not isfinite(float(number)):
        raise Refusal(f"{value} is no value of {summary.name}", "Give a number.")
    return number
