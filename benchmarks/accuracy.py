"""Does a fit find the optimum from poor starts, in any units, and with honest intervals?"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf, log
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil

from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.tables import Rows, verdict
from covaria.compiler.model.definition import Model, Theta
from covaria.compiler.model.edit import with_start
from covaria.compiler.spec import Spec, load_spec
from covaria.runtime.data.table import EventTable
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob, FitResult
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.estimate.uncertainty import uncertainty

T = TypeVar("T")

MODELS = {
    "warfarin": (),
    "core/theophylline": ("add.sd",),
    "core/phenobarbital": (),
    "saturable": ("tvm", "tkm"),
    "turnover": ("tbase", "tic50", "pd.sd"),
}
"""With the parameters that are in units of amount."""
HARD = {
    "lag": w.dense,
    "varying-lag": w.dense,
    "zero-order": lambda subjects: w.dense(subjects).assign(RATE=lambda rows: -2 * rows["EVID"]),
    "occasions": w.two_occasions,
    "two-compartments": w.dense,
    "three-compartments": w.dense,
    "saturable-two-compartments": w.dense,
}
"""Models that are fitted to a simulated trial of this design."""
HARD_SUBJECTS = 30
SAME_OFV = 0.01
SCALE = 1e-6
TYPICAL = ("tka", "tcl", "tv")
TRIALS = {
    "plain": (w.OWN / "oral.model", w.single_dose, False),
    "30% censored": (w.OWN / "oral.model", w.single_dose, True),
    "two occasions": (w.OWN / "occasions.model", w.two_occasions, False),
}


def _specs(bench: Bench, names: Iterable[str]) -> dict[str, Spec]:
    paths = {name: bench.spec(name) for name in names}
    return {name: load_spec(path, ["control.cores=1"]) for name, path in paths.items() if path}


def _each(work: Callable[[int], T], count: int) -> list[T]:
    """Nothing is timed here, so all cores may help. The first call compiles."""
    with ThreadPoolExecutor(psutil.cpu_count()) as pool:
        return [work(1), *pool.map(work, range(2, count + 1))]


def _fit(spec: Spec, table: EventTable, start: dict[str, float] | None = None) -> FitResult:
    """The start goes into `ini`, as a user would write it."""
    return fit(Problem(with_start(spec.model, start or {}), table, spec.control), FitJob())


def _times(theta: Theta, value: float, factor: float) -> float:
    """In these models, a theta without a lower bound is a logarithm."""
    return value + log(factor) if theta.lower == -inf else value * factor


def _poor_start(model: Model, best: FitResult, seed: int) -> dict[str, float]:
    rng, values = np.random.default_rng(seed), best.estimates
    start = {eta: values[eta] * 10 ** rng.uniform(-1, 1) for eta in model.etas}
    for theta in model.thetas:
        most = 10**0.5 if theta.residual else 5
        start[theta.name] = _times(theta, values[theta.name], most ** rng.uniform(-1, 1))
    return start


def _from_poor_start(spec: Spec, table: EventTable, best: FitResult, seed: int) -> FitResult:
    return _fit(spec, table, _poor_start(spec.model, best, seed))


def _swapped(result: FitResult) -> bool:
    values = result.estimates
    return set(TYPICAL) <= set(values) and values["tka"] < values["tcl"] - values["tv"]


def _hard_specs() -> Iterator[tuple[str, Spec]]:
    for name, design in HARD.items():
        truth = w.OWN / f"{name}.model"
        path = w.trial(name, truth, w.simulated(truth, design(HARD_SUBJECTS)))
        yield name, load_spec(path, ["control.cores=1"])


def starts(bench: Bench) -> Rows:
    for name, spec in chain(_specs(bench, [*MODELS, "target-mediated"]).items(), _hard_specs()):
        table, count = w.dataset(spec).table, bench.size(100)
        own = _fit(spec, table)
        results = _each(partial(_from_poor_start, spec, table, own), count)
        one_compartment = "tq" not in spec.model.start
        swapped = [r for r in results if one_compartment and _swapped(r)]
        others = [r for r in results if not (one_compartment and _swapped(r))]
        least = min(r.ofv or inf for r in [own, *others])
        misses = [r for r in others if not r.converged or (r.ofv or inf) > least + SAME_OFV]
        kinds = Counter(f"{r.status} at {(r.ofv or inf) - least:+.1f}" for r in misses)
        # A fit on the other side of ka and k must say so, unless that side is the lower one.
        doubtful = [*misses, *(r for r in swapped if (r.ofv or inf) > least)]
        yield {
            "model": Path(name).name,
            "best OFV": f"{least:.3f}",
            "reach it": f"{len(others) - len(misses)} of {count}",
            "ka and k swapped": str(len(swapped)),
            "miss": str(len(misses)),
            "silent": str(sum(r.status == "converged" and not r.message for r in doubtful)),
            "at most 2% miss": verdict(len(misses) <= 0.02 * count),
            "the misses": "; ".join(f"{n} {text}" for text, n in kinds.most_common()),
        }


def scaling(bench: Bench) -> Rows:
    for name, spec in _specs(bench, MODELS).items():
        table = w.dataset(spec).table
        small = replace(table, events=table.events.copy())
        for column in ("amount", "dv"):
            small.events[column] *= SCALE
        thetas = [theta for theta in spec.model.thetas if theta.name in MODELS[name]]
        start = {theta.name: _times(theta, theta.start, SCALE) for theta in thetas}
        usual, scaled = _fit(spec, table), _fit(spec, small, start)
        change = (scaled.ofv or inf) - (usual.ofv or inf)
        theory = 2 * usual.n_observations * log(SCALE)
        yield {
            "model": Path(name).name,
            "change in OFV": f"{change:.4f}",
            "2 n log 1e-6": f"{theory:.4f}",
            "within 0.01": verdict(scaled.converged and abs(change - theory) <= SAME_OFV),
        }


def _errors(spec: Spec, tables: list[EventTable], number: int) -> list[list[float]]:
    """The typical values' errors and standard errors, on the log scale: NaN if there are none."""
    problem = Problem(w.displaced(spec.model), tables[number - 1], spec.control)
    result = fit(problem, FitJob())
    se = uncertainty(problem, FitJob(), result).se
    return [
        [result.estimates[name] - spec.model.start[name] for name in TYPICAL],
        [se.get(name, np.nan) for name in TYPICAL],
    ]


def recovery(bench: Bench) -> Rows:
    count = bench.size(200)
    for name, (truth, design, censor) in TRIALS.items():
        drawn = (w.simulated(truth, design(100), seed, censor) for seed in range(count))
        tables = [w.dataset(load_spec(truth), data).table for data in drawn]
        for method in ("focei", "laplace", "saem"):
            spec = load_spec(truth, [f"control.est={method}", "control.cores=1"])
            errors, se = np.array(_each(partial(_errors, spec, tables), count)).swapaxes(0, 1)
            bias = 100 * np.expm1(errors).mean(axis=0)
            covered = 100 * (np.abs(errors) <= 1.96 * se).mean(axis=0)
            yield {
                "data": name,
                "method": method,
                "studies": str(count),
                "without intervals": str(np.isnan(se).any(axis=1).sum()),
                "bias %: ka, CL, V": ", ".join(f"{value:+.1f}" for value in bias),
                "within 5%": verdict(bool((np.abs(bias) <= 5).all())),
                "coverage %": ", ".join(f"{value:.1f}" for value in covered),
                "90 to 99%": verdict(bool(((covered >= 90) & (covered <= 99)).all())),
            }
