"""What a search should find. A relation matches when its parameter and its covariate do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from covaria.compiler.search.plan import SearchPlan
from covaria.compiler.search.relation import Relation
from covaria.compiler.study.plan import Scenario
from covaria.compiler.study.truth import TrueEffect, Truth

Pair = tuple[str, str]


def pair_text(relation: Relation) -> str:
    """A parameter and a covariate, in any shape."""
    return f"{relation.parameter} ~ {relation.covariate}"


@dataclass(frozen=True)
class Answers:
    true: Mapping[Pair, Relation]
    null: Mapping[Pair, Relation]
    """The pairs without an effect that the search may select. It never tests the others."""
    choices: Mapping[str, str] = field(default_factory=dict)


def answers(plan: SearchPlan, truth: Truth) -> Answers:
    true = {effect.relation.pair: effect.relation for effect in truth.active}
    for relation, thetas in plan.written.items():
        if any(truth.values.get(theta.name) for theta in thetas):
            true.setdefault(relation.pair, relation)
    settled = {*true, *(relation.pair for relation in (*plan.fixed, *plan.forced_in))}
    tested = sorted(
        {*plan.candidates, *plan.initial, *plan.included, *plan.written} - {*plan.forced_out}
    )
    null = {r.pair: r for r in tested if r.pair not in settled}
    return Answers(true, null, truth.choices if plan.choices else {})


def tested_pairs(truth: Truth) -> dict[str, list[TrueEffect]]:
    """The true effects whose coefficients are estimated, by the text of their pair."""
    pairs: dict[Pair, list[TrueEffect]] = {}
    for effect in truth.active:
        if not effect.held:
            pairs.setdefault(effect.relation.pair, []).append(effect)
    return {pair_text(effects[0].relation): effects for effects in pairs.values()}


def null_labels(truth: Truth) -> dict[str, str]:
    """Of the effects that the truth states with a size of 0."""
    return _labels([effect for effect in truth.effects if effect.null])


def _labels(effects: Sequence[TrueEffect]) -> dict[str, str]:
    return {
        name: f"{effect.relation} {side}".rstrip()
        for effect in effects
        for name, side in zip(effect.coefficients, effect.shape.terms, strict=True)
    }


def labels(scenario: Scenario) -> dict[str, str]:
    """How metrics name each true coefficient: by its relation, and for a hockey by its side."""
    truth = scenario.truth
    found = _labels(truth.active)
    for plan in scenario.procedures.values():
        for relation, thetas in plan.written.items():
            names = [theta.name for theta in thetas if truth.values.get(theta.name)]
            found |= {name: str(relation) if len(thetas) == 1 else name for name in names}
    return found
