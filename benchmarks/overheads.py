"""The costs beside estimation: starting, reading data, and a registry that is full."""

import sys
from functools import partial
from pathlib import Path

import pandas as pd

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import COVARIA, Measured, best, here, job, measure
from benchmarks.studies import STUDY
from benchmarks.tables import Row, Rows, at_most, figure
from covaria.compiler.spec import load_spec
from covaria.registry import records
from covaria.registry.reader import reading
from covaria.registry.writer import Writer

OF_A_STUDY: tuple[type[records.Record], ...] = (
    *(records.Run, records.Setup, records.Scenario, records.Fit, records.Candidate),
    *(records.Decision, records.Replicate, records.Metric, records.Ending),
)


def overheads(bench: Bench) -> Rows:
    run = job("scm", w.WARFARIN, "--registry", "new.duckdb").json["run"]
    for words, modules in (
        (["--help"], "typer"),
        (["sql", "select count(*) from fits", "--registry", "new.duckdb"], "typer, duckdb"),
    ):
        lines = [COVARIA, *words], [sys.executable, "-c", f"import {modules}"]
        ours, other = (best(partial(measure, line)) for line in lines)
        yield _against(f"`{words[0]}`", ours, f"`import {modules}`", other, 2)
    yield _reading(bench.size(1_000_000))
    candidates = _fill("full.duckdb", bench.size(1_000_000))
    runs = {"new.duckdb": run, "full.duckdb": covaria.scm(w.WARFARIN, registry="full.duckdb").run}
    for words in (["runs"], ["show", "RUN"], ["why", "RUN", "v ~ wt"]):
        new, full = (
            best(
                partial(measure, [COVARIA, *(x.replace("RUN", id) for x in words), "--registry", f])
            )
            for f, id in runs.items()
        )
        yield _against(f"`{words[0]}`, {candidates:,} candidates", full, "a new registry", new, 2)


def _against(work: str, ours: Measured, what: str, other: Measured, target: float) -> Row:
    return {
        "work": work,
        "s": figure(ours.seconds),
        "MB": figure(ours.megabytes or None),
        "against": what,
        "its s": figure(other.seconds),
    } | at_most(ours.seconds / other.seconds, target)


def _reading(rows: int) -> Row:
    truth, design = w.example("infusion")
    data = w.simulated(truth, design(rows // len(design(1))))
    spec = load_spec(w.trial("long", truth, data))
    ours = best(partial(here, partial(w.dataset, spec)))
    theirs = best(partial(here, partial(pd.read_csv, "long.csv")))
    return _against(f"reading and checking {len(data):,} rows", ours, "`read_csv`", theirs, 3)


def _fill(registry: str, candidates: int) -> int:
    """Records one study's rows again and again, each time as a new run."""
    run = job("study", STUDY, "--registry", registry, cores=2).json["run"]
    with reading(Path(registry)) as reader:
        rows = [row for kind in OF_A_STUDY for row in reader.rows(kind, run)]
    each = sum(isinstance(row, records.Candidate) for row in rows)
    copies = candidates // each
    for _ in range(copies):
        with Writer(Path(registry)) as writer:
            writer.add(*rows)
    return (copies + 1) * each
