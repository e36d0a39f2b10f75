"""The result of a simulation study."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from covaria.registry.records import Scenario
from covaria.runtime.display import Part, Table, counted, figure, frame
from covaria.runtime.results.metrics import (
    ESTIMATES,
    UNITS,
    MetricsRun,
    percent,
    rate,
    share,
)
from covaria.runtime.runs.facts import Topic, jsonable
from covaria.runtime.study.summaries import Diagnostic

if TYPE_CHECKING:
    from pandas import DataFrame

HEADLINE = {
    "exact_selection": "exact set",
    "any_false_inclusion": "any false",
    "any_missed": "any missed",
    "failure": "failed",
}
RULES = {
    "count": "A failed search counts as a wrong selection.",
    "separate": "Failed searches are left out of all rates but their own.",
}
_WHOLE = {"exact_choices": "all choices right", "exact_model": "relations too"}
MOST_IN_DETAIL = 4
_BY_RELATION = ("missed", "false_inclusion", "missed_covariate", "false_inclusion_covariate")


class Described(NamedTuple):
    """What a scenario came to, beside its factors."""

    failures: str
    replicates: int
    alpha: float
    power: float
    subjects: int
    procedures: list[str]
    effects: list[str]
    true_values: dict[str, float]
    differences: list[str]


SCENARIOS = Topic("scenarios", list[Described])
DIAGNOSTICS = Topic("diagnostics", list[Diagnostic])


class StudyRun(MetricsRun):
    @property
    def title(self) -> str:
        return "Simulation study"

    @property
    def scenarios(self) -> "DataFrame":
        """One row for each scenario and procedure: its factors and its main rates."""
        factors = list(self.factors[1])
        rows = [
            (
                number,
                *values.values(),
                procedure,
                *(x for m in HEADLINE for x in self.metric(number, procedure, m)[4:6]),
            )
            for number, values in self.factors.items()
            for procedure in self._procedures
        ]
        rates = [name for metric in HEADLINE for name in (metric, f"{metric}_se")]
        return frame(rows, ["scenario", *factors, "procedure", *rates])

    @property
    def diagnostics(self) -> "DataFrame":
        """What the generator produced, beside its targets."""
        return frame(self.stored[DIAGNOSTICS], Diagnostic._fields)

    def to_dict(self) -> dict[str, Any]:
        scenarios = [
            {
                "scenario": number,
                "factors": self.factors[number],
                "replicates": entry.replicates,
                "subjects": entry.subjects,
                "procedure": procedure,
                "failures": entry.failures,
                **{m: rate(self.metric(number, procedure, m)) for m in HEADLINE},
                **{m: self.rates(number, procedure, m) for m in _BY_RELATION},
                **self.choice_rates(number, procedure),
                "differences": entry.differences,
            }
            for number, entry in self.described.items()
            for procedure in self._procedures
        ]
        found = {"scenarios": scenarios, "diagnostics": jsonable(self.stored[DIAGNOSTICS])}
        return super().to_dict() | found

    def findings(self) -> Iterator[Part]:
        described, procedures = self.described, self._procedures
        rules = dict.fromkeys(RULES[entry.failures] for entry in described.values())
        yield " ".join([f"Study of {counted(len(described), 'scenario')}.", *rules, UNITS])
        yield self._factors()
        yield self._headline("Selection", procedures, "")
        yield self.whole_models()
        pairs = [f"{one} - {other}" for one, other in combinations(procedures, 2)]
        yield self._headline("Paired differences", pairs, "_difference")
        in_detail = len(described) <= MOST_IN_DETAIL
        for number, entry in described.items() if in_detail else ():
            yield from self._detail(number, entry)
        if not in_detail:
            yield f"For example: {self._sentence(1, procedures[0])}"
            yield "Rates by relation, bias and power are in the view study_metrics and in --json."
        yield from self._differences()
        searches = [(self._name(number, p), number, p) for number in described for p in procedures]
        yield from self.failures(searches)
        yield from self._generator()

    @cached_property
    def described(self) -> dict[int, Described]:
        return dict(enumerate(self.stored[SCENARIOS], 1))

    @cached_property
    def factors(self) -> dict[int, dict[str, Any]]:
        return {row.scenario: json.loads(row.factors) for row in self.stored.rows(Scenario)}

    @property
    def _procedures(self) -> list[str]:
        return self.described[1].procedures

    def _name(self, scenario: int | None, procedure: str) -> str:
        return f"{scenario or 'weighted'} {procedure if len(self._procedures) > 1 else ''}".strip()

    def _factors(self) -> Table:
        names = list(self.factors[1])
        rows = [
            (
                str(number),
                *map(str, self.factors[number].values()),
                f"{entry.replicates:,}",
            )
            for number, entry in self.described.items()
        ]
        return Table("", ("scenario", *names, "replicates"), "<" + ">" * (len(names) + 1), rows)

    def _headline(self, title: str, procedures: list[str], suffix: str) -> Table:
        rows = [
            (self._name(scenario, procedure), *(percent(row) for row in found))
            for scenario in (*self.described, None)
            for procedure in procedures
            for found in [[self.metric(scenario, procedure, m + suffix) for m in HEADLINE]]
            if found[0].metric
        ]
        return Table(title, ("scenario", *HEADLINE.values()), "<>>>>", rows)

    def whole_models(self) -> Table:
        rows = [
            (self._name(scenario, procedure), *map(percent, found))
            for scenario in self.described
            for procedure in self._procedures
            for found in [[self.metric(scenario, procedure, m) for m in _WHOLE]]
            if found[0].metric
        ]
        return Table("Searches over choices", ("scenario", *_WHOLE.values()), "<>>", rows)

    def _sentence(self, scenario: int, procedure: str) -> str:
        exact = self.metric(scenario, procedure, "exact_selection")
        subject = (
            f"In scenario {scenario}, {procedure if len(self._procedures) > 1 else 'the search'}"
        )
        if exact.value is None:
            return f"{subject} failed in every replicate."
        return (
            f"{subject} selected the exact generating set in {share(exact)} "
            "under this scenario and rule."
        )

    def _detail(self, number: int, entry: Described) -> Iterator[Part]:
        true = entry.true_values
        for procedure in self._procedures:
            yield self._sentence(number, procedure)
            yield from self.choice_parts(number, procedure)
            rows = [
                (
                    str(relation),
                    *([percent(row), ""] if metric.startswith("missed") else ["", percent(row)]),
                    percent(self.metric(number, procedure, "shape_agreement", relation)),
                )
                for metric in _BY_RELATION
                for relation, row in self.by_relation(number, procedure, metric).items()
            ]
            yield Table("", ("", "missed", "falsely included", "true shape"), "<>>>", rows)
            for kind, title in ESTIMATES.items():
                yield self.accuracy(title, number, procedure, kind, true)
        title = f"Estimates under the true model, fitted in every replicate of scenario {number}"
        yield self.accuracy(title, number, None, "true_model", true)
        if (lost := self.metric(number, None, "true_model_failure")).value:
            yield f"The true model had no valid fit in {share(lost)}."
        yield self._power(number, entry)

    def _power(self, number: int, entry: Described) -> Table:
        rows = []
        for relation, simulated in self.by_relation(number, None, "power_simulated").items():
            needed = self.metric(number, None, "subjects_for_power", relation).value
            analytical = percent(self.metric(number, None, "power_analytical", relation))
            rows.append(
                (str(relation), percent(simulated), analytical, f"{needed:,.0f}" if needed else "")
            )
        title = f"Power of one test at p < {entry.alpha:g}, with {entry.subjects:,} subjects"
        header = ("", "simulated", "analytical", f"subjects for {100 * entry.power:g}%")
        return Table(title, header, "<>>>", rows)

    def _differences(self) -> Iterator[Part]:
        where: dict[str, list[str]] = {}
        for number, entry in self.described.items():
            for sentence in entry.differences:
                where.setdefault(sentence, []).append(str(number))
        rows = [
            ("all" if len(numbers) == len(self.described) else ", ".join(numbers), sentence)
            for sentence, numbers in where.items()
        ]
        title = "The generating model is not among those that the search can fit"
        yield Table(title, ("scenarios", "difference"), "<<", rows)

    def _generator(self) -> Iterator[Part]:
        checks = [row for row in self.stored[DIAGNOSTICS] if row.target is not None]
        rows = [
            (
                str(row.scenario),
                f"{row.quantity}: {row.name}",
                *(figure(x, 3) for x in (row.value, row.target, row.se)),
            )
            for row in checks
            if row.flagged
        ]
        yield (
            f"Generator: {len(rows) or 'none'} of {counted(len(checks), 'check')} of covariates, "
            "etas and concentrations differed from the target by more than chance."
        )
        yield Table("", ("scenario", "check", "value", "target", "SE"), "<<>>>", rows)
