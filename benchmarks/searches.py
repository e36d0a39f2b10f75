"""Covariate searches, beside nlmixr2 fitting the same models."""

from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import Measured, best, job, repeated
from benchmarks.peer import Answer, likelihood_at, same_optimum
from benchmarks.tables import Row, Rows, at_least, figure, verdict
from covaria.compiler.model.edit import with_start
from covaria.compiler.spec import load_spec
from covaria.registry.records import Fit
from covaria.runtime.runs.fitted import Fitted

NEW_COEFFICIENT = 0.1
"""nlmixr2 scales a parameter by its start, so a coefficient does not start at 0."""


def warfarin(bench: Bench) -> Rows:
    answer, ours = _same_models(bench)
    runs = repeated(partial(job, "run", w.WARFARIN))
    warm = min(runs, key=lambda one: one.seconds)
    work = f"estimation of {len(ours)} models"
    row = timed(work, warm, answer, 5000, seconds=min(r.json["seconds"]["estimate"] for r in runs))
    yield row | _agreement(ours, answer)
    yield timed("whole command, warm", warm, answer, 100, megabytes=400)

    empty = {"COVARIA_CACHE": str(Path("empty-cache").resolve())}
    cold = job("run", w.WARFARIN, env=empty)
    unseen = job("run", w.WARFARIN, "--set", "model.ka=1.01 * exp(tka + eta.ka)", env=empty)
    yield timed("whole command, a model never seen", unseen, answer, 30)
    yield timed("whole command, nothing cached", cold, answer, 4)


def _same_models(bench: Bench) -> tuple[Answer, list[Fitted]]:
    """nlmixr2 fits each model of our search from our start, and evaluates it at our estimates."""
    search = covaria.scm(w.WARFARIN, restart=True)
    fits = [fit for fit in search.stored.rows(Fit) if fit.purpose == "model" and not fit.cause]
    fits = list({fit.relations: fit for fit in fits}.values())[: 2 if bench.quick else None]
    ours = [Fitted.of(search.final.fitted.inputs, fit, search.stored) for fit in fits]
    ended = [fitted.model for fitted in ours]
    begun = [
        with_start(model, {name: fit.start.get(name) or NEW_COEFFICIENT for name in model.start})
        for model, fit in zip(ended, fits, strict=True)
    ]
    answer = bench.peer.ask(load_spec(w.WARFARIN), begun, ended, as_ode=bench.warfarin_fit.as_ode)
    return answer, ours


def _agreement(ours: list[Fitted], answer: Answer) -> Row:
    """An OFV below ours counts unless the likelihood is not finite at nlmixr2's estimates."""
    if not answer.fits:
        return {}
    ofvs, fits = [fitted.attempt.result.ofv or 0.0 for fitted in ours], []
    for fitted, ofv, theirs in zip(ours, ofvs, answer.fits, strict=True):
        problem, begun = fitted.inputs.problem, fitted.attempt.job
        there = likelihood_at(theirs, problem, begun) if theirs["ofv"] < ofv else theirs
        fits.append(there if there["ofv"] == inf else theirs)
    spurious = sum(fit["ofv"] == inf for fit in fits)
    return same_optimum(ofvs, replace(answer, fits=fits)) | {"spurious OFVs": str(spurious)}


def wide(bench: Bench) -> Rows:
    settings = 'varsVec <- c("ka", "cl", "v"); shapes <- c("power", "lin")'
    path = w.search_trial("wide", bench.size(1000), 20, settings)
    one, two = (best(partial(job, "scm", path, cores=cores)) for cores in (1, 2))
    spec, base = load_spec(path), one.json["base"]
    answer = bench.peer.quicker(spec, [with_start(spec.model, base["estimates"])])
    work = f"{base['n_subjects']:,} subjects, {len(one.json['candidates'])} tests"
    yield timed(work, one, answer, 5, megabytes=1024) | same_optimum([base["ofv"]], answer)
    yield two_workers("the same", one, two, 1)
    one, two = (best(partial(job, "scm", w.WARFARIN, cores=cores)) for cores in (1, 2))
    yield two_workers("warfarin", one, two, 1)


def timed(
    work: str,
    ours: Measured,
    answer: Answer,
    target: float,
    *,
    seconds: float | None = None,
    megabytes: int | None = None,
    fits: int = 1,
) -> Row:
    """Our whole command, or `seconds` of it, against `fits` times nlmixr2's time."""
    seconds, theirs = seconds or ours.seconds, answer.total()
    memory = f" (under {megabytes:,}: {verdict(ours.megabytes < megabytes)})" if megabytes else ""
    return (
        {"work": work, "Covaria s": figure(seconds), "MB": figure(ours.megabytes) + memory}
        | answer.cells
        | at_least(theirs and fits * theirs, seconds, target)
    )


def two_workers(work: str, one: Measured, two: Measured, target: float) -> Row:
    return {
        "work": f"{work}: one worker → two",
        "Covaria s": f"{figure(one.seconds)} → {figure(two.seconds)}",
        "MB": f"{figure(one.megabytes)} → {figure(two.megabytes)}",
    } | at_least(one.seconds, two.seconds, target)
