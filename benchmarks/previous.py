"""Heavy work beside an earlier release of Covaria, which is installed elsewhere."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.measure import COVARIA, Measured, best, measure, repeated
from benchmarks.tables import Rows, at_least, figure

LOOP = """
import sys, time, covaria
def once():
    started = time.perf_counter()
    covaria.fit(sys.argv[1], restart=True, workers=1)
    return time.perf_counter() - started
print(sorted(once() for _ in range(21))[10])
"""
REPLICATES = 200
LONG = 60
"""Seconds, from which once is enough."""


class Work(NamedTuple):
    name: str
    target: float
    seconds: Callable[[Path], float]
    """Given the `covaria` command of one release."""


def beside_previous(bench: Bench) -> Rows:
    """Each is measured twice, minutes apart, since a shared machine has slow spells."""
    works = [*_works(bench)] if bench.previous else []
    least = dict.fromkeys(works, (inf, inf))
    for _ in range(2):
        _RUNS.clear()
        for work, (theirs, ours) in least.items():
            theirs = theirs if LONG < theirs < inf else min(theirs, work.seconds(bench.previous))
            least[work] = theirs, min(ours, work.seconds(COVARIA))
    for work, (theirs, ours) in least.items():
        row = {"work": work.name, "earlier s": figure(theirs), "Covaria s": figure(ours)}
        yield row | at_least(theirs, ours, work.target)


def _works(bench: Bench) -> Iterator[Work]:
    yield Work("a recorded `covaria.fit` in a loop", 5, _in_a_loop)
    yield Work("the warfarin search", 2, _part("estimate", "scm", w.WARFARIN))
    settings = 'varsVec <- c("ka", "cl", "v"); shapes <- "power"'
    wide = w.search_trial("wide", bench.size(1000), 4, settings)
    yield Work("a search of 1,000 subjects", 2, _part("estimate", "scm", wide))
    yield Work(f"{REPLICATES} bootstrap searches, whole", 2, _bootstrap)
    study = "study", w.SPECS / "selection-study.model", "--set", "study.replicates=20"
    yield Work("a study of 20 replicates a scenario, whole", 2, _whole(*study, "--restart"))
    for name, label, target in [
        ("nonmem-ode/oral-2cpt-saturable-all", "a nonlinear ODE with many doses", 3),
        ("target-mediated", "a stiff ODE", 2),
        ("nonmem-closed/bolus-2cpt-single", "a closed form", 2),
        ("hard/fentanyl", "six etas with rival modes", 3),
    ]:
        if path := bench.spec(name):
            yield Work(label, target, _part("estimate", "fit", path))
            yield Work("its standard errors", 3, _part("standard_errors", "fit", path))
    for occasions in (20, 40):
        name = f"one OFV of 2 subjects with {occasions} occasions"
        yield Work(name, 10, _part("estimate", "fit", _occasions(occasions)))
    yield Work(
        "SAEM on warfarin", 3, _part("estimate", "fit", w.WARFARIN, "--set", "control.est=saem")
    )
    if (path := bench.spec("../faults/inputs/slow")) and path.exists():
        yield Work("SAEM whose volumes run off, whole", 50, partial(_any_status, path))
    yield Work("the warfarin search, whole command", 1, _whole("run", w.WARFARIN, "--restart"))
    yield Work("`--help`", 1, lambda command: best(lambda: measure([command, "--help"])).seconds)
    yield Work("the same search with nothing cached", 1, _cold)


def _own(command: Path, folder: str = ".") -> dict[str, str]:
    """Each release has a registry and a cache of its own."""
    path = Path(folder, "ours" if command == COVARIA else "earlier").resolve()
    return {"COVARIA_REGISTRY": f"{path}.duckdb", "COVARIA_CACHE": str(path)}


_RUNS: dict[tuple[object, ...], list[Measured]] = {}


def _runs(command: Path, *words: object) -> list[Measured]:
    line = (command, *words, "--json", "--workers", 1)
    if line not in _RUNS:
        _RUNS[line] = repeated(lambda: measure(line, env=_own(command)))
    return _RUNS[line]


def _part(part: str, *words: object) -> Callable[[Path], float]:
    return lambda command: min(
        run.json["seconds"][part] for run in _runs(command, *words, "--restart")
    )


def _whole(*words: object) -> Callable[[Path], float]:
    return lambda command: min(run.seconds for run in _runs(command, *words))


def _any_status(spec: Path, command: Path) -> float:
    """A fit that finds no optimum has taken its time all the same."""
    words = [command, "fit", spec, "--restart", "--workers", 1]
    return measure(words, env=_own(command), check=False).seconds


def _in_a_loop(command: Path) -> float:
    words = [command.with_name("python"), "-c", LOOP, w.WARFARIN]
    return float(measure(words, env=_own(command)).output)


def _bootstrap(command: Path) -> float:
    search = _runs(command, "scm", w.WARFARIN, "--restart")[0].json["run"]
    return _whole("bootstrap", search, "--replicates", REPLICATES, "--restart")(command)


def _cold(command: Path) -> float:
    return measure([command, "run", w.WARFARIN], env=_own(command, mkdtemp(dir="."))).seconds


def _occasions(count: int) -> Path:
    truth = w.OWN / "occasions.model"
    data = w.simulated(truth, w.visits(count, 2))
    return w.trial(f"occasions-{count}", truth, data, "control({ maxOuterIterations <- 0 })")
