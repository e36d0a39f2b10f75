"""Each command and API call on a small and a large input, and the costs beside estimation."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import pandas as pd

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import COVARIA, Measured, best, job, measure, pinned
from benchmarks.studies import STUDY
from benchmarks.tables import Row, Rows, at_most, figure
from covaria.compiler.spec import load_spec
from covaria.registry import records
from covaria.registry.reader import reading
from covaria.registry.writer import Writer

AFRESH = {"restart": True, "workers": 1}
STRATEGIES = [f"searchType={name}" for name in ("forward", "backward", "exhaustive", "lasso")]
STRATEGIES += ["scopeReduction=TRUE"]
OF_A_STUDY: tuple[type[records.Record], ...] = (
    *(records.Run, records.Setup, records.Scenario, records.Fit, records.Candidate),
    *(records.Decision, records.Replicate, records.Metric, records.Ending),
)
_outputs = count()


class Call(NamedTuple):
    name: str
    arguments: tuple[object, ...]
    options: dict[str, Any]
    label: str = ""

    def _options(self) -> dict[str, Any]:
        """Some commands replace no file, so each output gets a new name."""
        return {k: f"{next(_outputs)}{v}" if k == "out" else v for k, v in self.options.items()}

    def command(self) -> Measured:
        words = [COVARIA, self.name, *self.arguments]
        for name, value in self._options().items():
            words += [f"--{name}"] if value is True else [f"--{name}", value]
        return measure(words)

    def api(self) -> Measured:
        options = {k: [v] if k == "set" else v for k, v in self._options().items()}
        if self.name == "simulate":
            del options["out"]
        return _here(partial(getattr(covaria, self.name), *self.arguments, **options))


def _here(work: Callable[[], object]) -> Measured:
    with pinned(1):
        started = perf_counter()
        work()
        return Measured(perf_counter() - started, 0.0, "")


def _calls(spec: Path, relation: str, subjects: int, registry: str) -> list[Call]:
    fit, run = (job(kind, spec, "--registry", registry).json["run"] for kind in ("fit", "scm"))
    few = AFRESH | {"replicates": 5}
    study = AFRESH | {"set": f"scenarios.n={subjects}"}
    unrecorded = [
        Call("init", (load_spec(spec).data_path,), {"out": ".model"}),
        Call("check", (spec,), {}),
        Call("explore", (spec,), {"out": ".html"}),
        Call("compile", (spec,), {}),
        Call("simulate", (spec,), {"out": ".csv"}),
    ]
    recorded = [
        Call("fit", (spec,), AFRESH),
        Call("run", (spec,), AFRESH, "a stepwise search"),
        *(Call("scm", (spec,), AFRESH | {"set": f"scm.{one}"}, one) for one in STRATEGIES),
        Call("study", (_short_study(),), study, "5 trials"),
        Call("calibrate", (run,), few, "5 replicates"),
        Call("bootstrap", (run,), few, "5 replicates"),
        Call("vpc", (run,), AFRESH, "1,000 trials"),
        Call("runs", (), {}),
        Call("show", (run,), {}),
        Call("why", (run, relation), {}),
        Call("diff", (fit, run), {}),
        Call("sql", ("select * from candidates",), {}),
        Call("note", (run, "timed"), {}),
        Call("tag", (run, "timed"), {}),
        Call("replay", (run,), {}),
        Call("verify", (), {}),
        Call("export", (), {"out": ".duckdb"}),
        Call("report", (run,), {"out": ".html"}),
    ]
    return unrecorded + [c._replace(options=c.options | {"registry": registry}) for c in recorded]


def _short_study() -> Path:
    path = Path("short-study.model")
    path.write_text(STUDY.read_text().replace("replicates <- 100", "replicates <- 5"))
    return path


def every_command(bench: Bench) -> Rows:
    subjects = bench.size(1000)
    large = w.search_trial("large", subjects, 3, 'varsVec <- c("cl", "v")')
    sizes = {
        "small": _calls(w.WARFARIN, "v ~ wt", 40, "small.duckdb"),
        "large": _calls(large, "v ~ X1", subjects, "large.duckdb"),
    }
    for calls in zip(*sizes.values(), strict=True):
        row = {"call": f"`{calls[0].name}` {calls[0].label}".strip()}
        for size, call in zip(sizes, calls, strict=True):
            api, command = call.api(), call.command()
            row[f"{size}: API s"] = figure(api.seconds)
            row[f"{size}: command s"] = figure(command.seconds)
            row[f"{size}: MB"] = figure(command.megabytes)
        yield row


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
    ours = best(partial(_here, partial(w.dataset, spec)))
    theirs = best(partial(_here, partial(pd.read_csv, "long.csv")))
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
