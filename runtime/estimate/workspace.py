"""Lays out the engine's structs for one set of parameters. The engine itself allocates nothing."""

from typing import TYPE_CHECKING

import numpy as np

from covaria.compiler.native.layout import DOSE_WIDTH, LANES
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.engine.state import FO, FOCE, Design, Marginal, Quadratic, Solver, Walk
from covaria.runtime.engine.tableaux import MOST_STAGES
from covaria.runtime.estimate.parameters import Parameters

if TYPE_CHECKING:
    from covaria.runtime.estimate.problem import Problem


def _blocks(directions: int) -> int:
    return max(1, -(-directions // LANES))


def design_of(problem: "Problem", parameters: Parameters) -> Design:
    model, inputs, effects = problem.model, problem.inputs, parameters.effects
    terms = np.array([e.term for e in effects], np.float64).reshape(
        len(effects), len(problem.table.events)
    )
    changes = inputs.changing(terms)
    varying = np.asarray(changes.any(axis=1))
    offset_of = [problem.targets.index(effect.parameter) for effect in effects]
    direction, seeded, n_dynamic, n_all = _directions(problem, parameters, offset_of, list(varying))
    return Design(
        events=problem.table.events,
        starts=problem.table.starts,
        ends=inputs.ends,
        segment=np.cumsum(inputs.changes | changes.any(axis=0), dtype=np.int64),
        columns=inputs.columns,
        eta_of=inputs.eta_of,
        timing=inputs.timing,
        values=parameters.start.copy(),
        n_thetas=len(model.thetas),
        n_offsets=len(problem.targets),
        terms=terms,
        offset_of=np.array(offset_of, dtype=np.int64),
        proportional=np.array([effect.proportional for effect in effects], dtype=np.int64),
        varying=varying.astype(np.int64),
        direction=direction,
        seeded=seeded,
        omega_entry=np.where(inputs.omega_entry < 0, -1, inputs.omega_entry + parameters.n_means),
        all_blocks=_blocks(n_all),
        state_blocks=_blocks(n_dynamic),
    )


def _directions(
    problem: "Problem", parameters: Parameters, offset_of: list[int], varying: list[bool]
) -> tuple[Integers, Integers, int, int]:
    """Each free parameter's direction, each input's seed, and how many directions the states and
    the whole likelihood have.

    Inputs with the same derivative share a direction, so in `exp(tcl + eta.cl)` the eta's serves
    tcl and every relation on it, at no cost.
    """
    model, layout, names = problem.model, problem.compiled.layout, problem.inputs.eta_names
    n_thetas = len(model.thetas)
    inputs = [*range(n_thetas), *(n_thetas + len(model.etas) + k for k in offset_of)]
    varying = [False] * n_thetas + varying
    shared: dict[int, int] = {}
    if problem.control.est not in ("fo", "foce"):  # there the variance moves with thetas alone
        etas = enumerate(model.etas, n_thetas)
        shared = {layout.direction[i]: names.index(eta) for i, eta in etas if eta in names}
    direction = np.full(len(inputs), -1, dtype=np.int64)
    seeded = np.full(len(layout.direction), -1, dtype=np.int64)
    count = n_dynamic = len(names)
    for k in sorted(range(len(inputs)), key=lambda k: not layout.dynamic[inputs[k]]):
        group = layout.direction[inputs[k]]
        if parameters.free[k] and group in shared and not varying[k]:
            direction[k] = shared[group]
        elif parameters.free[k]:
            direction[k], count = count, count + 1
            n_dynamic = count if layout.dynamic[inputs[k]] else n_dynamic
            if not varying[k]:
                shared[group] = seeded[inputs[k]] = direction[k]
    return direction, seeded, n_dynamic, count


def omega_of(design: Design) -> Floats:
    """The covariance of all of a subject's etas."""
    return np.where(design.omega_entry >= 0, design.values[design.omega_entry], 0.0)


def slabs_of(design: Design) -> int:
    return 1 + design.all_blocks * (1 + len(design.omega_entry))


def records_of(problem: "Problem", design: Design) -> tuple[int, int, int]:
    layout = problem.compiled.layout
    return problem.inputs.most_observations + 1, slabs_of(design), layout.record_width


def walk_of(problem: "Problem", design: Design) -> Walk:
    layout, slabs = problem.compiled.layout, slabs_of(design)
    n, slots = len(problem.model.states), problem.inputs.most_doses + 1
    solver = Solver(
        stages=(MOST_STAGES, slabs, n),
        **dict.fromkeys(("known", "change"), (slabs, n)),
        **dict.fromkeys(("jacobian", "matrix"), (n, n)),
        **dict.fromkeys(("pivots", "peak", "scale"), (n,)),
    )
    return Walk(
        code=problem.code,
        design=design,
        solver=solver,
        lag_scale=1.0,
        rtol=problem.control.rtol,
        eta=(len(design.omega_entry),),
        registers=(slabs, layout.registers),
        matrices=(4, slabs, n * (n + 1) * layout.linear),
        goal=(slabs, 1),
        switches=(slabs, layout.switches),
        trains=(slots, slabs, DOSE_WIDTH),
        cycle_matrix=(n, n),
        records=records_of(problem, design),
        **dict.fromkeys(("x", "y", "saved", "trough"), (slabs, n)),
        **dict.fromkeys(("order", "train_row", "started", "ended"), (slots,)),
        **dict.fromkeys(("mapped", "cycle_pivots"), (n,)),
    )


def marginal_of(problem: "Problem", design: Design, method: int, **shared: object) -> Marginal:
    """One thread's scratch, around the inputs and results that all threads share."""
    q, d = len(design.omega_entry), design.all_blocks * LANES
    observations, slabs, width = records_of(problem, design)
    return Marginal(
        walk=walk_of(problem, design),
        method=method,
        max_iterations=problem.control.max_inner_iterations,
        population=(observations * (method in (FO, FOCE)), slabs, width),
        weights=(observations, slabs, 2),
        total=(slabs, 1),
        sums=(design.all_blocks, 1),
        curvature=(q, d),
        all_information=(d, d),
        absorbed=(d, q),
        rates=(len(design.direction),),
        pieces=(2, q + 4, d),
        vectors=(4, q),
        squares=(3, q, q),
        **dict.fromkeys(("slope", "log_det_slope", "gradient"), (d,)),
        **dict.fromkeys(("u", "step", "best", "normal"), (q,)),
        **dict.fromkeys(("root", "information", "omega_gradient", "factor", "best_factor"), (q, q)),
        **shared,
    )


def quadratic_of(lower: Floats, upper: Floats, penalty: Floats | None) -> Quadratic:
    p = len(lower)
    seen = ("x", "gradient", "reach", "change", "floor", "ceiling")
    return Quadratic(
        lower=lower,
        upper=upper,
        penalty=(p,) if penalty is None else penalty,
        curvature=np.zeros((p, p)),
        factor=(p, p),
        **{name: np.zeros(p) for name in seen},
        **dict.fromkeys(("moved", "turned", "tilt", "down", "up", "held", "pull"), (p,)),
    )
