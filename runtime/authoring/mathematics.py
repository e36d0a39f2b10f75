"""A spec's model as mathematics: as text for people and for numpy, and as a function."""

from dataclasses import replace
from math import inf
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from covaria.compiler.errors import Refusal
from covaria.compiler.model.definition import Model
from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import EXPLORE
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.runs.inputs import Inputs, announce_start
from covaria.runtime.runs.location import File
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.search.models import base_model
from covaria.runtime.search.scope import build_scope

FORMATS = ("numpy", "latex", "native")
MOST_COEFFICIENTS = 200


def compile(spec: File, *, format: str = "numpy", **options: Unpack[Options]) -> str:
    """The spec's model in its own names: as a numpy module, as LaTeX, or as the native kernels."""
    # These import sympy, which `objective` does without.
    from covaria.compiler.native.listing import listing
    from covaria.compiler.symbolic.module import module_text
    from covaria.compiler.symbolic.typeset import latex

    if format not in FORMATS:
        raise Refusal(f"a model cannot be compiled to {format}", f"Use {', '.join(FORMATS)}.")
    request = Request.of(spec, options)
    model, search = request.spec.model, request.spec.search
    announce_start(request.spec)
    if format == "native":
        return listing(model, search.targets if search else ())
    if search and not request.spec.study:
        model = _with_relations(Inputs.of(request, search=True, need_dv=False))
    return (latex if format == "latex" else module_text)(model)


def _with_relations(inputs: Inputs) -> Model:
    """Those that a search may add start at 0. Centres and levels come from the data."""
    if not inputs.plan:
        return inputs.spec.model
    scope = build_scope(inputs.plan, inputs.dataset.table)
    terms = [scope.terms[relation] for relation in scope.start]
    for term in (
        scope.terms[relation] for relation in scope.pool if relation.parameter in scope.plan.targets
    ):
        if all(term.start.keys().isdisjoint(other.start) for other in terms):
            terms.append(replace(term, start=dict.fromkeys(term.start, 0.0)))
        if sum(term.df for term in terms) > MOST_COEFFICIENTS:
            cause = f"the search has over {MOST_COEFFICIENTS} coefficients to write out"
            raise Refusal(cause, "Run it with --out-model FILE, and compile that.", scope.plan.at)
    return base_model(inputs.spec.model, scope, terms[len(scope.start) :])


class ObjectiveFunction:
    """Called with the estimated parameters, it returns the OFV and its gradient.

    Both are on the scale of `ini`, in the order of `names`. Every call finds the etas' modes
    afresh, so the result does not depend on earlier calls. Outside `bounds`, and wherever else the
    likelihood cannot be had, the OFV is infinite and the gradient 0.
    """

    def __init__(self, problem: Problem) -> None:
        self._parameters = parameters = Parameters(problem.model, FitJob())
        self._problem = problem
        lower = parameters.floors.copy()
        for places in parameters.free_blocks:
            lower[places.diagonal()] = 0.0
        free = parameters.free
        self.names = parameters.estimated
        self.start: Floats = parameters.start[free]
        self.bounds = [*zip(lower[free].tolist(), parameters.upper[free].tolist(), strict=True)]

    def __call__(self, values: ArrayLike) -> tuple[float, Floats]:
        parameters, given = self._parameters, np.asarray(values, dtype=np.float64)
        if given.shape != self.start.shape:
            cause = f"the objective takes {len(self.names)} values, not an array of {given.shape}"
            raise Refusal(cause, f"Give {', '.join(self.names)}, in this order.")
        everything = parameters.start.copy()
        everything[parameters.free] = given
        if self._allows(given, everything):
            ofv, scores, _ = Objective(self._problem, parameters)(everything, EXPLORE)
            if ofv < inf:
                return ofv, scores.sum(axis=0)[parameters.free]
        return inf, np.zeros(len(self.names))

    def _allows(self, given: Floats, everything: Floats) -> bool:
        ends = zip(given, self.bounds, strict=True)
        if not all(low <= x <= high and np.isfinite(x) for x, (low, high) in ends):
            return False
        spectra = (np.linalg.eigvalsh(everything[p]) for p in self._parameters.free_blocks)
        return all(spectrum[0] >= -1e-12 * spectrum[-1] for spectrum in spectra)

    def __repr__(self) -> str:
        return f"ObjectiveFunction({', '.join(self.names)})"


def objective(spec: File, **options: Unpack[Options]) -> ObjectiveFunction:
    """The OFV that `fit` minimises, for scipy or a sampler. Nothing is recorded."""
    inputs = Inputs.of(Request.of(spec, options))
    return ObjectiveFunction(Problem(_with_relations(inputs), inputs.dataset.table, inputs.control))
