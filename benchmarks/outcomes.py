"""Endpoints that are not normal: beside nlmixr2 and lme4, and over simulated trials."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from scipy.stats import binomtest

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import best, job, measure
from benchmarks.peer import NO_HIGHER, likelihood_at
from benchmarks.tables import Row, Rows, at_least, figure, verdict
from covaria.compiler.spec import load_spec, read_spec
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.problem import Problem

TARGET = 200
STUDIES = ("count", "ordinal", "event")
LME4 = Path(__file__).with_name("lme4.R")


class Outcome(NamedTuple):
    title: str
    study: str
    changes: tuple[tuple[str, str], ...] = ()
    """To the text of the study's model."""
    for_nlmixr2: tuple[str, str] = ("", "")
    glmer: str = ""


OUTCOMES = [
    Outcome("Poisson", "count", glmer="poisson"),
    Outcome(
        "negative binomial",
        "count",
        (("pois(", "nbinomMu(size, "), ("  eta.lam ~", "  size <- c(0, 3)\n  eta.lam ~")),
    ),
    Outcome(
        "binary",
        "count",
        (("exp(", "expit("), ("pois", "bern")),
        ("y ~ bern(", "one <- 1\n  y ~ binom(one, "),
        "binomial",
    ),
    Outcome(
        "ordinal",
        "ordinal",
        (),
        ("p2 <- expit(cut + gap - shift)", "up <- gap - shift\n  p2 <- expit(cut + up)"),
    ),
    Outcome(
        "time to event",
        "event",
        for_nlmixr2=(
            "y ~ hazard(h)",
            "loglik <- DV * log(h) - (t / scale)^shape * exp(slope * AUC)\n  ll(y) ~ loglik",
        ),
    ),
]


def beside_peers(bench: Bench) -> Rows:
    for outcome in OUTCOMES:
        path = _trial(outcome)
        spec, found = load_spec(path), best(partial(job, "fit", path)).json
        seconds = found["seconds"]["estimate"]
        theirs = read_spec(path.read_text().replace(*outcome.for_nlmixr2)).model
        # Its FOCEi is Laplace's method wherever an endpoint is not normal.
        answer = bench.peer.ask(replace(spec, control=replace(spec.control, est="focei")), [theirs])
        row = {"endpoint": outcome.title, "status": found["status"], "Covaria s": figure(seconds)}
        row |= {"nlmixr2 s": figure(answer.total())} | at_least(answer.total(), seconds, TARGET)
        for fit in answer.fits:
            problem = Problem(spec.model, w.dataset(spec).table, spec.control)
            above = found["ofv"] - likelihood_at(fit, problem, FitJob())["ofv"]
            gaps = [
                abs(fit["estimates"][k] - x) / found["se"][k] for k, x in found["estimates"].items()
            ]
            row |= {"ΔOFV, own fits": f"{above:+.3f}", "no higher": verdict(above <= NO_HIGHER)}
            row |= {"largest gap / SE": f"{max(gaps):.2f}"}
        yield row | (_beside_glmer(bench, outcome, found) if outcome.glmer and answer.fits else {})


def _trial(outcome: Outcome) -> Path:
    """The first replicate of a study, and its model with starts that are off."""
    text = (w.OWN / f"{outcome.study}.model").read_text()
    for old, new in outcome.changes:
        text = text.replace(old, new)
    Path("outcome-study.model").write_text(text)
    run = covaria.study("outcome-study.model", set=["study.replicates=1"], workers=1)
    return w.trial("outcome", Path("outcome-study.model"), covaria.replicate_data(run))


def _beside_glmer(bench: Bench, outcome: Outcome, ours: dict[str, Any]) -> Row:
    words = [*bench.peer.rscript, LME4, "outcome.csv", "DV ~ AUC + (1 | ID)", outcome.glmer]
    theirs = measure(words).json
    pairs = zip(theirs["estimates"], ours["estimates"].values(), strict=True)
    return {
        "ΔOFV, glmer": f"{ours['ofv'] - theirs['ofv']:+.4f}",
        "largest gap, glmer": f"{max(abs(a - b) for a, b in pairs):.4f}",
    }


def _rate(metrics: pd.DataFrame, metric: str, covariate: str = "") -> float:
    rows = (metrics.metric == metric) & metrics.relation.fillna("").str.contains(covariate)
    return float(metrics.value[rows].iloc[0])


def operating(bench: Bench) -> Rows:
    count = bench.size(200)
    for name in STUDIES:
        run = covaria.study(w.OWN / f"{name}.model", set=[f"study.replicates={count}"], workers=1)
        rate = partial(_rate, run.metrics)
        false, covered = rate("false_inclusion", "WT"), rate("coverage_true_model", "AGE")
        yield {
            "model": name,
            "trials": str(count),
            "failed %": f"{100 * rate('failure'):.1f}",
            "null covariate entered %": f"{100 * false:.1f}",
            "consistent with 5%": verdict(
                binomtest(round(false * count), count, 0.05).pvalue > 0.05
            ),
            "coverage %": f"{100 * covered:.1f}",
            "90 to 99%": verdict(0.9 <= covered <= 0.99),
        }
