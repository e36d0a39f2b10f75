"""The result of a calibration."""

from collections.abc import Iterator
from math import hypot, inf
from typing import Any

from covaria.registry.records import Metric, Scenario
from covaria.runtime.display import Part, Table, figure
from covaria.runtime.results.metrics import (
    ESTIMATES,
    SELECTED,
    UNITS,
    MetricsRun,
    percent,
    rate,
    share,
)
from covaria.runtime.runs.facts import Topic
from covaria.runtime.study.summaries import PROCEDURE

NULL, FINAL, SECOND_NULL = 1, 2, 3
LEFT_OUT = Topic("nulls_left_out", list[str])
"""Why a kind of null data does not apply."""
TRUE_VALUES = Topic("true_values", dict[str, float])
_NULL_DATA = {
    "base model": "Data were simulated from the base model: the case where no candidate has an "
    "effect.",
    "permutation": "Candidate covariates were moved between subjects: the case where no candidate "
    "has an effect.",
}
_SETTINGS = {
    "threshold_p": "pVal <- list(fwd = {0}, bck = {0})",
    "threshold_penalty": "criterion <- {0}",
    "threshold_margin": "lassoMargin <- {0}",
}
_DISAGREEMENT = {
    "permutation": "The real data give more false inclusions than simulated ones, so the base "
    "model misses some of their variation between subjects. Most often a tested parameter lacks "
    "its eta: mend that first. A covariate's true effect is such variation too.",
    "base model": "Simulated data give more false inclusions than permuted ones. Permutation "
    "breaks the candidates' ties to the design and to the base model's covariates, so those ties "
    "matter here.",
}
"""By the kind of null data with the higher rate."""
_APART = 2.5
"""Standard errors between two rates that disagree."""


class CalibrationRun(MetricsRun):
    @property
    def title(self) -> str:
        return "Calibration" + " by permutation" * bool(self.stored.options["permutation"])

    @property
    def target(self) -> float:
        return float(self.stored.options["target"])

    @property
    def nulls(self) -> list[Scenario]:
        """The scenarios in which no candidate has an effect."""
        return [row for row in self.stored.rows(Scenario) if row.label in _NULL_DATA]

    @property
    def stricter(self) -> Scenario:
        """The one of those that asks for the stricter threshold, or else has the higher rate."""

        def strictness(null: Scenario) -> tuple[float, float]:
            row = self._threshold(null)
            level = -inf if row.value is None else row.value * (-1) ** (row.metric == "threshold_p")
            return level, self.any_false(null).value or 0.0

        return max(self.nulls, key=strictness)

    @property
    def family_wise(self) -> Metric:
        """How often the search selected any relation, on the stricter kind of null data."""
        return self.any_false(self.stricter)

    @property
    def threshold(self) -> Metric:
        """The p value, penalty or lasso's margin that holds that rate at the target."""
        return self._threshold(self.stricter)

    def any_false(self, null: Scenario) -> Metric:
        return self.metric(null.scenario, PROCEDURE, "any_false_inclusion")

    def to_dict(self) -> dict[str, Any]:
        nulls = {
            null: {
                "data": null.label,
                "family_wise": rate(self.any_false(null)),
                "false_inclusion": self.rates(null.scenario, PROCEDURE, "false_inclusion"),
                "failure": rate(self.metric(null.scenario, PROCEDURE, "failure")),
                "threshold": self._threshold(null).value,
                **self.choice_rates(null.scenario, PROCEDURE),
            }
            for null in self.nulls
        }
        kind = self.threshold.metric
        threshold = {
            "target": self.target,
            "kind": kind.removeprefix("threshold_") or None,
            "value": self.threshold.value,
            **{end: self._stricter(f"{kind}_{end}") for end in ("lower", "upper")},
            "delta_ofv": self._stricter("threshold_delta_ofv"),
        }
        final = {
            "exact_selection": rate(self.metric(FINAL, PROCEDURE, "exact_selection")),
            "found_again": [{"relation": r.relation, **rate(r)} for r in self._found_again()],
            "false_inclusion": self.rates(FINAL, PROCEDURE, "false_inclusion"),
            "selection_bias": [
                {"relation": row.relation, "value": row.value, "se": row.mc_se, "n": row.n}
                for row in self.by_relation(FINAL, PROCEDURE, "bias_selected").values()
            ],
            "failure": rate(self.metric(FINAL, PROCEDURE, "failure")),
            **self.choice_rates(FINAL, PROCEDURE),
        }
        return super().to_dict() | {
            "search": self.stored.run.parent_run_id,
            "null": nulls[self.stricter],
            "nulls": [*nulls.values()],
            "threshold": threshold,
            "final": final if self._has_final else None,
        }

    def findings(self) -> Iterator[Part]:
        scenarios = self.stored.rows(Scenario)
        yield (
            f"Calibration of search {self.stored.run.parent_run_id}. Failed searches are left out "
            f"of all rates but their own. {UNITS}"
        )
        made = self.by_relation(NULL, PROCEDURE, "chosen")
        if (
            made
            and not self.by_relation(NULL, PROCEDURE, "false_inclusion")
            and not self._has_final
        ):
            yield "Data were simulated from the selected model, as if its estimates were true."
            yield from self.choice_parts(NULL, PROCEDURE)
        else:
            yield from self._of_relations(bool(made))
        yield from self.failures([(row.label, row.scenario, PROCEDURE) for row in scenarios])

    def _of_relations(self, with_choices: bool) -> Iterator[Part]:
        if with_choices:
            yield (
                "Here the base model has the choices that the search made. The threshold is for "
                "relations tested on such a model: use it with the choices held."
            )
        for null in self.nulls:
            yield (
                f"{_NULL_DATA[null.label]} The search selected at least one relation in "
                f"{share(self.any_false(null))}."
            )
            yield from self.choice_parts(null.scenario, PROCEDURE)
        yield self._false_inclusions("False inclusion where no candidate has an effect", self.nulls)
        yield from self._agreement()
        yield self._advice()
        if self._has_final:
            yield from self._final()
        elif not self.stored[SELECTED]:
            nothing = "no relation" if with_choices else "nothing"
            yield f"The search selected {nothing} to find again."

    @property
    def _has_final(self) -> bool:
        return len(self.stored.rows(Scenario)) > len(self.nulls)

    def _found_again(self) -> list[Metric]:
        return [*self.by_relation(FINAL, PROCEDURE, "found_again").values()]

    def _threshold(self, null: Scenario) -> Metric:
        rows = [self.metric(null.scenario, PROCEDURE, name) for name in _SETTINGS]
        return max(rows, key=lambda row: bool(row.metric))

    def _stricter(self, metric: str) -> float | None:
        return self.metric(self.stricter.scenario, PROCEDURE, metric).value

    def _false_inclusions(self, title: str, scenarios: list[Scenario]) -> Table:
        rates = [self.by_relation(row.scenario, PROCEDURE, "false_inclusion") for row in scenarios]
        rows = [
            (str(r), *(percent(rate[r]) if r in rate else "" for rate in rates))
            for r in dict.fromkeys(relation for rate in rates for relation in rate)
        ]
        rows.append(("any (family-wise)", *(percent(self.any_false(row)) for row in scenarios)))
        header = ("relation", *(row.label for row in scenarios))
        return Table(title, header, "<" + ">" * len(scenarios), rows)

    def _agreement(self) -> Iterator[str]:
        yield from (f"One kind of null data does not apply: {x}." for x in self.stored[LEFT_OUT])
        if len(self.nulls) == 2:
            low, high = sorted(self.nulls, key=lambda null: self.any_false(null).value or 0.0)
            rates = self.any_false(low), self.any_false(high)
            gap = (rates[1].value or 0.0) - (rates[0].value or 0.0)
            apart = gap > _APART * hypot(*(row.mc_se or 0.0 for row in rates))
            yield _DISAGREEMENT[high.label] if apart else "The two agree within Monte Carlo error."

    def _advice(self) -> str:
        row, goal = self.threshold, f"a family-wise rate of {100 * self.target:g}%"
        if not row.metric:
            return "There is no threshold to calibrate: every search failed."
        if row.value is None:
            return f"The replicates are too few to give the threshold for {goal}."
        value = f"{row.value:.3g}"
        low, high = (figure(self._stricter(f"{row.metric}_{end}"), 3) for end in ("lower", "upper"))
        error = f"Its 95% Monte Carlo interval is {low} to {high}."
        if not (low and high):
            error = "The replicates are too few to say how precise that is."
        setting = _SETTINGS[row.metric].format(value)
        if critical := self._stricter("threshold_delta_ofv"):
            setting += f", or {critical:.2f} of OFV on 1 df"
        if len(self.nulls) == 2:
            error = f"That is the stricter of the two ({self.stricter.label}). {error}"
        return f"For {goal}, set {setting}. {error}"

    def _final(self) -> Iterator[Part]:
        exact, true = self.metric(FINAL, PROCEDURE, "exact_selection"), self.stored[TRUE_VALUES]
        false = self.metric(FINAL, PROCEDURE, "any_false_inclusion")
        yield (
            "Data were simulated from the final model, as if its estimates were true. The search "
            f"selected exactly its relations, in any shape, in {share(exact)}, and a false one "
            f"in {share(false)}."
        )
        yield from self.choice_parts(FINAL, PROCEDURE)
        rows = [
            (
                str(row.relation),
                percent(row),
                percent(self.metric(FINAL, PROCEDURE, "shape_agreement", row.relation)),
            )
            for row in self._found_again()
        ]
        yield Table("", ("relation", "found again", "then in its shape"), "<>>", rows)
        final = [row for row in self.stored.rows(Scenario) if row.scenario == FINAL]
        yield self._false_inclusions("False inclusion beside the true effects", final)
        title = "Selection bias: estimates among the replicates that selected the relation"
        yield self.accuracy(title, FINAL, PROCEDURE, "selected", true)
        yield self.accuracy(ESTIMATES["adjusted"], FINAL, PROCEDURE, "adjusted", true)
        whole = self.accuracy(
            "Without selection: the final model in every replicate", FINAL, None, "true_model", true
        )
        effects = self.by_relation(FINAL, PROCEDURE, "bias_selected")
        yield whole._replace(rows=[row for row in whole.rows if row[0] in effects])
