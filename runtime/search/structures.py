"""The structures of a search over choices, each compiled when it is first asked for."""

from dataclasses import replace
from functools import partial

import numpy as np

from covaria.compiler.choices.block import Edits, named_part
from covaria.compiler.choices.space import under
from covaria.compiler.errors import Refusal
from covaria.compiler.text.syntax import Number
from covaria.runtime.data.table import DOSE, EventTable
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.support import needs_prediction
from covaria.runtime.search.fitter import Fitter
from covaria.runtime.search.readings import check_comparable
from covaria.runtime.search.results import Recorder
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.variant import Structure


def fitter_of(base: Problem, scope: Scope, recorder: Recorder, workers: int = 1) -> Fitter:
    """Of any variant in the scope."""
    root, edited = Structure(base, scope.terms, scope.base.edits), partial(_structure, base, scope)
    return Fitter(root, recorder, scope.plan.settings.restart, workers, edited)


def check_likelihoods(base: Problem, scope: Scope) -> None:
    """Refuses, before the first fit, rows, error models and priors that cannot be compared.

    Only a compiled form shows where it must predict 0. One form stands for all with its error
    model, unless that allows no error at 0 and the data have rows that may be predicted so.
    """
    kinds, doubtful = dict[object, Edits](), bool(len(base.left_out)) or _may_be_zero(base.table)
    for form in scope.plan.choices.distinct if scope.plan.choices else ():
        errors = (replace(end, name="", prediction=Number(0.0)) for end in form.model.endpoints)
        alone = doubtful and any(needs_prediction(form.model, e) for e in form.model.endpoints)
        kinds.setdefault(form if alone else (*errors, *form.model.priors), form.edits)
    for edits in [*kinds.values()][1:]:
        _structure(base, scope, edits)


def _may_be_zero(table: EventTable) -> bool:
    """Whether any observation is 0, or follows no dose."""
    events = table.events
    doses = np.where(events["kind"] == DOSE, events["time"], np.inf)
    early = events["time"] <= np.minimum.reduceat(doses, table.starts[:-1])[table.subject]
    return bool((events["scored"] & (early | (events["dv"] == 0))).any())


def _structure(base: Problem, scope: Scope, edits: Edits) -> Structure:
    plan, readings = scope.plan.of_edits(edits), scope.readings
    assert plan.choices
    table = readings.table(edits, base.table)
    if len(base.left_out):  # Each model decides for itself which rows tell it nothing.
        table = replace(table, events=table.events.copy())
        table.events["scored"][base.left_out] = True
    try:
        problem = Problem(plan.model, table, base.control, plan.targets)
        check_comparable(problem, base, plan.choices.declared.at)
    except Refusal as refusal:
        raise under(edits, refusal) from None
    terms = {r: term for r, term in scope.terms.items() if scope.has_place(r, edits)}
    return Structure(problem, terms, edits, readings.texts.get(named_part(edits), ""))
