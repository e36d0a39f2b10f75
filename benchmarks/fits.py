"""Single fits: beside nlmixr2's, and as the data grow tenfold."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import best, job
from benchmarks.peer import likelihood_at, same_optimum
from benchmarks.tables import Row, Rows, at_least, at_most, figure
from covaria.compiler.model.edit import with_start
from covaria.compiler.spec import load_spec
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.problem import Problem

BESIDE_PEER = [
    ("closed form", "nonmem-closed/bolus-2cpt-single", "focei", 200),
    ("censored", "methods/theophylline-censored", "focei", 200),
    ("linear ODE", "transit", "focei", 200),
    ("nonlinear ODE", "nonmem-ode/oral-1cpt-saturable-single", "focei", 300),
    ("nonlinear ODE", "methods/warfarin-pkpd", "focei", 300),
    ("stiff ODE", "target-mediated", "focei", 300),
    ("SAEM", "core/theophylline", "saem", 60),
    ("SAEM", "warfarin", "saem", 60),
]
LINEAR = 15
"""Ten times the work may take this many times as long: the number of steps varies too."""


class Feature(NamedTuple):
    name: str
    truth: Path
    design: w.Design
    small: int = 100
    unit: str = "subjects"
    est: str = "focei"
    censor: bool = False


ORAL = w.OWN / "oral.model"
FEATURES = [
    Feature("closed form", *w.example("infusion"), 1000),
    Feature("nonlinear ODE", *w.example("saturable"), 1000),
    Feature("linear ODE", *w.example("transit")),
    Feature("two endpoints", *w.example("turnover"), 50),
    Feature("stiff ODE", *w.example("target-mediated"), 15),
    Feature("steady state with a lag", *w.example("steady-state")),
    Feature("many doses", ORAL, w.daily, 50, "doses each"),
    Feature("changing covariate", w.OWN / "weight.model", w.changing_weight),
    Feature("occasions", w.OWN / "occasions.model", w.two_occasions),
    Feature("censoring", ORAL, w.single_dose, censor=True),
    Feature("many occasions", w.OWN / "occasions.model", w.visits, 4, "occasions each"),
    Feature("eta on a lag", w.OWN / "varying-lag.model", w.dense, 30),
    Feature("10 etas", w.OWN / "ten-etas.model", w.rich, 50),
    Feature("Laplace", ORAL, w.single_dose, est="laplace"),
    Feature("SAEM", ORAL, w.single_dose, est="saem"),
    Feature("counts", w.OWN / "count.model", w.exposed, 200, est="laplace"),
    Feature("categories", w.OWN / "ordinal.model", w.exposed, 200, est="laplace"),
    Feature("time to event", w.OWN / "event.model", w.followed, 200, est="laplace"),
    Feature("mixture with priors", w.OWN / "mixture.model", w.single_dose),
    Feature("correlated residuals", w.OWN / "metabolite.model", w.paired),
]


def beside_peer(bench: Bench) -> Rows:
    for kind, name, method, target in BESIDE_PEER:
        if path := bench.spec(name):
            yield {"kind": kind, "spec": path.stem} | _compared(bench, path, method, target)


def _compared(bench: Bench, path: Path, method: str, target: int) -> Row:
    setting = f"control.est={method}"
    spec, ours = load_spec(path, [setting]), best(partial(job, "fit", path, "--set", setting))
    found, seconds = ours.json, ours.json["seconds"]["estimate"]
    table = w.dataset(spec).table
    comparable = method == "focei" and not table.events["censored"].any()
    at_ours = [with_start(spec.model, found["estimates"])] if comparable else []
    answer = bench.peer.quicker(spec, at_ours)
    if answer.fits and not comparable:  # Our OFV then judges its estimates.
        problem = Problem(spec.model, table, spec.control)
        answer = replace(answer, fits=[likelihood_at(answer.fits[0], problem, FitJob())])
    return (
        {"status": found["status"], "Covaria s": figure(seconds), "MB": figure(ours.megabytes)}
        | answer.cells
        | at_least(answer.total(), seconds, target)
        | same_optimum([found["ofv"]], answer)
    )


def growth(bench: Bench) -> Rows:
    for feature in FEATURES:
        sizes = [bench.size(feature.small), 10 * bench.size(feature.small)]
        job("fit", _trial(feature, sizes[0]))  # compiles
        runs = [job("fit", _trial(feature, size)) for size in sizes]
        seconds = [run.json["seconds"] for run in runs]
        yield {
            "fit": feature.name,
            "size": f"{sizes[0]:,} → {sizes[1]:,} {feature.unit}",
            "status": ", ".join(dict.fromkeys(run.json["status"] for run in runs)),
            "estimation s": " → ".join(figure(s["estimate"]) for s in seconds),
            "standard errors s": " → ".join(figure(s["standard_errors"]) for s in seconds),
            "command s": " → ".join(figure(run.seconds) for run in runs),
            "MB": " → ".join(figure(run.megabytes) for run in runs),
        } | at_most(seconds[1]["estimate"] / seconds[0]["estimate"], LINEAR)


def _trial(feature: Feature, size: int) -> Path:
    data = w.simulated(feature.truth, feature.design(size), censor=feature.censor)
    return w.trial("growth", feature.truth, data, f'control({{ est <- "{feature.est}" }})')
