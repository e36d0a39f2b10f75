"""The optimiser's step: the minimum of g's + s'Bs/2 in a box, by an active set from s = 0."""

from covaria.runtime.engine.algebra import backward, cholesky, copy, dot, forward, times
from covaria.runtime.engine.jit import compiled
from covaria.runtime.engine.state import Quadratic


@compiled
def _correct_curvature(q: Quadratic) -> None:
    """BFGS with Powell's damping, which keeps the curvature positive."""
    n, expected = len(q.x), q.pull
    for i in range(n):
        q.moved[i], q.turned[i] = q.x[i] - q.moved[i], q.gradient[i] - q.turned[i]
    times(expected, q.curvature, q.moved)
    assumed, seen = dot(q.moved, expected), dot(q.moved, q.turned)
    if not assumed > 0:
        return
    if seen < 0.2 * assumed:
        share, seen = 0.8 * assumed / (assumed - seen), 0.2 * assumed
        for i in range(n):
            q.turned[i] = share * q.turned[i] + (1 - share) * expected[i]
    for i in range(n):
        gained, lost = q.turned[i] / seen, expected[i] / assumed
        for j in range(n):
            q.curvature[i, j] += gained * q.turned[j] - lost * expected[j]


@compiled
def _set_box(q: Quadratic) -> None:
    """Within one orthant the penalty is linear. A coefficient at 0 picks the downhill side."""
    for i in range(len(q.x)):
        x, penalty = q.x[i], q.penalty[i]
        rising = x > 0 or (x == 0 and q.gradient[i] <= 0)
        q.tilt[i] = q.gradient[i] + (penalty if rising else -penalty)
        q.floor[i] = max(q.lower[i], 0.0) if penalty and rising else q.lower[i]
        q.ceiling[i] = min(q.upper[i], 0.0) if penalty and not rising else q.upper[i]
        reach = q.trust * q.reach[i]
        q.down[i], q.up[i] = max(q.floor[i] - x, -reach), min(q.ceiling[i] - x, reach)
        q.held[i] = q.down[i] == 0 if q.tilt[i] > 0 else q.up[i] == 0
        q.change[i], q.pull[i] = 0.0, q.tilt[i]


@compiled
def _advance(q: Quadratic) -> bool:
    """Moves the coordinates that are not held towards their minimum. Tells whether they reach it;
    if not, the first to meet a limit is held there."""
    n, share, first = len(q.x), 1.0, -1
    for i in range(n):
        q.pull[i] = 0.0 if q.held[i] else q.pull[i]
        for j in range(i + 1):
            q.factor[i, j] = 0.0 if q.held[i] or q.held[j] else q.curvature[i, j]
        q.factor[i, i] += q.held[i]
    q.singular = not cholesky(q.factor, False)
    if q.singular:
        return False
    forward(q.factor, q.pull)
    backward(q.factor, q.pull)
    for i in range(n):
        room = q.change[i] - (q.down[i] if q.pull[i] > 0 else q.up[i])
        if abs(room) < share * abs(q.pull[i]):
            share, first = room / q.pull[i], i
    for i in range(n):
        q.change[i] = min(max(q.change[i] - share * q.pull[i], q.down[i]), q.up[i])
    if first >= 0:
        q.change[first], q.held[first] = q.down[first] if q.pull[first] > 0 else q.up[first], 1
    return first < 0


@compiled
def _aim(q: Quadratic) -> None:
    q.longest = 0.0
    for i in range(len(q.x)):
        x, change = q.x[i], q.change[i]
        inside = q.ceiling[i] if change >= q.ceiling[i] - x else x + change
        q.target[i] = q.floor[i] if change <= q.floor[i] - x else inside
        q.longest = max(q.longest, abs(change) / q.reach[i]) if change else q.longest


@compiled
def step(q: Quadratic, first: int, last: int) -> None:
    if q.learn:
        _correct_curvature(q)
    q.learn = False
    copy(q.moved, q.x)
    copy(q.turned, q.gradient)
    _set_box(q)
    for _ in range(3 * len(q.x) + 1):
        arrived = _advance(q)
        if q.singular:
            return
        times(q.pull, q.curvature, q.change)
        freed = False
        for i in range(len(q.x)):
            q.pull[i] += q.tilt[i]
            inward = q.change[i] < q.up[i] if q.pull[i] < 0 else q.change[i] > q.down[i]
            if arrived and q.held[i] and q.pull[i] and inward:
                q.held[i], freed = 0, True
        if arrived and not freed:
            break
    _aim(q)
    q.slope = dot(q.tilt, q.change)
    q.gain = -0.5 * (q.slope + dot(q.pull, q.change))
