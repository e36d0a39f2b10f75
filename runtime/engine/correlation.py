"""Residuals that are correlated within a sample, made independent one record at a time.

With C the covariances of the sample's residuals r, and i the earlier members, a record j becomes

    C_ji <- C_ji - sum over k < i of C_jk C_ik / V_k
    r_j  <- r_j - sum of C_ji r_i / V_i            V_j <- V_j - sum of C_ji C_ji / V_i

which are its residual and variance given the earlier ones. It is then scored like any other.
"""

from covaria.compiler.native.layout import CORRELATIONS, OTHER, RESIDUAL, VARIANCE
from covaria.runtime.engine.jets import assign, move, value
from covaria.runtime.engine.jit import compiled, run
from covaria.runtime.engine.state import Marginal
from covaria.runtime.engine.struct import Bank


@compiled
def _load(m: Marginal, operand: int, source: Bank, variable: int) -> None:
    move(m.operands, operand, source, variable, m.walk.slabs)


@compiled
def _run(m: Marginal, kernel: int, target: Bank, to: int) -> None:
    w = m.walk
    run(kernel, w.registers, m.operands, m.outcome, w.blocks, w.n_etas)
    move(target, to, m.outcome, 0, w.slabs)


@compiled
def _eliminate(m: Marginal, target: Bank, to: int, member: int, other: Bank, of: int) -> None:
    """target -= the new record's covariance with a member * other / the member's variance"""
    _load(m, 0, target, to)
    _load(m, 1, m.covariances[m.n_members], member)
    _load(m, 2, other, of)
    _load(m, 3, m.walk.records[m.members[member]], VARIANCE)
    _run(m, m.walk.code.eliminate, target, to)


@compiled
def _load_correlation(m: Marginal, record: Bank, earlier: int) -> None:
    """As stated for that endpoint, or else the sum of products of those with each shared error."""
    w = m.walk
    if not w.code.shared_errors:
        _load(m, 0, record, CORRELATIONS + w.data.events[w.record_row[earlier]].endpoint)
        return
    assign(m.operands, 0, 0.0, w.slabs)
    assign(m.operands, 3, -1.0, w.slabs)
    for k in range(w.code.shared_errors):
        _load(m, 1, record, CORRELATIONS + k)
        _load(m, 2, w.records[earlier], CORRELATIONS + k)
        _run(m, w.code.eliminate, m.operands, 0)


@compiled
def condition(m: Marginal, j: int) -> None:
    """Records come in order, with `n_members` at 0 before the first."""
    w, record = m.walk, m.walk.records[j]
    sample = w.data.sample[w.record_row[j]]
    if sample < 0 or value(record, OTHER):
        return
    if m.n_members and w.data.sample[w.record_row[m.members[0]]] != sample:
        m.n_members = 0
    n, own = m.n_members, m.covariances[m.n_members]
    move(own, n, record, VARIANCE, w.slabs)
    for i in range(n):
        earlier = m.members[i]
        _load_correlation(m, record, earlier)
        _load(m, 1, own, n)
        _load(m, 2, m.covariances[i], i)
        _run(m, w.code.covary, own, i)
        for k in range(i):
            _eliminate(m, own, i, k, m.covariances[i], k)
        _eliminate(m, record, RESIDUAL, i, w.records[earlier], RESIDUAL)
        _eliminate(m, record, VARIANCE, i, own, i)
    m.members[n], m.n_members = j, n + 1
