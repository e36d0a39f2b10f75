"""How the model that generates a scenario's data differs from what the searches can fit."""

from collections.abc import Iterable, Iterator

from covaria.compiler.model.definition import Model
from covaria.compiler.model.writing import endpoint_line
from covaria.compiler.study.plan import Scenario
from covaria.compiler.study.truth import same_curve
from covaria.compiler.text.printer import statement_text

_ASPECTS = ("Compartments", "Structure", "Variability", "Residual error")


def differences(scenario: Scenario) -> list[str]:
    """Sentences; none if the searches can reach the generating model."""
    true, fitted = scenario.truth.model, scenario.model
    held = [name for name, plan in scenario.procedures.items() if not plan.choices]
    under = f" (under {', '.join(held)})" * (0 < len(held) < len(scenario.procedures))
    if not held and scenario.truth.edits is not None:
        return [*_unreachable(scenario)]
    if scenario.truth.edits is None:
        under = " at the start" * bool(scenario.choices)
    found = [
        f"{aspect}: generated with {_only(a, b)}; fitted{under} with {_only(b, a)}"
        for aspect, a, b in zip(_ASPECTS, _aspects(true), _aspects(fitted), strict=True)
        if set(a) != set(b)
    ]
    return [*found, *_unreachable(scenario)]


def _aspects(model: Model) -> tuple[list[str], ...]:
    return (
        [" + ".join(model.states)],
        [" ".join(statement_text(statement).split()) for statement in model.statements],
        [" + ".join(block.etas) for block in model.omegas],
        [statement_text(endpoint_line(endpoint)) for endpoint in model.endpoints],
    )


def _only(these: Iterable[str], others: list[str]) -> str:
    return ", ".join(f"`{line}`" for line in these if line not in others) or "nothing in its place"


def _unreachable(scenario: Scenario) -> Iterator[str]:
    for name, plan in scenario.procedures.items():
        search = "the search" if len(scenario.procedures) == 1 else name
        for true in (effect.relation for effect in scenario.truth.active):
            shapes = sorted(
                {r.shape for r in (*plan.relations, *plan.written) if r.pair == true.pair}
            )
            if not shapes:
                yield f"Scope: {true} is true, but {search} never tests it"
            elif not any(same_curve(shape, true.shape) for shape in shapes):
                yield f"Shape: {true} is true, but {search} tests it only as {', '.join(shapes)}"
