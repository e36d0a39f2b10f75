"""How often each kind of 95% interval of a coefficient holds the truth."""

from collections.abc import Sequence
from math import sqrt

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.tables import Row, Rows, verdict
from covaria.runtime.results.study import StudyRun

WEIGHT, BMI, LEVEL = "cl ~ power(WT)", "cl ~ power(BMI)", 'cl ~ cat(G, "1")'
NULLS = ("v ~ power(WT)", "v ~ power(BMI)", 'v ~ cat(G, "1")')
USUAL = {"weight": 0, "level": 0, "group": 15, "r": 0, "lost": 0}
TRIALS = {
    "strong": (300, {"weight": 1.2}),
    "weak": (900, {"weight": 0.3}),
    "small group": (500, {"level": 0.3, "group": 2}),
    "correlated": (600, {"weight": 0.75, "r": 0.8}),
    "missing": (120, {"weight": 1.2, "r": 0.8, "lost": 0.3}),
}
INTERVALS = {
    "plain, of a given model": (None, "true_model"),
    "plain, after selection": ("usual", "selected"),
    "adjusted": ("usual", "adjusted"),
    "full": ("full", "selected"),
    "FREM": ("frem", "selected"),
}


def coverage(bench: Bench) -> Rows:
    runs = {name: _study(bench.size(count), values) for name, (count, values) in TRIALS.items()}
    complete = [run for name, run in runs.items() if name != "missing"]
    yield _row("strong: power 1.2", [runs["strong"]], [WEIGHT])
    yield _row("weak: power 0.3", [runs["weak"]], [WEIGHT])
    yield _row("null: the three on V", complete, NULLS)
    yield _row("2 of 40 in a level, ratio 1.35", [runs["small group"]], [LEVEL])
    yield _row("power 0.75, beside a covariate with r = 0.8", [runs["correlated"]], [WEIGHT])
    yield _row("that covariate, which is null", [runs["correlated"]], [BMI])
    yield _row("the same, with the true one missing in 30%", [runs["missing"]], [BMI])


def _study(replicates: int, values: dict[str, float]) -> StudyRun:
    scenario = ", ".join(f"{name} = {value}" for name, value in (USUAL | values).items())
    text = (w.OWN / "coverage.model").read_text() + f"scenarios({{ scenario({scenario}) }})"
    return covaria.study(text, set=[f"study.replicates={replicates}"], workers=1)


def _row(effect: str, runs: Sequence[StudyRun], relations: Sequence[str]) -> Row:
    row, rates = {"effect": effect}, {}
    for title, (procedure, kind) in INTERVALS.items():
        found = [run.metric(1, procedure, f"coverage_{kind}", r) for run in runs for r in relations]
        if n := sum(one.n or 0 for one in found):
            rates[title] = rate = sum((one.value or 0) * (one.n or 0) for one in found) / n
            row[title] = f"{100 * rate:.1f} ({100 * sqrt(rate * (1 - rate) / n):.1f}) of {n:,}"
    rates.pop("plain, after selection", None)
    return row | {"the other four ≥ 90": verdict(min(rates.values()) >= 0.9)}
