"""What a report says of a simulation study."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, product

from covaria.runtime.display import Table, counted, plain
from covaria.runtime.report.canvas import batches
from covaria.runtime.report.contents import Contents
from covaria.runtime.report.generator import generator_items
from covaria.runtime.report.intervals import (
    PERCENT,
    Panels,
    Scale,
    interval_charts,
    mean_mark,
    rate_mark,
)
from covaria.runtime.report.page import Caution, Chart, Item, Section, section
from covaria.runtime.report.trust_sections import failed_count
from covaria.runtime.results.metrics import percent
from covaria.runtime.results.study import (
    DIAGNOSTICS,
    HEADLINE,
    MOST_IN_DETAIL,
    RULES,
    Described,
    StudyRun,
)

MOST_RELATIONS = 36
_BY_RELATION = {
    "missed": ("missed", "True relations that were missed"),
    "false_inclusion": ("falsely-included", "Null relations that were included"),
    "shape_agreement": ("", "True relations that had their true shape, when selected"),
    "missed_covariate": ("", "Covariates with an effect that were selected on no parameter"),
    "false_inclusion_covariate": ("", "Covariates with no effect that were selected on any"),
}
"""By metric: the name of its figure, if it has one, and its title."""
_INTERVALS = "with 95% Monte Carlo intervals"


def of_study(study: StudyRun, _: Contents) -> Iterator[Section]:
    return StudyPage(study).sections()


class StudyPage:
    def __init__(self, study: StudyRun) -> None:
        self.study, self.scenarios = study, study.described
        self.procedures = self.scenarios[1].procedures
        self.searches = list(product(self.scenarios, self.procedures))
        self.factors = list(study.factors.values())

    def sections(self) -> Iterator[Section]:
        yield from section("Design", self._design())
        yield from section("Selection", self._selection())
        yield from section("Rates by relation", self._relations())
        yield from section("Bias", self._bias())
        yield from section("Power", [self._power()])
        yield from section("Failures", self._failures())
        yield from section("Generator diagnostics", generator_items(self.study.stored[DIAGNOSTICS]))

    def _design(self) -> Iterator[Item]:
        entries = self.scenarios.values()
        searches = sum(entry.replicates for entry in entries) * len(self.procedures)
        rules = " ".join(dict.fromkeys(RULES[entry.failures] for entry in entries))
        yield (
            f"The study made {searches:,} searches of simulated trials in "
            f"{counted(len(entries), 'scenario')} (procedures: {', '.join(self.procedures)}). A "
            f"selected relation matches a true one when its parameter and covariate agree. {rules} "
            "Rates are in percent. Their 95% Monte Carlo intervals are Wilson's; those of biases, "
            "averages and differences reach 1.96 Monte Carlo standard errors each way."
        )
        factors = [*self.factors[0]]
        rows = [
            (str(s), *map(plain, values.values()), f"{e.subjects:,}", f"{e.replicates:,}")
            for (s, e), values in zip(self.scenarios.items(), self.factors, strict=True)
        ]
        header = ("scenario", *factors, "subjects", "replicates")
        yield Table("Scenarios", header, "<" + ">" * (len(factors) + 2), rows)
        truths: dict[str, list[str]] = {}
        for number, entry in self.scenarios.items():
            truths.setdefault(_truth(entry), []).append(str(number))
        rows = [(", ".join(numbers), truth) for truth, numbers in truths.items()]
        yield Table("True relations", ("scenarios", "relations and coefficients"), "<<", rows)
        counts = Counter(sentence for entry in entries for sentence in entry.differences)
        for sentence, count in counts.items():
            yield Caution(
                f"In {counted(count, 'scenario')}, the search cannot fit the generating model: "
                f"{sentence.removesuffix('.')}."
            )

    def _selection(self) -> Iterator[Item]:
        metric = self.study.metric
        panels = {
            title.capitalize(): {
                p: [rate_mark(metric(s, p, name)) for s in self.scenarios] for p in self.procedures
            }
            for name, title in HEADLINE.items()
        }
        caption = (
            "Searches that selected the exact generating set, included any false relation, missed "
            "any true one, or failed"
        )
        yield from self._charts("rates", caption, panels, PERCENT)
        header = ("scenario", "procedure", *HEADLINE.values())
        rows = [
            (str(s), p, *(rate_mark(metric(s, p, name)).text(".1f") for name in HEADLINE))
            for s, p in self.searches
        ]
        yield Table(f"Selection in percent, {_INTERVALS}", header, "<<>>>>", rows)
        yield self.study.whole_models()
        for s, p in self.searches if len(self.scenarios) <= MOST_IN_DETAIL else ():
            if parts := [*self.study.choice_parts(s, p)]:
                yield from [f"The choices of {p} in scenario {s}.", *parts]
        pairs = [f"{one} - {other}" for one, other in combinations(self.procedures, 2)]
        for title, scenarios, procedures, suffix in (
            ("Weighted averages over scenarios, in percent", [None], self.procedures, ""),
            (
                "Paired differences in percentage points",
                [*self.scenarios, None],
                pairs,
                "_difference",
            ),
        ):
            rows = [
                (str(s or "weighted"), p, *(mean_mark(row, 100).text(".1f") for row in found))
                for s, p in product(scenarios, procedures)
                for found in [[metric(s, p, name + suffix) for name in HEADLINE]]
                if found[0].metric
            ]
            yield Table(f"{title}, {_INTERVALS}", header, "<<>>>>", rows)

    def _charts(self, name: str, subject: str, panels: Panels, scale: Scale) -> Iterator[Chart]:
        """A row for each scenario, labelled with the values of its factors."""
        rows = [
            f"{number}: {', '.join(map(plain, values.values()))}".removesuffix(": ")
            for number, values in zip(self.scenarios, self.factors, strict=True)
        ]
        order = f" Rows are scenarios, with their values of {', '.join(self.factors[0])}."
        caption = f"{subject}, {_INTERVALS}.{order * bool(self.factors[0])}"
        return interval_charts(name, caption, rows, panels, scale)

    def _relations(self) -> Iterator[Item]:
        metric = self.study.metric
        for name, (chart, title) in _BY_RELATION.items():
            found = {(s, p): self.study.by_relation(s, p, name) for s, p in self.searches}
            relations = sorted({str(relation) for rates in found.values() for relation in rates})
            if chart and relations:
                panels = {
                    relation: {
                        p: [rate_mark(metric(s, p, name, relation)) for s in self.scenarios]
                        for p in self.procedures
                    }
                    for relation in relations
                }
                rates = [row for rates in found.values() for row in rates.values() if row.n]
                top = max((rate_mark(row).upper for row in rates), default=100)
                scale = PERCENT._replace(limits=(-0.04 * top, 1.04 * top))
                yield from self._charts(chart, title, panels, scale)
            for some in batches(relations[:MOST_RELATIONS], 6):
                rows = [
                    (str(s), p, *(percent(metric(s, p, name, r)) for r in some))
                    for s, p in self.searches
                    if not found[s, p].keys().isdisjoint(some)
                ]
                header, align = ("scenario", "procedure", *some), "<<" + ">" * len(some)
                yield Table(f"{title}: percent (Monte Carlo SE)", header, align, rows)
            if len(relations) > MOST_RELATIONS:
                yield f"{len(relations) - MOST_RELATIONS:,} more are in the view study_metrics."

    def _bias(self) -> Iterator[Item]:
        yield (
            "Bias under the true model, fitted in every replicate, is that of estimation. "
            "Bias among the replicates that selected a relation adds that of selection. Over "
            "all replicates, a relation that was left out counts as 0."
        )
        kinds: dict[str, tuple[str | None, str]] = {"true model": (None, "true_model")}
        kinds |= {f"selected by {p}": (p, "selected") for p in self.procedures}
        effects = dict.fromkeys(name for e in self.scenarios.values() for name in e.effects)
        panels = {
            effect: {
                name: [
                    mean_mark(self.study.metric(s, p, f"bias_{kind}", effect))
                    for s in self.scenarios
                ]
                for name, (p, kind) in kinds.items()
            }
            for effect in effects
        }
        caption = "Bias of each true relation's coefficient"
        yield from self._charts("bias", caption, panels, Scale("Bias", 0))
        coefficients, others = list[tuple[str, ...]](), list[tuple[str, ...]]()
        kinds |= {f"{p}, allowing for selection": (p, "adjusted") for p in self.procedures}
        kinds |= {f"{p}, all replicates": (p, "overall") for p in self.procedures}
        for (s, entry), (name, (p, kind)) in product(self.scenarios.items(), kinds.items()):
            for row in self.study.accuracy("", s, p, kind, entry.true_values).rows:
                (coefficients if p or row[0] in effects else others).append((str(s), name, *row))
        header = (
            "scenario",
            "fit",
            "estimate",
            "true",
            "bias (SE)",
            "RMSE",
            "n",
            "coverage % (SE)",
        )
        title = "accuracy, and coverage of 95% confidence intervals"
        yield Table(f"Coefficients: {title}", header, "<<<>>>>>", coefficients)
        yield Table(f"Other parameters: {title}", header, "<<<>>>>>", others)

    def _power(self) -> Table:
        study = self.study
        rows = [
            (
                str(s),
                str(relation),
                f"{entry.alpha:g}",
                rate_mark(simulated).text(".1f"),
                percent(study.metric(s, None, "power_analytical", relation)),
                f"{needed:,.0f} for {100 * entry.power:g}%" if needed else "",
            )
            for s, entry in self.scenarios.items()
            for relation, simulated in study.by_relation(s, None, "power_simulated").items()
            for needed in [study.metric(s, None, "subjects_for_power", relation).value]
        ]
        header = ("scenario", "relation", "level", "simulated", "analytical", "subjects needed")
        return Table("Power of one test of each true relation, in percent", header, "<<>>>>", rows)

    def _failures(self) -> Iterator[Item]:
        study = self.study
        failures = [study.metric(s, p, "failure") for s, p in self.searches]
        true = [study.metric(s, None, "true_model_failure") for s in self.scenarios]
        yield (
            f"{sum(map(failed_count, failures)):,} of {sum(row.n or 0 for row in failures):,} "
            f"searches failed. The true model had no valid fit in {sum(map(failed_count, true)):,} "
            f"of {counted(sum(row.n or 0 for row in true), 'replicate')}."
        )
        header = ("scenario", "procedure", "cause", "searches", "for example")
        rows = [[str(cell or "") for cell in cause] for cause in study.causes()]
        yield Table("Why searches failed", header, "<<<><", rows)
        for part in study.failures([(f"{s} {p}", s, p) for s, p in self.searches]):
            if isinstance(part, Table):
                part = part._replace(title=f"{part.title}: percent (Monte Carlo SE)")
            yield part


def _truth(entry: Described) -> str:
    return "; ".join(f"{name}: {entry.true_values[name]:g}" for name in entry.effects) or "none"
