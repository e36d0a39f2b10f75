"""A model's start from another's estimates, and other starts if its fit went wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from covaria.compiler.choices.block import named_part
from covaria.compiler.model.definition import Model
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.starts import scattered
from covaria.runtime.search.results import Attempt
from covaria.runtime.search.terms import Term
from covaria.runtime.search.variant import Structure

Bounds = tuple[float, float]


def inherited(
    start: Mapping[str, float], structure: Structure, parent: Attempt
) -> dict[str, float]:
    """`start` with the parent's estimates, by name.

    Another structure takes none that it declares differently, or that the data did not determine.
    Its new covariances start at 0, which suits any variances.
    """
    estimates = dict(parent.result.estimates)
    if structure.edits != parent.structure.edits:
        ours, theirs = (_declared(s.problem.model) for s in (structure, parent.structure))
        unfit = {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]}
        if named_part(structure.edits) != named_part(parent.structure.edits):
            unfit.update(parent.result.undetermined)
        estimates = {name: value for name, value in estimates.items() if name not in unfit}
        for block in structure.problem.model.omegas:
            for name in block.entries.keys() - block.etas if not block.fixed else ():
                if not (name in estimates and unfit.isdisjoint(block.entries)):
                    estimates[name] = 0.0
    return {name: estimates.get(name, value) for name, value in start.items()}


def near_zero(
    start: Mapping[str, float], model: Model, terms: Sequence[Term], small: float
) -> dict[str, float]:
    """These terms' coefficients at `small`, or nearer 0 where the covariate's units are large."""
    bounds, values = _free(model, terms), dict(start)
    for term in terms:
        sizes = [max(-piece.low, piece.high) for piece in term.pieces] or [0.0] * term.df
        for name, size in zip(term.start, sizes, strict=True):
            if name in bounds:
                value = small / max(1.0, abs(small) * size)
                values[name] = _within(value, 0.0, bounds[name])
    return values


def perturbed(
    start: Mapping[str, float],
    model: Model,
    terms: Sequence[Term],
    sd: float,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Every free parameter times a log-normal factor. Correlations between etas are kept."""
    effects = tuple(effect for term in terms if not term.held for effect in term.effects)
    parameters = Parameters(model, FitJob(effects, start))
    logs = rng.normal(0, sd, len(parameters.names))
    return {**start, **parameters.named(scattered(parameters, parameters.start, logs, False))}


def _declared(model: Model) -> dict[str, object]:
    start = model.start
    entries = {name: (start[name], b.fixed, b.occasion) for b in model.omegas for name in b.entries}
    return {**entries, **{theta.name: theta for theta in model.thetas}}


def _free(model: Model, terms: Sequence[Term]) -> dict[str, Bounds]:
    thetas = {theta.name: (theta.lower, theta.upper) for theta in model.thetas if not theta.fixed}
    effects = [effect for term in terms if not term.held for effect in term.effects]
    return thetas | {effect.name: (effect.lower, effect.upper) for effect in effects}


def _within(value: float, origin: float, bounds: Bounds) -> float:
    """A value past a bound goes half of the way from its origin to that bound."""
    lower, upper = bounds
    if lower < value < upper:
        return value
    return (min(max(origin, lower), upper) + min(max(value, lower), upper)) / 2
