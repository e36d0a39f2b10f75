"""What a bootstrap of a search shows: how often relations and models return, and intervals."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import sqrt

import numpy as np

from covaria.compiler.choices.block import label_texts
from covaria.compiler.search.relation import Relation
from covaria.registry.records import Metric
from covaria.runtime.study.answers import pair_text
from covaria.runtime.study.findings import Findings
from covaria.runtime.study.resampled import Bootstrap
from covaria.runtime.study.summaries import LEAST_FOR_INTERVAL, PROCEDURE, Interval, StandIn
from covaria.runtime.study.tally import Tally

MOST_MODELS = 20
NO_RELATION = "no relation"
STAND_IN_Z = 3.0
"""Two relations stand in for each other when they coincide this many standard errors too seldom."""

Selection = tuple[Relation, ...]


Naive = tuple[float | None, float | None, float | None]


@dataclass
class Stability:
    """Failed searches leave the denominators."""

    bootstrap: Bootstrap
    _models: Counter[Selection] = field(default_factory=Counter)
    _variants: Counter[str] = field(default_factory=Counter)
    _values: dict[str, "array[float]"] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )

    def add(self, findings: Findings) -> None:
        outcome = findings.outcomes[PROCEDURE]
        if not outcome.failure:
            self._models[tuple(outcome.selected)] += 1
            self._variants[self._text(outcome.choices, outcome.selected)] += 1
            for name, (value, _) in outcome.estimates.items():
                self._values[name].append(value)

    def metrics(self) -> Iterator[Metric]:
        scope, n = self.bootstrap.scope, self._models.total()

        def row(metric: str, relation: str, count: int) -> Metric:
            return Metric(1, PROCEDURE, metric, relation, *Tally(n, count).rate())

        relations = sorted({*scope.pool, *scope.start})
        for relation in relations:
            yield row("inclusion", str(relation), self._count(lambda r, one=relation: r == one))
        for pair, relation in {relation.pair: relation for relation in relations}.items():
            yield row(
                "inclusion_pair", pair_text(relation), self._count(lambda r, p=pair: r.pair == p)
            )
        choices, edits = scope.plan.choices, self.bootstrap.edits
        made = label_texts(choices.values(edits)) if choices else {}
        own = self._text(made, sorted(self.bootstrap.selected))
        yield row("same_model", own, self._variants[own])
        for text, count in sorted(self._variants.items(), key=lambda x: (-x[1], x[0]))[
            :MOST_MODELS
        ]:
            yield row("model_frequency", text, count)

    def stand_ins(self) -> list[StandIn]:
        """By the correlation of their inclusions, the most negative first."""
        n, single, joint = self._models.total(), Counter[Relation](), Counter[Selection]()
        for model, count in self._models.items():
            single.update(dict.fromkeys(model, count))
            joint.update(dict.fromkeys(combinations(model, 2), count))
        found = []
        for first, second in combinations(sorted(single), 2):
            a, b, both = single[first] / n, single[second] / n, joint[first, second] / n
            spread = sqrt(a * (1 - a) * b * (1 - b))
            if spread and (phi := (both - a * b) / spread) * sqrt(n) < -STAND_IN_Z:
                found.append(StandIn(str(first), str(second), a + b - both, both, phi))
        return sorted(found, key=lambda entry: entry.correlation)

    def intervals(self, naive: Mapping[str, Naive]) -> Iterator[Interval]:
        """`naive` holds the estimate and the interval of each free parameter of the final model."""
        terms = self.bootstrap.scope.terms
        shown = [r for same in self.bootstrap.shown.values() for r in same if not terms[r].held]
        written = self.bootstrap.scope.plan.written
        owners = {
            name: str(relation) for relation in (*shown, *written) for name in terms[relation].start
        }
        for name in {**naive, **owners}:
            values = np.array(self._values[name])
            everyone = np.pad(values, (0, (self._models.total() - values.size) * (name in owners)))
            yield Interval(
                name,
                owners.get(name),
                *naive.get(name, (None, None, None)),
                *_percentiles(everyone),
                *_percentiles(values),
                values.size,
            )

    def _text(self, made: Mapping[str, str], relations: Sequence[Relation]) -> str:
        choices = self.bootstrap.scope.plan.choices
        entries = choices.entries if choices else ()
        named = [f"{name} = {value}" for name, value in made.items() if name not in entries]
        present = [name for name in entries if made[name] == "TRUE"]
        return "; ".join([*named, *present, *map(str, relations)]) or NO_RELATION

    def _count(self, wanted: Callable[..., bool]) -> int:
        return sum(count for model, count in self._models.items() if any(map(wanted, model)))


def _percentiles(values: np.ndarray[tuple[int, ...], np.dtype[np.float64]]) -> Naive:
    if values.size < LEAST_FOR_INTERVAL:
        return float(np.median(values)) if values.size else None, None, None
    median, lower, upper = np.percentile(values, [50, 2.5, 97.5]).tolist()
    return median, lower, upper
