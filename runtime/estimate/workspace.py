"""The engine's structs for one set of parameters."""

from collections.abc import Sequence

import numpy as np

from covaria.compiler.native.layout import LANES
from covaria.runtime.data.table import Floats
from covaria.runtime.engine.state import (
    CURVATURE,
    FO,
    FOCE,
    Marginal,
    Quadratic,
    Solver,
    Walk,
    Wiring,
)
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.nodes import Rule
from covaria.runtime.estimate.parameters import Parameters


def _blocks(directions: int) -> int:
    return max(1, -(-directions // LANES))


def wiring_of(problem: LoadedModel, parameters: Parameters) -> Wiring:
    model, arrays, effects = problem.model, problem.arrays, parameters.effects
    varying = [*map(arrays.varies, effects)]
    offset_of = [problem.targets.index(effect.parameter) for effect in effects]
    direction, seeded, n_dynamic, n_all = _directions(problem, parameters, offset_of, varying)
    of_error = {direction[k] for k in range(len(model.thetas)) if parameters.each[k].residual}
    blocks, first_omega = _blocks(n_all), parameters.n_means
    sizes = {
        **problem.sizes,
        "p": len(parameters.names),
        "mean": parameters.n_means,
        "coefficient": len(effects),
        "direction": n_all,
        "d": blocks * LANES,
        "block": blocks,
        "slab": 1 + blocks * (1 + problem.sizes["q"]),
        "mode column": CURVATURE + blocks * LANES,
    }
    terms = np.empty((len(effects), problem.sizes["row"]))
    for term, effect in zip(terms, effects, strict=True):
        term.reshape(-1, len(effect.term))[:] = effect.term  # again for each subpopulation
    return Wiring(
        sizes,
        terms=terms,
        segment=arrays.segments(terms) if any(varying) else arrays.segment,
        n_thetas=len(model.thetas),
        n_offsets=len(problem.targets),
        all_blocks=blocks,
        state_blocks=_blocks(n_dynamic),
        values=parameters.start.tolist(),
        direction=direction,
        seeded=seeded,
        of_error=[k in of_error for k in range(n_all)],
        omega_entry=[k + first_omega * (k >= 0) for k in arrays.omega_entry.ravel().tolist()],
        offset_of=offset_of,
        varying=varying,
        proportional=[effect.proportional for effect in effects],
    )


def _directions(
    problem: LoadedModel, parameters: Parameters, offset_of: list[int], varying: list[bool]
) -> tuple[list[int], list[int], int, int]:
    """Each free parameter's direction, each input's seed, and how many directions the states and
    the whole likelihood have.

    Inputs with the same derivative share a direction, so in `exp(tcl + eta.cl)` the eta's serves
    tcl and every relation on it, at no cost.
    """
    model, layout, names = problem.model, problem.compiled.layout, problem.arrays.eta_names
    n_thetas = len(model.thetas)
    inputs = [*range(n_thetas), *(n_thetas + len(model.etas) + k for k in offset_of)]
    varying = [False] * n_thetas + varying
    shared: dict[int, int] = {}
    if problem.control.est not in ("fo", "foce"):  # there the variance moves with thetas alone
        etas = enumerate(model.etas, n_thetas)
        shared = {layout.direction[i]: names.index(eta) for i, eta in etas if eta in names}
    direction, seeded = [-1] * len(inputs), [-1] * len(layout.direction)
    count = n_dynamic = len(names)
    free = [k for k in parameters.places if k < len(inputs)]
    for k in sorted(free, key=lambda k: not layout.dynamic[inputs[k]]):
        group = layout.direction[inputs[k]]
        if group in shared and not varying[k]:
            direction[k] = shared[group]
            continue
        direction[k], count = count, count + 1
        n_dynamic = count if layout.dynamic[inputs[k]] else n_dynamic
        if not varying[k]:
            shared[group] = seeded[inputs[k]] = direction[k]
    return direction, seeded, n_dynamic, count


def omega_of(wiring: Wiring) -> Floats:
    """The covariance of all of a subject's etas."""
    return np.where(wiring.omega_entry >= 0, wiring.values[wiring.omega_entry], 0.0)


def walk_of(problem: LoadedModel, wiring: Wiring, lag_scale: float = 1.0) -> Walk:
    return Walk(
        wiring.sizes,
        code=problem.code,
        data=problem.data,
        wiring=wiring,
        solver=Solver(wiring.sizes),
        lag_scale=lag_scale,
        rtol=problem.control.rtol,
    )


def marginal_of(problem: LoadedModel, wiring: Wiring, method: int, rule: Rule | None) -> Marginal:
    linearised = wiring.sizes["observation"] if method in (FO, FOCE) else 0
    nodes, turns = (len(rule.nodes), len(rule.turns)) if rule else (0, 0)
    return Marginal(
        {**wiring.sizes, "linearised": linearised, "node": nodes, "turn": turns},
        walk=walk_of(problem, wiring),
        method=method,
        max_iterations=problem.control.max_inner_iterations,
        scouts=problem.model.normal and method not in (FO, FOCE),
        **(rule._asdict() if rule else {}),
    )


def quadratic_of(lower: Sequence[float], upper: Sequence[float]) -> Quadratic:
    return Quadratic({"coordinate": len(lower)}, lower=lower, upper=upper, trust=1.0)
