"""A fitted model as the truth of a study that keeps the run's subjects, design and search."""

from collections.abc import Iterator
from dataclasses import replace

from covaria.compiler.choices.block import label_texts
from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.spec import Spec
from covaria.compiler.study.design import read_design
from covaria.compiler.study.plan import Scenario, StudySettings
from covaria.compiler.study.population import read_population
from covaria.compiler.study.truth import TrueEffect, Truth
from covaria.compiler.text.syntax import Block
from covaria.runtime.estimate.draws import check_drawable
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.search.results import Attempt, Memory
from covaria.runtime.search.retries import BestFits
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.structures import fitter_of
from covaria.runtime.study.schedule import copied_schedule
from covaria.runtime.study.simulator import TrialSimulator, numbered
from covaria.runtime.study.summaries import PROCEDURE


def null_fit(problem: Problem, scope: Scope, final: Attempt) -> Attempt:
    """The base model with the choices that the search made, less every relation that it tests."""
    choices = scope.plan.choices
    check_drawable(problem.model)
    variant = scope.variant(final.variant.edits if choices else (), scope.untested)
    best_fits = BestFits(fitter_of(problem, scope, Memory()), scope.plan.settings)
    attempt, valid = best_fits.one(variant, final if choices else None)
    if not valid:
        cause = f"the model without any tested relation has no valid fit: {attempt.message}"
        raise Refusal(cause, "Calibrate by permutation.")
    return attempt


def simulator_of(spec: Spec, scope: Scope, fit: Attempt) -> TrialSimulator:
    model, estimates, nothing = _without_dropped(scope, fit), fit.result.estimates, Block("", ())
    values = {name: estimates[name] for name in model.start}
    design, choices, edits = read_design(nothing, spec.model), scope.plan.choices, fit.variant.edits
    right = label_texts(choices.values(edits)) if choices else {}
    scenario = Scenario(
        {},
        StudySettings("separate"),
        spec.data,
        spec.model,
        spec.control,
        {PROCEDURE: scope.plan},
        read_population(nothing),
        design,
        Truth(model, values, tuple(_effects(scope, fit)), edits if choices else None, right),
        (),
        choices,
    )
    table = numbered(scope.table) if choices else scope.table
    return TrialSimulator(scenario, copied_schedule(design, model, table), readings=scope.readings)


def _without_dropped(scope: Scope, fit: Attempt) -> Model:
    model = scope.plan.of_edits(fit.variant.edits).model
    dropped = {
        t for r, thetas in scope.plan.written.items() if r not in fit.relations for t in thetas
    }
    thetas = (replace(t, start=0.0, fixed=True) if t in dropped else t for t in model.thetas)
    return replace(model, thetas=tuple(thetas))


def _effects(scope: Scope, fit: Attempt) -> Iterator[TrueEffect]:
    """One for each level of a factor."""
    for relation in fit.relations:
        term, shape = scope.terms[relation], scope.plan.shapes[relation.shape]
        for level in dict.fromkeys(piece.level for piece in term.pieces):
            own = relation._replace(level=level)
            sizes = {name: fit.result.estimates[name] for name in map(own.coefficient, shape.terms)}
            center = scope.summaries[relation.covariate.lower(), shape.factor].center
            yield TrueEffect(
                own, shape, sizes, center, held=term.held, settings=scope.plan.settings
            )
