"""Searches on a small table whose OFVs are made up, so that no model is fitted."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from covaria.compiler.spec import read_spec
from covaria.runtime.data.table import EVENT, Covariate, EventTable
from covaria.runtime.estimate.job import FitResult
from covaria.runtime.search.run import run_search
from covaria.runtime.search.scope import build_scope

BASE = 1000.0
MODEL = """
ini({{
  tcl <- -2; tv <- 2; sd <- 0.1; eta.cl ~ 0.2; eta.v ~ 0.1
  {ini}
}})
model({{
  cl <- exp(tcl + eta.cl)
  v <- exp(tv + eta.v {on_v})
  linCmt() ~ prop(sd)
}})
control({{ {control} }})
scm({{
  {scm}
}})
"""
COLUMNS = {
    "wt": 50.0 + np.arange(60),
    "age": 20.0 + np.arange(60) * 37 % 60,
    "crcl": 60.0 + np.arange(60) * 13 % 60,
    "sex": ["female", "male", "male"] * 20,
    "race": ["a"] * 30 + ["b"] * 16 + ["c"] * 12 + ["d"] * 2,
}


def spec_of(scm, ini="", on_v="", control=""):
    return read_spec(MODEL.format(scm=scm, ini=ini, on_v=on_v, control=control), "plan.model")


def table_of(rows=4, **columns):
    """A column has a value, or a list of `rows` values, for each subject. None is missing."""
    covariates = {}
    for name, values in (columns or COLUMNS).items():
        cells = [x for v in values for x in (v if isinstance(v, list) else [v] * rows)]
        levels = tuple(sorted({x for x in cells if isinstance(x, str)}))
        numbers = [levels.index(x) if x in levels else x for x in cells]
        covariates[name.lower()] = Covariate(name, np.array(numbers, dtype=float), levels)
    events = np.zeros(len(cells), EVENT)
    events["scored"], events["line"] = True, 2 + np.arange(len(cells))
    subjects = tuple(map(str, range(len(values))))
    return EventTable(events, np.arange(0, len(cells) + 1, rows), subjects, covariates, "data.csv")


def scope_of(scm, table=None, **parts):
    return build_scope(spec_of(scm, **parts).search, table or table_of())


class Engine:
    """Each coefficient in a model takes its gain off BASE, and is estimated as 0.5.

    `script` maps a model, as its coefficients joined by spaces in sorted order, to what its fits
    give in turn before they follow the gains: an OFV, or a status.
    """

    def __init__(self, gains, script=None, seconds=0.0):
        self.gains = {f"cov_{name}": gain for name, gain in gains.items()}
        self.script = {model: list(turns) for model, turns in (script or {}).items()}
        self.seconds, self.jobs = seconds, []

    def __call__(self, problem, job):
        self.jobs.append(job)
        free = [name for name in job.start if name not in job.frozen]
        present = sorted(
            k for k in job.start if k.startswith("cov_") and (k in free or job.start[k])
        )
        turn = BASE - sum(self.gains.get(name, 0.1) for name in present)
        turns = self.script.get(" ".join(name.removeprefix("cov_") for name in present))
        profile = "tcl" in job.frozen
        if turns and not profile:
            turn = turns.pop(0)
        status, ofv = ("converged", turn) if not isinstance(turn, str) else (turn, BASE - 50)
        estimates = {**job.start, **{k: 0.25 if profile else 0.5 for k in free if k in present}}
        estimates["eta.v"] = 0.1 / (1 + sum(name.endswith("_v") for name in present))
        return FitResult(
            status,
            None if status == "failed" else ofv,
            estimates,
            tuple(free),
            problem.table.n_observations,
            message="" if status == "converged" else "made up",
            evaluations=1,
            seconds=self.seconds,
        )


def search(scm, gains=None, script=None, *, table=None, engine=None, run=None, **parts):
    spec = spec_of(scm, **parts)
    problem = SimpleNamespace(
        model=spec.model, model_hash="", control=spec.control, table=table or table_of()
    )
    with patch("covaria.runtime.search.fitter.fit", engine or Engine(gains or {}, script)):
        return run_search(problem, spec.search, **(run or {}))


def models(result):
    """The attempts, less the tests of whether a relation only changed the basin."""
    return [attempt for attempt in result.attempts if attempt.purpose != "basin"]


def texts(relations):
    return [str(relation) for relation in relations]


def moves(result):
    """The decisions, as text."""
    return [f"{d.phase} {d.step} {d.decision} {d.relation}" for d in result.decisions]


def attempts_at(result, relation):
    """The attempts at the model that has this relation alone."""
    return [attempt for attempt in result.attempts if texts(attempt.relations) == [relation]]
