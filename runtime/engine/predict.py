"""The walk that reports on every row: predictions, residuals, parameters and simulated values."""

from covaria.compiler.native.layout import LANES, NOISE, RESIDUAL, VARIANCE
from covaria.runtime.engine.algebra import copy
from covaria.runtime.engine.jets import assign, slope, value
from covaria.runtime.engine.jit import compiled, run
from covaria.runtime.engine.state import Predictions
from covaria.runtime.engine.walker import begin, leave, record, visit


@compiled
def _report_row(r: Predictions, row: int) -> None:
    w = r.walk
    assign(w.registers, NOISE, r.noise[row], 1)
    run(w.code.report[w.data.events[row].endpoint], w.registers, w.x, r.line, 0, 0)
    for i in range(r.table.shape[1]):
        r.table[row, i] = value(r.line, i)
    if len(r.after_dose):
        r.after_dose[row] = w.data.events[row].time - w.last_given
    if len(r.in_lag):
        for k in range(w.n_trains):
            if w.started[w.order[k]] < w.given[w.order[k]]:
                r.in_lag[row] = 1.0
    if len(r.gradients) and w.data.events[row].scored:
        w.n_records = 0
        record(w, row)
        r.gradients[row, 0] = value(w.records[0], RESIDUAL)
        r.gradients[row, 1] = value(w.records[0], VARIANCE)
        for i in range(len(w.eta)):
            r.gradients[row, 2 + i] = slope(w.records[0], RESIDUAL, i, 0)


@compiled
def predict(r: Predictions, first: int, last: int) -> None:
    w = r.walk
    for subject in range(first, last):
        copy(w.eta, r.etas[subject])
        begin(w, subject, (len(w.eta) + LANES - 1) // LANES if len(r.gradients) else 0, 0)
        for row in range(w.data.starts[subject], w.data.starts[subject + 1]):
            if not visit(w, row):
                break
            _report_row(r, row)
            if w.data.events[row].scored:
                leave(w, row)
        r.fault[subject], r.fault_time[subject] = w.fault, w.fault_time
