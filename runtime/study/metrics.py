"""The metrics of one scenario, gathered a replicate at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import hypot

from covaria.compiler.search.relation import Relation
from covaria.compiler.study.plan import Failures, Scenario
from covaria.compiler.study.truth import same_curve
from covaria.registry.records import Metric
from covaria.runtime.study.answers import (
    Answers,
    answers,
    labels,
    null_labels,
    pair_text,
    tested_pairs,
)
from covaria.runtime.study.contrasts import Estimates
from covaria.runtime.study.findings import Findings, Reference, Searched
from covaria.runtime.study.tally import Estimate, Tally

HEADLINE = ("exact_selection", "any_false_inclusion", "any_missed", "failure")
FIT_SHARES = {
    "failed_fits": "failed",
    "unconverged_fits": "not_converged",
    "boundary_fits": "boundary",
}
_ROUNDING = 1e-12

Score = tuple[str, str | None, float | None]
"""A metric, its relation, and one replicate's value, or None if it stays out of the count."""


@dataclass
class Scorecard:
    scenario: int
    answers: Mapping[str, Answers]
    """By procedure."""
    failures: Failures
    values: Mapping[str, float] = field(default_factory=dict)
    """The true value of each estimate."""
    labels: Mapping[str, str] = field(default_factory=dict)
    tested: Collection[str] = ()
    """The true relations that are tested singly, at the level `alpha`."""
    alpha: float = 0.05
    nulls: Mapping[str, str] = field(default_factory=dict)
    """The labels of coefficients that are stated to be 0."""
    _tallies: dict[tuple[str | None, str, str | None], Tally] = field(
        default_factory=lambda: defaultdict(Tally)
    )
    _included: Counter[tuple[str, Relation]] = field(default_factory=Counter)
    _chosen: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    @classmethod
    def of(cls, number: int, scenario: Scenario) -> "Scorecard":
        truth, settings = scenario.truth, scenario.settings
        keys = {name: answers(plan, truth) for name, plan in scenario.procedures.items()}
        fixed = {theta.name for theta in truth.model.thetas if theta.fixed}
        fixed |= {name for omega in truth.model.omegas if omega.fixed for name in omega.entries}
        fixed |= {name for effect in truth.effects if effect.held for name in effect.coefficients}
        values = {name: value for name, value in truth.all_values.items() if name not in fixed}
        named = {name: label for name, label in labels(scenario).items() if name in values}
        return cls(
            number,
            keys,
            settings.failures,
            values,
            named,
            tested_pairs(truth),
            settings.alpha,
            null_labels(truth),
        )

    def add(self, findings: Findings) -> None:
        headlines = {}
        for name, outcome in findings.outcomes.items():
            scores = list(self._scores(outcome, self.answers[name]))
            self._tally(name, scores)
            self._included.update((name, relation) for relation in outcome.selected)
            self._chosen.update((name, *choice) for choice in outcome.choices.items())
            headlines[name] = {metric: value for metric, _, value in scores if metric in HEADLINE}
        for (name, one), (other, two) in combinations(headlines.items(), 2):
            self._tally(f"{name} - {other}", _differences(one, two))
        if findings.reference:
            self._tally(None, self._reference_scores(findings.reference))

    def metrics(self) -> Iterator[Metric]:
        for (procedure, metric, relation), tally in self._tallies.items():
            yield Metric(self.scenario, procedure, metric, relation, *_summary(metric)(tally))
        for (name, selected), count in sorted(self._included.items()):
            counted = self._tallies[name, "exact_selection", None].n
            rate = Tally(counted, count).rate()
            yield Metric(self.scenario, name, "inclusion", str(selected), *rate)
        for (name, choice, value), count in sorted(self._chosen.items()):
            rate = Tally(self._tallies[name, "exact_selection", None].n, count).rate()
            yield Metric(self.scenario, name, "chosen", f"{choice} = {value}", *rate)

    def _tally(self, procedure: str | None, scores: Iterable[Score]) -> None:
        for metric, relation, value in scores:
            tally = self._tallies[procedure, metric, relation]
            if value is not None:
                tally.add(float(value))

    def _scores(self, outcome: Searched, answers: Answers) -> Iterator[Score]:
        left_out = outcome.failure and self.failures == "separate"
        for metric, relation, value in _selection(outcome, answers):
            yield metric, relation, None if left_out else value
        yield "failure", None, bool(outcome.failure)
        yield "any_failed_candidate", None, outcome.failed_candidates > 0
        attempts = sum(outcome.fits.values())
        for metric, status in FIT_SHARES.items():
            yield metric, None, outcome.fits.get(status, 0) / attempts if attempts else None
        shapes = {relation.pair: relation.shape for relation in outcome.selected}
        for pair, true in answers.true.items():
            agrees = same_curve(shapes[pair], true.shape) if pair in shapes else None
            yield "shape_agreement", pair_text(true), agrees
        names = [*self.labels, *self.nulls]
        yield from self._accuracy("selected", outcome.estimates, names)
        yield from self._accuracy("adjusted", outcome.adjusted, names)
        overall: Estimates = {name: (outcome.overall.get(name, 0.0), None) for name in names}
        scores = self._accuracy("overall", {} if outcome.failure else overall, names)
        yield from (score for score in scores if score[0] != "coverage_overall")

    def _reference_scores(self, reference: Reference) -> Iterator[Score]:
        yield "true_model_failure", None, not reference.converged
        yield from self._accuracy("true_model", reference.estimates, self.values)
        undecided = False if self.failures == "count" else None
        for relation in self.tested:
            p = reference.p_values.get(relation)
            yield "power_simulated", relation, undecided if p is None else p < self.alpha

    def _accuracy(self, kind: str, estimates: Estimates, names: Iterable[str]) -> Iterator[Score]:
        for name in names:
            (value, ends), true = estimates.get(name, (None, None)), self.values.get(name, 0.0)
            error = None if value is None else value - true
            label = self.labels.get(name) or self.nulls.get(name, name)
            yield f"bias_{kind}", label, error
            yield f"rmse_{kind}", label, error and error**2
            covered = ends[0] - _ROUNDING <= true <= ends[1] + _ROUNDING if ends else None
            yield f"coverage_{kind}", label, covered


def weighted(metrics: Iterable[Metric], weights: Sequence[float]) -> Iterator[Metric]:
    """The headline rates and their differences over all scenarios, which are independent."""
    groups, total = defaultdict(list), sum(weights)
    for row in metrics:
        weight = weights[row.scenario - 1] if row.scenario else 0
        if weight and row.metric.removesuffix("_difference") in HEADLINE:
            groups[row.procedure, row.metric].append((weight / total, row))
    for (procedure, metric), parts in groups.items():
        values = [w * row.value for w, row in parts if row.value is not None]
        errors = [w * row.mc_se for w, row in parts if row.mc_se is not None]
        value = sum(values) if len(values) == len(parts) else None
        se = hypot(*errors) if len(errors) == len(parts) else None
        yield Metric(None, procedure, metric, None, value, se, sum(r.n or 0 for _, r in parts))


def _summary(metric: str) -> Callable[[Tally], Estimate]:
    if metric.startswith("rmse"):
        return Tally.root_mean
    averaged = metric.startswith("bias") or metric.endswith("difference") or metric in FIT_SHARES
    return Tally.mean if averaged else Tally.rate


def _selection(outcome: Searched, answers: Answers) -> Iterator[Score]:
    """A failed search is wrong on every count: it has each null relation and no true one."""
    true, null = answers.true, answers.null
    chosen = {r.pair: r for r in outcome.selected} if not outcome.failure else null
    false, missed = null.keys() & chosen.keys(), true.keys() - chosen.keys()
    exact = not (false or missed or outcome.failure)
    yield "exact_selection", None, exact
    yield "any_false_inclusion", None, bool(false)
    yield "any_missed", None, bool(missed)
    shaped = exact and all(same_curve(chosen[pair].shape, r.shape) for pair, r in true.items())
    yield "exact_with_shapes", None, shaped
    if answers.choices:
        right = {name: outcome.choices.get(name) == x for name, x in answers.choices.items()}
        yield from (("right_choice", f"{k} = {x}", right[k]) for k, x in answers.choices.items())
        yield "exact_choices", None, all(right.values())
        yield "exact_model", None, exact and all(right.values())
    yield from (("false_inclusion", pair_text(r), pair in false) for pair, r in null.items())
    yield from (("missed", pair_text(r), pair in missed) for pair, r in true.items())
    active = {key: relation.covariate for (_, key), relation in true.items()}
    idle = {key: relation.covariate for (_, key), relation in null.items() if key not in active}
    found = set() if outcome.failure else {key for _, key in chosen}
    for key, name in idle.items():
        yield "false_inclusion_covariate", name, any(key == other for _, other in false)
    for key, name in active.items():
        yield "missed_covariate", name, key not in found


def _differences(
    one: Mapping[str, float | None], two: Mapping[str, float | None]
) -> Iterator[Score]:
    for metric in HEADLINE:
        a, b = one[metric], two[metric]
        yield f"{metric}_difference", None, None if a is None or b is None else a - b
