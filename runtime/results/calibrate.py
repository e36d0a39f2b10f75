"""The result of a calibration."""

from collections.abc import Iterator
from typing import Any

from covaria.registry.records import Metric, Scenario
from covaria.runtime.display import Part, Table, figure
from covaria.runtime.results.metrics import (
    SEARCH,
    UNITS,
    MetricsRun,
    percent,
    rate,
    share,
)
from covaria.runtime.runs.facts import Topic

NULL, FINAL = 1, 2
TRUE_VALUES = Topic("true_values", dict[str, float])
_NULL_DATA = {
    "base model": "Data were simulated from the base model: the case where no candidate has an "
    "effect.",
    "permutation": "Candidate covariates were moved between subjects: the case where no candidate "
    "has an effect.",
}


class CalibrationRun(MetricsRun):
    @property
    def title(self) -> str:
        return "Calibration" + " by permutation" * bool(self.stored.options["permutation"])

    @property
    def target(self) -> float:
        return float(self.stored.options["target"])

    @property
    def family_wise(self) -> Metric:
        """How often the search selected any relation, on data where none has an effect."""
        return self.metric(NULL, SEARCH, "any_false_inclusion")

    @property
    def threshold(self) -> Metric:
        """The p value, or the penalty per coefficient, that holds that rate at the target."""
        by_p = self.metric(NULL, SEARCH, "threshold_p")
        return by_p if by_p.metric else self.metric(NULL, SEARCH, "threshold_penalty")

    def to_dict(self) -> dict[str, Any]:
        kind = self.threshold.metric
        null = {
            "data": self.stored.rows(Scenario)[0].label,
            "family_wise": rate(self.family_wise),
            "false_inclusion": self.rates(NULL, SEARCH, "false_inclusion"),
            "failure": rate(self.metric(NULL, SEARCH, "failure")),
        }
        threshold = {
            "target": self.target,
            "kind": kind.removeprefix("threshold_") or None,
            "value": self.threshold.value,
            **{end: self.metric(NULL, SEARCH, f"{kind}_{end}").value for end in ("lower", "upper")},
            "delta_ofv": self.metric(NULL, SEARCH, "threshold_delta_ofv").value,
        }
        final = {
            "exact_selection": rate(self.metric(FINAL, SEARCH, "exact_selection")),
            "found_again": [{"relation": r.relation, **rate(r)} for r in self._found_again()],
            "selection_bias": [
                {"relation": row.relation, "value": row.value, "se": row.mc_se, "n": row.n}
                for row in self.by_relation(FINAL, SEARCH, "bias_selected").values()
            ],
            "failure": rate(self.metric(FINAL, SEARCH, "failure")),
        }
        return super().to_dict() | {
            "search": self.stored.run.parent_run_id,
            "null": null,
            "threshold": threshold,
            "final": final if self._has_final else None,
        }

    def findings(self) -> Iterator[Part]:
        scenarios = self.stored.rows(Scenario)
        yield (
            f"Calibration of search {self.stored.run.parent_run_id}. Failed searches are left out "
            f"of all rates but their own. {UNITS}"
        )
        yield (
            f"{_NULL_DATA[scenarios[0].label]} The search selected at least one relation in "
            f"{share(self.family_wise)}."
        )
        rows = [
            (str(relation), percent(row))
            for relation, row in self.by_relation(NULL, SEARCH, "false_inclusion").items()
        ]
        rows.append(("any (family-wise)", percent(self.family_wise)))
        yield Table("", ("relation", "falsely included"), "<>", rows)
        yield self._advice()
        yield from (
            self._final() if self._has_final else ["The search selected nothing to find again."]
        )
        yield from self.failures([(row.label, row.scenario, SEARCH) for row in scenarios])

    @property
    def _has_final(self) -> bool:
        return len(self.stored.rows(Scenario)) > 1

    def _found_again(self) -> list[Metric]:
        return [*self.by_relation(FINAL, SEARCH, "found_again").values()]

    def _advice(self) -> str:
        row, goal = self.threshold, f"a family-wise rate of {100 * self.target:g}%"
        if not row.metric:
            return "There is no threshold to calibrate: the lasso has none, or every search failed."
        if row.value is None:
            return f"The replicates are too few to give the threshold for {goal}."
        value = f"{row.value:.3g}"
        low, high = (
            figure(self.metric(NULL, SEARCH, f"{row.metric}_{end}").value, 3)
            for end in ("lower", "upper")
        )
        error = f"Its 95% Monte Carlo interval is {low} to {high}."
        if not (low and high):
            error = "The replicates are too few to say how precise that is."
        setting = f"criterion <- {value}"
        if critical := self.metric(NULL, SEARCH, "threshold_delta_ofv").value:
            setting = (
                f"pVal <- list(fwd = {value}, bck = {value}), or {critical:.2f} of OFV on 1 df"
            )
        return f"For {goal}, set {setting}. {error}"

    def _final(self) -> Iterator[Part]:
        exact, true = self.metric(FINAL, SEARCH, "exact_selection"), self.stored[TRUE_VALUES]
        false = self.metric(FINAL, SEARCH, "any_false_inclusion")
        yield (
            "Data were simulated from the final model, as if its estimates were true. The search "
            f"selected exactly its relations, in any shape, in {share(exact)}, and a false one "
            f"in {share(false)}."
        )
        rows = [
            (
                str(row.relation),
                percent(row),
                percent(self.metric(FINAL, SEARCH, "shape_agreement", row.relation)),
            )
            for row in self._found_again()
        ]
        yield Table("", ("relation", "found again", "then in its shape"), "<>>", rows)
        title = "Selection bias: estimates among the replicates that selected the relation"
        yield self.accuracy(title, FINAL, SEARCH, true)
        whole = self.accuracy(
            "Without selection: the final model in every replicate", FINAL, None, true
        )
        effects = self.by_relation(FINAL, SEARCH, "bias_selected")
        yield whole._replace(rows=[row for row in whole.rows if row[0] in effects])
