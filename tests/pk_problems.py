"""Small problems for the numerical tests, from model text and rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covaria.compiler.spec import read_spec
from covaria.runtime.data.load import load_data
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.simulate import Simulator

TIMES = (0.5, 1, 2, 4, 7, 12, 24)
ORAL_INI = "tka <- 0.3; tcl <- 0.7; tv <- 3; eta.ka ~ 0.2; eta.cl ~ 0.1; eta.v ~ 0.05; "
ORAL = "ka <- exp(tka + eta.ka); cl <- exp(tcl + eta.cl); v <- exp(tv + eta.v); "


def dose(time=0, amt=100, **more):
    return {"TIME": time, "EVID": 1, "AMT": amt, **more}


def samples(times=TIMES, **more):
    return [{"TIME": time, "EVID": 0, "DV": 1.0, **more} for time in times]


def population(rows, subjects):
    return pd.DataFrame([{"ID": i + 1, **row} for i in range(subjects) for row in rows])


def problem_of(ini, model, rows, control="", targets=(), covariates=()):
    spec = read_spec(f"ini({{{ini}}})\nmodel({{{model}}})\ncontrol({{{control}}})")
    frame = rows if isinstance(rows, pd.DataFrame) else population(rows, 1)
    data = load_data(frame, spec.model, spec.data, covariates, need_dv=False)
    return Problem(spec.model, data.table, spec.control, targets)


def with_events(problem, **fields):
    events = problem.table.events.copy()
    for name, values in fields.items():
        events[name] = values
    return problem.with_table(replace(problem.table, events=events))


def simulate(problem, effects, values, rng):
    return Simulator(problem, effects, values)(rng)


def simulated(problem, seed=1, values=None, effects=()):
    drawn = simulate(problem, effects, values or {}, np.random.default_rng(seed))
    return with_events(problem, dv=drawn.dv)


def censored(problem, limit):
    events = problem.table.events
    below = events["scored"] & (events["dv"] < limit)
    return with_events(problem, dv=np.where(below, limit, events["dv"]), censored=below)


def predicted(problem, values=None):
    rows = simulate(problem, (), values or {}, np.random.default_rng(0)).pred
    return rows[problem.table.events["scored"]]
