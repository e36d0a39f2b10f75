"""Lays out the engine's structs for one set of parameters. The engine itself allocates nothing."""

from typing import TYPE_CHECKING

import numpy as np

from covaria.compiler.native.layout import DOSE_WIDTH, LANES
from covaria.runtime.data.table import Integers
from covaria.runtime.engine.state import Design, Solver, Walk
from covaria.runtime.engine.struct import bank
from covaria.runtime.engine.tableaux import MOST_STAGES
from covaria.runtime.estimate.parameters import Parameters

if TYPE_CHECKING:
    from covaria.runtime.estimate.problem import Problem


def _blocks(directions: int) -> int:
    return max(1, -(-directions // LANES))


def design_of(problem: "Problem", parameters: Parameters) -> Design:
    model, inputs, effects = problem.model, problem.inputs, parameters.effects
    terms = np.array([e.term for e in effects], np.float64).reshape(
        len(effects), len(inputs.subject)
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


def walk_of(problem: "Problem", design: Design) -> Walk:
    layout, inputs = problem.compiled.layout, problem.inputs
    n, q, slots = len(problem.model.states), len(inputs.eta_names), inputs.most_doses + 1
    slabs = 1 + design.all_blocks * (1 + q)
    x, y, saved, trough, known, change = bank(6, slabs, n)
    order, train_row, started, ended = np.zeros((4, slots), dtype=np.int64)
    jacobian, matrix, cycle_matrix = np.zeros((3, n, n))
    pivots, cycle_pivots = np.zeros((2, n), dtype=np.int64)
    peak, scale, mapped = np.zeros((3, n))
    solver = Solver(
        stages=bank(MOST_STAGES, slabs, n),
        known=known,
        change=change,
        jacobian=jacobian,
        matrix=matrix,
        pivots=pivots,
        peak=peak,
        scale=scale,
    )
    return Walk(
        code=problem.code,
        design=design,
        solver=solver,
        eta=np.zeros(q),
        lag_scale=1.0,
        registers=bank(slabs, layout.registers),
        x=x,
        y=y,
        matrices=bank(4, slabs, n * (n + 1) * layout.linear),
        goal=bank(slabs, 1),
        switches=bank(slabs, layout.switches),
        trains=bank(slots, slabs, DOSE_WIDTH),
        order=order,
        train_row=train_row,
        started=started,
        ended=ended,
        saved=saved,
        trough=trough,
        mapped=mapped,
        cycle_matrix=cycle_matrix,
        cycle_pivots=cycle_pivots,
        records=bank(inputs.most_observations + 1, slabs, layout.record_width),
    )
