"""The likelihood of one subject's data given its etas, as each method defines it."""

import math

from covaria.compiler.native.layout import BOUND, CURVE, LANES, RESIDUAL, SLOPE, VARIANCE
from covaria.runtime.engine.algebra import cholesky, dot, times
from covaria.runtime.engine.correlation import condition
from covaria.runtime.engine.jets import assign, move, move_all, slab_of, slope, value
from covaria.runtime.engine.jit import compiled, everywhere, lanes, numbers, run
from covaria.runtime.engine.state import FO, FOCE, NOT_FINITE, Marginal
from covaria.runtime.engine.struct import Bank, Matrix
from covaria.runtime.engine.walker import sensitivity, walk


@compiled
def set_root(m: Marginal) -> None:
    wiring = m.walk.wiring
    for i in range(len(m.root)):
        for j in range(i + 1):
            entry = wiring.omega_entry[i, j]
            m.root[i, j] = wiring.values[entry] if entry >= 0 else 0.0
    cholesky(m.root, True)


@compiled
def direction_rate(m: Marginal, subject: int, parameter: int) -> float:
    """d(direction)/d(parameter), for a theta or a coefficient."""
    wiring = m.walk.wiring
    if parameter >= wiring.n_thetas and wiring.varying[parameter - wiring.n_thetas]:
        return 1.0
    return sensitivity(wiring, parameter, m.walk.data.starts[subject])


@compiled
def _without_etas(record: Bank, field: int, blocks: int, q: int, wholly: bool) -> None:
    """Removes the eta directions from the second derivatives; with `wholly`, all sign of etas."""
    for block in range(blocks):
        first = slab_of(block * LANES, q)
        for s in range(first, first + 1 + q):
            if s == first and not wholly:
                continue
            kept = everywhere(0.0)
            for lane in range(LANES):
                if block * LANES + lane >= q and (s == first or not wholly):
                    kept += lanes(record[s, field][lane], lane)
            record[s, field] = kept


@compiled
def walk_population(m: Marginal, subject: int) -> bool:
    """FOCE keeps the variances of eta = 0. FO keeps the residuals too, as lines in eta."""
    w, q = m.walk, len(m.u)
    for i in range(q):
        w.eta[i] = 0.0
    if not walk(w, subject, w.wiring.all_blocks, q):
        return False
    for j in range(w.n_records):
        record = m.population[j]
        move_all(record, w.records[j], w.slabs)
        for field in range(record.shape[1]):
            if field in (SLOPE, CURVE):
                assign(record, field, 0.0, w.slabs)
            _without_etas(record, field, w.blocks, q, field not in (RESIDUAL, BOUND))
    return True


@compiled
def _linearised(m: Marginal, j: int, field: int) -> None:
    w, q = m.walk, len(m.u)
    record, origin = w.records[j], m.population[j]
    for i in range(q):
        record[0, field] += lanes(w.eta[i] * slope(origin, field, i, q), 0)
        for block in range(w.blocks):
            first = slab_of(block * LANES, q)
            record[first, field] += w.eta[i] * origin[first + 1 + i, field]


@compiled
def _apply_method(m: Marginal, j: int) -> None:
    w = m.walk
    for field in range(w.records.shape[2]):
        follows_etas = field in (RESIDUAL, BOUND)
        if m.method == FO or not follows_etas:
            move(w.records[j], field, m.population[j], field, w.slabs)
        if m.method == FO and follows_etas:
            _linearised(m, j, field)


@compiled
def _blame(m: Marginal, subject: int, observation: int) -> float:
    w = m.walk
    for row in range(w.data.starts[subject], w.data.ends[subject]):
        observation -= w.data.events[row].scored
        w.fault, w.fault_time = NOT_FINITE, w.data.events[row].time
        if observation < 0:
            break
    return math.inf


@compiled
def deviance(m: Marginal, subject: int, blocks: int, n_etas: int) -> float:
    """-2 log L of the data at the walk's etas, with its derivatives in `total`; or infinity."""
    w = m.walk
    if m.method != FO and not walk(w, subject, blocks, n_etas):
        return math.inf
    move(m.total, 0, w.share, 0, w.slabs)
    m.n_members = 0
    for j in range(w.n_records):
        if m.method in (FO, FOCE):
            _apply_method(m, j)
        if w.code.covary:
            condition(m, j)
        run(w.code.score, w.registers, w.records[j], m.total, blocks, n_etas)
        if not math.isfinite(value(m.total, 0)):
            return _blame(m, subject, j)
    check = everywhere(0.0)
    for s in range(1, 1 + blocks * (1 + n_etas)):
        check += m.total[s, 0]
    if not math.isfinite(check[0] + check[1] + check[2] + check[3]):
        return _blame(m, subject, w.n_records)
    return value(m.total, 0)


@compiled
def joint(m: Marginal, subject: int, blocks: int, n_etas: int) -> float:
    """The deviance at `u`, plus u'u."""
    times(m.walk.eta, m.root, m.u)
    return deviance(m, subject, blocks, n_etas) + dot(m.u, m.u)


@compiled
def unpack(m: Marginal, blocks: int) -> None:
    """`total` as `slope` and `curvature`."""
    n_etas = m.walk.n_etas
    for block in range(blocks):
        first = slab_of(block * LANES, n_etas)
        for lane in range(LANES):
            m.slope[block * LANES + lane] = m.total[first, 0][lane]
        for i in range(n_etas):
            for lane in range(LANES):
                m.curvature[i, block * LANES + lane] = m.total[first + 1 + i, 0][lane]


@compiled
def expected_information(m: Marginal, result: Matrix) -> None:
    """The sum of weight * gradient * gradient' over the last walk's residuals and variances."""
    w, n, records, weights = m.walk, len(result), m.walk.records, m.weights
    for j in range(w.n_records):
        run(w.code.weigh, w.registers, records[j], weights[j], w.blocks, w.n_etas)
    for a in range(n):
        along, lane = slab_of(a, w.n_etas), a % LANES
        for first in range(0, a + 1, LANES):
            slab, of_mean, of_variance = slab_of(first, w.n_etas), everywhere(0.0), everywhere(0.0)
            for j in range(w.n_records):
                slopes = numbers(records[j, along])
                scale = value(weights[j], RESIDUAL) * slopes[LANES * RESIDUAL + lane]
                of_mean += scale * records[j, slab, RESIDUAL]
                scale = value(weights[j], VARIANCE) * slopes[LANES * VARIANCE + lane]
                of_variance += scale * records[j, slab, VARIANCE]
            m.sums[0, 0] = of_mean + of_variance
            for b in range(first, min(first + LANES, a + 1)):
                result[a, b] = result[b, a] = numbers(m.sums)[0, b - first]


@compiled
def write_scores(m: Marginal, subject: int) -> None:
    """From the gradients by direction and by omega to the gradient by parameter."""
    wiring, scores = m.walk.wiring, m.scores[subject]
    for k in range(len(scores)):
        scores[k] = 0.0
        if k < len(wiring.direction) and wiring.direction[k] >= 0:
            scores[k] = m.gradient[wiring.direction[k]] * direction_rate(m, subject, k)
    for a in range(len(m.u)):
        for b in range(len(m.u)):
            if wiring.omega_entry[a, b] >= 0:
                scores[wiring.omega_entry[a, b]] += m.omega_gradient[a, b]
