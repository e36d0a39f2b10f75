"""A fitted model as the truth of a study that keeps the run's subjects, design and search."""

from collections.abc import Iterator
from dataclasses import replace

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
from covaria.runtime.search.fitter import Fitter
from covaria.runtime.search.results import Attempt, Memory
from covaria.runtime.search.retries import BestFits
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.variant import Structure, Variant
from covaria.runtime.study.resampled import PROCEDURE
from covaria.runtime.study.schedule import copied_schedule
from covaria.runtime.study.simulator import Simulator


def null_fit(problem: Problem, scope: Scope) -> Attempt:
    """The base model, less the terms in its text that the search tests."""
    check_drawable(problem.model)
    fitter = Fitter(Structure(problem, scope.terms), Memory())
    attempt, valid = BestFits(fitter, scope.plan.settings).one(Variant.of(scope.untested))
    if not valid:
        cause = f"the model without any tested relation has no valid fit: {attempt.message}"
        raise Refusal(cause, "Calibrate by permutation.")
    return attempt


def simulator_of(spec: Spec, scope: Scope, fit: Attempt) -> Simulator:
    model, estimates, nothing = _without_dropped(scope, fit), fit.result.estimates, Block("", ())
    values = {name: estimates[name] for name in model.start}
    design = read_design(nothing, spec.model)
    scenario = Scenario(
        {},
        StudySettings("separate"),
        spec.data,
        spec.model,
        spec.control,
        {PROCEDURE: scope.plan},
        read_population(nothing),
        design,
        Truth(model, values, tuple(_effects(scope, fit))),
        (),
    )
    return Simulator(scenario, copied_schedule(design, model, scope.table))


def _without_dropped(scope: Scope, fit: Attempt) -> Model:
    model = scope.plan.model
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
            yield TrueEffect(own, shape, sizes, center, held=term.held)
