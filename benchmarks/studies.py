"""Runs of replicates, and the report."""

import sys
from functools import partial
from pathlib import Path

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import COVARIA, best, job, measure
from benchmarks.searches import timed, two_workers
from benchmarks.tables import Rows, at_most, figure
from covaria.compiler.spec import load_spec

STUDY = w.SPECS / "selection-study.model"
UNRECORDED = """
from covaria.cli.main import main
from covaria.registry.writer import Writer
Writer.add = lambda *records: None
main()
"""


def short(bench: Bench) -> Rows:
    search = job("scm", w.WARFARIN).json["run"]
    replicates = bench.size(1000)
    ours = job("bootstrap", search, "--replicates", replicates)
    work = f"{replicates:,} bootstrap searches of warfarin, against 5 fits"
    yield timed(work, ours, bench.warfarin_fit, 1, fits=5)
    ours = job("bootstrap", job("fit", w.WARFARIN).json["run"], "--replicates", replicates)
    work = f"{replicates:,} bootstrap fits of its base model, against one fit"
    yield timed(work, ours, bench.warfarin_fit, 1)
    ours = best(partial(measure, [COVARIA, "report", search, "--out", "report.html"]))
    yield timed("the search's report, against one fit", ours, bench.warfarin_fit, 1)
    yield from _workers_and_recording(bench.size(250))


def long(bench: Bench) -> Rows:
    yield from _workers_and_recording(bench.size(1000))
    if grid := bench.spec("study/full-grid"):
        yield from _full_grid(bench, grid)


def _workers_and_recording(replicates: int) -> Rows:
    job("study", STUDY, "--replicates", 1)  # compiles
    words = ["study", STUDY, "--replicates", replicates]
    one, two = job(*words), job(*words, cores=2)
    yield two_workers(f"a study of {2 * replicates:,} trials", one, two, 1.8)
    bare = measure(
        [sys.executable, "-c", UNRECORDED, *words, "--restart", "--workers", 1, "--json"]
    )
    yield {
        "work": "the same, unrecorded → recorded: recording's share",
        "Covaria s": f"{figure(bare.seconds)} → {figure(one.seconds)}",
    } | at_most(1 - bare.seconds / one.seconds, 0.1)


def _full_grid(bench: Bench, grid: Path) -> Rows:
    replicates = 2 if bench.quick else 100
    few = job("study", grid, "--replicates", max(replicates // 20, 1), cores=2)
    ours = job("study", grid, "--replicates", replicates, cores=2)
    scenarios = ours.json["scenarios"]
    number = max(k for k, one in enumerate(scenarios, 1) if one["factors"]["n"] == 80)
    base = w.trial("grid", grid, covaria.replicate_data(ours.json["run"], scenario=number))
    answer = bench.peer.quicker(load_spec(base))
    work = f"full grid, {len(scenarios) * replicates:,} searches on two cores, against 30 fits"
    yield timed(work, ours, answer, 1, megabytes=1024, fits=30)
    yield {
        "work": "its memory: a twentieth of the replicates → all",
        "MB": f"{figure(few.megabytes)} → {figure(ours.megabytes)}",
    } | at_most(ours.megabytes / few.megabytes, 1.5)
