"""Searches over choices: their time beside pyDarwin's, and whether they find what is true."""

import os
import re
from pathlib import Path

import covaria
from benchmarks.bench import Bench
from benchmarks.measure import COVARIA, job, measure
from benchmarks.tables import Rows, figure, verdict
from benchmarks.workloads import SPECS

PYDARWIN_BEST, PYDARWIN_MINUTES = 8693.98, "114, 263 and 920"
"""Of its three published searches of dmag.csv, with NONMEM and four fits at a time."""
MOST_SECONDS, MOST_MEGABYTES = 300, 1024
_SIMULATED = re.compile(r"(bolus|infusion|oral)-([12])cpt(-saturable)?")
_RATES = {
    "all choices right, %": "exact_choices",
    "exact relations, %": "exact_selection",
    "any false relation, %": "any_false_inclusion",
    "true one missed, %": "any_missed",
}


def beside_pydarwin(bench: Bench) -> Rows:
    spec = bench.spec("choices/dmag")
    for cores in (1, 2) if spec else ():
        # An empty cache, so that every structure is compiled, and the engine too.
        cache = {"COVARIA_CACHE": str(Path(f"cache-of-{cores}").resolve())}
        ours = job("scm", spec, cores=cores, env=cache)
        best = ours.json["variants"][0]["score"]
        met = best <= PYDARWIN_BEST and ours.seconds < MOST_SECONDS
        yield {
            "cores": str(cores),
            "variants fitted": str(len(ours.json["variants"])),
            "OFV + 10 per parameter": f"{best:.2f}",
            "pyDarwin's best": f"{PYDARWIN_BEST:.2f}",
            "Covaria s": figure(ours.seconds),
            "MB": figure(ours.megabytes),
            "pyDarwin minutes, other hardware": PYDARWIN_MINUTES,
            "met": verdict(met and ours.megabytes < MOST_MEGABYTES),
        }


def structures(bench: Bench) -> Rows:
    """From `init --choices` and `run` alone. A file's name tells what generated it."""
    paths = (bench.cases / "data").glob("*cpt*.csv") if bench.cases else ()
    quickest_first = sorted(paths, key=lambda p: ("saturable" in p.stem, p.stem))
    for path in quickest_first[:: 5 if bench.quick else 1]:
        if not (named := _SIMULATED.fullmatch(path.stem)):
            continue
        route, compartments, saturable = named.groups()
        true = {
            "peripherals": str(int(compartments) - 1),
            "absorption": "first-order" if route == "oral" else None,
            "elimination": "saturable" if saturable else "linear",
            "error": "proportional",
        }
        measure([COVARIA, "init", path, "--choices"])
        before = _processor_seconds()
        ours = job("run", f"{path.stem}.model")
        seconds = _processor_seconds() - before
        variants, made = ours.json["variants"], ours.json["choices"]
        forms = [variant["choices"] for variant in variants]
        wrong = [[f"{k} = {form[k]}" for k in true if form.get(k) != true[k]] for form in forms]
        rival = next(i for i, found in enumerate(wrong) if bool(found) != bool(wrong[0]))
        yield {
            "data": path.stem,
            "true structure": " ".join([verdict(not wrong[0]), *wrong[0]]),
            "optional etas": ", ".join(name for name, value in made.items() if value is True),
            "next structure": "; ".join(wrong[rival]) or "the true one",
            "its score is higher by": f"{variants[rival]['score'] - variants[0]['score']:.1f}",
            "variants": str(len(variants)),
            "processor s": figure(seconds),
            "MB": figure(ours.megabytes),
        }


def _processor_seconds() -> float:
    """Of the processes that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def rates(bench: Bench) -> Rows:
    replicates = f"study.replicates={bench.size(100)}"
    study = covaria.study(SPECS / "choices-study.model", set=[replicates])
    for row in study.to_dict()["scenarios"]:
        found = {title: row.get(metric) for title, metric in _RATES.items()}
        yield {
            "true peripherals": str(row["factors"]["more"]),
            "true eta.v": "yes" if row["factors"]["varies"] else "no",
            "procedure": row["procedure"],
            **{k: f"{100 * x['rate']:.0f} ({100 * x['se']:.1f})" for k, x in found.items() if x},
        }
