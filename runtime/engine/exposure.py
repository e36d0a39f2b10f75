"""The area, peak and last value of the first endpoint's prediction in each subject's window.

The model's last state integrates the prediction. Between two events the curve is smooth, so there a
grid brackets each of its peaks, and golden sections close in on it.
"""

import math

from covaria.compiler.native.layout import PREDICTION, TIME
from covaria.runtime.engine.advance import advance_to
from covaria.runtime.engine.algebra import copy
from covaria.runtime.engine.jets import assign, move_all, value
from covaria.runtime.engine.jit import compiled, run
from covaria.runtime.engine.solver import restart_steps
from covaria.runtime.engine.state import AUC, CMAX, CTROUGH, PEAK_GRID, TMAX, Exposures
from covaria.runtime.engine.struct import Vector
from covaria.runtime.engine.trains import END, TIE, deliver, due
from covaria.runtime.engine.walker import approach, begin, visit

GOLDEN, SECTIONS = (3 - math.sqrt(5)) / 2, 26
LOW_PEAK = 0.01
"""A peak whose grid point is under this share of the highest so far is not looked at."""
TAIL, TAIL_GROWTH, TAIL_PIECES = 1e-9, 8.0, 14
"""An endless window is crossed in ever longer pieces, until one adds this share of the area."""


@compiled
def _level_at(e: Exposures, found: Vector, time: float) -> float:
    w = e.walk
    if not advance_to(w, time):
        return math.nan
    run(w.code.report[0], w.registers, w.x, e.line, 0, 0)
    level = value(e.line, PREDICTION)
    if level > found[CMAX]:
        found[CMAX], found[TMAX] = level, time
    return level


@compiled
def _from_anchor(e: Exposures, found: Vector, time: float) -> float:
    move_all(e.walk.x, e.anchor, 1)
    assign(e.walk.registers, TIME, e.anchor_time, 1)
    restart_steps(e.walk)
    return _level_at(e, found, time)


@compiled
def _anchor_at(e: Exposures, found: Vector, time: float) -> None:
    _from_anchor(e, found, time)
    move_all(e.anchor, e.walk.x, 1)
    e.anchor_time = time


@compiled
def _climb(e: Exposures, found: Vector, low: float, high: float) -> None:
    """Closes in on the peak between two times. The anchor follows the earlier one."""
    _anchor_at(e, found, low)
    inner = low + GOLDEN * (high - low)
    level = _from_anchor(e, found, inner)
    for _ in range(SECTIONS):
        far = high if high - inner > inner - e.anchor_time else e.anchor_time
        trial = inner + GOLDEN * (far - inner)
        other = _from_anchor(e, found, trial)
        if other > level:
            inner, trial, level = trial, inner, other
        if trial > inner:
            high = trial
        else:
            _anchor_at(e, found, trial)


@compiled
def _cross(e: Exposures, found: Vector, end: float) -> bool:
    """To a time before which no dose acts."""
    w, area = e.walk, e.walk.x.shape[1] - 1
    start = e.anchor_time = value(w.registers, TIME)
    assign(w.x, area, 0.0, 1)
    move_all(e.anchor, w.x, 1)
    for k in range(PEAK_GRID):  # what is fast follows an event
        e.times[k] = end - (end - start) * (1 - (k / (PEAK_GRID - 1)) ** 3) if k else start
        e.levels[k] = _level_at(e, found, e.times[k])
        if w.fault:
            return False
    found[AUC] += value(w.x, area)
    found[CTROUGH] = e.levels[PEAK_GRID - 1]
    move_all(e.reached, w.x, 1)
    for k in range(PEAK_GRID):
        before, after = max(k - 1, 0), min(k + 1, PEAK_GRID - 1)
        is_peak = (k == 0 or e.levels[k] > e.levels[before]) and e.levels[k] >= e.levels[after]
        if is_peak and not 0 <= e.levels[k] < LOW_PEAK * found[CMAX]:
            _climb(e, found, max(e.times[before], e.anchor_time), e.times[after])
    move_all(w.x, e.reached, 1)
    assign(w.registers, TIME, end, 1)
    return not w.fault


@compiled
def _watch(e: Exposures, found: Vector, end: float) -> bool:
    """To just before that time, through whatever the doses do on the way."""
    w = e.walk
    while True:
        stop = end
        for k in range(w.n_trains):
            for stage in range(END + 1):
                stop = min(stop, due(w, w.order[k], stage))
        if stop >= end - TIE * abs(end):
            return value(w.registers, TIME) == end or _cross(e, found, end)
        if not (_cross(e, found, stop) and deliver(w, stop, True)):
            return False


@compiled
def _watch_for_ever(e: Exposures, found: Vector) -> bool:
    w, span, gain = e.walk, 1.0, 0.0
    for _ in range(TAIL_PIECES):
        before, quiet = found[AUC], w.n_trains == 0
        if not _watch(e, found, value(w.registers, TIME) + span):
            return False
        gain, span = abs(found[AUC] - before), span * TAIL_GROWTH
        if quiet and gain < TAIL * abs(found[AUC]):
            found[CTROUGH] = 0.0
            return True
    if gain:
        found[AUC] *= math.inf
    return True


@compiled
def _expose(e: Exposures, subject: int, found: Vector) -> bool:
    w, start, end = e.walk, e.start[subject], e.end[subject]
    opening, last = e.opening[subject], w.data.starts[subject + 1] - 1
    found[AUC], found[CMAX] = 0.0, -math.inf
    for row in range(w.data.starts[subject], opening):
        if not visit(w, row):
            return False
    approach(w, min(opening, last))
    if not (deliver(w, start, True) and advance_to(w, start)):
        return False
    for row in range(opening, e.closing[subject]):
        if not (_watch(e, found, w.data.events[row].time) and visit(w, row)):
            return False
        approach(w, min(row + 1, last))
    return _watch(e, found, end) if end < math.inf else _watch_for_ever(e, found)


@compiled
def expose(e: Exposures, first: int, last: int) -> None:
    w = e.walk
    for subject in range(first, last):
        copy(w.eta, e.etas[subject])
        begin(w, subject, 0, 0)
        _expose(e, subject, e.found[subject])
        e.fault[subject], e.fault_time[subject] = w.fault, w.fault_time
